"""The tables of `policy.toml` that switch on Origami's parts. See docs/policy.md."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ..errors import InputError
from ..network import MemoryConfig, MixtureConfig, NetworkConfig
from ..tables import AnyCase, Table

_Frames = Annotated[int, Field(gt=0, le=64)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]

# The estimated latency of each Jetson in 30 Hz steps, and one more for jitter.
_PRESET_DELAYS = {"thor": 4, "orin": 10}
_DEFAULT_LAYER_COUNT = 4
# Layers 8, 10 and 12 of 18.
_COHERENCE_DEPTHS = (8 / 18, 10 / 18, 12 / 18)


class History(Table):
    state_frames: _Frames = 1
    state_stride: _Frames = 1
    image_frames: _Frames = 1
    image_stride: _Frames = 1


class Mixture(Table):
    layers: list[NonNegativeInt] | None = None
    experts: Annotated[int, Field(ge=2, le=64)] | None = None


class Memory(Table):
    layers: list[NonNegativeInt] | None = None
    heads: PositiveInt | None = None
    commit_step: NonNegativeInt | None = None


class Coherence(Table):
    scale: _Finite = 3.0
    layers: list[NonNegativeInt] | None = None
    mode: Annotated[Literal["keep_prefix", "identity"], AnyCase] = "keep_prefix"


class Chunking(Table):
    max_delay: NonNegativeInt = 0
    preset: Annotated[Literal["thor", "orin"], AnyCase] | None = None
    mode: Annotated[Literal["off", "trained", "guided"], AnyCase] | None = None
    weight: _Finite = 5.0

    def trained_delay(self) -> int:
        preset = _PRESET_DELAYS[self.preset] if self.preset else self.max_delay
        if self.max_delay not in (0, preset):
            raise InputError(
                f"`chunking.max_delay` is {self.max_delay}, but {self.preset} is {preset}"
            )
        return preset


class Advantage(Table):
    scale: _Finite = 1.0


class Replanning(Table):
    min_steps: PositiveInt = 5
    ratio: _Finite = 1.1
    too_few_horizons: NonNegativeInt | None = None


class Parts(Table):
    history: History = History()
    mixture: Mixture | None = None
    memory: Memory | None = None
    coherence: Coherence | None = None
    chunking: Chunking | None = None
    advantage: Advantage | None = None
    replanning: Replanning = Replanning()

    def extend(self, config: NetworkConfig) -> NetworkConfig:
        """`config` with the trained parts that are switched on, by default as it has them."""
        last = tuple(range(config.layers))[-_DEFAULT_LAYER_COUNT:]
        if stated := self.mixture:
            mixture = config.mixture or MixtureConfig(last)
            layers = _layers("mixture", stated.layers, config) or mixture.layers
            config = replace(
                config, mixture=MixtureConfig(layers, stated.experts or mixture.experts)
            )
        if self.memory:
            memory = config.memory or MemoryConfig(last)
            layers = _layers("memory", self.memory.layers, config) or memory.layers
            config = replace(config, memory=MemoryConfig(layers, self.memory.heads or memory.heads))
        if config.memory and config.expert.width % (2 * config.memory.heads):
            raise InputError(
                f"`memory.heads` is {config.memory.heads}, which does not cut the expert's "
                f"width of {config.expert.width} into even parts"
            )
        return replace(config, max_delay=self.chunking.trained_delay() if self.chunking else 0)

    def tuning(self, config: NetworkConfig, replan_steps: int | None) -> dict[str, object]:
        """The settings that the runtime starts with, and that `--set` changes."""
        coherence = self.coherence or Coherence(scale=1.0)
        depths = sorted({int(depth * config.layers + 1e-9) for depth in _COHERENCE_DEPTHS})
        chunking = self.chunking or Chunking(mode="off")
        return {
            "coherence": coherence.model_dump()
            | ({"layers": depths} if coherence.layers is None else {}),
            "advantage": (self.advantage or Advantage()).model_dump(),
            "chunking": {
                "mode": chunking.mode or ("trained" if config.max_delay else "guided"),
                "weight": chunking.weight,
            },
            "memory": {"commit_step": self.memory.commit_step if self.memory else None},
            "replanning": self.replanning.model_dump() | {"fixed_steps": replan_steps},
        }


def _layers(part: str, layers: list[int] | None, config: NetworkConfig) -> tuple[int, ...]:
    if layers is not None and (not layers or max(layers) >= config.layers):
        raise InputError(
            f"`{part}.layers` is {layers}, but the layers are 0 to {config.layers - 1}"
        )
    return tuple(sorted(set(layers or [])))
