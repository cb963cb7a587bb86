"""The network of both methods: members that encode each look alone, and compare the results."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..checkpoint import Settings
from ..checkpoint.orbax import open_weights
from ..checkpoint.sizes import read_vision
from ..files import read_toml, reading
from ..hub import locate
from ..network import VisionConfig
from ..network.config import NORM_EPSILON
from ..network.vision import VisionTower

# Learns the simulator's bench from random weights in a minute or two of one core.
SMALL_VISION = VisionConfig(width=32, layers=1, heads=2, mlp=64, patch=14, image_size=56)
_DROPOUT = 0.1
# Episodes that are scored may lack a camera that all those in training had.
_CAMERA_DROPOUT = 0.05


@dataclass(frozen=True)
class Sizes:
    vision: VisionConfig
    # One frozen tower, in place of one for each member.
    shares_tower: bool
    members: int
    cameras: int
    state: int
    tasks: int
    hidden: int
    frames: int
    bins: int


class Ensemble(nn.Module):
    def __init__(self, sizes: Sizes, tower: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.sizes = sizes
        count = 1 if sizes.shares_tower else sizes.members
        self.towers = nn.ModuleList(VisionTower(sizes.vision) for _ in range(count))
        if tower:
            for each in self.towers:
                each.load_state_dict(tower)
        self.towers.requires_grad_(not sizes.shares_tower)
        self.members = nn.ModuleList(_Member(sizes) for _ in range(sizes.members))

    def encode(self, pixels: Tensor, seen: Tensor, state: Tensor, task: Tensor) -> Tensor:
        """[members, looks, hidden]. `seen` is false for a camera that an episode lacks."""
        if self.training and self.sizes.cameras > 1:
            seen = seen & (torch.rand(seen.shape, device=seen.device) >= _CAMERA_DROPOUT)
        pooled = [
            (tower(pixels.flatten(0, 1)).mean(dim=1) * seen.view(-1, 1)).view(len(seen), -1)
            for tower in self.towers
        ]
        pooled *= len(self.members) // len(pooled)
        pairs = zip(self.members, pooled, strict=True)
        return torch.stack([member(pictures, state, task) for member, pictures in pairs])

    def forward(self, features: Tensor) -> Tensor:
        """From [members, rows, frames, hidden] to logits, [members, rows, bins]."""
        pairs = zip(self.members, features.flatten(2), strict=True)
        return torch.stack([member.get_submodule("head")(own) for member, own in pairs]).float()


class _Member(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        hidden = sizes.hidden
        self.senses = nn.Linear(sizes.cameras * sizes.vision.width + sizes.state, hidden)
        self.task = nn.Embedding(sizes.tasks, hidden)
        nn.init.zeros_(self.task.weight)
        self.projector = nn.Linear(hidden, hidden)
        self.head = _Head(sizes.frames * hidden, hidden, sizes.bins)

    def forward(self, pictures: Tensor, state: Tensor, task: Tensor) -> Tensor:
        x = self.senses(torch.cat([pictures, state], dim=1)) + self.task(task)
        return _gelu(self.projector(_gelu(x)))


class _Head(nn.Module):
    def __init__(self, inputs: int, hidden: int, bins: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs, eps=NORM_EPSILON)
        self.up = nn.Linear(inputs, hidden)
        self.out = nn.Linear(hidden, bins)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(functional.dropout(_gelu(self.up(self.norm(x))), _DROPOUT, self.training))


def read_tower(checkpoint: Path) -> tuple[VisionConfig, dict[str, Tensor]]:
    """A policy checkpoint's vision tower."""
    folder = locate(checkpoint)
    weights, path = open_weights(folder), folder / "policy.toml"
    stated = read_toml(path) if path.exists() else {}
    with reading(path):
        heads = int(stated.get("vision_heads", Settings.model_fields["vision_heads"].default))
    config = read_vision(weights, heads)
    with torch.device("meta"):
        names = VisionTower(config).state_dict()
    return config, {name: weights.read(f"vision.{name}") for name in names}


def _gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")
