"""Runs with a calibration, and whose calibration a robot accepts."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support import calibration as kit
from support.calibration import calibrate, passed, write_json
from support.product import BINARY, assert_refused, origami, origami_json
from support.rig import DEMO, PATIENCE, Operator, attended, emulator, inject


def test_the_demo_policy_needs_the_calibration_and_its_run_replays_exactly(tmp_path):
    file = ["--robot", "sim", "--calibration", tmp_path / "robot.json"]
    passed(tmp_path, "camera", *file, "--set-reference")
    flaws = kit.planted(2)
    flaws["cameras"]["wrist_left"] |= {"shows": "wrist_right", "red_blue": True}
    flaws["cameras"]["wrist_right"] |= {"shows": "wrist_left", "rotation_degrees": 178}
    planted = ["--flaws", write_json(tmp_path / "flaws.json", flaws)]
    poses = kit.write_poses(tmp_path / "poses.csv")
    for procedure in [
        ["joints", "--poses", poses],
        ["tactile"],
        ["camera", "--correct"],
        ["latency"],
    ]:
        passed(tmp_path, *procedure, *file, *planted)

    run = ["run", DEMO, "--virtual-time", *planted]
    assert origami_json(*run, *file[:2])["outcome"] != "success"
    outputs = ["--record", tmp_path / "run.mcap", "--commands", tmp_path / "sent.npy"]
    assert origami_json(*run, *file, *outputs)["outcome"] == "success"
    again = ["--commands", tmp_path / "again.npy", "--bundle", DEMO]
    replayed = origami_json("replay", tmp_path / "run.mcap", *again)
    assert (tmp_path / "again.npy").read_bytes() == (tmp_path / "sent.npy").read_bytes()
    assert replayed["difference"]["rms_rad"] == 0


@pytest.fixture
def hand(tmp_path):
    """The description of a hand at an address where nothing answers, and its calibration."""
    text = origami_json("describe", "hand")["toml"].replace("<right serial>", "R-1")
    (path := tmp_path / "hand.toml").write_text(
        text.replace("<this machine's address>", "127.0.0.1")
    )
    np.save(tmp_path / "still.npy", np.zeros((4, 22)))
    robot = {"name": "right_hand", "simulated": False, "serials": {"right_hand": "R-1"}}
    return path, {"format": 1, "robot": robot, "calibration": {}}


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("robot", {"serials": {"right_hand": "R-2"}}, "`right_hand` was `R-2`, and is `R-1`"),
        ("robot", {"name": "bench"}, "made on `bench`"),
        ("robot", {"simulated": True}, "made on a simulated robot"),
        ("calibration", {"joints": {"neck_joint_1": {}}}, "no part of this robot"),
        ("calibration", {"joints": {"right_thumb_IP": {"offset": 3}}}, "an offset of 3"),
        ("calibration", {"joints": {"right_thumb_IP": {"ofset": 0}}}, "ofset"),
        (None, {"format": 2}, "version 2"),
    ],
)
def test_a_file_that_is_not_this_robots_is_refused_and_kept(tmp_path, hand, part, change, words):
    robot, file = hand
    (file[part] if part else file).update(change)
    path = write_json(tmp_path / "hand.calibration.json", file)
    assert_refused(origami("play", tmp_path / "still.npy", "--robot", robot), path, words)
    assert_refused(calibrate(tmp_path, "tactile", "--robot", robot), path, words)
    assert_refused(origami("describe", robot), path, words)
    assert json.loads(path.read_text()) == file


def test_another_robots_measurements_and_a_second_tare_are_refused(tmp_path, hand):
    robot, file = hand
    rows = [["time", "channel"], [0, "robot", "right_hand", "hardware", "right_hand=R-2"]]
    take = kit.write_rows(tmp_path / "take.csv", rows)
    assert_refused(calibrate(tmp_path, "tactile", "--robot", robot, "--from", take), "`R-2`")
    origami_json("demo", "--virtual-time", "--seconds", 0.2, "--record", tmp_path / "run.mcap")
    result = calibrate(tmp_path, "latency", "--robot", robot, "--from", tmp_path / "run.mcap")
    assert_refused(result, "another robot's")

    robot.write_text(robot.read_text().replace('"R-1"', '"R-1"\ntare = true'))
    assert_refused(calibrate(tmp_path, "tactile", "--robot", robot), "remove `tare`")
    file["calibration"] = {"fingertips": {"right_ring": {}}}
    write_json(tmp_path / "hand.calibration.json", file)
    assert_refused(origami("play", tmp_path / "still.npy", "--robot", robot), "remove `tare`")


def as_real(emulated, path):
    """A description of an emulator's devices that does not say that they are emulated."""
    lines = [it for it in emulated.read_text().splitlines() if not it.startswith("emulator")]
    path.write_text("\n".join(["waive_real_time = true", *lines]))
    return path


