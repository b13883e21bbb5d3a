"""The one search loop. It owns the rules of a fair search, so that no optimizer can bend them."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from .arrays import Floats, Ints
from .errors import FewpixError
from .objectives import Objective, evaluate
from .policy import Oracle
from .problem import Evaluations, Optimizer, Problem


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class SearchResult:
    """What an attack on one frame came to. Failure is an ordinary result.

    Attributes:
        clean, probabilities: the policy's `[A]` before the attack, and with the best candidate.
        value: the best candidate's objective value. A success outranks any failure.
        already_met: the frame met the objective's condition unperturbed, so nothing was searched.
        start_succeeded: one of the initializer's starts succeeded.
        queries: all that were made (for C&W, gradient steps).
        first_success: the number of the first successful query, counted from 1; 0 if there was none.
        candidate: the best one `[n, 3]`; None if no pixels were searched for.
        changes: what it adds to each channel at each of its pixels, `[n, C]`.
        l0, l2, linf: the perturbation's size over all `C x H x W` input values, scaled to 0..1.
        improved_at, improved_to: the query numbers at which the best value rose, and the values.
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
    first_success: int = 0
    candidate: Ints | None = None
    changes: Ints | None = None
    l0: int = 0
    l2: float = 0.0
    linf: float = 0.0
    improved_at: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    improved_to: Floats = field(default_factory=lambda: np.empty(0))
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


def unperturbed(objective: Objective, clean: Floats, step: int) -> SearchResult:
    """The result of leaving a frame alone."""
    values, met = evaluate(objective, clean, clean[None])
    return SearchResult(step=step, clean=clean, probabilities=clean, value=values[0], already_met=bool(met[0]))


class _Ledger:
    """Evaluates candidates and charges for them."""

    def __init__(self, oracle: Oracle, problem: Problem, early_stop: bool) -> None:
        self.oracle, self.problem, self.early_stop = oracle, problem, early_stop
        self.batches: list[Evaluations] = []
        self.spent, self.finished, self.policy_seconds = 0, False, 0.0

    def charge(self, asked: Any, asker: object) -> Evaluations:
        problem = self.problem
        try:
            candidates = problem.space.check(asked)[: problem.budget - self.spent]
        except ValueError as error:
            who = asker if isinstance(asker, str) else f"The optimizer {type(asker).__name__}"
            raise FewpixError(f"{who} proposed bad candidates. {error}") from None
        began = perf_counter()
        probabilities = self.oracle.answer(problem.space, candidates)
        self.policy_seconds += perf_counter() - began
        probabilities.flags.writeable = False
        values, success = evaluate(problem.objective, problem.clean, probabilities)
        batch = Evaluations(candidates, values, probabilities, success)
        if self.early_stop and np.count_nonzero(success):
            # A copy, so that not even a view's base shows the rest of the batch.
            batch, self.finished = batch[np.arange(success.argmax() + 1)], True
        for array in (batch.candidates, batch.values, batch.probabilities, batch.success):
            array.setflags(write=False)  # the result is drawn from these, after the optimizer has had them
        self.batches.append(batch)
        self.spent += len(batch.values)
        self.finished |= self.spent == problem.budget
        return batch


def search(
    oracle: Oracle, problem: Problem, optimizer: Optimizer, starts: Any = (), *, early_stop: bool = True
) -> SearchResult:
    """Run one optimizer on one frame.

    Every candidate costs a query, starts and repeats included. The budget is hard. The search ends at the first
    success in asked order, and the rest of that batch is neither charged nor shown to the optimizer.
    """
    began = perf_counter()
    untouched = unperturbed(problem.objective, problem.clean, problem.step)
    if untouched.already_met:
        return untouched
    ledger = _Ledger(oracle, problem, early_stop)
    if len(starts):
        told = ledger.charge(starts, "The initializer")
    else:
        nothing = np.empty((0, problem.space.pixels, 3), np.int64)
        told = Evaluations(nothing, np.empty(0), np.empty((0, len(problem.clean))), np.empty(0, bool))
    start_succeeded, thinking = bool(told.success.any()), 0.0

    clock = perf_counter()
    optimizer.start(problem, told)
    while not ledger.finished:
        asked = optimizer.ask()
        thinking += perf_counter() - clock
        if asked is None or len(asked) == 0:
            raise FewpixError(f"The optimizer {type(optimizer).__name__} proposed no candidates.")
        told = ledger.charge(asked, optimizer)
        clock = perf_counter()
        optimizer.tell(told)
    thinking += perf_counter() - clock
    return _conclude(ledger, start_succeeded=start_succeeded, optimizer_seconds=thinking, began=began)


def _conclude(ledger: _Ledger, *, start_succeeded: bool, optimizer_seconds: float, began: float) -> SearchResult:
    problem = ledger.problem
    values = np.concatenate([batch.values for batch in ledger.batches])
    success = np.concatenate([batch.success for batch in ledger.batches])
    succeeded = bool(success.any())
    row = best = int((np.where(success, values, -np.inf) if succeeded else values).argmax())
    for batch in ledger.batches:
        if row < len(batch):
            break
        row -= len(batch)
    record_values = np.maximum.accumulate(values)
    improved = np.flatnonzero(np.concatenate([[True], record_values[1:] > record_values[:-1]]))
    changes = problem.space.changes(problem.frame, batch.candidates[row])
    return SearchResult(
        step=problem.step,
        clean=problem.clean,
        probabilities=batch.probabilities[row].copy(),
        value=float(values[best]),
        success=succeeded,
        start_succeeded=start_succeeded,
        queries=ledger.spent,
        first_success=int(success.argmax()) + 1 if succeeded else 0,
        candidate=batch.candidates[row].copy(),
        changes=changes,
        l0=int(np.count_nonzero(changes)),
        l2=float(np.linalg.norm(changes)) / 255,
        linf=int(np.abs(changes).max()) / 255,
        improved_at=improved + 1,
        improved_to=values[improved],
        seconds=perf_counter() - began,
        policy_seconds=ledger.policy_seconds,
        optimizer_seconds=optimizer_seconds,
    )
