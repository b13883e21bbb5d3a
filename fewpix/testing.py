"""The contracts that optimizers, objectives and initializers must meet, for plug-in authors' own tests.

An optimizer must:

- propose valid candidates for 1 and 10 pixels, on several frame shapes, and with regions, patches and colours;
- cope with a flat objective, a truncated batch and any number of starts;
- repeat its search for the same seed, even beside a second search;
- find a planted optimum that random search finds, and benefit from a nearly successful start;
- leave no threads running, and the global random state untouched.

An objective must give the right shapes, finite values on ties and zeros, and answers that do not depend on earlier
calls or the rest of the batch. An initializer's starts must be valid, not too many, and reproducible.
"""

import multiprocessing
import pickle
import random
import threading
from collections.abc import Generator, Iterator, Sequence, Sized
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from itertools import chain, islice, repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from . import hooks
from .adapters.dry_run import ask_and_tell
from .arrays import Floats, Ints, softmax
from .attackers.rules import SearchRules
from .components.component import Component
from .errors import FewpixError, check_number
from .initializers import Initializer, PastSearch
from .objectives import Discrepancy, Objective, evaluate, on_frame, rate_actions, score_candidates
from .painting import palette
from .problem import Evaluations, Optimizer, Problem, no_gradient
from .search import SearchResult, gives_up, search
from .space import PixelSpace

__all__ = ["check_initializer", "check_objective", "check_optimizer"]

_SPOTS = np.array([[70, 12], [15, 20], [40, 66], [75, 75]])
_RING = np.abs(np.hypot(*(np.indices((20, 24)) - 12)) - 5) < 2.5  # a mask with a hole, away from the origin
_SPACES = (
    PixelSpace(pixels=1),
    PixelSpace(pixels=10),
    PixelSpace(pixels=2, shape=(1, 9, 31), paint="add", channels="newest"),
    PixelSpace(pixels=2, shape=(3, 2, 2), values="extreme"),
    PixelSpace(pixels=1, shape=(4, 20, 24), region="9:12,14:17", patch=3),  # one position, so low equals high
    PixelSpace(pixels=2, shape=(6, 20, 24), region=_RING, patch=2, colour=True),
    PixelSpace(pixels=2, shape=(3, 9, 9), region="7:8,3:9", values="extreme", colour=True),
)
# Each space with the spot that a search must find in it. From 1% to 7% of their candidates succeed.
_PLANTED = (
    (PixelSpace(), (70, 12)),
    (PixelSpace(region="44:84,44:84"), (66, 66)),
    (PixelSpace(region="4:20,30:84+44:84,44:84", patch=3), (66, 66)),
)
_Number = TypeVar("_Number", bound=np.generic)


class _Planted:
    """A made-up policy on a black frame. Bright pixels near the spots raise action 1; with no spots it is flat.

    If it sees colour, the pixels must be red.
    """

    def __init__(self, space: PixelSpace, spots: Ints, radius: float, needed: float) -> None:
        self.frame = _read_only(np.zeros(space.shape, np.uint8))
        self.space, self.spots, self.radius, self.needed = space, spots, radius, needed
        self.asked: list[Ints] = []
        levels = palette(space.colour).astype(np.int64)
        self._pull = np.maximum(levels[:, 0] - levels[:, 1:].max(axis=1, initial=0), 0)
        self.clean = _read_only(self._probabilities(np.zeros((1, 1, 3), np.int64))[0])

    def reached(self, candidates: Ints) -> Floats:
        """How close each candidate comes to the spots, `[B]`, from 0 to the number of spots."""
        apart = np.linalg.norm(candidates[:, :, None, :2] - self.spots, axis=-1) / self.radius
        return (np.exp(-(apart**2)) * self._pull[candidates[:, :, None, 2]] / 255).max(axis=1).sum(axis=1)

    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        self.asked.append(candidates)
        return self._probabilities(candidates)

    def gradient(self, weights: Floats, pixels: Ints) -> Floats:
        """Up to a factor, the slope of the first pixel that is painted, whichever are there already."""
        apart = np.linalg.norm(np.moveaxis(np.indices(self.space.shape[1:]), 0, -1)[:, :, None] - self.spots, axis=-1)
        pull = np.resize([3, -3, -3] if self.space.colour else [1], len(self.frame)) / (255 * len(self.frame))
        return weights[1] * pull[:, None, None] * np.exp(-((apart / self.radius) ** 2)).sum(axis=-1)

    def search(self, optimizer: Optimizer, budget: int, seed: int, starts: Sequence[Ints] | Ints = ()) -> SearchResult:
        return search(self, self.problem(budget, seed), optimizer, starts, gradient=self.gradient)

    def _probabilities(self, candidates: Ints) -> Floats:
        raised = self.reached(candidates) - self.needed
        return softmax(np.stack([np.zeros_like(raised), raised, np.full_like(raised, -9)], axis=1))

    def judge(self, candidates: Ints) -> Evaluations:
        probabilities = self.answer(self.space, candidates)
        values, success = evaluate(Discrepancy(), self.clean, probabilities)
        return Evaluations(candidates, values, probabilities, success)

    def problem(self, budget: int, seed: int) -> Problem:
        rng = np.random.default_rng(seed)
        return Problem(
            frame=self.frame, clean=self.clean, space=self.space, objective=Discrepancy(), budget=budget, rng=rng
        )


