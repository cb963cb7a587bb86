"""How well planted errors are recovered, and what calibration does for the demo policy.

python tests/calibration_benchmark.py sim|emulator [ROBOTS]    the worst error of each kind
python tests/calibration_benchmark.py video [CASES]            the same on real camera frames
python tests/calibration_benchmark.py demo EPISODES [FLAW…]    successes before and after
"""

import json
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from support import calibration as kit
from support.product import origami
from support.rig import DEMO, emulator
from support.views import compare, moved, real_frames


def calibrate_all(folder, flaws, layout=None):
    """What each procedure finds with its defaults. They leave `calibration.json`."""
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
        own = run(described, sound, "latency", "--dry-run") if layout else {}
    with robot(planted) as described:
        poses = kit.write_poses(folder / "poses.csv")
        found = {
            kit.joint_errors: run(described, planted, "joints", "--poses", poses),
            kit.tactile_errors: run(described, planted, "tactile"),
            kit.camera_errors: run(described, planted, "camera", "--correct"),
            kit.latency_errors: run(described, planted, "latency"),
        }
    # A command's trip through the emulator is a real lag, but not a planted one.
    for group in own.keys() & kit.SERVO_LAGS_MS.keys():
        trip = own[group]["lag_ms"] - kit.SERVO_LAGS_MS[group]
        found[kit.latency_errors][group]["lag_ms"] -= trip
        print(f"  {group} lags by {trip:.2f} ms more than its servos with nothing planted")
    return found


def recovery(layouts, robots):
    for layout in layouts:
        errors = []
        for seed in range(robots):
            with tempfile.TemporaryDirectory() as folder:
                found = calibrate_all(Path(folder), flaws := kit.planted(seed), layout)
            errors += [it for judge, parts in found.items() for it in judge(parts, flaws)]
        print(layout or "sim", f"({robots} robots)")
        for key, error in kit.worst(errors).items():
            print(f"  {key:20}{error:8.3f}  of {kit.BOUNDS[key]}", flush=True)


def video(cases):
    """Later frames of the first second against the first, moved and saved as JPEG."""
    draw, errors = np.random.default_rng(0).uniform, {10: [], 20: [], 30: []}
    with tempfile.TemporaryDirectory() as name:
        frames = real_frames(folder := Path(name), [0, *errors])
        for case in range(cases):
            later = list(errors)[case % 3]
            shift, degrees = draw(-80, 80, 2), draw(-12, 12) + 180 * (case % 2)
            seen = draw(0.6, 1.1) * moved(frames[later], *shift, degrees)
            found = {"camera": compare(folder, frames[0], seen, "jpg")}
            flaws = {"cameras": {"camera": {"shift": shift, "rotation_degrees": degrees}}}
            errors[later] += kit.camera_errors(found, flaws)
    for later, found in errors.items():
        print(f"frame {later}: {kit.worst(found)}")


def successes(kinds, episodes):
    """Each episode has a sheet of its own, and every five a robot of their own."""
    wins = {"before": 0, "after": 0}
    for first in range(0, episodes, 5):
        with tempfile.TemporaryDirectory() as name:
            folder, flaws = Path(name), kit.planted(first // 5)
            calibrate_all(folder, {key: flaws[key] for key in [*kinds, "noise"]})
            robot = ["--robot", "sim", "--flaws", folder / "flaws.json", "--faults", folder]
            after = ["--calibration", folder / "calibration.json"]
            for seed in range(first, min(first + 5, episodes)):
                for when, options in [("before", []), ("after", after)]:
                    run = ["run", DEMO, *robot, *options, "--seed", seed, "--virtual-time"]
                    wins[when] += json.loads(origami(*run, "--json").stdout)["outcome"] == "success"
    print(f"{', '.join(kinds):42}{wins} of {episodes}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["sim", *count]:
            recovery([None], int(*count or [10]))
        case ["emulator", *count]:
            recovery(["north", "north-hands"], int(*count or [2]))
        case ["video", *count]:
            video(int(*count or [60]))
        case ["demo", count, *kinds]:
            successes(kinds or ["joints", "fingertips", "cameras", "delays_ms"], int(count))
        case _:
            sys.exit(__doc__)
