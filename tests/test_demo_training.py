"""The path behind `scripts/train-demo`, on a very short schedule."""

import subprocess

import numpy as np
import safetensors.numpy

from origami_models.demo.__main__ import train_demo
from origami_models.demo.demonstrations import demonstrate
from origami_models.demo.recipe import TOUCH, Schedule
from support.product import BINARY, ROOT, export, infer


def test_a_short_training_brings_the_served_actions_closer_to_the_teachers(tmp_path):
    build = "cargo build --release --locked --package origami-demo --example demonstrate"
    subprocess.run(build.split(), cwd=ROOT, check=True)
    demonstrator = BINARY.parent / "examples" / "demonstrate"
    with demonstrate(demonstrator, TOUCH.frames) as stream:
        observation = safetensors.numpy.load(next(stream))
    taught = observation.pop("actions")

    def error(steps):
        folder = tmp_path / str(steps)
        schedule = Schedule(
            batch=16, longest_horizon_steps=steps, all_horizon_steps=1, warm_up_steps=10
        )
        train_demo(demonstrator, folder / "checkpoint", schedule)
        served = infer(export(folder / "checkpoint", folder / "bundle"), observation)
        return np.abs(served["actions"] - taught).mean()

    assert error(150) < error(0) / 2
