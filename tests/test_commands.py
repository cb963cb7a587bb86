"""`infer`, `bench` and `inspect`, and what they refuse."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.checkpoints import observation
from support.product import assert_refused, infer, origami, origami_json, save_input


@pytest.fixture
def bundle(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle, tmp_path / "bundle")


def edit_manifest(bundle, edit):
    manifest = json.loads((bundle / "manifest.json").read_text())
    edit(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def test_the_seed_decides_the_noise(bundle):
    case = observation()
    del case["noise"]
    first, again, other = (infer(bundle, case, "--seed", seed)["actions"] for seed in (1, 1, 2))
    assert first == again != other


def test_bench_reports_the_engine_latency_stages_and_memory(bundle):
    result = origami_json("bench", bundle, "--calls", 5, "--camera-size", "64x48")
    latency = result["latency_ms"]
    assert (result["engine"], result["calls"]) == ("cpu", 5)
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]
    assert set(result["stages_ms"]) == {"preprocess", "vision", "prefix", "expert", "postprocess"}
    assert result["memory_mb"]["host_peak"] > 0


def test_a_bundle_keeps_only_the_embedding_rows_that_it_can_reach(bundle):
    # Ten digits, two kinds of space, and the twelve other pieces of the prompt.
    assert origami_json("inspect", bundle)["embedding_rows"] == 24
    assert load_file(bundle / "weights-00.safetensors")["prefix.embedding"].shape == (24, 24)


INPUT_FAULTS = {
    "missing camera": (lambda c: c.pop("image.wrist_left"), ["image.wrist_left", "missing"]),
    "missing touch": (lambda c: c.pop("tactile"), ["`tactile`", "missing"]),
    "short state": (lambda c: c.update(joints=c["joints"][:64]), ["`joints`", "[64]", "[65]"]),
    "narrow noise": (lambda c: c.update(noise=c["noise"][:, :32]), ["`noise`", "[30, 65]"]),
    "nan joint": (lambda c: c["joints"].put(12, np.nan), ["`joints`", "12", "NaN"]),
    "infinite touch": (lambda c: c["tactile"].put(59, np.inf), ["`tactile`", "59"]),
    "float picture": (
        lambda c: c.update({"image.head_left": c["image.head_left"] / 255}),
        ["image.head_left", "U8"],
    ),
    "channels first": (
        lambda c: c.update({"image.head_left": c["image.head_left"].T}),
        ["image.head_left", "[3, 28, 28]"],
    ),
    "empty picture": (
        lambda c: c.update({"image.head_left": c["image.head_left"][:0]}),
        ["image.head_left", "28x0"],
    ),
}


@pytest.mark.parametrize("fault", INPUT_FAULTS)
def test_a_bad_observation_is_named(tiny_bundle, tmp_path, fault):
    edit, words = INPUT_FAULTS[fault]
    edit(case := observation())
    path = save_input(case, tmp_path / "case.safetensors")
    assert_refused(origami("infer", tiny_bundle, "--input", path), path, *words)


def test_a_prompt_that_was_not_exported_is_refused(tiny_bundle):
    result = origami("bench", tiny_bundle, "--prompt", "make tea")
    assert_refused(result, "make tea", "fold a paper airplane")


def test_any_changed_or_missing_file_is_named(bundle):
    for path in sorted(bundle.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
        assert_refused(origami("inspect", bundle), path.name)
        path.unlink()
        assert_refused(origami("run", bundle, "--robot", "sim"), path.name)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("edit", "word"),
    [
        (lambda manifest: manifest.update(format=99), "format 99"),
        (lambda manifest: manifest["files"].pop("policy.json"), "policy.json"),
        (lambda manifest: manifest["files"].update({"../other": ""}), "../other"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(bundle, edit, word):
    edit_manifest(bundle, edit)
    assert_refused(origami("inspect", bundle), word)


def test_an_engine_that_runs_but_is_wrong_moves_nothing(bundle, tmp_path):
    path = bundle / "weights-00.safetensors"
    weights = load_file(path)
    weights["expert.head.bias"][63] += 0.01
    save_file(weights, path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    edit_manifest(bundle, lambda manifest: manifest["files"].update({path.name: digest}))
    result = origami("run", bundle, "--robot", "sim", "--commands", tmp_path / "sent.npy")
    assert_refused(result, "self-test", "neck_joint_1", status=1)
    assert not (tmp_path / "sent.npy").exists()
