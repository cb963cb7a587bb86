"""The sizes and conventions that define a network."""

from dataclasses import dataclass
from typing import Literal

FINGERTIP_AXES = 6
NORM_EPSILON = 1e-6


@dataclass(frozen=True)
class VisionConfig:
    """The SigLIP tower."""

    width: int
    layers: int
    heads: int
    mlp: int
    patch: int
    image_size: int

    @property
    def tokens(self) -> int:
        return (self.image_size // self.patch) ** 2


@dataclass(frozen=True)
class StackConfig:
    """One of the two Gemma stacks. They share their depth and head size."""

    width: int
    heads: int
    mlp: int


@dataclass(frozen=True)
class TouchConfig:
    """The encoder that makes one token of each fingertip's recent history."""

    fingertips: int
    frames: int = 18
    hidden: int = 512

    @property
    def features(self) -> int:
        # Each frame gives its values, and their change since the first frame.
        return self.frames * 2 * FINGERTIP_AXES


@dataclass(frozen=True)
class NetworkConfig:
    vision: VisionConfig
    prefix: StackConfig
    expert: StackConfig
    layers: int
    head_size: int
    vocabulary: int
    action_width: int
    horizons: tuple[int, ...]
    # Whether horizons are mixed by a learned gate, or averaged.
    gated: bool = True
    # Joints in the continuous state token; 0 where there is no such token.
    joint_token: int = 0
    touch: TouchConfig | None = None
    # The position of the first action token; None puts it right after the valid prefix.
    action_position: int | None = None
    # Casting a whole model to bf16 also rounds its RoPE frequencies, and it then learns those.
    rope: Literal["fp32", "bf16"] = "fp32"
    flow_steps: int = 10

    def padded_prefix(self, cameras: int, prompt_tokens: int) -> int:
        """The prefix's length when every slot is counted."""
        senses = bool(self.joint_token) + (self.touch.fingertips if self.touch else 0)
        return cameras * self.vision.tokens + prompt_tokens + senses


FULL_SIZE = NetworkConfig(
    vision=VisionConfig(width=1152, layers=27, heads=16, mlp=4304, patch=14, image_size=224),
    prefix=StackConfig(width=2048, heads=8, mlp=16384),
    expert=StackConfig(width=1024, heads=8, mlp=4096),
    layers=18,
    head_size=256,
    vocabulary=257_152,
    action_width=65,
    horizons=(5, 10, 15, 20, 25, 30),
)
