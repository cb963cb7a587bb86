"""Turns the arrays of openpi's JAX model into our tensors.

JAX stacks a stack's layers on the first axis, and its kernels have their inputs first.
"""

import re
from collections.abc import Callable, Iterator

from torch import Tensor

from ..errors import InputError

type _Reshape = Callable[[Tensor], Tensor]

_LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias"}
_BLOCK = "img/Transformer/encoderblock/"
_ATTENTION = _BLOCK + "MultiHeadDotProductAttention_0/"
# Modules whose arrays are a `kernel`, `scale` or `bias`. `#` stands for the layer.
_MODULES = {
    "img/embedding": "vision.patch_embedding",
    _BLOCK + "LayerNorm_0": "vision.layers.#.layer_norm1",
    _BLOCK + "LayerNorm_1": "vision.layers.#.layer_norm2",
    _ATTENTION + "query": "vision.layers.#.self_attn.q_proj",
    _ATTENTION + "key": "vision.layers.#.self_attn.k_proj",
    _ATTENTION + "value": "vision.layers.#.self_attn.v_proj",
    _ATTENTION + "out": "vision.layers.#.self_attn.out_proj",
    _BLOCK + "MlpBlock_0/Dense_0": "vision.layers.#.mlp.fc1",
    _BLOCK + "MlpBlock_0/Dense_1": "vision.layers.#.mlp.fc2",
    "img/Transformer/encoder_norm": "vision.post_layernorm",
    "img/head": "projector",
    "llm/layers/pre_attention_norm": "prefix.layers.#.input_layernorm",
    "llm/layers/pre_ffw_norm": "prefix.layers.#.post_attention_layernorm",
    "llm/final_norm": "prefix.norm",
    "llm/layers/pre_attention_norm_1/Dense_0": "expert.layers.#.input_layernorm.dense",
    "llm/layers/pre_ffw_norm_1/Dense_0": "expert.layers.#.post_attention_layernorm.dense",
    "llm/final_norm_1/Dense_0": "expert.norm.dense",
} | {
    name: name
    for name in (
        "action_in_proj",
        "action_out_proj",
        "gate_out_proj",
        "time_mlp_in",
        "time_mlp_out",
    )
}
_TABLES = {
    "img/pos_embedding": "vision.position_embedding.weight",
    "llm/embedder/input_embedding": "prefix.embed_tokens.weight",
}
# Each of Gemma's arrays, and the matrices in one layer of it. `@` is `_1` in the expert.
_GEMMA: dict[str, dict[str, _Reshape]] = {
    "attn/q_einsum@/w": {"self_attn.q_proj": lambda w: w.mT.flatten(0, 1)},
    "attn/kv_einsum@/w": {
        "self_attn.k_proj": lambda w: w[0].mT.flatten(0, 1),
        "self_attn.v_proj": lambda w: w[1].mT.flatten(0, 1),
    },
    "attn/attn_vec_einsum@/w": {"self_attn.o_proj": lambda w: w.flatten(0, 1).mT},
    "mlp@/gating_einsum": {"mlp.gate_proj": lambda w: w[0].mT, "mlp.up_proj": lambda w: w[1].mT},
    "mlp@/linear": {"mlp.down_proj": lambda w: w.mT},
}


def translate(path: str, array: Tensor) -> Iterator[tuple[str, Tensor]]:
    for name, reshape in _targets(path).items():
        if "#" not in name:
            yield name, reshape(array)
        else:
            yield from ((name.replace("#", str(i)), reshape(it)) for i, it in enumerate(array))


def adapter_paths(path: str) -> list[str]:
    """Where an array's two LoRA factors would be."""
    stem = path.removesuffix("w") if path.endswith("/w") else f"{path}_"
    return [f"{stem}lora_a", f"{stem}lora_b"]


def merge_adapter(path: str, array: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """With a scale of 1, as in all of openpi's LoRA variants, whose alpha is their rank."""
    if "attn_vec_einsum" in path:
        # openpi sums over the heads between the two products, so every head meets every factor.
        up = up.sum(dim=1, keepdim=True)
    return array + down @ up


def _targets(path: str) -> dict[str, _Reshape]:
    short = path.removeprefix("PaliGemma/")
    module, _, leaf = short.rpartition("/")
    if short in _TABLES:
        return {_TABLES[short]: lambda table: table.flatten(0, -2)}
    if module in _MODULES and leaf in _LEAVES:
        name = f"{_MODULES[module]}.{_LEAVES[leaf]}"
        if leaf != "kernel":
            return {name: Tensor.flatten}
        if module == "img/embedding":
            return {name: lambda w: w.permute(3, 2, 0, 1)}
        return {name: lambda w: (w.flatten(0, -2) if module.endswith("/out") else w.flatten(1)).mT}
    for stack, suffix in (("prefix", ""), ("expert", "_1")):
        for pattern, matrices in _GEMMA.items():
            if short == "llm/layers/" + pattern.replace("@", suffix):
                return {f"{stack}.layers.#.{name}.weight": it for name, it in matrices.items()}
    hint = " (it is π0's)" if re.match("state_proj|action_time_mlp", short) else ""
    raise InputError(f"array `{path}` is not part of π0.5{hint}, and would be lost")
