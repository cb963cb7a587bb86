"""The action expert: a Gemma stack that reads the prefix's keys and values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .config import NetworkConfig
from .gemma import Attention, KeyValue, unit_rms
from .horizons import Horizons
from .memory import FastWeights, Memory
from .mixture import Mixture, Mlp
from .rope import Rotation


@dataclass(frozen=True)
class Context:
    """What every expert pass over one observation shares."""

    cache: list[KeyValue]
    horizons: Horizons
    rotation: Rotation
    # [batch, 1, rows, prefix + rows]
    visible: Tensor
    # In place of `visible`, for the layers that coherence guidance perturbs.
    perturbed: Mapping[int, Tensor] = field(default_factory=dict)


class Recall(NamedTuple):
    """An episode's memory before some of its chunks."""

    # The index of the first of those chunks.
    chunk: int = 0
    # By layer. Empty at an episode's start.
    layers: Mapping[int, FastWeights] = {}
    # Consecutive entries of the batch that are one episode's chunks, in order.
    length: int = 1

    def detach(self) -> "Recall":
        cut = {i: FastWeights(*(w.detach() for w in fast)) for i, fast in self.layers.items()}
        return self._replace(layers=cut)


class Trace:
    """What a pass leaves behind, besides its features.

    It is no dataclass, because FSDP2 would then hand each layer a copy to write into.
    """

    def __init__(self) -> None:
        # Each mixture's probabilities, [batch, rows, experts].
        self.routing: list[Tensor] = []
        self.memory: dict[int, FastWeights] = {}

    def after(self, before: Recall) -> Recall:
        return Recall(before.chunk + before.length, self.memory, before.length)


class Expert(nn.Module):
    """Turns action rows into features. Flow time enters through every norm."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(config, index) for index in range(config.layers))
        self.norm = _AdaptiveNorm(config.expert.width)

    def forward(
        self, x: Tensor, time: Tensor, context: Context, recall: Recall, trace: Trace
    ) -> Tensor:
        for layer in self.layers:
            x = layer(x, time, context, recall, trace)
        return self.norm(x, time)[0]


class _Layer(nn.Module):
    def __init__(self, config: NetworkConfig, index: int) -> None:
        super().__init__()
        self.index = index
        stack, mixture, memory = config.expert, config.mixture, config.memory
        self.input_layernorm = _AdaptiveNorm(stack.width)
        self.self_attn = Attention(stack, config.head_size, attends=True)
        self.memory = (
            Memory(stack.width, memory.heads) if memory and index in memory.layers else None
        )
        self.post_attention_layernorm = _AdaptiveNorm(stack.width)
        self.mlp = (
            Mixture(stack, mixture.experts) if mixture and index in mixture.layers else Mlp(stack)
        )

    def forward(
        self, x: Tensor, time: Tensor, context: Context, recall: Recall, trace: Trace
    ) -> Tensor:
        normed, gate = self.input_layernorm(x, time)
        own, prefix = self.self_attn.key_value(normed, context.rotation), context.cache[self.index]
        both = KeyValue(*(torch.cat(parts, dim=1) for parts in zip(prefix, own, strict=True)))
        visible = context.perturbed.get(self.index, context.visible)
        x = x + gate * self.self_attn(normed, context.rotation, both, visible)

        if self.memory:
            chunks = recall.chunk + torch.arange(recall.length, device=x.device)
            chunks = chunks.expand(len(x) // recall.length, -1)
            state = recall.layers.get(self.index)
            recalled, trace.memory[self.index] = self.memory(x, context.horizons, chunks, state)
            x = x + recalled

        normed, gate = self.post_attention_layernorm(x, time)
        if isinstance(self.mlp, Mlp):
            return x + gate * self.mlp(normed)
        mixed, probabilities = self.mlp(normed)
        trace.routing.append(probabilities)
        return x + gate * mixed


class _AdaptiveNorm(nn.Module):
    """Returns the normed input, and the gate of the branch that follows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, 3 * width)
        nn.init.zeros_(self.dense.weight)
        nn.init.zeros_(self.dense.bias)

    def forward(self, x: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift, gate = self.dense(time).chunk(3, dim=-1)
        return (unit_rms(x) * (1 + scale.float()) + shift).to(x.dtype), gate
