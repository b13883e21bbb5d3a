"""Base classes for optimizers: a generator (`Stepwise`), a toolkit (`Adapter`), or `minimize(f)` (`OwnLoop`).

An algorithm's bounds are the smallest box around the region, and a position in a mask's hole moves to the nearest
allowed one. On a colour agent, close values need not look alike. A restart begins with at least ten fresh samples.
Every search gets a fresh copy of a configured object, whose own seed is replaced by the run's. Populations and other
sizes are limited to 10,000, and `samples` and DEAP's sizes to 100,000.
"""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from numbers import Real

import numpy as np
from greenlet import getcurrent, greenlet
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import FewpixError, check_number
from ..problem import Evaluations, Problem
from ..space import PixelSpace
from .global_rng import PrivateRandom

Steps = Generator[Ints, Evaluations, None]
_RESTART_SAMPLES = 10
_LARGEST_SIZE = 10_000
_SIZES = re.compile(r"pop|size|offspring|elite|mutants|points|samples|^n$|^ns$|^n_|^num|^mu$|lambda|^iters$", re.I)


def gene_bounds(space: PixelSpace) -> tuple[Ints, Ints]:
    """Return the smallest and the largest integers `[3n]` of a flattened candidate. Every adapter searches this box."""
    return np.tile(space.low, space.pixels), np.tile(space.high, space.pixels)


class Stepwise(ABC):
    """An optimizer written as one generator, `run`, which this class turns into start, ask and tell.

    The loop advances only when asked. So it never sees a search's last, partial batch, and a toolkit is not even
    set up for a frame on which a start succeeds.
    """

    @abstractmethod
    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        """Yield candidates and receive their evaluations. To return is to give up on the frame."""

    def start(self, problem: Problem, starts: Evaluations) -> None:
        self._steps = self.run(problem, starts)
        self._told: Evaluations | None = None

    def ask(self) -> Ints:
        try:
            return next(self._steps) if self._told is None else self._steps.send(self._told)
        except StopIteration:
            return np.empty((0, 0, 3), np.int64)

    def tell(self, evaluations: Evaluations) -> None:
        self._told = evaluations

    def close(self) -> None:
        """End the loop, which runs its `finally` blocks."""
        if (steps := vars(self).pop("_steps", None)) is not None:
            steps.close()

    def __getstate__(self) -> dict[str, object]:
        """A copy starts between searches: a running generator cannot be copied."""
        return {name: value for name, value in vars(self).items() if name not in ("_steps", "_told")}


class Adapter(Stepwise):
    """Runs an algorithm that may converge, draw from the global generators, or fail on this kind of problem.

    Attributes:
        samples: uniform candidates tried before the algorithm begins. Starts count among them.
        patience: the algorithm is restarted after this many of its queries in a row were repeats; 0 for never.
        needs_rehearsal: try it on a made-up problem first, and refuse it if that fails.
        attempt_batches: how many batches the algorithm has proposed since it last began; 0 while samples are tried.
    """

    samples: int = 10
    patience: int = 30
    needs_rehearsal = True
    attempt_batches = 0

    @abstractmethod
    def attempt(self, problem: Problem, first: Evaluations) -> Steps:
        """Run the algorithm once, until it has converged. `first` are the starts and the samples."""

    def check_sizes(self, parameters: Mapping[str, object]) -> None:
        """Refuse `samples`, `patience` or a toolkit's own size that is far beyond any use."""
        check_number("samples", self.samples, 0, 100_000, whole=True)
        check_number("patience", self.patience, 0, 1_000_000, whole=True)
        for name, value in parameters.items():
            if _SIZES.search(name) and isinstance(value, Real) and not isinstance(value, bool):
                check_number(name, value, -_LARGEST_SIZE, _LARGEST_SIZE)

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.spawn(1)[0].integers(2**63)))

    def ask(self) -> Ints:
        with self._random, warnings.catch_warnings(action="ignore"):  # toolkits warn about their own choices
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        first = starts
        self.attempt_batches = 0
        if len(starts) < self.samples:
            first = Evaluations.join([starts, (yield problem.space.sample(problem.rng, self.samples - len(starts)))])
        if not (yield from self._until_stalled(self.attempt(problem, first))):
            raise FewpixError(f"The optimizer {type(self).__name__} stopped without proposing a candidate.")
        while True:
            self.attempt_batches = 0
            first = yield problem.space.sample(problem.rng, max(self.samples, _RESTART_SAMPLES))
            yield from self._until_stalled(self.attempt(problem, first))

    def _until_stalled(self, steps: Steps) -> Generator[Ints, Evaluations, bool]:
        """Pass an attempt's batches on, and return whether there were any. Repeats are counted, never held back."""
        seen: set[bytes] = set()
        repeats = 0
        with closing(steps), suppress(StopIteration):
            candidates = next(steps, None)
            while candidates is not None:
                self.attempt_batches += 1
                told = yield candidates
                for candidate in told.candidates:
                    repeats = repeats + 1 if candidate.tobytes() in seen else 0
                    seen.add(candidate.tobytes())
                if self.patience and repeats >= self.patience:
                    break
                candidates = steps.send(told)
        return bool(seen)


