"""fp8 and int8 exports: calibrated on some of the user's frames, and measured on the others."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from support.checkpoints import observation
from support.product import origami_json, save_input, try_export

PREFIX = "paligemma_with_expert.paligemma.model.language_model.layers.0"
STORED = {"fp8": torch.float8_e4m3fn, "int8": torch.int8}


@pytest.fixture
def frames(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for seed in range(8):
        save_input(observation(seed=seed), folder / f"{seed}.safetensors")
    return folder


@pytest.fixture
def quantize(tiny_checkpoint, frames, tmp_path, capsys):
    def run(precision, *options, checkpoint=tiny_checkpoint):
        options = ["--frames", frames, "--json", *options]
        status = try_export(checkpoint, tmp_path / "bundle", *options, precision=precision)
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out), load_file(tmp_path / "bundle/weights-00.safetensors")

    return run


@pytest.mark.parametrize("precision", STORED)
def test_the_error_is_measured_on_frames_that_did_not_set_the_scales(quantize, frames, precision):
    report, weights = quantize(precision, "--tolerance", 0.3)
    checks = report["checks"]
    assert [check["against"] for check in checks] == [
        f"PyTorch on {frames / name}" for name in ("0.safetensors", "4.safetensors")
    ]
    assert all(check["max_error"] > 1e-3 for check in checks)
    assert weights["prefix.0.down.weight"].dtype == STORED[precision]
    assert weights["expert.1.q.input_scale"].equal(weights["expert.1.v.input_scale"])

    def scales_after_changing(name):
        save_input(observation(seed=99), frames / name)
        return quantize(precision, "--tolerance", 0.3)[1]["prefix.0.down.input_scale"]

    assert scales_after_changing("4.safetensors").equal(weights["prefix.0.down.input_scale"])
    for name in "123567":
        (frames / f"{name}.safetensors").unlink()
    assert not scales_after_changing("4.safetensors").equal(weights["prefix.0.down.input_scale"])


def test_int8_absorbs_an_outlying_channel(quantize, tiny_checkpoint, tmp_path):
    """The network's function is unchanged, but one channel is 300 times the others."""
    plain = quantize("int8")[0]["checks"][0]["rms_error"]
    checkpoint = shutil.copytree(tiny_checkpoint, tmp_path / "checkpoint")
    tensors = load_file(tiny_checkpoint / "model.safetensors")
    tensors[f"{PREFIX}.mlp.up_proj.weight"][5] *= 300
    tensors[f"{PREFIX}.mlp.down_proj.weight"][:, 5] /= 300
    save_file(tensors, checkpoint / "model.safetensors")
    report, _ = quantize("int8", checkpoint=checkpoint)
    assert report["checks"][0]["rms_error"] < 1.5 * plain


def test_sensitive_layers_stay_at_16_bits_and_lower_the_error(quantize):
    everything, _ = quantize("int8", "--layer-tolerance", 1)
    careful, weights = quantize("int8", "--layer-tolerance", 0.012)
    kept = sum(value.dtype == torch.bfloat16 for value in weights.values())
    assert everything["kept_at_16_bits"] == []
    assert kept == len(careful["kept_at_16_bits"]) > 0
    assert any(value.dtype == torch.int8 for value in weights.values())
    assert careful["checks"][0]["rms_error"] < everything["checks"][0]["rms_error"]


@pytest.mark.parametrize("precision", STORED)
def test_only_random_weights_may_skip_the_frames(tiny_checkpoint, tmp_path, capsys, precision):
    bundle = tmp_path / "bundle"
    twice = [save_input(observation(), tmp_path / f"{name}.safetensors") for name in "ab"]
    for options in ([], ["--frames", *twice]):
        assert try_export(tiny_checkpoint, bundle, *options, precision=precision) == 2
        assert "two different observations" in capsys.readouterr().err
    assert try_export(tiny_checkpoint, bundle, "--random-weights", precision=precision) == 0
    assert origami_json("inspect", bundle)["timing_only"]


def test_a_bundle_past_the_tolerance_is_refused(tiny_checkpoint, frames, tmp_path, capsys):
    options = ["--frames", frames, "--tolerance", 0.002]
    assert try_export(tiny_checkpoint, tmp_path / "bundle", *options, precision="int8") == 1
    assert "--layer-tolerance" in capsys.readouterr().err
    assert not (tmp_path / "bundle").exists()


def test_a_bad_frame_is_named(tiny_checkpoint, frames, tmp_path, capsys):
    save_input(observation(joints=64), frames / "3.safetensors")
    assert try_export(tiny_checkpoint, tmp_path / "b", "--frames", frames, precision="int8") == 2
    assert "3.safetensors: tensor `joints`" in capsys.readouterr().err
