"""The engine's three passes as ONNX graphs. Activations are [tokens, width] throughout."""

from collections.abc import Mapping

import onnx
import torch

from ..network import NetworkConfig, StackConfig
from ..network.config import NORM_EPSILON
from .builder import Builder
from .store import Stored


def build_graphs(
    dialect: type[Builder], config: NetworkConfig, cameras: int, index: Mapping[str, Stored]
) -> dict[str, onnx.ModelProto]:
    builders = {name: dialect(name, index) for name in ("vision", "prefix", "expert")}
    _vision(builders["vision"], config, cameras)
    _prefix(builders["prefix"], config, cameras)
    _expert(builders["expert"], config)
    return {name: builder.model() for name, builder in builders.items()}


def _vision(g: Builder, config: NetworkConfig, cameras: int) -> None:
    vision = config.vision
    side, patch, tokens = vision.image_size, vision.patch, vision.tokens
    head_size = vision.width // vision.heads

    def norm(x: str, name: str) -> str:
        affine = g.weight(f"{name}.weight"), g.weight(f"{name}.bias")
        return g.op("LayerNormalization", x, *affine, epsilon=NORM_EPSILON)

    def heads(x: str, name: str, order: list[int]) -> str:
        split = g.reshape(g.linear(x, name), cameras, tokens, vision.heads, head_size)
        return g.op("Transpose", split, perm=order)

    pixels = g.input("pixels", [cameras, side, side, 3])
    tiles = g.reshape(pixels, -1, patch, side // patch, patch * 3)
    patches = g.reshape(g.op("Transpose", tiles, perm=[0, 2, 1, 3]), -1, patch * patch * 3)
    x = g.reshape(g.linear(patches, "vision.patch"), cameras, tokens, vision.width)
    x = g.reshape(g.op("Add", x, g.weight("vision.position")), -1, vision.width)
    for layer in (f"vision.{index}" for index in range(vision.layers)):
        normed = norm(x, f"{layer}.norm1")
        queries = heads(normed, f"{layer}.q", [0, 2, 1, 3])
        keys = g.narrow(heads(normed, f"{layer}.k", [0, 2, 3, 1]))
        values = g.narrow(heads(normed, f"{layer}.v", [0, 2, 1, 3]))
        attended = g.op(
            "Transpose", _attend(g, queries, keys, values, head_size), perm=[0, 2, 1, 3]
        )
        x = g.op("Add", x, g.linear(g.reshape(attended, -1, vision.width), f"{layer}.out"))
        hidden = _gelu(g, g.linear(norm(x, f"{layer}.norm2"), f"{layer}.up"))
        x = g.op("Add", x, g.linear(hidden, f"{layer}.down"))
    pictures = g.linear(norm(x, "vision.norm"), "vision.projector")
    g.output("pictures", pictures, [cameras * tokens, config.prefix.width])


def _prefix(g: Builder, config: NetworkConfig, cameras: int) -> None:
    parts = [
        g.input("pictures", [cameras * config.vision.tokens, config.prefix.width]),
        g.op("Gather", g.weight("prefix.embedding"), g.input("tokens", ["prompt"], torch.int64)),
    ]
    if config.joint_token:
        parts.append(g.linear(g.input("joints", [1, config.joint_token]), "prefix.joints"))
    if config.touch:
        touch = g.input("touch", [config.touch.fingertips, config.touch.features])
        hidden = g.linear(touch, "prefix.touch.in")
        encoded = g.linear(g.op("Mul", hidden, g.op("Sigmoid", hidden)), "prefix.touch.out")
        parts.append(g.op("Add", encoded, g.weight("prefix.touch.fingertips")))
    x = g.op("Concat", *parts, axis=0)

    attention = _Attention(g, config.prefix, config.head_size, "prefix")
    for index in range(config.layers):
        layer = f"prefix.{index}"
        normed = g.rms_norm(x, g.weight(f"{layer}.norm1.weight"))
        key, value = attention.key_value(normed, layer)
        g.output(f"key.{index}", key, ["prefix", config.head_size], g.attention_type)
        g.output(f"value.{index}", value, ["prefix", config.head_size], g.attention_type)
        if index < config.layers - 1:
            x = g.op("Add", x, attention.attend(normed, layer, key, value))
            x = g.op("Add", x, _mlp(g, g.rms_norm(x, g.weight(f"{layer}.norm2.weight")), layer))


def _expert(g: Builder, config: NetworkConfig) -> None:
    chunk = g.input("x", [config.horizons[-1], config.action_width])
    x = g.op("Gather", g.linear(chunk, "expert.in"), g.input("steps", ["rows"], torch.int64))
    mask = g.narrow(g.input("mask", ["rows", 1, "keys"]))
    table = g.op("Gather", g.weight("expert.modulation"), g.input("flow_step", [1], torch.int64))
    # Scale, shift and gate for each norm, in the order that they are met.
    modulation = iter(g.split(g.reshape(table, -1), 3 * (2 * config.layers + 1)))

    def norm(x: str) -> tuple[str, str]:
        scaled = g.rms_norm(x, next(modulation))
        return g.op("Add", scaled, next(modulation)), next(modulation)

    def cached(name: str) -> str:
        return g.input(name, ["prefix", config.head_size], g.attention_type)

    attention = _Attention(g, config.expert, config.head_size, "rows")
    for index in range(config.layers):
        layer = f"expert.{index}"
        normed, gate = norm(x)
        key, value = attention.key_value(normed, layer)
        key = g.op("Concat", cached(f"key.{index}"), key, axis=0)
        value = g.op("Concat", cached(f"value.{index}"), value, axis=0)
        x = g.op("Add", x, g.op("Mul", attention.attend(normed, layer, key, value, mask), gate))
        normed, gate = norm(x)
        x = g.op("Add", x, g.op("Mul", _mlp(g, normed, layer), gate))
    g.output("output", g.linear(norm(x)[0], "expert.head"), ["rows", config.action_width + 1])


class _Attention:
    """With one key/value head, all heads of all tokens are queries of a single product."""

    def __init__(self, g: Builder, stack: StackConfig, head_size: int, tokens: str) -> None:
        self._g = g
        self._heads = stack.heads
        self._head_size = head_size
        self._positions = g.input("positions", [tokens], torch.int64)

    def key_value(self, x: str, layer: str) -> tuple[str, str]:
        g, size = self._g, self._head_size
        key = g.reshape(g.rotate(g.linear(x, f"{layer}.k"), self._positions, 1, size), -1, size)
        return g.narrow(key), g.narrow(g.linear(x, f"{layer}.v"))

    def attend(self, x: str, layer: str, key: str, value: str, mask: str | None = None) -> str:
        g, heads, size = self._g, self._heads, self._head_size
        queries = g.rotate(g.linear(x, f"{layer}.q"), self._positions, heads, size)
        attended = _attend(g, queries, g.op("Transpose", key, perm=[1, 0]), value, size, mask)
        return g.linear(g.reshape(attended, -1, heads * size), f"{layer}.out")


def _attend(
    g: Builder, queries: str, keys: str, values: str, head_size: int, mask: str | None = None
) -> str:
    """`keys` are transposed. They, `values` and `mask` are already narrow."""
    logits = g.op("MatMul", g.narrow(g.op("Mul", queries, g.constant(head_size**-0.5))), keys)
    weights = g.op("Softmax", g.op("Add", logits, mask) if mask else logits)
    return g.widen(g.op("MatMul", weights, values))


def _mlp(g: Builder, x: str, layer: str) -> str:
    hidden = g.op("Mul", _gelu(g, g.linear(x, f"{layer}.gate")), g.linear(x, f"{layer}.up"))
    return g.linear(hidden, f"{layer}.down")


def _gelu(g: Builder, x: str) -> str:
    return g.op("Gelu", x, approximate="tanh")
