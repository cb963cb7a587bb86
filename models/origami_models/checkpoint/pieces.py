"""A whole tokenizer in the runtime's own form, for a bundle that takes any prompt."""

import json
from collections.abc import Callable
from pathlib import Path

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from ..errors import InputError

# Each piece's token, and its rank if merging can make it.
_Pieces = dict[str, tuple[int, int | None]]

# The runtime must reproduce these, which a tokenizer that cleans or prefixes its text would fail.
_SAMPLES = (
    "Task: Pick up the 2nd red block,  then stack it (gently)!, State: 12 -1;\nAction: ",
    " \tﬁnd Ärmel\u0301 紙飛行機を折る 🦾\U0010fffd <b>  ",
)


def describe_tokenizer(
    path: Path, encode: Callable[[str], list[int]], start: int
) -> dict[str, object]:
    read = _from_hugging_face if path.suffix == ".json" else _from_sentencepiece
    pieces, reserved = read(path.read_bytes())
    # An ASCII character with a piece of its own may lack the one for its byte.
    byte_pieces = [
        chr(byte) if byte < 128 and chr(byte) in pieces else f"<0x{byte:02X}>"
        for byte in range(256)
    ]
    if not all(piece in pieces for piece in byte_pieces):
        raise InputError(f"--any-prompt needs a byte-pair tokenizer like Gemma's; {path} is not")
    return {
        "start": start,
        "pieces": pieces,
        "reserved": sorted(reserved, key=len, reverse=True),
        "bytes": [pieces[piece][0] for piece in byte_pieces],
        "samples": [(text, encode(text)) for text in _SAMPLES],
    }


def _from_sentencepiece(data: bytes) -> tuple[_Pieces, list[str]]:
    model = ModelProto.FromString(data)
    if model.trainer_spec.model_type != model.trainer_spec.BPE:
        return {}, []
    scores = sorted({entry.score for entry in model.pieces}, reverse=True)
    ranks = {score: rank for rank, score in enumerate(scores)}
    pieces = {
        entry.piece: (token, ranks[entry.score] if entry.type == entry.NORMAL else None)
        for token, entry in enumerate(model.pieces)
    }
    return pieces, [entry.piece for entry in model.pieces if entry.type == entry.USER_DEFINED]


def _from_hugging_face(data: bytes) -> tuple[_Pieces, list[str]]:
    file = json.loads(data)
    if file["model"].get("type") != "BPE":
        return {}, []
    ranks: dict[str, int] = {}
    for rank, pair in enumerate(file["model"]["merges"]):
        # Older files write a pair as one string, with a space between its halves.
        ranks.setdefault("".join(pair).replace(" ", ""), rank)
    added = {entry["content"]: entry["id"] for entry in file["added_tokens"]}
    tokens = file["model"]["vocab"] | added
    return {piece: (token, ranks.get(piece)) for piece, token in tokens.items()}, list(added)
