"""Times the statistics beside pyarrow with NumPy, and the loader beside LeRobot's.

    python tests/data_benchmark.py [statistics] [loader]

It fails if the statistics differ from NumPy's. Times are only reported.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from pyarrow import parquet

from origami_models.data.loader import Draws, MicroBatches
from origami_models.data.video import Videos
from support.checkpoints import NORTH_CAMERAS
from support.datasets import WIDTHS, episode, samples_of, write_season
from support.product import BINARY, ROOT

SEASONS, FRAMES = 143, 4_800_000


def statistics(root):
    random = np.random.default_rng(0)
    shares = random.lognormal(0, 0.7, (SEASONS, 5))
    for number, lengths in enumerate((FRAMES * shares / shares.sum()).round().astype(int)):
        episodes = [episode(frames, [number, frames], []) for frames in lengths]
        write_season(root / f"season_{number:03}/lerobot3.0", episodes, per_file=5)

    output = root / "norm_stats.json"
    began = time.perf_counter()
    with subprocess.Popen(
        [BINARY, "calibrate", "stats", root, "-o", output, "--hold-out", "0"],
        stdout=subprocess.DEVNULL,
    ) as run:
        # A child's `ru_maxrss` would start from this process's own.
        peak = 0
        while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
            lines = Path(f"/proc/{run.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(it.split()[1]) for it in lines if it.startswith("VmHWM"))])
            time.sleep(0.02)
    seconds, cpu = time.perf_counter() - began, ended[2].ru_utime + ended[2].ru_stime
    print(f"origami: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak / 1e3:.0f} MB")

    began, cpu = time.perf_counter(), time.process_time()
    files = sorted(root.glob("*/*/data/*/*.parquet"))
    theirs = [pooled(files, column) for column in WIDTHS]
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"pyarrow with NumPy: {seconds:.1f} s, {cpu:.1f} s of CPU")

    ours = json.loads(output.read_text())["norm_stats"]
    for name in theirs[0]:
        expected = np.concatenate([part[name] for part in theirs])
        error = np.abs(ours["state"][name] + ours["actions"][name] - expected).max()
        print(f"{name}: within {error:.0e}")
        # NumPy interpolates between two float32 values in float32.
        assert error < 1e-7


def pooled(files, column):
    lists = (parquet.read_table(file, columns=[column])[column].combine_chunks() for file in files)
    rows = [it.flatten().to_numpy().reshape(len(it), -1) for it in lists]
    # With each channel contiguous, which is NumPy's fastest layout for this.
    channels = np.empty((WIDTHS[column], sum(map(len, rows))), np.float32)
    np.concatenate([it.T for it in rows], axis=1, out=channels)
    each = [
        [it.mean(dtype=np.float64), it.std(dtype=np.float64), *np.quantile(it, [0.01, 0.99])]
        for it in channels
    ]
    return dict(zip(("mean", "std", "q01", "q99"), np.transpose(each), strict=True))


def loader(root):
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    keys = [f"observation.images.{camera}" for camera in NORTH_CAMERAS]
    features = {
        name: {"dtype": "float32", "shape": (n,), "names": None} for name, n in WIDTHS.items()
    }
    video = {"dtype": "video", "shape": (480, 480, 3), "names": ["height", "width", "channels"]}
    features |= dict.fromkeys(keys, video)
    pictures, columns = footage(), episode(60, 0, [])
    for codec in ("libsvtav1", "h264"):
        folder = root / codec
        written = LeRobotDataset.create(
            "test/x", 30, features, folder, rgb_encoder=RGBEncoderConfig(vcodec=codec)
        )
        for frame, picture in enumerate(pictures):
            row = {name: values[frame] for name, values in columns.items()}
            written.add_frame(row | dict.fromkeys(keys, picture) | {"task": "fold"})
        written.save_episode(parallel_encoding=False)
        written.finalize()

        samples = samples_of(folder, 224, state=["joints", "tactile"], resize="stretch")
        readers = {
            "origami, decoded": lambda index, it=samples: it.observation(it.sequence(index)[0]),
            "origami, ready for the network": MicroBatches(samples, Draws(0, 1)).__getitem__,
        }
        ahead = {"action": [step / 30 for step in range(30)]}
        for backend in ("torchcodec", "pyav"):
            dataset = LeRobotDataset(
                "test/x", folder, delta_timestamps=ahead, video_backend=backend, return_uint8=True
            )
            readers[f"LeRobot on {backend}, decoded"] = dataset.__getitem__
        for name, read in readers.items():
            try:
                read(0)
            except (OSError, RuntimeError):
                print(f"{codec}, {name}: cannot run here; torchcodec needs FFmpeg's libraries")
                continue
            began = time.process_time()
            for index in np.random.default_rng(0).permutation(60).tolist():
                read(index)
            print(
                f"{codec}, {name}: {60 / (time.process_time() - began):.0f} samples a second of CPU"
            )


def footage():
    """A real camera's pictures where there are any, since decoding time depends on the content."""
    found = list((ROOT.parent / "shared/data/lerobot-v21-g1").glob("videos/*/*/*.mp4"))
    if not found:
        print("../shared/data is absent, so the pictures are synthetic")
        return episode(60, 0, ["top"], (480, 480))["observation.images.top"]
    videos = Videos(30)
    return [videos.frame(found[0], frame / 30)[:, 80:560].copy() for frame in range(100, 160)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[1:] or ["statistics", "loader"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"statistics": statistics, "loader": loader}[part](Path(scratch))
