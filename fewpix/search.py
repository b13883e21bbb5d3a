"""The one search loop. It owns the rules of a fair search, so that no optimizer can bend them."""

import functools
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import hooks
from .arrays import Floats, Frames, Ints, newest_screen
from .compiling import clock, compiled
from .errors import FewpixError
from .fronts import hypervolume, pareto_front, reference_point
from .objectives import Objective, check_values, evaluate, on_frame, score_candidates
from .problem import Differentiate, Evaluations, Optimizer, Problem
from .space import PixelSpace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG_BYTES = 2**17  # of one search's scored queries are kept
_BYTES_PER_DIGEST = 2**20
_BATCHES_PER_FRONT = 256  # dominated candidates are dropped this often, which keeps memory flat


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class SearchResult:
    """The outcome of an attack on one frame. Failure is an ordinary result.

    Attributes:
        clean, probabilities: the policy's `[A]` before the attack, and with the best candidate.
        value: the best candidate's objective value. A success outranks any failure.
        already_met: the frame met the objective's condition as it was shown, so nothing was searched.
        start_succeeded: one of the initializer's starts succeeded.
        gave_up: the optimizer ended the search without a success, and with budget left.
        queries: all that were made (for C&W, gradient steps).
        gradients: how many of them were a white-box optimizer's gradients, each a forward and a backward pass.
        distinct_queries: how many were different candidates. The same pixels in another order count once.
        first_success: the number of the first successful query, counted from 1; 0 if there was none.
        candidate: the best one `[n, 3]`; None if there was none. With a budget of 0 it was painted unseen, so it may
            have succeeded with no query.
        changes: what it adds to each channel at each of its pixels, `[n, C]`.
        l0, l2, linf: the perturbation's size over all `C x H x W` input values, scaled to 0..1.
        improved_at, improved_to: the query numbers at which the best value rose, and the values. A search that was
            given up before any candidate has the unpainted frame's value, at query 0.
        front: with several objectives, the queries that no other beats on all of them.
        hypervolume: the volume that the front dominates.
        starts: the initializer's candidates with their values, even those after the first success, which cost nothing.
        evaluations: the queries that were charged, from the first until they fill 128 KiB.
        frame, space: the frame that was searched, and the space of the candidates. The searches of a game keep
            neither their frame nor their `evaluations`, to save memory.
        action_names: one for each action, in the results of `attack_frame` and `attack_game`.
        seconds: the whole search, of which `policy_seconds` and `optimizer_seconds` are parts.
        success_seconds: from its beginning to the answer of the batch with the first success; NaN if there was none.
    """

    step: int
    clean: Floats
    probabilities: Floats
    value: float
    success: bool = False
    already_met: bool = False
    start_succeeded: bool = False
    gave_up: bool = False
    queries: int = 0
    gradients: int = 0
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
    starts: Evaluations | None = field(default=None, repr=False)
    evaluations: Evaluations | None = field(default=None, repr=False)
    frame: Frames | None = field(default=None, repr=False)
    space: PixelSpace | None = field(default=None, repr=False)
    seconds: float = 0.0
    policy_seconds: float = 0.0
    optimizer_seconds: float = 0.0
    success_seconds: float = math.nan
    action_names: tuple[str, ...] = ()

    @property
    def clean_action(self) -> int:
        """The greedy action before the attack."""
        return int(self.clean.argmax())

    @property
    def action(self) -> int:
        """The greedy action after the attack."""
        return int(self.probabilities.argmax())

    @property
    def flipped(self) -> bool:
        """Whether the greedy action changed, whatever the objective asked for."""
        return self.action != self.clean_action

    @property
    def unseen(self) -> bool:
        """Whether the candidate was chosen without any query."""
        return self.candidate is not None and not self.queries

    def name_of(self, action: int) -> str:
        """The name of an action, such as "LEFT", or "action 3" if the game is unknown."""
        name = self.action_names[action] if self.action_names else str(action)
        return f"action {name}" if name.isdecimal() else name

    @property
    def outcome(self) -> str:
        """The result in words, such as "LEFT 62% to RIGHT 55%; success, 12 queries"."""
        before, after = (f"{self.name_of(int(p.argmax()))} {p.max():.0%}" for p in (self.clean, self.probabilities))
        verdict = "success" if self.success else "already met" if self.already_met else "failure"
        return f"{before} to {after}; {verdict}, {self.queries:,} {'query' if self.queries == 1 else 'queries'}"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the attacked frame with its pixels ringed or, without a frame, the probabilities before and after."""
        from . import frame_plots  # it imports matplotlib

        ax = frame_plots.titled(ax, self.outcome.replace("; ", "\n"))
        if self.frame is None or self.space is None or self.candidate is None:
            names = [self.name_of(action) for action in range(len(self.clean))]
            frame_plots.probabilities(ax, names, self.clean, self.probabilities)
        else:
            painted = self.space.apply(self.frame, self.candidate[None])[0]
            frame_plots.pixels(ax, newest_screen(painted, self.space.colour), self.space.centres(self.candidate))
        return ax

    def _repr_png_(self) -> bytes:
        from .frame_plots import png

        return png(self.plot)

    def __repr__(self) -> str:
        pixels = "" if self.candidate is None else f"; candidate {self.candidate.tolist()}"
        return f"<SearchResult at step {self.step}: {self.outcome}{pixels}>"


class BlackBox(Protocol):
    """What a search queries: an Oracle, or something that answers candidates in its place."""

    frame: Frames

    @property
    def clean(self) -> Floats:
        """The probabilities `[A]` with no candidate."""

    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        """The probabilities `[B, A]` with each of the candidates `[B, n, 3]`."""


def search(
    oracle: BlackBox,
    problem: Problem,
    optimizer: Optimizer,
    starts: Sequence[ArrayLike] | Ints = (),
    *,
    early_stop: bool = True,
    preparation: float = 0.0,
    gradient: Differentiate | None = None,
) -> SearchResult:
    """Run one optimizer on one frame.

    Every candidate costs a query, starts and repeats included. The budget is hard. The search ends at the first
    success in asked order, and the rest of that batch is neither charged nor shown to the optimizer. It goes on to the
    end of the budget without `early_stop`, with several objectives, and if the objective asks for that. An optimizer
    gives up by asking for no candidates. With a budget of 0 the first candidate is returned unseen, for the caller to
    judge.

    `preparation` is the time that the starts took to propose, which counts as the optimizer's. A white-box
    optimizer is given `gradient`, at a query a call.
    """
    began = clock() - preparation
    objective = on_frame(problem.objective, problem.space, problem.frame, problem.step)
    values, met = check_values(objective(problem.clean, oracle.clean[None]), 1)
    if met[0]:
        return unperturbed(objective, problem.clean, oracle.clean, problem.step)
    if objective is not problem.objective or values.size != problem.objectives:
        problem = replace(problem, objective=objective, objectives=values.size)
    early_stop = early_stop and values.ndim == 1 and not hooks.spends_budget(objective)
    account = QueryAccount(oracle, problem, early_stop)
    if gradient is not None and hooks.needs_gradients(optimizer):
        problem = replace(problem, gradient=functools.partial(account.charge_gradient, gradient))
    if not problem.budget:
        return _unseen(oracle, problem, optimizer, starts, began)
    if len(starts):
        told = account.charge(cast("ArrayLike", starts), "The initializer")
        scored_starts = Evaluations.join([account.latest])
    else:
        scored_starts = None
        told = no_starts(problem.space.pixels, len(problem.clean))
    start_succeeded = account.first_success > 0
    thinking = preparation

    resumed = clock()
    try:
        optimizer.start(problem, told)
        while not account.finished:
            asked = optimizer.ask()
            thinking += clock() - resumed
            if (not isinstance(asked, np.ndarray) or not asked.size) and gives_up(asked, optimizer):
                resumed = clock()
                break
            told = account.charge(asked, optimizer)
            resumed = clock()
            optimizer.tell(told)
    finally:
        hooks.close(optimizer)()
    thinking += clock() - resumed

    spent: dict[str, Any] = {
        "gave_up": not account.finished and not account.first_success,
        "queries": account.spent,
        "gradients": account.gradients,
        "policy_seconds": account.policy_seconds + account.gradient_seconds,
        "optimizer_seconds": thinking - account.gradient_seconds,
    }
    if account.spent == account.gradients:
        result = replace(_nothing_found(oracle, problem), **spent, seconds=clock() - began)
        return replace(result, improved_at=np.zeros(1, np.int64), improved_to=np.array([result.value]))
    front = pareto_front(Evaluations.join(account.front_candidates)) if account.front_candidates else None
    return SearchResult(
        step=problem.step,
        clean=problem.clean,
        probabilities=account.seen,
        success=account.best[0],
        value=account.best[1],
        start_succeeded=start_succeeded,
        distinct_queries=account.distinct(),
        first_success=account.first_success,
        improved_at=np.array(account.improved_at, np.int64),
        improved_to=np.array(account.improved_to, float),
        starts=scored_starts,
        evaluations=Evaluations.join(account.log)[np.arange(min(account.spent - account.gradients, account.capacity))],
        front=front,
        hypervolume=None if front is None else hypervolume(front.all_values, reference_point(problem)),
        **_painting(problem.space, oracle.frame, account.candidate),
        **spent,
        success_seconds=account.succeeded_at - began,
        seconds=clock() - began,
    )


def _unseen(
    oracle: BlackBox, problem: Problem, optimizer: Optimizer, starts: Sequence[ArrayLike] | Ints, began: float
) -> SearchResult:
    """The candidate that a search would query first: the first start or, if there is none, the optimizer's first.

    The optimizer is asked as with a budget of 1, and is told nothing. No query is made, so the result is no success,
    and `start_succeeded` says only that the candidate is a start, until the victim has judged it.
    """
    asked, asker = cast("ArrayLike", starts), cast("object", "The initializer")
    if not len(starts):
        try:
            optimizer.start(replace(problem, budget=1), no_starts(problem.space.pixels, len(problem.clean)))
            asked, asker = optimizer.ask(), optimizer
        finally:
            hooks.close(optimizer)()
    result = _nothing_found(oracle, problem)
    if asker is optimizer and gives_up(asked, optimizer):
        result = replace(result, gave_up=True)
    else:
        candidate = _checked(problem.space, asked, asker)[0].copy()
        result = replace(result, **_painting(problem.space, oracle.frame, candidate), start_succeeded=len(starts) > 0)
    seconds = clock() - began
    return replace(result, seconds=seconds, optimizer_seconds=seconds)


def _nothing_found(oracle: BlackBox, problem: Problem) -> SearchResult:
    """The result of a search that queried no candidate. With several objectives, its front dominates nothing."""
    result = unperturbed(problem.objective, problem.clean, oracle.clean, problem.step)
    return replace(result, hypervolume=0.0) if problem.objectives > 1 else result


def _painting(space: PixelSpace, frame: Frames, candidate: Ints) -> dict[str, Any]:
    """The fields of a SearchResult that follow from its candidate."""
    changes = space.edits(frame, candidate[None]).changes(frame)[0]
    sizes = [abs(change) for change in changes.ravel().tolist() if change]
    norms = {"l0": len(sizes), "l2": math.hypot(*sizes) / 255, "linf": max(sizes, default=0) / 255}
    return {"candidate": candidate, "changes": changes, "frame": frame, "space": space, **norms}


def _checked(space: PixelSpace, asked: ArrayLike, asker: object) -> Ints:
    try:
        return space.check(asked, confine=True)
    except ValueError as error:
        who = asker if isinstance(asker, str) else f"The optimizer {type(asker).__name__}"
        raise FewpixError(f"{who} proposed bad candidates. {error}") from None


def gives_up(asked: object, optimizer: Optimizer) -> bool:
    """Whether an optimizer's answer to `ask` is empty. None is refused, since it is more likely a missing `return`."""
    if not isinstance(asked, Sized) or (isinstance(asked, np.ndarray) and not asked.ndim):
        raise FewpixError(
            f"The optimizer {type(optimizer).__name__} must return an array of candidates from ask, not a "
            f"{type(asked).__name__}. To give up on the frame, return an empty one."
        )
    return len(asked) == 0


