"""`origami serve --protocol challenge`, against a Python router and client."""

import csv
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from openpi_client.msgpack_numpy import packb

from support.checkpoints import PROMPT, TINY, write_checkpoint
from support.product import BINARY, assert_refused, export, origami, origami_json, shared
from support.serving import (
    PATIENCE,
    SESSION,
    Gateway,
    assert_same_actions,
    challenge_observation,
    envelope,
    inferred,
    malformed_requests,
    only_reply,
    serving,
)

OBSERVATION = challenge_observation(prompt="whatever the organiser sends")


@pytest.fixture(scope="module")
def raw(tiny_bundle):
    options = ("challenge", "--raw", "--seed", 5)
    with Gateway() as gateway, serving(tiny_bundle, *options, env=gateway.env):
        gateway.wait_for_server()
        yield gateway


def assert_error(reply, code, word="", retryable=False):
    assert "actions" not in reply
    assert (reply["error"]["code"], reply["error"]["retryable"]) == (code, retryable)
    assert word in reply["error"]["message"]


def test_each_episode_begins_with_the_actions_of_infer(raw, tiny_bundle):
    expected = inferred(tiny_bundle, OBSERVATION, "--seed", 5)
    without_raw_touch = {k: v for k, v in OBSERVATION.items() if "tactile_raw" not in k}
    for observation in (OBSERVATION, without_raw_touch):
        assert raw.ask("reset")["ok"] is True
        first, second = (raw.ask("infer", observation=observation) for _ in range(2))
        assert_same_actions(first, expected)
        assert not np.array_equal(first["actions"], second["actions"])


def test_metadata(raw, tiny_bundle):
    assert raw.ask("metadata")["metadata"] == {
        "protocol_version": "origami-v1",
        "action_dim": 65,
        "action_horizon": 30,
        "action_type": "absolute_joint_position",
        "action_units": "radians",
        "joint_names": origami_json("inspect", tiny_bundle)["joint_names"],
        "execution_mode": "async",
    }


def test_a_malformed_request_is_refused_and_leaves_the_episode_as_it_was(raw, tiny_bundle):
    header = envelope("infer")
    raw.ask("reset")
    for word, payload in malformed_requests(lambda seen: packb(header | {"observation": seen})):
        reply = only_reply(raw.send("infer", payload))
        assert_error(reply, "INVALID_REQUEST", word)
        assert reply["request_id"] == (header["request_id"] if len(payload) > 4 else "")
    torque = {"observation/state/joint_torque": np.full(65, np.nan, np.float32)}
    assert_error(raw.ask("infer", observation=OBSERVATION | torque), "INVALID_REQUEST", "torque")
    reply = raw.ask("infer", observation=OBSERVATION)
    assert_same_actions(reply, inferred(tiny_bundle, OBSERVATION, "--seed", 5))


@pytest.mark.parametrize("operation", ["metadata", "reset", "infer"])
def test_a_foreign_envelope_is_echoed_and_refused(raw, operation):
    wrong = {"session_id": SESSION.lower(), "protocol_version": "v0", "operation": "stop"}
    for field, value in (wrong | {"request_id": ""}).items():
        reply = raw.ask(operation, observation=OBSERVATION, **{field: value})
        assert_error(reply, "INVALID_REQUEST", field)
        assert SESSION not in reply["error"]["message"]


def test_replies_pass_the_organisers_range_jump_and_velocity_checks(tiny_bundle):
    with shared("north-joint-limits.csv").open() as file:
        rows = list(csv.DictReader(file))
    columns = ("lower_rad", "upper_rad", "velocity_rad_s")
    lower, upper, velocity = (np.float64([row[column] for row in rows]) for column in columns)
    jump = np.repeat([0.1, np.pi / 3, 0.1, np.pi / 3, 0.06], [7, 22, 7, 22, 7])
    with Gateway() as gateway, serving(tiny_bundle, "challenge", env=gateway.env):
        gateway.wait_for_server()
        for share in (0, 1, *np.random.default_rng(0).random((8, 65))):
            state = np.float32(lower + share * (upper - lower))
            reply = gateway.ask("infer", observation=OBSERVATION | {"observation/state": state})
            path = np.float64([state, *reply["actions"]])
            steps = np.abs(np.diff(path, axis=0))
            assert ((lower <= path[1:]) & (path[1:] <= upper)).all()
            assert (steps <= jump).all() and (steps * 30 <= velocity).all()
            assert steps.max(axis=0).any()


