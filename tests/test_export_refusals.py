"""A checkpoint that cannot be served as it was trained is refused by name, and leaves nothing."""

import json
import shutil

import pytest
import torch

from support.checkpoints import edit_tensors, observation, stats_path
from support.product import export, infer, origami_json, save_input, try_export

LAYER = "paligemma_with_expert.gemma_expert.model.layers.0"
UP = f"{LAYER}.mlp.up_proj.weight"
EMBEDDING = "paligemma_with_expert.paligemma.model.language_model.embed_tokens.weight"


@pytest.fixture
def checkpoint(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "checkpoint")


@pytest.fixture
def refused(checkpoint, capsys):
    def check(*words, options=(), status=2):
        before = set(checkpoint.parent.iterdir())
        assert try_export(checkpoint, checkpoint.with_name("bundle"), *options) == status
        message = capsys.readouterr().err
        assert all(word in message for word in words), message
        assert set(checkpoint.parent.iterdir()) == before

    return check


def edit_policy(checkpoint, key, value):
    path = checkpoint / "policy.toml"
    lines = [line for line in path.read_text().splitlines() if not line.startswith(f"{key} ")]
    path.write_text("\n".join(lines + ([f"{key} = {value}"] if value else [])))


TENSOR_FAULTS = {
    "missing": (lambda t: t.pop(UP), [UP, "missing"]),
    "no embedding": (lambda t: t.pop(EMBEDDING), [EMBEDDING, "lm_head"]),
    "half a gate": (lambda t: t.pop("gate_out_proj.weight"), ["gate_out_proj.weight"]),
    "renamed": (lambda t: t.update(up=t.pop(UP)), [UP, "`up`"]),
    "shortened": (lambda t: t.update({UP: t[UP][:-1]}), [UP, "[35, 20]", "[36, 20]"]),
    "transposed": (lambda t: t.update({UP: t[UP].T}), [UP, "[20, 36]"]),
    "flattened": (lambda t: t.update({UP: t[UP].flatten()}), [UP, "[720]"]),
    "not finite": (lambda t: t[UP][3].fill_(torch.nan), [UP, "not finite"]),
    "integers": (lambda t: t.update({UP: t[UP].to(torch.int8)}), [UP, "I8"]),
    "lora": (lambda t: t.update({f"{LAYER}.mlp.lora_a": torch.ones(2)}), ["lora_a", "LoRA"]),
}


@pytest.mark.parametrize("fault", TENSOR_FAULTS)
def test_a_bad_tensor(checkpoint, refused, fault):
    edit, words = TENSOR_FAULTS[fault]
    edit_tensors(checkpoint, edit)
    refused(*words)


