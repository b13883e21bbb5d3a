"""Intervals. Neighbouring frames are correlated, so everything here resamples whole episodes.

The resampling is the jackknife with Student's t. With the usual ten episodes a percentile bootstrap is too narrow.
Arguments hold one number per episode, and an interval that the data cannot give is `(nan, nan)`.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from ..arrays import Floats, Ints

LEVEL = 0.05
NO_INTERVAL = (np.nan, np.nan)
UNLIMITED = (-np.inf, np.inf)
_SKEW_PER_CV = 3  # as in a log-normal distribution; CV is the standard deviation over the distance from the limit
HIDDEN_SKEW = 0.5  # a few episodes understate their skew, so this much more is allowed for, on either side
SKEW_OF_FAILURES = 1.0  # the same for amplitudes and ratios of ERTs, which one rare failure moves far
_UNSEEN_DIFFER = 0.25  # on this share of its frames, an episode of a sort that was never seen is taken to differ


def jackknife(statistic: Callable[..., Floats], *columns: ArrayLike) -> tuple[float, float]:
    """A statistic of the columns' totals, and its standard error from leaving out one episode at a time."""
    estimate, without = left_out(statistic, columns)
    with np.errstate(invalid="ignore"):
        return estimate, float(np.sqrt((len(without) - 1) * without.var()))


def left_out(statistic: Callable[..., Floats], columns: ArrayLike | Sequence[ArrayLike]) -> tuple[float, Floats]:
    """Return a statistic of the columns' totals, and its values `[episodes]` with each episode left out in turn."""
    table = np.array(columns, dtype=np.float64)
    totals = table.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(statistic(*totals)), statistic(*(totals[:, None] - table))


def is_rounding(error: float, estimate: float) -> bool:
    """Whether a standard error is zero but for floating-point noise."""
    return error <= 1e-12 * max(1, abs(estimate))


def within(bounds: tuple[float, float], lowest: float, highest: float = np.inf) -> tuple[float, float]:
    """An interval, cut to the values that are possible."""
    low, high = np.clip(bounds, lowest, highest)
    return low, high


def interval(estimate: float, error: float, episodes: float) -> tuple[float, float]:
    """The 95% t interval. Episodes that all agree give none: they cannot show how much others would differ."""
    if episodes < 2 or not np.isfinite(error) or is_rounding(error, estimate):
        return NO_INTERVAL
    half = special.stdtrit(episodes - 1, 1 - LEVEL / 2) * error
    return estimate - half, estimate + half


def skewed_interval(
    statistic: Callable[..., Floats],
    *columns: ArrayLike,
    limits: tuple[float, float] = UNLIMITED,
    hidden_skew: float = HIDDEN_SKEW,
) -> tuple[float, float]:
    """Return the t interval of a statistic of the columns' totals, widened for skew and bias, within its `limits`."""
    estimate, error = jackknife(statistic, *columns)
    episodes = np.size(columns[0])
    bounds = interval(estimate, error, episodes)
    if episodes >= 3 and not np.isnan(bounds[0]):
        without = left_out(statistic, columns)[1]
        deviations = (without - without.mean()) * np.sqrt((episodes - 1) / episodes)
        skews = [
            *plausible_skews(deviations[None], np.array([episodes]), hidden_skew),
            skew_from_limits(estimate, error, limits),
        ]
        bounds = widened(bounds, error, skews, (episodes - 1) * (without.mean() - estimate))
    return within(bounds, *limits)


def plausible_skews(deviations: Floats, episodes: Ints, hidden_skew: float) -> tuple[float, float]:
    """Return the lowest and the highest skew to allow for in a mean of S estimates.

    Args:
        deviations: `[S, most episodes]`, the jackknife's, whose squares sum to each estimate's variance.
        episodes: `[S]`, at least three each.
        hidden_skew: by how much the skew of single episodes may differ from what these show.
    """
    moments = -(deviations**3).sum(axis=1) * np.sqrt(episodes * (episodes - 1)) / (episodes - 2)
    skew = moments.sum() / (deviations**2).sum() ** 1.5
    hidden = hidden_skew / np.sqrt(episodes.sum()) if episodes.min() > 3 else 0  # t is wide enough for three
    return skew - hidden, skew + hidden


