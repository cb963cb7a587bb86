"""The tensors that engines load: the checkpoint's, with all constant work already done.

Every fold is exact, and none touches a large matrix, so a bf16 checkpoint is not rounded twice.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from ..checkpoint import Checkpoint
from ..checkpoint.weights import EMBEDDING, Weights
from ..network import NetworkConfig
from ..network.rope import frequencies

# Our names for a Gemma layer's matrices, and the checkpoint's.
_GEMMA_MATRICES = {
    "q": "self_attn.q_proj",
    "k": "self_attn.k_proj",
    "v": "self_attn.v_proj",
    "out": "self_attn.o_proj",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
}


class Folded(NamedTuple):
    name: str
    value: Tensor
    # Set for a large [outputs, inputs] matrix, which is stored at the bundle's precision: its
    # layer in the checkpoint. The rest stay fp32.
    source: str | None = None


class Reader(Protocol):
    def read(self, name: str, /) -> Tensor: ...


def fold(checkpoint: Checkpoint, vocabulary: list[int], positions: int) -> Iterator[Folded]:
    rotation = checkpoint.network.rotation(torch.arange(positions))
    yield Folded("rope.cos", rotation.cos)
    yield Folded("rope.sin", rotation.sin)
    yield from fold_tower(checkpoint.weights, checkpoint.network.config.vision.layers)
    yield from _copy(checkpoint.weights, "projector", "vision.projector")
    yield from _prefix(checkpoint, vocabulary)
    yield from _expert(checkpoint)


def fold_tower(weights: Reader, layers: int) -> Iterator[Folded]:
    read = weights.read
    # A patch is then one row of an ordinary product, in the order that its pixels arrive.
    kernel = read("vision.patch_embedding.weight").permute(0, 2, 3, 1).flatten(1)
    yield Folded("vision.patch.weight", kernel)
    table = read("vision.position_embedding.weight") + read("vision.patch_embedding.bias")
    yield Folded("vision.position", table)
    for layer in range(layers):
        ours, theirs = f"vision.{layer}", f"vision.layers.{layer}"
        attention = f"{theirs}.self_attn"
        yield from _copy(weights, f"{theirs}.layer_norm1", f"{ours}.norm1")
        yield from _copy(weights, f"{attention}.q_proj", f"{ours}.q", is_large=True)
        # K's bias moves all of a query's logits alike, and V's passes through a weighted mean.
        for kind in "kv":
            yield _large(weights, f"{attention}.{kind}_proj", f"{ours}.{kind}")
        yield (out := _large(weights, f"{attention}.out_proj", f"{ours}.out"))
        passed = out.value @ read(f"{attention}.v_proj.bias")
        yield Folded(f"{ours}.out.bias", read(f"{attention}.out_proj.bias") + passed)
        yield from _copy(weights, f"{theirs}.layer_norm2", f"{ours}.norm2")
        yield from _copy(weights, f"{theirs}.mlp.fc1", f"{ours}.up", is_large=True)
        yield from _copy(weights, f"{theirs}.mlp.fc2", f"{ours}.down", is_large=True)
    yield from _copy(weights, "vision.post_layernorm", "vision.norm")


def _prefix(checkpoint: Checkpoint, vocabulary: list[int]) -> Iterator[Folded]:
    weights, config = checkpoint.weights, checkpoint.network.config
    yield Folded("prefix.embedding", weights.read(EMBEDDING, vocabulary) * config.prefix.width**0.5)
    if config.joint_token:
        yield from _copy(weights, "joints_proj", "prefix.joints")
    if config.touch:
        yield from _copy(weights, "tactile.in_proj", "prefix.touch.in")
        yield from _copy(weights, "tactile.out_proj", "prefix.touch.out")
        yield Folded("prefix.touch.fingertips", weights.read("tactile.finger_embed"))
    for layer in range(config.layers):
        ours, theirs = f"prefix.{layer}", f"prefix.layers.{layer}"
        last = layer == config.layers - 1
        yield Folded(f"{ours}.norm1.weight", 1 + weights.read(f"{theirs}.input_layernorm.weight"))
        yield from _gemma_matrices(
            weights, theirs, ours, ["k", "v"] if last else [*_GEMMA_MATRICES]
        )
        if not last:
            scale = 1 + weights.read(f"{theirs}.post_attention_layernorm.weight")
            yield Folded(f"{ours}.norm2.weight", scale)


def _expert(checkpoint: Checkpoint) -> Iterator[Folded]:
    weights, network = checkpoint.weights, checkpoint.network
    norms = []
    yield from _copy(weights, "action_in_proj", "expert.in")
    for layer in range(network.config.layers):
        theirs = f"expert.layers.{layer}"
        yield from _expert_layer(weights, network.config, layer)
        norms += [f"{theirs}.input_layernorm", f"{theirs}.post_attention_layernorm"]

    # The flow times are fixed, so the adaptive norms are a table: [step, norm, 3, width].
    # A network trained with delays has one more entry, at time 0, for the steps that are given.
    clean = torch.zeros(1 if network.config.max_delay else 0)
    times = network.embed_time(torch.cat([network.flow_times(), clean]))
    dense = (
        functional.linear(times, weights.read(f"{n}.dense.weight"), weights.read(f"{n}.dense.bias"))
        for n in [*norms, "expert.norm"]
    )
    modulation = torch.stack(list(dense), dim=1).unflatten(-1, (3, -1))
    modulation[:, :, 0] += 1
    yield Folded("expert.modulation", modulation)

    if memory := network.config.memory:
        rates = frequencies(network.config.expert.width // memory.heads)
        yield Folded("expert.memory.frequencies", rates)

    # The gate's logit is one more column of the velocity head. Zero gives the plain average.
    for part in ("weight", "bias"):
        velocity = weights.read(f"action_out_proj.{part}")
        gate = weights.read(f"gate_out_proj.{part}") if network.config.gated else 0 * velocity[:1]
        yield Folded(f"expert.head.{part}", torch.cat([velocity, gate]))


def _expert_layer(weights: Weights, config: NetworkConfig, layer: int) -> Iterator[Folded]:
    ours, theirs = f"expert.{layer}", f"expert.layers.{layer}"
    yield from _gemma_matrices(weights, theirs, ours, ["q", "k", "v", "out"])
    if config.memory and layer in config.memory.layers:
        yield from _memory(weights, f"{theirs}.memory", f"{ours}.memory")
    blocks = [""]
    if config.mixture and layer in config.mixture.layers:
        yield Folded(f"{ours}.router.weight", weights.read(f"{theirs}.mlp.router.weight"))
        blocks = [f".experts.{expert}" for expert in range(config.mixture.experts)]
    for block in blocks:
        for kind in ("gate", "up", "down"):
            yield _large(weights, f"{theirs}.mlp{block}.{kind}_proj", f"{ours}{block}.{kind}")


def _memory(weights: Weights, theirs: str, ours: str) -> Iterator[Folded]:
    for matrix, name in {"wq": "q", "wk": "k", "wv": "v", "wo": "out"}.items():
        yield from _copy(weights, f"{theirs}.{matrix}", f"{ours}.{name}", is_large=True)
    for name in ("rate", "post_norm"):
        yield from _copy(weights, f"{theirs}.{name}", f"{ours}.{name}")
    for n in (1, 2):
        parts = weights.read(f"{theirs}.w{n}"), weights.read(f"{theirs}.b{n}")
        yield Folded(f"{ours}.start{n}", torch.cat(parts, dim=1))
    for part in ("weight", "bias"):
        yield Folded(f"{ours}.norm.{part}", weights.read(f"{theirs}.norm_{part}"))
    yield Folded(f"{ours}.gate", weights.read(f"{theirs}.alpha").tanh())


def _gemma_matrices(weights: Weights, theirs: str, ours: str, kinds: list[str]) -> Iterator[Folded]:
    for kind in kinds:
        yield _large(weights, f"{theirs}.{_GEMMA_MATRICES[kind]}", f"{ours}.{kind}")


def _large(weights: Reader, theirs: str, ours: str) -> Folded:
    return Folded(f"{ours}.weight", weights.read(f"{theirs}.weight"), theirs)


def _copy(weights: Reader, theirs: str, ours: str, is_large: bool = False) -> Iterator[Folded]:
    yield Folded(f"{ours}.weight", weights.read(f"{theirs}.weight"), theirs if is_large else None)
    yield Folded(f"{ours}.bias", weights.read(f"{theirs}.bias"))
