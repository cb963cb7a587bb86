"""What an export can be told. The command reads this before it loads PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Precision = Literal["fp32", "bf16", "fp8", "int8"]

# The furthest that any action may lie from a reference, where -1 to 1 is the joint's usual range.
DEFAULT_TOLERANCE: Mapping[Precision, float] = {"fp32": 1e-3, "bf16": 0.05, "fp8": 0.1, "int8": 0.1}


@dataclass(frozen=True)
class Quantization:
    """What an 8-bit export needs: the user's frames, unless the weights are random."""

    frames: Sequence[Path] = ()
    random_weights: bool = False
    # fp8's three-bit mantissa alone costs a product about 4%.
    layer_tolerance: float = 0.05
