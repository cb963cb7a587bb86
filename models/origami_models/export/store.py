"""Writes folded tensors at a bundle's precision, a shard at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor

from ..checkpoint.weights import tensor_spans
from .fold import Folded

Precision = Literal["fp32", "bf16", "int8"]

# Bounds the export's memory, and lets the runtime hash on every core.
_SHARD_BYTES = 512 << 20


class Stored(NamedTuple):
    file: str
    span: range
    dtype: torch.dtype
    shape: tuple[int, ...]


def store(tensors: Iterable[Folded], precision: Precision, folder: Path) -> dict[str, Stored]:
    index = {}
    for number, shard in enumerate(_shards(tensors, precision)):
        path = folder / f"weights-{number:02}.safetensors"
        save_file(shard, path)
        for name, span in tensor_spans(path).items():
            index[name] = Stored(path.name, span, shard[name].dtype, tuple(shard[name].shape))
        shard.clear()
    return index


def _shards(tensors: Iterable[Folded], precision: Precision) -> Iterator[dict[str, Tensor]]:
    shard: dict[str, Tensor] = {}
    for tensor in tensors:
        if sum(value.nbytes for value in shard.values()) > _SHARD_BYTES:
            yield shard
            shard = {}
        shard |= {name: value.contiguous() for name, value in _encode(tensor, precision).items()}
    yield shard


def _encode(tensor: Folded, precision: Precision) -> dict[str, Tensor]:
    name, value, is_large = tensor
    if not is_large or precision == "fp32":
        return {name: value}
    if precision == "bf16":
        return {name: value.bfloat16()}
    # Symmetric, with a scale for each output. Integer products want [inputs, outputs].
    scale = value.abs().amax(dim=1).clamp(min=1e-20) / 127
    rounded = (value / scale[:, None]).round_().to(torch.int8)
    return {name: rounded.T, name.removesuffix("weight") + "scale": scale}
