"""One run from start to finish: plan, train, write the checkpoint, export."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from threading import Event
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from ..errors import CheckError
from . import finish
from .config import Config
from .plan import make_plan
from .run import Run
from .saves import claimed
from .world import join

log = logging.getLogger("origami_models")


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
