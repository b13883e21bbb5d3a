"""What searches cost: the expected running time (ERT), and the area under the curve of success against queries."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats
from .intervals import NO_INTERVAL, skewed_interval, within


def cost(searches: pd.DataFrame) -> pd.Series:
    """Each search's queries up to its first success, or all of them. So ERT is the same without early stopping."""
    return searches.first_success.where(searches.success, searches.queries)


def area(searches: pd.DataFrame, budget: int) -> pd.Series:
    """Each search's part of the area, with queries on a log scale: 1 for a success at once, and 0 for a failure."""
    return (1 - np.log(searches.first_success.clip(lower=1)) / np.log(budget + 1)).where(searches.success, 0.0)


def ert(queries: Floats, successes: Floats) -> Floats:
    """From totals. One success is counted if there is none, so that a ratio of two ERTs always exists."""
    return queries / np.maximum(successes, 1)


def log_ert(queries: Floats, successes: Floats) -> Floats:
    """The scale on which ERTs are compared."""
    return np.log(ert(queries, successes))


def ert_interval(queries: ArrayLike, successes: ArrayLike) -> tuple[float, float]:
    """For the ERT, on a log scale. It needs successes in two episodes.

    When few searches fail, a rare hard episode holds most of the queries, and a plain t interval ends too low.
    """
    if np.count_nonzero(successes) < 2:
        return NO_INTERVAL
    low, high = np.exp(skewed_interval(log_ert, queries, successes))
    return within((low, high), 1)
