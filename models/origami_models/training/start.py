"""The network that a run trains, and where each of its tensors starts from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..checkpoint import Settings
from ..checkpoint.orbax import open_weights
from ..checkpoint.sizes import read_config
from ..checkpoint.weights import EMBEDDING
from ..errors import InputError
from ..network import Network, NetworkConfig, StackConfig, TouchConfig, VisionConfig
from ..network.config import FINGERTIP_AXES
from ..network.training import ancestor
from .config import Config

# The only tensors of a base that are given up, and only when it has too few actions.
_ACTION_PROJECTIONS = ("action_in_proj.", "action_out_proj.")


class Start:
    """Holds no more than the new tensors in memory. The base's are read as they are asked for."""

    def __init__(
        self, config: Config, base: Path | None, settings: Settings, widths: Mapping[str, int]
    ) -> None:
        """`widths` has the values of the `actions`, and of each part of the state."""
        self._weights = open_weights(base) if base else None
        if self._weights:
            plain = settings.model_copy(update={"mixture": None, "memory": None})
            inherited = read_config(self._weights, plain)
            self._weights.account(_hollow(inherited))
        else:
            sizes = config.network
            assert sizes, "a configuration has a base or sizes"
            inherited = NetworkConfig(
                vision=VisionConfig(**dict(sizes.vision)),
                prefix=StackConfig(**dict(sizes.prefix)),
                expert=StackConfig(**dict(sizes.expert)),
                layers=sizes.layers,
                head_size=sizes.head_size,
                vocabulary=sizes.vocabulary,
                action_width=widths["actions"],
                horizons=tuple(settings.horizons),
                gated=False,
                rope=settings.rope,
                flow_steps=settings.flow_steps,
            )
        self.config = settings.extend(_grow(inherited, config, settings, widths))
        # For each tensor, its name in the base, or None if it is new.
        self.origins = self._trace(inherited)

        # The new tensors are the same in a network whose large, inherited parts are vestigial.
        donor = self.config
        if self._weights:
            vision, prefix = replace(donor.vision, layers=0), StackConfig(donor.prefix.width, 1, 1)
            donor = replace(donor, vision=vision, prefix=prefix, vocabulary=1)
        torch.manual_seed(config.training.seed)
        fresh = Network(donor).state_dict()
        self._new = {name: fresh[name] for name, origin in self.origins.items() if not origin}

    def new_modules(self) -> list[str]:
        """Each new tensor's part of its layer, or else its top-level module."""
        paths = (name.split(".") for name in self._new)
        return sorted({".".join(path[: 4 if "layers" in path else 1]) for path in paths})

    def is_trained(self, name: str, mode: str) -> bool:
        return name in self._new or is_inherited_trained(name, mode)

    def value(self, name: str) -> Tensor:
        origin = self.origins[name]
        return self._weights.read(origin) if self._weights and origin else self._new[name]

    def _trace(self, inherited: NetworkConfig) -> dict[str, str | None]:
        wanted = _hollow(self.config).state_dict()
        if not self._weights:
            return dict.fromkeys(wanted)
        had = {k: v for k, v in _hollow(inherited).state_dict().items() if k in self._weights}
        widened = _ACTION_PROJECTIONS if self.config.action_width > inherited.action_width else ()
        origins: dict[str, str | None] = {}
        for name, value in wanted.items():
            try:
                origins[name] = origin = None if name.startswith(widened) else ancestor(name, had)
            except KeyError as error:
                raise InputError(f"the base does not fit: {error.args[0]}") from error
            if origin and had[origin].shape != value.shape:
                raise InputError(
                    f"tensor `{origin}` has shape {list(had[origin].shape)} in the base, "
                    f"but this configuration and data need {list(value.shape)}"
                )
        used = set(origins.values())
        if lost := [name for name in had if name not in used and not name.startswith(widened)]:
            raise InputError(f"this configuration has no place for the base's tensor `{lost[0]}`")
        return origins


def is_inherited_trained(name: str, mode: str) -> bool:
    """Whether a mode changes a tensor of the base, or an adapter on one."""
    # Prompts reach a few dozen of its rows, and training it would take 8 GB.
    if name == EMBEDDING:
        return False
    heavy = ("vision.", "projector.", "prefix.")
    frozen = {"full": (), "expert": heavy, "lora": (*heavy, "expert.")}[mode]
    return "lora_" in name or not name.startswith(frozen)


def _grow(
    network: NetworkConfig, config: Config, settings: Settings, widths: Mapping[str, int]
) -> NetworkConfig:
    senses = config.senses
    if senses.joint_token:
        body = widths["joints"] + widths.get("torque", 0)
        network = replace(network, joint_token=body * settings.history.state_frames)
    if senses.touch_frames:
        if "tactile" not in widths:
            raise InputError("`senses.touch_frames` needs `tactile` in `policy.state`")
        fingertips = widths["tactile"] // FINGERTIP_AXES
        touch = TouchConfig(fingertips, senses.touch_frames, senses.touch_hidden)
        network = replace(network, touch=touch)
    return replace(
        network,
        action_width=max(network.action_width, widths["actions"]),
        gated=network.gated or len(settings.horizons) > 1,
    )


def _hollow(config: NetworkConfig) -> Network:
    with torch.device("meta"):
        return Network(config)
