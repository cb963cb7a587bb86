"""The export from start to finish: calibrate, store, describe, then check through the runtime."""

import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import torch
from tqdm import tqdm

import origami_bindings

from ..checkpoint import Checkpoint
from ..checkpoint.spec import picture_count
from ..errors import CheckError, InputError
from .cases import Cases, Frame, read_frame
from .dialects import Cpu, TensorRt
from .fold import fold
from .graphs import build_graphs
from .options import DEFAULT_TOLERANCE, Precision, Quantization
from .profiles import shape_profiles
from .quantize import Scales, calibrate
from .staging import MANIFEST, digests, staged
from .store import store

log = logging.getLogger(__name__)

_GPU_ENGINES: Mapping[Precision, list[str]] = {
    "fp32": [],
    "bf16": ["cuda", "tensorrt"],
    "fp8": ["cuda", "tensorrt"],
    "int8": ["tensorrt"],
}
# Rounding differs between processors, so the self-test allows this much more than was measured.
_SELF_TEST_MARGIN = 3
# One frame in this many is kept out of the calibration, to measure the error on.
_HOLD_OUT_EVERY = 4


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
    checks: list[Check]
    kept_at_16_bits: list[str]
    unread_tensors: list[str]


@torch.no_grad()
def export_bundle(
    checkpoint: Checkpoint,
    destination: Path,
    precision: Precision = "bf16",
    references: Sequence[Path] = (),
    tolerance: float | None = None,
    quantization: Quantization | None = None,
) -> Report:
    quantization = quantization or Quantization()
    timing_only = quantization.random_weights
    tolerance = tolerance or (math.inf if timing_only else DEFAULT_TOLERANCE[precision])
    cases = Cases(checkpoint)
    own = {str(path): cases.read_reference(path) for path in references}
    calibration, held_out = _split_frames(cases, precision, quantization)
    with staged(destination) as folder:
        plan: Mapping[str, Scales | None] = {}
        if precision == "fp8" or precision == "int8":
            passes = map(cases.answer, calibration)
            plan = calibrate(checkpoint, precision, passes, quantization.layer_tolerance)
        _write_network(checkpoint, precision, plan, folder)
        log.info("running the checkpoint in PyTorch")
        answers = {name: cases.answer(frame) for name, frame in held_out}
        (folder / "reference.safetensors").write_bytes(next(iter(answers.values())))
        (folder / "policy.json").write_text(checkpoint.spec)

        manifest = _manifest(checkpoint, precision, timing_only, folder)
        _write_manifest(manifest, precision, DEFAULT_TOLERANCE[precision], folder)
        log.info("checking the bundle on the runtime's cpu engine")
        checks = _check(folder, answers | own, precision, tolerance)
        error = checks[0].max_error
        # A margin on an error that is already large would let any engine pass.
        most = error + DEFAULT_TOLERANCE[precision]
        self_test = max(DEFAULT_TOLERANCE["fp32"], min(_SELF_TEST_MARGIN * error, most))
        _write_manifest(manifest, precision, self_test, folder)
        size = sum(file.stat().st_size for file in folder.iterdir())
    kept = [name for name, scales in plan.items() if scales is None]
    return Report(str(destination), precision, size, checks, kept, checkpoint.unread)


def runtime_library() -> Path:
    """The shared library inside the pinned ONNX Runtime wheel."""
    wheel = distribution("onnxruntime")
    return Path(str(wheel.locate_file(f"onnxruntime/capi/libonnxruntime.so.{wheel.version}")))


def _split_frames(
    cases: Cases, precision: Precision, quantization: Quantization
) -> tuple[Iterable[Frame], Iterable[tuple[str, Frame]]]:
    """Frames to calibrate on, and other frames, by name, to measure the error on."""
    quantized = precision in ("fp8", "int8")
    paths = cases.find_frames(quantization.frames)
    if not paths and (quantization.random_weights or not quantized):
        checked = cases.invent()
        return [cases.invent()], [("PyTorch", checked)]
    if quantized and len(paths) < 2:
        raise InputError(
            f"{precision} is calibrated on your robot's frames and checked on others: give "
            "at least two different observations with --frames (or, for timing, --random-weights)"
        )
    held_out = paths[::_HOLD_OUT_EVERY] if quantized else paths
    rest = [path for index, path in enumerate(paths) if quantized and index % _HOLD_OUT_EVERY]
    return (
        map(read_frame, tqdm(rest, "calibrating", unit=" frames", disable=not rest or None)),
        ((f"PyTorch on {path}", read_frame(path)) for path in held_out),
    )


def _write_network(
    checkpoint: Checkpoint, precision: Precision, plan: Mapping[str, Scales | None], folder: Path
) -> None:
    spec, config = json.loads(checkpoint.spec), checkpoint.network.config
    pictures = picture_count(spec)
    longest_prefix = config.padded_prefix(pictures, spec["tokens"]["limit"])
    positions = max(longest_prefix, config.action_position or 0) + config.horizons[-1]
    tensors = fold(checkpoint, spec["tokens"]["vocabulary"], positions)
    index = store(tqdm(tensors, "weights", unit=" tensors", disable=None), precision, plan, folder)
    for name, graph in build_graphs(Cpu, config, pictures, index).items():
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    if "tensorrt" in _GPU_ENGINES[precision]:
        graphs = build_graphs(TensorRt, config, pictures, index)
        for name, graph in graphs.items():
            (folder / f"{name}.tensorrt.onnx").write_bytes(graph.SerializeToString())
        (folder / "tensorrt.json").write_text(json.dumps(shape_profiles(graphs, config, spec)))


def _manifest(
    checkpoint: Checkpoint, precision: Precision, timing_only: bool, folder: Path
) -> dict[str, object]:
    config = checkpoint.network.config
    return {
        "format": origami_bindings.BUNDLE_FORMAT,
        "source": checkpoint.layout,
        "precision": precision,
        "timing_only": timing_only,
        "network": {
            "parameters": sum(value.numel() for value in checkpoint.network.parameters()),
            "vision_layers": config.vision.layers,
            "vision_heads": config.vision.heads,
            "layers": config.layers,
            "head_size": config.head_size,
            "gated": config.gated,
        },
        "files": digests(folder),
    }


def _write_manifest(
    manifest: dict[str, object], precision: Precision, self_test: float, folder: Path
) -> None:
    # A GPU also rounds activations to bf16, which cannot be measured here.
    on_gpu = {"tolerance": self_test + DEFAULT_TOLERANCE["bf16"]}
    engines = {"cpu": {"tolerance": self_test}} | dict.fromkeys(_GPU_ENGINES[precision], on_gpu)
    (folder / MANIFEST).write_text(json.dumps(manifest | {"engines": engines}, indent=2) + "\n")


def _check(
    folder: Path, cases: dict[str, bytes], precision: Precision, tolerance: float
) -> list[Check]:
    try:
        checker = origami_bindings.Policy(folder, runtime_library())
    except (ValueError, RuntimeError) as error:
        raise InputError(f"the runtime cannot load this network: {error}") from error
    checks = []
    for name, case in cases.items():
        try:
            checks.append(Check(name, *checker.check(case, tolerance)))
        except RuntimeError as error:
            quantized = precision in ("fp8", "int8")
            hint = "\nA lower --layer-tolerance keeps more layers at 16 bits." if quantized else ""
            raise CheckError(f"against {name}, in {precision}: {error}{hint}") from error
    return checks
