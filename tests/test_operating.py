"""The operator's controls, signals and `doctor`, with the simulator posing as hardware."""

import fcntl
import json
import os
import pty
import signal
import socket
import stat
import termios

import numpy as np
import pytest

from support.motion import assert_within_limits
from support.product import assert_refused, origami, origami_json, shared
from support.running import DEMO, DEMO_BUNDLE, running

HARDWARE = [*DEMO, "--as-hardware"]


def test_an_operator_runs_an_episode_over_a_socket_that_others_cannot_open(tmp_path):
    with running(tmp_path, *HARDWARE, "--record", tmp_path / "run.mcap") as run:
        assert not run.until_mode("ready")["sending"]
        assert stat.S_IMODE(run.socket.stat().st_mode) == 0o660
        assert_refused(origami(*HARDWARE, "--socket", run.socket), "another run")
        assert_refused(run.ctl("resume"), "the robot is ready", status=1)
        with socket.socket(socket.AF_UNIX) as silent:
            silent.connect(str(run.socket))
            assert run.order("go")["mode"] == "running"
        run.until(lambda status: status["replans"] >= 2)
        assert run.order("pause")["mode"] == "holding"
        assert run.order("resume")["mode"] == "running"
        run.order("mark", "success")
        run.until_mode("ready")
        run.order("stop")
        summary = run.summary()
    assert (summary["outcome"], summary["marks"]) == ("success", ["success"])
    assert 0 < summary["commands_sent"] < summary["ticks"]
    assert origami_json("replay", tmp_path / "run.mcap")["replayed_ticks"] == summary["ticks"]
    assert not run.socket.exists()
    assert_refused(run.ctl("status"), "no run answers", status=1)


def test_the_keyboard_resets_a_latched_fault_and_the_terminal_is_restored(tmp_path):
    keys, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    with running(
        tmp_path,
        *[*HARDWARE, "--mishap", "device-fault@3", "--faults", tmp_path],
        stdin=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as run:
        status = run.until(lambda status: status["seconds"] > 4.2)
        assert (status["mode"], "too hot" in status["cause"]) == ("faulted", True)
        for key, mode in [(b"x", "ready"), (b"G", "running"), (b" ", "holding")]:
            os.write(keys, key)
            run.until_mode(mode)
        os.write(keys, b"q")
        summary = run.summary()
    assert (summary["outcome"], summary["faults"]) == ("timeout", 1)
    assert len(list(tmp_path.glob("fault-*.mcap"))) == 1
    assert termios.tcgetattr(terminal) == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_brakes_is_named_and_saves_the_last_seconds(tmp_path, name):
    with running(tmp_path, *DEMO, "--commands", tmp_path / "sent.npy") as run:
        run.until(lambda status: status["replans"] >= 2)
        run.process.send_signal(getattr(signal, name))
        summary = run.summary()
    assert (run.process.returncode, name in summary["fault"]) == (1, True)
    commands = np.load(tmp_path / "sent.npy")
    assert_within_limits(commands, 60)
    assert (commands[-3:] == commands[-1]).all()
    assert origami_json("replay", summary["fault_recordings"][0]["path"])["identical"]


def test_a_frozen_process_does_not_carry_on_as_if_nothing_had_happened(tmp_path):
    with running(tmp_path, *DEMO) as run:
        run.until(lambda status: status["replans"] >= 1)
        run.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Exception, match="timed out"):
            run.process.wait(1.3)
        run.process.send_signal(signal.SIGCONT)
        assert "missed its ticks" in run.summary()["fault"]


def test_first_motion_can_be_rehearsed(tmp_path):
    def sent(*options):
        play = ["play", shared("origami-actions.npy"), "--robot", "sim", "--virtual-time"]
        origami_json(*play, "--seconds", 8, "--commands", tmp_path / "sent.npy", *options)
        return np.load(tmp_path / "sent.npy")

    assert sent("--shadow").shape == (0, 65)
    assert np.flatnonzero(np.ptp(sent("--only", "neck"), axis=0)).tolist() == [63, 64]
    slow, full = sent("--speed", 0.25)[:480:4], sent()[:120]
    assert np.sqrt(np.mean((slow - full) ** 2)) < 0.01 < np.std(full - full[0])
    assert_refused(origami(*DEMO, "--speed", 2), "the speed is 2")
    assert_refused(origami(*DEMO, "--only", "tail"), "`tail`", "left_arm")


def test_doctor_judges_a_bundle_and_says_what_to_fix():
    def checks(result):
        return {check["name"]: check for check in json.loads(result.stdout)["checks"]}

    found = checks(origami("doctor", DEMO_BUNDLE, "--engine", "cpu", "--json"))
    assert [found[name]["status"] for name in ("library", "engine", "self-test")] == ["ok"] * 3
    assert "a chunk covers 400ms" in found["latency"]["finding"]
    assert all(
        found[name]["status"] == "ok" or found[name]["fix"] for name in ("priority", "kernel")
    )

    nowhere = {"ORT_DYLIB_PATH": "/nowhere/libonnxruntime.so"}
    broken = origami("doctor", DEMO_BUNDLE, "--engine", "cpu", "--json", env=nowhere)
    assert broken.returncode == 1
    assert "/nowhere" in checks(broken)["engine"]["finding"]


def test_bench_reports_percentiles_with_the_power_mode():
    result = origami_json("bench", DEMO_BUNDLE, "--calls", 3)
    assert set(result["latency_ms"]) == {"p50", "p99", "max"}
    assert "power_mode" in result
