"""The exhaustive search for one pixel."""

from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, PixelSpace, Problem
from fewpix.plugin import Steps, Stepwise

_LARGEST_BATCH = 2048


@dataclass
class Scan(Stepwise):
    """Tries every extreme pixel once: the latest winners first, and the rest in random order.

    One pixel takes two queries a position, or eight in colour. Any further pixels are random.
    """

    def __post_init__(self) -> None:
        self._space: PixelSpace | None = None

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space, rng = problem.space, problem.rng
        if space != self._space:
            self._space = space
            positions = space.positions.repeat(len(space.extremes), axis=0)
            self._singles = np.column_stack([positions, np.tile(space.extremes, len(space.positions))])
            self._last_win = np.zeros(len(positions))
        batch = 8
        while True:
            order = np.argsort(rng.random(len(self._singles)) - self._last_win)
            while len(order):
                self._asked, order = order[:batch], order[batch:]
                further = rng.integers(len(self._singles), size=(len(self._asked), space.pixels - 1))
                yield self._singles[np.column_stack([self._asked, further])]
                batch = min(2 * batch, _LARGEST_BATCH)

    def tell(self, evaluations: Evaluations) -> None:
        super().tell(evaluations)
        if evaluations.success.any():
            self._last_win[self._asked[: len(evaluations)][evaluations.success]] = self._last_win.max() + 1
