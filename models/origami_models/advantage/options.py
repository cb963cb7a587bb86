"""What `scripts/label` can be told. Each field is an option of the same name."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ..tables import Table

_Share = Annotated[float, Field(gt=0, lt=1)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Labelling(Table):
    expert: list[str] = Field([], description="seasons of demonstrations, as in 'teleop/*'")
    rollouts: list[str] = Field([], description="seasons that a policy drove")
    exclude: list[str] = Field([], description="seasons to leave out")
    cameras: list[str] = Field([], description="those to look at (all)")
    state: list[Literal["joints", "tactile", "none"]] = Field(
        [], description="what is read beside pictures (joints, and tactile if it was recorded)"
    )
    rollout_share: _Share = Field(0.3, description="of the rollouts' frames, the positive ones")

    vision: Path | None = Field(None, description="a checkpoint whose vision tower to start from")
    freeze_vision: bool = Field(False, description="keep that tower, and share it among members")
    steps: PositiveInt | None = Field(None, description="(600; with --vision, 16000)")
    batch: PositiveInt | None = Field(None, description="(64; with --vision, 512)")
    micro_batch: PositiveInt | None = Field(None, description="(the batch; with --vision, 4)")
    learning_rate: _Positive | None = Field(None, description="(0.01; with --vision, 5e-5)")
    seed: NonNegativeInt = Field(0, description="of the first weights and of every draw")
    workers: NonNegativeInt | None = Field(None, description="loader processes (on a GPU, 8)")

    @model_validator(mode="after")
    def _check_parts(self) -> "Labelling":
        if self.freeze_vision and not self.vision:
            raise ValueError("--freeze-vision needs --vision")
        if "none" in self.state and len(self.state) > 1:
            raise ValueError("--state none stands alone")
        return self


class CheckOptions(Table):
    labels: Path | None = Field(None, description="the folder that the policy was trained with")
    exclude: list[str] = Field([], description="seasons to leave out")
    samples: Annotated[int, Field(ge=16)] = Field(1024, description="to fit on, and to test on")
    batch: PositiveInt = Field(32, description="samples in one pass")
    seed: NonNegativeInt = Field(0, description="of the samples and the noise")


class RecapOptions(Labelling):
    lookahead: PositiveInt = Field(50, description="N, in frames")
    failure_cost: _Amount = Field(1.0, description="C_fail, in lengths of the longest episode")


class SteamOptions(Labelling):
    max_offset: PositiveInt = Field(32, description="K, in frames")
    bins: PositiveInt = Field(32, description="N")
    members: Annotated[int, Field(gt=0, le=32)] = Field(3, description="M")
    expert_share: _Share = Field(0.8, description="of the experts' frames, the positive ones")

    @model_validator(mode="after")
    def _check_bins(self) -> "SteamOptions":
        if self.bins % 2 or 2 * self.max_offset % self.bins:
            raise ValueError(f"--bins must be even and divide {2 * self.max_offset}")
        return self
