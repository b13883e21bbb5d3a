"""Intervals. Neighbouring frames are correlated, so everything here resamples whole episodes.

The resampling is the jackknife with Student's t. With the usual ten episodes a percentile bootstrap is too narrow.
Arguments hold one number per episode, and an interval that the data cannot give is `(nan, nan)`.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from ..arrays import Floats

LEVEL = 0.05
NO_INTERVAL = (np.nan, np.nan)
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


def skewed_interval(statistic: Callable[..., Floats], *columns: ArrayLike) -> tuple[float, float]:
    """The t interval, with the side of the episodes' long tail widened by the Cornish-Fisher term for their skew."""
    estimate, error = jackknife(statistic, *columns)
    episodes = np.size(columns[0])
    low, high = interval(estimate, error, episodes)
    if episodes < 3 or np.isnan(low):
        return low, high
    skew = -stats.skew(left_out(statistic, columns)[1] - estimate, bias=False)
    return widened((low, high), error, skew / np.sqrt(episodes))


def widened(bounds: tuple[float, float], error: float, skew: float, bias: float = 0.0) -> tuple[float, float]:
    """A t interval, stretched to where it would lie if it were corrected for its estimate's skew and bias."""
    low, high = bounds
    t = (high - low) / (2 * error)
    shift = error * skew * (2 * t**2 + 1) / 6 - bias
    return low + min(shift, 0), high + max(shift, 0)


def mean_interval(values: ArrayLike) -> tuple[float, float]:
    """Return the 95% t interval for the mean of one value per episode."""
    return interval(*jackknife(np.divide, values, np.ones(np.size(values))), np.size(values))


def iqm(values: ArrayLike) -> float:
    """The interquartile mean, as rliable defines it."""
    return float(stats.trim_mean(values, 0.25))


def iqm_interval(values: ArrayLike) -> tuple[float, float]:
    """Tukey and McLaughlin's interval for a trimmed mean, which is the jackknife's in closed form."""
    array = np.asarray(values, dtype=np.float64)
    if len(array) < 2:
        return NO_INTERVAL
    kept = len(array) - 2 * (len(array) // 4)
    winsorized = np.asarray(stats.mstats.winsorize(array, (0.25, 0.25)))
    return interval(iqm(array), np.sqrt(len(array) * winsorized.var() / (kept * (kept - 1))), kept)


def rate_interval(hits: ArrayLike, trials: ArrayLike) -> tuple[float, float]:
    """Return Korn and Graubard's 95% interval for a pooled rate: a binomial one at the effective sample size.

    Near 0 and 100% the misses gather in a few hard episodes, which a run may not meet at all. So the interval is
    never narrower than the largest share of such episodes that could have gone unseen would make it.
    """
    episodes = np.count_nonzero(trials)
    if episodes < 2:
        return NO_INTERVAL
    rate, error = jackknife(np.divide, hits, trials)
    size = float(np.sum(trials))
    if not is_rounding(error, rate):
        size = min(size, rate * (1 - rate) / error**2)
    size *= (special.ndtri(1 - LEVEL / 2) / special.stdtrit(episodes - 1, 1 - LEVEL / 2)) ** 2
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
