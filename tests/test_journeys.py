"""The three guides of docs/guides.md, step by step, at a tiny size."""

import json
import subprocess
from xml.etree import ElementTree

import numpy as np

from origami_models.advantage.__main__ import main as label
from support import calibration
from support.product import BINARY, ROOT, assert_refused, export, origami, origami_json
from support.rig import DEMO, emulator, inject
from support.serving import Gateway, challenge_observation, serving
from support.training import finetune

NETWORK = """
[network]
vision = { width = 16, layers = 1, heads = 1, mlp = 16, patch = 28, image_size = 56 }
prefix = { width = 16, heads = 1, mlp = 16 }
expert = { width = 32, heads = 1, mlp = 32 }
layers = 1
head_size = 16
vocabulary = 8
"""
SETTINGS = """
[senses]
joint_token = true
[policy]
tokenizer = "tokenizer.json"
horizons = [15, 30]
flow_steps = 2
[export]
precision = "fp32"
frames = 1
[training]
steps = 2
batch = 4
warm_up_steps = 1
evaluation_batches = 1
"""


def test_the_engineer_goes_from_a_checkpoint_to_a_report_and_rolls_back(tiny_checkpoint, tmp_path):
    bundle = export(tiny_checkpoint, tmp_path / "bundle")
    assert origami_json("inspect", bundle)["precision"] == "fp32"
    assert origami_json("bench", bundle, "--calls", 2)["latency_ms"]["p50"] > 0

    slots = ["--slots", tmp_path / "slots"]
    for each in (DEMO, bundle):
        origami_json("install", each, *slots)
    origami_json("rollback", *slots)

    flaws = {"fingertips": {"left_index": {"bias": [0, 0, 2, 0, 0, 0]}}}
    robot = ["--robot", "sim", "--calibration", tmp_path / "robot.json"]
    robot += ["--flaws", calibration.write_json(tmp_path / "flaws.json", flaws)]
    calibration.passed(tmp_path, "tactile", "--bias-only", *robot)
    active, recording = tmp_path / "slots/active", tmp_path / "run.mcap"
    run = origami_json("run", active, *robot, "--virtual-time", "--record", recording)
    assert run["outcome"] == "success"
    origami_json("report", recording, "-o", tmp_path / "run.html")
    assert "success" in (tmp_path / "run.html").read_text()


def test_the_rig_operator_breaks_a_link_and_reads_which(tmp_path):
    def links():
        result = origami("rig", "run", "--robot", robot, "--scenario", "links", "-o", tmp_path)
        return result, ElementTree.parse(tmp_path / "junit.xml").find("testsuite")

    with emulator(tmp_path, "north") as robot:
        result, suite = links()
        assert (result.returncode, suite.get("failures")) == (0, "0")
        inject(robot, "freeze wrist_left")
        result, suite = links()
    assert_refused(result, "`links` failed", status=1)
    assert "wrist_left" in suite.find("testcase/failure").get("message")


def test_the_researcher_learns_from_labelled_rollouts_and_submits(tmp_path):
    data, config, study = (
        tmp_path / "data",
        tmp_path / "policy.toml",
        BINARY.parent / "origami-study",
    )
    expert = ["--kind=expert", "--seasons=2", "--episodes=2"]
    subprocess.run([study, "demonstrate", data / "teleop", *expert], check=True)
    stats = origami_json("calibrate", "stats", data, "-o", tmp_path / "stats.json", "--hold-out", 1)

    tokenizer = json.loads((ROOT / "models/demo/tokenizer.json").read_text())
    tokenizer["model"]["vocab"] |= {"positive": 6, "negative": 7}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    config.write_text(NETWORK + SETTINGS)
    first = finetune(config, data, tmp_path / "first", {"data": {"hold_out": 1}})
    assert first["held_out"] == stats["held_out"]

    trial = ["--robot", "sim", "--seconds", 3]
    old = first["export"]["bundle"]
    origami_json("eval", old, *trial, "--episodes", 1, "--record", "-o", tmp_path / "monday")
    recordings = (tmp_path / "monday/recordings").glob("*.mcap")
    rollouts = [*recordings, "-o", data / "monday", "--task", "press the creases"]
    subprocess.run([BINARY.parent / "make-dataset", *rollouts], check=True)
    labelling = ["steam", data, "-o", tmp_path / "labels", "--expert", "teleop/*", "--steps", 2]
    assert label([*map(str, labelling)]) == 0

    config.write_text(f"base = {json.dumps(first['checkpoint'])}\n{SETTINGS}")
    changes = {"data": {"labels": tmp_path / "labels", "hold_out": 0}, "policy": {"advantage": {}}}
    new = finetune(config, data, tmp_path / "second", changes)["export"]["bundle"]
    origami_json("eval", new, *trial, "--episodes", 1, "-o", tmp_path / "tuesday")
    tables = (tmp_path / day / "trials.csv" for day in ("monday", "tuesday"))
    compared = origami_json("eval", "compare", *tables)
    assert {policy["name"] for policy in compared["policies"]} == {str(old), str(new)}

    with Gateway() as gateway, serving(new, "challenge", env=gateway.env):
        gateway.wait_for_server()
        actions = gateway.ask("infer", observation=challenge_observation())["actions"]
    assert actions.shape == (30, 65) and np.isfinite(actions).all()
