"""Means over agents. The agents are taken as given, and each one's episodes are resampled, as rliable does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..arrays import Floats, Ints
from .intervals import LEVEL, NO_INTERVAL, interval, iqm, left_out, widened
from .significance import FEWEST_EPISODES, t_test

_RESAMPLES = 2000


@dataclass(frozen=True, eq=False)
class MeanOverAgents:
    """One statistic of each of S agents, and its mean. Two on the same episodes can be subtracted, which pairs them.

    Attributes:
        values, biases, episodes: `[S]`.
        deviations: `[S, most episodes]`, how far a value moves when one episode is left out. Their squares sum to its
            variance.
    """

    values: Floats
    biases: Floats
    episodes: Ints
    deviations: Floats

    @classmethod
    def of(cls, statistic: Callable[..., Floats], agents: Sequence[ArrayLike]) -> "MeanOverAgents":
        """Apply a statistic to the sums of each agent's per-episode totals, which are `[columns, episodes]`."""
        episodes = np.array([np.shape(columns)[1] for columns in agents])
        values, biases = np.empty((2, len(agents)))
        deviations = np.zeros((len(agents), episodes.max()))
        for i, (columns, count) in enumerate(zip(agents, episodes, strict=True)):
            values[i], without = left_out(statistic, columns)
            with np.errstate(invalid="ignore"):
                biases[i] = (count - 1) * (without.mean() - values[i])
                deviations[i, :count] = (without - without.mean()) * np.sqrt((count - 1) / count)
        return cls(values, biases, episodes, deviations)

    def __sub__(self, other: "MeanOverAgents") -> "MeanOverAgents":
        with np.errstate(invalid="ignore"):  # two infinite values have no difference
            values, biases = self.values - other.values, self.biases - other.biases
            return MeanOverAgents(values, biases, self.episodes, self.deviations - other.deviations)

    def __neg__(self) -> "MeanOverAgents":
        return MeanOverAgents(-self.values, -self.biases, self.episodes, -self.deviations)

    @property
    def mean(self) -> float:
        """The mean of the statistic over agents, each with the same weight."""
        return float(self.values.mean())

    def interval(self) -> tuple[float, float]:
        """Return the 95% t interval of the mean over agents. It is NaN unless every agent has two episodes."""
        error, freedom = self._error()
        return interval(self.mean, error, freedom + 1)

    def skewed_interval(self) -> tuple[float, float]:
        """Return the mean's 95% interval, widened for a statistic such as log ERT whose skew and bias persist."""
        bounds = self.interval()
        count = self.episodes
        if count.min() < 3 or np.isnan(bounds[0]):
            return bounds
        third_moments = -(self.deviations**3).sum(axis=1) * np.sqrt(count * (count - 1)) / (count - 2)
        skew = third_moments.sum() / (self.deviations**2).sum() ** 1.5
        return widened(bounds, self._error()[0], skew, self.biases.mean())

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
