"""`policy.toml`: what a checkpoint does not store about how it was trained."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from ..tables import AnyCase, OneOrMore
from .keys import Keys
from .parts import Parts


class Settings(Parts):
    """Each key is described in docs/export.md."""

    prompt: Annotated[list[str], OneOrMore] = []
    tokenizer: str | None = None
    max_prompt_tokens: Annotated[int, Field(gt=0, le=8192)] | None = None
    truncate_prompt: bool = False

    cameras: Annotated[list[str], OneOrMore]
    masked_cameras: Annotated[list[str], OneOrMore] = []
    resize: Annotated[Literal["pad", "stretch", "lerobot"], AnyCase] = "pad"

    state: Annotated[
        list[Annotated[Literal["joints", "tactile", "torque"], AnyCase]], OneOrMore
    ] = ["joints"]
    joints: list[str] | None = None
    statistics: str | None = None
    normalization: Annotated[Literal["quantiles", "mean_std"], AnyCase] = "quantiles"

    actions: Annotated[Literal["absolute", "relative"], AnyCase]
    absolute_joints: list[int | str] = []
    horizons: Annotated[list[Annotated[int, Field(gt=0, le=1024)]], Field(min_length=1)]
    replan_steps: PositiveInt | None = None
    rate_hz: Annotated[float, Field(gt=0, le=1000)] = 30.0

    action_positions: Annotated[Literal["valid", "padded"], AnyCase]
    rope: Annotated[Literal["fp32", "bf16"], AnyCase] = "fp32"
    flow_steps: Annotated[int, Field(gt=0, le=100)] = 10
    vision_heads: PositiveInt = 16

    keys: Keys | None = None
