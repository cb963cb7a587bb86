"""The runtime in one process and the emulator in another."""

import json
import os
import pty
import re
import subprocess
import time
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from support.product import BINARY, assert_refused, origami, origami_json
from support.rig import DEMO, LENIENT, attended, emulator, inject, wait_until


@pytest.fixture(autouse=True)
def _ahead_of_other_work():
    """These runs are on the real clock, so their processes go first where that is allowed."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -15)
    yield
    os.setpriority(os.PRIO_PROCESS, 0, before)


def run(robot, *options):
    return origami_json("run", DEMO, "--robot", robot, "--faults", robot.parent, *options)


@pytest.mark.parametrize("layout", ["north", "north-hands"])
def test_the_demo_policy_presses_the_creases_over_a_bad_network(tmp_path, layout):
    with emulator(tmp_path, layout, "--seed", 3) as robot:
        inject(robot, "loss 5", "jitter 20", "reorder 2", "corrupt 2")
        summary = run(robot)
    assert (summary["outcome"], summary["creases"], summary["faults"]) == ("success", 6, 0)
    assert summary["bad_frames"] > 0


MISHAPS = {
    "north": [
        ("cut north", "`left_arm` is stale"),
        ("restart north", "`left_arm` is stale"),
        ("freeze neck", "`neck` is stale"),
        ("freeze right_ring", "`right_ring` is stale"),
        ("freeze wrist_left", "`wrist_left` is stale"),
        ("fault north", "`left_arm` reports a fault"),
        ("mode", "mode changed"),
        ("estop", "emergency stop"),
    ],
    "north-hands": [
        # A hand's fingertips report less often than its joints, so either may go stale first.
        ("cut right_hand", "`right_(hand|thumb|index|middle|ring|little)` is stale"),
        ("restart left_hand", "`left_(hand|thumb|index|middle|ring|little)` is stale"),
        ("freeze left_thumb", "`left_thumb` is stale"),
        ("fault right_hand", "`right_hand` reports a fault"),
    ],
}


@pytest.mark.parametrize("layout", MISHAPS)
def test_each_mishap_gives_a_hold_that_names_it_and_a_reset_resumes_without_a_jump(
    tmp_path, layout
):
    with emulator(tmp_path, layout) as robot:
        inject(robot, "sheet none")
        with attended("run", DEMO, "--robot", robot, "--as-hardware") as operator:

            def move():
                before = inject(robot, "status")["commands"]
                operator.go()
                wait_until(lambda: inject(robot, "status")["commands"] > before + 150)

            move()
            # The robot's clock may step either way.
            for step in ["clock 3600", "clock -3600"]:
                inject(robot, step)
                time.sleep(0.7)
            operator.wait_for("running", sending=True)
            for injection, cause in MISHAPS[layout]:
                inject(robot, injection)
                assert re.search(cause, operator.wait_for("faulted")["cause"])
                inject(robot, "mend")
                # Lets the joints settle, and a restart finish.
                time.sleep(1.0)
                operator.ctl("reset")
                move()
        assert inject(robot, "status")["resume_gap"] < 0.02


def test_the_whole_suite_passes_on_the_emulator_and_writes_its_reports(tmp_path):
    name = "<b>&\"\x01'"
    # A busy machine may miss ticks, which fails a soak, so that verdict is checked elsewhere.
    with emulator(tmp_path, "north-hands", "--load-cell", "bota") as robot:
        robot.write_text(f"name = {json.dumps(name)}\n{robot.read_text()}servo_lag = 1\n")
        options = ["--bundle", "built-in", "--soak", 2, "-o", tmp_path, "--json"]
        result = origami("rig", "run", "--robot", robot, *options, env={"XDG_STATE_HOME": tmp_path})
    *scenarios, soak = json.loads(result.stdout)["scenarios"]
    assert [it.get("reason", it["verdict"]) for it in scenarios] == ["passed"] * 7
    assert [row["problem"] for row in soak["rows"][:3]] == [None] * 3
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("name"), len(suite)) == (name.replace("\x01", "\ufffd"), 8)
    page = (tmp_path / "report.html").read_text()
    assert "<b>&" not in page and "not on hardware" in page


def test_a_failed_scenario_is_reported_and_nothing_moves_after_it(tmp_path):
    with emulator(tmp_path, "hand", "--load-cell", "robotous") as robot:
        inject(robot, "corrupt 5")
        touch = origami_json("rig", "run", "--robot", robot, "--scenario", "touch", "-o", tmp_path)
        inject(robot, "freeze right_index")
        result = origami("rig", "run", "--robot", robot, "-o", tmp_path)
        status = inject(robot, "status")
    assert (status["commands"], status["sheet"]) == (0, 0)
    assert [row["cells"][3] for row in touch["scenarios"][0]["rows"]] == ["5.0"] * 5
    assert_refused(result, "`links` failed", status=1)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "7")
    assert "right_index" in suite.find("testcase/failure").get("message")
    measurements = (tmp_path / "report.html").read_text().split("longest gap")[1]
    assert measurements.index("right_index") < measurements.index("right_thumb")


def test_a_healthy_robot_is_not_shown_as_stale_while_the_watch_starts(tmp_path):
    with emulator(tmp_path, "north") as robot:
        result = origami("rig", "watch", "--robot", robot, "--seconds", 0.1)
    assert "left_arm" in result.stdout and "stale" not in result.stdout


def test_hardware_is_not_even_contacted_until_its_motions_are_approved(tmp_path):
    robot, approved = tmp_path / "north.toml", tmp_path / "approved"
    text = origami("describe", "north").stdout.replace("<robot address>:7449", "127.0.0.1:1")
    robot.write_text(text + LENIENT)
    rig = ["rig", "run", "--robot", robot, "-o", tmp_path]
    approved.write_text(origami(*rig, "--list").stdout, newline="\r\n")

    def answer(words):
        ours, theirs = pty.openpty()
        os.write(ours, words)
        stdin = theirs if words else subprocess.DEVNULL
        result = subprocess.run([BINARY, *rig], stdin=stdin, capture_output=True, text=True)
        os.close(ours)
        os.close(theirs)
        return result

    assert_refused(answer(b""), "left_arm: each joint moves about 0.05 rad", "--approved")
    assert_refused(answer(b"no\n"), "not approved")
    assert_refused(origami(*rig, "--approved", approved, "--only", "body"), "not approve `body")
    assert_refused(origami(*rig, "--bundle", "built-in"), "not for hardware")
    for result in [answer(b"yes\n"), origami(*rig, "--approved", approved)]:
        assert_refused(result, "cannot open North's bus at tcp/127.0.0.1:1", status=1)


def test_a_device_that_does_not_open_replaces_the_reports_of_an_earlier_pass(tmp_path):
    with emulator(tmp_path, "hand") as robot:
        rig = ["rig", "run", "--robot", robot, "--scenario", "links", "-o", tmp_path]
        origami_json(*rig)
    assert_refused(origami(*rig), "no emulator answers", status=1)
    failure = ElementTree.parse(tmp_path / "junit.xml").find("testsuite/testcase/failure")
    assert "no emulator answers" in failure.get("message")
    assert "no emulator answers" in (tmp_path / "report.html").read_text()


def test_bad_input_is_refused_and_no_file_is_lost(tmp_path):
    path = tmp_path / "north.toml"
    path.write_text(text := origami("describe", "north").stdout)
    assert_refused(origami("run", DEMO, "--robot", path), "line 5", "<robot address>")
    assert_refused(origami("rig", "emulate", "-o", path), "is not an emulator's")
    assert_refused(origami("rig", "capture", path), "not a capture")
    assert_refused(origami("describe", "/dev/zero"), "larger than")
    with emulator(tmp_path, "hand") as robot:
        assert_refused(origami("rig", "capture", path, "--robot", robot), "exists")
        assert_refused(origami("rig", "inject", "--robot", robot, "cut", "north"), "right_hand")
        assert_refused(origami("run", DEMO, "--robot", robot, "--virtual-time"), "--robot sim")
    assert path.read_text() == text
