"""openpi's image augmentation: a crop, a tilt, and changes of colour."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_CROP = 0.95
_TILT = math.radians(5)
_BRIGHTNESS, _CONTRAST, _SATURATION = 0.3, 0.4, 0.5
_LUMA = (0.299, 0.587, 0.114)


def augment(pixels: Tensor, cameras: Sequence[str]) -> Tensor:
    """[batch, pictures, size, size, 3] in [-1, 1]. A camera's frames all change alike.

    Wrist cameras keep their geometry, which tells where the hand is. Tactile pictures are
    measurements, and do not change at all.
    """
    changed = []
    for camera, frames in zip(cameras, pixels.chunk(len(cameras), dim=1), strict=True):
        if "tactile" not in camera:
            frames = (frames + 1) / 2
            frames = _recolour(frames if "wrist" in camera else _reframe(frames)) * 2 - 1
        changed.append(frames)
    return torch.cat(changed, dim=1)


def _reframe(frames: Tensor) -> Tensor:
    planes = frames.permute(0, 1, 4, 2, 3).flatten(1, 2)
    tilt, right, down = (_uniform(frames, limit).flatten() for limit in (_TILT, *[1 - _CROP] * 2))
    cos, sin = _CROP * tilt.cos(), _CROP * tilt.sin()
    transform = torch.stack([cos, -sin, right, sin, cos, down], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(transform, list(planes.shape), align_corners=False)
    moved = functional.grid_sample(planes, grid, align_corners=False)
    return moved.unflatten(1, (-1, 3)).permute(0, 1, 3, 4, 2)


def _recolour(frames: Tensor) -> Tensor:
    frames = frames * (1 + _uniform(frames, _BRIGHTNESS))
    mean = frames.mean(dim=(1, 2, 3, 4), keepdim=True)
    frames = mean + (frames - mean) * (1 + _uniform(frames, _CONTRAST))
    grey = (frames * frames.new_tensor(_LUMA)).sum(dim=-1, keepdim=True)
    return (grey + (frames - grey) * (1 + _uniform(frames, _SATURATION))).clamp(0, 1)


def _uniform(frames: Tensor, limit: float) -> Tensor:
    """One draw between ±`limit` for each sample."""
    return frames.new_empty(len(frames), 1, 1, 1, 1).uniform_(-limit, limit)
