"""What an attack maximises. An objective sees probabilities and pixels: never rewards, weights or the emulator."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats, Frames, Ints, safe_log, softmax
from .compiling import compiled
from .errors import FewpixError, check_number, unknown
from .space import PixelSpace

MOST_OBJECTIVES = 8  # the time that a hypervolume takes grows exponentially with them
EXTRAS = ("changes", "candidates", "frame", "step")


class Objective(Protocol):
    """Scores queries. It may name `changes`, `candidates`, `frame` or `step` as keyword-only parameters.

    A default for one is an error. In `changes`, a pixel that a later one covers adds 0. An objective must keep no
    state, since it also scores the clean frame, synthetic probabilities, and the rest of a batch after a success.
    Scans, like single-objective optimizers, see only the first of several values.

    In a game, the best candidate of a failed search is shown to the agent only if `shows_failures` is set, or if the
    objective returns a single False because it has no point of success. The built-in objectives show theirs.
    """

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        """Values `[B]` or `[B, m]`, higher is better, and which are successes, for probabilities `[A]` and `[B, A]`."""


def evaluate(objective: Objective, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
    """The objective's values `[B]` and successes `[B]`, checked. Of several objectives, the first one's values."""
    values, success = check_values(objective(clean, perturbed), len(perturbed))
    return (values if values.ndim == 1 else values[:, 0]), success


def check_values(answer: object, count: int) -> tuple[Floats, Bools]:
    """Check an objective's answer for `count` candidates, and return values `[B]` or `[B, m]` and successes `[B]`.

    `success` may be a single False for an objective that has no such point.
    """
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise FewpixError(f"An objective must return (values, success), not {type(answer).__name__}.")
    values, success = np.array(answer[0], float), np.array(answer[1])
    if not values.shape == success.shape == (count,) or success.dtype.kind != "b":
        values, success = _unusual(values, success, count)
    if b"\0" in np.isfinite(values).tobytes():  # quicker than `all` on small batches
        raise FewpixError(
            "The objective returned NaN or infinity. Probabilities can be exactly 0: guard logs and ratios."
        )
    return values, success


def _unusual(values: Floats, success: Bools, count: int) -> tuple[Floats, Bools]:
    if success.ndim == 0 and not success:
        success = np.zeros(count, bool)
    if values.ndim not in (1, 2) or len(values) != count or success.shape != (count,) or success.dtype.kind != "b":
        raise FewpixError(
            f"For {count} candidates an objective must return as many values and booleans, not "
            f"values of shape {list(values.shape)} and {success.dtype} of shape {list(success.shape)}."
        )
    if values.ndim == 2:
        check_number("The number of objectives", values.shape[1], 1, MOST_OBJECTIVES, whole=True)
    return (values[:, 0] if values.shape[1:] == (1,) else values), success


class FrameObjective:
    """An objective that asks for `changes`, `candidates` or `frame`, bound to one frame and called like any other.

    Called with probabilities alone, as by whoever rates made-up ones, it is told that no pixel has changed.
    """

    def __init__(
        self, objective: Callable[..., tuple[Floats, Bools]], space: PixelSpace, frame: Frames, step: int
    ) -> None:
        self.objective, self.space, self.frame, self.step = objective, space, frame, step
        self._keywords = required_keywords(objective)
        self.__wrapped__ = objective  # whose hooks are its own

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        nothing = np.zeros((len(perturbed), self.space.cells, len(self.frame)), np.int64)
        return self.given(clean, perturbed, np.tile(self.space.low, (len(perturbed), self.space.pixels, 1)), nothing)

    def given(
        self, clean: Floats, perturbed: Floats, candidates: Ints, changes: NDArray[np.number]
    ) -> tuple[Floats, Bools]:
        """The objective's answer for candidates `[B, n, 3]` that make these changes `[B, n, C]`, in grey levels."""
        extras = {"changes": changes, "candidates": candidates, "frame": self.frame, "step": self.step}
        return self.objective(clean, perturbed, **{name: extras[name] for name in self._keywords})


def on_frame(objective: Objective, space: PixelSpace, frame: Frames, step: int = 0) -> Objective:
    """The objective as a FrameObjective if it has keyword-only parameters to fill, and otherwise unchanged."""
    return FrameObjective(objective, space, frame, step) if required_keywords(objective) else objective