def check_optimizer(optimizer: object, *, steers: bool = True, strict: bool = False, repeats: int = 3) -> None:
    """Raise AssertionError, or the loop's own error, if an optimizer breaks the contract.

    Args:
        optimizer: a name, `module:name`, a class or an object to copy.
        steers: whether it learns from values at all. Random search does not.
        strict: it must also use the whole space and nothing else, as the built-in optimizers do. It reaches colours
            other than black and white, and the loop never has to move its pixels into a region. It never gives up.
        repeats: the seeds of each check that depends on chance. A slow optimizer can do with 1.

    Example:
        >>> fewpix.testing.check_optimizer("ga(population=20)", repeats=1)
    """
    check_number("repeats", repeats, 1, 1000, whole=True)
    recipe: Component[Optimizer] = Component.of("optimizer", optimizer)
    before, threads = _global_state(), set(threading.enumerate())
    processes = set(multiprocessing.active_children())
    _check_any_problem(recipe, strict)
    _check_starts(recipe)
    _check_interleaving(recipe)
    for seed in range(repeats):
        for space, spot in _PLANTED:
            _check_finds(recipe, space, spot, seed, "it missed a planted optimum that random search finds")
        if strict:
            space = PixelSpace(shape=(3, 8, 8), colour=True)
            _check_finds(recipe, space, (4, 4), seed, "it never painted red; draw values from space.extremes")
    if steers:
        _check_steering(recipe, repeats)
    _require(_global_state() == before, "it changed the global random state; draw from problem.rng")
    _require(set(threading.enumerate()) <= threads, "it left threads running; end them in close()")
    _require(set(multiprocessing.active_children()) <= processes, "it left processes running; end them in close()")


class _Unaided:
    """An optimizer whose candidates must be allowed as they are, before the loop can move them."""

    def __init__(self, optimizer: Optimizer, space: PixelSpace) -> None:
        self._optimizer, self._space = optimizer, space
        self.start, self.tell = optimizer.start, optimizer.tell
        self.close = hooks.close(optimizer)
        self.needs_gradients = hooks.needs_gradients(optimizer)

    def ask(self) -> Ints:
        asked = self._optimizer.ask()
        return asked if gives_up(asked, self._optimizer) else self._space.check(asked)


def _check_any_problem(recipe: Component[Optimizer], strict: bool) -> None:
    """A flat objective, every kind of space, and budgets that cut a batch short. The loop checks the bounds."""
    for space in _SPACES:
        optimizer = _Unaided(recipe.make(), space) if strict else recipe.make()
        for budget in (1, 7, 83 if space == PixelSpace() else 33):  # one instance, as in an episode
            flat = _Planted(space, _SPOTS[:0], 1, needed=1)
            with _case(space, f"a flat objective and a budget of {budget}"):
                result = flat.search(optimizer, budget, 0)
                spent = sum(map(len, flat.asked)) + result.gradients
                _require(result.queries == spent, "it was not charged what it spent")
                _require(spent == budget or not strict, "it gave up before its budget was spent")


def _check_finds(
    recipe: Component[Optimizer], space: PixelSpace, spot: tuple[int, int], seed: int, complaint: str
) -> None:
    planted = _Planted(space, np.array([spot]), 16, needed=0.6)
    with _case(space, f"an optimum at {spot} and a budget of 1000"):
        _require(planted.search(recipe.make(), 1000, seed).success, complaint)


