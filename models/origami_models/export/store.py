"""Writes folded tensors at a bundle's precision, a shard at a time."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor

from ..checkpoint.weights import tensor_spans
from .fold import Folded
from .options import Precision
from .quantize import Scales

# Bounds the export's memory, and lets the runtime hash on every core.
_SHARD_BYTES = 512 << 20


class Stored(NamedTuple):
    file: str
    span: range
    dtype: torch.dtype
    shape: tuple[int, ...]


def store(
    tensors: Iterable[Folded], precision: Precision, plan: Mapping[str, Scales | None], folder: Path
) -> dict[str, Stored]:
    index = {}
    encoded = (_encode(tensor, precision, plan) for tensor in tensors)
    for number, shard in enumerate(_shards(encoded)):
        path = folder / f"weights-{number:02}.safetensors"
        save_file(shard, path)
        for name, span in tensor_spans(path).items():
            index[name] = Stored(path.name, span, shard[name].dtype, tuple(shard[name].shape))
        shard.clear()
    return index


def _shards(parts: Iterable[dict[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    shard: dict[str, Tensor] = {}
    size = 0
    for part in parts:
        if size > _SHARD_BYTES:
            yield shard
            shard, size = {}, 0
        size += sum(value.nbytes for value in part.values())
        shard |= {name: value.contiguous() for name, value in part.items()}
    yield shard


def _encode(
    tensor: Folded, precision: Precision, plan: Mapping[str, Scales | None]
) -> dict[str, Tensor]:
    name, value, source = tensor
    if source is None or precision == "fp32":
        return {name: value}
    if (scales := plan.get(source)) is None:
        return {name: value.bfloat16()}
    stored, scale = scales.encode(value)
    layer = name.removesuffix(".weight")
    return {
        # Integer products want [inputs, outputs].
        name: stored.T if precision == "int8" else stored,
        f"{layer}.scale": scale.clone(),
        f"{layer}.input_scale": scales.input.clone(),
    }
