"""The engine's three passes as ONNX graphs."""

from collections.abc import Mapping

import onnx
import torch

from ..network import NetworkConfig, VisionConfig
from .builder import Builder
from .expert_graph import expert_graph
from .store import Stored
from .transformer import Attention, gelu, layer_norm, mlp


def build_graphs(
    dialect: type[Builder], config: NetworkConfig, pictures: int, index: Mapping[str, Stored]
) -> dict[str, onnx.ModelProto]:
    builders = {name: dialect(name, index) for name in ("vision", "prefix", "expert")}
    _vision(builders["vision"], config, pictures)
    _prefix(builders["prefix"], config, pictures)
    expert_graph(builders["expert"], config)
    return {name: builder.model() for name, builder in builders.items()}


def tower(g: Builder, pixels: str, vision: VisionConfig, pictures: int, root: str) -> str:
    """[pictures * tokens, width], from the tensors whose names start with `root`."""
    side, patch, tokens = vision.image_size, vision.patch, vision.tokens
    head_size = vision.width // vision.heads

    def heads(x: str, name: str, order: list[int]) -> str:
        split = g.reshape(g.linear(x, name), pictures, tokens, vision.heads, head_size)
        return g.op("Transpose", split, perm=order)

    tiles = g.reshape(pixels, -1, patch, side // patch, patch * 3)
    patches = g.reshape(g.op("Transpose", tiles, perm=[0, 2, 1, 3]), -1, patch * patch * 3)
    x = g.reshape(g.linear(patches, f"{root}.patch"), pictures, tokens, vision.width)
    x = g.reshape(g.op("Add", x, g.weight(f"{root}.position")), -1, vision.width)
    for layer in (f"{root}.{index}" for index in range(vision.layers)):
        normed = layer_norm(g, x, f"{layer}.norm1")
        queries = heads(normed, f"{layer}.q", [0, 2, 1, 3])
        keys = g.narrow(heads(normed, f"{layer}.k", [0, 2, 3, 1]))
        values = g.narrow(heads(normed, f"{layer}.v", [0, 2, 1, 3]))
        attended = g.op("Transpose", g.attend(queries, keys, values, head_size), perm=[0, 2, 1, 3])
        x = g.op("Add", x, g.linear(g.reshape(attended, -1, vision.width), f"{layer}.out"))
        hidden = gelu(g, g.linear(layer_norm(g, x, f"{layer}.norm2"), f"{layer}.up"))
        x = g.op("Add", x, g.linear(hidden, f"{layer}.down"))
    return layer_norm(g, x, f"{root}.norm")


def _vision(g: Builder, config: NetworkConfig, pictures: int) -> None:
    vision = config.vision
    pixels = g.input("pixels", [pictures, vision.image_size, vision.image_size, 3])
    projected = g.linear(tower(g, pixels, vision, pictures, "vision"), "vision.projector")
    g.output("pictures", projected, [pictures * vision.tokens, config.prefix.width])


def _prefix(g: Builder, config: NetworkConfig, pictures: int) -> None:
    parts = [
        g.input("pictures", [pictures * config.vision.tokens, config.prefix.width]),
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

    attention = Attention(
        g, config.prefix, config.head_size, g.input("positions", ["prefix"], torch.int64)
    )
    for index in range(config.layers):
        layer = f"prefix.{index}"
        normed = g.rms_norm(x, g.weight(f"{layer}.norm1.weight"))
        key, value = attention.key_value(normed, layer)
        g.output(f"key.{index}", key, ["prefix", config.head_size], g.attention_type)
        g.output(f"value.{index}", value, ["prefix", config.head_size], g.attention_type)
        if index < config.layers - 1:
            x = g.op("Add", x, attention.attend(normed, layer, key, value))
            x = g.op("Add", x, mlp(g, g.rms_norm(x, g.weight(f"{layer}.norm2.weight")), layer))
