"""Writes what a checkpoint holds besides weights: settings, statistics and a tokenizer."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, pre_tokenizers

import origami_bindings

from .recipe import CAMERAS, NETWORK, PROMPT, WORDS

# The least range of a channel. Without one, an idle channel's noise would fill the whole scale.
_JOINT_FLOOR_RAD = 0.2
_TOUCH_FLOOR = 2.0
_ACTION_FLOOR_RAD = 0.05


def describe(folder: Path, records: list[bytes]) -> None:
    samples = [safetensors.numpy.load(record) for record in records]
    joints = np.stack([sample["joints"] for sample in samples])
    touch = np.stack([sample["tactile"][-1] for sample in samples])
    actions = np.stack([sample["actions"] for sample in samples])

    # A wrist camera shows how far a hand has to go, so moving arm joints are learned as offsets.
    # The rest are absolute, and so cannot drift.
    names = origami_bindings.default_joint_names(NETWORK.action_width) or []
    relative = np.array(["_arm_" in name for name in names]) & (np.ptp(actions, axis=(0, 1)) > 0)
    actions -= (joints * relative)[:, None]

    state = np.hstack([_bounds(joints, _JOINT_FLOOR_RAD), _bounds(touch, _TOUCH_FLOOR)])
    bounds = {"state": state, "actions": _bounds(np.vstack(list(actions)), _ACTION_FLOOR_RAD)}
    statistics = {
        name: {"q01": low.tolist(), "q99": high.tolist()} for name, (low, high) in bounds.items()
    }
    (folder / "assets").mkdir(parents=True, exist_ok=True)
    (folder / "assets/norm_stats.json").write_text(json.dumps({"norm_stats": statistics}))

    settings = {
        "prompt": PROMPT,
        "cameras": CAMERAS,
        "resize": "stretch",
        "state": ["joints", "tactile"],
        "actions": "relative",
        "absolute_joints": np.flatnonzero(~relative).tolist(),
        "horizons": NETWORK.horizons,
        "action_positions": "valid",
        "vision_heads": NETWORK.vision.heads,
    }
    # JSON's strings, numbers and lists are also TOML's.
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    (folder / "policy.toml").write_text("".join(lines))

    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    tokenizer.save(str(folder / "tokenizer.json"))


def _bounds(values: NDArray[np.float64], floor: float) -> NDArray[np.float64]:
    """Each column's 1st and 99th percentile, moved apart to at least `floor`."""
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    margin = np.maximum(floor - (high - low), 0) / 2
    return np.stack([low - margin, high + margin])
