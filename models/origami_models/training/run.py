"""The training loop, with its curves, evaluations and saves."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from threading import Event

import torch
from torch import Tensor
from tqdm import tqdm

from ..data.loader import Draws, MicroBatch, MicroBatches
from ..data.samples import Samples
from ..errors import InputError
from ..network import Loss
from . import lora
from .curves import Curves
from .learner import Learner
from .optimizer import Optimizer
from .plan import Plan
from .saves import Saves
from .world import World, whole

log = logging.getLogger(__name__)

_MAX_DEFAULT_WORKERS = 8


class Run:
    """Takes up the newest saved state, if there is one."""

    def __init__(self, plan: Plan, world: World) -> None:
        self._plan, self._world = plan, world
        self._training = training = plan.config.training
        if training.micro_batches % world.size:
            raise InputError(
                f"{world.size} processes cannot share {training.micro_batches} micro-batches: "
                "change `training.batch` or `training.micro_batch`"
            )
        self._draw: Callable[[int, Mapping[str, float]], None] = lambda step, scalars: None
        self._spec = json.loads(plan.spec)
        self._learner = Learner(plan.network, plan.start, training, self._spec["cameras"], world)
        self._optimizer = Optimizer(self._learner.network, training)
        self._saves = Saves(plan.config.output, world)
        digests = {"the policy or the data": plan.digest(), "the base": self._learner.frozen_digest}
        self.record = self._saves.newest(plan.config.binding() | digests)
        if self.record.step:
            self._saves.load(self.record.step, self._optimizer.state())
            log.info("resuming after step %d", self.record.step)

    def train(self, stop: Event) -> bool:
        """Returns whether it finished. When `stop` is set in any process, it saves and gives up."""
        training, world, record = self._training, self._world, self.record
        each = training.micro_batches
        numbers = world.share(record.step * each, training.steps * each)
        batches = MicroBatches(self._plan.training, self._draws()).load(numbers, self._workers())
        steps, hidden = range(record.step, training.steps), None if world.leads else True
        with ExitStack() as stack:
            if world.leads:
                curves = Curves(self._plan.config.output / "curves", record.step + 1)
                self._draw = stack.enter_context(closing(curves)).add
            if not record.step:
                self._evaluate()
            bar = tqdm(steps, "training", training.steps, initial=steps.start, disable=hidden)
            for step in stack.enter_context(bar):
                loss = self._step(step, islice(batches, each // world.size))
                bar.set_postfix(loss=loss.mixture.item(), refresh=False)
                stopping = world.mean(loss.mixture.new_tensor(stop.is_set()))
                is_last = record.step == training.steps
                if is_last or record.step % training.evaluate_every == 0:
                    self._evaluate()
                if is_last or stopping or record.step % training.save_every == 0:
                    self._saves.save(record, self._optimizer.state())
                if stopping:
                    return False
        return True

    @torch.no_grad()
    def weights(self) -> list[tuple[str, Tensor]]:
        """The averaged weights with any adapters merged, in the leading process."""
        with self._optimizer.averaged():
            tensors = lora.merged(self._learner.network, whole)
            return [(name, it.to("cpu", copy=True)) for name, it in tensors if self._world.leads]

    def _step(self, step: int, batches: Iterable[MicroBatch]) -> Loss:
        loss = Loss(*self._world.mean(torch.stack(self._learner.learn(batches, step))))
        norm = self._optimizer.step(step)
        self.record.step = step + 1
        losses = loss._asdict() | {"total": loss.total}
        scalars = {f"loss/{name}": value.item() for name, value in losses.items()}
        scalars["optimizer/gradient_norm"] = norm
        scalars["optimizer/learning_rate"] = self._optimizer.rate(step)
        self._draw(self.record.step, scalars)
        return loss

    def _evaluate(self) -> None:
        """Measures the weights that would be exported, by group of joints and by fold."""
        plan = self._plan
        with self._optimizer.averaged():
            errors = self._errors(plan.evaluation)
            means = {name: errors[it].mean().item() for name, it in plan.groups.items()}
            for fold, samples in plan.evaluation.by_fold().items():
                means[f"fold_{fold}"] = self._errors(samples).mean().item()
        self.record.errors[self.record.step] = means
        self._draw(self.record.step, {f"error/{part}": it for part, it in means.items()})
        shown = ", ".join(f"{part} {error:.4f}" for part, error in means.items())
        log.info("step %d, mean action error: %s", self.record.step, shown)

    def _errors(self, samples: Samples) -> Tensor:
        """For each action, in robot units, and always on the same draws and noise."""
        training, draws = self._training, self._draws()
        chunks = draws.segments * draws.segment_length
        draws = replace(draws, segments=chunks, segment_length=1, label_dropout=None)
        numbers = self._world.share(0, training.evaluation_batches * training.micro_batches)
        batches = MicroBatches(samples, draws).load(numbers, self._workers())
        normalized = self._learner.errors(batches).cpu()
        units = torch.tensor(self._plan.evaluation.action_units())
        return normalized[: len(units)] * units

    def _draws(self) -> Draws:
        training = self._training
        draws = Draws(training.seed, training.micro_batch)
        if "advantage" in self._plan.policy:
            draws = replace(draws, label_dropout=training.label_dropout)
        return replace(draws, **dict(training.sequences)) if self._plan.network.memory else draws

    def _workers(self) -> int:
        if self._training.workers is not None:
            return self._training.workers
        if self._world.device.type == "cpu":
            return 0
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        return min(max(cores - 1, 1), _MAX_DEFAULT_WORKERS)
