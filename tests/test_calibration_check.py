"""Observations against a bundle's statistics."""

import hashlib
import json
import shutil

import numpy as np
import pytest

from support import calibration as kit
from support.calibration import calibrate, passed, write_json, write_rows
from support.product import assert_refused, origami_json, shared
from support.rig import DEMO


def test_a_live_robot_is_judged_as_its_calibration_corrects_it(tmp_path):
    flaws = {"joints": {"left_arm_joint_4": {"reversed": True}, "neck_joint_1": {"offset": 0.4}}}
    robot = ["--robot", "sim", "--flaws", write_json(tmp_path / "flaws.json", flaws)]
    robot += ["--calibration", tmp_path / "robot.json"]
    result = calibrate(tmp_path, "check", DEMO, *robot)
    assert_refused(result, "opposite sign", "`neck_joint_1`: out of range", status=1)
    assert {name for name, it in result.parts.items() if it["problem"]} == set(flaws["joints"])
    passed(tmp_path, "joints", *robot, "--poses", kit.write_poses(tmp_path / "poses.csv"))
    assert len(passed(tmp_path, "check", DEMO, *robot)) == 125


def test_the_demo_policys_own_run_is_in_range(tmp_path):
    origami_json("demo", "--virtual-time", "--record", tmp_path / "run.mcap")
    assert len(passed(tmp_path, "check", DEMO, "--from", tmp_path / "run.mcap")) == 125


@pytest.fixture(scope="module")
def folding(tmp_path_factory):
    """A bundle with the real dataset's statistics; real folding, and touch within its range."""
    stats = json.loads(shared("origami-stats.json").read_text())["stats"]
    low, high = (
        np.concatenate([stats["observation.state"][end], stats["observation.tactile"][end]])
        for end in ["q01", "q99"]
    )
    bundle = shutil.copytree(DEMO, tmp_path_factory.mktemp("folding") / "bundle")
    spec, manifest = (
        json.loads((bundle / f"{it}.json").read_text()) for it in ["policy", "manifest"]
    )
    spec["state"] |= {"offset": list(low), "scale": list(np.maximum(high - low, 1e-4))}
    spec["demonstrated"] = list(zip(stats["action"]["min"], stats["action"]["max"], strict=True))
    digest = hashlib.sha256(write_json(bundle / "policy.json", spec).read_bytes())
    manifest["files"]["policy.json"] = digest.hexdigest()
    write_json(bundle / "manifest.json", manifest)
    angles = np.load(shared("origami-actions.npy"))[::10].astype(float)
    touch = np.random.default_rng(0).uniform(low[65:], high[65:], (len(angles), 60))
    return bundle, np.hstack([angles, touch])


def scaled(channels, factor):
    return lambda state: state * np.where(np.isin(np.arange(125), channels), factor, 1)


def reordered(*pieces):
    return lambda state: state[:, np.r_[pieces]]


FORCES = [65 + it for it in range(60) if it % 6 < 3]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (scaled([], 1), None),
        (scaled(range(65), 180 / np.pi), "in degrees, like the rest of all angles"),
        (scaled(range(58, 63), 180 / np.pi), "in degrees, like the rest of `body`"),
        (scaled(FORCES, 1000), "in mN, like the rest of the fingertips' forces"),
        (scaled([3], -1), "of the opposite sign"),
        (
            reordered([1, 0], slice(2, 125)),
            "`left_arm_joint_1` and `left_arm_joint_2` are exchanged",
        ),
        (reordered(slice(6, -1, -1), slice(7, 125)), "`left_arm` is reversed"),
        (reordered(slice(58, 65), slice(0, 58), slice(65, 125)), "all angles starts 58 places on"),
    ],
)
def test_real_folding_in_other_units_or_another_order(tmp_path, folding, change, words):
    bundle, state = folding
    rows = [["time", "channel"]]
    for time, values in enumerate(change(state)):
        rows += [[time, *it] for it in zip(kit.north(), values, strict=False)]
        touch = zip(kit.FINGERTIPS, values[65:].reshape(10, 6), strict=True)
        rows += [[time, name, *wrench] for name, wrench in touch]
    result = calibrate(tmp_path, "check", bundle, "--from", write_rows(tmp_path / "t.csv", rows))
    problems = {it["problem"] for it in result.parts.values()} - {None}
    assert result.returncode == (1 if words else 0), problems
    assert all(it.endswith(words) for it in problems), problems
