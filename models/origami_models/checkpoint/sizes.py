"""Reads a network's sizes from the shapes of its tensors."""

import math
from dataclasses import replace
from statistics import multimode

from ..errors import InputError
from ..network import (
    MemoryConfig,
    MixtureConfig,
    NetworkConfig,
    StackConfig,
    TouchConfig,
    VisionConfig,
)
from ..network.config import FINGERTIP_AXES
from .settings import Settings
from .weights import EMBEDDING, Weights


def read_config(weights: Weights, settings: Settings) -> NetworkConfig:
    """The network that the tensors describe. `Weights.account` then holds them all to it.

    Each size is the one that most tensors show, so that a misshapen tensor is the one blamed.
    """
    layers = max(weights.depth("prefix"), weights.depth("expert"))
    head_size = _commonest(weights.sizes(r"(prefix|expert).*[kv]_proj.weight", 0))
    gated = any(f"gate_out_proj.{part}" in weights for part in ("weight", "bias"))
    has_joint_token = "joints_proj.weight" in weights
    config = NetworkConfig(
        vision=read_vision(weights, settings.vision_heads),
        prefix=_stack(weights, "prefix", head_size),
        expert=_stack(weights, "expert", head_size),
        layers=layers,
        head_size=head_size,
        vocabulary=weights.shape(EMBEDDING, 2)[0],
        action_width=_commonest(
            weights.sizes(r"action_out_proj\..*", 0) + weights.sizes("action_in_proj.weight", -1)
        ),
        horizons=tuple(settings.horizons),
        gated=gated,
        joint_token=weights.shape("joints_proj.weight", 2)[1] if has_joint_token else 0,
        touch=_touch(weights) if "tactile.in_proj.weight" in weights else None,
        rope=settings.rope,
        flow_steps=settings.flow_steps,
    )
    if routers := weights.layers_with("mlp.router.weight"):
        experts = _commonest(weights.sizes(r".*router.weight", 0))
        config = replace(config, mixture=MixtureConfig(routers, experts))
    if memories := weights.layers_with("memory."):
        heads = _commonest(weights.sizes(r".*memory\.([wb][12]|norm_.*)", 0))
        config = replace(config, memory=MemoryConfig(memories, heads))
    return settings.extend(config)


def read_vision(weights: Weights, heads: int) -> VisionConfig:
    width = _commonest(weights.sizes(r"vision.*_proj.weight", 0))
    if width % heads:
        raise InputError(f"`vision_heads` is {heads}, which does not divide the width of {width}")
    patch = weights.shape("vision.patch_embedding.weight", 4)[-1]
    patches = weights.shape("vision.position_embedding.weight", 2)[0]
    return VisionConfig(
        width=width,
        layers=weights.depth("vision"),
        heads=heads,
        mlp=_commonest(
            weights.sizes(r"vision.*fc1\..*", 0) + weights.sizes(r"vision.*fc2.weight", -1)
        ),
        patch=patch,
        image_size=patch * round(math.sqrt(patches)),
    )


def _stack(weights: Weights, stack: str, head_size: int) -> StackConfig:
    queries = weights.sizes(rf"{stack}.*q_proj.weight", 0) + weights.sizes(
        rf"{stack}.*o_proj.weight", -1
    )
    hidden = weights.sizes(rf"{stack}.*(gate|up)_proj.weight", 0) + weights.sizes(
        rf"{stack}.*down_proj.weight", -1
    )
    width = _commonest(weights.sizes(rf"{stack}.*[qkv]_proj.weight", -1))
    return StackConfig(width, max(_commonest(queries) // head_size, 1), _commonest(hidden))


def _touch(weights: Weights) -> TouchConfig:
    hidden, features = weights.shape("tactile.in_proj.weight", 2)
    fingertips = weights.shape("tactile.finger_embed", 2)[0]
    return TouchConfig(fingertips, max(features // (2 * FINGERTIP_AXES), 1), hidden)


def _commonest(sizes: list[int]) -> int:
    # Where no tensor shows a size any will do, since accounting then names the missing ones.
    return max(multimode(sizes), default=1)
