"""The one search loop. It owns the rules of a fair search, so that no optimizer can bend them."""

import functools
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from . import pareto
from .arrays import Floats, Ints
from .compiling import clock
from .errors import FewpixError
from .informed import declared, inform
from .ledger import Ledger
from .objectives import Objective, checked, evaluate
from .policy import Oracle
from .problem import Evaluations, Optimizer, Problem


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class SearchResult:
    """What an attack on one frame came to. Failure is an ordinary result.

    Attributes:
        clean, probabilities: the policy's `[A]` before the attack, and with the best candidate.
        value: the best candidate's objective value. A success outranks any failure.
        already_met: the frame met the objective's condition as it was shown, so nothing was searched.
        start_succeeded: one of the initializer's starts succeeded.
        queries: all that were made (for C&W, gradient steps).
        distinct_queries: how many of them were different. The same pixels in another order count once.
        first_success: the number of the first successful query, counted from 1; 0 if there was none.
        candidate: the best one `[n, 3]`; None if no pixels were searched for.
        changes: what it adds to each channel at each of its pixels, `[n, C]`.
        l0, l2, linf: the perturbation's size over all `C x H x W` input values, scaled to 0..1.
        improved_at, improved_to: the query numbers at which the best value rose, and the values.
        front: with several objectives, the queries that no other beats on all of them.
        hypervolume: the volume that the front dominates.
        seconds: the whole search, of which `policy_seconds` and `optimizer_seconds` are parts.
    """

    step: int
    clean: Floats
    probabilities: Floats
    value: float
    success: bool = False
    already_met: bool = False
    start_succeeded: bool = False
    queries: int = 0
    distinct_queries: int = 0
    first_success: int = 0
    candidate: Ints | None = None
    changes: Ints | None = None
    l0: int = 0
    l2: float = 0.0
    linf: float = 0.0
    improved_at: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    improved_to: Floats = field(default_factory=lambda: np.empty(0))
    front: Evaluations | None = None
    hypervolume: float | None = None
    seconds: float = 0.0
    policy_seconds: float = 0.0
    optimizer_seconds: float = 0.0

    @property
    def clean_action(self) -> int:
        """The greedy action before the attack."""
        return int(self.clean.argmax())

    @property
    def action(self) -> int:
        """The greedy action after it."""
        return int(self.probabilities.argmax())

    @property
    def flipped(self) -> bool:
        """Whether the greedy action changed, whatever the objective asked for."""
        return self.action != self.clean_action


def unperturbed(objective: Objective, clean: Floats, shown: Floats, step: int) -> SearchResult:
    """The result of leaving a frame alone. `shown` differs from `clean` where earlier pixels persist."""
    values, met = evaluate(objective, clean, shown[None])
    return SearchResult(step=step, clean=clean, probabilities=shown, value=values[0], already_met=bool(met[0]))


def search(
    oracle: Oracle,
    problem: Problem,
    optimizer: Optimizer,
    starts: Sequence[ArrayLike] | Ints = (),
    *,
    early_stop: bool = True,
    preparation: float = 0.0,
) -> SearchResult:
    """Run one optimizer on one frame.

    Every candidate costs a query, starts and repeats included. The budget is hard. The search ends at the first
    success in asked order, and the rest of that batch is neither charged nor shown to the optimizer. It goes on to the
    end of the budget without `early_stop`, with several objectives, and if the objective asks for that.
    `preparation` is the time that the starts took to propose, which counts as the optimizer's.
    """
    began = clock() - preparation
    objective = inform(problem.objective, problem.space, problem.frame)
    values, met = checked(objective(problem.clean, oracle.clean[None]), 1)
    if met[0]:
        return unperturbed(objective, problem.clean, oracle.clean, problem.step)
    if objective is not problem.objective or values.size != problem.objectives:
        problem = replace(problem, objective=objective, objectives=values.size)
    ledger = Ledger(oracle, problem, early_stop and values.ndim == 1 and not declared(objective, "spends_budget"))
    told = (
        ledger.charge(cast("ArrayLike", starts), "The initializer")
        if len(starts)
        else no_starts(problem.space.pixels, len(problem.clean))
    )
    start_succeeded, thinking = ledger.first_success > 0, preparation

    resumed = clock()
    try:
        optimizer.start(problem, told)
        while not ledger.finished:
            asked = optimizer.ask()
            thinking += clock() - resumed
            if not isinstance(asked, np.ndarray) or not asked.size:
                _check_proposal(asked, optimizer)
            told = ledger.charge(asked, optimizer)
            resumed = clock()
            optimizer.tell(told)
    finally:
        if hasattr(optimizer, "close"):
            optimizer.close()
    thinking += clock() - resumed

    changes = problem.space.threat.edits(oracle.frame, ledger.candidate[None]).changes(oracle.frame)[0]
    sizes = [abs(change) for change in changes.ravel().tolist() if change]
    front = ledger.front()
    return SearchResult(
        step=problem.step,
        clean=problem.clean,
        probabilities=ledger.seen,
        success=ledger.best[0],
        value=ledger.best[1],
        start_succeeded=start_succeeded,
        queries=ledger.spent,
        distinct_queries=ledger.distinct(),
        first_success=ledger.first_success,
        candidate=ledger.candidate,
        changes=changes,
        l0=len(sizes),
        l2=math.hypot(*sizes) / 255,
        linf=max(sizes, default=0) / 255,
        improved_at=np.array(ledger.improved_at, np.int64),
        improved_to=np.array(ledger.improved_to, float),
        front=front,
        hypervolume=None if front is None else pareto.hypervolume(front.all_values, pareto.reference(problem)),
        seconds=clock() - began,
        policy_seconds=ledger.policy_seconds,
        optimizer_seconds=thinking,
    )


def _check_proposal(asked: object, optimizer: Optimizer) -> None:
    who = f"The optimizer {type(optimizer).__name__}"
    if asked is not None and not isinstance(asked, Sized):
        raise FewpixError(f"{who} must return an array of candidates from ask, not a {type(asked).__name__}.")
    if asked is None or len(asked) == 0:
        raise FewpixError(f"{who} proposed no candidates.")


@functools.cache
def no_starts(pixels: int, actions: int) -> Evaluations:
    """Evaluations of nothing, in the right shapes."""
    return Evaluations(np.empty((0, pixels, 3), np.int64), np.empty(0), np.empty((0, actions)), np.empty(0, bool))
