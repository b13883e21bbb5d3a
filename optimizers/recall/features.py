"""What pixels share. An option is a position with a dark or a bright value, numbered `2 * position + bright`.

Each feature splits the options into groups with one weight per group, so that an answer about one pixel also
says something about its neighbours, and about pixels that a strided network treats alike.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewpix.plugin import Ints

Singles = NDArray[np.float32]


class Feature(NamedTuple):
    """A group is a cell of `rows x columns` (0: the whole axis), and within it every `period`-th row and column."""

    rows: int
    columns: int
    variance: float  # of a weight, before any answer
    persistence: float  # the correlation of a weight from one attacked frame to the next
    by_value: bool = True
    period: int = 1
    offset: int = 0


class Belief(NamedTuple):
    """A Gaussian for every weight."""

    weights: Singles  # [weights, 1 + size]: the variance, then the mean
    slots: NDArray[np.uint32]  # [options, features]: each option's weights
    learnt: NDArray[np.int32]  # how many weights have left their prior, a list of them, then a flag for every weight
    variance: Singles  # per weight, as in Feature
    persistence: Singles


def prior(features: tuple[Feature, ...], height: int, width: int, size: int) -> Belief:
    """The belief before any answer, about weights of this many numbers each."""
    slots, variance, persistence = _lay_out(features, height, width)
    weights = np.zeros((len(variance), 1 + size), np.float32)
    weights[:, 0] = variance
    return Belief(weights, slots, np.zeros(1 + 2 * len(weights), np.int32), variance, persistence)


@functools.lru_cache(maxsize=8)
def _lay_out(features: tuple[Feature, ...], height: int, width: int) -> tuple[NDArray[np.uint32], Singles, Singles]:
    """Number every feature's groups, one feature after another."""
    row, column, bright = np.indices((height, width, 2)).reshape(3, -1)
    slots: list[Ints] = []
    counts: list[int] = []
    for feature in features:
        keys = [bright * feature.by_value, row % feature.period, column % feature.period]
        keys += [(at + feature.offset) // cell for at, cell in ((row, feature.rows), (column, feature.columns)) if cell]
        sizes = [key.max() + 1 for key in keys]
        slots.append(sum(counts) + np.ravel_multi_index(keys, sizes))
        counts.append(int(np.prod(sizes)))
    variance, persistence = np.repeat(
        np.array([(f.variance, f.persistence) for f in features], np.float32), counts, 0
    ).T
    return np.stack(slots, axis=1).astype(np.uint32), variance.copy(), persistence.copy()
