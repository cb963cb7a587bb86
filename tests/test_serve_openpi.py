"""`origami serve --protocol openpi`, against openpi's own client."""

import json
import socket
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pytest
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.msgpack_numpy import packb
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from support.checkpoints import (
    PROMPT,
    TINY,
    observation,
    real_tokenizer,
    stats_path,
    write_checkpoint,
)
from support.product import ROOT, assert_refused, export, infer, origami, try_export
from support.serving import (
    PATIENCE,
    assert_same_actions,
    challenge_observation,
    inferred,
    malformed_requests,
    openpi_client,
    serving,
)

# openpi's client opens its socket in a way that `websockets` now frowns on.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:openpi_client")

OBSERVATION = challenge_observation()
STOCK = replace(TINY, action_width=32, horizons=(10,), gated=False)


@pytest.fixture(scope="module")
def raw(tiny_bundle):
    with serving(tiny_bundle, "openpi", "--raw", "--seed", 5) as server:
        yield server


@pytest.fixture(scope="module")
def expected(tiny_bundle):
    return inferred(tiny_bundle, OBSERVATION, "--seed", 5)


def open_socket(server, **options):
    return connect(f"ws://{server.ready['address']}", proxy=None, max_size=None, **options)


def test_each_connection_is_an_episode_that_begins_with_the_actions_of_infer(raw, expected):
    clients = [openpi_client(raw) for _ in range(2)]
    assert clients[0].get_server_metadata()["action_horizon"] == 30
    firsts, seconds = ([client.infer(OBSERVATION) for client in clients] for _ in range(2))
    for first in firsts:
        assert_same_actions(first, expected)
        assert type(first["replan_steps"]) is int
        assert first["replan_steps"] == expected["replan_steps"]
        assert list(first["server_timing"]) == list(first["policy_timing"]) == ["infer_ms"]
    assert_same_actions(*seconds)
    assert not np.array_equal(firsts[0]["actions"], seconds[0]["actions"])
    assert seconds[0]["server_timing"]["prev_total_ms"] > firsts[0]["server_timing"]["infer_ms"]


def test_openpis_broker_steps_through_a_chunk(raw, expected):
    broker = ActionChunkBroker(openpi_client(raw), action_horizon=30)
    assert_same_actions(
        {"actions": np.array([broker.infer(OBSERVATION)["actions"] for _ in range(30)])}, expected
    )


def test_every_form_that_openpi_accepts_means_the_same(raw, expected):
    camera, state = "observation/image/head_left", "observation/state"
    for key, value in [
        (camera, OBSERVATION[camera].transpose(2, 0, 1)),
        (camera, (OBSERVATION[camera] + np.float32(0.5)) / 255),
        (state, np.float64(OBSERVATION[state])),
        (state, OBSERVATION[state].tolist()),
        *(("prompt", form(PROMPT)) for form in (np.array, np.str_, str.encode, lambda _: None)),
    ]:
        assert_same_actions(openpi_client(raw).infer(OBSERVATION | {key: value}), expected)


def test_a_bad_request_gets_a_text_and_code_1011(raw, expected, tiny_bundle):
    others = [("binary", "text"), (PROMPT, packb(OBSERVATION | {"prompt": "juggle"}))]
    for word, payload in malformed_requests(packb) + others:
        with open_socket(raw) as peer:
            peer.recv(PATIENCE)
            peer.send(payload)
            error = peer.recv(PATIENCE)
            assert word in error and str(tiny_bundle) not in error
            with pytest.raises(ConnectionClosedError, match="received 1011"):
                peer.recv(PATIENCE)
    assert_same_actions(openpi_client(raw).infer(OBSERVATION), expected)


