"""A scan of all single pixels, and then one more pixel at a time. It is made for budgets of many thousand queries."""

import itertools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, check_number

_LARGEST_BATCH = 1024


@dataclass
class Greedy(Stepwise):
    """A greedy search over extreme pixels. A candidate with fewer than n pixels repeats one of them.

    Attributes:
        shortlist: how many of the best single pixels are tried as each further pixel.
    """

    shortlist: int = 500

    def __post_init__(self) -> None:
        check_number("shortlist", self.shortlist, 1, 1_000_000, whole=True)

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        n, positions, extremes = problem.space.pixels, problem.space.positions, problem.space.extremes
        kept = max(1, min(self.shortlist, problem.budget // (2 * n)))
        order = problem.rng.permutation(len(positions) * len(extremes))
        order = order[: max(1, problem.budget - len(starts) - (n - 1) * kept)]
        singles = np.column_stack([positions[order // len(extremes)], extremes[order % len(extremes)]])
        values = yield from _values(np.repeat(singles[:, None], n, axis=1))
        best_singles = singles[np.argsort(-values, kind="stable")[:kept]]
        best, value = np.repeat(best_singles[:1], n, axis=0), values.max()
        for place in itertools.cycle([*range(1, n), 0]):
            candidates = np.repeat(best[None], len(best_singles), axis=0)
            candidates[:, place] = best_singles
            values = yield from _values(candidates)
            if values.max() > value:
                best, value = candidates[values.argmax()], values.max()


def _values(candidates: Ints) -> Generator[Ints, Evaluations, Floats]:
    """Evaluate candidates and return their values. Batches grow, so that little is computed past an early success."""
    values: list[Floats] = []
    done, batch = 0, 8
    while done < len(candidates):
        values.append((yield candidates[done : done + batch]).values)
        done, batch = done + batch, min(2 * batch, _LARGEST_BATCH)
    return np.concatenate(values)