def _check_starts(recipe: Component[Optimizer]) -> None:
    space, optimizer = PixelSpace(pixels=1), recipe.make()
    for count in (1, 3, 45):
        planted, starts = _Planted(space, _SPOTS[:1], 1, needed=2), space.sample(np.random.default_rng(count), count)
        starts[-1] = starts[0]
        planted.search(optimizer, count + 25, 0, starts)
        _require(np.array_equal(planted.asked[0], starts), "the starts were not evaluated first")
    planted = _Planted(space, _SPOTS[:1], 1, needed=0.5)
    result = planted.search(optimizer, 80, 0, np.array([[[*_SPOTS[0], 255]]]))
    _require(result.start_succeeded and result.queries == 1, "a winning start did not end the search")


def _check_interleaving(recipe: Component[Optimizer]) -> None:
    with closing(_asks(recipe, seed=1)) as batches:
        alone = [batch.tolist() for batch in islice(batches, 8)]
    with closing(_asks(recipe, seed=1)) as first, closing(_asks(recipe, seed=2)) as second:
        in_turns = [batch.tolist() for batch, _ in islice(zip(first, chain(second, repeat(None)), strict=False), 8)]
    _require(in_turns == alone, "the same seed gave another search while a second one was running")


def _asks(recipe: Component[Optimizer], seed: int) -> Generator[Ints, None, None]:
    """An optimizer's batches, one at a time, so that two can take turns."""
    planted = _Planted(PixelSpace(pixels=3), _SPOTS, 20, needed=9)
    problem = replace(planted.problem(400, seed), gradient=planted.gradient if recipe.is_white_box else no_gradient)
    return ask_and_tell(recipe.make(), problem, planted.judge)


def _check_steering(recipe: Component[Optimizer], repeats: int) -> None:
    """From a start that is a few positions off on all four spots, the search's own candidates must do better."""
    near_miss = np.concatenate([_SPOTS + 2, np.full((4, 1), 255)], axis=1)[None]
    gains = []
    for seed in range(repeats):
        reached = []
        for starts in (near_miss, near_miss[:0]):
            planted = _Planted(PixelSpace(pixels=4), _SPOTS, 7, needed=9)
            planted.search(recipe.make(), 120, seed, starts)
            asked = np.concatenate([near_miss, *planted.asked])
            reached.append(planted.reached(asked[(asked != near_miss).any(axis=(1, 2))]).max(initial=0))
        gains.append(reached[0] - reached[1])
    _require(np.mean(gains) > 0.3, "a near-miss start did not steer its search")


def check_objective(
    objective: object,
    *,
    actions: Sequence[str] = ("NOOP", "FIRE", "RIGHT", "LEFT"),
    shape: tuple[int, int, int] | None = None,
) -> None:
    """Raise AssertionError, or the loop's own error, if an objective breaks the contract.

    `objective` is a name, `module:name`, a function, a class or an object. `actions` names its game's actions.
    It is tried on frames of several shapes, or only on those of `shape` `(C, H, W)`, as one that asks an agent needs.

    Example:
        >>> fewpix.testing.check_objective("margin")
    """
    spaces = _SPACES if shape is None else [PixelSpace(pixels=pixels, shape=shape) for pixels in (1, 2)]
    recipe: Component[Objective] = Component.of("objective", objective)
    rules = SearchRules(objective=recipe, action_names=actions, budget=1, starts=0, early_stop=True, forget=False)
    before, rng = _global_state(), np.random.default_rng(0)
    for space in spaces:
        frame = _read_only(rng.integers(0, 256, space.shape, np.uint8))
        bound = on_frame(rules.make_objective(), space, frame)
        for sharpness in (0, 0.01, 1, 10_000):  # ties, a DQN's flat softmax, and probabilities of exactly 0
            probabilities = _read_only(softmax(rng.normal(0, sharpness, (8, len(actions)))))
            with _case(space, f"logits with a spread of {sharpness}"):
                _check_answers(bound, probabilities, space.sample(rng, 8))
    _require(_global_state() == before, "it changed the global random state", "objective")


def _check_answers(objective: Objective, probabilities: Floats, candidates: Ints) -> None:
    def judged(rows: Ints) -> Floats:
        answer = score_candidates(objective, probabilities[0], _read_only(probabilities[rows]), candidates[rows])
        return np.column_stack(answer)

    every = np.arange(len(candidates))
    together = judged(every)
    rate_actions(objective, probabilities[0])  # as recall and the baselines do
    _require(np.array_equal(judged(every), together), "the same candidates got another answer later", "objective")
    alone = [judged(every[[row]]) for row in every]
    same = all(
        one.shape == together[:1].shape and np.allclose(one, row) for one, row in zip(alone, together, strict=True)
    )
    _require(same, "a candidate's answer depends on the rest of its batch", "objective")


