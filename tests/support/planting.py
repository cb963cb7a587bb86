"""Episodes that are played at another pace, and a toy task to do that to."""

import numpy as np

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


def wholly(kinds, kind, frames, reach):
    """Those of `frames` whose next `reach` frames are all of one kind."""
    count = np.cumsum([0, *(kinds == kind)])
    return count[np.minimum(frames + reach, len(kinds) - 1)] - count[frames] == reach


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
