"""Writes a valid input or two for each parser into corpus/parsers, for the fuzzer to start from."""

import struct
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np

from support.north_peer import EYES, jpeg, observe
from support.product import origami
from support.wave_peer import touch

pixels = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
pictures = [jpeg(pixels, subsampling=kind) for kind in range(3)] + [jpeg(pixels[..., 0])]
robot = SimpleNamespace(
    angles=np.ones(65),
    torques=np.ones(65),
    channels=np.ones((10, 6)),
    keys=list("0123456789"),
    pictures=dict.fromkeys([*EYES, "tactile_deform", "tactile_raw"], b"x"),
    mode=1,
    language="",
)
reply = msgpack.packb({"ret_code": 0, "msg": "ok", "content": [1, {"a": None}]})
description = origami("describe", "north-hands").stdout.replace("# [", "[")
description = description.replace("<this machine's address>", "127.0.0.1")
for key in ["upper", "start", "fingertip_force", "maker", "port"]:
    description = description.replace(f"# {key}", key)
seeds = {
    b"n": [observe(robot)],
    b"j": pictures,
    b"w": [
        touch(3, 1),
        bytes.fromhex("BBEE0100 00000016"),
        bytes.fromhex("BBEE0100 00030216"),
        bytes.fromhex("BBEE0000 80040000 00000004 ABF3D6F4"),
        struct.pack("<2s6xI", b"\xbb\xee", len(reply)) + reply + b"\xff" * 4,
    ],
    b"s": [bytes.fromhex("550B0032FF9C01F407D0FC180000000000B8AA") * 3],
    b"c": [b"".join(struct.pack("<BQI2B", stream, 1, 2, 8, 1) for stream in range(7))],
    b"d": [description.translate(str.maketrans("", "", "<> ")).encode()],
    b"i": [
        b"delay 20\njitter 5\nloss 5%\nreorder 2\ncorrupt 1\nclock -60\nmode\nestop\nstatus",
        b"cut north\nrestart left_hand\nfault right_hand\nfreeze neck\nmend\nsheet 3",
        b"press left_index 5\nknead left_ring\npad on\npose neck_joint_1=0.3\nsweep\nsheet again",
    ],
}
corpus = Path(__file__).parent / "corpus" / "parsers"
corpus.mkdir(parents=True, exist_ok=True)
for parser, inputs in seeds.items():
    for index, data in enumerate(inputs):
        (corpus / f"{parser.decode()}{index}").write_bytes(parser + data)