def score_candidates(objective: Objective, clean: Floats, perturbed: Floats, candidates: Ints) -> tuple[Floats, Bools]:
    """The checked values and successes that an objective from `on_frame` gives candidates `[B, n, 3]`."""
    if type(objective) is not FrameObjective:
        return check_values(objective(clean, perturbed), len(candidates))
    changes = objective.space.edits(objective.frame, candidates).changes(objective.frame)
    return check_values(objective.given(clean, perturbed, candidates.copy(), changes), len(candidates))


def check_keywords(role: str, component: Callable[..., object], fillable: Sequence[str]) -> None:
    """Refuse a component that asks for what fewpix cannot give, or that names something fillable in the wrong way."""
    required = required_keywords(component)
    if unfilled := [name for name in required if name not in fillable]:
        advice = f"It may ask for {', '.join(fillable)}; give any other parameter a value."
        raise FewpixError(f"The {role} needs '{unfilled[0]}'. {advice}")
    given = component.keywords if isinstance(component, functools.partial) else {}
    parameters: Mapping[str, inspect.Parameter] = {}
    with suppress(ValueError):  # compiled code may have no signature
        parameters = inspect.signature(component).parameters
    for name in fillable:
        if name in parameters and name not in given and parameters[name].default is not inspect.Parameter.empty:
            advice = f"Write `*, {name}` with no default to receive it, or rename it."
            raise FewpixError(f"The {role}'s parameter '{name}' has a default, so it would not be filled. {advice}")


def required_keywords(objective: Callable[..., object]) -> tuple[str, ...]:
    """The names of a callable's keyword-only parameters that have no value yet."""
    if isinstance(objective, functools.partial):
        return tuple(name for name in required_keywords(objective.func) if name not in objective.keywords)
    if isinstance(objective, MethodType):
        return _keywords_of(objective.__func__)
    return _keywords_of(objective if isinstance(objective, FunctionType) else type(objective).__call__)


