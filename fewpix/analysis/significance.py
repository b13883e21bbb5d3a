"""Paired tests over episodes, and the correction for making many."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..arrays import Floats
from .intervals import is_rounding, jackknife

FEWEST_EPISODES = 6  # below this, even winning every episode has a two-sided chance above 5%


def p_value(difference: Callable[..., Floats], *columns: ArrayLike) -> float:
    """The two-sided p of the t test that a paired difference is zero; NaN with too few episodes."""
    episodes = np.size(columns[0])
    if episodes < FEWEST_EPISODES:
        return np.nan
    estimate, error = jackknife(difference, *columns)
    if is_rounding(error, estimate):  # every episode agrees exactly: the limit of the t test as the spread vanishes
        return 1.0 if abs(estimate) < 1e-12 else 0.0
    return float(2 * stats.t.sf(abs(estimate) / error, episodes - 1))


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down correction. NaNs stay, and count as members of the family."""
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)), 1)
    return adjusted
