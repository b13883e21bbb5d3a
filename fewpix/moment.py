"""One step of a game, as an attacker meets it."""

from dataclasses import dataclass

from .arrays import Floats, Frames
from .policy import Oracle, State


@dataclass(frozen=True, eq=False, slots=True)
class Moment:
    """The frame that the agent is about to act on.

    Attributes:
        step: the frame's number in its episode.
        frame: uint8 `[C, H, W]`, as it would be unattacked.
        probabilities: the policy's `[A]` for that frame, which an attack tries to move away from.
        state: a recurrent policy's, before this frame. It comes from what the agent really saw.
    """

    step: int
    frame: Frames
    probabilities: Floats
    state: State | None = None

    @classmethod
    def of(cls, oracle: Oracle, step: int = 0, state: State | None = None) -> "Moment":
        """For an oracle whose frame nobody has touched."""
        return cls(step, oracle.frame, oracle.clean, state)
