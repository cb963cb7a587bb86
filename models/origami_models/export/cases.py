"""Observations, and PyTorch's answers to them, that a bundle is held to."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

import origami_bindings

from ..checkpoint import Checkpoint
from ..errors import CheckError, InputError
from ..files import reading
from ..network import Guidance, Inputs, sample

# The tensors of `origami infer`'s input.
type Frame = dict[str, Tensor]


class Cases:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._network = checkpoint.network
        self._spec = json.loads(checkpoint.spec)
        self._preprocessor = origami_bindings.Preprocessor(checkpoint.spec)
        self._random = torch.Generator().manual_seed(0)
        tuning = self._spec["tuning"]
        self.guidance = Guidance(
            coherence_scale=tuning["coherence"]["scale"],
            coherence_layers=tuple(tuning["coherence"]["layers"]),
            coherence_mode=tuning["coherence"]["mode"],
            advantage_scale=tuning["advantage"]["scale"],
            chunking=tuning["chunking"]["mode"],
            chunking_weight=tuning["chunking"]["weight"],
            commit_step=tuning["memory"]["commit_step"],
        )

    def invent(self) -> Frame:
        """Smooth random pictures, and a state that wanders inside the training range."""
        spec, history = self._spec, self._spec["history"]
        frames, channels = (
            max(spec["touch_frames"], history["state_frames"]),
            len(spec["state"]["offset"]),
        )
        normalized = 1.6 * torch.rand(channels, generator=self._random) - 0.8
        normalized = normalized + 0.05 * torch.randn(frames, channels, generator=self._random)
        states = torch.tensor(
            [self._preprocessor.restore_state(row.tolist()) for row in normalized]
        )
        torques = spec["joints"] * spec["torque"]
        parts = states.split([spec["joints"], channels - spec["joints"] - torques, torques], dim=1)
        named = zip(("joints", "tactile", "torque"), parts, strict=True)
        frame = {name: part.clone() for name, part in named if part.numel()}
        for camera in spec["cameras"]:
            pictures = [self._picture() for _ in range(history["image_frames"])]
            frame[f"image.{camera}"] = torch.stack(pictures)
        return frame

    def find_frames(self, places: Sequence[Path]) -> list[Path]:
        """The user's observation files. A bad one is refused now, not minutes into the export."""
        paths = []
        for place in places:
            found = sorted(place.glob("*.safetensors")) if place.is_dir() else [place]
            if not found:
                raise InputError(f"{place} holds no .safetensors observations")
            paths += found
        distinct: dict[int, Path] = {}
        for path in paths:
            with reading(path):
                distinct.setdefault(hash(self._preprocessor.prepare(save(read_frame(path)))), path)
        return list(distinct.values())

    def read_reference(self, path: Path) -> bytes:
        with reading(path):
            case = path.read_bytes()
            self._preprocessor.validate_reference(case)
        return case

    def answer(self, frame: Frame) -> bytes:
        """The frame as a reference file: with fresh `noise`, and PyTorch's `actions`."""
        config = self._network.config
        noise = torch.randn(config.horizons[-1], config.action_width, generator=self._random)
        unconditional = (
            self.inputs(frame, "none").tokens if self.guidance.advantage_scale != 1 else None
        )
        chunk, _ = sample(
            self._network, self.inputs(frame), noise[None], self.guidance, unconditional
        )
        if not chunk.isfinite().all():
            raise CheckError("the checkpoint's own actions, in PyTorch, are not finite")
        joints = torch.atleast_2d(frame.get("joints", torch.zeros(self._spec["joints"])))[
            -1
        ].tolist()
        restored = self._preprocessor.restore_actions(chunk.flatten().tolist(), joints)
        actions = torch.tensor(restored, dtype=torch.float64).view(len(noise), -1)
        return save(frame | {"noise": noise, "actions": actions})

    def inputs(self, frame: Frame, label: Literal["positive", "none"] = "positive") -> Inputs:
        prepared = load(self._preprocessor.prepare(save(frame), label))
        return Inputs(**{name: value[None] for name, value in prepared.items()})

    def _picture(self) -> Tensor:
        side = self._spec["image_size"]
        coarse = 255 * torch.rand(1, 3, 8, 8, generator=self._random)
        smooth = functional.interpolate(coarse, size=(side, side), mode="bilinear")
        return smooth[0].permute(1, 2, 0).to(torch.uint8).contiguous()


def read_frame(path: Path) -> Frame:
    stored = load(path.read_bytes())
    return {
        name: value
        for name, value in stored.items()
        if name not in ("noise", "actions", "previous")
    }
