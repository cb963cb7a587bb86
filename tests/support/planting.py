"""Episodes that are played at another pace, and a toy task to do that to."""

import json

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from origami_models.data.labels import Labels
from origami_models.data.seasons import Seasons

from .datasets import WIDTHS

PROGRESS, STALL, REVERSAL = range(3)


def retiming(frames, random, span):
    """Which frame to show at each time, and what each time is part of.

    The episode stalls once and runs backwards once, each for `span` frames.
    """
    stall, turn = random.integers(1, frames - 1), random.integers(span, frames - 1)
    shown, kinds = [], []
    for frame in range(frames):
        if frame == stall:
            shown, kinds = shown + [frame] * span, kinds + [STALL] * span
        if frame == turn:
            shown += [*range(frame, frame - span, -1), *range(frame - span, frame)]
            kinds += [REVERSAL] * span + [PROGRESS] * span
        shown, kinds = [*shown, frame], [*kinds, PROGRESS]
    return np.array(shown), np.array(kinds)


def by_kind(root, season, kinds, labels, reach):
    """The scores of progress, of stalls and of reversals, where the next `reach` frames are too."""
    found, scores = Labels(labels), [[], [], []]
    for episode, own in zip(Seasons(root).episodes([season], [], 0), kinds, strict=True):
        for frame, score in zip(episode.looks, found.of(episode).scores, strict=True):
            if frame + reach < len(own) and (own[frame : frame + reach] == own[frame]).all():
                scores[own[frame]].append(score)
    return [np.array(it) for it in scores]


def adopt(season, task, joints):
    """Gives a test season another task, and its joints other names."""
    info = json.loads((path := season / "meta/info.json").read_text())
    for name in ("observation.state", "action"):
        info["features"][name]["names"] = joints
    path.write_text(json.dumps(info))
    tasks = pa.table({"task_index": [0], "__index_level_0__": [task]})
    parquet.write_table(tasks, season / "meta/tasks.parquet")


def slide(places, random, cameras=("top",), look_every=1):
    """A bar that fills as `places` go from 0 to 1. Each episode has its own colour and pose."""
    frames = len(places)
    columns = {
        name: random.normal(0, 0.002, (frames, width)).astype(np.float32)
        for name, width in WIDTHS.items()
    }
    for name in ("observation.state", "action"):
        columns[name][:, :2] += 0.3 * places[:, None].astype(np.float32)
    columns["observation.state"][:, :2] += random.normal(0, 0.03, 2).astype(np.float32)
    fresh = np.arange(frames) % look_every == 0
    filled = np.clip(places[fresh].repeat(look_every)[:frames, None] * 28 - np.arange(28), 0, 1)
    bar = filled[:, None, :, None] * random.uniform(150, 250, 3)
    for camera in cameras:
        columns[f"observation.images.{camera}"] = bar.repeat(16, axis=1).astype(np.uint8)
    return columns | ({"fresh_frames": fresh} if look_every > 1 else {})
