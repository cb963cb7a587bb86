"""Writes the trained checkpoint, and exports it."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from torch import Tensor

from ..checkpoint import open_checkpoint, save_weights
from ..errors import CheckError
from ..export.bundle import Report, export_bundle
from ..export.options import Quantization
from .plan import Plan
from .saves import publish

# Observations for the export to check on, and in 8 bits also to calibrate on.
_FRAMES = {"fp32": 4, "bf16": 4, "fp8": 32, "int8": 32}


def write_checkpoint(plan: Plan, tensors: Iterable[tuple[str, Tensor]]) -> Path:
    """A folder that `export-engine` reads, and that another run can start from."""
    folder, export = plan.config.output / "checkpoint", plan.config.export
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for inner in ("assets", "frames"):
        (partial / inner).mkdir(parents=True)
    save_weights(tensors, partial)
    (partial / "assets/norm_stats.json").write_text(plan.statistics)
    lines = (f"{key} = {_toml(value)}\n" for key, value in plan.policy.items())
    (partial / "policy.toml").write_text("".join(lines), "utf-8")
    kind = "json" if plan.tokenizer.suffix == ".json" else "model"
    shutil.copyfile(plan.tokenizer, partial / f"tokenizer.{kind}")

    samples, count = plan.evaluation, export.frames or _FRAMES[export.precision]
    for number, index in enumerate(np.linspace(0, len(samples), count + 2, dtype=int)[1:-1]):
        observation = samples.observation(samples.sequence(index)[0])
        del observation["actions"]
        (partial / f"frames/{number:03}.safetensors").write_bytes(save(observation))
    # An earlier one came from the same saved state, from which it can always be made again.
    shutil.rmtree(folder, ignore_errors=True)
    publish(partial, folder)
    return folder


def export(plan: Plan, checkpoint: Path) -> Report:
    settings = plan.config.export
    try:
        return export_bundle(
            open_checkpoint(checkpoint),
            plan.config.output / "bundle",
            settings.precision,
            tolerance=settings.tolerance,
            quantization=Quantization(frames=[checkpoint / "frames"]),
        )
    except CheckError as error:
        raise CheckError(
            f"{error}. The training is kept: run this again with another `export.precision` or "
            "`export.tolerance`, and it only exports"
        ) from error


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are also TOML's."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
        )
    return json.dumps(value, ensure_ascii=False)
