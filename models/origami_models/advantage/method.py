"""What RECAP and STEAM have in common: a distribution over bins, predicted from a few looks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.seasons import Episode
from .corpus import Take

type Floats = NDArray[np.float64]
# From looks of one episode, [rows, frames], to each member's expectation, [members, rows].
type Predict = Callable[[NDArray[np.intp]], Floats]


class Method(ABC):
    name: str
    members: int
    # The value of each bin.
    centres: Floats
    # The orders in which an example's looks are shown.
    orders: tuple[tuple[int, ...], ...]
    # The episodes that its network learns from.
    lessons: list[Take]

    @property
    def frames(self) -> int:
        """The looks that one prediction takes."""
        return len(self.orders[0])

    @abstractmethod
    def example(
        self, episode: Episode, look: int, random: np.random.Generator
    ) -> tuple[list[int], Floats]:
        """The looks that go with `look`, and the target for each order, [orders, bins]."""

    @abstractmethod
    def score(self, episode: Episode, predict: Predict) -> Floats:
        """Each look's advantage."""

    @abstractmethod
    def judge(
        self, takes: Sequence[Take], scores: Floats
    ) -> tuple[NDArray[np.bool_], dict[str, float]]:
        """Which of all the looks are positive, and the thresholds by name."""
