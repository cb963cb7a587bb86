"""Demonstrations, the demo's training and distillation, on very short schedules."""

import json
import subprocess

import pytest

from support.product import BINARY, ROOT, assert_refused
from support.training import finetune

DEMO_RECIPE = ROOT / "models/demo/finetune.toml"


def study(*arguments):
    command = [BINARY.with_name("origami-study"), *map(str, arguments), "--json"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    study("demonstrate", folder / "data", "--seasons=2", "--episodes=8").check_returncode()
    schedule = {"steps": 150, "longest_horizon_steps": 145, "warm_up_steps": 10}
    schedule |= {"batch": 16, "micro_batch": 16}
    changes = {"training": schedule, "export": {"precision": "fp32"}}
    return folder / "run", finetune(DEMO_RECIPE, folder / "data", folder / "run", changes)


def test_a_short_training_brings_held_out_actions_closer_to_the_teachers(student):
    _, report = student
    assert report["held_out"] == ["season-01"]
    assert report["errors"][150]["all"] < report["errors"][0]["all"] / 2


def test_distillation_never_learns_from_the_held_out_sheet_and_resumes(student, tmp_path):
    def distil(*options):
        sizes = ["--environments=15", "--rounds=1", "--episodes=16", "--steps=2"]
        recipe = ROOT / "models/study/recipes/distil.toml"
        return study("distil", recipe, student[0], "-o", tmp_path, *sizes, *options)

    first = distil()
    assert first.returncode == 0, first.stderr
    starts = [start for start, _ in json.loads((tmp_path / "outcomes-1.json").read_text())["value"]]
    assert starts[:14] == list(range(14)) and len(starts) == 16 and 14 not in starts
    survey = json.loads(first.stdout)["survey"]
    assert [survey[part][1] for part in ("training", "held_out")] == [14, 5]

    again = distil()
    assert (again.stdout, again.stderr) == (first.stdout, "")
    assert_refused(distil("--sampling=uniform"), "another `sampling`", status=1)