def test_joints_travel_in_the_protocols_order_and_one_of_several_prompts_is_chosen(
    tiny_bundle, tmp_path
):
    names = origami_json("inspect", tiny_bundle)["joint_names"][::-1]
    checkpoint = write_checkpoint(tmp_path / "reversed", joints=names, prompt=[PROMPT, "rest"])
    bundle = export(checkpoint, tmp_path / "bundle")
    state = {"observation/state": OBSERVATION["observation/state"][::-1]}
    expected = inferred(bundle, OBSERVATION | state, "--prompt", "rest")["actions"]
    with Gateway() as gateway, serving(bundle, "challenge", "--raw", env=gateway.env):
        gateway.wait_for_server()
        assert_error(gateway.ask("infer", observation=OBSERVATION), "INVALID_REQUEST", "prompt")
        reply = gateway.ask("infer", observation=OBSERVATION | {"prompt": "rest"})
        assert_same_actions(reply, {"actions": np.flip(expected, axis=1)})


def test_while_the_model_loads_metadata_works_and_the_queue_is_bounded(tiny_bundle, tmp_path):
    # The reference comes through a pipe, once: it is hashed, and the self-test then waits for ever.
    bundle = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    (pipe := bundle / "reference.safetensors").unlink()
    os.mkfifo(pipe)
    with Gateway() as gateway, serving(bundle, "challenge", env=gateway.env, wait=False) as server:
        pipe.write_bytes((tiny_bundle / pipe.name).read_bytes())
        gateway.wait_for_server()
        assert_error(gateway.ask("infer", observation=OBSERVATION), "NOT_READY", retryable=True)
        resets = [gateway.send("reset", packb(envelope("reset"))) for _ in range(12)]
        assert_error(only_reply(resets[-1]), "OVERLOADED", retryable=True)
        assert gateway.ask("metadata")["metadata"]["action_horizon"] == 30
        server.terminate()
        assert server.wait(PATIENCE) == 0


def test_it_waits_for_its_router_outlives_it_and_never_listens(tiny_bundle, capfd):
    gateway = Gateway()
    with serving(tiny_bundle, "challenge", env=gateway.env, wait=False) as server:
        for _ in range(2):
            with gateway:
                gateway.wait_for_server()
                gateway.ask("reset")
                while "error" in (reply := gateway.ask("infer", observation=OBSERVATION)):
                    assert_error(reply, "NOT_READY", retryable=True)
                assert socket_states(server) == ["01"], "one established TCP connection"
    log = capfd.readouterr().err
    assert SESSION not in log and gateway.endpoint not in log and "organiser" not in log


def socket_states(process):
    own = {path.readlink().name for path in Path(f"/proc/{process.pid}/fd").iterdir()}
    tables = (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))
    rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
    return [row[3] for row in rows if f"socket:[{row[9]}]" in own]


def test_it_runs_as_the_organisers_container_runs_it(tiny_bundle, tmp_path):
    """In a read-only root, as user 65532 with no privileges, and with a noexec /tmp."""
    if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("it needs root and a mount namespace")
    root = tmp_path / "root"
    for folder in ("opt/bin", "opt/lib/origami", "usr", "tmp", "proc", "dev", "sys"):
        (root / folder).mkdir(parents=True)
    shutil.copy(BINARY, root / "opt/bin")
    shutil.copy(os.environ["ORT_DYLIB_PATH"], root / "opt/lib/origami/libonnxruntime.so")
    shutil.copytree(tiny_bundle, root / "bundle")
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    for link in ("bin", "lib", "lib64"):
        (root / link).symlink_to(f"usr/{link}")
    confine = """
        mount --bind -o ro "$0" "$0" && cd "$0"
        for folder in usr proc dev sys; do mount --rbind -o ro /$folder $folder; done
        mount -t tmpfs -o noexec tmpfs tmp
        exec env -u ORT_DYLIB_PATH HOME=/ chroot . setpriv --reuid 65532 --regid 65532 \
            --clear-groups --bounding-set -all --no-new-privs /opt/bin/origami "$@"
    """
    command = ("unshare", "--mount", "sh", "-ec", confine, root)
    with (
        Gateway() as gateway,
        serving("/bundle", "challenge", "--raw", env=gateway.env, command=command) as server,
    ):
        gateway.wait_for_server()
        reply = gateway.ask("infer", observation=OBSERVATION)
        assert_same_actions(reply, inferred(tiny_bundle, OBSERVATION))
        assert Path(f"/proc/{server.pid}").stat().st_uid == 65532


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ORIGAMI_ZENOH_ENDPOINT", None),
        ("ORIGAMI_ZENOH_ENDPOINT", "udp/127.0.0.1:7447"),
        ("ORIGAMI_SESSION_ID", None),
    ],
)
def test_a_bad_environment_is_refused(tiny_bundle, variable, value):
    env = Gateway().env | {variable: value}
    assert_refused(origami("serve", tiny_bundle, "--protocol", "challenge", env=env), variable)


def test_another_robots_bundle_is_refused(tmp_path):
    config = replace(TINY, action_width=32)
    checkpoint = write_checkpoint(tmp_path / "arm", config, 7, 7, state=None)
    bundle = export(checkpoint, tmp_path / "bundle")
    assert_refused(origami("serve", bundle, "--protocol", "challenge", env=Gateway().env), "North")