def test_silent_and_slow_peers_block_nobody_however_many_they_are(raw, expected):
    host, port = raw.ready["address"].split(":")
    upgrade = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a\r\n\r\n"
    start_of_a_megabyte = b"\x82\xff" + (1 << 20).to_bytes(8) + b"mask" + bytes(100)
    regular = openpi_client(raw)
    with ExitStack() as stack:
        for index in range(100):
            stack.enter_context(socket.create_connection((host, port))).send(upgrade[: index % 9])
            slow = stack.enter_context(socket.create_connection((host, port), PATIENCE))
            slow.send(upgrade)
            assert slow.recv(12) == b"HTTP/1.1 101"
            slow.send(start_of_a_megabyte)
            if index % 20 == 0:
                regular.infer(OBSERVATION)
        assert_same_actions(openpi_client(raw).infer(OBSERVATION), expected)
        regular.infer(OBSERVATION)


def test_health_checks_pings_and_foreign_pages(raw):
    with closing(HTTPConnection(raw.ready["address"])) as http:
        http.request("GET", "/healthz")
        response = http.getresponse()
        assert (response.status, response.read()) == (200, b"OK\n")
    with open_socket(raw, origin="http://localhost:3000") as peer:
        assert peer.ping().wait(PATIENCE)
    with pytest.raises(InvalidStatus, match="403"), open_socket(raw, origin="https://a.example"):
        pass


def test_only_loopback_is_served_without_a_key(tiny_bundle):
    arguments = ("serve", tiny_bundle, "--protocol", "openpi", "--listen", "0.0.0.0:0")
    assert_refused(origami(*arguments, env={"ORIGAMI_API_KEY": None}), "ORIGAMI_API_KEY")
    with serving(tiny_bundle, "openpi", env={"ORIGAMI_API_KEY": "sesame"}) as server:
        for key in (None, "sesam", "Sesame"):
            with pytest.raises(InvalidStatus, match="401"):
                openpi_client(server, key)
        smoothed = openpi_client(server, "sesame").infer(OBSERVATION)["actions"]
    unsmoothed = inferred(tiny_bundle, OBSERVATION)["actions"]
    assert np.diff(smoothed, 3, axis=0).std() < np.diff(unsmoothed, 3, axis=0).std() / 2


def test_a_failed_inference_is_an_error_and_the_next_one_works(tmp_path):
    checkpoint = write_checkpoint(tmp_path / "checkpoint", actions="relative")
    with serving(export(checkpoint, tmp_path / "bundle"), "openpi", "--raw") as server:
        with pytest.raises(RuntimeError, match="inference failed"):
            openpi_client(server).infer(OBSERVATION | {"observation/state": np.full(65, 1e300)})
        assert openpi_client(server).infer(OBSERVATION)["actions"].shape == (30, 65)


def test_a_bundle_that_needs_frames_between_requests_is_refused():
    result = origami("serve", ROOT / "models/demo/bundle", "--protocol", "openpi")
    assert_refused(result, "history")


def mapped(tmp_path, joints, keys):
    """A stock checkpoint of two cameras, with this `[keys]` table."""
    policy = {"cameras": ["base", "wrist", "spare"], "masked_cameras": ["spare"], "state": None}
    checkpoint = write_checkpoint(tmp_path / "checkpoint", STOCK, joints, joints, **policy)
    with (checkpoint / "policy.toml").open("a") as file:
        file.write(f"[keys]\n{keys}")
    case = observation(["base", "wrist"], joints, tactile=None, size=(45, 80))
    del case["noise"]
    return checkpoint, case


def test_droids_keys(tmp_path):
    keys = """
        cameras = { base = "observation/exterior_image_1_left", wrist = "observation/wrist" }
        state = ["observation/joint_position", "observation/gripper_position"]
    """
    checkpoint, case = mapped(tmp_path, 8, keys)
    request = {
        "observation/exterior_image_1_left": case["image.base"],
        "observation/wrist": case["image.wrist"],
        "observation/joint_position": case["joints"][:7],
        "observation/gripper_position": case["joints"][7],
    }
    with serving(bundle := export(checkpoint, tmp_path / "bundle"), "openpi") as server:
        assert_same_actions(openpi_client(server).infer(request), infer(bundle, case))


