"""What play needs from an environment."""

from dataclasses import dataclass
from typing import Protocol

import gymnasium

from ..arrays import Frames

Episode = gymnasium.Env[Frames, int]


@dataclass(frozen=True)
class Start:
    """Everything that tells one episode from another.

    Attributes:
        seed: for the environment's generator.
        noops: idle emulator frames before the game (Atari only).
        prefix: actions taken before the agent takes over.
    """

    seed: int = 0
    noops: int = 0
    prefix: tuple[int, ...] = ()


class Environment(Protocol):
    """Makes seeded episodes and names their actions."""

    @property
    def action_names(self) -> tuple[str, ...]:
        """One name per action."""

    @property
    def openings(self) -> int | None:
        """How many different games no-op starts can give; None if the seed makes them differ."""

    def make(self, start: Start) -> Episode:
        """An environment, not yet reset, whose observations are uint8 `[C, H, W]`.

        A step that pushes more than one frame onto the stack says how many in `info["pushed"]`.
        Both `reset` and `step` may give `info["lives"]`.
        """
