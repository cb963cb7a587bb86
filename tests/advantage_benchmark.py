"""STEAM on the simulator: planted stalls and reversals, and the monitor on the demo policy.

DATA holds the seasons of `scripts/train-demo`. The first three are learned from, and the stalls
and reversals are planted in the fourth.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np
import torch

from origami_models.advantage.labelling import label
from origami_models.advantage.options import SteamOptions
from origami_models.advantage.probe import auc
from origami_models.data.seasons import ACTION, SIGNALS, Seasons
from origami_models.data.video import Videos
from support.datasets import write_season
from support.planting import STALL, adopt, by_kind, retiming
from support.product import origami_json

# Looks in a stall or a reversal: about two seconds.
SPAN = 9
EPISODES = 40
RUNS = {
    "as it is": [],
    "400 ms of latency": ["--latency", 400],
    "a quarter of the speed": ["--speed", 0.25],
    "the left arm held still": ["--only", "right_arm,right_hand,left_hand"],
    "the right arm held still": ["--only", "left_arm,left_hand,right_hand"],
    "the fingers held still": ["--only", "left_arm,right_arm"],
}


def plant(episode, random, videos, dithers):
    """The episode's looks in another order, each frame's kind, and nothing else changed."""
    shown, kinds = retiming(len(episode.looks), random, SPAN)
    if dithers:
        shown = shown + (kinds == STALL) * random.integers(-1, 2, len(shown))
    frames = episode.looks[shown]
    gaps = np.abs(np.diff(frames, append=frames[-1] + 1))
    gaps = np.where(kinds == STALL, random.choice(np.diff(episode.looks), len(gaps)), gaps)
    names = (ACTION, SIGNALS["joints"], SIGNALS["tactile"])
    columns = {name: episode.columns[name][frames] for name in names}
    for camera, (path, start) in episode.clips.items():
        pictures = [videos.frame(path, start + frame / 30) for frame in frames]
        columns[f"observation.images.{camera}"] = np.stack(pictures)
    columns = {name: values.repeat(gaps, axis=0) for name, values in columns.items()}
    fresh = np.isin(np.arange(gaps.sum()), np.cumsum(gaps) - gaps)
    return columns | {"fresh_frames": fresh}, kinds.repeat(gaps)


def make_data(source, root):
    """Returns the kinds of each planted season's frames."""
    seasons = Seasons(source)
    root.mkdir()
    for name in seasons.names[:3]:
        (root / name).symlink_to((source / name).resolve())
    unseen = [it for it in seasons.episodes(seasons.names[3:4], ["tactile"], 0) if it.succeeded]
    random, videos, kinds = np.random.default_rng(0), Videos(30), {}
    for name in ("frozen", "dithering"):
        planted = [plant(it, random, videos, name == "dithering") for it in unseen[:EPISODES]]
        episodes, kinds[name] = zip(*planted, strict=True)
        write_season(root / name, episodes)
        adopt(root / name, seasons.tasks[0], [joint for joint, _ in seasons.channels(ACTION)])
    return kinds


def separation(source, work, seed):
    root, options = work / "data", SteamOptions(expert=["season*"], seed=seed)
    kinds, before = make_data(source, root), resource.getrusage(resource.RUSAGE_SELF)
    report = label(root, work / "labels", options)
    after = resource.getrusage(resource.RUSAGE_SELF)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{report['frames']} frames in {seconds:.0f} s of CPU; held out: {report['held_out']}")
    for name, own in kinds.items():
        progress, stall, reversal = by_kind(root, name, own, work / "labels", options.max_offset)
        print(f"{name}: {len(progress)} frames of progress score {progress.mean():.2f}")
        for kind, bad in (("stall", stall), ("reversal", reversal)):
            print(f"  {len(bad)} of {kind} score {bad.mean():.2f}: AUC {auc(progress, bad):.3f}")


def monitoring(monitor, seeds):
    for name, options in RUNS.items():
        common = ["demo", "--virtual-time", "--progress", monitor, *options]
        runs = [origami_json(*common, "--seed", seed) for seed in range(seeds)]
        for outcome in sorted({run["outcome"] for run in runs}):
            found = [run["progress"] for run in runs if run["outcome"] == outcome]
            mean = np.mean([it["mean_score"] for it in found if it["scores"]])
            stalled = sum(it["stalls"] > 0 for it in found)
            print(f"{name}, {outcome}: {len(found)} runs, {stalled} stalled, mean score {mean:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work here, and leave it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10, help="of each kind, with the monitor")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        separation(arguments.data, work, arguments.seed)
        monitoring(work / "labels/monitor", arguments.runs)
