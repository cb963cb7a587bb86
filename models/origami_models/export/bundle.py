"""The export from start to finish: fold, store, describe, then check through the runtime."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import torch
from tqdm import tqdm

import origami_bindings

from ..checkpoint import Checkpoint
from ..checkpoint.files import reading
from ..errors import CheckError, InputError
from .fold import fold
from .graphs import build_graphs
from .reference import make_reference
from .staging import MANIFEST, staged
from .store import Precision, store

log = logging.getLogger(__name__)

# The furthest that any action may lie from a reference, where -1 to 1 is the joint's usual range.
DEFAULT_TOLERANCE: Mapping[Precision, float] = {"fp32": 1e-3, "bf16": 0.05, "int8": 0.1}
# Rounding differs between processors, so the self-test allows this much more than was measured.
_SELF_TEST_MARGIN = 3


@dataclass(frozen=True)
class Check:
    against: str
    max_error: float
    rms_error: float


@dataclass(frozen=True)
class Report:
    bundle: str
    precision: Precision
    bytes: int
    tolerance: float
    checks: list[Check]
    unread_tensors: list[str]


@torch.no_grad()
def export_bundle(
    checkpoint: Checkpoint,
    destination: Path,
    precision: Precision = "bf16",
    references: Sequence[Path] = (),
    tolerance: float | None = None,
) -> Report:
    tolerance = tolerance or DEFAULT_TOLERANCE[precision]
    cases = {str(path): _read_reference(path, checkpoint) for path in references}
    with staged(destination) as folder:
        _write_network(checkpoint, precision, folder)
        log.info("running the checkpoint in PyTorch")
        reference = make_reference(checkpoint)
        (folder / "reference.safetensors").write_bytes(reference)
        (folder / "policy.json").write_text(checkpoint.spec)

        hashes = {file.name: _sha256(file) for file in sorted(folder.iterdir())}
        _write_manifest(checkpoint, precision, hashes, tolerance, folder)
        log.info("checking the bundle on the runtime's cpu engine")
        checks = _check(folder, {"PyTorch": reference} | cases, precision, tolerance)
        self_test = max(DEFAULT_TOLERANCE["fp32"], _SELF_TEST_MARGIN * checks[0].max_error)
        _write_manifest(checkpoint, precision, hashes, self_test, folder)
        size = sum(file.stat().st_size for file in folder.iterdir())
    return Report(str(destination), precision, size, tolerance, checks, checkpoint.unread)


def runtime_library() -> Path:
    """The shared library inside the pinned ONNX Runtime wheel."""
    wheel = distribution("onnxruntime")
    return Path(str(wheel.locate_file(f"onnxruntime/capi/libonnxruntime.so.{wheel.version}")))


def _write_network(checkpoint: Checkpoint, precision: Precision, folder: Path) -> None:
    spec, config = json.loads(checkpoint.spec), checkpoint.network.config
    cameras = len(spec["cameras"])
    longest_prefix = config.padded_prefix(cameras, spec["tokens"]["limit"])
    positions = max(longest_prefix, config.action_position or 0) + config.horizons[-1]
    tensors = fold(checkpoint, spec["tokens"]["vocabulary"], positions)
    index = store(tqdm(tensors, "weights", unit=" tensors", disable=None), precision, folder)
    for name, graph in build_graphs(config, cameras, index).items():
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())


def _write_manifest(
    checkpoint: Checkpoint,
    precision: Precision,
    hashes: dict[str, str],
    self_test: float,
    folder: Path,
) -> None:
    config = checkpoint.network.config
    manifest = {
        "format": origami_bindings.BUNDLE_FORMAT,
        "source": checkpoint.layout,
        "precision": precision,
        "network": {
            "parameters": sum(value.numel() for value in checkpoint.network.parameters()),
            "vision_layers": config.vision.layers,
            "vision_heads": config.vision.heads,
            "layers": config.layers,
            "head_size": config.head_size,
            "gated": config.gated,
        },
        "engines": {"cpu": {"tolerance": self_test}},
        "files": hashes,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def _read_reference(path: Path, checkpoint: Checkpoint) -> bytes:
    """Refuses a bad file now, not after the minutes that the export takes."""
    with reading(path):
        case = path.read_bytes()
        origami_bindings.Preprocessor(checkpoint.spec).validate_reference(case)
    return case


def _check(
    folder: Path, cases: dict[str, bytes], precision: Precision, tolerance: float
) -> list[Check]:
    try:
        checker = origami_bindings.Checker(folder, runtime_library())
    except (ValueError, RuntimeError) as error:
        raise InputError(f"the runtime cannot load this network: {error}") from error
    checks = []
    for name, case in cases.items():
        try:
            checks.append(Check(name, *checker.check(case, tolerance)))
        except RuntimeError as error:
            raise CheckError(f"against {name}, in {precision}: {error}") from error
    return checks


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
