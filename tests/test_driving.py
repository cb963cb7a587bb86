"""`run` and `play` on the simulator."""

import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from support.checkpoints import ELBOWS, NORTH, TINY, above_the_table, write_checkpoint
from support.motion import assert_within_limits, north_limits
from support.product import BINARY, assert_refused, export, origami, origami_json, shared

SIM = ["--robot", "sim", "--virtual-time"]


@pytest.fixture(scope="module")
def flailing_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flailing")
    return export(write_checkpoint(folder / "c", action_statistics=above_the_table()), folder / "b")


def drive(tmp_path, *arguments):
    summary = origami_json(*arguments, "--commands", tmp_path / "sent.npy")
    commands = np.load(tmp_path / "sent.npy")
    assert commands.shape == (summary["ticks"], 65)
    return summary, commands


@pytest.mark.parametrize("rate", [60, 1000])
def test_real_folding_is_followed_closely_and_within_limits(tmp_path, rate):
    recording = shared("origami-actions.npy")
    summary, commands = drive(tmp_path, "play", recording, *SIM, "--rate", rate)
    assert (summary["outcome"], summary["missed_ticks"]) == ("success", 0)
    assert_within_limits(commands, rate)
    names, lower, upper, *_ = north_limits()
    assert names == NORTH
    clamped = np.load(recording).clip(lower, upper)
    rows = np.arange(len(commands)) * 30 / rate
    expected = np.stack([np.interp(rows, range(len(clamped)), joint) for joint in clamped.T], 1)
    assert np.sqrt(np.mean((commands - expected) ** 2)) < 0.005
    assert summary["held_at_limit"][0]["joint"] == "right_pinky_DIP"


def test_a_random_policy_closes_the_loop_within_limits_and_repeats_exactly(
    flailing_bundle, tmp_path
):
    run = ["run", flailing_bundle, *SIM, "--seconds", 4]
    summary, commands = drive(tmp_path, *run)
    assert summary["ticks"] >= 240
    assert summary["replans"] >= 8
    assert (summary["pauses"], summary["replanning"]) == (0, "adaptive")
    assert np.array_equal(drive(tmp_path, *run)[1], commands)
    assert not np.array_equal(drive(tmp_path, *run, "--seed", 1)[1][:240], commands[:240])
    assert_within_limits(commands, 60)


def test_a_policy_that_drives_a_hand_into_the_table_is_stopped(tiny_bundle):
    result = origami("run", tiny_bundle, *SIM, "--seconds", 4)
    assert_refused(result, "the force on fingertip", status=1)


def test_a_latency_that_leaves_no_adaptive_range_is_reported(flailing_bundle):
    summary = origami_json("run", flailing_bundle, *SIM, "--seconds", 3, "--latency", 400)
    assert summary["replanning"] == "fixed"


def test_a_rate_below_the_bundles_is_refused_with_both(tiny_bundle):
    assert_refused(origami("run", tiny_bundle, *SIM, "--rate", 20), "20", "30")


def test_a_shuffled_bundle_moves_each_joint_by_name(tmp_path):
    """The actions' range is so narrow that any network asks for the same pose."""
    pose = np.linspace(0.01, 0.2, 65)
    pose[NORTH.index("lower_body_joint_2")] *= -1
    pose[ELBOWS] += 1.3
    order = np.random.default_rng(0).permutation(65)
    narrow = {"q01": pose[order].tolist(), "q99": pose[order].tolist()}
    checkpoint = write_checkpoint(
        tmp_path / "checkpoint", action_statistics=narrow, joints=[NORTH[i] for i in order]
    )
    _, commands = drive(tmp_path, "run", export(checkpoint, tmp_path / "b"), *SIM, "--seconds", 5)
    np.testing.assert_allclose(commands[-1], pose, atol=1e-4)


@pytest.mark.parametrize(
    ("sizes", "policy", "word"),
    [
        ((125, 65), {"joints": [*NORTH[:-1], "tail"]}, "`tail`"),
        ((125, 65), {"cameras": ["ceiling"]}, "`ceiling`"),
        ((7, 7), {"state": ["joints"]}, "7 joints"),
    ],
)
def test_a_policy_of_another_robot_is_refused(tmp_path, sizes, policy, word):
    config = replace(TINY, action_width=sizes[1])
    bundle = export(write_checkpoint(tmp_path / "c", config, *sizes, **policy), tmp_path / "b")
    assert_refused(origami("run", bundle, *SIM), word)


def test_an_interrupt_brakes_and_still_saves_the_commands(flailing_bundle, tmp_path):
    command = [BINARY, "run", flailing_bundle, "--robot", "sim", "--seconds", "100"]
    command += ["--commands", tmp_path / "sent.npy"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as run:
        next(line for line in run.stderr if "creases" in line)
        run.send_signal(signal.SIGINT)
        assert "interrupted" in run.stderr.read()
    assert run.returncode == 1
    assert_within_limits(np.load(tmp_path / "sent.npy"), 60)


def swaying():
    return 0.1 * np.sin(np.arange(40)[:, None] / 9 + np.arange(65)).astype(np.float32)


def test_every_way_that_numpy_stores_floats_plays_alike(tmp_path):
    rows, sent = swaying(), []
    for form in (rows, rows.astype("<f8"), rows.astype(">f4"), np.asfortranarray(rows)):
        np.save(tmp_path / "actions.npy", form)
        sent.append(drive(tmp_path, "play", tmp_path / "actions.npy", *SIM)[1])
    assert all(np.array_equal(commands, sent[0]) for commands in sent)
    assert_within_limits(sent[0], 60)


def with_nan():
    rows = swaying()
    rows[31, 63] = np.nan
    return rows


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (swaying()[:, :64], ["[40, 64]", "65"]),
        (swaying()[:0], ["no rows"]),
        (swaying().astype(int), ["i8"]),
        (with_nan(), ["neck_joint_1", "row 31"]),
    ],
)
def test_a_bad_recording_is_named(tmp_path, rows, words):
    np.save(path := tmp_path / "actions.npy", rows)
    assert_refused(origami("play", path, *SIM), path, *words)


def test_a_recording_is_never_overwritten_and_a_cut_off_one_is_named(tmp_path):
    np.save(path := tmp_path / "actions.npy", swaying())
    assert_refused(origami("play", path, *SIM, "--commands", path), "overwrite")
    assert np.array_equal(np.load(path), swaying())
    path.write_bytes(path.read_bytes()[:-5])
    assert_refused(origami("play", path, *SIM), path, "cut off")
