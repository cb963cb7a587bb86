"""How well planted errors are recovered, and what calibration does for the demo policy.

python tests/calibration_benchmark.py sim|emulator [ROBOTS]    the worst error of each kind
python tests/calibration_benchmark.py demo [EPISODES]          successes before and after
"""

import json
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from support import calibration as kit
from support.product import origami
from support.rig import DEMO, emulator


def calibrate_all(folder, flaws, layout=None):
    """Runs each procedure with its defaults, and gives what each found. Leaves `calibration.json`."""
    planted = kit.write_json(folder / "flaws.json", flaws)
    sound = kit.write_json(folder / "sound.json", {"noise": kit.NOISE})
    file = ["--calibration", folder / "calibration.json"]

    def robot(flaws):
        if layout:
            return emulator(folder, layout, "--flaws", flaws, "--load-cell", "bota")
        return nullcontext()

    def run(described, flaws, *arguments):
        where = ["--robot", described] if described else ["--robot", "sim", "--flaws", flaws]
        return kit.passed(folder, *arguments, *where, *file)

    with robot(sound) as described:
        run(described, sound, "camera", "--set-reference")
    with robot(planted) as described:
        poses = kit.write_poses(folder / "poses.csv")
        return {
            kit.joint_errors: run(described, planted, "joints", "--poses", poses),
            kit.tactile_errors: run(described, planted, "tactile"),
            kit.camera_errors: run(described, planted, "camera", "--correct"),
            kit.latency_errors: run(described, planted, "latency"),
        }


def recovery(layouts, robots):
    for layout in layouts:
        errors = []
        for seed in range(robots):
            with tempfile.TemporaryDirectory() as folder:
                found = calibrate_all(Path(folder), flaws := kit.planted(seed), layout)
            errors += [it for compare, parts in found.items() for it in compare(parts, flaws)]
        print(layout or "sim", f"({robots} robots)")
        for key, error in kit.worst(errors).items():
            print(f"  {key:20}{error:8.3f}  of {kit.BOUNDS[key]}", flush=True)


def demo(episodes):
    """Each episode has a sheet of its own, and every five a robot of their own."""
    kinds = ["joints", "fingertips", "cameras", "delays_ms"]
    for chosen in [kinds, [], *([kind] for kind in kinds)]:
        wins = {"before": 0, "after": 0}
        for first in range(0, episodes, 5):
            with tempfile.TemporaryDirectory() as name:
                folder, flaws = Path(name), kit.planted(first // 5)
                calibrate_all(folder, {key: flaws[key] for key in [*chosen, "noise"]})
                robot = ["--robot", "sim", "--flaws", folder / "flaws.json", "--faults", folder]
                after = ["--calibration", folder / "calibration.json"]
                for seed in range(first, min(first + 5, episodes)):
                    for when, options in [("before", []), ("after", after)]:
                        run = ["run", DEMO, *robot, *options, "--seed", seed, "--virtual-time"]
                        outcome = json.loads(origami(*run, "--json").stdout)["outcome"]
                        wins[when] += outcome == "success"
        print(f"{', '.join(chosen) or 'noise alone':42}{wins} of {episodes}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["sim", *count]:
            recovery([None], int(*count or [10]))
        case ["emulator", *count]:
            recovery(["north", "north-hands"], int(*count or [1]))
        case ["demo", *count]:
            demo(int(*count or [40]))
        case _:
            sys.exit(__doc__)
