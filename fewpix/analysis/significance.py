"""Paired tests over episodes, and the correction for making many."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ..arrays import Floats
from .intervals import jackknife

FEWEST_EPISODES = 6  # below this, even winning every episode has a two-sided chance above 5%


def p_value(difference: Callable[..., Floats], *columns: ArrayLike) -> float:
    """The two-sided p that a paired difference is zero; NaN with too few episodes."""
    episodes = np.size(columns[0])
    if episodes < FEWEST_EPISODES:
        return np.nan
    estimate, error = jackknife(difference, *columns)
    if error < 1e-12:  # every episode agrees exactly, and all that can be said is what the sign test says
        return 1.0 if abs(estimate) < 1e-12 else 2.0 ** (1 - episodes)
    return float(2 * stats.t.sf(abs(estimate) / error, episodes - 1))


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down correction. NaNs stay, and count as members of the family."""
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)), 1)
    return adjusted
