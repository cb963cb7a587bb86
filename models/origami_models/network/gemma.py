"""The two Gemma stacks: the prefix, and the action expert that reads its keys and values."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import NORM_EPSILON, NetworkConfig, StackConfig

ROPE_BASE = 10_000.0


class KeyValue(NamedTuple):
    """One layer's single key/value head, [batch, tokens, head size]. Keys are already rotated."""

    key: Tensor
    value: Tensor


class Rotation(NamedTuple):
    """RoPE's angles for some positions, [..., head size / 2]."""

    cos: Tensor
    sin: Tensor

    @staticmethod
    def at(positions: Tensor, config: NetworkConfig) -> "Rotation":
        pairs = torch.arange(0, config.head_size, 2, device=positions.device)
        frequencies = 1.0 / ROPE_BASE ** (pairs.float() / config.head_size)
        if config.rope == "bf16":
            frequencies = frequencies.bfloat16().float()
        angles = positions[..., None].float() * frequencies
        return Rotation(angles.cos(), angles.sin())

    def apply(self, x: Tensor) -> Tensor:
        """Rotates [batch, tokens, heads, head size]."""
        cos, sin = self.cos[:, :, None], self.sin[:, :, None]
        a, b = x.chunk(2, dim=-1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)


class Prefix(nn.Module):
    """Reads images, text and senses in both directions. Only its keys and values are ever used."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocabulary, config.prefix.width)
        nn.init.normal_(self.embed_tokens.weight, std=config.prefix.width**-0.5)
        self.layers = nn.ModuleList(
            _PrefixLayer(config, last=index == config.layers - 1) for index in range(config.layers)
        )

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embed_tokens(tokens) * self.embed_tokens.embedding_dim**0.5

    def forward(self, x: Tensor, rotation: Rotation, visible: Tensor | None) -> list[KeyValue]:
        cache = []
        for layer in self.layers:
            x, key_value = layer(x, rotation, visible)
            cache.append(key_value)
        return cache


class Expert(nn.Module):
    """Turns action rows into features. Flow time enters through every norm."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_ExpertLayer(config) for _ in range(config.layers))
        self.norm = _AdaptiveNorm(config.expert.width)

    def forward(
        self, x: Tensor, time: Tensor, rotation: Rotation, cache: list[KeyValue], visible: Tensor
    ) -> Tensor:
        for layer, prefix in zip(self.layers, cache, strict=True):
            x = layer(x, time, rotation, prefix, visible)
        return self.norm(x, time)[0]


class _PrefixLayer(nn.Module):
    def __init__(self, config: NetworkConfig, last: bool) -> None:
        super().__init__()
        self.last = last
        self.input_layernorm = _Norm(config.prefix.width)
        # Nothing reads the last layer's output, so it ends at its keys and values.
        self.self_attn = _Attention(config.prefix, config.head_size, attends=not last)
        if not last:
            self.post_attention_layernorm = _Norm(config.prefix.width)
            self.mlp = _Mlp(config.prefix)

    def forward(
        self, x: Tensor, rotation: Rotation, visible: Tensor | None
    ) -> tuple[Tensor, KeyValue]:
        normed = self.input_layernorm(x)
        key_value = self.self_attn.key_value(normed, rotation)
        if not self.last:
            x = x + self.self_attn(normed, rotation, key_value, visible)
            x = x + self.mlp(self.post_attention_layernorm(x))
        return x, key_value


class _ExpertLayer(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.input_layernorm = _AdaptiveNorm(config.expert.width)
        self.self_attn = _Attention(config.expert, config.head_size, attends=True)
        self.post_attention_layernorm = _AdaptiveNorm(config.expert.width)
        self.mlp = _Mlp(config.expert)

    def forward(
        self, x: Tensor, time: Tensor, rotation: Rotation, prefix: KeyValue, visible: Tensor
    ) -> Tensor:
        normed, gate = self.input_layernorm(x, time)
        own = self.self_attn.key_value(normed, rotation)
        both = KeyValue(*(torch.cat(parts, dim=1) for parts in zip(prefix, own, strict=True)))
        x = x + gate * self.self_attn(normed, rotation, both, visible)
        normed, gate = self.post_attention_layernorm(x, time)
        return x + gate * self.mlp(normed)


class _Attention(nn.Module):
    def __init__(self, stack: StackConfig, head_size: int, attends: bool) -> None:
        super().__init__()
        self.heads = stack.heads
        self.k_proj = nn.Linear(stack.width, head_size, bias=False)
        self.v_proj = nn.Linear(stack.width, head_size, bias=False)
        if attends:
            self.q_proj = nn.Linear(stack.width, stack.heads * head_size, bias=False)
            self.o_proj = nn.Linear(stack.heads * head_size, stack.width, bias=False)

    def key_value(self, x: Tensor, rotation: Rotation) -> KeyValue:
        return KeyValue(rotation.apply(self.k_proj(x)[:, :, None])[:, :, 0], self.v_proj(x))

    def forward(
        self, x: Tensor, rotation: Rotation, memory: KeyValue, visible: Tensor | None
    ) -> Tensor:
        """`visible` is [batch, 1, queries or 1, keys]."""
        q = rotation.apply(self.q_proj(x).unflatten(-1, (self.heads, -1))).transpose(1, 2)
        key, value = (part[:, None].expand(-1, self.heads, -1, -1) for part in memory)
        attended = functional.scaled_dot_product_attention(q, key, value, attn_mask=visible)
        return self.o_proj(attended.transpose(1, 2).flatten(2))


class _Mlp(nn.Module):
    def __init__(self, stack: StackConfig) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(stack.width, stack.mlp, bias=False)
        self.up_proj = nn.Linear(stack.width, stack.mlp, bias=False)
        self.down_proj = nn.Linear(stack.mlp, stack.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = functional.gelu(self.gate_proj(x), approximate="tanh")
        return self.down_proj(gate * self.up_proj(x))


class _Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return (_unit_rms(x) * (1 + self.weight.float())).to(x.dtype)


class _AdaptiveNorm(nn.Module):
    """Returns the normed input, and the gate of the branch that follows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, 3 * width)
        nn.init.zeros_(self.dense.weight)
        nn.init.zeros_(self.dense.bias)

    def forward(self, x: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift, gate = self.dense(time).chunk(3, dim=-1)
        return (_unit_rms(x) * (1 + scale.float()) + shift).to(x.dtype), gate


def _unit_rms(x: Tensor) -> Tensor:
    return functional.rms_norm(x.float(), x.shape[-1:], eps=NORM_EPSILON)
