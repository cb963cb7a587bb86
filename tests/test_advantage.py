"""`scripts/label` on a toy task, and fine-tuning with its labels."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from origami_models.advantage import fit
from origami_models.advantage.__main__ import main
from origami_models.advantage.probe import auc
from origami_models.checkpoint import open_checkpoint
from origami_models.checkpoint.weights import Weights
from origami_models.data.labels import FILE, Labels
from origami_models.errors import InputError
from origami_models.training.config import read_config
from origami_models.training.plan import make_plan
from support.datasets import write_season
from support.planting import by_kind, retiming, slide
from support.product import ROOT
from support.training import finetune

REACH = 8
STEAM = ["--expert=demo*", f"--max-offset={REACH}", "--bins=8", "--members=2", "--batch=32"]
POLICY = """
[network]
vision = { width = 16, layers = 1, heads = 2, mlp = 16, patch = 14, image_size = 14 }
prefix = { width = 32, heads = 1, mlp = 32 }
expert = { width = 96, heads = 2, mlp = 64 }
layers = 2
head_size = 16
vocabulary = 8
[senses]
joint_token = true
[data]
hold_out = 0
[policy]
tokenizer = "tokenizer.json"
horizons = [2]
flow_steps = 2
advantage = {}
[export]
precision = "fp32"
frames = 1
[training]
steps = 0
batch = 32
micro_batch = 32
optimizer = "muon"
learning_rate = 1e-2
warm_up_steps = 5
precision = "fp32"
flow_times = "sampler"
augment = false
gradient_checkpointing = false
evaluation_batches = 1
ema = 0
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Steady demonstrations, and rollouts that stall and go back, with what each frame does."""
    root, random = tmp_path_factory.mktemp("planted") / "data", np.random.default_rng(0)
    lengths = random.integers(36, 44, 20)
    write_season(root / "demos", [slide(np.linspace(0, 1, it), random) for it in lengths])
    timings = [retiming(40, random, 16) for _ in range(6)]
    rollouts = [slide(shown / 39, random, look_every=2) for shown, _ in timings]
    write_season(root / "rollouts", rollouts, outcomes=["success"] * 6)
    return root, [kinds for _, kinds in timings]


@pytest.fixture
def label(capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--json"]) == status
        out, error = capsys.readouterr()
        return error if status == 2 else json.loads(out)

    return run


@pytest.fixture
def config(tmp_path):
    tokenizer = json.loads((ROOT / "models/demo/tokenizer.json").read_text())
    tokenizer["model"]["vocab"] |= {"positive": 6, "negative": 7}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_steam_tells_stalls_and_reversals_from_progress_by_sight_alone(planted, label, tmp_path):
    before = contents(planted[0])
    report = label("steam", planted[0], "-o", tmp_path, *STEAM, "--steps=100", "--state=none")
    assert contents(planted[0]) == before
    progress, stall, reversal = by_kind(planted[0], "rollouts", planted[1], tmp_path, REACH)
    assert min(auc(progress, stall), auc(progress, reversal), auc(stall, reversal)) >= 0.9
    shares = [report["seasons"][it]["positive_share"] for it in ("demos", "rollouts")]
    assert shares == pytest.approx([0.8, 0.3], abs=0.02)
    assert report["held_out"]["error"] < report["held_out"]["guess"] / 2


def test_recap_prefers_progress_and_fine_tuning_gets_its_labels(planted, label, config, tmp_path):
    root, labels = planted[0], tmp_path / "labels"
    # The toy's touch is nothing but noise.
    options = [f"--lookahead={REACH}", "--steps=100", "--batch=32", "--state=joints"]
    report = label("recap", root, "-o", labels, *options)
    progress, stall, reversal = by_kind(root, "rollouts", planted[1], labels, REACH)
    # A stall gains no value and costs its time. Going back also loses what the time had gained.
    cost = REACH / len(planted[1][0])
    assert stall.mean() == pytest.approx(-cost, abs=0.01)
    assert reversal.mean() < -1.5 * cost < -0.5 * cost < progress.mean()
    shares = [report["seasons"][it]["positive_share"] for it in ("demos", "rollouts")]
    assert shares == pytest.approx([1, 0.3], abs=0.01)

    def plan(data, **changes):
        return make_plan(read_config(config, [{"data": {"root": data} | changes}]), config)

    labelled = plan(root, labels=labels)
    given = [labelled.training.sequence(it)[0].is_positive for it in range(len(labelled.training))]
    assert given == load_file(labels / FILE)["positive"].tolist()
    assert labelled.digest() != plan(root).digest()
    plan(root, labels=labels, exclude=["demos"])

    other = shutil.copytree(root / "demos", tmp_path / "other/rollouts").parent
    with pytest.raises(InputError, match="made for other data than rollouts, episode 0"):
        plan(other, labels=labels)
    (other / "rollouts").rename(other / "tuesday")
    with pytest.raises(InputError, match="no labels for tuesday, episode 0"):
        plan(other, labels=labels)


def test_a_stopped_run_resumes_to_the_same_labels(planted, label, tmp_path, monkeypatch):
    command = ["steam", planted[0], *STEAM, "--steps=4", "--batch=4", "--exclude=rollouts", "-o"]
    monkeypatch.setattr(fit, "SAVE_EVERY", 2)
    monkeypatch.setattr(fit, "HELD_OUT_EXAMPLES", 4)
    label(*command, tmp_path / "whole")
    save = fit.Saves.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fit.Saves, "save", save_and_stop)
        assert main([*map(str, command), str(tmp_path / "cut")]) == 130
    assert not (tmp_path / "cut" / FILE).exists()
    assert "differs in seed" in label(*command, tmp_path / "cut", "--seed=1", status=2)
    label(*command, tmp_path / "cut")
    assert (tmp_path / "cut" / FILE).read_bytes() == (tmp_path / "whole" / FILE).read_bytes()


def test_more_rollouts_are_scored_without_more_training(planted, label, tmp_path, monkeypatch):
    command = ["steam", planted[0], "-o", tmp_path, *STEAM, "--steps=2", "--batch=4"]
    monkeypatch.setattr(fit, "HELD_OUT_EXAMPLES", 4)
    before = label(*command, "--exclude=rollouts")["seasons"]
    monkeypatch.delattr(fit.Optimizer, "rate")
    after = label(*command)["seasons"]
    assert after["demos"] == before["demos"]
    assert after["rollouts"]["frames"] == 6 * 44


@pytest.mark.parametrize("is_frozen", [True, False])
def test_members_start_from_a_checkpoints_tower(tiny_checkpoint, label, tmp_path, is_frozen):
    root = write_season(tmp_path / "data", [slide(np.linspace(0, 1, 5), np.random.default_rng(0))])
    options = ["--vision", tiny_checkpoint, *["--freeze-vision"] * is_frozen, "--workers=1"]
    label("steam", root, "-o", tmp_path / "labels", *options, "--steps=1", "--batch=2")
    stored = load_file(tmp_path / "labels/monitor/weights-00.safetensors")
    start = Weights(tiny_checkpoint).read("vision.layers.0.mlp.fc1.weight").numpy()
    towers = [it for name, it in stored.items() if re.fullmatch(r"towers.\d.0.up.weight", name)]
    assert len(towers) == (1 if is_frozen else 3)
    for tower in towers:
        assert tower == pytest.approx(start, abs=1e-3)
        assert np.array_equal(tower, start) == is_frozen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["steam", "--expert=monday"], "`monday` matches none of the seasons"),
        (["steam", "--rollouts=*"], "name their seasons with --expert"),
        (["recap", "--expert=*"], "--rollouts"),
        (["recap", "--expert=*", "--rollouts=demos"], "matches both"),
        (["steam", "--bins=6"], "--bins must be even and divide 64"),
        (["steam", "--rollout-share=30"], "--rollout-share"),
        (["steam", "--cameras=side"], "no camera ['side']"),
        (["steam", "--state=none,joints"], "stands alone"),
        (["steam", "--batch=6", "--micro-batch=4"], "must divide"),
        (["steam", "--freeze-vision"], "needs --vision"),
    ],
)
def test_bad_options_are_refused_by_name(planted, label, tmp_path, arguments, cause):
    assert cause in label(*arguments, planted[0], "-o", tmp_path / "labels", status=2)
    assert not (tmp_path / "labels").exists()


def test_labels_are_never_written_into_a_dataset_or_over_other_files(planted, label, tmp_path):
    (tmp_path / "demos").symlink_to(planted[0] / "demos")
    for root, output in ((planted[0], planted[0] / "labels"), (tmp_path, tmp_path / "demos/new")):
        assert "within the dataset" in label("steam", root, "-o", output, status=2)
    assert "not a run's folder" in label("steam", planted[0], "-o", tmp_path, status=2)


def test_a_damaged_or_newer_file_of_labels_is_refused(tmp_path):
    for metadata, cause in (
        (None, "not a file of advantage labels"),
        ({"origami_labels": '{"format": 2}'}, "has format 2"),
        ({"origami_labels": '{"format": 1, "method": "", "episodes": []}'}, "`scores`"),
    ):
        save_file({"scores": np.zeros(3)}, tmp_path / FILE, metadata)
        with pytest.raises(InputError, match=cause):
            Labels(tmp_path)
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:-5])
    with pytest.raises(InputError, match=FILE):
        Labels(tmp_path)


def test_the_checks_tell_a_policy_that_heeds_its_label_from_one_that_does_not(
    label, config, tmp_path
):
    random = np.random.default_rng(1)

    def season(name, is_visible):
        """Good episodes act one way and bad ones the other. Only `is_visible` shows which."""
        episodes = [slide(np.linspace(0, 1, 20), random) for _ in range(32)]
        for number, each in enumerate(episodes):
            each["action"][:] = each["action"] * 0.1 + (0.5 if number % 2 else -0.5)
            each["observation.state"][:, 5:9] += 0.3 * (number % 2) * is_visible
        return write_season(tmp_path / name, episodes, outcomes=["failure", "success"] * 16)

    hidden, visible = season("hidden", False), season("visible", True)
    finetune(config, hidden, tmp_path / "raw")
    finetune(config, hidden, tmp_path / "taught", {"training": {"steps": 80}})
    raw, taught = (tmp_path / it / "checkpoint" for it in ("raw", "taught"))
    assert open_checkpoint(raw).network.config.vision.heads == 2

    heeded = label("check", hidden, taught, "--samples=256")
    assert heeded["flip_change"] == pytest.approx(1, abs=0.25)
    assert heeded["probe_auc"] < 0.8
    ignored = label("check", visible, raw, "--samples=256", status=1)
    assert ignored["flip_change"] < 0.05
    assert ignored["probe_auc"] > 0.95
    unlabelled = write_season(tmp_path / "demos", [slide(np.zeros(9), random)] * 4)
    assert "negative samples" in label("check", unlabelled, raw, status=2)


def test_a_tokenizer_that_cannot_tell_the_labels_apart_is_refused(planted, config):
    policy = {"tokenizer": str(ROOT / "models/demo/tokenizer.json")}
    stated = read_config(config, [{"data": {"root": planted[0]}, "policy": policy}])
    with pytest.raises(InputError, match="the same tokens"):
        make_plan(stated, config)