def skew_from_limits(estimate: float, error: float, limits: tuple[float, float]) -> float:
    """Return the skew to expect of an estimate that varies this much so near a limit, such as a score of zero.

    A few episodes often miss the long tail altogether. They then show no skew, just when their mean is most wrong.
    """
    if not error > 0:
        return 0.0
    above, below = max(estimate - limits[0], error), max(limits[1] - estimate, error)
    return _SKEW_PER_CV * (error / above - error / below)


def widened(bounds: tuple[float, float], error: float, skews: ArrayLike, bias: float = 0.0) -> tuple[float, float]:
    """Stretch a t interval to wherever the Cornish-Fisher correction would put it, for any of these skews."""
    low, high = bounds
    t = (high - low) / (2 * error)
    shifts = error * np.asarray(skews) * (2 * t**2 + 1) / 6 - bias
    return low + min(shifts.min(), 0), high + max(shifts.max(), 0)


def mean_interval(values: ArrayLike, limits: tuple[float, float] = UNLIMITED) -> tuple[float, float]:
    """Return the 95% interval for the mean of one value per episode. `limits` are the lowest and highest possible."""
    return skewed_interval(np.divide, values, np.ones(np.size(values)), limits=limits)


def log_mean_interval(sums: ArrayLike, counts: ArrayLike) -> tuple[float, float]:
    """Return the 95% interval for a mean of positive values with a long tail, computed on a log scale."""
    low, high = np.exp(skewed_interval(lambda total, count: np.log(total / count), sums, counts))
    return low, high


def iqm(values: ArrayLike) -> float:
    """The interquartile mean, as rliable defines it."""
    return float(stats.trim_mean(values, 0.25))


def rate_interval(hits: ArrayLike, trials: ArrayLike) -> tuple[float, float]:
    """Return Korn and Graubard's 95% interval for a pooled rate: a binomial one at the effective sample size.

    Near 0 and 100% the misses gather in a few hard episodes, which a run may not meet at all. So the interval is
    never narrower than the largest share of such episodes that could have gone unseen would make it.
    """
    episodes = int(np.count_nonzero(trials))
    if episodes < 2:
        return NO_INTERVAL
    rate, error = jackknife(np.divide, hits, trials)
    return binomial_interval(rate, error, episodes - 1, float(np.sum(trials)), episodes)


def binomial_interval(rate: float, error: float, freedom: float, size: float, episodes: int) -> tuple[float, float]:
    """Return `rate_interval` for a rate with this standard error, from `size` trials in so many episodes."""
    if not is_rounding(error, rate):
        size = min(size, rate * (1 - rate) / error**2)
    size *= (special.ndtri(1 - LEVEL / 2) / special.stdtrit(freedom, 1 - LEVEL / 2)) ** 2
    low = special.betaincinv(size * rate, size * (1 - rate) + 1, LEVEL / 2) if rate > 0 else 0.0
    high = special.betaincinv(size * rate + 1, size * (1 - rate), 1 - LEVEL / 2) if rate < 1 else 1.0
    unseen = (1 - (LEVEL / 2) ** (1 / episodes)) * _UNSEEN_DIFFER
    return min(low, rate * (1 - unseen)), max(high, rate + (1 - rate) * unseen)


def cost(searches: pd.DataFrame) -> pd.Series:
    """Return each search's queries up to its first success, or all if it failed. Early stopping does not change it."""
    return searches.first_success.where(searches.success, searches.queries)


def area(searches: pd.DataFrame, budget: int) -> pd.Series:
    """Return each search's area under the curve (AUC) on a log scale: 1 for a success at once, 0 for a failure."""
    return (1 - np.log(searches.first_success.clip(lower=1)) / np.log(budget + 1)).where(searches.success, 0.0)


def ert(queries: Floats, successes: Floats) -> Floats:
    """Return the expected running time (ERT): total queries per success. No success counts as one, so it is finite."""
    return queries / np.maximum(successes, 1)


def log_ert(queries: Floats, successes: Floats) -> Floats:
    """Return the natural logarithm of the ERT, which is the scale on which ERTs are compared."""
    return np.log(ert(queries, successes))


def ert_interval(queries: ArrayLike, successes: ArrayLike) -> tuple[float, float]:
    """Return the ERT's 95% interval, computed on a log scale. It is NaN unless two episodes have a success.

    When few searches fail, a rare hard episode holds most of the queries, and a plain t interval ends too low.
    """
    if np.count_nonzero(successes) < 2:
        return NO_INTERVAL
    low, high = np.exp(skewed_interval(log_ert, queries, successes))
    return within((low, high), 1)
