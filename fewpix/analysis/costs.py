"""The measures of what searches cost: queries, the area under the curve of success, and the expected running time."""

import numpy as np
import pandas as pd

from ..arrays import Floats


def cost(searches: pd.DataFrame) -> pd.Series:
    """Return each search's queries up to its first success, or all if it failed. Early stopping does not change it."""
    return searches.first_success.where(searches.success, searches.queries)


def area(searches: pd.DataFrame, budget: int) -> pd.Series:
    """Return each search's area under the curve (AUC) on a log scale: 1 for a success at once, 0 for a failure."""
    return (1 - np.log(searches.first_success.clip(lower=1)) / np.log(budget + 1)).where(searches.success, 0.0)


def ert(queries: Floats, successes: Floats) -> Floats:
    """Return the expected running time (ERT): total queries per success. A total of 0 counts as 1, in either."""
    return np.maximum(queries, 1) / np.maximum(successes, 1)


def log_ert(queries: Floats, successes: Floats) -> Floats:
    """Return the natural logarithm of the ERT, which is the scale on which ERTs are compared."""
    return np.log(ert(queries, successes))
