"""Seeded simulations in which frames of one episode are strongly correlated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.statistics import covered, difficulty, overall_coverage, overall_verdicts, searches, verdicts
from fewpix.analysis.across import MeanOverAgents
from fewpix.analysis.intervals import ert_interval, iqm, iqm_interval, mean_interval, rate_interval
from fewpix.analysis.ranking import TOO_FEW, WORSE, rank
from fewpix.analysis.significance import against_the_best, holm


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    cost, wins = searches(rng, difficulty(rng, 40_000))
    returns = rng.gamma(4, 100, 40_000)
    truth = [wins.mean() / 50, cost.sum() / wins.sum(), returns.mean(), iqm(returns)]
    hits = []
    for i in range(0, 8000, 10):
        ten = slice(i, i + 10)
        intervals = [
            rate_interval(wins[ten], np.full(10, 50)),
            ert_interval(cost[ten], wins[ten]),
            mean_interval(returns[ten]),
            iqm_interval(returns[ten]),
        ]
        hits.append([low <= value <= high for value, (low, high) in zip(truth, intervals, strict=True)])
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("copies", "trials"), [(2, 600), (6, 100)])
def test_copies_of_one_optimizer_are_seldom_called_different(copies, trials):
    rng = np.random.default_rng(1)
    called = sum(WORSE in verdicts(rng, [1] * copies) for _ in range(trials))
    assert stats.binomtest(called, trials, 0.05, alternative="greater").pvalue > 0.05


def test_a_real_difference_is_found_but_not_from_a_few_episodes():
    rng = np.random.default_rng(2)
    assert verdicts(rng, [1, 3]) == ["leader", WORSE]
    assert verdicts(rng, [1, 3], episodes=5) == ["leader", TOO_FEW]


def test_hand_calculations():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])
    assert iqm([0, 1, 2, 3, 4, 5, 6, 100]) == 3.5
    assert mean_interval([1, 2, 6]) == pytest.approx(stats.ttest_1samp([1, 2, 6], 0).confidence_interval())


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
    first, second = [1.0, 2, 6, 3], [10.0, 30, 11, 18, 25]
    agents = [[first, np.ones(4)], [np.negative(second), np.ones(5)]]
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


def test_overall_intervals_cover_the_truth():
    assert list(overall_coverage(np.random.default_rng(5), 600).values()) == pytest.approx([95] * 3, abs=3)
