"""Joints, fingertips and lags: planted errors, agreement with SciPy, and refusals."""

import json

import numpy as np
import pytest
from scipy import linalg, optimize, signal, stats

from support import calibration as kit
from support.calibration import calibrate, passed, write_json, write_poses, write_rows
from support.product import assert_refused, origami, origami_json

FLAWS = kit.planted(0)
PIP = "left_index_PIP"


def sim(folder, flaws):
    planted = write_json(folder / "flaws.json", flaws)
    return ["--robot", "sim", "--flaws", planted, "--calibration", folder / "robot.json"]


def measure(folder, procedure, *options):
    saved = folder / "take.csv"
    parts = passed(folder, procedure, *sim(folder, FLAWS), "--save", saved, *options)
    assert passed(folder, procedure, "--from", saved) == parts
    assert "<svg" in (folder / "page.html").read_text()
    return parts, kit.read_take(saved)


def during(samples, start, length):
    return samples[(samples[:, 0] >= start) & (samples[:, 0] < start + length)]


def stored(folder):
    return json.loads((folder / "robot.json").read_text())["calibration"]


def test_joint_offsets_and_signs_are_recovered_as_scipy_fits_them(tmp_path):
    parts, take = measure(tmp_path, "joints", "--poses", write_poses(tmp_path / "poses.csv"))
    assert len(parts) == 65
    kit.assert_recovered(kit.joint_errors(parts, FLAWS))
    for name, found in parts.items():
        times, angles, lengths = take[f"{name}.reference"].T
        means = [during(take[name], *it)[:, 1].mean() for it in zip(times, lengths, strict=True)]
        sign = np.sign(stats.linregress(angles, means).slope)
        offsets = 1e3 * (means - sign * angles)
        assert found["sign"] == sign
        assert found["offset_mrad"] == pytest.approx(offsets.mean(), abs=1e-6)
        assert found["offset_mrad_error"] == pytest.approx(stats.sem(offsets), abs=1e-6)


def test_fingertips_are_recovered_as_scipy_fits_them(tmp_path):
    parts, take = measure(tmp_path, "tactile")
    assert len(parts) == 10
    kit.assert_recovered(kit.tactile_errors(parts, FLAWS))
    cell = take["load_cell"]
    for name, found in parts.items():
        rest = during(take[name], *take["rest"][0])[:, 1:4]
        np.testing.assert_allclose(found["bias_n"], rest.mean(0), atol=1e-9)
        np.testing.assert_allclose(found["noise_n"], stats.tstd(rest), atol=1e-9)
        start, length = take[f"{name}.pressed"][0]
        press = during(take[name], start + 0.4, length - 0.4)

        def fit(delay, press=press):
            instants = press[:, :1] - delay + np.linspace(-0.004, 0.004, 5)
            loads = [np.interp(instants, cell[:, 0], it).mean(1) for it in cell.T[1:]]
            return linalg.lstsq(np.column_stack([*loads, np.ones(len(press))]), press[:, 1:4])

        delay = optimize.minimize_scalar(lambda it: fit(it)[1].sum(), bounds=(0, 0.15)).x
        correction = stored(tmp_path)["fingertips"][name]["correction"]
        np.testing.assert_allclose(correction, linalg.inv(fit(delay)[0][:3].T), atol=5e-4)


def test_lags_are_recovered_as_scipy_fits_them(tmp_path):
    parts, take = measure(tmp_path, "latency")
    assert len(parts) == 5 + 10 + 4
    kit.assert_recovered(kit.latency_errors(parts, FLAWS))
    for group in kit.SERVO_LAGS_MS:
        assert parts[group]["compensated_ms"] == pytest.approx(FLAWS["delays_ms"][group], abs=2)

    def mean(end):
        """The neck's two joints, each in the direction in which it was swung."""
        joints = [f"neck_joint_{it}" for it in (1, 2)]
        sent = [take[f"{it}.command"][:, 1] for it in joints]
        signs = [np.sign(it.mean() - it[0]) for it in sent]
        return take[joints[0] + end][:, 0], np.dot(signs, [take[it + end][:, 1] for it in joints])

    (sent, commands), (read, angles) = mean(".command"), mean("")
    grid = np.arange(0, sent[-1], 1e-4)
    held = (commands - commands[0])[np.searchsorted(sent, grid + 5e-5) - 1]

    def servo(times, dead_time, constant, gain, zero):
        kept = np.exp(-1e-4 / constant)
        followed = signal.lfilter([0, 1 - kept], [1, -kept], held)
        return zero + gain * np.interp(times - dead_time, grid, followed)

    fitted, _ = optimize.curve_fit(servo, read, angles, [0.02, 0.1, 1, angles[0]])
    assert parts["neck"]["lag_ms"] == pytest.approx(1e3 * (fitted[0] + fitted[1]), abs=0.05)


