"""The demo policy in real time, in one process and across two, with the default thresholds."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import mean

from support.product import origami
from support.rig import DEMO, emulator, inject

BAD_NETWORK = ["loss 5", "jitter 20"]
CASES = [("sim", [])] + [(it, net) for net in [[], BAD_NETWORK] for it in ["north", "north-hands"]]


def episode(layout, injections, seed):
    with tempfile.TemporaryDirectory() as folder:
        emulated = emulator(Path(folder), layout, "--seed", seed, thresholds="")
        with nullcontext("sim") if layout == "sim" else emulated as robot:
            if injections:
                inject(robot, *injections)
            options = ["--robot", robot, "--seed", seed, "--faults", folder, "--json"]
            return json.loads(origami("run", DEMO, *options).stdout)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    with ThreadPoolExecutor(4) as pool:
        for layout, injections in CASES:
            runs = list(pool.map(partial(episode, layout, injections), seeds))
            times = [run["seconds"] for run in runs if run["outcome"] == "success"]
            others = [run["fault"] or run["outcome"] for run in runs if run["outcome"] != "success"]
            print(layout, injections, f"{len(times)} of {len(runs)} in {mean(times):.1f} s", others)
            sys.stdout.flush()
