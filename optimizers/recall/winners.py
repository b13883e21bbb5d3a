"""The candidates that have succeeded, looked up by how alike the policy's clean outputs were."""

import math
from collections.abc import Iterator

import numpy as np

from fewpix.plugin import Floats, Ints

from . import tuning
from .model import compiled

CAPACITY = 256


class Winners:
    """A ring buffer of the most recent successful candidates."""

    def __init__(self, pixels: int, actions: int) -> None:
        self._candidates = np.zeros((CAPACITY, pixels, 3), np.int64)
        self._scores = np.zeros((CAPACITY, actions))
        self._actions = np.full(CAPACITY, -1)
        self._stored = 0

    def add(self, scores: Floats, candidate: Ints) -> None:
        """Remember a winner, with its frame's clean scores."""
        i, self._stored = self._stored % CAPACITY, self._stored + 1
        self._candidates[i], self._scores[i], self._actions[i] = candidate, scores - scores.mean(), scores.argmax()

    def nearest(self, scores: Floats) -> Iterator[Ints]:
        """Distinct winners against the same clean action: the closest in scores first, and then the newest."""
        rows = np.flatnonzero(self._actions == scores.argmax())
        apart = np.zeros(len(rows))
        _distances(self._scores, rows, scores, self._stored, tuning.AGE, apart)
        found: set[bytes] = set()
        for row in rows[apart.argsort(kind="stable")].tolist():
            if (key := self._candidates[row].tobytes()) not in found:
                found.add(key)
                yield self._candidates[row]


@compiled
def _distances(all_scores: Floats, rows: Ints, scores: Floats, stored: int, age_weight: float, apart: Floats) -> None:
    """Write how unlike these rows are to the scores, in units of the mean, with a penalty for age."""
    mean = total = 0.0
    for score in scores:
        mean += score
    mean /= len(scores)
    for i in range(len(rows)):
        for action in range(len(scores)):
            apart[i] += abs(all_scores[rows[i], action] - (scores[action] - mean))
        total += apart[i]
    for i in range(len(rows)):
        age = (stored - 1 - rows[i]) % CAPACITY
        apart[i] = apart[i] / (total / len(rows) + 1e-9) + age_weight * math.log1p(age)
