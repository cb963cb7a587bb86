"""Micro-batches, each of which depends on nothing but the seed and its own number.

So a run draws the same data however many processes share it, and wherever it was resumed.
"""

import os
import signal
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from threading import Thread
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..network import Inputs
from ..network.training import Segment
from .samples import Arrays, Label, Sample, Samples


@dataclass(frozen=True)
class Draws:
    """How micro-batches are drawn."""

    seed: int
    # Samples, or sequences of them.
    size: int
    segments: int = 1
    segment_length: int = 1
    strides: tuple[int, int] = (5, 15)
    # The share of samples that get no advantage label; None where all are called positive.
    label_dropout: float | None = None


class MicroBatch(NamedTuple):
    # For the noise and the augmentation that go with it.
    seed: int
    length: int
    parts: list[dict[str, Tensor]]

    def segments(self, device: torch.device) -> Iterator[Segment]:
        for part in self.parts:
            fields = {name: value.to(device, non_blocking=True) for name, value in part.items()}
            actions = fields.pop("actions")
            yield Segment(Inputs(**fields), actions, self.length)


class MicroBatches(Dataset[MicroBatch]):
    """An endless series that goes through all the samples, in a new order each time."""

    def __init__(self, samples: Samples, draws: Draws) -> None:
        self._samples, self._draws = samples, draws
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __getitem__(self, number: int) -> MicroBatch:
        draws, length = self._draws, self._draws.segment_length
        random = np.random.default_rng([draws.seed, 0, number])
        shape = (draws.size, draws.segments * length - 1)
        strides = random.integers(*draws.strides, shape, endpoint=True).tolist()
        sequences = [
            self._samples.sequence(self._shuffled(number * draws.size + slot), strides[slot])
            for slot in range(draws.size)
        ]
        parts = []
        for start in range(0, draws.segments * length, length):
            chosen = [it for sequence in sequences for it in sequence[start : start + length]]
            parts.append(
                stack([self._samples.prepare(it, self._label(it, random)) for it in chosen])
            )
        return MicroBatch(int(random.integers(2**63)), length, parts)

    def load(self, numbers: Iterable[int], workers: int) -> Iterator[MicroBatch]:
        """These micro-batches in order, made ahead by `workers` processes if there are any."""
        if not workers:
            return map(self.__getitem__, numbers)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=numbers,
            num_workers=workers,
            pin_memory=torch.cuda.is_available(),
            worker_init_fn=_heed_only_the_parent,
        )
        return iter(loader)

    def _shuffled(self, place: int) -> int:
        epoch, within = divmod(place, len(self._samples))
        if epoch != self._epoch:
            random = np.random.default_rng([self._draws.seed, 1, epoch])
            self._epoch, self._order = epoch, random.permutation(len(self._samples))
        return int(self._order[within])

    def _label(self, sample: Sample, random: np.random.Generator) -> Label:
        dropout = self._draws.label_dropout
        if dropout is None:
            return "positive"
        if random.random() < dropout:
            return "none"
        return "positive" if sample.is_positive else "negative"


def stack(samples: list[Arrays]) -> dict[str, Tensor]:
    """Pads the prompts. A mask that hides nothing is left out, which makes attention faster."""
    lengths = np.array([len(sample["tokens"]) for sample in samples])
    present = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(present.shape, np.int64)
    tokens[present] = np.concatenate([sample.pop("tokens") for sample in samples])
    stacked = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
    stacked |= {"tokens": tokens, "token_mask": present}
    return {
        name: torch.from_numpy(values)
        for name, values in stacked.items()
        if not (name.endswith("_mask") and values.all())
    }


def _heed_only_the_parent(_: int) -> None:
    """Schedulers and torchrun send SIGTERM to workers too, whose death would forestall the save."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def wait() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    Thread(target=wait, daemon=True).start()
