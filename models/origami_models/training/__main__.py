"""`scripts/finetune`: arguments and output."""

import argparse
import json
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from ..errors import CheckError, InputError
from . import finish
from .config import Config, parse_change, read_config
from .plan import make_plan
from .run import Run
from .saves import claimed
from .world import join

log = logging.getLogger("origami_models")


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        paths = [{"data": {"root": arguments.data}}] if arguments.data else []
        paths += [{"output": arguments.output}] if arguments.output else []
        config = read_config(arguments.config, [*map(parse_change, arguments.set), *paths])
        if arguments.processes > 1 and "WORLD_SIZE" not in os.environ:
            _become_torchrun(arguments.processes, argv)
        report = finetune(config, arguments.config)
    except (InputError, CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if report and arguments.json:
        print(json.dumps(report))
    elif report:
        worst = max(check["max_error"] for check in report["export"]["checks"])
        print(f"wrote {report['checkpoint']}")
        print(f"wrote {report['export']['bundle']}, within {worst:.2e} of PyTorch")
    return 0


def finetune(config: Config, source: Path) -> dict[str, Any] | None:
    """Trains and exports. Only the leading process has a report."""
    with ExitStack() as stack:
        with join() as world:
            if world.leads:
                stack.enter_context(claimed(config.output))
            else:
                log.setLevel(logging.ERROR)
            plan = make_plan(config, source)
            log.info(
                "%d samples on %s; held out: %s", len(plan.training), world.device, plan.held_out
            )
            if config.base:
                log.info("new modules: %s", ", ".join(plan.start.new_modules()) or "none")
            run = Run(plan, world)
            with _polite_stop() as stop, logging_redirect_tqdm():
                if not run.train(stop):
                    raise CheckError(
                        f"stopped after step {run.record.step}; the same command resumes"
                    )
            tensors, record = run.weights(), run.record
        if not world.leads:
            return None
        checkpoint = finish.write_checkpoint(plan, tensors)
        del run, tensors
        return {
            "steps": record.step,
            "held_out": plan.held_out,
            "errors": record.errors,
            "checkpoint": str(checkpoint),
            "export": asdict(finish.export(plan, checkpoint)),
        }


@contextmanager
def _polite_stop() -> Iterator[Event]:
    """Lets Ctrl-C, or a scheduler's warning, wait for the step to end and be saved."""
    stop = Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _become_torchrun(processes: int, argv: list[str]) -> None:
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, f"--nproc-per-node={processes}", "-m", "--", str(__package__), *argv]
    os.execv(sys.executable, [sys.executable, "-P", *command])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "finetune", description="Train a π0.5 policy and export it. Run it again to resume."
    )
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG.toml", help="ready ones are in models/recipes")
    add("--data", metavar="ROOT", help="a LeRobot dataset, or a folder with many")
    add("-o", "--output", metavar="FOLDER", help="(runs/CONFIG)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="as in training.steps=100")
    add("--processes", type=int, default=1, metavar="N", help="shard over this machine's N GPUs")
    add("--json", action="store_true", help="print the report as one JSON object")
    return parser


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    sys.exit(main(sys.argv[1:]))
