"""The saved state from which a run resumes. At every instant the newest one on disk is whole."""

import fcntl
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from torch import Tensor
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.api import CheckpointException

from ..errors import InputError
from ..files import read_json
from .world import World

FORMAT = 1
_LOCK = ".finetune.lock"
_RECORD = "run.json"


class _Versioned(BaseModel):
    format: int


class Record(_Versioned):
    format: int = FORMAT
    step: int = 0
    # All that the weights depend on.
    binding: dict[str, Any]
    # By step, the error of each group of joints, and of each marked fold.
    errors: dict[int, dict[str, float]] = {}


class Saves:
    def __init__(self, output: Path, world: World) -> None:
        self._folder, self._world = output / "resume", world

    def newest(self, binding: dict[str, Any]) -> Record:
        """Where the run stands. It is refused if it began with other settings, data or weights."""
        found = sorted(self._folder.glob("step-*"))
        if not found:
            return Record(binding=binding)
        path = found[-1] / _RECORD
        if (version := read_json(path, _Versioned).format) != FORMAT:
            raise InputError(f"{path} has format {version}, and this version reads {FORMAT}")
        record = read_json(path, Record)
        if changed := list(_differences(record.binding, binding)):
            raise InputError(
                f"{self._folder.parent} holds a run that differs in {', '.join(changed)}; "
                "undo that to resume it, or choose another --output"
            )
        return record

    def load(self, step: int, state: dict[str, Tensor]) -> None:
        try:
            with _alone_without_warning():
                state_dict_loader.load(state, checkpoint_id=self._path(step))
        except CheckpointException as error:
            raise InputError(f"{self._path(step)} is damaged: {error}") from error

    def save(self, record: Record, state: dict[str, Tensor]) -> None:
        partial, done = self._folder / "partial", self._path(record.step)
        if self._world.leads:
            shutil.rmtree(partial, ignore_errors=True)
        self._world.wait()
        try:
            with _alone_without_warning():
                state_dict_saver.save(state, checkpoint_id=partial)
        except CheckpointException as error:
            raise OSError(f"{partial} could not be written: {error}") from error
        if self._world.leads:
            (partial / _RECORD).write_text(record.model_dump_json(indent=2))
            publish(partial, done)
            for old in self._folder.glob("step-*"):
                if old != done:
                    shutil.rmtree(old)

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:09}"


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Keeps other runs out of `output`, and this one out of a folder that is not a run's."""
    if output.exists() and not (output / _LOCK).exists():  # noqa: SIM102
        if not output.is_dir() or any(output.iterdir()):
            raise InputError(f"{output} exists and is not a run's folder")
    output.mkdir(parents=True, exist_ok=True)
    with (output / _LOCK).open("w") as lock:
        try:
            # Unlike `flock`'s, this lock is not inherited by workers, which may outlive a kill.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise InputError(f"another run is using {output}") from error
        yield


def publish(partial: Path, done: Path) -> None:
    """Renames a folder once all of it is on the disk."""
    for path in [*partial.rglob("*"), partial]:
        _sync(path)
    partial.rename(done)
    _sync(done.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted({*old, *new}):
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _differences(old[key], new[key]))
        elif old.get(key) != new.get(key):
            yield key


@contextmanager
def _alone_without_warning() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        yield
