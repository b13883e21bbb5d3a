"""A search over pixels that touch, which pass through filters that remove isolated ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Ints

from .recall import Recall


@dataclass
class Adjacent:
    """The n pixels share a value and fill a square, row by row. `recall` places its first pixel. Starts are ignored."""

    def __post_init__(self) -> None:
        self._recall = Recall()

    def start(self, problem: Problem, starts: Evaluations) -> None:
        self._space = space = problem.space
        rows, columns = np.divmod(np.arange(space.pixels), math.ceil(math.sqrt(space.pixels)))
        self._offsets = space.patch * np.column_stack([rows, columns, np.zeros_like(rows)])
        no_starts = replace(starts[:0], candidates=starts.candidates[:0, :1])
        self._recall.start(replace(problem, space=replace(space, pixels=1)), no_starts)

    def ask(self) -> Ints:
        self._corners = self._recall.ask()
        return self._space.round(self._corners + self._offsets)

    def tell(self, evaluations: Evaluations) -> None:
        self._recall.tell(replace(evaluations, candidates=self._corners[: len(evaluations)]))

    def close(self) -> None:
        self._recall.close()