def test_a_policy_moves_hardware_only_with_a_calibration_or_the_flag(tmp_path):
    with emulator(tmp_path, "north") as emulated:
        robot = as_real(emulated, tmp_path / "north.toml")
        run = ["run", DEMO, "--robot", robot]
        trial = ["eval", DEMO, "--robot", robot, "-o", tmp_path / "trials"]
        for command in [run, [*run, "--as-hardware"], trial]:
            assert_refused(origami(*command, timeout=20), "origami calibrate", "--no-calibration")
        assert origami_json(*run, "--shadow", "--seconds", 3)["replans"] > 0

        soak = ["rig", "run", "--robot", robot, "--scenario=soak", "--bundle", DEMO, "--soak=1"]
        (approved := tmp_path / "approved").write_text(origami(*soak, "--list").stdout)
        with tempfile.TemporaryDirectory() as short:
            env = {"ORIGAMI_SOCKET": Path(short, "ctl")}
            result = origami(*soak, "--approved", approved, "-o", tmp_path, env=env)
        assert "never got a go" in result.stdout

        with attended(*run, "--no-calibration") as operator:
            operator.wait_for("ready")
        identity = {"name": "north", "simulated": False, "serials": {}}
        write_json(tmp_path / "north.calibration.json", {"format": 1, "robot": identity})
        with attended(*run) as operator:
            operator.wait_for("ready")
        assert inject(emulated, "status")["commands"] == 0


def test_the_service_comes_up_with_no_calibration_and_does_not_arm(tmp_path, monkeypatch):
    with (
        emulator(tmp_path, "north") as emulated,
        tempfile.TemporaryDirectory() as short,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(address := f"{short}/notify")
        systemd.settimeout(PATIENCE)
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        robot = as_real(emulated, tmp_path / "north.toml")
        with attended("run", DEMO, "--robot", robot, "--as-hardware") as operator:
            messages = [systemd.recv(4096).decode() for _ in range(8)]
            refusal = origami("ctl", "go", "--socket", operator.socket)
        assert "READY=1" in messages[0] and "no calibration" in messages[-1]
        assert refusal.returncode == 1 and "origami calibrate" in refusal.stdout
        assert inject(emulated, "status")["commands"] == 0


def test_hardware_waits_for_its_operator_and_is_then_run_with_its_file(tmp_path, monkeypatch):
    bias = [0.4, -0.3, 0.8, 0, 0, 0]
    flaws = write_json(tmp_path / "flaws.json", {"fingertips": {"right_ring": {"bias": bias}}})
    with (
        emulator(tmp_path, "hand", "--flaws", flaws) as emulated,
        tempfile.TemporaryDirectory() as short,
    ):
        robot = as_real(emulated, tmp_path / "hand.toml")
        monkeypatch.setenv("ORIGAMI_SOCKET", str(control := Path(short, "ctl")))

        def start(*arguments):
            command = [BINARY, "calibrate", *arguments, "--robot", robot, "--json"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            return subprocess.Popen(command, cwd=tmp_path, **pipes)

        with start("tactile", "--rest", "3") as tactile:
            assert json.loads(tactile.communicate(b"\n", PATIENCE)[0])["saved"]
        file = json.loads((tmp_path / "hand.calibration.json").read_text())
        assert file["robot"]["serials"] == {"right_hand": "EMULATED-RIGHT"}
        found = file["calibration"]["fingertips"]["right_ring"]["bias"]
        np.testing.assert_allclose(found, bias, atol=0.02)

        with start("latency", "--seconds", "2", "--dry-run") as latency:
            try:
                latency.stdin.write(b"\n")
                latency.stdin.flush()
                (operator := Operator(latency, control)).wait_for("ready")
                assert inject(emulated, "status")["commands"] == 0
                operator.go()
                assert operator.summary()["parts"]["right_hand"]["lag_ms"] > 0
            finally:
                latency.kill()

        np.save(tmp_path / "still.npy", np.zeros((4, 22)))
        play = ["play", tmp_path / "still.npy", "--robot", robot, "--shadow", "--record"]
        for name, options, expected in [("with", [], 0), ("without", ["--no-calibration"], 0.8)]:
            origami_json(*play, run := tmp_path / f"{name}.mcap", *options)
            calibrate(tmp_path, "latency", "--from", run, "--save", tmp_path / "take.csv")
            forces = kit.read_take(tmp_path / "take.csv")["right_ring"][:, 3]
            assert forces.mean() == pytest.approx(expected, abs=0.2)
