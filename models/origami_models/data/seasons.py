"""The seasons under a root, as `origami-dataset` finds them, and their episodes in memory."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import origami_bindings

from ..errors import InputError

# Each part of a state, and its column.
SIGNALS = {
    "joints": "observation.state",
    "tactile": "observation.tactile",
    "torque": "observation.state.joint_torque",
}
ACTION = "action"
_TASK = "task_index"
# Columns that a season may have, with one number in each frame.
_EXTRAS = ("fresh_frames", "intervention", "advantage")


@dataclass(frozen=True)
class Episode:
    name: str
    # Each column that was asked for and each extra one, [frames, values].
    columns: Mapping[str, NDArray[np.float32]]
    # By camera: the video, and the time in it of frame 0.
    clips: Mapping[str, tuple[Path, float]]
    tasks: Mapping[int, str]
    outcome: str | None
    # The frames whose pictures are their own, and a teacher's chunk for each if there is one.
    looks: NDArray[np.intp]
    labels: NDArray[np.float32] | None
    # The first frame after each fold that an operator has marked.
    folds: Sequence[int] = ()

    @property
    def frames(self) -> int:
        return len(self.columns[ACTION])

    @property
    def succeeded(self) -> bool:
        """A demonstration has no recorded outcome."""
        return self.outcome in (None, "success")

    def task(self, frame: int) -> str:
        return self.tasks[int(self.columns[_TASK][frame, 0])]

    def advantages(self, steps: int) -> NDArray[np.bool_]:
        """For each look, whether its chunk is one to imitate. See docs/finetune.md."""
        if "advantage" in self.columns:
            return self.columns["advantage"][self.looks, 0] > 0
        if self.labels is not None:
            return np.ones(len(self.looks), bool)
        good = np.full(len(self.looks), self.succeeded)
        if "intervention" in self.columns:
            taken_over = self.columns["intervention"][:, 0] > 0
            so_far = np.cumsum(taken_over)
            soon = so_far[np.minimum(self.looks + steps, self.frames) - 1] > so_far[self.looks]
            good = taken_over[self.looks] | (good & ~soon)
        return good


class Seasons:
    def __init__(self, root: Path, exclude: Sequence[str] = ()) -> None:
        with _refusals():
            self._collection = origami_bindings.Collection(root, list(exclude))
        described = json.loads(self._collection.describe())
        self._seasons: list[dict[str, Any]] = described["seasons"]
        self.problems: list[str] = described["problems"]
        self.names: list[str] = [season["name"] for season in self._seasons]
        self.fps: float = self._seasons[0]["fps"]
        episodes = [episode for season in self._seasons for episode in season["episodes"]]
        self.cameras: list[str] = sorted({name for it in episodes for name in it["clips"]})
        self.tasks = list(dict.fromkeys(t for it in self._seasons for t in it["tasks"].values()))

    def channels(self, column: str) -> list[tuple[str | None, str | None]]:
        """Each channel's name and group, where they are known."""
        with _refusals():
            return self._collection.channels(column)

    def statistics(self, recipe: Mapping[str, object]) -> str:
        """What `origami calibrate stats` would write."""
        with _refusals():
            return self._collection.statistics(json.dumps(recipe))

    def signals(self) -> list[str]:
        """The parts of a state that every season has."""
        features = [season["features"] for season in self._seasons]
        return [part for part, column in SIGNALS.items() if all(column in it for it in features)]

    def has_teacher(self, name: str) -> bool:
        return bool(self._seasons[self.names.index(name)]["labels"])

    def episodes(self, names: Sequence[str], state: Sequence[str], steps: int) -> list[Episode]:
        """Reads the tables of these seasons, for chunks of `steps` steps; with 0, no teacher's."""
        columns = [ACTION, _TASK, *dict.fromkeys(SIGNALS[part] for part in ["joints", *state])]
        with _refusals():
            return [it for name in names for it in self._read(name, columns, steps)]

    def _read(self, name: str, wanted: list[str], steps: int) -> Iterator[Episode]:
        index = self.names.index(name)
        season = self._seasons[index]
        ends = np.cumsum([episode["length"] for episode in season["episodes"]])
        columns = {
            column: np.frombuffer(self._collection.read(index, column), np.float32).reshape(
                ends[-1], -1
            )
            for column in [*wanted, *(it for it in _EXTRAS if it in season["features"])]
        }
        tasks = {int(number): task for number, task in season["tasks"].items()}
        if unknown := set(np.unique(columns[_TASK])) - set(tasks):
            raise InputError(f"season `{name}` does not say what task {min(unknown):.0f} is")
        fresh = columns.get("fresh_frames", np.ones((ends[-1], 1)))[:, 0] > 0
        labels = self._read_labels(index, steps, columns[ACTION].shape[1], int(fresh.sum()))
        looks_before = 0
        for episode, end in zip(season["episodes"], ends, strict=True):
            start = end - episode["length"]
            own = {column: values[start:end] for column, values in columns.items()}
            looks = np.flatnonzero(fresh[start:end])
            chunks = slice(looks_before, looks_before + len(looks))
            looks_before = chunks.stop
            yield Episode(
                name=f"{name}, episode {episode['index']}",
                columns=_with_takeovers(own, episode.get("takeovers", [])),
                clips={
                    key: (Path(it["path"]), it["start"]) for key, it in episode["clips"].items()
                },
                tasks=tasks,
                outcome=episode["outcome"],
                looks=looks,
                labels=None if labels is None else labels[chunks],
                folds=episode.get("folds", []),
            )

    def _read_labels(
        self, index: int, steps: int, width: int, looks: int
    ) -> NDArray[np.float32] | None:
        if not (path := self._seasons[index]["labels"]) or not steps:
            return None
        stored = self._collection.read_labels(index, steps * width)
        labels = np.frombuffer(stored, np.float32).reshape(-1, steps, width)
        if len(labels) != looks:
            raise InputError(f"{path} does not have a row for each fresh frame")
        return labels


def _with_takeovers(
    columns: dict[str, NDArray[np.float32]], takeovers: Sequence[Sequence[int]]
) -> dict[str, NDArray[np.float32]]:
    """Adds the spans that were marked afterwards to the interventions that were recorded."""
    if not takeovers:
        return columns
    marked = np.zeros((len(columns[ACTION]), 1), np.float32)
    for start, end in takeovers:
        marked[start:end] = 1
    return columns | {"intervention": np.maximum(marked, columns.get("intervention", marked))}


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