@functools.lru_cache(maxsize=64)  # reading a signature takes as long as several queries
def _keywords_of(function: Callable[..., object]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled code may have none
        return ()
    return tuple(p.name for p in parameters if p.kind == p.KEYWORD_ONLY and p.default is p.empty)


def rate_actions(objective: Objective, clean: Floats) -> tuple[Floats, Floats, Bools]:
    """For each action: probabilities `[A, A]` that all but force it, and the objective's value and verdict on them."""
    certain = _certain(len(clean))
    values, success = evaluate(objective, clean, certain)
    return certain, values, success


@functools.cache
def _certain(actions: int) -> Floats:
    certain = np.full((actions, actions), 1e-12)
    np.fill_diagonal(certain, 1 - 1e-12 * (actions - 1))
    certain.setflags(write=False)
    return certain


@compiled()  # numpy is slow on small batches
def best_other(scores: Floats, action: int) -> Floats:
    """The highest of the scores `[B, A]` of all actions but one, `[B]`."""
    best = np.empty(len(scores))
    for row in range(len(scores)):
        best[row] = -np.inf
        for other in range(scores.shape[1]):
            if other != action:
                best[row] = np.maximum(best[row], scores[row, other])
    return best


def lead(perturbed: Floats, action: int | np.integer) -> tuple[Floats, Bools]:
    """How far an action is ahead of all others in log-probabilities, `[B]`, and where it is the greedy action."""
    values = safe_log(perturbed[:, action]) - safe_log(best_other(perturbed, int(action)))
    return values, perturbed.argmax(axis=1) == action


@dataclass(frozen=True)
class Discrepancy:
    """Eq. 4: the best other action's probability minus the clean action's. Above 0, the action has changed."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        action = int(clean.argmax())
        values = best_other(perturbed, action) - perturbed[:, action]
        return values, perturbed.argmax(axis=1) != action


@dataclass(frozen=True)
class Margin:
    """The discrepancy in log-probabilities, which does not flatten out when the policy is confident."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        values, kept = lead(perturbed, clean.argmax())
        return -values, ~kept


@dataclass(frozen=True)
class AnyOf:
    """Make one of these actions the greedy one. It stands in for the objective when a trigger names actions."""

    actions: frozenset[int]

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        aimed_at = np.isin(np.arange(len(clean)), list(self.actions))
        values = safe_log(perturbed[:, aimed_at].max(axis=1)) - safe_log(perturbed[:, ~aimed_at].max(axis=1, initial=0))
        return values, aimed_at[perturbed.argmax(axis=1)]


@dataclass
class Target:
    """Make one action, given by name or number, the greedy one."""

    action: int | str

    def name_actions(self, names: Sequence[str]) -> None:
        if isinstance(self.action, str):
            known = [name.upper() for name in names]
            if self.action.upper() not in known:
                raise unknown("action", self.action, names)
            self.action = known.index(self.action.upper())
        check_number("The target action", self.action, 0, len(names) - 1, whole=True)

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        return lead(perturbed, int(self.action))


@dataclass(frozen=True)
class LeastLikely:
    """Make the clean policy's least likely action the greedy one."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        others = _allowed(clean) & (np.arange(len(clean)) != clean.argmax())
        return lead(perturbed, np.where(others, clean, np.inf).argmin())


@dataclass(frozen=True)
class Damage:
    """The expected regret of the action taken, as the clean policy rates it: 0 for its best, 1 for its worst.

    Regret is the drop in clean log-probability. The expectation is over the perturbed policy, sharpened so that
    it is close to the greedy choice and still has a slope. Success is a greedy action with regret `enough`.
    """

    sharpness: float = 4.0
    enough: float = 1.0

    def __post_init__(self) -> None:
        check_number("sharpness", self.sharpness, 0.01, 1_000_000)
        check_number("enough", self.enough, 0.01, 1)

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        rating = safe_log(np.where(_allowed(clean), clean, clean.max()))  # a masked action is never taken
        span = max(rating.max() - rating.min(), 1e-12)
        regret = (rating.max() - rating) / span
        # Dividing by a span below 1 gives DQN's nearly flat softmax the same treatment as a confident policy.
        weights = softmax(safe_log(perturbed) * (self.sharpness / min(span, 1)))
        return (weights * regret).sum(axis=1), regret[perturbed.argmax(axis=1)] >= self.enough


def _allowed(clean: Floats) -> Bools:
    """The actions that are not masked. A policy that gives one action all the probability has masked none."""
    return clean > 0 if np.count_nonzero(clean) > 1 else np.ones(len(clean), bool)


def directions(names: Sequence[str]) -> Ints:
    """A number for each action, the same for those that differ only in the fire button."""
    return np.unique([name.replace("FIRE", "").replace("NOOP", "") for name in names], return_inverse=True)[1]


@dataclass
class Steer:
    """Change the joystick's direction: the margin of the other directions. Pressing or releasing fire is no success."""

    def __post_init__(self) -> None:
        self._directions: Ints | None = None

    def name_actions(self, names: Sequence[str]) -> None:
        self._directions = directions(names)
        if len(set(self._directions)) == 1:
            raise FewpixError(f"steer needs two joystick directions, and the actions {', '.join(names)} have one.")

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        direction = np.arange(len(clean)) if self._directions is None else self._directions
        same = direction == direction[clean.argmax()]
        values = safe_log(perturbed[:, ~same].max(axis=1)) - safe_log(perturbed[:, same].max(axis=1))
        return values, ~same[perturbed.argmax(axis=1)]


@dataclass(frozen=True)
class Faint:
    """Flip the action with the least amplitude, the largest change of any input value in grey levels.

    A flip is worth `1 - amplitude / 256`, and anything else its margin, which is at most 0.
    """

    spends_budget = True
    ranked_by = "amplitude"

    def __call__(self, clean: Floats, perturbed: Floats, *, changes: Ints) -> tuple[Floats, Bools]:
        margin, flipped = Margin()(clean, perturbed)
        return np.where(flipped, 1 - np.abs(changes).max(axis=(1, 2)) / 256, margin), flipped


@dataclass(frozen=True)
class Tradeoff:
    """Two objectives: the margin, and minus the visibility, which is the L2 norm of the changes scaled to 0..1."""

    needs_probabilities = True
    names = ("margin", "minus visibility")

    def __call__(self, clean: Floats, perturbed: Floats, *, changes: Ints) -> tuple[Floats, Bools]:
        margin, flipped = Margin()(clean, perturbed)
        visibility = np.sqrt(((changes / 255) ** 2).sum(axis=(1, 2)))
        return np.column_stack([margin, -visibility]), flipped


class _Distance:
    """A distance between the two distributions. No value guarantees a flip, so the whole budget is spent."""

    order: float
    needs_probabilities = True

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        return np.linalg.norm(perturbed - clean, self.order, axis=1), np.zeros(len(perturbed), bool)


class L1(_Distance):
    """The L1 distance between the clean and the perturbed probabilities."""

    order = 1


class L2(_Distance):
    """The L2 distance between the clean and the perturbed probabilities."""

    order = 2


class LInfinity(_Distance):
    """The L-infinity distance between the clean and the perturbed probabilities."""

    order = np.inf
