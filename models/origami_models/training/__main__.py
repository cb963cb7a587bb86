"""`scripts/finetune`: arguments and output."""

import argparse
import json
import logging
import os
import signal
import sys
from pathlib import Path

from ..errors import CheckError, InputError
from .config import parse_change, read_config

log = logging.getLogger("origami_models")

# After a signal torchrun would wait only 30 s, and a full-size state is 43 GB.
_SECONDS_TO_SAVE = 1800


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        paths = [{"data": {"root": arguments.data}}] if arguments.data else []
        paths += [{"output": arguments.output}] if arguments.output else []
        config = read_config(arguments.config, [*map(parse_change, arguments.set), *paths])
        if not config.data.root.is_dir():
            raise InputError(f"the data's root, {config.data.root}, is not a folder")
        if arguments.processes > 1 and "WORLD_SIZE" not in os.environ:
            _become_torchrun(arguments.processes, argv)
        # PyTorch takes seconds to load, which --help and a bad setting need not wait for.
        from .finetune import finetune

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


def _become_torchrun(processes: int, argv: list[str]) -> None:
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher.append(f"--shutdown-timeout={_SECONDS_TO_SAVE}")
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
