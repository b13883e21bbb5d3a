"""A training game, which a teacher may watch through its own preprocessing."""

from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np

from fewpix import Policy
from fewpix.plugin import Frames, Ints, Start

NOOPS = range(31, 61)  # experiments start after 1 to 30


class Environment(Protocol):
    """What training needs of `Atari`. Frames are stacks that gain one frame a step, except when a life is lost."""

    @property
    def action_names(self) -> tuple[str, ...]:
        """The name of each action."""

    def make(self, start: Start) -> gymnasium.Env[Frames, int]:
        """Make a game that is not yet reset. The start and the actions determine all that happens in it."""


@dataclass(frozen=True)
class Teacher:
    """A trained policy, and the game as that policy sees it."""

    policy: Policy
    environment: Environment

    def choose(self, frames: Frames, names: tuple[str, ...]) -> Ints:
        """Return, for each frame, the index in `names` of the teacher's most probable action."""
        columns = [self.environment.action_names.index(name) for name in names]
        return self.policy(frames)[:, columns].argmax(axis=1)


class TrainingGame:
    """A game in progress. It is deterministic, so its start and its actions are all that a checkpoint needs.

    Attributes:
        frame, teacher_frame: what the learner and the teacher see next. A teacher with other preprocessing sees a
            second emulator, which is given the same start and the same actions.
    """

    def __init__(self, environment: Environment, start: Start, teacher: Teacher | None) -> None:
        self.start = start
        self.guided = teacher is not None
        self.actions: list[int] = []
        self.score, self.over = 0.0, False
        self._env = environment.make(start)
        self.frame, info = self._env.reset(seed=start.seed)
        self.teacher_frame = self.frame
        self._lives = info.get("lives", 0)
        self._twin = None
        if teacher is not None and teacher.environment != environment:
            self._twin = teacher.environment.make(start)
            self._twin_actions = [teacher.environment.action_names.index(name) for name in environment.action_names]
            self.teacher_frame, _ = self._twin.reset(seed=start.seed)

    def step(self, action: int) -> tuple[float, bool]:
        """Take an action. Returns the reward's sign, and whether the game or a life has ended."""
        self.actions.append(action)
        self.frame, reward, over, cut_off, info = self._env.step(action)
        self.teacher_frame = self.frame if self._twin is None else self._twin.step(self._twin_actions[action])[0]
        self.score += float(reward)
        self.over = over or cut_off
        lives, self._lives = self._lives, info.get("lives", 0)
        return float(np.sign(float(reward))), self.over or self._lives < lives

    def state_dict(self) -> dict[str, Any]:
        """Return the start and the actions so far, from which `restore` replays the game."""
        return {"seed": self.start.seed, "noops": self.start.noops, "guided": self.guided, "actions": self.actions}

    @classmethod
    def restore(cls, state: dict[str, Any], environment: Environment, teacher: Teacher | None) -> "TrainingGame":
        """Play a game again up to where it was."""
        game = cls(environment, Start(seed=state["seed"], noops=state["noops"]), teacher if state["guided"] else None)
        for action in state["actions"]:
            game.step(action)
        return game


def draw_start(rng: np.random.Generator) -> Start:
    """Draw a start state with more no-ops than any experiment uses."""
    return Start(seed=int(rng.integers(2**31)), noops=int(rng.choice(NOOPS)))
