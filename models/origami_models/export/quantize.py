"""Chooses static scales for 8-bit products from the activations of real frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from ..checkpoint import Checkpoint

Quantized = Literal["fp8", "int8"]

_LARGE_MATRIX = re.compile(r"\w+\.layers\.\d+\.(self_attn|mlp)\..*(_proj|fc\d)")
# Matrices that read the same activations share their scales, so that an engine can merge them.
_SHARED_INPUT = {"q_proj": "k_proj", "v_proj": "k_proj", "up_proj": "gate_proj"}
_LARGEST = {"fp8": 448.0, "int8": 127.0}
# Room for frames livelier than the calibration's. A floating-point format gives it for free.
_FP8_HEADROOM = 2.0
# Rows kept from each matrix's input, to measure what quantising it would cost.
_SAMPLE_ROWS = 128
_TINY = 1e-12


@dataclass(frozen=True)
class Scales:
    """How one group of matrices and their input are rounded."""

    precision: Quantized
    # The stored activation is the real one divided by this: [1] in fp8, [inputs] in int8.
    input: Tensor
    # In fp8, what the group's stored weights are multiplied by.
    shared_weight: Tensor | None = None

    def encode(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """The stored [outputs, inputs] matrix and its scale."""
        if self.shared_weight is not None:
            return self._round(matrix / self.shared_weight), self.shared_weight
        # The input's per-channel scale cannot be undone after the sum, so the weights absorb it.
        absorbed = matrix * self.input
        scale = absorbed.abs().amax(dim=1).clamp(min=_TINY) / _LARGEST["int8"]
        return self._round(absorbed.div_(scale[:, None])), scale

    def product(self, x: Tensor, matrix: Tensor) -> Tensor:
        """What an engine will compute in place of `x @ matrix.T`."""
        stored, scale = self.encode(matrix)
        y = self._round(x / self.input).float() @ stored.float().T * scale
        return y * self.input if self.precision == "fp8" else y

    def _round(self, x: Tensor) -> Tensor:
        x = x.clamp_(-_LARGEST[self.precision], _LARGEST[self.precision])
        return x.to(torch.float8_e4m3fn) if self.precision == "fp8" else x.round_().to(torch.int8)


@dataclass
class _Activations:
    peak: Tensor | None = None
    rows: Tensor = field(default_factory=lambda: torch.empty(0))
    keys: Tensor = field(default_factory=lambda: torch.empty(0))
    random: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def record(self, _: nn.Module, arguments: tuple[Tensor]) -> None:
        x = arguments[0].flatten(0, -2)
        peak = torch.maximum(x.amax(dim=0), -x.amin(dim=0))
        self.peak = peak if self.peak is None else torch.maximum(self.peak, peak)
        # The rows with the highest random keys are a uniform sample of all that have passed.
        keys = torch.cat([self.keys, torch.rand(len(x), generator=self.random)])
        self.keys, kept = keys.topk(min(_SAMPLE_ROWS, len(keys)))
        self.rows = torch.cat([self.rows, x])[kept]


def calibrate(
    checkpoint: Checkpoint, precision: Quantized, passes: Iterable[object], layer_tolerance: float
) -> Mapping[str, Scales | None]:
    """Scales for each large matrix, or None for one that is too sensitive and stays at 16 bits.

    Iterating over `passes` must run the checkpoint's network on the calibration frames.
    """
    groups = defaultdict(list)
    for name, _ in checkpoint.network.named_modules():
        # The CUDA engine sums a mixture's experts in one product, which could have only one scale.
        is_summed = precision == "fp8" and re.search(r"experts\.\d+\.down", name)
        if _LARGE_MATRIX.fullmatch(name) and not is_summed:
            parent, kind = name.rsplit(".", 1)
            leader = f"{parent}.{_SHARED_INPUT.get(kind, kind)}"
            groups[re.sub(r"experts\.\d+\.gate", "experts.0.gate", leader)].append(name)
    seen = {leader: _Activations() for leader in groups}
    hooks = [
        checkpoint.network.get_submodule(leader).register_forward_pre_hook(activations.record)
        for leader, activations in seen.items()
    ]
    for _ in passes:
        pass
    for hook in hooks:
        hook.remove()

    plan: dict[str, Scales | None] = {}
    for leader, names in groups.items():
        activations = seen.pop(leader)
        assert activations.peak is not None, "every matrix is used in every pass"
        matrices = [checkpoint.weights.read(f"{name}.weight") for name in names]
        scales = _choose(precision, activations.peak, matrices)
        error = max(_errors(scales, activations.rows, matrices))
        plan |= dict.fromkeys(names, scales if error <= layer_tolerance else None)
    return plan


def _choose(precision: Quantized, peak: Tensor, matrices: list[Tensor]) -> Scales:
    weight_peak = torch.stack([matrix.abs().amax(dim=0) for matrix in matrices]).amax(dim=0)
    peak, weight_peak = peak.clamp(min=_TINY), weight_peak.clamp(min=_TINY)
    largest = _LARGEST[precision]
    if precision == "fp8":
        input_scale = _FP8_HEADROOM * peak.max() / largest
        return Scales(precision, input_scale.view(1), (weight_peak.max() / largest).view(1))
    # SmoothQuant (Xiao et al., 2023): an outlying channel's range is split evenly between the
    # activations and the weights. The floor keeps a channel that was idle from saturating later.
    balance = (peak.clamp(min=peak.median()) / weight_peak.clamp(min=weight_peak.median())).sqrt()
    return Scales(precision, balance * (peak / balance).max() / largest)


def _errors(scales: Scales, x: Tensor, matrices: list[Tensor]) -> Iterator[float]:
    """Each matrix's relative output error, averaged over rows so that no outlier hides the rest."""
    for matrix in matrices:
        exact = x @ matrix.T
        miss = (scales.product(x, matrix) - exact).norm(dim=1)
        yield (miss / exact.norm(dim=1).clamp(min=_TINY)).mean().item()
