"""Warm starts: candidates to try first, drawn from the episode's earlier searches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, Frames, Ints, safe_log, softmax
from .errors import check_number
from .objectives import evaluate
from .problem import Evaluations, Problem

HISTORY = 256  # searches remembered, which keeps memory flat over a long game


@dataclass(frozen=True, kw_only=True, eq=False)
class PastSearch:
    """An earlier frame `[C, H, W]` with its probabilities `[A]`, and the best candidate `[n, 3]` found for it.

    `evaluations` are its scored queries, failures too, from the first until they fill 128 KiB. The last 256 searches
    are remembered, so those take at most 32 MiB.
    """

    step: int
    frame: Frames
    clean: Floats
    candidate: Ints
    value: float
    success: bool
    evaluations: Evaluations | None = None

    @cached_property
    def thumbnail(self) -> NDArray[np.int16]:
        """The frame, shrunk and flattened, for comparing frames."""
        return _thumbnail(self.frame)

    @cached_property
    def rows(self) -> dict[bytes, int]:
        """For the bytes of each candidate that was queried, its row in `evaluations`."""
        queried: Iterable[Ints] = [] if self.evaluations is None else self.evaluations.candidates
        return {candidate.tobytes(): row for row, candidate in enumerate(queried)}


class Initializer(Protocol):
    """A callable that proposes the candidates with which a search starts."""

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        """Up to `count` candidates `[k, n, 3]`, most promising first. `history` is oldest first."""


@dataclass(frozen=True)
class NoStarts:
    """No starts: the optimizer begins in its own way."""

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        return []


@dataclass(frozen=True)
class Previous:
    """The paper's warm start: the best candidate of the previously attacked frame."""

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        return [history[-1].candidate] if history else []


@dataclass(frozen=True)
class Archive:
    """Starts from earlier successful candidates: first those against the same clean action, newest first."""

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        action = problem.clean.argmax()
        return _distinct(sorted(reversed(_winners(history)), key=lambda past: past.clean.argmax() != action), count)


@dataclass(frozen=True)
class Similar:
    """Starts from the successful candidates of the earlier frames that look most like this one."""

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        winners = _winners(history)
        if not winners:
            return []
        distances = np.abs(np.stack([past.thumbnail for past in winners]) - _thumbnail(problem.frame)).sum(axis=1)
        return _distinct((winners[i] for i in np.argsort(distances, kind="stable")), count)


@dataclass(frozen=True)
class Reliable:
    """Starts from the earlier winners that most reliably did what is wanted now, such as the action a trigger aims at.

    Each earlier query of a winner shifted the log-probabilities. The winner's score is the share of those shifts
    that would meet the objective on this frame, after `doubt` imagined failures. Ties go to the best mean value.
    """

    doubt: float = 2.0

    def __post_init__(self) -> None:
        check_number("doubt", self.doubt, 0, 10_000)

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        winners = _distinct(reversed(_winners(history)), len(history))
        numbers = {winner.tobytes(): number for number, winner in enumerate(winners)}
        tried, before, after = [], [], []
        for past in history:
            if past.evaluations is not None:
                for key in sorted(past.rows.keys() & numbers.keys()):
                    tried.append(numbers[key])
                    before.append(past.clean)
                    after.append(past.evaluations.probabilities[past.rows[key]])
        if not tried:
            return winners[:count]
        shifted = softmax(safe_log(problem.clean) + safe_log(np.array(after)) - safe_log(np.array(before)))
        values, success = evaluate(problem.objective, problem.clean, shifted)
        tries, wins, total = (np.bincount(tried, weights, len(winners)) for weights in (None, success, values))
        mean = np.where(tries > 0, total / np.maximum(tries, 1), -np.inf)
        return [winners[i] for i in np.lexsort((-mean, -wins / np.maximum(tries + self.doubt, 1)))[:count]]


@dataclass(frozen=True)
class SensitivityMap:
    """Samples from a map of where earlier winners' pixels lay, each blurred by `spread` positions."""

    spread: float = 1.0

    def __post_init__(self) -> None:
        check_number("spread", self.spread, 0, 10_000)

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        if not history:
            return []
        pixels = np.concatenate([past.candidate for past in _winners(history)])
        drawn = problem.rng.choice(pixels, (count, problem.space.pixels))
        return problem.space.round(drawn + problem.rng.normal(0, (self.spread, self.spread, 0), drawn.shape))


@dataclass(frozen=True)
class Motion:
    """Pixels near where the stacked frames differ, with the value farthest from the clean one."""

    spread: float = 1.5

    def __post_init__(self) -> None:
        check_number("spread", self.spread, 0, 10_000)

    def __call__(self, problem: Problem, history: Sequence[PastSearch], count: int) -> ArrayLike:
        space, rng = problem.space, problem.rng
        motion = np.ptp(problem.frame.reshape(-1, 3 if space.colour else 1, *space.shape[1:]), axis=0).max(axis=0)
        motion = (motion * space.allowed).astype(np.float64)
        if not motion.any():
            return []
        drawn = rng.choice(motion.size, (count, space.pixels), p=motion.ravel() / motion.sum())
        points = np.stack([*np.unravel_index(drawn, motion.shape), np.zeros_like(drawn)], axis=-1)
        starts = space.round(points + rng.normal(0, self.spread, points.shape))
        starts[..., 2] = space.extremes[space.contrast(problem.frame)[starts[..., 0], starts[..., 1]].argmax(axis=-1)]
        return starts


def _winners(history: Sequence[PastSearch]) -> list[PastSearch]:
    """The searches that succeeded or, while none has, all of them: their best is all that there is to go on."""
    return [past for past in history if past.success] or list(history)


def _distinct(searches: Iterable[PastSearch], count: int) -> list[Ints]:
    return list({past.candidate.tobytes(): past.candidate for past in searches}.values())[:count]


def _thumbnail(frame: Frames) -> NDArray[np.int16]:
    return np.concatenate(
        [cv2.resize(image, (21, 21), interpolation=cv2.INTER_AREA) for image in frame], None, dtype=np.int16
    )