def unperturbed(objective: Objective, clean: Floats, shown: Floats, step: int) -> SearchResult:
    """The result of leaving a frame alone. `shown` differs from `clean` where earlier pixels persist."""
    values, met = evaluate(objective, clean, shown[None])
    return SearchResult(step=step, clean=clean, probabilities=shown, value=values[0], already_met=bool(met[0]))


@functools.cache
def no_starts(pixels: int, actions: int) -> Evaluations:
    """An empty Evaluations, with the shapes of a search for this many pixels and actions."""
    return Evaluations(np.empty((0, pixels, 3), np.int64), np.empty(0), np.empty((0, actions)), np.empty(0, bool))


class QueryAccount:
    """Charges one search's queries to its budget and tracks the best. Batches are small, so it uses plain Python."""

    def __init__(self, oracle: BlackBox, problem: Problem, early_stop: bool) -> None:
        self.oracle, self.problem, self.early_stop = oracle, problem, early_stop
        self.spent = self.gradients = self.first_success = 0
        self.finished = False
        self.policy_seconds = self.gradient_seconds = 0.0
        self.succeeded_at = math.nan
        self.improved_at: list[int] = []
        self.improved_to: list[float] = []
        self.best = (False, -math.inf)  # success, then value: the order in which candidates rank
        self._asked, self._fingerprints = bytearray(), bytearray()
        self.front_candidates: list[Evaluations] = []
        self.log: list[Evaluations] = []
        self.capacity = max(
            LOG_BYTES // (8 * (3 * problem.space.pixels + len(problem.clean) + problem.objectives) + 1), 1
        )

    def charge(self, asked: ArrayLike, asker: object) -> Evaluations:
        """Query candidates, and return what the asker may see. `asker` is an optimizer, or a name for errors."""
        problem = self.problem
        candidates = _checked(problem.space, asked, asker)
        if self.spent + len(candidates) > problem.budget:
            candidates = candidates[: problem.budget - self.spent]
        if len(self._asked) > _BYTES_PER_DIGEST:
            self._digest()
        self._asked += candidates.tobytes()
        began = clock()
        probabilities = self.oracle.answer(problem.space, candidates)
        self.policy_seconds += clock() - began
        probabilities.setflags(False)  # type: ignore[call-arg]  # read-only; by keyword it is three times slower
        values, success = score_candidates(problem.objective, problem.clean, probabilities, candidates)
        if values.ndim == 1:
            batch = Evaluations(candidates, values, probabilities, success)
        else:
            batch = Evaluations(candidates, values[:, 0], probabilities, success, values[:, 1:])
            self.front_candidates.append(Evaluations.join([batch]))  # a copy, which the optimizer cannot rewrite
            if len(self.front_candidates) == _BATCHES_PER_FRONT:
                self.front_candidates = [pareto_front(Evaluations.join(self.front_candidates))]
        self.latest = batch
        if self.spent - self.gradients < self.capacity:
            self.log.append(batch if len(batch) <= self.capacity else batch[np.arange(self.capacity)])
        verdicts, numbers = success.tolist(), batch.values.tolist()
        if self.improved_to and max(numbers) <= self.improved_to[-1] and True not in verdicts:  # as most batches are
            self.spent += len(numbers)
            self.finished = self.spent == problem.budget
            return batch
        for row, outcome in enumerate(zip(verdicts, numbers, strict=True)):
            self.spent += 1
            if not self.improved_to or outcome[1] > self.improved_to[-1]:
                self.improved_at.append(self.spent)
                self.improved_to.append(outcome[1])
            if outcome > self.best:
                self.best, self.candidate, self.seen = outcome, candidates[row].copy(), probabilities[row].copy()
            if outcome[0] and not self.first_success:
                self.first_success, self.succeeded_at = self.spent, clock()
                if self.early_stop:
                    self.finished = True
                    # A copy, so that not even a view's base shows the rest of the batch.
                    return batch if row + 1 == len(values) else batch[np.arange(row + 1)]
        self.finished = self.spent == problem.budget
        return batch

    def charge_gradient(self, gradient: Differentiate, weights: ArrayLike, pixels: ArrayLike) -> Floats:
        """Take a gradient for one query, unless the search is over or that query is its last."""
        space, weights = self.problem.space, np.array(weights, np.float64)
        if weights.shape != self.problem.clean.shape or not np.isfinite(weights).all():
            raise FewpixError(f"A gradient needs a finite weight for each of the {len(self.problem.clean)} actions.")
        listed = np.reshape(pixels, (-1, 1, 3)) if np.size(pixels) else np.empty((0, 1, 3), np.int64)
        checked = replace(space, pixels=1).check(listed, confine=True)[:, 0]
        if self.finished or self.spent + 1 >= self.problem.budget:
            return np.zeros(space.shape)
        self.spent += 1
        self.gradients += 1
        began = clock()
        slopes = gradient(weights, checked)
        self.gradient_seconds += clock() - began
        return slopes

    def distinct(self) -> int:
        """How many of the charged candidates were different."""
        if self.spent == 1:
            return 1
        self._digest()
        charged = memoryview(self._fingerprints).cast("Q")[: self.spent - self.gradients]
        return len(set(charged) if self.spent < 100_000 else np.unique(charged))  # a set is quicker, but larger

    def _digest(self) -> None:
        """Candidates are fingerprinted many batches at a time, since a call costs as much as a tenth of a query."""
        candidates = np.frombuffer(self._asked, np.int64).reshape(-1, self.problem.space.pixels, 3)
        self._fingerprints += _fingerprints(candidates).tobytes()
        self._asked = bytearray()


@compiled()
def _fingerprints(candidates: Ints) -> NDArray[np.uint64]:
    """64 bits per candidate, whatever the order of its pixels: the sum of a SplitMix64 hash of each."""
    sums = np.zeros(len(candidates), np.uint64)
    for b in range(len(candidates)):
        for i in range(candidates.shape[1]):
            row, column, value = candidates[b, i, 0], candidates[b, i, 1], candidates[b, i, 2]
            bits = np.uint64((row << 36) + (column << 8) + value + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            sums[b] += bits ^ (bits >> np.uint64(31))
    return sums