def test_only_what_the_demonstrations_lacked_is_compensated(tmp_path):
    robot = [*sim(tmp_path, {"delays_ms": {"neck": 50}}), "--only", "neck", "--seconds", 4]
    for given, expected in [([], 50), (["neck=200"], 33.3), ([], 33.3), (["same"], 0)]:
        parts = passed(tmp_path, "latency", *robot, *(f"--demonstrated={it}" for it in given))
        assert parts["neck"]["compensated_ms"] == pytest.approx(expected, abs=1)
    assert "not measured" in parts["left_thumb"]["remark"]
    assert list(stored(tmp_path)["lags"]) == ["neck"]


def test_a_joint_is_kept_to_the_travel_that_it_really_has(tmp_path):
    robot = sim(tmp_path, {"joints": {PIP: {"offset": 0.03, "travel": [0, 1.5]}}})
    parts = passed(tmp_path, "joints", *robot, "--poses", write_poses(tmp_path / "poses.csv"))
    assert [name for name, found in parts.items() if found["remark"]] == [PIP]
    actions = np.mean(list(kit.north().values()), axis=1) + np.zeros((30, 1))
    actions[5:, index := list(kit.north()).index(PIP)] = 1.7
    np.save(tmp_path / "actions.npy", actions)
    origami_json(
        "play",
        tmp_path / "actions.npy",
        *robot,
        "--virtual-time",
        "--commands",
        sent := tmp_path / "sent.npy",
    )
    assert np.load(sent)[:, index].max() == pytest.approx(1.5, abs=2e-3)


@pytest.fixture
def calibrated(tmp_path):
    """A folder with a calibration, which the test must leave as it is."""
    passed(tmp_path, "tactile", *sim(tmp_path, {}), "--bias-only", "--rest", 2)
    before = (tmp_path / "robot.json").read_bytes()
    yield tmp_path
    assert (tmp_path / "robot.json").read_bytes() == before
    assert not (tmp_path / "robot.json.previous").exists()


@pytest.mark.parametrize(
    ("shares", "flaws", "status", "words"),
    [
        ((0.2, 0.8), {}, 2, "too few poses: 2"),
        ((0.5, 0.51, 0.52), {}, 2, "too alike"),
        ((0.2, 0.5, 40), {}, 2, "outside its range"),
        ((0.2, 0.5, 0.8), {"noise": {"pose": 0.03}}, 1, "the fit is poor"),
        ((0.2, 0.5, 0.8), {"noise": {"joint": 0.02}}, 1, "it moved during the pose"),
        ((0.2, 0.5, 0.8), {"joints": {PIP: {"travel": [0.8, 0.9]}}}, 1, "for each radian"),
    ],
)
def test_bad_poses_are_refused(calibrated, shares, flaws, status, words):
    poses = write_poses(calibrated / "poses.csv", shares, [PIP])
    result = calibrate(calibrated, "joints", *sim(calibrated, flaws), "--poses", poses)
    assert_refused(result, PIP, words, status=status)


