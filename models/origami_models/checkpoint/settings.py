"""`policy.toml`: what a checkpoint does not store about how it was trained."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from .keys import Keys


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


_AnyCase = BeforeValidator(_lower)
_OneOrMore = BeforeValidator(_listed)


class Settings(BaseModel):
    """Each key is described in docs/export.md."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    prompt: Annotated[list[str], _OneOrMore] = []
    tokenizer: str | None = None
    max_prompt_tokens: Annotated[int, Field(gt=0, le=8192)] | None = None
    truncate_prompt: bool = False

    cameras: Annotated[list[str], _OneOrMore]
    masked_cameras: Annotated[list[str], _OneOrMore] = []
    resize: Annotated[Literal["pad", "stretch", "lerobot"], _AnyCase] = "pad"

    state: Annotated[list[Annotated[Literal["joints", "tactile"], _AnyCase]], _OneOrMore] = [
        "joints"
    ]
    joints: list[str] | None = None
    statistics: str | None = None
    normalization: Annotated[Literal["quantiles", "mean_std"], _AnyCase] = "quantiles"

    actions: Annotated[Literal["absolute", "relative"], _AnyCase]
    absolute_joints: list[int | str] = []
    horizons: Annotated[list[Annotated[int, Field(gt=0, le=1024)]], Field(min_length=1)]
    replan_steps: PositiveInt | None = None
    rate_hz: Annotated[float, Field(gt=0, le=1000)] = 30.0

    action_positions: Annotated[Literal["valid", "padded"], _AnyCase]
    rope: Annotated[Literal["fp32", "bf16"], _AnyCase] = "fp32"
    flow_steps: Annotated[int, Field(gt=0, le=100)] = 10
    vision_heads: PositiveInt = 16

    keys: Keys | None = None
