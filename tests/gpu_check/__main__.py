"""Arguments and output."""

import argparse
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import torch

from origami_models.export.bundle import runtime_library

from .cases import PRECISIONS, Case, write_moh_tiny
from .episodes import write_episodes
from .run import Checks
from .workloads import FULL, SMALL

_ROOT = Path(__file__).resolve().parents[2]
_PACK = _ROOT / ".gpu-check"
_PARTS = ["tests", *FULL, "parts", "sanitizer"]


def write_cases(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    for name, workload in SMALL.items():
        case = Case(workload.checkpoint(torch.device("cpu")))
        for precision in PRECISIONS:
            shutil.rmtree(folder / f"{name}-{precision}", ignore_errors=True)
            case.write(precision, folder / f"{name}-{precision}")
    write_episodes(folder)
    shutil.rmtree(folder / "moh-tiny", ignore_errors=True)
    if (source := _ROOT.parent / "shared" / "data" / "moh-tiny").exists():
        write_moh_tiny(source, folder / "moh-tiny")
    return 0


def run(arguments: argparse.Namespace) -> int:
    on_gpu = not arguments.rehearse
    if on_gpu and not torch.cuda.is_available():
        print("error: PyTorch finds no GPU; --rehearse tries the steps without", file=sys.stderr)
        return 1
    if not on_gpu:
        os.environ["ORT_DYLIB_PATH"] = str(runtime_library())
    # The reference must be true fp32.
    torch.backends.cudnn.allow_tf32 = False
    arguments.output.mkdir(parents=True, exist_ok=True)
    checks = Checks(_PACK, arguments.output, arguments.calls, arguments.compile, on_gpu)
    for part in arguments.parts or _PARTS:
        if part in FULL:
            workload = FULL[part] if on_gpu else dict(zip(FULL, SMALL.values(), strict=True))[part]
            checks.attempt(part, partial(checks.workload, part, workload, part == "origami"))
        elif part == "tests":
            checks.attempt(part, checks.tests)
        elif part == "parts":
            base = FULL["origami"] if on_gpu else SMALL["digits"]
            checks.attempt(part, partial(checks.parts, base))
        elif on_gpu:
            checks.attempt(part, checks.sanitizer)
    print(checks.summary())
    return 1 if checks.failures else 0


def _part(name: str) -> str:
    if name not in _PARTS:
        raise argparse.ArgumentTypeError(f"the parts are {', '.join(_PARTS)}")
    return name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gpu-check", description="See docs/cuda.md.")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("pack", help="build all that `run` needs into .gpu-check")
    add = commands.add_parser("cases", help="write the small cases of the tests").add_argument
    add("folder", type=Path)
    add = commands.add_parser("run", help="check and time the engine").add_argument
    add("parts", nargs="*", type=_part, metavar="PART", help=f"of {', '.join(_PARTS)} (all)")
    add("--output", type=Path, default=_PACK / "results", metavar="FOLDER", help="for the logs")
    add("--calls", type=int, default=200, help="timed calls (200)")
    add("--compile", choices=["layers", "stacks", "none"], default="layers", help="the baseline's")
    add("--rehearse", action="store_true", help="on the CPU, with small networks")
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    with torch.no_grad():
        sys.exit(write_cases(arguments.folder) if arguments.command == "cases" else run(arguments))