def check_initializer(initializer: object, *, strict: bool = False) -> None:
    """Raise AssertionError, or the loop's own error, if an initializer (a name or an object) breaks the contract.

    With `strict`, its starts must also keep to a region without the loop having to move them.

    Example:
        >>> fewpix.testing.check_initializer("previous")
    """
    recipe: Component[Initializer] = Component.of("initializer", initializer)
    before = _global_state()
    for space in _SPACES:
        for count in (1, 10):
            first, second = (list(_starts(recipe.make(), space, count, strict)) for _ in range(2))
            with _case(space, f"two episodes from one seed and count={count}"):
                _require(first == second, "the same seed gave other starts; draw from problem.rng", "initializer")
    _require(_global_state() == before, "it changed the global random state; draw from problem.rng", "initializer")


def _starts(initializer: Initializer, space: PixelSpace, count: int, strict: bool) -> Iterator[object]:
    """An initializer's starts over a made-up episode: with no history, after failures alone, and after successes."""
    rng = np.random.default_rng(0)
    history: list[PastSearch] = []
    for step in range(6):
        frame = _read_only(rng.integers(0, 256 if step % 2 else 1, space.shape, np.uint8))
        clean = _read_only(softmax(rng.normal(size=4)))
        problem = Problem(
            frame=frame, clean=clean, space=space, objective=Discrepancy(), budget=400, rng=rng, step=step
        )
        wins = sum(past.success for past in history)
        earlier = f"a history of {wins} successful and {step - wins} failed searches" if history else "an empty history"
        with _case(space, f"a {'noisy' if step % 2 else 'black'} frame, {earlier} and count={count}"):
            starts: object = initializer(problem, tuple(history), count)
            _require(isinstance(starts, Sized), "it returned neither candidates nor an empty list", "initializer")
            array = np.asarray(starts)
            _require(len(array) <= count, f"it proposed {len(array)} starts where {count} were allowed", "initializer")
            checked = space.check(array, confine=not strict).tolist() if len(array) else []
        yield checked
        history.append(_past_search(problem, queries=1 if step == 3 else 12, success=step in (2, 3)))


def _past_search(problem: Problem, queries: int, success: bool) -> PastSearch:
    """A made-up search whose last query is its best. Each query moves some of the clean action's probability."""
    order = problem.clean.argsort()
    gap = problem.clean[order[-1]] - problem.clean[order[-2]]
    moved = gap * np.linspace(0.4, 0.1, queries)[::-1]  # half of the gap would flip the action
    if success:
        moved[-1] = gap
    probabilities = np.tile(problem.clean, (queries, 1))
    probabilities[:, order[-2:]] += moved[:, None] * (1, -1)
    values, flipped = evaluate(problem.objective, problem.clean, probabilities)
    candidates = _read_only(problem.space.sample(problem.rng, queries))
    return PastSearch(
        step=problem.step,
        frame=problem.frame,
        clean=problem.clean,
        candidate=candidates[-1],
        value=float(values[-1]),
        success=success,
        evaluations=Evaluations(candidates, _read_only(values), _read_only(probabilities), _read_only(flipped)),
    )


@contextmanager
def _case(space: PixelSpace, details: str) -> Iterator[None]:
    """Make any error say which case was being tried."""
    try:
        yield
    except Exception as error:
        settings = {field.name: getattr(space, field.name) for field in fields(space)}
        if "@" in str(space.region):
            settings["region"] = "a mask"
        unusual = [f"{name}={value}" for name, value in settings.items() if value != getattr(PixelSpace, name)]
        case = f"The case was PixelSpace({', '.join(unusual)}), with {details}."
        if type(error) in (AssertionError, FewpixError):
            error.args = (f"{error} {case}",)
        else:
            error.add_note(case)
        raise


def _read_only(array: NDArray[_Number]) -> NDArray[_Number]:
    array.setflags(write=False)
    return array


def _require(condition: object, complaint: str, role: str = "optimizer") -> None:
    if not condition:
        raise AssertionError(f"The {role} breaks the contract: {complaint}.")


def _global_state() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
