"""Real camera frames, moved by SciPy and compared by the product."""

import shutil

import numpy as np
from PIL import Image
from scipy import ndimage

from origami_models.data.views import main as reference_views

from .calibration import calibrate
from .product import shared


def real_frames(folder, numbers):
    frames = {}
    for number in numbers:
        options = [shared("lerobot-v21-g1"), "-o", folder / str(number), "--frame", number]
        assert reference_views([str(it) for it in options]) == 0
        frames[number] = np.asarray(Image.open(folder / str(number) / "cam_high.png"))
    return frames


def moved(picture, right, down, degrees):
    """Turned clockwise about its centre, and then shifted."""
    turned = ndimage.rotate(picture.astype(float), -degrees, reshape=False, order=1, mode="nearest")
    return ndimage.shift(turned, [down, right, 0], order=1, mode="nearest")


def compare(folder, reference, seen, suffix="png"):
    for name, picture in [("reference", reference), ("seen", seen)]:
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
        picture = Image.fromarray(np.clip(picture + 0.5, 0, 255).astype(np.uint8))
        picture.save(folder / name / f"cam_high.{suffix}")
    options = ["--reference", folder / "reference", "--from", folder / "seen"]
    return calibrate(folder, "camera", *options).parts["cam_high"]
