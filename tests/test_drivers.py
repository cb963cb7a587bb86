"""The drivers against devices that were written separately, in Python."""

import struct
import time
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from support.north_peer import LIMBS, north_peer
from support.product import assert_refused, origami, origami_json
from support.rig import LENIENT, attended, subnet, wait_until
from support.wave_peer import Hand

FINGERS = ["LITTLE", "RING", "MIDDLE", "INDEX", "THUMB"]


@pytest.fixture(scope="module")
def pose(tmp_path_factory):
    """A different angle for each of the 65 joints, well inside its range."""
    path = tmp_path_factory.mktemp("robot") / "north.toml"
    path.write_text(origami("describe", "north").stdout.replace("<robot address>", "127.0.0.1"))
    limits = [joint["limits"] for joint in origami_json("describe", path)["joints"]]
    return np.array([it["lower"] + it["upper"] for it in limits]) / 2 + np.arange(65) / 1000


def watch(description):
    return origami_json("rig", "watch", "--robot", description, "--seconds", 1.5)


def play(description, rows, *options):
    np.save(description.with_name("rows.npy"), rows)
    return attended("play", description.with_name("rows.npy"), "--robot", description, *options)


@pytest.mark.parametrize("keys", [list("0123456789"), [f"{s}_{f}" for s in "RL" for f in FINGERS]])
def test_each_of_norths_values_arrives_in_its_place(tmp_path, pose, keys):
    with north_peer(tmp_path, pose) as robot:
        robot.keys = keys
        seen = watch(robot.description)
    np.testing.assert_allclose(seen["joints"], pose, atol=1e-6)
    np.testing.assert_allclose(seen["torques"], robot.torques, atol=1e-6)
    assert seen["tactile"] == robot.channels[::-1].ravel().tolist()
    assert (seen["bad_frames"], seen["emergency_stop"], robot.actions) == (0, "unobserved", [])


def test_each_camera_keeps_its_role_whatever_the_descriptions_order(tmp_path, pose):
    with north_peer(tmp_path, pose) as robot:
        text = robot.description.read_text()
        robot.description.write_text(text.replace('"head_left", "head_right"', '"head_right"'))
        listing = origami("rig", "run", "--robot", robot.description, "--list").stdout
        (tmp_path / "approved").write_text(listing)
        options = ["--scenario", "links", "--approved", tmp_path / "approved", "-o", tmp_path]
        (links,) = origami_json("rig", "run", "--robot", robot.description, *options)["scenarios"]
    sizes = {row["cells"][0]: row["cells"][3] for row in links["rows"] if "x" in row["cells"][3]}
    cameras = {"head_right": "9x8", "wrist_left": "10x8", "wrist_right": "11x8"}
    assert sizes == cameras | {"tactile_deform": "60x16", "tactile_raw": "65x16"}


def test_each_command_reaches_its_motor_and_none_comes_before_the_go(tmp_path, pose):
    goal = pose + 0.01 + np.arange(65) / 5000
    with north_peer(tmp_path, pose) as robot, play(robot.description, [goal] * 20) as operator:
        operator.wait_for("ready")
        assert robot.actions == []
        operator.go()
        assert operator.summary()["outcome"] == "success"
    for action, expected in [(robot.actions[0], pose), (robot.actions[-1], goal)]:
        limbs = [getattr(action, name.replace("hand", "glove")) for name in LIMBS]
        motors = action.motor.commands
        assert [(it.motor_id, it.command, it.unit) for it in motors] == [
            (motor, "position", "") for motor in range(1, 8)
        ]
        sent = [angle for limb in limbs for angle in limb.joint.position]
        np.testing.assert_allclose(sent + [it.value for it in motors], expected, atol=2e-3)
        assert all(abs(limb.header.stamp.sec - time.time()) < 600 for limb in limbs)


def test_only_engaged_groups_are_sent_and_a_change_of_mode_is_a_fault(tmp_path, pose):
    with (
        north_peer(tmp_path, pose) as robot,
        play(robot.description, [pose] * 3000, "--only", "neck") as operator,
    ):
        operator.go()
        first = wait_until(lambda: robot.actions)[0]
        assert [field.name for field, _ in first.ListFields()] == ["motor"]
        assert [motor.motor_id for motor in first.motor.commands] == [6, 7]
        robot.mode = 3
        assert "mode changed" in operator.wait_for("faulted")["cause"]
        operator.ctl("reset")
        operator.wait_for("ready")


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"keys": list("0123456788")}, '"8" is unknown or comes twice'),
        ({"language": "x" * 2**23}, "limit"),
    ],
)
def test_an_ambiguous_or_oversized_message_is_refused_and_captured(tmp_path, pose, change, reason):
    with north_peer(tmp_path, pose, period=0.1) as robot:
        vars(robot).update(change)
        capture = ["rig", "capture", tmp_path / "traffic"]
        live = origami(*capture, "--robot", robot.description, "--seconds", 1.5)
    for result in [live, origami(*capture)]:
        assert_refused(result, "did not decode", status=1)
        assert reason in result.stdout


