"""Array types, and the few operations on action probabilities that several concepts share."""

import numpy as np
from numpy.typing import NDArray

Frames = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

_TINY = np.finfo(np.float64).tiny


def safe_log(probabilities: Floats) -> Floats:
    """Log-probabilities that stay finite when the policy is saturated."""
    return np.log(np.maximum(probabilities, _TINY))


def softmax(scores: NDArray[np.floating]) -> Floats:
    """Float64 probabilities along the last axis. (SciPy's costs more than a query on small batches.)"""
    weights = np.exp(scores.astype(np.float64) - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
