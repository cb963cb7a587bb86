"""Mixture of Horizons: several chunk lengths, packed as rows of one pass and mixed by a gate."""

from typing import NamedTuple

import torch
from torch import Tensor

BALANCE_WEIGHT = 0.001
ROUTING_WEIGHT = 0.01


class Loss(NamedTuple):
    individual: Tensor
    mixture: Tensor
    balance: Tensor
    # How unevenly the mixtures use their experts.
    routing: Tensor

    @property
    def total(self) -> Tensor:
        penalties = BALANCE_WEIGHT * self.balance + ROUTING_WEIGHT * self.routing
        return self.individual + self.mixture + penalties


class Horizons:
    """The packed layout: the shortest horizon's steps, then the next one's, and so on."""

    def __init__(self, lengths: tuple[int, ...], device: torch.device) -> None:
        self.lengths = lengths
        self.step = torch.cat([torch.arange(length, device=device) for length in lengths])
        self.branch = torch.cat(
            [torch.full((length,), index, device=device) for index, length in enumerate(lengths)]
        )

    def same_branch(self) -> Tensor:
        """[rows, rows]: a row attends only within its own horizon."""
        return self.branch[:, None] == self.branch[None, :]

    def unpack(self, rows: Tensor, fill: float = 0.0) -> Tensor:
        """[batch, rows, ...] to [batch, horizons, steps, ...], filled past each horizon's end."""
        shape = (len(rows), len(self.lengths), self.lengths[-1], *rows.shape[2:])
        padded = rows.new_full(shape, fill)
        padded[:, self.branch, self.step] = rows
        return padded

    def gates(self, logits: Tensor) -> Tensor:
        """[batch, horizons, steps]: at each step, the shares of the horizons that reach it."""
        return self.unpack(logits.float(), -torch.inf).softmax(dim=1)

    def fuse(self, velocities: Tensor, gates: Tensor) -> Tensor:
        return (self.unpack(velocities) * gates[..., None]).sum(dim=1)

    def loss(self, velocities: Tensor, logits: Tensor, target: Tensor, counted: Tensor) -> Loss:
        """`counted` is [batch, steps]: 0 for the steps that were given clean, and otherwise 1."""
        gates = self.gates(logits)
        errors = self.unpack((velocities - target[:, self.step]).square().mean(dim=2))
        individual = torch.stack(
            [
                _mean(errors[:, i, :length], counted[:, :length])
                for i, length in enumerate(self.lengths)
            ]
        ).sum()
        mixture = _mean((self.fuse(velocities, gates) - target).square().mean(dim=2), counted)
        return Loss(individual, mixture, self._imbalance(gates, counted), gates.new_zeros(()))

    def _imbalance(self, gates: Tensor, counted: Tensor) -> Tensor:
        """Squared coefficient of variation of the gate's use, between each two horizons' ends."""
        edges = (0, *self.lengths)
        scores = []
        for first in range(len(self.lengths) - 1):
            segment = slice(edges[first], edges[first + 1])
            use = _mean(gates[:, first:, segment].transpose(0, 1), counted[:, segment])
            scores.append(use.var() / (use.mean().square() + 1e-10))
        return torch.stack(scores).mean() if scores else gates.new_zeros(())


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    """Over the last two dimensions; 0 where nothing counts."""
    return (values * counted).sum(dim=(-2, -1)) / counted.sum().clamp(min=1)
