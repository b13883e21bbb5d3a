"""Paired tests over episodes, and the correction for making many."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..arrays import Floats, Ints
from .intervals import is_rounding, jackknife

FEWEST_EPISODES = 6  # below this, even winning every episode has a two-sided chance above 5%


def mean_difference(total: Floats, count: Floats, other_total: Floats, other_count: Floats) -> Floats:
    """The difference of two means, each given as a total and a count."""
    return total / count - other_total / other_count


def p_value(difference: Callable[..., Floats], *columns: ArrayLike) -> float:
    """The two-sided p of the t test that a paired difference is zero; NaN with too few episodes."""
    episodes = np.size(columns[0])
    if episodes < FEWEST_EPISODES:
        return np.nan
    return t_test(*jackknife(difference, *columns), episodes - 1)


def t_test(estimate: float, error: float, freedom: float) -> float:
    """The two-sided p that an estimate's true value is zero."""
    if is_rounding(error, estimate):  # every episode agrees exactly: the limit of the t test as the spread vanishes
        return 1.0 if abs(estimate) < 1e-12 else 0.0
    return float(2 * special.stdtr(freedom, -abs(estimate) / error))


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down correction. NaNs stay, and count as members of the family."""
    return _step_down(p_values, np.arange(np.size(p_values), 0, -1))


def against_the_best(p_values: ArrayLike) -> Floats:
    """Corrects the tests of a leader against each of the rest, as a model confidence set does (Hansen et al., 2011).

    The rest leave one by one, the clearest case first. Any of those still in might have led, so each step is corrected
    for the pairs among them, and no longer for those who have left.
    """
    still_in = np.arange(np.size(p_values) + 1, 1, -1)
    return _step_down(p_values, still_in * (still_in - 1) // 2)


def _step_down(p_values: ArrayLike, factors: Ints) -> Floats:
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * factors), 1)
    return adjusted
