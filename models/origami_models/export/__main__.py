"""`scripts/export-engine`: arguments and output."""

import argparse
import json
import logging
import math
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import CheckError, InputError
from ..hub import locate
from .options import DEFAULT_TOLERANCE, Quantization

if TYPE_CHECKING:
    from ..checkpoint import Checkpoint
    from .bundle import Report

log = logging.getLogger("origami_models")


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        report = _export(locate(arguments.checkpoint), arguments)
    except (InputError, CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    if arguments.json:
        print(json.dumps(asdict(report)))
        return 0
    for check in report.checks:
        print(f"against {check.against}: at most {check.max_error:.2e}, RMS {check.rms_error:.2e}")
    if report.kept_at_16_bits:
        print(f"{len(report.kept_at_16_bits)} sensitive matrices stay at 16 bits")
    print(f"wrote {report.bundle}: {report.precision}, {report.bytes / 1e6:.1f} MB")
    return 0


def _export(folder: Path, arguments: argparse.Namespace) -> "Report":
    # PyTorch takes seconds to load, which --help and a mistyped path need not wait for.
    from ..checkpoint import open_checkpoint
    from .bundle import export_bundle

    checkpoint = open_checkpoint(
        folder, arguments.policy, arguments.tokenizer, arguments.prompt, arguments.any_prompt
    )
    _describe(checkpoint)
    return export_bundle(
        checkpoint,
        arguments.output,
        arguments.precision,
        arguments.reference,
        arguments.tolerance,
        Quantization(arguments.frames, arguments.random_weights, arguments.layer_tolerance),
    )


def _describe(checkpoint: "Checkpoint") -> None:
    """Shows the conventions that may have been defaults, since a wrong one still runs."""
    settings, config = checkpoint.settings, checkpoint.network.config
    keys = ("resize", "actions", "action_positions", "rope", "horizons", "rate_hz")
    conventions = ", ".join(f"{key} = {getattr(settings, key)}" for key in keys)
    log.info("%s checkpoint: %s", checkpoint.layout, conventions)
    log.info("%d tensors cannot affect an action and are left out", len(checkpoint.unread))
    if len(config.horizons) > 1 and not config.gated:
        log.warning(
            "the checkpoint has no horizon gate, so its horizons are averaged; "
            "it was probably never trained on the shorter ones"
        )


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "export-engine", description="Turn a π0.5 checkpoint into a bundle for `origami`."
    )
    add = parser.add_argument
    add("checkpoint", type=Path, help="an openpi or LeRobot folder, or its name on the hub")
    add("-o", "--output", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    add("--precision", type=str.lower, choices=DEFAULT_TOLERANCE, default="bf16", help="(bf16)")
    add("--policy", type=Path, metavar="FILE", help="a policy.toml, in place of the checkpoint's")
    add("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.model or tokenizer.json")
    add("--prompt", action="append", default=[], metavar="TEXT", help="a task; may be repeated")
    add("--any-prompt", action="store_true", help="keep the tokenizer and the whole embedding")
    add(
        "--reference",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="an observation with your own `noise` and `actions` to reproduce; may be repeated",
    )
    tolerances = ", ".join(f"{name} {value}" for name, value in DEFAULT_TOLERANCE.items())
    add("--tolerance", type=_positive, help=f"the largest normalised action error ({tolerances})")
    add(
        "--frames",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="your robot's observations, or folders of them, to check on; fp8 and int8 need them",
    )
    add(
        "--layer-tolerance",
        type=_positive,
        default=Quantization.layer_tolerance,
        help="in fp8 and int8, a layer with a larger relative error stays at 16 bits (%(default)s)",
    )
    add(
        "--random-weights",
        action="store_true",
        help="for timing: skip the frames and the tolerance. The bundle cannot drive hardware",
    )
    add("--json", action="store_true", help="print the report as one JSON object")
    return parser


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    # As an exception, so that the partial bundle is removed.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
