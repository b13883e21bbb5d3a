"""When to attack. A threshold is a number, "mean" (of clean play), or a share of clean frames such as "10%"."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from .arrays import Bools, Floats, Frames, Ints, safe_log
from .errors import FewpixError, check_number

if TYPE_CHECKING:  # `--help` imports this module, and must not load numba
    from .policy import Oracle, State

__all__ = ["Always", "LowEntropy", "PreferenceGap", "RandomTiming", "entropy"]

Threshold = float | str

_TIE = 1e-14  # equal probabilities in another order give entropies that differ by rounding


@dataclass(frozen=True, eq=False)
class Reachable:
    """The actions that an attacker can cause on one frame.

    Attributes:
        actions: for each, a candidate `[n, 3]` that causes it, or None if it takes no pixels.
        ties: other actions that some candidate misses by no more than rounding.
        exact: no candidate was left out, so no other action can be caused.
    """

    actions: dict[int, Ints | None]
    ties: frozenset[int] = frozenset()
    exact: bool = False


class Fork(Protocol):
    """A copy of the game. Its steps are counted as simulated, and its queries as the attacker's.

    Attributes:
        stopped: the game has ended, so further steps do nothing.
        steps_left: until the run's cap.
        attacks_left: the frames that could still be attacked when the real game was forked.
        lucky: it has drawn random numbers since `forget_dice`.
    """

    frame: Frames
    score: float
    lives: int
    stopped: bool
    steps_left: int
    attacks_left: float

    @property
    def probabilities(self) -> Floats:
        """The policy's `[A]` for the frame."""

    @property
    def lucky(self) -> bool: ...

    def step(self, action: int | None = None, candidate: Ints | None = None) -> None:
        """Take this action, or by default the policy's greedy one. A recurrent policy remembers the `candidate`."""

    def fork(self) -> "Fork":
        """Return a copy of this copy."""

    def reachable(self, search: bool = True) -> Reachable:
        """Return the actions that pixels can cause now. Without `search`, the run's optimizer is not asked."""

    def identity(self) -> object:
        """Return a value that two forks share only if their games, frames and policies' memories are all the same."""

    def forget_dice(self, rng: np.random.Generator) -> None:
        """Reseed a user's environment, whose copy would otherwise foretell the real game's random numbers."""


def _no_fork() -> Fork:
    raise FewpixError("Only a trigger can fork the game, and only in `attack`.")


@dataclass(frozen=True, eq=False, slots=True)
class Moment:
    """The frame that the agent is about to act on.

    Attributes:
        step: the frame's number in its episode.
        frame: uint8 `[C, H, W]`, as it would be unattacked.
        probabilities: the policy's `[A]` for that frame, which an attack tries to move away from.
        state: a recurrent policy's, before this frame. It comes from what the agent really saw.
        fork: makes a copy of the game as it stands.
        aims: the actions of which the trigger wants one taken. If there are any, they take the objective's place.
        hints: candidates that the trigger expects to cause those actions. They are a search's first starts.
    """

    step: int
    frame: Frames
    probabilities: Floats
    state: "State | None" = None
    fork: Callable[[], Fork] = _no_fork
    aims: frozenset[int] = frozenset()
    hints: tuple[Ints, ...] = ()

    @classmethod
    def of(cls, oracle: "Oracle", step: int = 0, state: "State | None" = None) -> "Moment":
        """The moment of an oracle's frame, when no earlier attack has changed that frame."""
        return cls(step, oracle.frame, oracle.clean, state)


class Trigger(Protocol):
    """A callable that decides, from a frame's action probabilities, whether to attack it.

    If it has a method `calibrate(clean, rng)`, that is called first with the clean game's probabilities `[T, A]`.
    In `attack`, a method `name_actions(names)` is called too, and it may name `moment` as a keyword-only parameter,
    to fork the game, or `frame`, only to read it. If it sets `names_actions`, it returns the set of actions to aim at,
    which may be empty, or a dict from each to a candidate to try first. A method `learn(games, rng)` gets a `Fork` of
    each training game, once. Such a trigger cannot fork the games that it then plays.
    """

    def __call__(self, probabilities: Floats) -> bool:
        """Whether to attack the frame with these probabilities `[A]`."""


def yes_or_no(given: object) -> bool:
    """A trigger's return value as a bool. Anything but one truth value is refused."""
    answer = np.asarray(given)
    if answer.size != 1 or answer.dtype.kind not in "biuf":
        given = f"{answer.size} values" if answer.size != 1 else repr(answer.item())
        raise FewpixError(f"A trigger must return True or False, not {given}.")
    return bool(answer)


