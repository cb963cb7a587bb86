"""What a labelling network sees of a look, by the robot's own preprocessing."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..checkpoint import Settings
from ..checkpoint.openpi import read_norm_stats
from ..checkpoint.prompts import Prompt, TokenTable
from ..checkpoint.scaling import Scaling
from ..checkpoint.spec import resolve
from ..data.samples import Arrays, Sample, Samples
from ..data.seasons import ACTION, SIGNALS, Episode, Seasons
from ..errors import InputError
from ..network import FULL_SIZE, TouchConfig, VisionConfig
from ..network.config import FINGERTIP_AXES

# Of the widest range among a signal's channels. Without it, idle channels' noise would fill the
# network's inputs, and let it tell the training frames apart by that.
_LEAST_RANGE = 0.25


def describe(
    seasons: Seasons,
    tasks: Sequence[str],
    cameras: Sequence[str],
    state: Sequence[str],
    vision: VisionConfig,
) -> str:
    """The preprocessing, as a policy.json whose one prompt token is the task's number."""
    if unknown := set(cameras) - set(seasons.cameras):
        raise InputError(f"the data has no camera {sorted(unknown)}, only {seasons.cameras}")
    names = [name for name, _ in seasons.channels(ACTION)]
    stated = {
        "cameras": cameras,
        "resize": "stretch",
        "state": state,
        "joints": names if all(names) else None,
        "actions": "absolute",
        "horizons": FULL_SIZE.horizons,
        "rate_hz": seasons.fps,
        "action_positions": "valid",
    }
    settings = Settings.model_validate(stated)
    widths = {part: len(seasons.channels(SIGNALS[part])) for part in state or ["joints"]}
    with tempfile.TemporaryDirectory() as scratch:
        recipe = {"state": list(widths), "hold_out": 0, "floors": {}}
        (path := Path(scratch, "norm_stats.json")).write_text(seasons.statistics(recipe))
        readings, actions = read_norm_stats(path, settings)
    fingertips = widths.get("tactile", 0) // FINGERTIP_AXES
    network = replace(
        FULL_SIZE,
        vision=vision,
        action_width=len(names),
        joint_token=widths["joints"] if state else 0,
        touch=TouchConfig(fingertips, frames=1) if fingertips else None,
    )
    prompts = [Prompt(task, [number], []) for number, task in enumerate(tasks)]
    table = TokenTable(prompts, [], list(range(len(tasks))))
    return resolve(settings, network, _floored(readings, widths.values()), actions, table)[0]


class Views(Samples):
    """Keeps up to `cache_bytes` of decoded looks, since a small network is faster than a codec."""

    def __init__(self, spec: str, cache_bytes: int) -> None:
        super().__init__([], spec, keep_negative=True)
        self.spec = spec
        # No action is read.
        self._steps = 0
        self._cache: dict[tuple[str, int], Arrays] = {}
        self._room = cache_bytes
        described = json.loads(spec)
        self.state_values = len(described["state"]["offset"]) * described["joint_token"]

    def observation(self, sample: Sample) -> Arrays:
        key = (sample.episode.name, sample.look)
        if key in self._cache:
            return self._cache[key]
        arrays = super().observation(sample)
        del arrays["actions"]
        if (size := sum(values.nbytes for values in arrays.values())) <= self._room:
            self._cache[key], self._room = arrays, self._room - size
        return arrays

    def batch(self, looks: Iterable[tuple[Episode, int]]) -> dict[str, Tensor]:
        """The inputs of `Ensemble.encode`."""
        rows = [self._row(self.prepare(Sample(episode, look, True))) for episode, look in looks]
        return {name: torch.from_numpy(np.stack([it[name] for it in rows])) for name in rows[0]}

    def _row(self, prepared: Arrays) -> Arrays:
        state = [prepared.get("joints", np.empty(0, np.float32))]
        if "touch" in prepared:
            # The other half is the change over a history, which one frame does not have.
            state.append(prepared["touch"][:, :FINGERTIP_AXES].ravel())
        return {
            "pixels": prepared["pixels"],
            "seen": prepared["camera_mask"],
            "state": np.concatenate(state),
            "task": prepared["tokens"][0],
        }


def _floored(scaling: Scaling, widths: Iterable[int]) -> Scaling:
    ranges = np.array(scaling.scale)
    signals = np.split(ranges, np.cumsum([*widths])[:-1])
    wider = np.concatenate([np.maximum(it, _LEAST_RANGE * it.max()) for it in signals])
    offsets = np.array(scaling.offset) - (wider - ranges) / 2
    return replace(scaling, offset=offsets.tolist(), scale=wider.tolist())
