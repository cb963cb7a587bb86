"""A tiny network with any of Origami's parts, and an episode to run it through."""

import json
from dataclasses import replace

import numpy as np
import torch
from safetensors.numpy import save

import origami_bindings
from origami_models.checkpoint import open_checkpoint
from origami_models.export.bundle import runtime_library
from origami_models.export.cases import Cases
from origami_models.network import (
    MemoryConfig,
    MixtureConfig,
    Overlap,
    Recall,
    StackConfig,
    TouchConfig,
    VisionConfig,
    sample,
)

from .checkpoints import NORTH_CAMERAS, TINY, write_checkpoint
from .product import export

# Sizes that 8-bit products accept too.
BASE = replace(
    TINY,
    vision=VisionConfig(width=32, layers=1, heads=2, mlp=48, patch=14, image_size=28),
    prefix=StackConfig(width=32, heads=2, mlp=64),
    expert=StackConfig(width=32, heads=2, mlp=48),
    layers=4,
    head_size=16,
)

# Each part's changes to the network, and to policy.toml.
PARTS = {
    "history": (
        {"joint_token": 3 * 130, "touch": TouchConfig(10, frames=5, hidden=16)},
        {
            "cameras": [*NORTH_CAMERAS[:2], "tactile_deform", "tactile_raw"],
            "state": ["joints", "tactile", "torque"],
            "state_values": 190,
            "history.state_frames": 3,
            "history.state_stride": 2,
            "history.image_frames": 2,
            "history.image_stride": 6,
        },
    ),
    "mixture": ({"mixture": MixtureConfig((1, 3))}, {}),
    "coherence": ({}, {"coherence.layers": [2, 3]}),
    "memory": ({"memory": MemoryConfig((0, 2), heads=2)}, {}),
    "chunking": ({}, {"chunking.preset": "Thor"}),
    "advantage": (
        {},
        {"advantage.scale": 1.7, "action_positions": "valid", "max_prompt_tokens": 544},
    ),
}


def write_parts(folder, names, **policy):
    changes = {key: value for name in names for key, value in PARTS[name][0].items()}
    stated = {key: value for name in names for key, value in PARTS[name][1].items()}
    return write_checkpoint(folder, replace(BASE, **changes), vision_heads=2, **stated | policy)


class Pair:
    """One checkpoint, in PyTorch and on the runtime."""

    def __init__(self, checkpoint, precision="fp32"):
        self.bundle = export(checkpoint, checkpoint.with_name("bundle"), precision=precision)
        self.source = open_checkpoint(checkpoint)
        self.spec = json.loads(self.source.spec)
        self.cases = Cases(self.source)
        self.preprocessor = origami_bindings.Preprocessor(self.source.spec)
        self.restarted()

    def restarted(self):
        self.runtime = origami_bindings.Policy(self.bundle, runtime_library())
        self.random = np.random.default_rng(0)
        return self

    def frame(self):
        frame = {name: value.numpy() for name, value in self.cases.invent().items()}
        return frame | {"noise": self.random.standard_normal((30, 65), np.float32)}

    def infer(self, frame, delay=0):
        return np.reshape(self.runtime.infer(save(frame), delay), (30, 65))

    def normalize(self, actions, frame):
        scaling = self.spec["actions"]
        origin = frame["joints"][-1] * np.array(self.spec["relative"])
        return (actions - origin - scaling["offset"]) / scaling["scale"] * 2 - 1

    def episode_errors(self, guidance=None, chunks=4):
        """The runtime's largest normalised distance from PyTorch, chunk by chunk."""
        self.runtime.reset()
        recall, previous, errors = Recall(), np.zeros((0, 65)), []
        for index in range(chunks):
            frame, delay = self.frame(), min(index + 1, 4)
            tensors = {name: torch.from_numpy(v) for name, v in frame.items() if name != "noise"}
            expected, recall = sample(
                self.source.network,
                self.cases.inputs(tensors),
                torch.from_numpy(frame["noise"])[None],
                guidance or self.cases.guidance,
                self.cases.inputs(tensors, "none").tokens,
                Overlap(torch.tensor(self.normalize(previous, frame)).float()[None], delay),
                recall,
            )
            actions = self.infer(frame | {"previous": previous}, delay)
            self.runtime.commit()
            errors.append(np.abs(self.normalize(actions, frame) - expected[0].numpy()).max())
            # The last overlap is shorter than the delay.
            previous = actions[28 if index == chunks - 2 else 7 :]
        return errors
