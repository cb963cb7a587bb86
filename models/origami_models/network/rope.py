"""Rotary position embedding, with element i paired with element i + size / 2."""

from typing import NamedTuple

import torch
from torch import Tensor

_BASE = 10_000.0


def frequencies(size: int, device: torch.device | None = None) -> Tensor:
    return 1.0 / _BASE ** (torch.arange(0, size, 2, device=device).float() / size)


class Rotation(NamedTuple):
    """The angles of some positions, [batch, tokens, size / 2]."""

    cos: Tensor
    sin: Tensor

    @staticmethod
    def at(positions: Tensor, size: int, precision: str = "fp32") -> "Rotation":
        rates = frequencies(size, positions.device)
        if precision == "bf16":
            rates = rates.bfloat16().float()
        angles = positions[..., None].float() * rates
        return Rotation(angles.cos(), angles.sin())

    def apply(self, x: Tensor) -> Tensor:
        """Rotates [batch, tokens, heads, size]."""
        cos, sin = self.cos[:, :, None], self.sin[:, :, None]
        a, b = x.chunk(2, dim=-1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)
