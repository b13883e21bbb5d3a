"""An episode in progress."""

import copy
import math

from ..arrays import Frames
from ..errors import FewpixError
from .base import Environment, Start


class Game:
    """It begins after the start's prefix.

    Attributes:
        frame: what the environment shows now, uint8 `[C, H, W]`.
        pushed: how many frames the last step pushed onto that stack.
        score: the unclipped sum of all rewards, the prefix's included.
        over: the game has ended by its own rules.
        stopped: it has ended, or its environment has cut it off.
    """

    def __init__(self, environment: Environment, start: Start) -> None:
        self.env = environment.make(start)
        frame, info = self.env.reset(seed=start.seed)
        self.frame: Frames = frame
        self.lives: int = info.get("lives", 0)
        self.score, self.pushed, self.over, self.stopped = 0.0, 0, False, False
        for action in start.prefix:
            if not self.stopped:
                self.step(action)

    def fork(self) -> "Game":
        """A copy to play on. An environment may have a quicker `fork()` of its own than a deep copy."""
        forked = copy.copy(self)
        forked.env = self.env.fork() if hasattr(self.env, "fork") else copy.deepcopy(self.env)
        return forked

    def step(self, action: int) -> None:
        """Take an action."""
        self.frame, reward, over, cut_off, info = self.env.step(action)
        if not math.isfinite(reward):
            raise FewpixError(f"The environment gave a reward of {reward}, so the game has no score.")
        self.score, self.over, self.stopped = self.score + float(reward), bool(over), bool(over or cut_off)
        self.pushed, self.lives = info.get("pushed", 1), info.get("lives", 0)
