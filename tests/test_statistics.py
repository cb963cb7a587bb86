"""`origami calibrate stats`, against NumPy on the pooled frames."""

import json
import os
import subprocess

import numpy as np
import pytest

from support.datasets import episode, write_season
from support.product import BINARY, assert_refused, origami, origami_json

STATE = ("observation.state", "observation.tactile")


def statistics(root, *options):
    path = root.with_suffix(".json")
    report = origami_json("calibrate", "stats", root, "-o", path, *options)
    return report, json.loads(path.read_text())["norm_stats"]


def assert_equals_numpy(summary, pooled):
    pooled = pooled.astype(np.float64)
    low, high = np.quantile(pooled, [0.01, 0.99], axis=0)
    expected = {"mean": pooled.mean(0), "std": pooled.std(0), "q01": low, "q99": high}
    for name, values in (expected | {"min": pooled.min(0), "max": pooled.max(0)}).items():
        np.testing.assert_allclose(summary[name], values, rtol=0, atol=1e-11, err_msg=name)


def test_143_uneven_seasons_are_pooled_in_any_order_without_the_held_out_ones(tmp_path):
    lengths = np.random.default_rng(0).geometric(1 / 40, (143, 2))
    seasons = {}
    for number, pair in enumerate(lengths):
        name, version = f"season_{number:03}", ("v2.1", "v3.0")[number % 3 > 0]
        seasons[name] = [episode(frames, [number, frames], []) for frames in pair]
        write_season(tmp_path / "root" / name / f"lerobot{version}", seasons[name], version)

    report, stats = statistics(tmp_path / "root")
    held_out = [int(name[-3:]) for name in report["held_out"]]
    assert held_out == [8, 26, 44, 62, 80, 98, 116, 134]
    used = [it for name in seasons if name not in report["held_out"] for it in seasons[name]]
    assert_equals_numpy(
        stats["state"], np.vstack([np.hstack([it[k] for k in STATE]) for it in used])
    )
    assert_equals_numpy(stats["actions"], np.vstack([it["action"] for it in used]))

    (tmp_path / "shuffled").mkdir()
    for number, name in enumerate(np.random.default_rng(1).permutation(report["training"])):
        (tmp_path / "shuffled" / str(number)).symlink_to(tmp_path / "root" / name)
    _, again = statistics(tmp_path / "shuffled", "--hold-out", 0)
    assert_equals_numpy(again["actions"], np.vstack([it["action"] for it in used]))


def test_relative_statistics_are_of_the_offsets_in_whole_chunks(tmp_path):
    episodes = [episode(frames, frames, []) for frames in (200, 7, 90)]
    write_season(tmp_path / "root", episodes)
    absolute = "right_hand,left_arm_j2,64"
    report, stats = statistics(tmp_path / "root", "--relative", 30, "--absolute-joints", absolute)
    relative = np.ones(65, np.float32)
    relative[[2, *range(36, 58), 64]] = 0
    assert report["relative"] == relative.astype(bool).tolist()
    offsets = [
        it["action"].take(range(frame, frame + 30), axis=0, mode="clip") - joints * relative
        for it in episodes
        for frame, joints in enumerate(it["observation.state"])
    ]
    assert_equals_numpy(stats["actions"], np.vstack(offsets))


def test_a_folder_that_cannot_be_entered_is_named_and_left_out(tmp_path):
    write_season(tmp_path / "root/monday", [episode(50, 0, [])])
    (tmp_path / "root/lost+found").mkdir(mode=0)
    as_anyone = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    command = [BINARY, "calibrate", "stats", tmp_path / "root", "-o", tmp_path / "s.json", "--json"]
    report = json.loads(subprocess.check_output([*as_anyone, *command]))
    (tmp_path / "root/lost+found").rmdir()
    assert report["training"] == ["monday"]
    assert any("lost+found: Permission denied" in problem for problem in report["problems"])


def test_a_locked_joint_and_idle_fingertips_are_named_and_stay_bounded(tmp_path):
    columns, noise = episode(2000, 0, []), np.random.default_rng(0).standard_normal(2000)
    columns["observation.state"][:, 58] = columns["action"][:, 58] = 0.563 + 1e-5 * noise
    columns["observation.tactile"][:, [2, 8]] = 1e-4 * noise[:, None]
    columns["observation.tactile"][:5, 8] = 50
    write_season(tmp_path / "root", [columns])
    report, stats = statistics(tmp_path / "root")
    named = ["state[motor_j0]", "tactile[2]", "tactile[8]"]
    assert report["floored"] == [*(f"observation.{it}" for it in named), "action[motor_j0]"]

    low, high = (np.array(stats["state"][name]) for name in ("q01", "q99"))
    normalized = np.abs(2 * (np.hstack([columns[name] for name in STATE]) - low) / (high - low) - 1)
    assert normalized[:, [58, 65 + 2]].max() < 0.1
    assert normalized.max() <= 101
    assert stats["actions"]["max"][58] - stats["actions"]["min"][58] < 1e-4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], ["season `b`, episode 1, frame 3", "`action` is not finite"]),
        (["--hold-out", 2], ["2 of 2 seasons"]),
        (["--exclude", "c"], ["no season `c`"]),
        (["--state", "Joints, torque"], ["season `a`", "joint_torque"]),
        (["--state", "tactile,joints"], ["order"]),
        (["--relative", 30, "--absolute-joints", "tail"], ["`tail`"]),
        (["--relative", 10**15], ["--relative", "1024"]),
        (["--action-floor", 0], ["positive"]),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_file(tmp_path, options, words):
    episodes = [episode(5, seed, []) for seed in range(2)]
    write_season(tmp_path / "root/a", episodes)
    episodes[1]["action"][3, 9] = np.nan
    write_season(tmp_path / "root/b", episodes)
    (output := tmp_path / "norm_stats.json").write_text("old")
    assert_refused(origami("calibrate", "stats", tmp_path / "root", "-o", output, *options), *words)
    assert output.read_text() == "old"


def test_seasons_whose_joints_are_in_another_order_are_refused(tmp_path):
    for name in "ab":
        info = write_season(tmp_path / "root" / name, [episode(5, 0, [])]) / "meta/info.json"
    info.write_text(info.read_text().replace('"motor_j0", "motor_j1"', '"motor_j1", "motor_j0"'))
    result = origami("calibrate", "stats", tmp_path / "root", "-o", tmp_path / "out.json")
    assert_refused(result, "`a` and `b`", "channels")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[65]", "[0]", "has shape [0]"),
        ("[65]", f"[{2**40}, {2**40}]", "not 1 to 4096 values"),
        ('"fps": 30', '"fps": 0', "`fps` is 0"),
    ],
)
def test_metadata_that_no_data_can_have_is_refused(tmp_path, old, new, cause):
    info = write_season(tmp_path / "root", [episode(5, 0, [])]) / "meta/info.json"
    info.write_text(info.read_text().replace(old, new))
    result = origami("calibrate", "stats", tmp_path / "root", "-o", tmp_path / "out.json")
    assert_refused(result, info, cause)