class Loss:
    """The function to minimise: minus the objective, at the candidate nearest to a vector of rows, columns and values.

    Attributes:
        first: the starts and samples, evaluated already.
        query: gives the whole Evaluations of candidates `[B, n, 3]`, for a method that wants more than a number.
    """

    def __init__(self, problem: Problem, first: Evaluations, query: Callable[[Ints], Evaluations]) -> None:
        self.problem, self.first, self.query = problem, first, query
        self._known = first.best(1)

    def __call__(self, vectors: ArrayLike) -> float | Floats:
        """Return a number for one vector `[3n]`, and `[B]` for a batch `[B, 3n]` that has one vector in each row."""
        points = np.nan_to_num(np.asarray(vectors, np.float64))
        self._check_shape(points)
        candidates = self.problem.space.round(points)
        told, self._known = self._known, self._known[:0]
        if not np.array_equal(candidates, told.candidates):  # a first call at x0 has been paid for
            told = self.query(candidates)
        return -float(told.values[0]) if np.ndim(vectors) == 1 else -told.values

    def _check_shape(self, points: Floats) -> None:
        pixels = self.problem.space.pixels
        genes = 3 * pixels
        fits = points.shape == (genes,) or points.shape[1:] in ((genes,), (pixels, 3))
        if points.shape == (genes, genes):  # only the bounds can tell its rows from its columns
            low, high = gene_bounds(self.problem.space)
            by_rows, by_columns = (((low - 1 < way) & (way < high + 1)).all() for way in (points, points.T))
            fits = bool(by_rows or not by_columns)
        if not fits:
            refusal = FewpixError(
                f"The loss takes a vector [{genes}], or a batch [B, {genes}] with one vector in each row, not this "
                f"{list(points.shape)}. If the vectors are its columns, as with SciPy's vectorized=True, call f(x.T)."
            )
            (getcurrent().parent or getcurrent()).throw(refusal)  # past the library, which would reword or swallow it


class OwnLoop(Adapter):
    """An optimizer that defines `minimize`, which is restarted from fresh samples until the budget is spent.

    It runs in a greenlet, suspended inside `f` until the search has the answer. No thread is started.
    """

    @abstractmethod
    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> object:
        """Minimise `f` within `bounds` `[3n, 2]`. `x0` `[3n]` is the best sample, or the middle if there is none.

        Draw from `numpy.random` or `random` freely: here they follow from the run's seed. The result is ignored.
        """

    def attempt(self, problem: Problem, first: Evaluations) -> Steps:
        low, high = gene_bounds(problem.space)
        bounds = np.stack([low - 0.499, high + 0.499], axis=1)  # rounding gives the ends a full share
        x0 = first.best(1).candidates.ravel().astype(np.float64) if len(first) else (low + high) / 2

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
