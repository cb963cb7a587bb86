"""STEAM: an ensemble that tells how far apart two frames of an expert's episode would be."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.seasons import Episode
from ..errors import InputError
from .corpus import Take
from .method import Floats, Method, Predict
from .options import SteamOptions

_SMOOTHING = 0.05
_REFERENCE_PERCENTILE = 90


class Steam(Method):
    name = "steam"
    orders = ((0, 1), (1, 0))

    def __init__(self, takes: Sequence[Take], options: SteamOptions) -> None:
        self._options, self.members = options, options.members
        self.centres = bin_centres(options.bins)
        self.lessons = [it for it in takes if it.is_expert and len(it.episode.looks) > 1]
        if not self.lessons:
            raise InputError(
                "STEAM learns from experts' successful episodes, and there are none: "
                "name their seasons with --expert"
            )
        lengths = [take.episode.frames for take in self.lessons]
        self._reference = float(np.percentile(lengths, _REFERENCE_PERCENTILE))

    def example(
        self, episode: Episode, look: int, random: np.random.Generator
    ) -> tuple[list[int], Floats]:
        reach, bins, frames = self._options.max_offset, self._options.bins, episode.looks
        later = int(random.integers(look + 1, partners(frames, look, reach), endpoint=True))
        offset = scaled_offset(frames[later] - frames[look], episode.frames, self._reference, reach)
        targets = np.full((2, bins), _SMOOTHING / bins)
        targets[[0, 1], [offset_bin(it, reach, bins) for it in (offset, -offset)]] += 1 - _SMOOTHING
        return [look, later], targets

    def score(self, episode: Episode, predict: Predict) -> Floats:
        frames, reach = episode.looks, self._options.max_offset
        if len(frames) < 2:
            return np.zeros(len(frames))
        first = np.arange(len(frames) - 1)
        second = partners(frames, first, reach)
        worst = predict(np.stack([first, second], axis=1)).min(axis=0)
        # Where pictures repeat, the partner falls short of t + K, which says nothing of the pace.
        wanted = np.minimum(reach, frames[-1] - frames[first])
        return np.append(worst * wanted / (frames[second] - frames[first]), 0.0)

    def judge(
        self, takes: Sequence[Take], scores: Floats
    ) -> tuple[NDArray[np.bool_], dict[str, float]]:
        expert, options = np.concatenate([take.expert_looks() for take in takes]), self._options
        sources = {
            "expert": (expert, options.expert_share),
            "rollouts": (~expert, options.rollout_share),
        }
        positive, thresholds = np.zeros(len(scores), bool), {}
        for source, (chosen, share) in sources.items():
            if chosen.any():
                thresholds[source] = float(np.quantile(scores[chosen], 1 - share))
                positive[chosen] = scores[chosen] > thresholds[source]
        return positive, thresholds


def partners(
    frames: NDArray[np.intp], looks: NDArray[np.intp] | int, reach: int
) -> NDArray[np.intp]:
    """For each look but the last, the farthest within `reach` frames, or else the next."""
    return np.maximum(frames.searchsorted(frames[looks] + reach, "right") - 1, looks + 1)


def scaled_offset(offset: int, length: int, reference: float, reach: int) -> int:
    """A short episode's frames count for more. A long one's never count for less."""
    return min(round(offset * max(1.0, reference / length)), reach)


def offset_bin(offset: int, reach: int, bins: int) -> int:
    """There is no offset of zero."""
    return (offset + reach - (offset > 0)) * bins // (2 * reach)


def bin_centres(bins: int) -> Floats:
    """From -1 to 1, without 0."""
    return np.delete(np.linspace(-1, 1, bins + 1), bins // 2)
