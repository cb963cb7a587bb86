"""RECAP's and STEAM's worked values, and their statistics against SciPy's."""

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats

from origami_models.advantage import recap, steam
from origami_models.advantage.corpus import Take
from origami_models.advantage.options import RecapOptions, SteamOptions
from origami_models.advantage.probe import auc, probe
from origami_models.data.seasons import Episode

RANDOM = np.random.default_rng(0)


def take(frames, is_expert=False, outcome="success", task=0, looks=None, **columns):
    columns |= {"action": np.zeros((frames, 1)), "task_index": np.full((frames, 1), task)}
    looks = np.arange(frames) if looks is None else np.array(looks)
    episode = Episode("made up", columns, {}, {0: "fold", 1: "unfold"}, outcome, looks, None)
    return Take(episode, "season", is_expert, False)


def test_recaps_worked_advantage():
    values, frames = np.array([-0.6, -0.3]), np.array([0, 50])
    assert recap.advantages(frames, values, values, 50, 200)[0] == pytest.approx(0.05)


def test_a_value_is_split_between_its_two_bins_and_clipped():
    target = recap.two_hot(-0.3333)
    assert np.flatnonzero(target).tolist() == [133, 134]
    assert target[133:135] == pytest.approx([0.66, 0.34])
    assert target @ recap.Recap.centres == pytest.approx(-0.3333)
    assert recap.two_hot(-1.7)[0] == recap.two_hot(0)[200] == 1


@pytest.mark.parametrize("looks", [None, [0, 7, 22, 30, 41, 56, 70, 75, 90, 104, 111]])
def test_exact_values_give_no_advantage_on_a_success(looks):
    episode, *_ = short = take(120, looks=looks)
    method = recap.Recap([short, take(200)], RecapOptions())
    exact = (episode.looks - 119) / 200
    assert method.score(episode, lambda it: exact[it.T]) == pytest.approx(0, abs=1e-12)
    for look in (0, 5):
        _, (target,) = method.example(episode, look, RANDOM)
        assert target @ method.centres == pytest.approx(exact[look])


def test_a_failure_is_worth_the_least_and_pays_its_cost_at_the_end():
    episode, *_ = failed = take(100, outcome="timeout")
    method = recap.Recap([failed, take(200)], RecapOptions())
    assert method.example(episode, 99, RANDOM)[1][0, 0] == 1
    scores = method.score(episode, lambda it: np.full(it.T.shape, -0.5))
    assert scores[[0, 49, 50, 99]] == pytest.approx([-0.25, -0.25, -49 / 200 - 0.5, -0.5])


def test_recap_ranks_each_task_alone_and_trusts_experts_and_corrections():
    corrected = take(40, intervention=np.arange(40)[:, None] >= 30)
    takes = [take(101), take(57, task=1), take(20, is_expert=True), corrected]
    scores = np.concatenate([RANDOM.normal(size=101), RANDOM.normal(9, size=57), np.full(60, -9)])
    positive, thresholds = recap.Recap(takes, RecapOptions()).judge(takes, scores)
    folding = np.append(scores[:101], scores[178:208])
    assert thresholds["fold"] == pytest.approx(stats.scoreatpercentile(folding, 70))
    assert thresholds["unfold"] == pytest.approx(stats.scoreatpercentile(scores[101:158], 70))
    # 131 frames put the 70th percentile on a frame, which then counts as positive.
    assert [it.sum() for it in np.split(positive, [101, 158, 178, 208])] == [40, 17, 20, 0, 10]


def test_steams_worked_bins():
    assert [steam.offset_bin(it, 32, 32) for it in (-32, -1, 1, 10, 32)] == [0, 15, 16, 20, 31]
    assert steam.bin_centres(32) * 16 == pytest.approx([*range(-16, 0), *range(1, 17)])


def test_offsets_are_scaled_up_but_never_down_and_round_to_even():
    assert [steam.scaled_offset(it, 100, 150, 32) for it in (1, 3, 10, 30)] == [2, 4, 15, 32]
    assert steam.scaled_offset(10, 300, 150, 32) == 10


def test_pairs_are_uniform_within_reach_and_shown_both_ways():
    episode, *_ = only = take(100, is_expert=True)
    method = steam.Steam([only], SteamOptions())
    for look, reach in ((0, 32), (90, 9)):
        offsets = [method.example(episode, look, RANDOM)[0][1] - look for _ in range(2000)]
        assert (min(offsets), max(offsets)) == (1, reach)
        assert stats.chisquare(np.bincount(offsets)[1:]).pvalue > 1e-3
    _, targets = method.example(episode, 98, RANDOM)
    assert targets.argmax(axis=1).tolist() == [16, 15]
    assert np.sort(targets[0]) == pytest.approx([0.05 / 32] * 31 + [0.95 + 0.05 / 32])


def test_the_score_is_the_lowest_members_and_does_not_depend_on_when_pictures_were_taken():
    for looks in (None, [0, 5, 20, 28, 43, 50, 65, 71, 86, 99]):
        episode, *_ = only = take(100, is_expert=True, looks=looks)
        frames = episode.looks

        def predict(pairs, frames=frames):
            return np.outer([1, 0.5, 0.9], np.diff(frames[pairs])) / 32

        scores = steam.Steam([only], SteamOptions()).score(episode, predict)
        assert scores == pytest.approx(0.5 * np.minimum(99 - frames, 32) / 32)


def test_each_source_has_its_own_quantile_and_a_positive_is_strictly_above_it():
    takes = [take(101, is_expert=True), take(201)]
    scores = np.append(RANDOM.normal(5, size=101), RANDOM.normal(size=201))
    positive, thresholds = steam.Steam(takes, SteamOptions()).judge(takes, scores)
    assert thresholds["expert"] == pytest.approx(stats.scoreatpercentile(scores[:101], 20))
    assert thresholds["rollouts"] == pytest.approx(stats.scoreatpercentile(scores[101:], 70))
    assert (positive[:101].sum(), positive[101:].sum()) == (80, 60)


def test_the_auc_is_mann_and_whitneys_with_ties():
    positives, negatives = RANDOM.integers(2, 12, 300), RANDOM.integers(0, 9, 170)
    expected = stats.mannwhitneyu(positives, negatives).statistic / (300 * 170)
    assert auc(positives, negatives) == pytest.approx(expected, abs=1e-12)


def test_the_probe_finds_scipys_optimum():
    features = RANDOM.normal(3, [1, 5, 0.1], (200, 3))
    labels = features[:, 0] + RANDOM.normal(size=200) > 3
    scaled = np.column_stack([np.ones(200), stats.zscore(features, ddof=1)])

    def cost(weights):
        signed = np.where(labels, 1, -1) * (scaled @ weights)
        return weights[1:] @ weights[1:] / 2 - special.log_expit(signed).sum()

    expected = scaled @ optimize.minimize(cost, np.zeros(4)).x
    logits = probe(*map(torch.tensor, (features, labels, features)))
    assert logits.numpy() == pytest.approx(expected, abs=5e-3)