@pytest.mark.parametrize("travel", [[], ["--skip-travel"]])
@pytest.mark.parametrize("wrap", [-0.1, 0.15, 0.45, 1.0, 1.6])
def test_an_encoder_that_wraps_in_its_travel_is_refused(tmp_path, wrap, travel):
    """The joint starts at 0.3 rad, and its poses span 0.35 to 1.4."""
    robot = sim(tmp_path, {"joints": {PIP: {"offset": 0.02, "wrap": wrap}}})
    poses = write_poses(tmp_path / "poses.csv", joints=[PIP])
    result = calibrate(tmp_path, "joints", *robot, "--poses", poses, *travel)
    if travel and wrap == 1.6:
        # Nothing could see this wrap. A run that comes to it stops there.
        actions = np.mean(list(kit.north().values()), axis=1) + np.zeros((30, 1))
        actions[5:, list(kit.north()).index(PIP)] = 1.7
        np.save(tmp_path / "actions.npy", actions)
        run = origami("play", tmp_path / "actions.npy", *robot, "--virtual-time")
        assert_refused(run, PIP, status=1)
    else:
        assert_refused(result, PIP, "wrap", status=1)
        assert not (tmp_path / "robot.json").exists()


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ({"dead": True}, "it is dead"),
        ({"gain": np.diag([0.02] * 3).tolist()}, "did not answer"),
        ({"drift": 0.01}, "it is drifting"),
        ({"bias": [0, 0, 5, 0, 0, 0]}, "in contact"),
        ({"gain": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]]}, "--axes"),
        ({"gain": np.diag([1, 1, 0.3]).tolist()}, "correction of its gain"),
    ],
)
def test_a_bad_fingertip_is_named(calibrated, flaw, words):
    robot = sim(calibrated, {"fingertips": {"left_ring": flaw}})
    result = calibrate(calibrated, "tactile", *robot, "--only", "left_ring,left_thumb")
    assert_refused(result, "left_ring", words, status=1)
    assert "left_thumb`:" not in result.stderr


def test_a_load_cell_may_be_held_another_way(tmp_path):
    turned = {"fingertips": {"left_ring": {"gain": [[0, 1.1, 0], [-1, 0, 0], [0, 0, 1]]}}}
    parts = passed(tmp_path, "tactile", *sim(tmp_path, turned), "--only=left_ring", "--axes=y,-x,z")
    np.testing.assert_allclose(parts["left_ring"]["gain"], [1.1, 1, 1], atol=0.01)


def press(folder, sideways=3, spoil=lambda forces: forces):
    """The options for a table in which `left_ring` rests, and is then pressed."""
    random, times = np.random.default_rng(0), np.arange(0, 8, 1 / 30)
    waves = np.sin(np.outer(times, [4, 7, 3])) * [sideways, sideways, 5] + [0, 0, 8]
    loads = waves * (times > 2)[:, None]
    felt = np.pad(spoil(loads), [(0, 0), (0, 3)]) + random.normal(0, 0.03, (240, 6))
    rows = [["time", "channel"], [0, "rest", 2], [2, "left_ring.pressed", 6]]
    rows += [[time, "load_cell", *load] for time, load in zip(times, loads, strict=True)]
    rows += [[time, "left_ring", *it] for time, it in zip(times, felt, strict=True)]
    return ["--from", write_rows(folder / "take.csv", rows), "--only", "left_ring"]


def test_a_press_that_cannot_give_the_gains_is_refused(calibrated):
    tactile = [calibrated, "tactile", "--robot", "sim", "--calibration", calibrated / "robot.json"]
    assert_refused(calibrate(*tactile, *press(calibrated, sideways=0)), "too uniform", status=1)
    saturated = press(calibrated, spoil=lambda forces: np.minimum(forces, 8))
    assert_refused(calibrate(*tactile, *saturated), "the fit is poor", status=1)


def test_a_few_late_samples_do_not_spoil_a_press(tmp_path):
    late = press(tmp_path, spoil=lambda forces: forces[np.r_[:120, 115:123, 128:240]])
    found = passed(tmp_path, "tactile", *late)["left_ring"]
    np.testing.assert_allclose(found["gain"], 1, atol=0.01)


@pytest.mark.parametrize(
    ("flaws", "words"),
    [
        ({"delays_ms": {"neck": 300}}, "a lag beyond"),
        ({"joints": {"neck_joint_1": {"travel": [0, 0]}}}, "does not follow"),
    ],
)
def test_a_group_that_is_too_late_or_stuck_is_refused(calibrated, flaws, words):
    result = calibrate(calibrated, "latency", *sim(calibrated, flaws), "--only=neck", "--seconds=4")
    assert_refused(result, "neck", words, status=1)


