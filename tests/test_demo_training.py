"""The path behind `scripts/train-demo`, on a very short schedule."""

import subprocess

from support.product import BINARY, ROOT
from support.training import finetune


def test_a_short_training_brings_held_out_actions_closer_to_the_teachers(tmp_path):
    build = "cargo build --release --locked --package origami-demo --example demonstrate"
    subprocess.run(build.split(), cwd=ROOT, check=True)
    sizes = ["--seasons=2", "--episodes=8"]
    subprocess.run([BINARY.parent / "examples/demonstrate", tmp_path / "data", *sizes], check=True)
    schedule = {"steps": 150, "longest_horizon_steps": 145, "warm_up_steps": 10}
    schedule |= {"batch": 16, "micro_batch": 16}
    changes = {"training": schedule, "export": {"precision": "fp32"}}
    report = finetune(
        ROOT / "models/demo/finetune.toml", tmp_path / "data", tmp_path / "run", changes
    )
    assert report["held_out"] == ["season-01"]
    assert report["errors"][150]["all"] < report["errors"][0]["all"] / 2
