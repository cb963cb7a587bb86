"""Starts our servers on loopback, and speaks to them with other people's clients."""

import json
import os
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zenoh
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from .checkpoints import NORTH_CAMERAS, PROMPT
from .product import BINARY, infer

PROTOCOL = "origami-zenoh-v1"
SESSION = "Session 7"
# Only a failing test waits this long.
PATIENCE = 60


@contextmanager
def serving(bundle, protocol, *options, env=None, wait=True, command=(BINARY,)):
    """The server's process. With `wait`, its `ready` is the report that it printed."""
    arguments = [*command, "serve", bundle, "--protocol", protocol, "--json", *options]
    if protocol == "openpi" and "--listen" not in options:
        arguments += ["--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.PIPE, env=os.environ | (env or {})
    ) as process:
        try:
            if wait:
                process.ready = json.loads(process.stdout.readline())
            yield process
        finally:
            process.kill()


def openpi_client(server, api_key=None):
    host, port = server.ready["address"].rsplit(":", 1)
    return WebsocketClientPolicy(host, int(port), api_key)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Gateway:
    """The organiser's side: a router, and a client of it."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.endpoint = f"tcp/127.0.0.1:{self.port}"
        self.env = {"ORIGAMI_ZENOH_ENDPOINT": self.endpoint, "ORIGAMI_SESSION_ID": SESSION}

    def __enter__(self):
        self.router = zenoh_session("router", listen=[self.endpoint])
        self.client = zenoh_session("client", connect=[self.endpoint])
        return self

    def __exit__(self, *_):
        self.client.close()
        self.router.close()

    def send(self, operation, payload):
        key, none = f"{PROTOCOL}/{operation}", zenoh.ConsolidationMode.NONE
        return self.client.get(key, payload=payload, timeout=PATIENCE, consolidation=none)

    def ask(self, key, **fields):
        request = envelope(key) | fields
        reply = only_reply(self.send(key, msgpack_numpy.packb(request)))
        assert all(reply[field] == request[field] for field in envelope(key))
        return reply

    def wait_for_server(self):
        """`infer` is declared last, and any reply from it will do."""
        deadline = time.monotonic() + PATIENCE
        while not list(self.send("infer", b"")):
            assert time.monotonic() < deadline, "the server never reached the router"
            time.sleep(0.02)


def envelope(operation):
    return {
        "protocol_version": PROTOCOL,
        "operation": operation,
        "request_id": uuid.uuid4().hex,
        "session_id": SESSION,
    }


def only_reply(replies):
    (reply,) = replies
    assert str(reply.ok.encoding) == "application/msgpack"
    return msgpack_numpy.unpackb(reply.ok.payload.to_bytes())


def zenoh_session(mode, listen=(), connect=()):
    config = {
        "mode": mode,
        "listen": {"endpoints": listen},
        "connect": {"endpoints": connect},
        "scouting": {"multicast": {"enabled": False}, "gossip": {"enabled": False}},
        "transport": {"shared_memory": {"enabled": False}},
    }
    return zenoh.open(zenoh.Config.from_json5(json.dumps(config)))


def challenge_observation(seed=0, prompt=PROMPT):
    """4.6 MB, once packed."""
    random = np.random.default_rng(seed)
    sizes = dict.fromkeys(NORTH_CAMERAS, (224, 224))
    sizes |= {"tactile_deform": (480, 1200), "tactile_raw": (480, 1600)}
    vectors = {"state": 65, "state/joint_torque": 65, "tactile": 60}
    return {
        **{
            f"observation/image/{name}": random.integers(0, 256, (*size, 3), np.uint8)
            for name, size in sizes.items()
        },
        **{
            f"observation/{name}": random.uniform(-0.3, 0.5, length).astype(np.float32)
            for name, length in vectors.items()
        },
        "prompt": prompt,
    }


def inferred(bundle, observation, *options):
    """What `origami infer` gives for an observation with the challenge's keys."""
    case = {f"image.{name}": observation[f"observation/image/{name}"] for name in NORTH_CAMERAS}
    case["joints"] = observation["observation/state"]
    case["tactile"] = observation["observation/tactile"]
    return infer(bundle, case, *options)


def assert_same_actions(reply, result):
    np.testing.assert_array_equal(reply["actions"], np.float32(result["actions"]), strict=True)


def malformed_requests(pack):
    """Bytes that no server may accept, by a word of the error. `pack` wraps an observation."""
    good = challenge_observation()
    camera, state = "observation/image/head_left", "observation/state"

    def changed(key, value):
        return pack(good | {key: value})

    def array(dtype, shape):
        return {b"__ndarray__": True, b"data": b"1234", b"dtype": dtype, b"shape": shape}

    marked = changed("extra", "marker")
    return [
        ("not a MessagePack map", b""),
        ("not a MessagePack map", b"\x93\x01\x02\x03"),
        ("cut off", pack(good)[:-9]),
        ("after its end", pack(good) + b"\x00"),
        ("nested", marked.replace(b"\xa6marker", b"\x91" * 1_000_000 + b"\x00")),
        ("values", marked.replace(b"\xa6marker", b"\xdd\xff\xff\xff\xff" + b"\xc0" * 10_000_000)),
        ("larger than 64 MiB", changed("extra", bytes(64 << 20))),
        ("missing", pack({key: value for key, value in good.items() if key != camera})),
        (camera, changed(camera, np.zeros((224, 224), np.uint8))),
        (camera, changed(camera, np.full((224, 224, 3), np.nan, np.float32))),
        (camera, changed(camera, array("|u1", [1 << 32, 1 << 32, 3]))),
        (state, changed(state, array("|O", [1]))),
        (state, changed(state, np.zeros(64, np.float32))),
        ("not finite at index 0", changed(state, np.full(65, np.nan, np.float32))),
        ("not finite", changed("observation/tactile", np.full(60, np.inf, np.float32))),
        ("prompt", changed("prompt", 7)),
        ("prompt", changed("prompt", "fold " * 1000)),
    ]


def resident_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