def entropy(probabilities: Floats) -> Floats:
    """Eq. 8: Shannon entropy along the last axis, normalised to 0..1.

    Example:
        >>> fewpix.triggers.entropy(np.array([[0.5, 0.5], [0.9, 0.1]])).round(2).tolist()
        [1.0, 0.47]
    """
    return -(probabilities * safe_log(probabilities)).sum(axis=-1) / np.log(probabilities.shape[-1])


def parse_threshold(threshold: object) -> Threshold:
    """The threshold in its one spelling: a float in 0..1, "mean" or "10%"."""
    text = str(threshold).strip().lower()
    if text == "mean":
        return text
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise FewpixError(
            f"A threshold is a number from 0 to 1, mean, or a share such as 10%, not '{threshold}'."
        ) from None
    check_number("threshold", number, 0, 100 if text.endswith("%") else 1)
    return f"{number:g}%" if text.endswith("%") else number


@dataclass
class Thresholded:
    """Attacks when a measure of the probabilities, times `sign`, is below the threshold times `sign`.

    Many frames can tie with a calibrated level. Some of those are then attacked, chosen at random: as many as the
    share still lacks, or half for the mean.
    """

    threshold: Threshold = "mean"
    level: float = field(init=False, repr=False, default=np.nan)
    sign = 1

    @property
    def needs_probabilities(self) -> bool:
        return True

    def __post_init__(self) -> None:
        self.threshold = parse_threshold(self.threshold)
        if not isinstance(self.threshold, str):
            self.level = self.threshold
        self._ties, self._ties_attacked = 0, 0
        self._dealt: list[bool] = []

    @property
    def _share(self) -> float | None:
        text = str(self.threshold)
        return float(text[:-1]) / 100 if text.endswith("%") else None

    @property
    def revision(self) -> int:
        """In revision 1 no tie was attacked, so a share could come out as nothing."""
        return 1 if self._share in (None, 0, 1) else 2

    def measure(self, probabilities: Floats) -> Floats:
        return entropy(probabilities)

    def calibrate(self, clean: Floats, rng: np.random.Generator) -> None:
        measured, share, self._rng = self.measure(clean), self._share, rng
        if self.threshold == "mean":
            self.level = float(measured.mean())
        elif share is None:
            return
        elif share in (0, 1):
            self.level = self.sign * (np.inf if share else -np.inf)
        else:
            self.level = self.sign * float(np.quantile(self.sign * measured, share))
        if (ties := np.count_nonzero(abs(measured - self.level) <= _TIE)) > 1:
            self._ties = int(ties)
            lacking = ties / 2 if share is None else share * len(measured) - np.count_nonzero(self._beyond(measured))
            self._ties_attacked = int(np.clip(round(lacking), 0, ties))

    def _beyond(self, measured: Floats) -> Bools:
        return self.sign * measured < self.sign * self.level - (_TIE if self._ties else 0)

    def __call__(self, probabilities: Floats) -> bool:
        measured = self.measure(probabilities)
        if not self._ties or abs(measured - self.level) > _TIE:
            return bool(self._beyond(measured))
        if not self._dealt:  # a shuffled deck, so that the clean game gets its share exactly
            self._dealt = (self._rng.permutation(self._ties) < self._ties_attacked).tolist()
        return self._dealt.pop()


class LowEntropy(Thresholded):
    """Eq. 9: attack when the normalised entropy is below the threshold."""


class PreferenceGap(Thresholded):
    """Lin et al.'s timing: attack when the largest probability exceeds the smallest by more than the threshold."""

    sign = -1

    def measure(self, probabilities: Floats) -> Floats:
        return np.ptp(probabilities, axis=-1)


class RandomTiming(Thresholded):
    """The control: attack at random, as often as the entropy trigger with this threshold fires in clean play."""

    @property
    def needs_probabilities(self) -> bool:
        """Whether the rate comes from clean play's probabilities. A share such as 10% is a rate already."""
        return self._share is None

    def calibrate(self, clean: Floats, rng: np.random.Generator) -> None:
        super().calibrate(clean, rng)
        self._rate = (np.count_nonzero(self._beyond(self.measure(clean))) + self._ties_attacked) / len(clean)

    def __call__(self, probabilities: Floats) -> bool:
        return bool(self._rng.random() < self._rate)


@dataclass(frozen=True)
class Always:
    """Attack every frame."""

    def __call__(self, probabilities: Floats) -> bool:
        return True
