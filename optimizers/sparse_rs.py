"""Sparse-RS (Croce et al., AAAI 2022), with the run's objective as its loss."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Steps, Stepwise, check_number

# The published schedule, on a clock that runs to 10,000 over the budget.
_UNTIL = (0, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
_DIVISORS = (1, 2, 4, 5, 6, 8, 10, 12, 15, 20)


@dataclass
class SparseRS(Stepwise):
    """Sparse-RS: swap some pixels for random extreme ones, and keep what is strictly better.

    Attributes:
        alpha: the share of pixels swapped at first. At least one always is.
    """

    alpha: float = 0.3

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, 1)

    def swaps(self, pixels: int, iteration: int, budget: int) -> int:
        """Return the number of pixels to swap at this point of the search."""
        return max(1, int(pixels * self.alpha / _DIVISORS[bisect_left(_UNTIL, 10_000 * iteration // budget)]))

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        rng, space = problem.rng, problem.space
        pixels, size = space.pixels, len(space.positions)
        if not len(starts):
            positions = space.positions[rng.choice(size, pixels, replace=False)]
            values = space.extremes[rng.integers(0, len(space.extremes), pixels)]
            starts = yield np.column_stack([positions, values])[None]
        best = starts.best(1)
        current, value = best.candidates[0].tolist(), best.values[0]
        unchanged = space.contrast(problem.frame) == 0
        extreme_of = space.nearest_extreme.tolist()
        fresh = _extreme_pixels(problem)
        for iteration in range(1, problem.budget + 1):
            swaps = self.swaps(pixels, iteration, problem.budget)
            candidate, taken = list(current), {(row, column) for row, column, _ in current}
            for slot in rng.permutation(pixels)[:swaps].tolist():
                row, column, new = next(fresh)
                while (row, column) in taken and len(taken) < size:
                    row, column, new = next(fresh)
                if swaps == 1 and unchanged[row, column, extreme_of[new]]:
                    new = 255 - new  # the opposite extreme
                candidate[slot] = [row, column, new]
                taken.add((row, column))
            told = yield np.array([candidate])
            if told.values[0] > value:
                current, value = candidate, told.values[0]


def _extreme_pixels(problem: Problem) -> Iterator[list[int]]:
    while True:
        yield from problem.space.sample(problem.rng, 32, extreme=True).reshape(-1, 3).tolist()
