"""One step of a game, as an attacker meets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .arrays import Floats, Frames
from .errors import FewpixError
from .policy import Oracle, State


class Fork(Protocol):
    """A copy of the game, which is good until the next one is made. Its steps are counted as simulated.

    Attributes:
        stopped: the game has ended, and further steps do nothing.
    """

    score: float
    lives: int
    stopped: bool

    def step(self, action: int | None = None) -> None:
        """Take this action, or by default the policy's greedy one."""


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
    """

    step: int
    frame: Frames
    probabilities: Floats
    state: State | None = None
    fork: Callable[[], Fork] = _no_fork
    aims: frozenset[int] = frozenset()

    @classmethod
    def of(cls, oracle: Oracle, step: int = 0, state: State | None = None) -> "Moment":
        """For an oracle whose frame nobody has touched."""
        return cls(step, oracle.frame, oracle.clean, state)
