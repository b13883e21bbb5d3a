"""Recall's search under hard-label feedback. A failed query then says almost nothing, so there is no model to fit.

It paints blots instead. Neighbouring pixels push the policy the same way, so their effects add up where those of
scattered pixels cancel out.

A blot is four pixels in a square or line, each at the extreme that changes it more or, in colour, any pure colour but
the one that changes it least. Places are drawn by contrast and nearby earlier wins, away from the edges. One candidate
in five is scattered, and the first queries alternate between earlier winners and new blots.
"""

from itertools import islice

import cv2
import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise

from . import tuning
from .winners import Winners

_BLOTS = np.array(
    [[[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 0], [0, 1], [0, -1], [0, 2]], [[0, 0], [1, 0], [-1, 0], [2, 0]]]
)
_BATCH = 8


class Blind(Stepwise):
    """A hard-label search that samples positions by their counts of tries and successes over all frames."""

    def __init__(self, problem: Problem, replay: bool) -> None:
        self._tries, self._wins = np.zeros((2, *problem.space.shape[1:]))
        self._winners = Winners(problem.space.pixels, len(problem.clean))
        self._replay = replay

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._clean = problem.clean
        self._won = False
        self._count(starts)

    def tell(self, evaluations: Evaluations) -> None:
        super().tell(evaluations)
        self._count(evaluations)

    def _count(self, told: Evaluations) -> None:
        """Count tries and successes up to a frame's first success, so that easy frames do not count for more."""
        if self._won:
            return
        rows = told.candidates[:, :, 0]
        columns = told.candidates[:, :, 1]
        share = 1 / told.candidates.shape[1]
        np.add.at(self._tries, (rows, columns), share)
        if told.success.any():
            self._won = True
            first = told.success.argmax()
            np.add.at(self._wins, (rows[first], columns[first]), share)
            self._winners.add(self._clean, told.candidates[first])

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        """Alternate earlier successful candidates with new blots, and then try only blots."""
        contrast = problem.space.contrast(problem.frame)
        chances = (self._chances(contrast.max(axis=2)) * problem.space.allowed).cumsum()
        for winner in islice(self._winners.nearest(problem.clean), tuning.BLIND_REPLAYS if self._replay else 0):
            yield winner[None].copy()
            yield self._draw(problem, chances, contrast, 1)
        while True:
            yield self._draw(problem, chances, contrast, _BATCH)

    def _chances(self, contrast: Floats) -> Floats:
        """Return the sampling weight `[H, W]` of each position, from its contrast and the success rate around it."""
        height, width = contrast.shape
        rows, columns = (np.minimum(np.arange(size), np.arange(size)[::-1]) / size for size in (height, width))
        edge = np.minimum.outer(rows, columns)
        chances = (contrast + 1e-3) ** tuning.BLIND_CONTRAST * np.minimum(0.1 + edge / tuning.BLIND_EDGE, 1)
        expected = self._tries * (self._wins.sum() + 1) / (self._tries.sum() + 10)
        for share, doubt, power in tuning.BLIND_SCALES:
            spread = share * height
            wins, due = (
                2 * np.pi * spread**2 * cv2.GaussianBlur(counts, (0, 0), spread) for counts in (self._wins, expected)
            )
            chances *= ((wins + doubt) / (due + doubt)) ** power
        return chances

    def _draw(self, problem: Problem, chances: Floats, contrast: Floats, count: int) -> Ints:
        """Draw candidates of blots or, occasionally, of scattered pixels. `chances` are cumulative."""
        space, rng, size = problem.space, problem.rng, _BLOTS.shape[1]
        drawn = chances.searchsorted(rng.random((count, space.pixels)) * chances[-1])
        scattered = np.stack(np.divmod(drawn, space.shape[2]), axis=-1)
        place = np.arange(space.pixels)
        offsets = _BLOTS[rng.integers(len(_BLOTS), size=(count, 1)), place % size]
        blots = scattered[:, place // size] + offsets * space.patch
        points = np.zeros((count, space.pixels, 3))
        points[..., :2] = np.where(rng.random((count, 1, 1)) < tuning.BLIND_SCATTER, scattered, blots)
        candidates = space.round(points)
        # Any extreme but the faintest is painted, and a candidate's pixels share a rank so that they push one way.
        ranked = (-contrast[candidates[..., 0], candidates[..., 1]]).argsort(kind="stable")
        rank = rng.integers(len(space.extremes) - 1, size=count) if len(space.extremes) > 2 else 0
        candidates[..., 2] = space.extremes[ranked[np.arange(count), :, rank]]
        return candidates
