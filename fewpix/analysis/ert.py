"""The expected running time (ERT): the queries spent for each success."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Floats
from .intervals import NO_INTERVAL, interval, jackknife, within


def cost(searches: pd.DataFrame) -> pd.Series:
    """Each search's queries up to its first success, or all of them. So ERT is the same without early stopping."""
    return searches.first_success.where(searches.success, searches.queries)


def ert(queries: Floats, successes: Floats) -> Floats:
    """From totals. One success is counted if there is none, so that a ratio of two ERTs always exists."""
    return queries / np.maximum(successes, 1)


def log_ert(queries: Floats, successes: Floats) -> Floats:
    """The scale on which ERTs are compared."""
    return np.log(ert(queries, successes))


def ert_interval(queries: ArrayLike, successes: ArrayLike) -> tuple[float, float]:
    """For the ERT, on a log scale. It needs successes in two episodes."""
    if np.count_nonzero(successes) < 2:
        return NO_INTERVAL
    low, high = np.exp(interval(*jackknife(log_ert, queries, successes), np.size(queries)))
    return within((low, high), 1)
