"""Means over agents. The agents are taken as given, and each one's episodes are resampled, as rliable does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..arrays import Floats, Ints
from .intervals import LEVEL, NO_INTERVAL, interval, iqm, left_out
from .significance import FEWEST_EPISODES, t_test

_RESAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Across:
    """One statistic of each of S agents, and its mean. Two on the same episodes can be subtracted, which pairs them.

    Attributes:
        values, episodes: `[S]`.
        deviations: `[S, most episodes]`, how far a value moves when one episode is left out. Their squares sum to its
            variance.
    """

    values: Floats
    episodes: Ints
    deviations: Floats

    @classmethod
    def of(cls, statistic: Callable[..., Floats], agents: Sequence[ArrayLike]) -> "Across":
        """From each agent's columns of per-episode totals, `[columns, episodes]`. The statistic gets their sums."""
        episodes = np.array([np.shape(columns)[1] for columns in agents])
        values, deviations = np.empty(len(agents)), np.zeros((len(agents), episodes.max()))
        for i, (columns, count) in enumerate(zip(agents, episodes, strict=True)):
            values[i], without = left_out(statistic, columns)
            with np.errstate(invalid="ignore"):
                deviations[i, :count] = (without - without.mean()) * np.sqrt((count - 1) / count)
        return cls(values, episodes, deviations)

    def __sub__(self, other: "Across") -> "Across":
        return Across(self.values - other.values, self.episodes, self.deviations - other.deviations)

    def __neg__(self) -> "Across":
        return Across(-self.values, self.episodes, -self.deviations)

    @property
    def mean(self) -> float:
        """Every agent counts the same."""
        return float(self.values.mean())

    def interval(self) -> tuple[float, float]:
        """The mean's. It needs two episodes of every agent."""
        error, freedom = self._error()
        return interval(self.mean, error, freedom + 1)

    def p_value(self) -> float:
        """The two-sided p that the mean is zero; NaN with too few episodes."""
        return t_test(self.mean, *self._error()) if self.episodes.sum() >= FEWEST_EPISODES else np.nan

    def _error(self) -> tuple[float, float]:
        """The mean's standard error, and Welch and Satterthwaite's degrees of freedom."""
        if self.episodes.min() < 2:
            return np.nan, np.nan
        variances = (self.deviations**2).sum(axis=1)
        if not variances.any():
            return 0.0, float((self.episodes - 1).sum())
        shares = variances / variances.sum()
        return float(np.sqrt(variances.sum()) / len(variances)), float(1 / (shares**2 / (self.episodes - 1)).sum())


def pooled_iqm(agents: Sequence[Floats]) -> tuple[float, tuple[float, float]]:
    """The IQM of all agents' episodes together, with rliable's interval: a percentile bootstrap within each agent."""
    estimate = iqm(np.concatenate(agents))
    if min(map(len, agents)) < 2:
        return estimate, NO_INTERVAL

    def statistic(*resampled: Floats, axis: int) -> Floats:
        return stats.trim_mean(np.concatenate(resampled, axis=axis), 0.25, axis=axis)

    found = stats.bootstrap(
        agents, statistic, n_resamples=_RESAMPLES, confidence_level=1 - LEVEL, method="percentile", rng=0
    )
    low, high = found.confidence_interval
    return estimate, (low, high) if low < high else NO_INTERVAL
