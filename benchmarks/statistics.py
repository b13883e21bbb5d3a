"""How well the intervals and tests hold, in simulated runs whose frames are strongly correlated."""

import numpy as np
import pandas as pd

from fewpix.analysis.across import MeanOverAgents
from fewpix.analysis.intervals import ert_interval, iqm, iqm_interval, log_ert, mean_interval, rate_interval
from fewpix.analysis.ranking import WORSE, rank, rank_losses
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


def area_totals(rng: np.random.Generator, chance: Floats) -> Floats:
    """Each episode's area, queries, successes and searches, `[4, episodes]`."""
    needed = rng.geometric(chance)
    areas = np.where(needed <= BUDGET, 1 - np.log(needed) / np.log(BUDGET + 1), 0)
    return np.sum([areas, np.minimum(needed, BUDGET), needed <= BUDGET, np.ones_like(needed)], axis=2)


def overall_verdicts(
    rng: np.random.Generator, advantages: list[float], agents: int = 1, episodes: int = EPISODES
) -> tuple[list[str], list[str]]:
    """The verdicts by area and by ERT, over agents from easy to hard. With one agent, the first is a policy's own."""
    chances = [difficulty(rng, episodes, hardness) for hardness in np.linspace(5, 2.5, agents)]
    totals = [[area_totals(rng, chance * advantage) for chance in chances] for advantage in advantages]
    areas = [-MeanOverAgents.of(np.divide, [agent[[0, 3]] for agent in own]) for own in totals]
    erts = [MeanOverAgents.of(log_ert, [agent[[1, 2]] for agent in own]) for own in totals]
    return [row["verdict"] for row in rank_losses(areas)], [row["verdict"] for row in rank_losses(erts)]


def overall_coverage(rng: np.random.Generator, runs: int, agents: int = 4, episodes: int = 6) -> dict[str, float]:
    """For a contestant whose queries succeed twice as often as the baseline's."""
    chances = [difficulty(rng, runs * episodes, hardness) for hardness in np.linspace(5, 2.5, agents)]
    ours, theirs = (np.array([area_totals(rng, np.minimum(own * by, 1)) for own in chances]) for by in (2, 1))

    def estimates(part: slice) -> dict[str, MeanOverAgents]:
        ert = MeanOverAgents.of(log_ert, list(ours[:, 1:3, part]))
        lead = MeanOverAgents.of(log_ert, list(theirs[:, 1:3, part])) - ert
        return {"ERT": ert, "ERT ratio": lead, "area": MeanOverAgents.of(np.divide, list(ours[:, [0, 3], part]))}

    found = [estimates(slice(first, first + episodes)) for first in range(0, runs * episodes, episodes)]
    truths = estimates(slice(None))
    intervals = {
        "ERT": MeanOverAgents.skewed_interval,
        "ERT ratio": MeanOverAgents.skewed_interval,
        "area": MeanOverAgents.interval,
    }
    return {key: covered([intervals[key](own[key]) for own in found], truths[key].mean) for key in truths}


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
    for copies, agents, episodes in ((2, 1, 10), (6, 1, 10), (16, 1, 10), (2, 4, 6), (6, 4, 6), (2, 3, 2)):
        by_area, by_ert = zip(
            *(overall_verdicts(rng, [1] * copies, agents, episodes) for _ in range(RUNS)), strict=True
        )
        case = f"{copies} optimizers, {agents} x {episodes} episodes"
        called[f"{case}, by area"] = np.mean([WORSE in own for own in by_area])
        if agents > 1:
            called[f"{case}, by ERT"] = np.mean([WORSE in own for own in by_ert])
    behind = [overall_verdicts(rng, [1] * 3 + [0.25] * 13)[0][:3] for _ in range(RUNS)]
    called["3 optimizers ahead of 13, by area"] = np.mean([WORSE in own for own in behind])
    overall = {f"{agents} agents": overall_coverage(rng, RUNS, agents) for agents in (4, 12)}
    show("The same for overall intervals, with 6 episodes of each agent", pd.DataFrame(overall))
    show(f"Equal contestants that are called different, of {RUNS} runs", 100 * pd.DataFrame({"%": called}))


if __name__ == "__main__":
    main()
