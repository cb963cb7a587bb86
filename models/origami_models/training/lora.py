"""Low-rank adapters on the matrices of the two Gemma stacks."""

import re
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..network import Network

_ADAPTED = re.compile(r"(prefix|expert)\.layers\.\d+\.(self_attn|mlp)\..*_proj")


class Adapted(nn.Module):
    """A linear layer without bias, whose matrix is `weight + lora_up @ lora_down`."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        self.weight = weight
        self.lora_down = nn.Parameter(weight.new_empty(rank, weight.shape[1]))
        self.lora_up = nn.Parameter(weight.new_empty(weight.shape[0], rank))

    def forward(self, x: Tensor) -> Tensor:
        change = functional.linear(functional.linear(x, self.lora_down), self.lora_up)
        return functional.linear(x, self.weight) + change


def add_adapters(network: Network, rank: int) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear) and _ADAPTED.fullmatch(name):
            network.set_submodule(name, Adapted(module.weight, rank))


def initial_value(name: str, shape: torch.Size) -> Tensor:
    """An adapter starts as no change."""
    return torch.zeros(shape) if name.endswith("lora_up") else torch.randn(shape) / shape[1] ** 0.5


def merged(network: Network, whole: Callable[[Tensor], Tensor]) -> Iterator[tuple[str, Tensor]]:
    """The tensors of the same network without adapters. `whole` gathers a sharded one."""
    for name, parameter in network.named_parameters():
        path, _, leaf = name.rpartition(".")
        module = network.get_submodule(path)
        if not isinstance(module, Adapted):
            yield name, whole(parameter)
        elif leaf == "weight":
            yield name, whole(parameter) + whole(module.lora_up) @ whole(module.lora_down)
