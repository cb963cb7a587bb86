"""`scripts/finetune`, from a tiny base with 32 actions."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from pyarrow import parquet

from origami_models.checkpoint import open_checkpoint
from origami_models.data.loader import Draws, MicroBatches
from origami_models.errors import CheckError, InputError
from origami_models.network import StackConfig
from origami_models.training.__main__ import main
from origami_models.training.augment import augment
from origami_models.training.config import read_config
from origami_models.training.saves import Saves
from origami_models.training.world import World
from support.checkpoints import observation, write_checkpoint
from support.datasets import episode, observations, samples_of, write_season
from support.product import ROOT, infer, origami_json, shared
from support.training import changed_tensors, curve, finetune
from support.whole_policy import BASE

RECIPES = ROOT / "models/recipes"
STOCK = replace(BASE, prefix=StackConfig(8, 2, 16), layers=2, action_width=32, gated=False)
SHORT = {"batch": 4, "micro_batch": 2, "warm_up_steps": 1, "evaluation_batches": 1}
SHORT |= {"learning_rate": 1e-3, "precision": "fp32"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("base") / "pi05", STOCK, vision_heads=2)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "seasons"
    for number in range(4):
        write_season(root / f"season_{number}", [episode(n, [number, n]) for n in (45, 30)])
    return root


@pytest.fixture
def config(base, data, tmp_path):
    """Writes a configuration with every part that has a state or draws at random."""

    def write(**training):
        sequences = "{ segments = 2, segment_length = 2 }"
        lines = [f"{key} = {json.dumps(value)}" for key, value in (SHORT | training).items()]
        (path := tmp_path / "config.toml").write_text(
            f'base = "{base}"\n[data]\nroot = "{data}"\n[senses]\ntouch_frames = 3\n'
            '[export]\nprecision = "fp32"\nframes = 1\n'
            '[policy]\ncameras = ["head_left", "wrist_left"]\nstate = ["joints", "tactile"]\n'
            "horizons = [4, 8]\nmixture = {}\nmemory = { heads = 2 }\nadvantage = {}\n"
            f"chunking = {{ max_delay = 2 }}\n[training]\nsequences = {sequences}\n"
            + "\n".join(lines)
        )
        return path

    return write


def start(config, output, *options, **process_options):
    command = [sys.executable, "-m", "origami_models.training", config, "-o", output, *options]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=env, **process_options)


def changes(base, output):
    return changed_tensors(
        open_checkpoint(output / "checkpoint").network, base, output / "checkpoint"
    )


def test_each_phases_recipe_ends_in_a_bundle_that_the_runtime_serves(
    base, data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    short = SHORT | {"precision": "bf16", "sequences": {"segments": 2, "segment_length": 2}}
    for phase in range(5):
        own = {"base": str(base)} if phase < 3 else {}
        steps = {"training": {"steps": 2}} if phase != 3 else {}
        small = {"training": short | {"batch": 2}, "export": {"frames": 1}}
        output = tmp_path / f"runs/p{phase}"
        report = finetune(RECIPES / f"p{phase}.toml", data, output, own, steps, small)
        assert report["held_out"] == ["season_2"]
        groups = {"all", "left_arm", "left_hand", "right_arm", "right_hand", "body", "neck"}
        assert set(report["errors"][0]) == groups
        assert np.shape(infer(output / "bundle", observation())["actions"]) == (30, 65)
        spec = json.loads((output / "bundle/policy.json").read_text())
        has = [
            spec["touch_frames"],
            spec["mixture"],
            spec["tuning"]["coherence"]["scale"] > 1,
            spec["memory"],
        ]
        assert [bool(part) for part in has] == [phase > index for index in range(4)]


def test_going_from_32_to_65_actions_replaces_only_the_projections(base, data, tmp_path):
    untrained = {"base": str(base), "training": SHORT | {"steps": 0}, "export": {"frames": 1}}
    finetune(RECIPES / "p0.toml", data, tmp_path / "run", untrained)
    modules = ("action_in_proj", "action_out_proj", "gate_out_proj", "gate_noise_layer")
    assert changes(base, tmp_path / "run") == {
        f"{m}.{p}" for m in modules for p in ("weight", "bias")
    }


@pytest.mark.parametrize(
    ("mode", "kept"),
    [
        ("full", r"prefix\.embed_tokens\..*"),
        ("expert", r"(vision|projector|prefix)\..*"),
        ("lora", r"(vision|projector|prefix\.embed_tokens)\..*|(prefix|expert)\..*norm\..*"),
    ],
)
def test_each_mode_changes_its_own_tensors_and_no_others(base, config, data, tmp_path, mode, kept):
    finetune(config(mode=mode, steps=2), data, tmp_path / "run")
    network = open_checkpoint(tmp_path / "run/checkpoint").network
    names = {name for name, _ in network.named_parameters()}
    expected = {name for name in names if "memory" in name or not re.fullmatch(kept, name)}
    # Attention cannot feel a bias of its keys.
    unfelt = {name for name in names if name.endswith("k_proj.bias")}
    assert changes(base, tmp_path / "run") - unfelt == expected - unfelt


def test_merged_adapters_give_the_error_that_training_measured(config, data, tmp_path):
    path = config(mode="lora", steps=3, learning_rate=0.03)
    trained = finetune(path, data, tmp_path / "lora")["errors"]
    merged = {"base": str(tmp_path / "lora/checkpoint"), "training": {"mode": "full", "steps": 0}}
    assert finetune(path, data, tmp_path / "merged", merged)["errors"][0] == pytest.approx(
        trained[3], 1e-4
    )
    assert trained[0] != pytest.approx(trained[3], 1e-2)


def test_two_processes_match_one_with_and_without_gradient_checkpointing(config, data, tmp_path):
    path = config(steps=4, evaluate_every=2)
    two = start(path, tmp_path / "two", "--processes", "2")
    finetune(path, data, tmp_path / "one", {"training": {"gradient_checkpointing": False}})
    assert two.wait() == 0
    for tag, points in (("loss/total", 4), ("optimizer/gradient_norm", 4), ("error/all", 3)):
        expected = curve(tmp_path / "one", tag)
        assert len(expected) == points
        assert curve(tmp_path / "two", tag) == pytest.approx(expected, rel=1e-4)


def test_a_killed_run_resumes_to_the_same_weights(config, data, tmp_path):
    path, output = config(steps=8, save_every=2, batch=2), tmp_path / "killed"
    finetune(path, data, tmp_path / "whole")
    # As it writes its second save, and as it writes the trained checkpoint.
    for signs in (["resume/step-000000002", "resume/partial"], ["checkpoint.partial"]):
        run = start(path, output, "--set", "training.workers=1")
        while run.poll() is None and not all((output / sign).exists() for sign in signs):
            time.sleep(0.002)
        run.kill()
        run.wait()
    finetune(path, data, output)
    assert changes(tmp_path / "whole/checkpoint", output) == set()

    for change, cause in (
        ({"training": {"learning_rate": 0.1}}, r"training\.learning_rate"),
        ({"data": {"exclude": ["season_0"]}}, "the data"),
    ):
        with pytest.raises(InputError, match=f"differs in .*{cause}"):
            finetune(path, data, output, change)


def test_a_run_that_was_saved_in_format_1_is_still_taken_up_by_its_configuration():
    folder = ROOT / "tests/stored/finetune"
    stored = json.loads((folder / "resume/step-000004000/run.json").read_text())
    digests = {key: stored["binding"][key] for key in ("the policy or the data", "the base")}
    config = read_config(folder / "config.toml", [{"data": {"root": folder}}])
    record = Saves(folder, World(torch.device("cpu"))).newest(config.binding() | digests)
    assert record.model_dump(mode="json") == stored


def test_a_signal_to_the_whole_group_saves_although_it_reaches_the_loaders_too(config, tmp_path):
    path, output = config(steps=100_000, save_every=100_000, workers=1), tmp_path / "run"
    with start(path, output, process_group=0) as run:
        try:
            while run.poll() is None:
                if (output / "curves").exists() and curve(output, "loss/total"):
                    os.killpg(run.pid, signal.SIGTERM)
                    break
                time.sleep(0.05)
            assert run.wait(120) == 1
        finally:
            run.kill()
    last = max(curve(output, "loss/total"))
    assert [it.name for it in (output / "resume").iterdir()] == [f"step-{last:09}"]


def test_a_camera_with_a_dot_in_its_name_reaches_the_bundles_keys(base, tmp_path):
    root = write_season(tmp_path / "data", [episode(9, 0, ["head.left"])])
    (path := tmp_path / "config.toml").write_text(f'base = "{base}"')
    policy = {"horizons": [2], "keys": {"cameras": {"head.left": "images/0"}}}
    finetune(path, root, tmp_path / "run", {"policy": policy, "training": SHORT | {"steps": 0}})
    spec = json.loads((tmp_path / "run/bundle/policy.json").read_text())
    assert spec["keys"]["cameras"] == ["images/0"]


def test_a_run_that_diverges_stops_and_writes_no_bundle(config, data, tmp_path):
    with pytest.raises(CheckError, match="not finite"):
        finetune(config(steps=5, learning_rate=1e30), data, tmp_path / "run")
    assert not (tmp_path / "run/bundle").exists()


def test_a_refused_export_keeps_the_training_for_another_precision(config, data, tmp_path):
    path, run = config(steps=2), tmp_path / "run"
    with pytest.raises(CheckError, match="The training is kept"):
        finetune(path, data, run, {"export": {"precision": "bf16", "tolerance": 1e-7}})
    shutil.rmtree(run / "curves")
    finetune(path, data, run, {"export": {"precision": "fp32"}})
    assert (run / "bundle").exists() and not curve(run, "loss/total")


def test_training_keeps_to_the_split_of_the_statistics_that_it_is_given(config, data, tmp_path):
    file = tmp_path / "norm_stats.json"
    made = origami_json("calibrate", "stats", data, "-o", file, "--hold-out", 2)
    given = {"data": {"statistics": file}}
    report = finetune(config(steps=0), data, tmp_path / "given", given)
    assert report["held_out"] == made["held_out"] == ["season_1", "season_3"]
    finetune(config(steps=0), data, tmp_path / "own", {"data": {"hold_out": 2}})
    assert (tmp_path / "own/checkpoint/assets/norm_stats.json").read_text() == file.read_text()
    with pytest.raises(InputError, match="was made for"):
        finetune(config(), data, tmp_path / "other", given, {"policy": {"actions": "relative"}})


def test_a_real_dataset_of_another_robot_ends_in_a_bundle_whose_error_has_fallen(base, tmp_path):
    root = shared("lerobot-v21-g1")
    (path := tmp_path / "g1.toml").write_text(f'base = "{base}"\n[policy]\nhorizons = [5, 10]\n')
    actions = np.array(parquet.read_table(next(root.glob("data/*/*"))).to_pydict()["action"])
    samples = samples_of(root)

    def error(steps):
        schedule = SHORT | {"steps": steps, "learning_rate": 1e-2, "micro_batch": 4, "ema": 0.9}
        finetune(path, root, tmp_path / str(steps), {"training": schedule})
        errors = []
        for frame in range(0, 330, 60):
            seen = samples.observation(samples.sequence(frame)[0])
            served = infer(tmp_path / f"{steps}/bundle", seen)["actions"]
            errors.append(np.abs(served - actions[frame : frame + 10]).mean())
        return np.mean(errors)

    before, after = error(0), error(100)
    print(f"mean error: {before:.3f} before, {after:.3f} after")
    assert after < 0.7 * before


def test_advantage_labels_follow_outcomes_and_interventions_and_are_dropped_at_random(tmp_path):
    episodes = [
        episode(40, seed, ["top"]) | {"intervention": np.zeros(40, bool)} for seed in (0, 1)
    ]
    for each in episodes:
        each["intervention"][20:25] = True
    write_season(tmp_path, episodes, outcomes=["success", "failure"])
    samples = samples_of(tmp_path, horizons=[8], advantage={}, state=[])
    positive = [index for index in range(80) if samples.sequence(index)[0].is_positive]
    assert positive == [*range(13), *range(20, 40), *range(60, 65)]
    plain = observations(samples_of(tmp_path, horizons=[8]))
    assert np.array_equal(
        [it["joints"][0] for it in plain],
        np.vstack([it["observation.state"] for it in episodes])[positive],
    )

    batch = MicroBatches(samples, Draws(0, 800, label_dropout=0.3))[0].parts[0]
    first = samples.sequence(0)[0]
    for label, share in (("none", 0.3), ("positive", 0.7 * 38 / 80), ("negative", 0.7 * 42 / 80)):
        tokens = samples.prepare(first, label)["tokens"].tolist()
        prompts = (
            row[mask].tolist()
            for row, mask in zip(batch["tokens"], batch["token_mask"], strict=True)
        )
        assert sum(prompt == tokens for prompt in prompts) / 800 == pytest.approx(share, abs=0.05)


def test_augmentation_moves_only_head_cameras_and_leaves_touch_alone():
    torch.manual_seed(0)
    pixels = torch.full((4, 6, 40, 40, 3), -0.5)
    pixels[:, :, :, 12:] = 0.5
    head, wrist, touch = augment(pixels, ["head", "wrist", "tactile_raw"]).chunk(3, dim=1)
    assert touch.equal(pixels[:, :2])
    assert head[:, 0].equal(head[:, 1])
    assert all(len(it.unique()) == 2 and not it.equal(pixels[0, :2]) for it in wrist)
    assert all(len(it.unique()) > 2 for it in head)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("training.stpes=3", "training.stpes"),
        ("training.micro_batch=3", "must divide"),
        ("policy.cameras=['chest']", "no camera ['chest']"),
        ("policy.rate_hz=50", "30.0 fps"),
        ("policy.state=['joints']", "needs `tactile`"),
        ("base=/no/such/folder", "not a checkpoint's folder"),
        ("data.root=/no/such/folder", "/no/such/folder"),
        ("extends", "KEY=VALUE"),
        ("export.precision=int8", "at least two `frames`"),
        ("network.head_size=7", "`network.head_size`: Input should be a multiple of 2"),
        ("network.vision={width=8,layers=1,heads=3,mlp=8,patch=2,image_size=4}", "divide `width`"),
    ],
)
def test_a_bad_setting_is_refused_by_name(config, tmp_path, capsys, change, words):
    assert main([str(config()), "-o", str(tmp_path / "run"), "--set", change]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["export", "--help"], 0),
        (["export", "/no/such/folder", "-o", "bundle"], 2),
        (["training", "--help"], 0),
        (["training", RECIPES / "p0.toml", "--data", ".", "--set", "training.stpes=3"], 2),
        (["training", RECIPES / "p0.toml", "--data", "/no/such/folder"], 2),
    ],
)
def test_help_and_a_mistyped_option_do_not_load_pytorch(tmp_path, words, status):
    command = [sys.executable, "-X", "importtime", "-m", f"origami_models.{words[0]}", *words[1:]]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status
    assert "argparse" in loaded and "torch" not in loaded


def test_a_base_that_does_not_fit_is_refused_and_so_is_a_foreign_folder(config, data, tmp_path):
    finetune(config(steps=0), data, tmp_path / "first")
    grown = {"base": str(tmp_path / "first/checkpoint")}
    for change, cause in (
        ({"senses": {"touch_frames": 5}}, r"tactile\.in_proj\.weight` has shape"),
        ({"policy": {"memory": {"layers": [1]}}}, r"no place for .*layers\.0\.memory"),
    ):
        with pytest.raises(InputError, match=cause):
            finetune(config(), data, tmp_path / "second", grown, change)
    with pytest.raises(InputError, match="not a run's folder"):
        finetune(config(), data, data)
