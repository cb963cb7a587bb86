"""Against what the Mixture-of-Horizons authors' model computes from a tiny checkpoint."""

import json
import subprocess

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from safetensors.torch import load

import origami_bindings
from origami_models.checkpoint import open_checkpoint
from origami_models.network import Inputs
from support import openpi
from support.product import ROOT, export, origami_json, save_input, shared, try_export


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moh") / "bundle"
    command = [ROOT / "scripts/export-engine", shared("moh-tiny"), "-o", "bundle", "--json"]
    output = subprocess.check_output([*command, "--precision", "fp32"], cwd=folder.parent)
    assert json.loads(output)["checks"][0]["max_error"] < 1e-4
    return folder


def case_files(number):
    return [shared(f"moh-tiny/cases/{number}.{part}.safetensors") for part in ("input", "expected")]


def normalized(actions):
    stats = json.loads(shared("moh-tiny/assets/origami/norm_stats.json").read_text())
    return openpi.normalize(np.array(actions), stats["norm_stats"]["actions"])


@pytest.mark.parametrize("number", range(3))
def test_infer_gives_the_authors_tokens_actions_and_replan_length(bundle, number):
    given, expected = case_files(number)
    result, expected = origami_json("infer", bundle, "--input", given), load_file(expected)
    assert result["tokens"] == expected["tokens"].tolist()
    assert result["replan_steps"] == expected["replan_steps"].item()
    error = np.abs(normalized(result["actions"]) - expected["actions_normalized"]).max()
    print(f"largest normalised error {error:.1e}")
    assert error < 1e-3
    np.testing.assert_allclose(result["disagreement"], expected["disagreement"], atol=1e-3)


def test_pytorch_gives_each_horizons_velocity_and_gate_logit():
    given, expected = case_files(0)
    checkpoint, expected = open_checkpoint(shared("moh-tiny")), load(expected.read_bytes())
    prepared = load(origami_bindings.Preprocessor(checkpoint.spec).prepare(given.read_bytes()))
    with torch.no_grad():
        context = checkpoint.network.prefill(Inputs(**{k: v[None] for k, v in prepared.items()}))
        noise = load(given.read_bytes())["noise"][None]
        outputs = checkpoint.network.velocities(context, noise, torch.ones(1))
    for actual, name in zip(outputs, ("horizon_velocities", "gate_logits"), strict=True):
        padded = context.horizons.unpack(actual)[0]
        torch.testing.assert_close(padded, expected[name][0], atol=1e-4, rtol=0)


def test_bf16_stays_near_the_authors_actions(tmp_path):
    bundle = export(shared("moh-tiny"), tmp_path / "bundle", precision="bf16")
    given, expected = case_files(1)
    actions = origami_json("infer", bundle, "--input", given)["actions"]
    error = np.abs(normalized(actions) - load_file(expected)["actions_normalized"]).max()
    assert 1e-4 < error < 0.05


def test_a_users_reference_passes_and_exposes_a_wrong_convention(tmp_path, capsys):
    given, expected = map(load_file, case_files(2))
    reference = save_input(given | {"actions": expected["actions"]}, tmp_path / "own.safetensors")
    export(shared("moh-tiny"), tmp_path / "right", "--reference", reference)

    policy = tmp_path / "policy.toml"
    policy.write_text(shared("moh-tiny/policy.toml").read_text().replace('"padded"', '"valid"'))
    options = ["--policy", policy, "--tokenizer", shared("moh-tiny/tokenizer.model")]
    status = try_export(shared("moh-tiny"), tmp_path / "wrong", *options, "--reference", reference)
    assert status == 1
    assert "own.safetensors" in capsys.readouterr().err
    assert not (tmp_path / "wrong").exists()
