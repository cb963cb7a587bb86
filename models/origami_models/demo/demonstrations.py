"""Batches of the teacher's demonstrations, prepared by the runtime's own preprocessing."""

import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

import origami_bindings

from ..network import Inputs

# About 200 episodes, so that a batch seldom holds two moments of one.
_POOL_RECORDS = 8192
# How often a record is drawn, on average, before it is replaced.
_REUSE = 4


class Demonstrations:
    """A pool of raw records that is renewed as it is drawn from."""

    def __init__(self, stream: Iterator[bytes], seed: int) -> None:
        self._stream = stream
        self._random = random.Random(seed)
        self.records = [next(stream) for _ in range(_POOL_RECORDS)]

    def batch(
        self, preprocessor: origami_bindings.Preprocessor, size: int
    ) -> tuple[Inputs, Tensor]:
        """The network's inputs, and the normalised chunks that it should give."""
        places = self._random.sample(range(len(self.records)), size)
        samples = [safetensors.torch.load(preprocessor.prepare(self.records[at])) for at in places]
        for place in places[: size // _REUSE]:
            self.records[place] = next(self._stream)
        stacked = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
        actions = stacked.pop("actions")
        return Inputs(**stacked), actions


@contextmanager
def demonstrate(program: Path, touch_frames: int) -> Iterator[Iterator[bytes]]:
    """Runs the `demonstrate` example, and gives its endless stream of records."""
    command = [str(program.resolve()), f"--touch-frames={touch_frames}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:

        def read(size: int) -> bytes:
            assert process.stdout
            data: bytes = process.stdout.read(size)
            if len(data) < size:
                raise RuntimeError(f"{program} stopped with status {process.wait()}")
            return data

        yield iter(lambda: read(int.from_bytes(read(8), "little")), None)
