"""Seeded simulations in which frames of one episode are strongly correlated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.statistics import cases, coverage, covered, difficulty, searches, verdicts
from fewpix.analysis.intervals import Estimate, mean_interval, rate_interval
from fewpix.analysis.ranking import TOO_FEW, WORSE, against_the_best, holm, rank
from fewpix.analysis.scores import Scores, gained, iqm, iqm_interval, iqm_kept, possible_interval, share_kept
from fewpix.experiments.comparison.totals import estimate_of


def test_every_interval_covers_the_truth():
    rng, runs = np.random.default_rng(0), 30
    simulated = cases(rng)
    found = pd.concat([coverage(rng, simulated, runs, episodes) for episodes in (6, 10)])
    by_measure = found.groupby("measure").covered.agg(["mean", "size"])
    trials = runs * by_measure["size"]
    assert (stats.binom.cdf(by_measure["mean"] / 100 * trials, trials, 0.93) > 0.01).all()
    assert 95 < found.covered.mean() < 98.5


@given(st.integers(0, 2**32), st.sampled_from(["ert", "area", "amplitude"]), st.sampled_from([(1, 6), (1, 15), (4, 3)]))
def test_a_p_value_is_below_the_level_just_when_the_interval_excludes_zero(seed, measure, size):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, (2, *size))
    first, second = (estimate_of(measure, np.stack([own * rng.beta(0.5, 2, size), own], axis=1)) for own in counts)
    difference = replace(first - second, limits=(-np.inf, np.inf))
    for end, inwards in zip(difference.interval(), (1, -1), strict=True):
        assert replace(difference, values=difference.values - end).p_value() == pytest.approx(0.05)
        inside, outside = (
            replace(difference, values=difference.values - end - step * inwards) for step in (1e-4, -1e-4)
        )
        assert outside.p_value() < 0.05 < inside.p_value()


def test_the_share_kept_counts_the_error_of_random_play():
    random = np.array([8.0, 10, 12])
    agent = Scores(np.full(3, 9.0), np.full(3, 30.0), random)
    half = stats.t.ppf(0.975, 2) * stats.sem(random) * (30 - 9) / (30 - 10) ** 2  # the slope of (9 - r) / (30 - r)
    for estimator in share_kept, iqm_kept:
        assert estimator([agent]).mean == pytest.approx(-0.05)
        assert estimator([agent]).interval() == pytest.approx((-0.05 - half, -0.05 + half))
    many = Scores(np.full(30, 9.0), np.full(30, 30.0), np.tile(random, 10))
    assert np.ptp(share_kept([many]).interval()) < half / 2
    only_three = Scores(many.attacked, many.clean, np.pad(random, (0, 27), constant_values=np.nan))
    assert np.ptp(share_kept([only_three]).interval()) >= 2 * half


def test_what_a_start_gives_every_player_adds_no_error():
    prefix = np.array([0.0, 50, 10, 200, 30, 90])
    own = [np.array([1.0, 0, 2, 1, 0, 3]), np.array([20.0, 22, 19, 25, 18, 21]), np.array([2.0, 1, 2, 3, 1, 2])]
    without, with_prefix = (share_kept([Scores(*(scores + start for scores in own))]) for start in (0, prefix))
    assert with_prefix.interval() == pytest.approx(without.interval())


def test_intervals_of_returns_hold_only_what_is_possible():
    clean, random = np.full(6, 10.0), np.full(6, 5.0)
    ruined = [Scores(np.array([0.0, 0, 0, 0, 0, 6]), clean, random, (0, np.inf))]
    assert share_kept(ruined).interval()[0] < possible_interval(share_kept, ruined)[0] == -1
    assert possible_interval(gained, ruined)[0] == -10
    unharmed = [Scores(np.array([10.0, 10, 10, 10, 10, 4]), clean, random, (0, np.inf), ceiling=clean)]
    assert share_kept(unharmed).interval()[1] > possible_interval(share_kept, unharmed)[1] == 1


def test_a_lower_tier_comes_first_and_only_tier_0_leads():
    losses = [Estimate.of_means([np.arange(9) * slope]) for slope in (1, 2)]
    found = [(row["rank"], row["verdict"]) for row in rank(losses, tiers=[1, 0])]
    assert found == [(2, "not separated"), (1, "leader")]
    assert [row["verdict"] for row in rank(losses, tiers=[1, 1])] == [None, WORSE]


def test_a_real_difference_is_found_but_not_from_a_few_episodes():
    rng = np.random.default_rng(2)
    assert verdicts(rng, [3, 1]) == (["leader", WORSE],) * 2
    assert verdicts(rng, [1, 3], episodes=5) == ([TOO_FEW, TOO_FEW],) * 2


def test_episodes_that_one_contestant_lacks_leave_the_others_paired():
    level = np.array([5.0, 90, 20, 60, 40, 10, 75, 30, 43.75])
    lacking = np.append(level[:-1] + np.array([1, 2, 1, 3, 2, 1, 2, 2]), np.nan)
    difference = Estimate.of_means([lacking]) - Estimate.of_means([level])
    assert difference.episodes.tolist() == [8]
    assert difference.mean == pytest.approx(np.nanmean(lacking) - level.mean())
    assert np.ptp(difference.interval()) < np.ptp(mean_interval(level)) / 5


def test_hand_calculations():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])
    assert iqm([0, 1, 2, 3, 4, 5, 6, 100]) == 3.5
    assert mean_interval([1, 2, 3]) == pytest.approx(stats.ttest_1samp([1, 2, 3], 0).confidence_interval())
    low, high = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    shift = stats.sem([1, 2, 6]) * stats.skew([1, 2, 6], bias=False) / 3**0.5 * (2 * stats.t.ppf(0.975, 2) ** 2 + 1) / 6
    assert mean_interval([1, 2, 6]) == pytest.approx((low, high + shift))


def test_intervals_admit_what_the_data_cannot_say():
    assert np.isnan([mean_interval([3]), rate_interval([5], [9]), rate_interval([0, 0], [0, 0])]).all()
    assert np.isnan([mean_interval([0.1] * 7), iqm_interval([0, 5, 5, 5, 9])]).all()


@pytest.mark.parametrize(("episodes", "frames"), [(3, 30), (10, 9), (10, 20), (30, 100)])
def test_a_rates_interval_moves_smoothly_up_to_100_percent(episodes, frames):
    trials = np.full(episodes, frames)
    lows = [rate_interval(trials - (np.arange(episodes) < misses), trials)[0] for misses in range(3)]
    assert all(0 < step < 0.03 for step in -np.diff(lows))
    assert rate_interval(trials, trials) == pytest.approx((1 - rate_interval(0 * trials, trials)[1], 1))


def test_intervals_cover_at_a_rate_of_98_percent():
    rng = np.random.default_rng(3)
    cost, wins = (own.reshape(-1, 10) for own in searches(rng, difficulty(rng, 8000, hardness=3.55)))
    assert wins.mean() / 50 == pytest.approx(0.98, abs=0.003)
    assert covered([rate_interval(ten, np.full(10, 50)) for ten in wins], wins.mean() / 50) >= 93
    erts = [estimate_of("ert", [ten]).interval() for ten in np.stack([cost, wins], axis=1)]
    assert covered(erts, np.log(cost.sum() / wins.sum())) >= 93


def test_a_stronger_result_is_never_less_significant():
    def p_of_the_runner_up(sixth_score):
        scores = [[-21] * 5 + [sixth_score], [21] * 6, [21] * 6]
        rows = rank([Estimate.of_means([own]) for own in scores])
        assert rows[1]["verdict"] == WORSE
        return rows[1]["p_value"]

    p_values = [p_of_the_runner_up(score) for score in (-5, -10, -20, -21)]
    assert p_values == sorted(p_values, reverse=True)


def test_a_mean_over_agents_has_welchs_interval():
    first, second = [1.0, 2, 3], [10.0, 30, 15, 20, 25]  # neither is skewed
    agents = [[first, np.ones(3)], [np.negative(second), np.ones(5)]]
    welch = stats.ttest_ind(first, second, equal_var=False)  # their difference is twice this mean
    assert 2 * np.array(Estimate.of(np.divide, agents).interval()) == pytest.approx(welch.confidence_interval())
    assert Estimate.of(np.divide, agents).p_value() == pytest.approx(welch.pvalue)
    assert np.isnan(Estimate.of(np.divide, [*agents, [[3.0], [1.0]]]).interval()).all()


def test_the_correction_against_the_best_eases_as_the_rest_leave():
    assert against_the_best([0.04, 0.001, 0.01]) == pytest.approx([0.04, 0.006, 0.03])


@pytest.mark.parametrize(("advantages", "agents"), [([1, 1], 1), ([1] * 6, 1), ([1, 1, 1, 0.25, 0.25], 1), ([1, 1], 3)])
def test_equals_are_seldom_told_apart_by_area_or_over_agents(advantages, agents):
    rng = np.random.default_rng(4)
    found = np.array([verdicts(rng, advantages, agents, 6) for _ in range(400)]) == WORSE
    for called in found[:, :, : advantages.count(1)].any(axis=2).sum(axis=0):
        assert stats.binomtest(called, 400, 0.05, alternative="greater").pvalue > 0.05
    assert found[:, 0, advantages.count(1) :].sum() >= 0.75 * 400 * advantages.count(0.25)
