"""RECAP: a distributional value function, and how far an episode beats its expected pace."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.seasons import Episode
from ..errors import InputError
from .corpus import Take
from .method import Floats, Method, Predict
from .options import RecapOptions

BINS = 201


class Recap(Method):
    name = "recap"
    members = 1
    centres = np.linspace(-1, 0, BINS)
    orders = ((0,),)

    def __init__(self, takes: Sequence[Take], options: RecapOptions) -> None:
        if all(take.is_expert for take in takes):
            raise InputError(
                "every episode is an expert's, which RECAP calls positive without looking: "
                "name the seasons to rank with --rollouts, or all with --rollouts '*'"
            )
        self._options = options
        self.lessons = [take for take in takes if len(take.episode.looks)]
        self._longest: dict[str, int] = {}
        for episode, *_ in self.lessons:
            task = episode.task(0)
            self._longest[task] = max(self._longest.get(task, 0), episode.frames)

    def example(
        self, episode: Episode, look: int, random: np.random.Generator
    ) -> tuple[list[int], Floats]:
        (target,) = self._returns(episode, episode.looks[[look]])
        return [look], two_hot(target)[None]

    def score(self, episode: Episode, predict: Predict) -> Floats:
        looks = episode.looks
        (values,) = predict(np.arange(len(looks))[:, None])
        scale = self._longest[episode.task(0)]
        returns = self._returns(episode, looks)
        return advantages(looks, values, returns, self._options.lookahead, scale)

    def judge(
        self, takes: Sequence[Take], scores: Floats
    ) -> tuple[NDArray[np.bool_], dict[str, float]]:
        positive = np.concatenate([take.expert_looks() for take in takes])
        names = list(self._longest)
        tasks = np.concatenate(
            [np.full(len(it.looks), names.index(it.task(0))) for it, *_ in takes if len(it.looks)]
        )
        ranked, thresholds = ~positive, {}
        for task in np.unique(tasks[ranked]):
            chosen = ranked & (tasks == task)
            threshold = float(np.quantile(scores[chosen], 1 - self._options.rollout_share))
            positive[chosen], thresholds[names[task]] = scores[chosen] >= threshold, threshold
        return positive, thresholds

    def _returns(self, episode: Episode, frames: NDArray[np.intp]) -> Floats:
        """Each step costs 1, and the last nothing or the failure; in longest episodes."""
        ending = 0.0 if episode.succeeded else self._options.failure_cost
        return (frames - (episode.frames - 1)) / self._longest[episode.task(0)] - ending


def two_hot(value: float) -> Floats:
    """Splits a target between its two nearest bins, after clipping it at -1."""
    place = (max(value, -1.0) + 1) * (BINS - 1)
    return np.maximum(1 - np.abs(np.arange(BINS) - place), 0)


def advantages(
    frames: NDArray[np.intp], values: Floats, returns: Floats, lookahead: int, scale: int
) -> Floats:
    """`values` and `returns` are those at `frames`. Between these, a value is interpolated."""
    ahead = frames + lookahead
    bootstrapped = np.interp(ahead, frames, values) - lookahead / scale
    return np.where(ahead <= frames[-1], bootstrapped, returns) - values
