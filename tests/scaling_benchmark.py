"""Times each command on an input of a usual size, and on one ten times as large.

Usage: python tests/scaling_benchmark.py. It needs GNU time.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from support.calibration import CAMERAS, north
from support.product import BINARY
from support.running import DEMO_BUNDLE
from support.timing import cost

SIM = ["--robot", "sim", "--virtual-time"]


def commands(scale):
    """What is timed, on what, and how. Later commands read what earlier ones wrote."""
    random = np.random.default_rng(scale)
    lower, upper = np.transpose(list(north().values()))
    seconds = np.arange(120 * 30 * scale)[:, None] / 30
    wave = np.sin(seconds * random.uniform(0.2, 2, 65) + random.uniform(0, 6, 65))
    np.save("actions.npy", (lower + upper) / 2 + (upper - lower) / 20 * wave)
    yield "play", f"{2 * scale} min", ["play", "actions.npy", *SIM, "--record", "play.mcap"]
    yield "replay", "that run", ["replay", "play.mcap"]
    yield "report", "that run", ["report", "play.mcap", "-o", "play.html"]

    # With one arm alone, the episode never ends by itself.
    limit = ["--seconds", 12 * scale, "--only", "right_arm"]
    yield "run", f"{12 * scale} s", ["run", DEMO_BUNDLE, *SIM, *limit, "--record", "run.mcap"]
    yield "replay --bundle", "that run", ["replay", "run.mcap", "--bundle", DEMO_BUNDLE]
    yield "calibrate check", "that run", ["calibrate", "check", DEMO_BUNDLE, "--from", "run.mcap"]
    yield "make-dataset", "that run", ["run.mcap", "-o", "season", "--task", "press"]
    yield "calibrate stats", "that season", ["calibrate", "stats", "season", "-o", "stats.json"]

    height, width = (round(side * scale**0.5) for side in (1536, 1920))
    pictures = {
        f"image.{it}": random.integers(0, 256, (height, width, 3), np.uint8) for it in CAMERAS
    }
    save_file(pictures | {"joints": np.zeros(65), "tactile": np.zeros(60)}, "input.safetensors")
    yield "infer", f"{width}x{height}", ["infer", DEMO_BUNDLE, "--input", "input.safetensors"]
    yield "bench", f"{100 * scale} calls", ["bench", DEMO_BUNDLE, "--calls", 100 * scale]

    trials = ["--teacher", "--episodes", 50 * scale, "-o", "campaign"]
    yield "eval", f"{50 * scale} trials", ["eval", *trials]
    yield "eval blind", "those", ["eval", "blind", "campaign", "-o", "sheets", "--criterion", "?"]
    rows = [f"p{row % 4},{random.integers(2)},{row % 90 + 9}" for row in range(20_000 * scale)]
    Path("trials.csv").write_text("\n".join(["policy,success,seconds", *rows]))
    yield "eval compare", f"{len(rows):,} rows", ["eval", "compare", "trials.csv", "-o", "c.html"]


def measure(name, arguments):
    program = BINARY.with_name(name) if name == "make-dataset" else BINARY
    # A robot that barely moves is rightly found to be out of the policy's range.
    return cost(program, *arguments, statuses=[0, 1] if name == "calibrate check" else [0])


if __name__ == "__main__":
    table = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for name, size, arguments in commands(scale):
                table.setdefault(name, []).extend([size, measure(name, arguments)])
    for name, cells in table.items():
        print(f"| `{name}` | {' | '.join(cells)} |")