class Bench(ExitStack):
    """Hands on a network of their own, and a description of some of them."""

    def __init__(self, folder):
        super().__init__()
        self.net, self.description = subnet(), folder / "hands.toml"

    def plug(self, number, serial, side, angles):
        ports = 20000 + 2 * number, 20001 + 2 * number
        addresses = f"{self.net}.{number}", f"{self.net}.100"
        return self.enter_context(Hand(serial, side, *addresses, angles, ports))

    def describe(self, side, serial, settings=""):
        text = origami("describe", "hand").stdout.replace("right", side)
        text = text.replace("<this machine's address>", f"{self.net}.100")
        text = text.replace(f'"<{side} serial>"', f'"{serial}"\n{settings}')
        self.description.write_text(f"waive_real_time = true\n{text}{LENIENT}")
        return self.description


@pytest.mark.parametrize("numbers", [(1, 2), (2, 1)])
def test_hands_are_known_by_their_serials_wherever_they_are_plugged_in(tmp_path, pose, numbers):
    with Bench(tmp_path) as bench:
        left = bench.plug(numbers[0], "A", 0, pose[7:29])
        right = bench.plug(numbers[1], "B", 1, pose[36:58])
        side, hand, first = [("left", left, 9), ("right", right, 4)][numbers[0] - 1]
        seen = watch(bench.describe(side, hand.serial.decode()))
    np.testing.assert_allclose(seen["joints"], hand.angles, atol=1e-6)
    np.testing.assert_allclose(seen["torques"], hand.angles / 10, atol=1e-6)
    assert seen["tactile"] == [
        first - finger + axis / 8 for finger in range(5) for axis in range(6)
    ]
    assert seen["gauges"][f"{side}_hand temperature, °C"] == 41
    assert seen["gauges"][f"{side}_hand picture datagrams skipped"] > 0 == seen["bad_frames"]
    assert left.requests + right.requests + left.commands + right.commands == []


@pytest.mark.parametrize(
    "sides, words", [((1, 1), "two devices claim to be hand `A`"), ((0,), "it is not one")]
)
def test_a_doubled_serial_or_a_hand_of_the_other_side_is_refused(tmp_path, pose, sides, words):
    with Bench(tmp_path) as bench:
        for number, side in enumerate(sides, 1):
            bench.plug(number, "A", side, pose[7:29])
        result = origami("rig", "watch", "--robot", bench.describe("right", "A"), "--seconds", 1)
    assert_refused(result, words, status=1)


def test_a_hand_is_tared_started_in_the_vendors_order_and_kept_to_its_own_limits(tmp_path, pose):
    goal = pose[36:58] + 0.01 + np.arange(22) / 1000
    with Bench(tmp_path) as bench:
        hand, other = bench.plug(1, "A", 1, pose[36:58]), bench.plug(2, "B", 1, pose[7:29])
        hand.upper[3] = goal[3] - 0.008
        with play(bench.describe("right", "A", "tare = true"), [goal] * 30) as operator:
            operator.wait_for("ready")
            before, commands = len(hand.requests), len(hand.commands)
            operator.go()
            assert operator.summary()["outcome"] == "success"
    assert (commands, other.requests, other.commands) == (0, [], [])
    request = {"type": "action", "key": "refresh", "channel": -1, "value": None}
    assert hand.tares == [(b"\xbb\xee", request, b"\xff" * 4)]

    questions = {b"\x00\x03", b"\x80\x28", b"\x80\x55", b"\x80\x14"}
    assert {frame[4:6] for frame in hand.requests[:before]} <= questions
    settings = [(it[4:6] + it[12:-4]).hex() for it in hand.requests if it[4:6] not in questions]
    assert settings == ["800300", "80050d", "805401013f000000", "800d3f19999a", "802b04", "800301"]
    assert hand.requests[-1] == bytes.fromhex("BBEE0000 80030000 00000005 01 0CA02290")

    last = hand.commands[-1]
    assert last[:24] == b"\xbb\xee\0\0\0\0\0\x16A".ljust(24, b"\0")
    assert struct.unpack("<24xH318xI", last) == (0xA06C, zlib.crc32(last[:344]))
    sent = np.frombuffer(last[72:336], "<f4")[::3]
    np.testing.assert_allclose(sent, np.minimum(goal, hand.upper), atol=2e-4)
