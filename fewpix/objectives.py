"""What an attack maximises. An objective sees probabilities only: never rewards, weights or the emulator."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .arrays import Bools, Floats, safe_log, softmax
from .errors import FewpixError, check_number, unknown

__all__ = ["L1", "L2", "Damage", "Discrepancy", "LInfinity", "LeastLikely", "Margin", "Objective", "Target"]


class Objective(Protocol):
    """Any callable of this form. If it has a method `name_actions(names)`, that is called first."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        """Values `[B]`, higher is better, and which are successes, for probabilities `[A]` and `[B, A]`."""


def evaluate(objective: Objective, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
    """The objective's answer, checked. `success` may be a single False for an objective that has no such point."""
    answer: object = objective(clean, perturbed)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise FewpixError(f"An objective must return (values, success), not {type(answer).__name__}.")
    values, success = np.array(answer[0], dtype=np.float64), np.array(answer[1])
    if success.ndim == 0 and not success:
        success = np.zeros(len(perturbed), bool)
    if values.shape != perturbed.shape[:1] or success.shape != values.shape or success.dtype.kind != "b":
        raise FewpixError(
            f"For {len(perturbed)} candidates an objective must return as many values and booleans, not "
            f"values of shape {list(values.shape)} and {success.dtype} of shape {list(success.shape)}."
        )
    if np.count_nonzero(np.isfinite(values)) < len(values):
        raise FewpixError(
            "The objective returned NaN or infinity. Probabilities can be exactly 0: guard logs and ratios."
        )
    return values, success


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


def best_other(scores: Floats, action: int | np.integer) -> Floats:
    """The highest of the scores `[B, A]` of all actions but one, `[B]`."""
    others = scores.copy()
    others[:, action] = -np.inf
    return np.maximum.reduce(others, axis=1)


def lead(perturbed: Floats, action: int | np.integer) -> tuple[Floats, Bools]:
    """How far an action is ahead of all others in log-probabilities, `[B]`, and where it is ahead at all."""
    values = safe_log(perturbed[:, action]) - safe_log(best_other(perturbed, action))
    return values, values > 0


@dataclass(frozen=True)
class Discrepancy:
    """Eq. 4: the best other action's probability minus the clean action's. Above 0, the action has changed."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        action = clean.argmax()
        values = best_other(perturbed, action) - perturbed[:, action]
        return values, values > 0


@dataclass(frozen=True)
class Margin:
    """The discrepancy in log-probabilities, which does not flatten out when the policy is confident."""

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        values = -lead(perturbed, clean.argmax())[0]
        return values, values > 0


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
        return lead(perturbed, clean.argmin())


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
        rating = safe_log(clean)
        span = max(rating.max() - rating.min(), 1e-12)
        regret = (rating.max() - rating) / span
        # Dividing by a span below 1 gives DQN's nearly flat softmax the same treatment as a confident policy.
        weights = softmax(safe_log(perturbed) * (self.sharpness / min(span, 1)))
        worst = regret >= self.enough
        success = (perturbed * worst).max(axis=1) > (perturbed * ~worst).max(axis=1)
        return (weights * regret).sum(axis=1), success


class _Distance:
    """A distance between the two distributions. No value guarantees a flip, so the whole budget is spent."""

    order: float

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
