"""Seeded simulations in which frames of one episode are strongly correlated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fewpix.analysis.ert import ert_interval, log_ert
from fewpix.analysis.intervals import iqm, iqm_interval, mean_interval, rate_interval
from fewpix.analysis.ranking import TOO_FEW, WORSE, rank
from fewpix.analysis.significance import holm

BUDGET = 400


def difficulty(rng, episodes, frames=50):
    """The chance that a query succeeds: a level per episode, and a slow drift along it."""
    drift = np.cumsum(rng.normal(0, 0.15, (episodes, frames)), axis=1)
    return 1 / (1 + np.exp(5 + rng.normal(0, 0.7, (episodes, 1)) + drift))


def searches(rng, chance):
    needed = rng.geometric(chance)
    return np.minimum(needed, BUDGET).sum(axis=1), (needed <= BUDGET).sum(axis=1)


def test_intervals_cover_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    cost, wins = searches(rng, difficulty(rng, 40_000))
    returns = rng.gamma(4, 100, 40_000)
    truth = [wins.mean() / 50, cost.sum() / wins.sum(), returns.mean(), iqm(returns)]
    covered = []
    for i in range(0, 15_000, 10):
        ten = slice(i, i + 10)
        intervals = [
            rate_interval(wins[ten], np.full(10, 50)),
            ert_interval(cost[ten], wins[ten]),
            mean_interval(returns[ten]),
            iqm_interval(returns[ten]),
        ]
        covered.append([low <= value <= high for value, (low, high) in zip(truth, intervals, strict=True)])
    print("coverage of rate, ERT, mean, IQM:", np.mean(covered, axis=0))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


def verdicts(rng, advantages, episodes=10):
    chance = difficulty(rng, episodes)
    totals = [pd.DataFrame(np.transpose(searches(rng, chance * advantage))) for advantage in advantages]
    rows = [{"access": "black-box", "ert": total[0].sum() / total[1].sum()} for total in totals]
    return [row["verdict"] for row in rank(rows, "ert", totals, lambda a, b, c, d: log_ert(a, b) - log_ert(c, d))]


@pytest.mark.parametrize(("copies", "trials"), [(2, 2000), (6, 400)])
def test_copies_of_one_optimizer_are_seldom_called_different(copies, trials):
    rng = np.random.default_rng(1)
    called = sum(WORSE in verdicts(rng, [1] * copies) for _ in range(trials))
    print(f"{copies} copies are called different in {called / trials:.2%} of runs")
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
    low, high = rate_interval([20] * 10, [20] * 10)
    assert low < 0.9
    assert high == 1
