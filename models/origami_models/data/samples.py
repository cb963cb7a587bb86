"""From a moment of an episode to the network's inputs, through the robot's own preprocessing."""

import json
from collections.abc import Sequence
from copy import copy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

import origami_bindings

from .seasons import ACTION, SIGNALS, Episode
from .video import Videos

type Arrays = dict[str, NDArray[Any]]
type Label = Literal["positive", "negative", "none"]
# An episode, those of its looks that are samples, and for every look whether it is positive.
type _Usable = tuple[Episode, NDArray[np.intp], NDArray[np.bool_]]


class Sample(NamedTuple):
    episode: Episode
    # An index into the episode's looks.
    look: int
    is_positive: bool


class Samples:
    """Every moment that a policy can learn from, in order."""

    def __init__(self, episodes: Sequence[Episode], spec: str, keep_negative: bool) -> None:
        self._spec = json.loads(spec)
        self._steps: int = self._spec["horizons"][-1]
        self._videos = Videos(self._spec["rate_hz"])
        self._preprocessor = origami_bindings.Preprocessor(spec)
        self._prompts = dict.fromkeys(prompt["text"] for prompt in self._spec["tokens"]["prompts"])

        # The episodes that were left out, in words.
        self.omissions: list[str] = []
        self.negatives_left_out = 0
        kept = []
        for episode in episodes:
            good = episode.advantages(self._steps)
            usable = np.flatnonzero(good | keep_negative)
            self.negatives_left_out += len(good) - len(usable)
            if not set(episode.clips) & set(self._spec["cameras"]):
                self.omissions.append(f"{episode.name}: left out, as it has none of the cameras")
            elif len(usable):
                kept.append((episode, usable, good))
        self._hold(kept)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def action_units(self) -> list[float]:
        """For each action, the robot units in one normalised unit."""
        scaling = self._spec["actions"]
        return [it / (2 if scaling["method"] == "range" else 1) for it in scaling["scale"]]

    def by_fold(self) -> dict[int, "Samples"]:
        """For each marked fold, from 1, the samples that start in it."""
        found: dict[int, list[_Usable]] = {}
        for episode, usable, good in self._episodes:
            parts = np.split(usable, episode.looks[usable].searchsorted(episode.folds))
            for fold, part in enumerate(parts[:-1], 1):
                if len(part):
                    found.setdefault(fold, []).append((episode, part, good))
        folds = {fold: copy(self) for fold in sorted(found)}
        for fold, samples in folds.items():
            samples._hold(found[fold])
        return folds

    def _hold(self, episodes: list[_Usable]) -> None:
        self._episodes = episodes
        self._starts = np.cumsum([0, *(len(usable) for _, usable, _ in episodes)])

    def sequence(self, index: int, strides: Sequence[int] = ()) -> list[Sample]:
        """Sample `index`, or where there are `strides`, a run of samples from around it."""
        number = int(self._starts.searchsorted(index, "right")) - 1
        episode, usable, good = self._episodes[number]
        # A recording's looks are already as far apart as replans are.
        offsets = np.cumsum([0, *strides])
        if len(episode.looks) < episode.frames:
            offsets = np.arange(len(offsets))
        first = (index - self._starts[number]) * max(len(usable) - offsets[-1], 1) // len(usable)
        looks = usable[np.minimum(first + offsets, len(usable) - 1)]
        return [Sample(episode, int(look), bool(good[look])) for look in looks]

    def observation(self, sample: Sample) -> Arrays:
        """`origami infer`'s input, and the `actions` that followed, in robot units."""
        episode, spec, history = sample.episode, self._spec, self._spec["history"]
        now = int(episode.looks[sample.look])

        def past(frames: int, stride: int) -> NDArray[np.intp]:
            return np.maximum(np.arange(now - (frames - 1) * stride, now + 1, stride), 0)

        body = past(history["state_frames"], history["state_stride"])
        rows = {"joints": body, "tactile": past(max(spec["touch_frames"], 1), 1), "torque": body}
        arrays: Arrays = {
            part: episode.columns[column][rows[part]]
            for part, column in SIGNALS.items()
            if column in episode.columns
        }
        for camera in spec["cameras"]:
            pictures = [np.zeros((1, 1, 3), np.uint8)]
            if camera in episode.clips:
                path, start = episode.clips[camera]
                times = (
                    start + past(history["image_frames"], history["image_stride"]) / spec["rate_hz"]
                )
                pictures = [self._videos.frame(path, time) for time in times.tolist()]
            arrays[f"image.{camera}"] = np.stack(pictures) if pictures[1:] else pictures[0]
        if episode.labels is not None:
            return arrays | {"actions": episode.labels[sample.look]}
        ahead = np.minimum(np.arange(now, now + self._steps), episode.frames - 1)
        return arrays | {"actions": episode.columns[ACTION][ahead]}

    def prepare(self, sample: Sample, label: Label = "positive") -> Arrays:
        """The fields of the network's `Inputs`, and the normalised `actions`."""
        episode = sample.episode
        if len(self._prompts) > 1:
            task = episode.task(episode.looks[sample.look])
            self._preprocessor.set_prompt(
                task if task in self._prompts else next(iter(self._prompts))
            )
        arrays = load(self._preprocessor.prepare(save(self.observation(sample)), label))
        seen = [camera in episode.clips for camera in self._spec["cameras"]]
        return arrays | {"camera_mask": np.repeat(seen, self._spec["history"]["image_frames"])}
