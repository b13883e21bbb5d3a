"""The candidates that have succeeded, looked up by how alike the policy's clean outputs were."""

from collections.abc import Iterator

import numpy as np

from fewpix.plugin import Floats, Ints

from . import tuning
from .model import compiled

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

    def nearest(self, scores: Floats) -> Iterator[Ints]:
        """Distinct winners against the same clean action: the closest in scores first, and then the newest."""
        rows = _by_likeness(self._scores, self._actions, scores, self._stored, tuning.AGE)
        found: set[bytes] = set()
        for row in rows.tolist():
            if (key := self._candidates[row].tobytes()) not in found:
                found.add(key)
                yield self._candidates[row]


@compiled
def _by_likeness(all_scores: Floats, actions: Ints, scores: Floats, stored: int, age_weight: float) -> Ints:
    rows, centred = np.flatnonzero(actions == scores.argmax()), scores - scores.mean()
    apart = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for action in range(len(scores)):
            apart[i] += abs(all_scores[row, action] - centred[action])
    apart /= apart.sum() / max(len(rows), 1) + 1e-9
    return rows[np.argsort(apart + age_weight * np.log1p((stored - 1 - rows) % CAPACITY), kind="mergesort")]
