"""Turns stored statistics into the scaling that the runtime applies."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError


@dataclass(frozen=True)
class Scaling:
    """`range` maps [offset, offset + scale] to [-1, 1]; `standard` gives (x - offset) / scale."""

    method: Literal["range", "standard"]
    offset: list[float]
    scale: list[float]
    # A last-bit difference can change a prompt token, so the arithmetic is the trainer's own.
    single_precision: bool = False
    # Each channel's lowest and highest value in the training data, as far as the statistics show.
    extent: list[tuple[float, float]] | None = None

    def for_runtime(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if key != "extent"}


class Statistics:
    """One feature's stored arrays, checked as they are taken."""

    def __init__(self, label: str, arrays: Mapping[str, ArrayLike | None]) -> None:
        self._label = label
        self._arrays = arrays

    def bounds(self, low: str, high: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        lower, upper = self._pair(low, high)
        self._refuse_any(upper < lower, f"`{high}` is below `{low}`")
        return lower, upper

    def moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        mean, std = self._pair("mean", "std")
        self._refuse_any(std < 0, "`std` is negative")
        return mean, std

    def extent(self, channels: int) -> list[tuple[float, float]] | None:
        for names in (("min", "max"), ("q01", "q99")):
            if all(self._arrays.get(name) is not None for name in names):
                lower, upper = self.bounds(*names)
                if len(lower) != channels:
                    raise InputError(
                        f"{self._label}: `{names[0]}` has {len(lower)} values, not {channels}"
                    )
                return list(zip(lower.tolist(), upper.tolist(), strict=True))
        return None

    def _pair(self, first: str, second: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        a, b = self._array(first), self._array(second)
        if len(a) != len(b):
            raise InputError(
                f"{self._label}: `{first}` has {len(a)} values but `{second}` has {len(b)}"
            )
        return a, b

    def _array(self, name: str) -> NDArray[np.float64]:
        if self._arrays.get(name) is None:
            raise InputError(f"{self._label}: the statistic `{name}` is missing")
        values = np.asarray(self._arrays[name], dtype=np.float64)
        if values.ndim != 1 or not values.size:
            raise InputError(f"{self._label}: `{name}` has shape {list(values.shape)}")
        self._refuse_any(~np.isfinite(values), f"`{name}` is not finite")
        return values

    def _refuse_any(self, bad: NDArray[np.bool_], fault: str) -> None:
        if bad.any():
            raise InputError(f"{self._label}: {fault} at index {bad.argmax()}")
