"""Gated test-time-training memory: a small network per head that learns as an episode goes on.

For each chunk it takes one gradient step towards mapping the chunk's keys to its values, and is
then read with the chunk's queries. The gradient has a closed form, so engines need no autodiff.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import NORM_EPSILON
from .horizons import Horizons
from .rope import Rotation

BASE_RATE = 0.1
INNER_EPSILON = 1e-8
EXPANSION = 4


class FastWeights(NamedTuple):
    """One layer's memory, [episodes, heads, ...], always in fp32."""

    w1: Tensor
    b1: Tensor
    w2: Tensor
    b2: Tensor


class Memory(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        size = width // heads
        self.heads = heads
        self.wq, self.wk, self.wv, self.wo = (nn.Linear(width, width) for _ in range(4))
        self.rate = nn.Linear(width, heads)
        self.w1 = nn.Parameter(0.02 * torch.randn(heads, size, EXPANSION * size))
        self.b1 = nn.Parameter(torch.zeros(heads, 1, EXPANSION * size))
        self.w2 = nn.Parameter(0.02 * torch.randn(heads, EXPANSION * size, size))
        self.b2 = nn.Parameter(torch.zeros(heads, 1, size))
        self.norm_weight = nn.Parameter(torch.ones(heads, 1, size))
        self.norm_bias = nn.Parameter(torch.zeros(heads, 1, size))
        self.post_norm = nn.LayerNorm(width, eps=NORM_EPSILON)
        self.alpha = nn.Parameter(torch.full((width,), 0.001))

    def forward(
        self, x: Tensor, horizons: Horizons, chunks: Tensor, state: FastWeights | None
    ) -> tuple[Tensor, FastWeights]:
        """What to add to `x`, and the memory after it. A state of None is an episode's start.

        `chunks` is [episodes, length]: each chunk's index in its episode. `x` is those chunks,
        flattened. Every horizon learns from its own rows alone, and the longest one's step is kept.
        """
        episodes, length = chunks.shape
        normed = functional.rms_norm(x.float(), x.shape[-1:], eps=NORM_EPSILON).to(x.dtype)
        q, k, v = (
            w(normed).float().unflatten(-1, (self.heads, -1)) for w in (self.wq, self.wk, self.wv)
        )
        rotation = Rotation.at(chunks.reshape(-1, 1), q.shape[-1])
        q, k = (rotation.apply(functional.normalize(part, dim=-1)) for part in (q, k))
        rate = BASE_RATE * self.rate(normed).float().sigmoid()[..., None] / q.shape[-1]
        # [episodes, length, heads, rows, size]
        parts = [part.transpose(1, 2).unflatten(0, (episodes, length)) for part in (q, k, v, rate)]
        if state is None:
            start = (self.w1, self.b1, self.w2, self.b2)
            state = FastWeights(*(value.float().expand(episodes, -1, -1, -1) for value in start))

        reads = []
        with torch.autocast(x.device.type, enabled=False):
            for index in range(length):
                before, branches = state, []
                split = (part[:, index].split(list(horizons.lengths), dim=2) for part in parts)
                for queries, keys, values, rates in zip(*split, strict=True):
                    state = self.learn(before, keys, values, rates / keys.shape[2])
                    branches.append(self.recall(state, queries))
                reads.append(torch.cat(branches, dim=2))
        read = torch.stack(reads, dim=1).flatten(0, 1).transpose(1, 2).flatten(2).to(x.dtype)
        return self.alpha.tanh() * self.wo(self.post_norm(read)), state

    def recall(self, state: FastWeights, u: Tensor) -> Tensor:
        hidden = functional.gelu(u @ state.w1 + state.b1, approximate="tanh")
        unit, _ = _standardize(hidden @ state.w2 + state.b2)
        return u + unit * self.norm_weight + self.norm_bias

    def learn(self, state: FastWeights, keys: Tensor, values: Tensor, rates: Tensor) -> FastWeights:
        """One step down the sum of `rates * |recall(keys) - values|² / 2`."""
        z1 = keys @ state.w1 + state.b1
        hidden = functional.gelu(z1, approximate="tanh")
        unit, spread = _standardize(hidden @ state.w2 + state.b2)
        c = self.norm_weight * (keys + unit * self.norm_weight + self.norm_bias - values)
        along = unit * (c * unit).mean(dim=-1, keepdim=True)
        g2 = rates * (c - c.mean(dim=-1, keepdim=True) - along) / spread
        g1 = (g2 @ state.w2.mT) * _gelu_slope(z1)
        return FastWeights(
            state.w1 - keys.mT @ g1,
            state.b1 - g1.sum(dim=-2, keepdim=True),
            state.w2 - hidden.mT @ g2,
            state.b2 - g2.sum(dim=-2, keepdim=True),
        )


GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715


def _gelu_slope(z: Tensor) -> Tensor:
    t = (GELU_SCALE * (z + GELU_CUBIC * z**3)).tanh()
    return 0.5 * (1 + t) + 0.5 * z * (1 - t * t) * GELU_SCALE * (1 + 3 * GELU_CUBIC * z * z)


def _standardize(z: Tensor) -> tuple[Tensor, Tensor]:
    centred = z - z.mean(dim=-1, keepdim=True)
    spread = (centred.square().mean(dim=-1, keepdim=True) + INNER_EPSILON).sqrt()
    return centred / spread, spread
