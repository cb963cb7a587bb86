"""A Wave hand, written from the protocol's tables with `struct`. It shares no code with ours."""

import socket
import socketserver
import struct
import threading
import time
import zlib
from contextlib import suppress

import msgpack
import numpy as np


class Hand:
    """It notes all that it is sent. Each has its own ports, which only its heartbeat tells."""

    def __init__(self, serial, side, address, host, angles, ports):
        self.serial, self.side, self.address, self.host = serial.encode(), side, address, host
        self.angles, self.ports = angles, ports
        self.lower, self.upper = np.full(22, -2.0), np.full(22, 2.0)
        self.is_running, self.requests, self.commands, self.tares = False, [], [], []
        self.is_over = threading.Event()

    def __enter__(self):
        self.udp = socket.socket(type=socket.SOCK_DGRAM)
        self.udp.bind((self.address, 0))
        self.udp.setblocking(False)
        self.servers = [self.serve(0, self.control), self.serve(59998, self.tare)]
        self.thread = threading.Thread(target=self.stream)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.is_over.set()
        self.thread.join()
        self.udp.close()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def serve(self, port, talk):
        server = socketserver.TCPServer((self.address, port), lambda client, *_: talk(client))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        return server

    def control(self, client):
        stream = client.makefile("rb")
        while header := stream.read(12):
            command, length = struct.unpack(">4xH2xI", header)
            rest = stream.read(length)
            self.requests.append(header + rest)
            if command == 0x8003:
                self.is_running = rest[0] == 1
            limits = {b"\x01\x24": self.lower, b"\x01\x25": self.upper}.get(rest[:2], self.lower)
            payload = {
                0x0003: b"\x01",
                0x8002: bytes([self.is_running]),
                0x8014: b"\x01",
                0x8028: self.serial,
                0x8055: struct.pack(">22f", *limits),
            }.get(command, b"")
            reply = b"\xbb\xee\0\0" + struct.pack(">H2xI", command, len(payload) + 4) + payload
            client.sendall(reply + struct.pack(">I", zlib.crc32(reply)))

    def tare(self, client):
        stream = client.makefile("rb")
        start, length = struct.unpack("<2s6xI", stream.read(12))
        self.tares.append((start, msgpack.unpackb(stream.read(length)), stream.read(4)))
        body = msgpack.packb({"ret_code": 0, "msg": "ok", "content": [1, {"a": None}]})
        client.sendall(struct.pack("<2s6xI", start, len(body)) + body + b"\xff" * 4)

    def stream(self):
        count = 0
        while not self.is_over.wait(0.01):
            count += 1
            joints = np.stack([self.angles, np.ones(22), self.angles / 10], axis=1).ravel()
            self.send(0, 0, struct.pack("<28x66f8x", *joints), self.ports[0])
            for channel in range(5) if self.side else range(5, 10):
                self.udp.sendto(touch(channel, 1), (self.host, self.ports[1]))
            self.udp.sendto(touch(0, 3), (self.host, self.ports[1]))
            if count % 20 == 1:
                addresses = [socket.inet_aton(it) for it in [self.address] + [self.host] * 4]
                own = self.udp.getsockname()[1], self.servers[0].server_address[1]
                fields = *addresses, *self.ports, 0, 54321, *own, 41.0, 1
                self.send(3, 2, struct.pack("<36x4s4s4s4s4s6H16xf23xB7x", *fields), 54321)
            with suppress(BlockingIOError):
                while True:
                    self.commands.append(self.udp.recv(2048))

    def send(self, kind, version, payload, port):
        flags = 4 | 13 << 3 | self.is_running << 13 | self.side << 15
        fields = 1, kind, version, 22, self.serial, flags, 0, time.monotonic_ns() // 1000
        packet = b"\xbb\xee" + struct.pack("<B2xBBB16sHHQ8x", *fields) + payload
        self.udp.sendto(packet + struct.pack("<I", zlib.crc32(packet)), (self.host, port))


def touch(channel, fragments):
    """Without a checksum, as current firmware sends it."""
    start = b"\xbb\xee\x40\0\0\x02"
    header = struct.pack("<6s4H2xBxHId8x", start, channel, 0, fragments, 0, 0x40, 0, 2, time.time())
    block = struct.pack("<HH4s6f", 1, 6, b"\x01\0\0\x05", *(channel + np.arange(6) / 8))
    return (header + block).ljust(1468, b"\0") + struct.pack("<I", 0xFFFF)
