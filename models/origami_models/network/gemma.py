"""The Gemma prefix, and the attention that it shares with the action expert."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import NORM_EPSILON, NetworkConfig, StackConfig
from .mixture import Mlp
from .rope import Rotation


class KeyValue(NamedTuple):
    """One layer's single key/value head, [batch, tokens, head size]. Keys are already rotated."""

    key: Tensor
    value: Tensor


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


class _PrefixLayer(nn.Module):
    def __init__(self, config: NetworkConfig, last: bool) -> None:
        super().__init__()
        self.last = last
        self.input_layernorm = _Norm(config.prefix.width)
        # Nothing reads the last layer's output, so it ends at its keys and values.
        self.self_attn = Attention(config.prefix, config.head_size, attends=not last)
        if not last:
            self.post_attention_layernorm = _Norm(config.prefix.width)
            self.mlp = Mlp(config.prefix)

    def forward(
        self, x: Tensor, rotation: Rotation, visible: Tensor | None
    ) -> tuple[Tensor, KeyValue]:
        normed = self.input_layernorm(x)
        key_value = self.self_attn.key_value(normed, rotation)
        if not self.last:
            x = x + self.self_attn(normed, rotation, key_value, visible)
            x = x + self.mlp(self.post_attention_layernorm(x))
        return x, key_value


class Attention(nn.Module):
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


class _Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return (unit_rms(x) * (1 + self.weight.float())).to(x.dtype)


def unit_rms(x: Tensor) -> Tensor:
    return functional.rms_norm(x.float(), x.shape[-1:], eps=NORM_EPSILON)
