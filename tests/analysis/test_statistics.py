"""Seeded simulations in which frames of one episode are strongly correlated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.statistics import cases, coverage, covered, difficulty, overall_verdicts, searches, verdicts
from fewpix.analysis.across import MeanOverAgents
from fewpix.analysis.intervals import ert_interval, iqm, mean_interval, rate_interval
from fewpix.analysis.ranking import TOO_FEW, WORSE, rank, rank_losses
from fewpix.analysis.scores import Scores, iqm_interval, normalised_iqm, normalised_mean
from fewpix.analysis.significance import against_the_best, holm


def test_every_interval_covers_the_truth():
    rng, runs = np.random.default_rng(0), 30
    simulated = cases(rng)
    found = pd.concat([coverage(rng, simulated, runs, episodes) for episodes in (6, 10)])
    by_measure = found.groupby("measure").covered.agg(["mean", "size"])
    trials = runs * by_measure["size"]
    assert (stats.binom.cdf(by_measure["mean"] / 100 * trials, trials, 0.93) > 0.01).all()
    assert 95 < found.covered.mean() < 98.5


def test_the_normalised_interval_counts_the_error_of_random_play():
    random = np.array([8.0, 10, 12])
    agent = Scores(np.full(6, 9.0), np.full(6, 30.0), random)
    half = stats.t.ppf(0.975, 2) * stats.sem(random) * (30 - 9) / (30 - 10) ** 2  # the slope of (9 - r) / (30 - r)
    for statistic in normalised_mean, normalised_iqm:
        estimate, bounds = statistic([agent])
        assert (estimate, *bounds) == pytest.approx((-0.05, -0.05 - half, -0.05 + half))
    many = Scores(agent.attacked, agent.clean, np.tile(random, 10))
    assert np.ptp(normalised_mean([many])[1]) < half / 2


def test_a_lower_tier_comes_first_and_only_tier_0_leads():
    losses = [MeanOverAgents.of(np.divide, [[np.arange(6) * slope, np.ones(6)]]) for slope in (1, 2)]
    found = [(row["rank"], row["verdict"]) for row in rank_losses(losses, tiers=[1, 0])]
    assert found == [(2, "not separated"), (1, "leader")]
    assert [row["verdict"] for row in rank_losses(losses, tiers=[1, 1])] == [None, WORSE]


@pytest.mark.parametrize(("copies", "trials"), [(2, 600), (6, 100)])
def test_copies_of_one_optimizer_are_seldom_called_different(copies, trials):
    rng = np.random.default_rng(1)
    called = sum(WORSE in verdicts(rng, [1] * copies) for _ in range(trials))
    assert stats.binomtest(called, trials, 0.05, alternative="greater").pvalue > 0.05


def test_a_real_difference_is_found_but_not_from_a_few_episodes():
    rng = np.random.default_rng(2)
    assert verdicts(rng, [1, 3]) == ["leader", WORSE]
    assert verdicts(rng, [1, 3], episodes=5) == [TOO_FEW, TOO_FEW]


def test_hand_calculations():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])
    assert iqm([0, 1, 2, 3, 4, 5, 6, 100]) == 3.5
    assert mean_interval([1, 2, 3]) == pytest.approx(stats.ttest_1samp([1, 2, 3], 0).confidence_interval())
    low, high = stats.ttest_1samp([1, 2, 6], 0).confidence_interval()
    shift = stats.sem([1, 2, 6]) * stats.skew([1, 2, 6], bias=False) / 3**0.5 * (2 * stats.t.ppf(0.975, 2) ** 2 + 1) / 6
    assert mean_interval([1, 2, 6]) == pytest.approx((low, high + shift))


def test_intervals_admit_what_the_data_cannot_say():
    assert np.isnan([mean_interval([3]), rate_interval([5], [9]), ert_interval([400, 400], [3, 0])]).all()
    assert np.isnan([mean_interval([0.1] * 7), iqm_interval([0, 5, 5, 5, 9]), ert_interval([8, 8], [8, 8])]).all()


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
    assert covered(list(map(ert_interval, cost, wins)), cost.sum() / wins.sum()) >= 93


def test_a_stronger_result_is_never_less_significant():
    def p_of_the_runner_up(sixth_score):
        scores = [[-21] * 5 + [sixth_score], [21] * 6, [21] * 6]
        totals = [pd.DataFrame({"score": own, "games": 1}) for own in scores]
        rows = rank([{"mean": np.mean(own)} for own in scores], "mean", totals, lambda a, m, b, n: a / m - b / n)
        assert rows[1]["verdict"] == WORSE
        return rows[1]["p_value"]

    p_values = [p_of_the_runner_up(score) for score in (10, 0, -20, -21)]
    assert p_values == sorted(p_values, reverse=True)


def test_a_mean_over_agents_has_welchs_interval():
    first, second = [1.0, 2, 3], [10.0, 30, 15, 20, 25]  # neither is skewed
    agents = [[first, np.ones(3)], [np.negative(second), np.ones(5)]]
    welch = stats.ttest_ind(first, second, equal_var=False)  # their difference is twice this mean
    assert 2 * np.array(MeanOverAgents.of(np.divide, agents).interval()) == pytest.approx(welch.confidence_interval())
    assert MeanOverAgents.of(np.divide, agents).p_value() == pytest.approx(welch.pvalue)
    assert np.isnan(MeanOverAgents.of(np.divide, [*agents, [[3.0], [1.0]]]).interval()).all()


def test_the_correction_against_the_best_eases_as_the_rest_leave():
    assert against_the_best([0.04, 0.001, 0.01]) == pytest.approx([0.04, 0.006, 0.03])


@pytest.mark.parametrize(("advantages", "agents"), [([1, 1], 1), ([1, 1, 1, 0.25, 0.25], 1), ([1, 1], 3)])
def test_equals_are_seldom_told_apart_by_area_or_over_agents(advantages, agents):
    rng = np.random.default_rng(4)
    found = np.array([overall_verdicts(rng, advantages, agents, 6) for _ in range(400)]) == WORSE
    for called in found[:, :, : advantages.count(1)].any(axis=2).sum(axis=0):
        assert stats.binomtest(called, 400, 0.05, alternative="greater").pvalue > 0.05
    assert found[:, 0, advantages.count(1) :].sum() >= 0.9 * 400 * advantages.count(0.25)
