"""How well planted errors are recovered, and what calibration does for the demo policy.

python tests/calibration_benchmark.py sim|emulator [ROBOTS]    the worst error of each kind
python tests/calibration_benchmark.py video [CASES]            the same on real camera frames
python tests/calibration_benchmark.py demo EPISODES [FLAW…]    successes before and after
python tests/calibration_benchmark.py scaling [rig]            CPU time and memory, at 1x and 10x
"""

import json
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from PIL import Image

from support import calibration as kit
from support.product import BINARY, origami, origami_json
from support.rig import DEMO, emulator
from support.timing import cost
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


def fits(folder, scale):
    """Each procedure's input at `scale` times its usual size, and the command that fits it."""
    lower, upper = np.transpose(list(kit.north().values()))

    def record(name, shares):
        np.save(rows := folder / "rows.npy", lower + (upper - lower) * shares)
        origami_json("play", rows, "--robot=sim", "--virtual-time", "--record", folder / name)
        return ["--from", folder / name]

    shares = np.resize([0.2, 0.35, 0.5, 0.65, 0.8], count := 5 * scale)
    poses = kit.write_poses(folder / "poses.csv", shares)
    poses.write_text(f"{poses.read_text()}time,{','.join(map(str, range(3, 4 * count, 4)))}")
    held = record("joints.mcap", np.repeat(shares, 4 * 30)[:, None])
    yield "calibrate joints", f"{count} poses", [*held, "--poses", poses]

    lengths = ["--rest", 10 * scale, "--press", 6 * scale]
    kit.passed(
        folder, "tactile", "--robot=sim", *lengths, "--save", table := folder / "tactile.csv"
    )
    yield "calibrate tactile", f"presses of {6 * scale} s", ["--from", table]

    seconds = np.arange(30 * 30 * scale)[:, None] / 30
    swung = record("latency.mcap", 0.5 + 0.03 * np.sin(seconds * np.linspace(2, 5, 65)))
    yield "calibrate latency", f"{30 * scale} s", swung

    size = [round(side * scale**0.5) for side in (640, 480)]
    for name, turn in [("reference", 0), ("seen", 3)]:
        (folder / name).mkdir()
        for seed, camera in enumerate(kit.CAMERAS):
            scene = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
            picture = Image.fromarray(scene).resize(size).rotate(turn)
            picture.save(folder / name / f"{camera}.jpg")
    views = ["--from", folder / "seen", "--reference", folder / "reference", "--correct"]
    yield "calibrate camera", "{}x{}".format(*size), views


def rig_runs(folder, scale):
    """The scenarios have fixed lengths, so what grows is the rate, and the soak."""
    with emulator(folder, "north") as robot:
        robot.write_text(f"control_rate_hz = {60 * scale}\n{robot.read_text()}")
        soak = ["--bundle=built-in", "--soak", 6 * scale]
        yield "rig run", f"{60 * scale} Hz, soak of {6 * scale} s", ["--robot", robot, *soak]


def scaling(commands):
    """It needs GNU time."""
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name, size, options in commands(Path(folder), scale):
                print(f"{name}, {size}: {cost(BINARY, *name.split(), *options, cwd=folder)}")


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
        case ["scaling"]:
            scaling(fits)
        case ["scaling", "rig"]:
            scaling(rig_runs)
        case _:
            sys.exit(__doc__)
