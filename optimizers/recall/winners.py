"""The candidates that have succeeded, looked up by how alike the policy's clean outputs were."""

import numpy as np

from fewpix.arrays import Floats, Ints

from . import tuning

CAPACITY = 256


class Winners:
    """A ring of the last few hundred."""

    def __init__(self, pixels: int, actions: int) -> None:
        self._candidates = np.zeros((CAPACITY, pixels, 3), np.int64)
        self._scores = np.zeros((CAPACITY, actions))
        self._actions = np.full(CAPACITY, -1)
        self._stored = 0

    def add(self, scores: Floats, candidate: Ints) -> None:
        """Remember a winner, with its frame's clean scores."""
        i, self._stored = self._stored % CAPACITY, self._stored + 1
        self._candidates[i], self._scores[i], self._actions[i] = candidate, scores - scores.mean(), scores.argmax()

    def nearest(self, scores: Floats, count: int) -> list[Ints]:
        """Distinct winners against the same clean action: the closest in scores first, and then the newest."""
        rows = np.flatnonzero(self._actions == scores.argmax())
        if not len(rows):
            return []
        apart = np.abs(self._scores[rows] - (scores - scores.mean())).sum(axis=1)
        age = np.log1p((self._stored - 1 - rows) % CAPACITY)
        found: dict[bytes, Ints] = {}
        for row in rows[(apart / (apart.mean() + 1e-9) + tuning.AGE * age).argsort(kind="stable")]:
            found.setdefault(self._candidates[row].tobytes(), self._candidates[row])
            if len(found) == count:
                break
        return list(found.values())
