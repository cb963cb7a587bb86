"""What serving adds to a 4.6 MB request, beside Python servers that do no inference at all.

Usage: python tests/serving_cost.py [REQUESTS]
"""

import asyncio
import multiprocessing
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from openpi_client.msgpack_numpy import packb, unpackb
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from support.checkpoints import write_checkpoint
from support.product import export
from support.serving import (
    PROTOCOL,
    Gateway,
    challenge_observation,
    envelope,
    free_port,
    malformed_requests,
    only_reply,
    resident_mb,
    serving,
    zenoh_session,
)

OBSERVATION = challenge_observation()
REPLY = {"actions": np.zeros((30, 65), np.float32), "server_timing": {"infer_ms": 0.0}}
# The servers take turns, so that both meet the same load.
TURNS = 20


def masked(payload):
    return Frame(Opcode.BINARY, payload).serialize(mask=True)


def sink(listener):
    """Takes each request's bytes and looks at none, which shows what the socket costs."""
    peer, request = listener.accept()[0], bytearray(len(masked(packb(OBSERVATION))))
    reply = Frame(Opcode.BINARY, packb(REPLY)).serialize(mask=False)
    peer.recv(4096)
    peer.sendall(b"\r\n" + reply)
    while peer.recv_into(request, len(request), socket.MSG_WAITALL):
        peer.sendall(reply)


def python_servers(port, listener, endpoint, ready):
    threading.Thread(target=sink, args=[listener], daemon=True).start()

    def on_query(query):
        if str(query.key_expr).endswith("parse"):
            unpackb(query.payload.to_bytes())
        query.reply(query.key_expr, packb(REPLY), encoding="application/msgpack")

    async def on_connection(peer):
        await peer.send(packb({}))
        with suppress(ConnectionClosed):
            async for message in peer:
                unpackb(message)
                await peer.send(packb(REPLY))

    async def listen():
        options = {"compression": None, "max_size": None, "ping_interval": None}
        async with serve(on_connection, "127.0.0.1", port, **options):
            ready.set()
            await asyncio.Future()

    session = zenoh_session("client", connect=[endpoint])
    with session, session.declare_queryable(f"{PROTOCOL}/python/*", on_query):
        asyncio.run(listen())


def bare_client(port, payload=None):
    """Sends a frame that is packed and masked already, so that the client costs next to nothing."""
    frame = masked(packb(OBSERVATION) if payload is None else payload)
    peer = socket.create_connection(("127.0.0.1", port))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peer.sendall(
        b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    stream = peer.makefile("rb")
    while stream.readline().strip():
        pass

    def receive():
        kind, length = stream.read(2)
        message = stream.read(length if length < 126 else int.from_bytes(stream.read(2)))
        return unpackb(message) if kind & 0xF == Opcode.BINARY else message

    def call():
        peer.sendall(frame)
        return receive()

    receive()
    return call


def added_ms(call):
    started = time.perf_counter()
    reply = call()
    return (time.perf_counter() - started) * 1e3 - reply["server_timing"]["infer_ms"]


def compare(protocol, server, calls, requests):
    added, memory = {name: [] for name in calls}, []
    for _ in range(TURNS):
        for name, call in calls.items():
            count = requests // TURNS if name == "origami" else 25
            added[name] += [added_ms(call) for _ in range(count)]
        memory.append(resident_mb(server))
    for name, times in added.items():
        p50, p99 = np.percentile(times, [50, 99])
        print(f"{protocol:10}{name:8} adds {p50:.2f} ms, p99 {p99:.2f} ms, over {len(times)} calls")
    print(f"{protocol:10}resident MB after each twentieth: {np.round(memory).astype(int)}")


def time_refusals(protocol, calls):
    times = []
    for word, call in calls:
        started = time.perf_counter()
        assert word in str(call())
        times.append((time.perf_counter() - started) * 1e3)
    print(f"{protocol:10}refuses in {np.median(times):.1f} ms, and at worst in {max(times):.0f} ms")


def main(folder, requests=10_000):
    bundle = export(write_checkpoint(folder / "checkpoint"), folder / "bundle")
    fresh = multiprocessing.get_context("spawn")
    port, listener, ready = free_port(), socket.create_server(("127.0.0.1", 0)), fresh.Event()
    with Gateway() as gateway:
        arguments = (port, listener, gateway.endpoint, ready)
        fresh.Process(target=python_servers, args=arguments, daemon=True).start()
        ready.wait()
        with serving(bundle, "openpi") as server:
            ours = int(server.ready["address"].split(":")[1])
            ports = {"origami": ours, "Python": port, "unread": listener.getsockname()[1]}
            compare(
                "openpi", server, {name: bare_client(it) for name, it in ports.items()}, requests
            )
            bad = malformed_requests(packb)
            time_refusals("openpi", ((word, bare_client(ours, it)) for word, it in bad))

        def ask(key, payload):
            return only_reply(gateway.send(key, payload))

        request = packb(envelope("infer") | {"observation": OBSERVATION})
        with serving(bundle, "challenge", env=gateway.env) as server:
            gateway.wait_for_server()
            # The last never looks at the request, so it shows what the two hops cost.
            keys = {"origami": "infer", "Python": "python/parse", "unread": "python/ignore"}
            calls = {name: partial(ask, key, request) for name, key in keys.items()}
            compare("challenge", server, calls, requests)
            bad = malformed_requests(lambda seen: packb(envelope("infer") | {"observation": seen}))
            time_refusals("challenge", ((word, partial(ask, "infer", it)) for word, it in bad))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