def test_alohas_nested_pictures_and_joint_convention(tmp_path):
    keys = """
        cameras = { base = "images/cam_high", wrist = "images/cam_left_wrist" }
        state = "state"
        convention = "aloha"
    """
    checkpoint, case = mapped(tmp_path, 14, keys)
    state = np.float64(case["joints"])
    images = {"cam_high": case["image.base"], "cam_left_wrist": case["image.wrist"]}
    request = {"state": state, "images": {k: v.transpose(2, 0, 1) for k, v in images.items()}}
    with serving(bundle := export(checkpoint, tmp_path / "bundle"), "openpi") as server:
        actions = openpi_client(server).infer(request)["actions"]

    signs, grippers = np.tile([1, -1, -1, 1, 1, 1, 1], 2), [6, 13]
    finger = 0.01844 + 0.03956 * state[grippers]
    horn = np.arcsin(np.clip((finger**2 - 0.000812) / (0.044 * finger), -1, 1))
    case["joints"] = signs * state
    case["joints"][grippers] = (horn - 0.5476) / 1.082
    expected = signs * infer(bundle, case)["actions"]
    expected[:, grippers] = (expected[:, grippers] + 1.1689) / 2.1123
    np.testing.assert_allclose(actions, expected, atol=1e-6)


def test_a_trunk_torque_that_was_always_zero_in_training_is_given_as_zero(tmp_path):
    policy = {"state": ["joints", "torque"], "max_prompt_tokens": 560}
    checkpoint = write_checkpoint(tmp_path / "checkpoint", TINY, 130, **policy)
    stats = json.loads(stats_path(checkpoint).read_text())
    for values in stats["norm_stats"]["state"].values():
        values[-7:] = [0] * 7
    stats_path(checkpoint).write_text(json.dumps(stats))
    bundle, key = export(checkpoint, tmp_path / "bundle"), "observation/state/joint_torque"

    def actions(joints, torque):
        torques = OBSERVATION[key].copy()
        torques[joints] = torque
        return openpi_client(server).infer(OBSERVATION | {key: torques})["actions"]

    with serving(bundle, "openpi", "--raw") as server:
        np.testing.assert_array_equal(actions(slice(58, 65), 30), actions(slice(58, 65), 0))
        assert not np.array_equal(actions(57, 30), actions(57, 0))


def test_a_key_for_an_unknown_camera_is_refused(tmp_path, capsys):
    checkpoint, _ = mapped(tmp_path, 8, 'cameras = { bass = "image" }')
    assert try_export(checkpoint, tmp_path / "bundle") == 2
    assert "bass" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tokenizer", "state"), [("tokenizer.model", ["joints"]), ("tokenizer.json", [])]
)
def test_any_prompt_is_tokenised_as_sentencepiece_does(tmp_path, tokenizer, state):
    policy = {"tokenizer": real_tokenizer(tokenizer), "state": state, "max_prompt_tokens": 400}
    checkpoint = write_checkpoint(tmp_path / "checkpoint", TINY, 65, **policy)
    bundle = export(checkpoint, tmp_path / "any", "--any-prompt")
    task = " Öffne_die  Schublade,\nthen unstack 12 teacups; 鶴を折る 🦾\U000f0000 <td>unbeknown "
    listed = export(checkpoint, tmp_path / "listed", "--prompt", task)
    expected = inferred(listed, OBSERVATION)
    assert inferred(bundle, OBSERVATION, "--prompt", task)["tokens"] == expected["tokens"]
    with serving(bundle, "openpi", "--raw") as server:
        assert_same_actions(openpi_client(server).infer(OBSERVATION | {"prompt": task}), expected)
        with pytest.raises(RuntimeError, match="at most 400"):
            openpi_client(server).infer(OBSERVATION | {"prompt": "1" * 400})
