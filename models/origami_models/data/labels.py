"""Advantage labels in a file of their own, so that a dataset is never changed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt
from safetensors import safe_open
from safetensors.numpy import load_file, save

from ..errors import InputError
from ..files import reading
from .seasons import ACTION, SIGNALS, Episode

FORMAT = 1
FILE = "labels.safetensors"
_KEY = "origami_labels"


class Verdicts(NamedTuple):
    """For each look of one episode."""

    scores: NDArray[np.float32]
    positive: NDArray[np.bool_]


class _Entry(BaseModel):
    name: str
    digest: str
    looks: NonNegativeInt


class _Versioned(BaseModel):
    format: int


class _Header(_Versioned):
    method: str
    episodes: list[_Entry]


class Labels:
    """What `scripts/label` wrote in a folder."""

    def __init__(self, folder: Path) -> None:
        self._path = path = folder if folder.is_file() else folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} holds no {FILE}: scripts/label writes one")
        with reading(path), safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise InputError(f"{path} is not a file of advantage labels")
            if (version := _Versioned.model_validate_json(text).format) != FORMAT:
                raise InputError(f"{path} has format {version}, and this version reads {FORMAT}")
            header, arrays = _Header.model_validate_json(text), load_file(path)
        ends = np.cumsum([0, *(entry.looks for entry in header.episodes)])
        for name in Verdicts._fields:
            if name not in arrays or arrays[name].shape != (ends[-1],):
                raise InputError(f"{path} does not have `{name}` for each of its {ends[-1]} frames")
        self._all = Verdicts(arrays["scores"], arrays["positive"])
        self._places = {
            entry.name: (entry.digest, slice(start, start + entry.looks))
            for entry, start in zip(header.episodes, ends, strict=False)
        }
        self.digest = hashlib.sha256(self._all.positive.tobytes()).hexdigest()

    def of(self, episode: Episode) -> Verdicts:
        """Refuses an episode that is not one of those that were labelled."""
        if episode.name not in self._places:
            raise InputError(f"{self._path} has no labels for {episode.name}: label this data")
        digest, span = self._places[episode.name]
        if digest != fingerprint(episode):
            raise InputError(f"{self._path} was made for other data than {episode.name}")
        return Verdicts(self._all.scores[span], self._all.positive[span])

    def apply(self, episode: Episode) -> Episode:
        """The episode as if the dataset had these labels in its `advantage` column."""
        column = np.zeros((episode.frames, 1), np.float32)
        column[episode.looks, 0] = self.of(episode).positive
        return replace(episode, columns={**episode.columns, "advantage": column})


def encode_labels(method: str, episodes: Sequence[Episode], verdicts: Sequence[Verdicts]) -> bytes:
    entries = [_Entry(name=it.name, digest=fingerprint(it), looks=len(it.looks)) for it in episodes]
    header = _Header(format=FORMAT, method=method, episodes=entries)
    arrays = {
        "frames": np.concatenate([it.looks for it in episodes]).astype(np.int32),
        "scores": np.concatenate([it.scores for it in verdicts]).astype(np.float32),
        "positive": np.concatenate([it.positive for it in verdicts]),
    }
    return save(arrays, {_KEY: header.model_dump_json()})


def fingerprint(episode: Episode) -> str:
    """Changes with an episode's motion, its looks and its outcome."""
    digest = hashlib.sha256(str(episode.outcome).encode())
    for values in (episode.columns[SIGNALS["joints"]], episode.columns[ACTION], episode.looks):
        digest.update(values.tobytes())
    return digest.hexdigest()[:32]
