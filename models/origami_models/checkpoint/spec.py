"""Resolves a checkpoint's settings into the contract that the runtime serves it by."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import origami_bindings

from ..errors import InputError
from ..network import NetworkConfig
from ..network.config import FINGERTIP_AXES
from .prompts import TokenTable
from .scaling import Scaling
from .settings import Settings

_OPENPI_PROMPT_LIMIT = 200


def digits_in_prompt(settings: Settings, config: NetworkConfig) -> bool:
    return bool(settings.state) and not config.joint_token


def picture_count(spec: Mapping[str, Any]) -> int:
    return len(spec["cameras"]) * spec["history"]["image_frames"]


def resolve(
    settings: Settings, config: NetworkConfig, state: Scaling, actions: Scaling, table: TokenTable
) -> tuple[str, NetworkConfig]:
    """A bundle's `policy.json`, and `config` with the position rule filled in.

    The runtime judges whether the parts agree, exactly as it does when it loads a bundle.
    """
    order = ["joints", "tactile", "torque"]
    if settings.state and settings.state != [
        "joints",
        *(p for p in order[1:] if p in settings.state),
    ]:
        raise InputError(f"`state` must start with joints and keep the order {order}")
    if unknown := set(settings.masked_cameras) - set(settings.cameras):
        raise InputError(f"`masked_cameras` names {sorted(unknown)}, which `cameras` does not list")
    if table.vocabulary[-1] >= config.vocabulary:
        raise InputError(
            f"the tokenizer gives token {table.vocabulary[-1]}, but the embedding has only "
            f"{config.vocabulary} rows: it is not this checkpoint's tokenizer"
        )

    action_count, state_count = len(actions.offset), len(state.offset)
    joints = action_count if len(settings.state) > 1 else state_count
    body = joints * (2 if "torque" in settings.state else 1)
    _check_continuous_tokens(config, body * settings.history.state_frames, state_count - body)
    limit = _prompt_limit(settings, table.longest(body if config.touch else state_count))
    if settings.action_positions == "padded":
        config = replace(
            config,
            action_position=config.padded_prefix(
                len(settings.cameras) * settings.history.image_frames, limit
            ),
        )
    names = settings.joints or origami_bindings.default_joint_names(action_count)
    relative = _relative_mask(settings, names, action_count)
    spec = {
        "cameras": [name for name in settings.cameras if name not in settings.masked_cameras],
        "image_size": config.vision.image_size,
        "image_tokens": config.vision.tokens,
        "resize": settings.resize,
        "joints": joints,
        "joint_names": names,
        "tactile": "tactile" in settings.state,
        "torque": "torque" in settings.state,
        "history": settings.history.model_dump(),
        "joint_token": bool(config.joint_token),
        "touch_frames": config.touch.frames if config.touch else 0,
        "state": state.for_runtime(),
        "tokens": {**asdict(table), "limit": limit, "truncate": settings.truncate_prompt},
        "actions": actions.for_runtime(),
        "relative": relative,
        "demonstrated": _demonstrated(state, actions, relative),
        "action_width": config.action_width,
        "action_position": config.action_position,
        "horizons": settings.horizons,
        "layers": config.layers,
        "mixture": config.mixture and asdict(config.mixture),
        "memory": config.memory and asdict(config.memory),
        "max_delay": config.max_delay,
        "tuning": settings.tuning(config, settings.replan_steps),
        "flow_steps": config.flow_steps,
        "rate_hz": settings.rate_hz,
    }
    if settings.keys:
        spec["keys"] = settings.keys.for_runtime(settings.cameras, settings.masked_cameras)
    text = json.dumps(spec)
    try:
        origami_bindings.Preprocessor(text)
    except ValueError as error:
        raise InputError(str(error)) from error
    return text, config


def _demonstrated(
    state: Scaling, actions: Scaling, relative: list[bool]
) -> list[tuple[float, float]] | None:
    """A relative action's statistics are of offsets, so its joint's range is the state's."""
    ranges = []
    for index, is_relative in enumerate(relative):
        extent = (state if is_relative else actions).extent
        if extent is None or index >= len(extent):
            return None
        ranges.append(extent[index])
    return ranges


def _check_continuous_tokens(config: NetworkConfig, joints: int, tactile: int) -> None:
    if config.joint_token and config.joint_token != joints:
        raise InputError(
            f"`joints_proj.weight` takes {config.joint_token} values, "
            f"but `state`, its statistics and `history.state_frames` give {joints}"
        )
    taken = config.touch.fingertips * FINGERTIP_AXES if config.touch else 0
    if (config.joint_token or config.touch) and taken != tactile:
        raise InputError(
            f"the `tactile.*` tensors take {taken} values, but `state` and its statistics "
            f"give {tactile}"
        )


def _prompt_limit(settings: Settings, longest: int) -> int:
    if settings.max_prompt_tokens is not None:
        return settings.max_prompt_tokens
    if settings.action_positions == "padded" or settings.truncate_prompt:
        raise InputError(
            "set `max_prompt_tokens` to the length used in training: "
            'with `action_positions = "padded"` or `truncate_prompt`, the actions depend on it'
        )
    return max(_OPENPI_PROMPT_LIMIT, 16 * math.ceil(longest / 16))


def _relative_mask(settings: Settings, names: list[str] | None, count: int) -> list[bool]:
    mask = [settings.actions == "relative"] * count
    indices: dict[int | str, int] = {index: index for index in range(count)}
    indices.update(zip(names or [], range(count), strict=False))
    for joint in settings.absolute_joints:
        if joint not in indices:
            raise InputError(f"`absolute_joints` names `{joint}`, which is not one of the actions")
        mask[indices[joint]] = False
    return mask
