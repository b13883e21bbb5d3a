"""The adapter for methods that own their loop, as `minimize(f, bounds)` does.

Such a method runs in a greenlet: it is suspended inside `f` until the search has the answer. No thread is started.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from greenlet import getcurrent, greenlet
from numpy.typing import ArrayLike

from .adapter import Adapter
from .arrays import Floats, Ints
from .errors import FewpixError
from .problem import Evaluations, Problem
from .stepwise import Steps


class Loss:
    """The function to minimise: minus the objective, at the candidate nearest to a vector of rows, columns and values.

    Attributes:
        problem: the frame's.
        first: the starts and samples, evaluated already.
        query: gives the whole Evaluations of candidates `[B, n, 3]`, for a method that wants more than a number.
    """

    def __init__(self, problem: Problem, first: Evaluations, query: Callable[[Ints], Evaluations]) -> None:
        self.problem, self.first, self.query = problem, first, query
        self._known = first.best(1)

    def __call__(self, vectors: ArrayLike) -> float | Floats:
        """A number for one vector `[3n]`, and `[B]` for a batch `[B, 3n]`."""
        candidates = self.problem.space.round(np.nan_to_num(np.asarray(vectors, np.float64)))
        told, self._known = self._known, self._known[:0]
        if not np.array_equal(candidates, told.candidates):  # a first call at x0 has been paid for
            told = self.query(candidates)
        return -float(told.values[0]) if np.ndim(vectors) == 1 else -told.values


class OwnLoop(Adapter):
    """Define `minimize`. It is called again, from fresh samples, whenever it returns before the budget is spent."""

    @abstractmethod
    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> object:
        """Minimise `f` within `bounds` `[3n, 2]`. `x0` `[3n]` is the best sample, or the middle if there is none.

        Draw from `numpy.random` or `random` freely: here they follow from the run's seed. The result is ignored.
        """

    def attempt(self, problem: Problem, first: Evaluations) -> Steps:
        high = np.tile(problem.space.high, problem.space.pixels)
        bounds = np.stack([np.zeros_like(high) - 0.499, high + 0.499], axis=1)  # rounding gives the ends a full share
        x0 = first.best(1).candidates.ravel().astype(np.float64) if len(first) else high / 2

        def query(candidates: Ints) -> Evaluations:
            if getcurrent() is not loop or loop.parent is None:
                raise FewpixError(f"{type(self).__name__} must call its function from its own loop, without workers.")
            return loop.parent.switch(candidates)

        loop = greenlet(self.minimize)
        try:
            asked = loop.switch(Loss(problem, first, query), bounds, x0)
            while not loop.dead:
                asked = loop.switch((yield asked))
        finally:
            while not loop.dead:  # GreenletExit is no Exception, so it unwinds the method
                loop.throw()