def test_each_procedure_works_from_a_recording(tmp_path):
    flaws = {"delays_ms": {"neck": 40}, "fingertips": FLAWS["fingertips"]}
    robot = sim(tmp_path, flaws | {"joints": {"neck_joint_1": {"offset": 0.03}}})
    actions = np.mean(list(kit.north().values()), axis=1) + np.zeros((270, 1))
    actions[:, 63] = np.repeat([0.0, 0.3, -0.2], 90)
    np.save(tmp_path / "actions.npy", actions)
    play = [
        "play",
        tmp_path / "actions.npy",
        "--virtual-time",
        "--record",
        run := tmp_path / "run.mcap",
    ]
    origami_json(*play, *robot[:4])
    poses = [["joint", "a", "b", "c"], ["time", 2, 5, 8], ["neck_joint_1", -0.03, 0.27, -0.23]]
    source = ["--from", run, *robot[:2], *robot[4:]]
    parts = passed(tmp_path, "joints", *source, "--poses", write_rows(tmp_path / "p.csv", poses))
    assert parts["neck_joint_1"]["offset_mrad"] == pytest.approx(30, abs=1)
    bias = passed(tmp_path, "tactile", *source)["left_ring"]["bias_n"]
    np.testing.assert_allclose(bias, FLAWS["fingertips"]["left_ring"]["bias"][:3], atol=0.02)
    assert passed(tmp_path, "latency", *source)["neck"]["compensated_ms"] == pytest.approx(
        40, abs=2
    )

    origami_json(*play, *robot, "--overwrite")
    assert_refused(calibrate(tmp_path, "tactile", *source), "--no-calibration")


def test_a_recording_that_is_not_read_to_its_end_says_so(tmp_path):
    np.save(rows := tmp_path / "rows.npy", np.zeros((38 * 30, 65)))
    play = ["play", rows, "--robot=sim", "--virtual-time", "--rate=1000"]
    origami_json(*play, "--record", run := tmp_path / "run.mcap")
    assert "only the first 36 s" in calibrate(tmp_path, "tactile", "--from", run).stderr
    run.unlink()


def test_poses_are_read_as_a_spreadsheet_saves_them(tmp_path):
    text = "\ufeffJig of 3 May\r\n\r\nJoint;a;b;c;d;\r\n;;;\r\nLEFT_INDEX_pip; 0,2;;0,9;1,4;\r\n"
    (poses := tmp_path / "poses.csv").write_bytes(text.encode())
    parts = passed(
        tmp_path, "joints", *sim(tmp_path, {"joints": {PIP: {"offset": 0.02}}}), "--poses", poses
    )
    assert parts[PIP]["offset_mrad"] == pytest.approx(20, abs=0.01)
    poses.write_text(f"a\tb\tjoint\tc\n# by gauge\tAnn\n0.2\t0.9\t{PIP}\t1.4\n", "utf-16")
    again = passed(tmp_path, "joints", "--robot", "sim", "--poses", poses)
    assert again[PIP]["offset_mrad"] == pytest.approx(0, abs=0.01)
    for row, words in [
        ("elbow;1;1;1", "no joint `elbow`"),
        (f"{PIP};1;1;1", "twice"),
        ("time;x", "`x`"),
    ]:
        poses.write_bytes((text + row).encode())
        result = calibrate(tmp_path, "joints", "--robot", "sim", "--poses", poses)
        assert_refused(result, "line 6", words)


def test_a_save_keeps_the_other_parts_and_the_previous_file(tmp_path):
    robot = sim(tmp_path, FLAWS)
    passed(tmp_path, "tactile", *robot, "--only", "left_ring")
    first, before = (tmp_path / "robot.json").read_bytes(), stored(tmp_path)["fingertips"]
    passed(tmp_path, "tactile", *robot, "--bias-only", "--dry-run")
    assert (tmp_path / "robot.json").read_bytes() == first
    passed(tmp_path, "tactile", *robot, "--bias-only", "--rest", 2)
    assert (tmp_path / "robot.json.previous").read_bytes() == first
    after = stored(tmp_path)["fingertips"]["left_ring"]
    assert after["correction"] == before["left_ring"]["correction"]
    assert after["bias"] != before["left_ring"]["bias"]


@pytest.mark.parametrize("option", ["--save", "-o"])
def test_no_output_replaces_another_kind_of_file(calibrated, option):
    poses = write_poses(calibrated / "poses.csv")
    for victim in [poses, calibrated / "robot.json"]:
        before, options = victim.read_bytes(), ["--poses", poses, option, victim]
        assert_refused(origami("calibrate", "joints", *sim(calibrated, {}), *options), victim)
        assert victim.read_bytes() == before
