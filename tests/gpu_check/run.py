"""The checks themselves. They use only what `scripts/gpu-check pack` has packed."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from origami_models.baseline import Baseline, Regions
from origami_models.network import MemoryConfig, MixtureConfig

from .cases import PRECISIONS, Case
from .workloads import Workload

_STAGES = ("vision", "prefix", "expert")
_WITHOUT = "ORIGAMI_CUDA_WITHOUT"
_HOPPER = {"ORIGAMI_CUDA_HOPPER": "1"}
_TECHNIQUES = ("dependent-launch", "skinny-products")
_USING_SHARED_MEMORY = ("attention", "dense", "learn", "normalise", "recall", "route", "skinny")
_USING_SHARED_MEMORY += ("product", "team_attention")
# These need g++, or need no GPU.
_HOST_TESTS = ("--skip", "emulated", "--skip", "machine_code")
# A kernel that hangs must not take all the time that there is.
_PATIENCE_S = 240


@dataclass
class Checks:
    pack: Path
    output: Path
    calls: int
    regions: Regions
    # Without a GPU, the tests are emulated and the `cpu` engine is the one that is timed.
    on_gpu: bool
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timings: dict[str, dict[str, Any]] = field(default_factory=dict)

    def tests(self) -> None:
        for suffix, env in self._kernel_sets().items():
            self._test(f"tests{suffix}", self.pack / "cases", *_HOST_TESTS, env=env)

    def sanitizer(self) -> None:
        # The tests check every call's status themselves, and cuBLASLt fails some on purpose.
        sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no"]
        ours = [word for name in _USING_SHARED_MEMORY for word in ("--kernel-name", f"kne={name}")]
        for tool, kernels, tests in [
            ("memcheck", [], ["tests::kernels", "velocities"]),
            ("racecheck", ours, ["tests::kernels"]),
            ("synccheck", ours, ["tests::kernels"]),
        ]:
            under = [*sanitizer, "--tool", tool, *kernels]
            self._test(tool, self.pack / "cases", *tests, under=under)

    def workload(self, name: str, workload: Workload, in_depth: bool) -> None:
        checkpoint = workload.checkpoint(torch.device("cuda" if self.on_gpu else "cpu"))
        case = Case(checkpoint)
        for precision in PRECISIONS:
            with tempfile.TemporaryDirectory() as folder:
                label = f"{name} {precision}"
                bundle = case.write(precision, Path(folder) / f"{name}-{precision}")
                for suffix, env in self._kernel_sets().items():
                    # This also compiles and tunes, so that the timed start is from a warm cache.
                    self._test(f"{label}{suffix} accuracy", Path(folder), "velocities", env=env)
                    self._bench(label + suffix, bundle, workload.goals_ms.get(precision), env)
                if in_depth and self.on_gpu:
                    self._dissect(label, bundle)
        baseline = Baseline(
            checkpoint.network.bfloat16(), case.inputs(torch.bfloat16), self.regions
        )
        self.timings[f"{name} PyTorch bf16"] = asdict(baseline.measure(self.calls))

    def parts(self, workload: Workload) -> None:
        """What each of Origami's parts adds to a workload, in bf16."""
        last = tuple(range(workload.config.layers))[-4:]
        heads = min(16, workload.config.expert.width // 10)
        guided = {"coherence": "coherence.scale=3", "advantage": "advantage.scale=2"}
        for name, changes, settings in [
            ("no part", {}, {"advantage": {}}),
            ("mixture", {"mixture": MixtureConfig(last)}, {}),
            ("memory", {"memory": MemoryConfig(last, heads)}, {}),
            ("chunking", {"max_delay": 4}, {"chunking": {"max_delay": 4}}),
        ]:
            grown = replace(workload, config=replace(workload.config, **changes), settings=settings)
            case = Case(grown.checkpoint(torch.device("cuda" if self.on_gpu else "cpu")))
            with tempfile.TemporaryDirectory() as folder:
                bundle = case.write("bf16", Path(folder))
                self._bench(name, bundle)
                for label, setting in guided.items() if not changes else []:
                    self._bench(label, bundle, setting=setting)

    def attempt(self, part: str, check: Callable[[], None]) -> None:
        """One failure must not cost the results of the rest."""
        try:
            check()
        except Exception:
            traceback.print_exc()
            self.failures.append(part)
        self._save()

    def summary(self) -> str:
        columns = "p50", "p99", "goal", *_STAGES, "GB", "ready s"
        lines = ["errors against fp32:", *self.notes]
        lines += [f"{'ms':<42}" + "".join(f"{column:>8}" for column in columns)]
        for label, timing in self.timings.items():
            megabytes = timing.get("memory_mb", {}).get("device")
            cells = [
                timing["latency_ms"]["p50"],
                timing["latency_ms"]["p99"],
                timing.get("goal_ms"),
            ]
            cells += [timing["stages_ms"][stage] for stage in _STAGES]
            cells += [megabytes and megabytes / 1e3, timing.get("ready_s")]
            figures = (f"{'':>8}" if cell is None else f"{cell:8.2f}" for cell in cells)
            lines.append(f"{label:<42}" + "".join(figures))
        verdict = f"FAILED: {', '.join(self.failures)}" if self.failures else "every check passed"
        return "\n".join([*lines, f"on {self._card()}, with random weights: {verdict}"])

    def _dissect(self, label: str, bundle: Path) -> None:
        profile = [self.pack / "profile", bundle]
        for suffix, env in self._kernel_sets().items():
            self._command(f"{label}{suffix} profile", profile, env, shown=True)
        for technique in _TECHNIQUES:
            self._bench(f"{label} without {technique}", bundle, env={_WITHOUT: technique})
        # Shows, product by product, whether ours or cuBLASLt's is the faster.
        library = {_WITHOUT: "skinny-products"}
        self._command(f"{label} profile without skinny-products", profile, library, shown=True)

    def _kernel_sets(self) -> dict[str, dict[str, str]]:
        """The environment that selects each set that this card can run, by its label's suffix."""
        is_hopper = self.on_gpu and torch.cuda.get_device_capability() == (9, 0)
        return {"": {}} | ({" Hopper": _HOPPER} if is_hopper else {})

    def _card(self) -> str:
        return torch.cuda.get_device_name() if self.on_gpu else "the CPU, as a rehearsal"

    def _test(
        self,
        label: str,
        cases: Path,
        *filters: str,
        under: list[str] | None = None,
        env: dict[str, str] | None = None,
    ) -> None:
        command = [*(under or []), self.pack / "tests", "--test-threads=1", "--nocapture", *filters]
        required = {"ORIGAMI_REQUIRE_GPU": "1"} if self.on_gpu else {}
        env = {"ORIGAMI_CUDA_CASES": str(cases)} | required | (env or {})
        output = self._command(label, command, env)
        if not under:
            errors = re.findall(r"^error: (.*)", output or "", re.MULTILINE)
            self.notes += [f"{label}: {error}" for error in errors]

    def _bench(
        self,
        label: str,
        bundle: Path,
        goal: float | None = None,
        env: dict[str, str] | None = None,
        setting: str = "",
    ) -> None:
        options = ["--engine", "cuda" if self.on_gpu else "cpu", "--calls", self.calls, "--json"]
        command = [
            self.pack / "origami",
            "bench",
            bundle,
            *options,
            *(["--set", setting] if setting else []),
        ]
        if output := self._command(label, command, env):
            self.timings[label] = json.loads(output) | {"goal_ms": goal}
            self._save()

    def _command(
        self, label: str, command: list[Any], env: dict[str, str] | None = None, shown: bool = False
    ) -> str | None:
        """Its standard output, if it succeeded. All that it printed goes to the log."""
        # PyTorch's wheel brings NVRTC and cuBLASLt, for a machine that has no toolkit.
        wheels = [*Path(torch.__file__).parents[1].glob("nvidia/*/lib")]
        libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, wheels)])
        start = time.monotonic()
        result = subprocess.run(
            ["timeout", str(_PATIENCE_S), *map(str, command)],
            env=os.environ | {"LD_LIBRARY_PATH": ":".join(libraries)} | (env or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        heading = f"== {label}: status {result.returncode}, {time.monotonic() - start:.0f} s"
        printed = result.stdout + result.stderr
        with (self.output / "gpu-check.log").open("a") as log:
            print(heading, printed, sep="\n", file=log)
        print(heading, file=sys.stderr)
        if shown or result.returncode:
            print(printed[-2000:], file=sys.stderr)
        if result.returncode:
            self.failures.append(label)
            return None
        return result.stdout

    def _save(self) -> None:
        partial = self.output / "gpu-check.json.partial"
        results = {"failures": self.failures, "errors": self.notes, "timings": self.timings}
        partial.write_text(json.dumps({"card": self._card()} | results, indent=2))
        partial.replace(self.output / "gpu-check.json")