def test_a_cut_off_weights_file_names_the_first_tensor_lost(checkpoint, refused):
    path = checkpoint / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-10])
    refused("model.safetensors", "cut off", "time_mlp_out.weight")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "policy.toml", "assets/robot/norm_stats.json"]
)
@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe{" * 9])
def test_a_missing_or_unreadable_file(checkpoint, refused, name, content):
    (checkpoint / name).unlink()
    if content is not None:
        (checkpoint / name).write_bytes(content)
    refused(name.split("/")[-1])


def shorten(stats):
    stats.update({name: values[:-1] for name, values in stats.items()})


STATISTICS_FAULTS = {
    "absent": (lambda s: s["state"].update(q99=None), ["`state`", "`q99` is missing"]),
    "misnamed": (lambda s: s.update(action=s.pop("actions")), ["`actions`", "'action'"]),
    "one short": (lambda s: s["actions"]["q01"].pop(), ["`q01` has 64", "`q99` has 65"]),
    "state short": (lambda s: shorten(s["state"]), ["`state`", "124"]),
    "actions short": (lambda s: shorten(s["actions"]), ["`actions`", "64"]),
    "features swapped": (lambda s: s.update(state=s["actions"], actions=s["state"]), ["125"]),
    "bounds swapped": (
        lambda s: s["state"].update(q01=s["state"]["q99"], q99=s["state"]["q01"]),
        ["`q99` is below `q01`"],
    ),
    "not finite": (lambda s: s["state"]["q01"].__setitem__(7, float("nan")), ["q01", "index 7"]),
}


@pytest.mark.parametrize("fault", STATISTICS_FAULTS)
def test_bad_statistics(checkpoint, refused, fault):
    edit, words = STATISTICS_FAULTS[fault]
    content = json.loads(stats_path(checkpoint).read_text())
    edit(content["norm_stats"])
    stats_path(checkpoint).write_text(json.dumps(content))
    refused(*words)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("max_prompt_tokens", "514", ["515", "514", "max_prompt_tokens"]),
        ("max_prompt_tokens", None, ["max_prompt_tokens", "padded"]),
        ("prompt", None, ["--prompt"]),
        ("prompt", '" "', ["empty"]),
        ("actions", None, ["`actions`", "required"]),
        ("horizon", "30", ["`horizon`"]),
        ("horizons", "[10, 5, 30]", ["horizons", "[10, 5, 30]"]),
        ("resize", '"crop"', ["`resize`", "stretch"]),
        ("cameras", '["a", "a"]', ["`a` twice"]),
        ("masked_cameras", '["tail"]', ["tail"]),
        ("joints", '["a"]', ["1 names", "65"]),
        ("absolute_joints", '["gripper"]', ["gripper"]),
        ("tokenizer", '"policy.toml"', ["policy.toml", "not a SentencePiece"]),
        ("vision_heads", "5", ["vision_heads", "32"]),
    ],
)
def test_a_bad_setting(checkpoint, refused, key, value, words):
    edit_policy(checkpoint, key, value)
    refused(*words)


def test_horizons_that_conflict_with_the_checkpoints_own_show_both(checkpoint, refused):
    (checkpoint / "config.json").write_text('{"action_horizon": 50}')
    refused("is 30", "with 50 steps")


def test_an_export_past_its_tolerance(refused):
    refused("PyTorch", "bf16", options=["--precision", "bf16", "--tolerance", "1e-5"], status=1)


def test_a_reference_without_actions(checkpoint, refused):
    reference = save_input(observation(), checkpoint / "own.safetensors")
    refused("own.safetensors", "`actions` is missing", options=["--reference", reference])


def test_an_earlier_bundle_survives_a_failure_and_other_files_are_never_replaced(checkpoint):
    bundle = export(checkpoint, checkpoint.with_name("bundle"))
    assert try_export(checkpoint, bundle, "--tolerance", "1e-5", precision="bf16") == 1
    assert origami_json("inspect", bundle)["precision"] == "fp32"
    assert (
        origami_json("inspect", export(checkpoint, bundle, precision="bf16"))["precision"] == "bf16"
    )

    (bundle / "notes.txt").write_text("mine")
    for folder in (bundle, checkpoint):
        before = set(folder.iterdir())
        assert try_export(checkpoint, folder) == 2
        assert set(folder.iterdir()) == before


def test_other_spellings_give_the_same_bundle_and_tuned_weights_a_different_one(
    checkpoint, tiny_bundle
):
    def respell(tensors):
        tensors["paligemma_with_expert.paligemma.lm_head.weight"] = tensors.pop(EMBEDDING)
        for name in list(tensors):
            other = name.replace("vision_model.", "").replace("time_mlp", "action_time_mlp")
            tensors[f"model.{other}"] = tensors.pop(name)

    edit_tensors(checkpoint, respell)
    edit_policy(checkpoint, "actions", '"Absolute"')
    policy = checkpoint / "policy.toml"
    policy.write_text(policy.read_text(), encoding="utf-8-sig", newline="\r\n")
    base, bundle = infer(tiny_bundle, observation()), checkpoint.with_name("bundle")
    assert infer(export(checkpoint, bundle), observation()) == base

    edit_tensors(checkpoint, lambda tensors: tensors[f"model.{UP}"].mul_(1.5))
    assert infer(export(checkpoint, bundle), observation())["actions"] != base["actions"]
