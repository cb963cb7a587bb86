"""The episodes to label, and who drove each of their frames."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.seasons import Episode, Seasons
from ..errors import InputError
from .options import Labelling

log = logging.getLogger(__name__)


class Take(NamedTuple):
    episode: Episode
    season: str
    # A demonstration that did not fail.
    is_expert: bool
    # Whether a policy would learn a teacher's chunks, and not the motion that is scored.
    has_teacher: bool

    def expert_looks(self) -> NDArray[np.bool_]:
        """An operator's correction within a rollout is an expert's too."""
        episode = self.episode
        if self.is_expert or "intervention" not in episode.columns:
            return np.full(len(episode.looks), self.is_expert)
        return episode.columns["intervention"][episode.looks, 0] > 0


def read_takes(seasons: Seasons, state: Sequence[str], options: Labelling) -> list[Take]:
    experts = _matching(seasons, "--expert", options.expert)
    rollouts = _matching(seasons, "--rollouts", options.rollouts)
    if both := experts & rollouts:
        raise InputError(f"season `{min(both)}` matches both --expert and --rollouts")
    if experts and rollouts and (neither := set(seasons.names) - experts - rollouts):
        raise InputError(f"season `{min(neither)}` matches neither --expert nor --rollouts")
    takes = []
    for name in seasons.names:
        episodes = seasons.episodes([name], state, 0)
        if experts or rollouts:
            is_expert = name in experts if experts else name not in rollouts
        else:
            is_expert = all(episode.outcome is None for episode in episodes)
        teacher = seasons.has_teacher(name)
        takes += [Take(it, name, is_expert and it.succeeded, teacher) for it in episodes]
    count = sum(take.is_expert for take in takes)
    log.info("%d expert episodes and %d rollouts", count, len(takes) - count)
    if taught := sum(take.has_teacher for take in takes):
        log.warning("%d episodes hold a teacher's chunks, so all their frames are positive", taught)
    return takes


def _matching(seasons: Seasons, option: str, patterns: Sequence[str]) -> set[str]:
    names = set()
    for pattern in patterns:
        found = {it for it in seasons.names if it == pattern or fnmatchcase(it, pattern)}
        if not found:
            raise InputError(f"{option} `{pattern}` matches none of the seasons {seasons.names}")
        names |= found
    return names
