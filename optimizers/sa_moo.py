"""SA-MOO (Williams and Li, CVPR 2023), with the run's objective as its loss."""

from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Ints, Steps, Stepwise, check_number

_UNCHANGED = -1
Solution = dict[int, int]  # from a position, numbered row by row, to an extreme value or _UNCHANGED
Ranked = tuple[tuple[bool, float], Solution]  # a lower key is better


@dataclass
class SaMoo(Stepwise):
    """SA-MOO: evolve extreme pixels until the attack succeeds, and then towards a smaller L2 norm.

    Attributes:
        population: the solutions kept, and the children of each generation.
        crossover: the share of its pixels that a child takes from the other parent. At least one is.
        mutation: the share of a child's pixels that is replaced by fresh ones. At least one is.
        unchanged: the chance that a fresh pixel leaves the frame as it is. The authors leave each of three colour
            channels unchanged with the chance 0.3, and so a whole pixel with 0.3 cubed.
    """

    population: int = 2
    crossover: float = 0.1
    mutation: float = 0.4
    unchanged: float = 0.027

    revision = 2  # 1 left a pixel unchanged with the chance 0.3

    def __post_init__(self) -> None:
        check_number("population", self.population, 2, 10_000, whole=True)
        for name in ("crossover", "mutation", "unchanged"):
            check_number(name, getattr(self, name), 0, 1)

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        width = problem.space.shape[2]
        given = [{row * width + column: value for row, column, value in start} for start in starts.candidates.tolist()]
        ranked = _ranked(problem, [self._filled(problem, start, set()) for start in given], starts)
        children = [self._filled(problem, {}, set()) for _ in range(self.population - len(starts))]
        while True:
            if children:
                told = yield np.stack([_candidate(problem, child) for child in children])
                ranked += _ranked(problem, children, told)
            ranked = sorted(ranked, key=lambda entry: entry[0])[: self.population]
            children = []
            while len(children) < self.population:
                # Each parent wins a tournament of two, and the population is in order.
                first, second = (ranked[i][1] for i in problem.rng.integers(len(ranked), size=(2, 2)).min(axis=1))
                children += [self._child(problem, first, second), self._child(problem, second, first)]
            del children[self.population :]

    def _child(self, problem: Problem, parent: Solution, other: Solution) -> Solution:
        rng, pixels = problem.rng, problem.space.pixels
        foreign = [position for position in other if position not in parent]
        taken = rng.permutation(foreign)[: max(1, int(self.crossover * pixels))].tolist()
        kept = rng.permutation(list(parent))[len(taken) :].tolist()
        crossed = {position: parent[position] for position in kept} | {position: other[position] for position in taken}
        kept = rng.permutation(list(crossed))[max(1, int(self.mutation * pixels)) :].tolist()
        return self._filled(problem, {position: crossed[position] for position in kept}, set(crossed))

    def _filled(self, problem: Problem, solution: Solution, avoided: set[int]) -> Solution:
        """The solution with fresh pixels until it has n, if possible not at the avoided positions."""
        rng, space = problem.rng, problem.space
        positions, extremes = space.positions, space.extremes.tolist()
        crowded = len(avoided) + space.pixels - len(solution) > len(positions)
        while len(solution) < space.pixels:
            row, column = positions[rng.integers(len(positions))].tolist()
            position = row * space.shape[2] + column
            if position not in solution and (crowded or position not in avoided):
                is_unchanged = rng.random() < self.unchanged
                solution[position] = _UNCHANGED if is_unchanged else extremes[rng.integers(len(extremes))]
        return solution


def _candidate(problem: Problem, solution: Solution) -> Ints:
    """Convert a solution to a candidate. Unchanged pixels become repeats; if all are, one gets the faintest value."""
    space = problem.space
    pixels = [[*divmod(position, space.shape[2]), value] for position, value in solution.items() if value != _UNCHANGED]
    if not pixels:
        row, column = divmod(next(iter(solution)), space.shape[2])
        values = (*space.extremes, int(problem.frame[-1, row, column]))
        options = space.round([[[row, column, value]] * space.pixels for value in values])
        return min(options, key=lambda option: _squared_size(problem, option))
    return np.array(pixels + pixels[-1:] * (space.pixels - len(pixels)))


def _squared_size(problem: Problem, candidate: Ints) -> float:
    return float(np.square(problem.space.changes(problem.frame, candidate)).sum())


def _ranked(problem: Problem, solutions: list[Solution], told: Evaluations) -> list[Ranked]:
    """Pair solutions with sort keys: successes come first, by L2 norm, and failures follow, by objective value."""
    keys = [
        (False, _squared_size(problem, candidate)) if success else (True, -value)
        for candidate, value, success in zip(told.candidates, told.values.tolist(), told.success, strict=True)
    ]
    return list(zip(keys, solutions, strict=True))
