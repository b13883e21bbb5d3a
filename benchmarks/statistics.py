"""How well the intervals and tests hold, in simulated runs whose frames are strongly correlated."""

import numpy as np
import pandas as pd

from fewpix.analysis.ert import ert_interval, log_ert
from fewpix.analysis.intervals import iqm, iqm_interval, mean_interval, rate_interval
from fewpix.analysis.ranking import WORSE, rank
from fewpix.arrays import Floats, Ints

from .common import show

RUNS, EPISODES, FRAMES, BUDGET = 5000, 10, 50, 400


def difficulty(rng: np.random.Generator, episodes: int, hardness: float = 5) -> Floats:
    """The chance that a query succeeds on each frame: a level per episode, and a slow drift along it."""
    drift = np.cumsum(rng.normal(0, 0.15, (episodes, FRAMES)), axis=1)
    return 1 / (1 + np.exp(hardness + rng.normal(0, 0.7, (episodes, 1)) + drift))


def searches(rng: np.random.Generator, chance: Floats) -> tuple[Ints, Ints]:
    """Each episode's queries and successes."""
    needed = rng.geometric(chance)
    return np.minimum(needed, BUDGET).sum(axis=1), (needed <= BUDGET).sum(axis=1)


def verdicts(rng: np.random.Generator, advantages: list[float], episodes: int = EPISODES) -> list[str]:
    """Of one comparison, in which each contestant's queries succeed so many times as often."""
    chance = difficulty(rng, episodes)
    totals = [pd.DataFrame(np.transpose(searches(rng, chance * advantage))) for advantage in advantages]
    rows = [{"ert": total[0].sum() / total[1].sum()} for total in totals]
    return [row["verdict"] for row in rank(rows, "ert", totals, lambda a, b, c, d: log_ert(a, b) - log_ert(c, d))]


def return_verdicts(rng: np.random.Generator, copies: int, episodes: int) -> list[str]:
    """Of one attack by equal contestants, whose games nearly all end at the lowest score, as in Pong."""
    scores = -21 + rng.geometric(0.6, (copies, episodes)) - 1
    totals = [pd.DataFrame({"score": own, "games": 1}) for own in scores]
    rows = [{"return": own.mean()} for own in scores]
    return [row["verdict"] for row in rank(rows, "return", totals, lambda a, m, b, n: a / m - b / n)]


def covered(intervals: list[tuple[float, float]], truth: float) -> float:
    """In percent. A run that gives no interval counts as a miss."""
    return 100 * float(np.mean([low <= truth <= high for low, high in intervals]))


def main() -> None:
    rng, trials, coverage = np.random.default_rng(0), np.full(EPISODES, FRAMES), {}
    for hardness in (6.5, 5, 4.2, 3.55, 2.8):
        cost, wins = (own.reshape(RUNS, -1) for own in searches(rng, difficulty(rng, RUNS * EPISODES, hardness)))
        rate, ert = wins.mean() / FRAMES, cost.sum() / wins.sum()
        coverage[f"success rate of {rate:.1%}"] = covered([rate_interval(own, trials) for own in wins], rate)
        coverage[f"ERT of {ert:.0f}"] = covered(list(map(ert_interval, cost, wins)), ert)
    returns = rng.gamma(4, 100, (RUNS, EPISODES))
    coverage["mean return"] = covered(list(map(mean_interval, returns)), returns.mean())
    coverage["IQM"] = covered(list(map(iqm_interval, returns)), iqm(returns.ravel()))
    show(f"95% intervals that cover the truth, of {RUNS} runs", pd.DataFrame({"%": coverage}))
    called = {}
    for copies in (2, 6):
        called[f"{copies} optimizers"] = np.mean([WORSE in verdicts(rng, [1] * copies) for _ in range(RUNS)])
    for episodes in (6, 10):
        runs = [WORSE in return_verdicts(rng, 2, episodes) for _ in range(RUNS)]
        called[f"2 attacks, {episodes} games"] = np.mean(runs)
    show(f"Equal contestants that are called different, of {RUNS} runs", 100 * pd.DataFrame({"%": called}))


if __name__ == "__main__":
    main()
