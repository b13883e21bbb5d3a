"""A comparison's searches summed by episode, and the estimates and rankings that are made from those sums."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...analysis.costs import log_ert
from ...analysis.intervals import LARGE_HIDDEN_SKEW, NO_INTERVAL, Bounds, Estimate
from ...analysis.ranking import UNRANKED, rank
from ...analysis.rows import Row, with_interval
from ...arrays import Floats, Ints
from ..summaries.contestants import is_ranked
from .identical import originals, ranked_as_one
from .rates import further_rates

NO_FLIP = 256  # the amplitude that a failure counts as
_UNRANKED = UNRANKED | {f"area_{key}": None for key in UNRANKED}
_COUNTED_BY = {"success": "searches", "area": "searches", "amplitude": "judged", "hypervolume": "judged"}

Episodes = Mapping[str, Ints]  # for each policy, the episodes that count


def estimate_of(measure: str, agents: Sequence[Floats]) -> Estimate:
    """Estimate a measure from each agent's `[2, episodes]`: sums and counts, or for "ert" costs and successes.

    The ERT is on a log scale.
    """
    if measure == "ert":
        return replace(Estimate.of(log_ert, agents, hidden_skew=LARGE_HIDDEN_SKEW), limits=(0, np.inf))
    if measure == "amplitude":
        return Estimate.of(np.divide, agents, (0, NO_FLIP), LARGE_HIDDEN_SKEW)
    return Estimate.of(np.divide, agents, (0, np.inf if measure == "hypervolume" else 1))


class Totals:
    """For each policy and contestant, the sums over each episode's searches. All statistics are made from these.

    Its columns are `cost`, `success`, `area` and `searches`. A run that is ranked `by` another measure than ERT has
    that too, and `judged`, the searches that it covers. A further rate is NaN for an episode in which it is unknown.
    """

    def __init__(self, table: pd.DataFrame, by: str, budget: int) -> None:
        self.by, self._budget, self._copies = by, budget, originals(table, by)
        summed = table[["cost", "success", "area"]].assign(searches=1)
        if by != "ert":
            amplitudes = (255 * table.linf).round(6).where(table.success, NO_FLIP)
            values = table.hypervolume if by == "hypervolume" else amplitudes
            summed = summed.assign(**{by: values, "judged": values.notna()})
        units, self._rates = [table.policy, table.contestant, table.episode], further_rates(table)
        sums = summed.groupby(units).sum().join(table[self._rates].astype(float).groupby(units).sum(min_count=1))
        self._names, self._sums = list(sums), sums.to_numpy(np.float64)
        self._episodes = sums.index.get_level_values(2).to_numpy(np.int64)
        self._indices = sums.groupby(level=[0, 1]).indices

    def episodes(self, policy: str, contestants: Sequence[int], *, shared: bool = False) -> Ints:
        """The episodes of this policy in which any of these contestants searched or, if `shared`, all of them."""
        every = np.concatenate([self._episodes[self._indices.get((policy, c), [])] for c in contestants])
        episodes, counts = np.unique(every, return_counts=True)
        return episodes[counts == len(contestants)] if shared else episodes

    def columns(self, policy: str, contestant: int, names: Sequence[str], episodes: Ints) -> Floats:
        """A contestant's sums on a policy as `[names, episodes]`, with NaN where it did not search."""
        own = self._indices.get((policy, contestant), [])
        _, in_wanted, in_own = np.intersect1d(episodes, self._episodes[own], assume_unique=True, return_indices=True)
        columns = np.full((len(names), len(episodes)), np.nan)
        columns[:, in_wanted] = self._sums[own][in_own][:, [self._names.index(name) for name in names]].T
        return columns

    def successful(self, contestant: int, episodes: Episodes) -> Ints:
        """For each policy, in how many of the episodes a contestant had a success."""
        wins = (self.columns(policy, contestant, ["success"], own) for policy, own in episodes.items())
        return np.array([np.count_nonzero(each > 0) for each in wins])

    def estimate(self, measure: str, contestant: int, episodes: Episodes) -> Estimate:
        """A contestant's "ert" on a log scale, or its mean "success", "area", "amplitude" or "hypervolume".

        An ERT counts no success as one. That would flatter an attacker whose failures are cheap, as with a surrogate,
        so on a policy without a success every search costs the whole budget.
        """
        agents = []
        for policy, own in episodes.items():
            if measure == "ert":
                spent, wins, searches = self.columns(policy, contestant, ["cost", "success", "searches"], own)
                agents.append(np.array([spent if np.nansum(wins) else np.fmax(spent, self._budget * searches), wins]))
            else:
                sums = self.columns(policy, contestant, [measure, _COUNTED_BY[measure]], own)
                agents.append(np.where(sums[1] > 0, sums, np.nan))
        return estimate_of(measure, agents)

    def further_rates(self, contestant: int, episodes: Episodes) -> Row:
        """A contestant's success within a step and with each lower budget, as columns with their intervals."""
        made: Row = {}
        for rate in self._rates:
            agents = [self.columns(policy, contestant, [rate, "searches"], own) for policy, own in episodes.items()]
            if all(agent.size and np.isfinite(agent).all() for agent in agents):
                estimate = estimate_of(rate, agents)
                made |= with_interval(rate, estimate.mean, estimate.rate_interval(sum(a[1].sum() for a in agents)))
            else:
                made |= with_interval(rate, np.nan, NO_INTERVAL)
        return made

    def ert_interval(self, contestant: int, episodes: Episodes) -> Bounds:
        """The 95% interval of a contestant's ERT. There is none unless two episodes have a success."""
        if self.successful(contestant, episodes).sum() < 2:
            return NO_INTERVAL
        low, high = np.exp(self.estimate("ert", contestant, episodes).interval())
        return low, high

    def ranked(self, group: list[Row], episodes: Episodes) -> list[Row]:
        """Order a group's rows by the run's measure, with their verdicts by that measure and by AUC.

        Those that never succeeded come after the others, and then baselines and those that never searched, unranked.
        """

        def ranking(rows: list[Row]) -> list[Row]:
            rivals = [row for row in rows if is_ranked(row) and row.get("searches") != 0]
            numbers = [row["contestant"] for row in rivals]
            tiers = [int(not self.successful(c, episodes).any()) for c in numbers]
            for row in rows:
                row |= _UNRANKED
            for prefix, measure in ("", self.by), ("area_", "area"):
                estimates = [self.estimate(measure, c, episodes) for c in numbers]
                losses = estimates if measure in ("ert", "amplitude") else [-each for each in estimates]
                for row, verdict in zip(rivals, rank(losses, tiers), strict=True):
                    known = UNRANKED | {"rank": verdict["rank"]} if all(tiers) else verdict
                    row |= {prefix + key: value for key, value in known.items()}
            return sorted(rows, key=lambda row: row["rank"] or np.inf)

        return ranked_as_one(group, self._copies, ranking)
