"""The feed-forward block, alone or as a mixture of experts that each token is routed through."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import StackConfig

# One expert alone would leave the router no gradient once its weight is renormalised.
ACTIVE_EXPERTS = 2


class Mlp(nn.Module):
    def __init__(self, stack: StackConfig) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(stack.width, stack.mlp, bias=False)
        self.up_proj = nn.Linear(stack.width, stack.mlp, bias=False)
        self.down_proj = nn.Linear(stack.mlp, stack.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = functional.gelu(self.gate_proj(x), approximate="tanh")
        return self.down_proj(gate * self.up_proj(x))


class Mixture(nn.Module):
    """There is no capacity limit, so a token's result never depends on the rest of the batch."""

    def __init__(self, stack: StackConfig, experts: int) -> None:
        super().__init__()
        self.router = nn.Linear(stack.width, experts, bias=False)
        nn.init.normal_(self.router.weight, std=0.02)
        self.experts = nn.ModuleList(Mlp(stack) for _ in range(experts))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the router's probabilities."""
        with torch.autocast(x.device.type, enabled=False):
            probabilities = functional.linear(x.float(), self.router.weight.float()).softmax(dim=-1)
        shares = probabilities * chosen(probabilities)
        shares = (shares / shares.sum(dim=-1, keepdim=True)).to(x.dtype)
        outputs = torch.stack([expert(x) for expert in self.experts], dim=-1)
        return (outputs * shares[..., None, :]).sum(dim=-1), probabilities


def chosen(probabilities: Tensor) -> Tensor:
    """1 for each token's likeliest experts, and 0 for the rest. Ties go to the lower index."""
    order = probabilities.argsort(dim=-1, descending=True, stable=True)
    return torch.zeros_like(probabilities).scatter(-1, order[..., :ACTIVE_EXPERTS], 1.0)


def imbalance(probabilities: Tensor) -> Tensor:
    """1 when a layer's experts are used evenly, and more as a few take over."""
    tokens = probabilities.flatten(0, -2)
    assignments = chosen(tokens).mean(dim=0) / ACTIVE_EXPERTS
    return tokens.shape[1] * (assignments * tokens.mean(dim=0)).sum()
