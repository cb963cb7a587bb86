"""The demo policy's size, and how it is trained."""

from dataclasses import dataclass

from ..network import NetworkConfig, StackConfig, TouchConfig, VisionConfig

PROMPT = "press the creases"
WORDS = ["<bos>", "<unk>", "\n", *PROMPT.split()]
CAMERAS = ["head_left", "head_right", "wrist_left", "wrist_right"]

TOUCH = TouchConfig(fingertips=10, frames=4, hidden=64)
NETWORK = NetworkConfig(
    vision=VisionConfig(width=64, layers=1, heads=2, mlp=128, patch=14, image_size=56),
    prefix=StackConfig(width=64, heads=2, mlp=128),
    # The expert has to carry 65 channels of noise from its input to its output, and think besides.
    expert=StackConfig(width=128, heads=4, mlp=192),
    layers=2,
    head_size=32,
    vocabulary=len(WORDS),
    action_width=65,
    horizons=(5, 10, 15, 20, 25, 30),
    joint_token=65,
    touch=TOUCH,
)


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    batch: int = 64
    # The horizons share their weights, so most steps train the longest alone, on 30 rows of 105.
    longest_horizon_steps: int = 3000
    all_horizon_steps: int = 1000
    warm_up_steps: int = 100
    learning_rate: float = 3e-3
    weight_decay: float = 0.02

    @property
    def steps(self) -> int:
        return self.longest_horizon_steps + self.all_horizon_steps

    def rate_share(self, step: int) -> float:
        """Rises, holds for the first half, and falls to zero."""
        return min((step + 1) / self.warm_up_steps, 1.0, 2 * (1 - step / self.steps))
