"""Means over agents. The agents are taken as given, and each one's episodes are resampled, as rliable does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from .intervals import (
    HIDDEN_SKEW,
    NO_INTERVAL,
    UNLIMITED,
    binomial_interval,
    interval,
    left_out,
    plausible_skews,
    skew_from_limits,
    widened,
    within,
)
from .significance import FEWEST_EPISODES, t_test


@dataclass(frozen=True, eq=False)
class MeanOverAgents:
    """One statistic of each of S agents, and its mean. Two on the same episodes can be subtracted, which pairs them.

    Attributes:
        values, biases, episodes: `[S]`.
        deviations: `[S, most episodes]`, how far a value moves when one episode is left out. Their squares sum to its
            variance.
        skews: `[S]`, the skew that each value's limits suggest, whatever its episodes show.
    """

    values: Floats
    biases: Floats
    episodes: Ints
    deviations: Floats
    skews: Floats

    @classmethod
    def of(
        cls, statistic: Callable[..., Floats], agents: Sequence[ArrayLike], limits: ArrayLike = UNLIMITED
    ) -> "MeanOverAgents":
        """Apply a statistic to the sums of each agent's per-episode totals, which are `[columns, episodes]`.

        `limits` are the statistic's lowest and highest possible values, `[2]` or `[S, 2]`.
        """
        episodes = np.array([np.shape(columns)[1] for columns in agents])
        values, biases = np.empty((2, len(agents)))
        deviations = np.zeros((len(agents), episodes.max()))
        for i, (columns, count) in enumerate(zip(agents, episodes, strict=True)):
            values[i], without = left_out(statistic, columns)
            with np.errstate(invalid="ignore"):
                biases[i] = (count - 1) * (without.mean() - values[i])
                deviations[i, :count] = (without - without.mean()) * np.sqrt((count - 1) / count)
        errors = np.linalg.norm(deviations, axis=1)
        skews = list(map(skew_from_limits, values, errors, np.broadcast_to(limits, (len(agents), 2))))
        return cls(values, biases, episodes, deviations, np.array(skews))

    def __sub__(self, other: "MeanOverAgents") -> "MeanOverAgents":
        with np.errstate(invalid="ignore"):  # two infinite values have no difference
            moments = self.skews * self._variances**1.5 - other.skews * other._variances**1.5
            skews = np.nan_to_num(moments / (self._variances + other._variances) ** 1.5)
            values = self.values - other.values
            deviations = self.deviations - other.deviations
            return MeanOverAgents(values, self.biases - other.biases, self.episodes, deviations, skews)

    def __neg__(self) -> "MeanOverAgents":
        return self.scaled(-1)

    def scaled(self, factors: ArrayLike) -> "MeanOverAgents":
        """Multiply the values by one factor, or by one for each agent."""
        by = np.broadcast_to(factors, self.values.shape)
        deviations = self.deviations * by[:, None]
        return replace(
            self,
            values=self.values * by,
            biases=self.biases * by,
            deviations=deviations,
            skews=self.skews * np.sign(by),
        )

    @property
    def _variances(self) -> Floats:
        return (self.deviations**2).sum(axis=1)

    @property
    def mean(self) -> float:
        """The mean of the statistic over agents, each with the same weight."""
        return float(self.values.mean())

    def interval(self, hidden_skew: float = HIDDEN_SKEW) -> tuple[float, float]:
        """Return the mean's 95% t interval, widened for skew and bias. It is NaN unless each agent has two episodes."""
        error, freedom = self._error()
        bounds = interval(self.mean, error, freedom + 1)
        if self.episodes.min() < 3 or np.isnan(bounds[0]):
            return bounds
        from_limits = (self.skews * self._variances**1.5).sum() / self._variances.sum() ** 1.5
        skews = [*plausible_skews(self.deviations, self.episodes, hidden_skew), from_limits]
        return widened(bounds, error, skews, self.biases.mean())

    def rate_interval(self, trials: float) -> tuple[float, float]:
        """Return the 95% interval of a mean of rates, from so many trials in all. It holds near 0 and 100% too."""
        if self.episodes.min() < 2:
            return NO_INTERVAL
        return binomial_interval(self.mean, *self._error(), trials, int(self.episodes.sum()))

    def margins(self) -> Floats:
        """Return how far the interval reaches below and above the mean: zero if each agent's episodes all agree."""
        if self.episodes.min() < 2:
            return np.array(NO_INTERVAL)
        return np.nan_to_num(np.abs(np.subtract(self.interval(), self.mean)))

    def p_value(self) -> float:
        """The two-sided p that the mean is zero; NaN with too few episodes."""
        return t_test(self.mean, *self._error()) if self.episodes.sum() >= FEWEST_EPISODES else np.nan

    def _error(self) -> tuple[float, float]:
        """The mean's standard error, and Welch and Satterthwaite's degrees of freedom."""
        if self.episodes.min() < 2:
            return np.nan, np.nan
        variances = self._variances
        if not variances.any():
            return 0.0, float((self.episodes - 1).sum())
        shares = variances / variances.sum()
        return float(np.sqrt(variances.sum()) / len(variances)), float(1 / (shares**2 / (self.episodes - 1)).sum())


def difference_interval(first: ArrayLike, second: ArrayLike, limits: tuple[float, float]) -> tuple[float, float]:
    """Return the paired 95% interval of one mean minus another, each given as sums and counts, `[2, episodes]`."""
    lowest, highest = limits
    difference = MeanOverAgents.of(np.divide, [first], limits) - MeanOverAgents.of(np.divide, [second], limits)
    return within(difference.interval(), lowest - highest, highest - lowest)
