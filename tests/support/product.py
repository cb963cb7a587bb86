"""Runs the product as a user does."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from origami_models.export.__main__ import main as export_main
from origami_models.export.bundle import runtime_library

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release" / "origami"

# A fresh machine has no ONNX Runtime in its cache.
os.environ["ORT_DYLIB_PATH"] = str(runtime_library())


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def origami(*arguments, env=None, timeout=300):
    """`env` changes the environment; None removes a variable."""
    changed = {key: str(value) for key, value in (os.environ | (env or {})).items() if value}
    command = [BINARY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=changed, timeout=timeout)


def origami_json(*arguments, **options):
    result = origami(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result, *words, status=2):
    assert result.returncode == status, result.stderr
    for word in words:
        assert str(word) in result.stderr


def try_export(checkpoint, bundle, *options, precision="fp32"):
    """The exporter's exit status. It runs in this process, to import PyTorch only once."""
    arguments = [checkpoint, "-o", bundle, "--precision", precision, *options]
    return export_main([str(argument) for argument in arguments])


def export(checkpoint, bundle, *options, precision="fp32"):
    assert try_export(checkpoint, bundle, *options, precision=precision) == 0
    return bundle


def save_input(observation, path):
    save_file({name: np.ascontiguousarray(value) for name, value in observation.items()}, path)
    return path


def infer(bundle, observation, *options):
    path = save_input(observation, bundle.with_name("input.safetensors"))
    return origami_json("infer", bundle, "--input", path, *options)
