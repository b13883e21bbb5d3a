"""Tries a toolkit's algorithm on a made-up frame, so that one that cannot work here is refused before a run starts.

It also makes the toolkit import whatever it imports lazily, which no contestant should be charged for.

The algorithm searches twice, at the run's size and budget, for at most five processor seconds each. It is taken not to
move on integers if under a tenth of its first 100 queries are new.
"""

import io
from collections.abc import Callable, Generator
from contextlib import closing, redirect_stdout
from time import process_time

import numpy as np

from .. import hooks
from ..arrays import Ints
from ..components.component import Component
from ..errors import FewpixError, one_line
from ..objectives import Discrepancy
from ..problem import Evaluations, Optimizer, Problem
from ..search import gives_up, no_starts
from ..space import PixelSpace
from .base import Adapter

_SECONDS = 5.0  # of CPU for each search, for algorithms that think long about every query
_JUDGED = 100  # of an algorithm's own queries. Later it may rightly have converged
_PASSED: set[object] = set()
_Trace = tuple[list[Ints], list[bool]]  # the batches, and whether each query that was chosen after an answer was new


def rehearse(recipe: Component[Optimizer], space: PixelSpace, budget: int, objectives: int, *, flat: bool) -> None:
    """Raise a one-line error unless two searches from one seed run, agree and move. `flat` gives equal values."""
    key = recipe.label, repr(recipe.given), space, budget, objectives, flat
    if key in _PASSED:
        return
    try:
        with redirect_stdout(io.StringIO()):
            first, new = _search(recipe.make(), space, budget, objectives, flat)
            second, _ = _search(recipe.make(), space, budget, objectives, flat)
            if not all(map(np.array_equal, first, second)):  # a module that is imported late may draw numbers, once
                first, new = _search(recipe.make(), space, budget, objectives, flat)
    except Exception as error:
        size = f"{space.pixels} pixel{'s' * (space.pixels > 1)} and {objectives} objective{'s' * (objectives > 1)}"
        failure = error.__cause__ or error
        reason = one_line(failure)
        if not isinstance(failure, FewpixError):
            fix = "Install that package" if isinstance(failure, ImportError) else "Check its hyper-parameters"
            reason = f"{reason.rstrip('.')}. {fix}, or choose another algorithm."
        raise FewpixError(f"The optimizer {recipe.label} cannot run with {size}: {reason}") from error
    if not all(map(np.array_equal, first, second)):
        raise FewpixError(
            f"The optimizer {recipe.label} cannot be seeded: two searches from one seed differ. Make its state anew "
            "for each search, not in a closure or a global, and draw from problem.rng, random or numpy.random."
        )
    judged = new[:_JUDGED]
    if sum(judged) < len(judged) // 10 and not _is_small(space):
        cause = "the values are flat under hard-label feedback" if flat else "its steps are lost in rounding"
        fix = (
            "Choose a method that needs no slope" if flat else "Give it steps of at least 1, in pixels and grey levels"
        )
        raise FewpixError(
            f"The optimizer {recipe.label} cannot move on integers: only {sum(judged)} of its first {len(judged)} "
            f"queries were new, probably because {cause}. {fix}."
        )
    _PASSED.add(key)


def _is_small(space: PixelSpace) -> bool:
    """Whether the space has so few candidates, under about 2,000, that any search soon repeats itself."""
    return len(np.unique(space.sample(np.random.default_rng(0), 200), axis=0)) < 190


def _search(optimizer: Optimizer, space: PixelSpace, budget: int, objectives: int, flat: bool) -> _Trace:
    """Record what an optimizer asks for when each objective is a rippled bowl around a random point."""
    rng, clean = np.random.default_rng(0), np.array([1.0, 0.0])
    centres = rng.random((objectives, 3 * space.pixels))
    frame = np.zeros(space.shape, np.uint8)
    problem = Problem(
        frame=frame, clean=clean, space=space, objective=Discrepancy(), budget=budget, rng=rng, objectives=objectives
    )

    def judge(candidates: Ints) -> Evaluations:
        apart = space.to_unit(candidates)[:, None] - centres
        values = (0.01 * np.cos(40 * apart) - apart**2).sum(axis=2) * (not flat)
        further = values[:, 1:] if objectives > 1 else None
        probabilities = np.tile(clean, (len(values), 1))
        return Evaluations(candidates, values[:, 0], probabilities, np.zeros(len(values), bool), further)

    asked, new = [], []
    seen: set[bytes] = set()
    deadline = np.inf
    with closing(ask_and_tell(optimizer, problem, judge)) as batches:
        while process_time() < deadline and (batch := next(batches, None)) is not None:
            asked.append(batch)
            # An adapter's samples and an algorithm's first batch are new even if it never moves.
            chosen = (optimizer.attempt_batches if isinstance(optimizer, Adapter) else len(asked)) > 1
            for candidate in batch:
                if chosen:
                    new.append(candidate.tobytes() not in seen)
                seen.add(candidate.tobytes())
            if len(asked) == 2:  # the clock starts once the toolkit is loaded
                deadline = process_time() + _SECONDS
    return asked, new


def ask_and_tell(
    optimizer: Optimizer, problem: Problem, judge: Callable[[Ints], Evaluations]
) -> Generator[Ints, None, None]:
    """Run an optimizer on made-up evaluations until it gives up or the budget is spent, and yield its batches."""
    left = problem.budget
    try:
        optimizer.start(problem, no_starts(problem.space.pixels, len(problem.clean)))
        while left and not gives_up(asked := optimizer.ask(), optimizer):
            candidates = problem.space.check(asked, confine=True)[:left]
            optimizer.tell(judge(candidates))
            left -= len(candidates)
            yield candidates
    finally:
        hooks.close(optimizer)()
