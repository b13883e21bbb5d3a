"""The one method behind every interval and p-value: a jackknife over episodes, with Student's t and room for skew.

Neighbouring frames are correlated, so whole episodes are left out. With the usual ten episodes a percentile bootstrap
is too narrow. Agents are taken as given, as in rliable. An interval that the data cannot give is `(nan, nan)`.

An interval reaches t standard errors from the estimate, plus an allowance for skew on each side. A mean over agents has
Welch's degrees of freedom. The test is the t test of the estimate after the same allowance has moved it towards zero,
and a constant difference has p = 0. The allowance is for the larger of two skews:

- That of the episodes, plus 0.5. ERTs, amplitudes and shares of a return add 1, since one rare episode moves them far.
- That of a log-normal distribution with the same spread, and the same distance from the lowest or highest possible
  value.

A rate's interval allows for unseen hard episodes that each differ on a quarter of their frames.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Floats, Ints

Bounds = tuple[float, float]

LEVEL = 0.05
NO_INTERVAL = (np.nan, np.nan)
UNLIMITED = (-np.inf, np.inf)
FEWEST_EPISODES = 6  # for a test. Below this, even winning every episode has a two-sided chance above 5%
HIDDEN_SKEW = 0.5  # a few episodes understate their skew, so this much more is allowed for, on either side
LARGE_HIDDEN_SKEW = 1.0  # the same for ERTs, amplitudes and shares of a return, which one rare episode moves far
_SKEW_PER_CV = 3  # as in a log-normal distribution; CV is the standard deviation over the distance from the limit
_UNSEEN_DIFFER = 0.25  # on this share of its frames, an episode of a sort that was never seen is taken to differ


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """A statistic of each of S agents, and its mean over them. Subtracting two pairs them by episode.

    Attributes:
        values, biases, episodes: `[S]`.
        deviations: `[S, E]`, each episode's part in a value's error. Their squares sum to its variance.
        tails: `[S]`, the skew to expect of a value that varies this much so near a limit. A few episodes often miss
            the long tail altogether, and then show no skew just when their mean is most wrong.
        limits: the lowest and the highest mean that is possible.
        hidden_skew: by how much the skew of single episodes may differ from what these show.
    """

    values: Floats
    biases: Floats
    episodes: Ints
    deviations: Floats
    tails: Floats
    limits: Bounds
    hidden_skew: float

    @classmethod
    def of(
        cls,
        statistic: Callable[..., Floats],
        agents: Sequence[ArrayLike],
        limits: ArrayLike = UNLIMITED,
        hidden_skew: float = HIDDEN_SKEW,
    ) -> "Estimate":
        """Apply a statistic to the sums of each agent's columns, and again with each episode left out.

        Args:
            agents: for each, its totals by episode, `[columns, episodes]`. NaN marks an episode that it lacks.
            limits: the statistic's lowest and highest possible values, `[2]` or `[S, 2]`.
        """
        tables = [np.asarray(columns, np.float64) for columns in agents]
        values, biases = np.empty((2, len(tables)))
        episodes = np.empty(len(tables), np.int64)
        deviations = np.zeros((len(tables), max(table.shape[1] for table in tables)))
        with np.errstate(divide="ignore", invalid="ignore"):  # without its only episode, a statistic has no value
            for agent, table in enumerate(tables):
                played = np.flatnonzero(~np.isnan(table[0]))
                count, totals = len(played), table[:, played].sum(axis=1)
                without = statistic(*(totals[:, None] - table[:, played]))
                centre = without.sum() / count
                values[agent], episodes[agent] = statistic(*totals), count
                biases[agent] = (count - 1) * (centre - values[agent])
                deviations[agent, played] = (centre - without) * np.sqrt(np.divide(count - 1, count))
            lowest, highest = np.broadcast_to(limits, (len(tables), 2)).T
            errors = np.linalg.norm(deviations, axis=1)
            nearness = errors / np.maximum(values - lowest, errors) - errors / np.maximum(highest - values, errors)
        return cls(
            values=values,
            biases=biases,
            episodes=episodes,
            deviations=deviations,
            tails=np.where(errors > 0, _SKEW_PER_CV * nearness, 0),
            limits=(lowest.mean(), highest.mean()),
            hidden_skew=hidden_skew,
        )

    @classmethod
    def of_means(cls, agents: Sequence[ArrayLike], limits: ArrayLike = UNLIMITED) -> "Estimate":
        """Estimate each agent's mean from its one value for each episode."""
        return cls.of(np.divide, [np.array([values, np.ones(np.size(values))]) for values in agents], limits)

    def __sub__(self, other: "Estimate") -> "Estimate":
        with np.errstate(invalid="ignore"):  # two infinite values have no difference
            moments = self.tails * self._variances**1.5 - other.tails * other._variances**1.5
            return replace(
                self,
                values=self.values - other.values,
                biases=self.biases - other.biases,
                episodes=np.minimum(self.episodes, other.episodes),
                deviations=self.deviations - other.deviations,
                tails=np.nan_to_num(moments / (self._variances + other._variances) ** 1.5),
                limits=(self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]),
            )

    def __neg__(self) -> "Estimate":
        return replace(self.scaled(-1), limits=(-self.limits[1], -self.limits[0]))

    def scaled(self, factors: ArrayLike) -> "Estimate":
        """Multiply the values by one factor, or by one for each agent. The mean then has no known limits."""
        by = np.broadcast_to(factors, self.values.shape)
        return replace(
            self,
            values=self.values * by,
            biases=self.biases * by,
            deviations=self.deviations * by[:, None],
            tails=self.tails * np.sign(by),
            limits=UNLIMITED,
        )

    @property
    def mean(self) -> float:
        """The mean of the statistic over agents, each with the same weight."""
        return float(self.values.mean())

    def interval(self) -> Bounds:
        """Return the mean's 95% interval. Episodes that all agree give none: they cannot show how others differ."""
        if not self._error > 0:
            return NO_INTERVAL
        reach = critical_t(self._freedom) * self._error + self._allowances
        low, high = np.clip([self.mean - reach[0], self.mean + reach[1]], *self.limits)
        return low, high

    def p_value(self) -> float:
        """Return the two-sided p that the mean is zero. It is below 0.05 just when the interval excludes zero."""
        if self.episodes.sum() < FEWEST_EPISODES or np.isnan(self._error):
            return np.nan
        if self._error == 0:  # the limit of the test as the spread vanishes
            return float(abs(self.mean) < 1e-12)
        below, above = self._allowances
        distance = max(self.mean - below, -self.mean - above, 0)
        return float(2 * special.stdtr(self._freedom, -distance / self._error))

    def rate_interval(self, trials: float) -> Bounds:
        """Return Korn and Graubard's 95% interval for a mean of rates: a binomial one at the effective sample size.

        Near 0 and 100% the misses gather in a few hard episodes, which a run may not meet at all. So the interval is
        never narrower than the largest share of such episodes that could have gone unseen would make it.
        """
        if np.isnan(self._error):
            return NO_INTERVAL
        rate = self.mean
        size = min(trials, rate * (1 - rate) / self._error**2) if self._error else trials
        size *= (critical_t(np.inf) / critical_t(self._freedom)) ** 2
        low = special.betaincinv(size * rate, size * (1 - rate) + 1, LEVEL / 2) if rate > 0 else 0.0
        high = special.betaincinv(size * rate + 1, size * (1 - rate), 1 - LEVEL / 2) if rate < 1 else 1.0
        unseen = (1 - (LEVEL / 2) ** (1 / self.episodes.sum())) * _UNSEEN_DIFFER
        return min(low, rate * (1 - unseen)), max(high, rate + (1 - rate) * unseen)

    @cached_property
    def _variances(self) -> Floats:
        return (self.deviations**2).sum(axis=1)

    @cached_property
    def _error(self) -> float:
        """The mean's standard error. It is NaN unless each agent has two episodes, and 0 if it is only rounding."""
        error = np.sqrt(self._variances.sum()) / len(self.values)
        if self.episodes.min() < 2 or not np.isfinite(error):
            return np.nan
        return 0.0 if error <= 1e-12 * max(1, abs(self.mean)) else float(error)

    @cached_property
    def _freedom(self) -> float:
        """Welch and Satterthwaite's degrees of freedom."""
        if self._error == 0:
            return float((self.episodes - 1).sum())
        shares = self._variances / self._variances.sum()
        return float(1 / (shares**2 / (self.episodes - 1)).sum())

    @cached_property
    def _allowances(self) -> Floats:
        """How much farther than t standard errors the truth may lie below and above the mean, `[2]`.

        Each is the Cornish-Fisher term for the worst plausible skew on that side, corrected for the bias.
        """
        n, scale = self.episodes, self._variances.sum() ** 1.5
        if n.min() < 3:
            return np.zeros(2)
        seen = ((self.deviations**3).sum(axis=1) * np.sqrt(n * (n - 1)) / (n - 2)).sum() / scale
        hidden = self.hidden_skew / np.sqrt(n.sum()) if n.min() > 3 else 0  # t is wide enough for three
        skews = np.array([seen - hidden, seen + hidden, (self.tails * self._variances**1.5).sum() / scale])
        shifts = skews * self._error * (2 * critical_t(self._freedom) ** 2 + 1) / 6 - self.biases.mean()
        return np.maximum([-shifts.min(), shifts.max()], 0)


def critical_t(freedom: ArrayLike) -> float:
    """Return the half-width of a 95% t interval, in standard errors."""
    return special.stdtrit(freedom, 1 - LEVEL / 2)


def mean_interval(values: ArrayLike, limits: Bounds = UNLIMITED) -> Bounds:
    """Return the 95% interval for the mean of one value per episode. `limits` are the lowest and highest possible."""
    return Estimate.of_means([values], limits).interval()


def rate_interval(hits: ArrayLike, trials: ArrayLike) -> Bounds:
    """Return the 95% interval for a pooled rate, from each episode's hits and trials."""
    table = np.array([hits, trials], np.float64)
    return Estimate.of(np.divide, [table[:, table[1] > 0]]).rate_interval(table[1].sum())


def log_mean_interval(sums: ArrayLike, counts: ArrayLike) -> Bounds:
    """Return the 95% interval for a mean of positive values with a long tail, computed on a log scale."""
    low, high = np.exp(Estimate.of(lambda total, count: np.log(total / count), [np.array([sums, counts])]).interval())
    return low, high
