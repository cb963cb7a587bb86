"""Plants errors in a simulated robot, and says how far a calibration is from them."""

import csv
import json
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from .product import origami, origami_json

FINGERTIPS = [
    f"{side}_{finger}"
    for side in ["left", "right"]
    for finger in ["thumb", "index", "middle", "ring", "little"]
]
CAMERAS = ["head_left", "head_right", "wrist_left", "wrist_right"]
# The simulator's own servos.
SERVO_LAGS_MS = {"left_arm": 550 / 3, "right_arm": 550 / 3, "neck": 550 / 3}
SERVO_LAGS_MS |= {"left_hand": 200 / 3, "right_hand": 200 / 3}
# On top of the fingertips' own 0.03 N.
NOISE = {"joint": 3e-4, "pose": 5e-4, "load_cell": 0.02, "pixel": 2}
# What a calibration may be off by.
BOUNDS = {
    "bias_n": 0.02,
    "gain_percent": 1,
    "cross_talk_percent": 1,
    "offset_mrad": 1,
    "group_lag_ms": 2,
    "fingertip_lag_ms": 2,
    "camera_lag_ms": 2,
    "shift_px": 1,
    "rotation_degrees": 0.3,
}


@cache
def north():
    """Each joint's lowest and highest angle."""
    text = origami_json("describe", "north")["toml"].replace("<robot address>", "127.0.0.1")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "north.toml")).write_text(text)
        joints = origami_json("describe", path)["joints"]
    return {it["name"]: (it["limits"]["lower"], it["limits"]["upper"]) for it in joints}


def planted(seed):
    """Something wrong with every part."""
    draw = np.random.default_rng(seed).uniform
    joints = {name: {"offset": draw(-0.04, 0.04)} for name in north()}
    joints["right_arm_joint_6"]["reversed"] = True
    fingertips = {
        name: {
            "bias": [*draw(-1, 1, 3), *draw(-0.02, 0.02, 3)],
            "gain": (np.diag(draw(0.7, 1.3, 3)) + draw(-0.06, 0.06, (3, 3))).tolist(),
        }
        for name in FINGERTIPS
    }
    cameras = {
        name: {
            "shift": list(draw(-3, 3, 2)),
            "rotation_degrees": draw(-4, 4),
            "exposure": draw(0.75, 1.0),
        }
        for name in CAMERAS
    }
    delays = {name: int(draw(20, 80)) for name in [*SERVO_LAGS_MS, *FINGERTIPS, *CAMERAS]}
    flaws = {"joints": joints, "fingertips": fingertips, "cameras": cameras, "delays_ms": delays}
    return flaws | {"noise": NOISE}


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_poses(path, shares=(0.2, 0.35, 0.5, 0.65, 0.8), joints=None):
    """Each joint at these shares of its range."""
    ranges = {name: north()[name] for name in joints or north()}
    rows = [[name, *(a + share * (b - a) for share in shares)] for name, (a, b) in ranges.items()]
    return write_rows(path, [["joint", *(f"jig {it}" for it in range(len(shares)))], *rows])


def read_take(path):
    """By channel: a row for each sample, with its time first."""
    channels = defaultdict(list)
    with path.open() as file:
        for time, channel, *values in list(csv.reader(file))[3:]:
            channels[channel].append([time, *values])
    return {name: np.array(rows, float) for name, rows in channels.items()}


def calibrate(folder, procedure, *options):
    """The finished process, whose `parts` are what it found."""
    result = origami("calibrate", procedure, *options, "-o", folder / "page.html", "--json")
    result.parts = json.loads(result.stdout or "{}").get("parts")
    return result


def passed(folder, procedure, *options):
    result = calibrate(folder, procedure, *options)
    assert result.returncode == 0, result.stderr
    return result.parts


def joint_errors(parts, flaws):
    for name, found in parts.items():
        flaw = flaws["joints"][name]
        assert found["sign"] == (-1 if flaw.get("reversed") else 1), name
        yield "offset_mrad", found["offset_mrad"] - 1e3 * flaw["offset"]


def tactile_errors(parts, flaws):
    for name, found in parts.items():
        flaw = flaws["fingertips"][name]
        gain = np.array(flaw["gain"])
        yield "bias_n", np.subtract(found["bias_n"], flaw["bias"][:3])
        yield "gain_percent", 100 * (found["gain"] / gain.diagonal() - 1)
        yield "cross_talk_percent", 100 * (found["cross_talk"] - gain[~np.eye(3, dtype=bool)])


def latency_errors(parts, flaws):
    for name, found in parts.items():
        kind = "group" if name in SERVO_LAGS_MS else "camera" if name in CAMERAS else "fingertip"
        truth = flaws["delays_ms"][name] + SERVO_LAGS_MS.get(name, 0)
        yield f"{kind}_lag_ms", found.get("lag_ms", np.inf) - truth


def camera_errors(parts, flaws):
    for name, found in parts.items():
        flaw = flaws["cameras"][name]
        yield "shift_px", np.linalg.norm(np.subtract(found["shift_px"], flaw["shift"]))
        yield "rotation_degrees", found["rotation_degrees"] - flaw["rotation_degrees"]


def worst(errors):
    found = defaultdict(float)
    for key, error in errors:
        found[key] = max(found[key], float(np.abs(error).max()))
    return dict(found)


def assert_recovered(errors):
    found = worst(errors)
    assert found
    assert all(error < BOUNDS[key] for key, error in found.items()), found
