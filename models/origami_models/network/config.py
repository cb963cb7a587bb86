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
class MixtureConfig:
    """The expert's layers whose feed-forward block is a mixture."""

    layers: tuple[int, ...]
    experts: int = 4


@dataclass(frozen=True)
class MemoryConfig:
    """The expert's layers that have a memory."""

    layers: tuple[int, ...]
    heads: int = 16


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
    # Values in the continuous token of joints and torques; 0 where there is no such token.
    joint_token: int = 0
    touch: TouchConfig | None = None
    mixture: MixtureConfig | None = None
    memory: MemoryConfig | None = None
    # The most leading steps that training gives clean, as a late chunk's will be.
    max_delay: int = 0
    # The position of the first action token; None puts it right after the valid prefix.
    action_position: int | None = None
    # Casting a whole model to bf16 also rounds its RoPE frequencies, and it then learns those.
    rope: Literal["fp32", "bf16"] = "fp32"
    flow_steps: int = 10

    def padded_prefix(self, pictures: int, prompt_tokens: int) -> int:
        """The prefix's length when every slot is counted."""
        senses = bool(self.joint_token) + (self.touch.fingertips if self.touch else 0)
        return pictures * self.vision.tokens + prompt_tokens + senses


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
