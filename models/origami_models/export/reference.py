"""Makes the observation, and PyTorch's answer to it, that every engine must reproduce."""

import json

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

import origami_bindings

from ..checkpoint import Checkpoint
from ..errors import CheckError
from ..network import Inputs


def make_reference(checkpoint: Checkpoint) -> bytes:
    """A safetensors file like `origami infer`'s input, with `noise` and the expected `actions`."""
    spec, config = json.loads(checkpoint.spec), checkpoint.network.config
    preprocessor = origami_bindings.Preprocessor(checkpoint.spec)
    random = torch.Generator().manual_seed(0)

    # A state inside the range of the training data, and then a slightly different past.
    frames, channels = max(spec["touch_frames"], 1), len(spec["state"]["offset"])
    normalized = 1.6 * torch.rand(channels, generator=random) - 0.8
    normalized = normalized + 0.05 * torch.randn(frames, channels, generator=random)
    states = torch.tensor([preprocessor.restore_state(row.tolist()) for row in normalized])
    joints, tactile = states[-1, : spec["joints"]], states[:, spec["joints"] :]
    case = {f"image.{camera}": _picture(spec["image_size"], random) for camera in spec["cameras"]}
    case["joints"] = joints.clone()
    if spec["tactile"]:
        case["tactile"] = tactile.clone()
    case["noise"] = torch.randn(config.horizons[-1], config.action_width, generator=random)

    inputs = {name: value[None] for name, value in load(preprocessor.prepare(save(case))).items()}
    chunk = checkpoint.network.sample(Inputs(**inputs), case["noise"][None])
    if not chunk.isfinite().all():
        raise CheckError("the checkpoint's own actions, in PyTorch, are not finite")
    actions = preprocessor.restore_actions(chunk.flatten().tolist(), joints.tolist())
    case["actions"] = torch.tensor(actions, dtype=torch.float64).view(config.horizons[-1], -1)
    return save(case)


def _picture(side: int, random: torch.Generator) -> Tensor:
    """Smooth patches of colour: nearer to a camera's picture than white noise is."""
    coarse = 255 * torch.rand(1, 3, 8, 8, generator=random)
    smooth = functional.interpolate(coarse, size=(side, side), mode="bilinear")
    return smooth[0].permute(1, 2, 0).to(torch.uint8).contiguous()
