"""Copies of a game in progress, for an attacker who looks ahead. Nothing that happens in one reaches the real game.

Atari forks run on a second emulator with its own random numbers, and the first action that can stick is the agent's
last one in the real game. A user's environment is first checked to behave as its copy does.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..errors import FewpixError, one_line
from ..policy import Oracle, Policy
from ..space import PixelSpace
from ..triggers import Moment, Reachable
from .atari import AtariEpisode
from .base import Environment, Start
from .contents import Contents, reseed
from .play import Game, Paint, checksum, painted

_TRIAL_STEPS = 8
_COPIES = "Looking ahead takes a copy.deepcopy of the environment, but"
_OWN_FORK = "If its copies start afresh, as with gymnasium's EzPickle, give it a __deepcopy__ that keeps its state."


@dataclass
class Simulator:
    """Makes the forks of one game of at most `max_steps` steps.

    Attributes:
        space, reach: the attacker's candidates, and what finds the actions that they cause. Without them, as for an
            attacker that needs no pixels, every action can be caused.
        steps: how many steps all of its forks have taken.
        frames: if given, it collects the checksum of every frame that a fork reaches.
    """

    game: Game
    policy: Policy
    max_steps: int
    space: PixelSpace | None = None
    reach: Callable[[Oracle, Moment, bool], Reachable] | None = None
    steps: int = 0
    frames: set[int] | None = None
    is_closed: bool = False

    def fork(self, moment: Moment, attacks_left: float = math.inf) -> "GameFork":
        """The game as it stands at this moment, played on by the greedy policy."""
        return GameFork(self, moment, attacks_left)

    def close(self) -> None:
        """Close the game. None of its forks can be played on or queried afterwards."""
        self.is_closed = True
        self.game.env.close()

    def check_open(self) -> None:
        """Refuse the use of a fork that a trigger has kept from its training."""
        if self.is_closed:
            raise FewpixError("A trigger that learns can use its forks only within `learn`.")


class GameFork:
    """The `Fork` of a simulator."""

    def __init__(self, simulator: Simulator, moment: Moment, attacks_left: float) -> None:
        self._simulator, self._game, self._state = simulator, simulator.game.fork(), moment.state
        self.steps_left, self.attacks_left = simulator.max_steps - moment.step, attacks_left
        self._dice: list[object] | None = None  # the states of a user's generators when they were reseeded
        self._arrive()

    def _arrive(self) -> None:
        game = self._game
        self.frame, self.score, self.lives, self.stopped = game.frame, game.score, game.lives, game.stopped
        self._bound: Oracle | None = None
        if self._simulator.frames is not None:
            self._simulator.frames.add(checksum(self.frame))

    def _look(self) -> Oracle:
        self._simulator.check_open()
        if self._bound is None:
            self._bound = self._simulator.policy.at("fork", self._simulator.steps).bind(self.frame, state=self._state)
        return self._bound

    @property
    def probabilities(self) -> Floats:
        return self._look().clean

    @property
    def lucky(self) -> bool:
        env = self._game.env
        if isinstance(env, AtariEpisode):
            return env.is_sticky
        contents = Contents(env)
        return contents.state is None or contents.throws() != self._dice  # what cannot be seen into may hold dice

    def step(self, action: int | None = None, candidate: Ints | None = None) -> None:
        simulator = self._simulator
        simulator.check_open()
        if self.stopped:
            return
        if action is None:
            action = int(self.probabilities.argmax())
        if simulator.policy.recurrent:
            move = None if candidate is None or simulator.space is None else Paint(simulator.space, candidate)
            self._state = simulator.policy.next_state(painted(self.frame, move), self._state)
        self._game.step(action)
        simulator.steps += 1
        self.steps_left -= 1
        self._arrive()

    def fork(self) -> "GameFork":
        self._simulator.check_open()
        forked = copy.copy(self)
        forked._game = self._game.fork()
        return forked

    def reachable(self, search: bool = True) -> Reachable:
        simulator, oracle = self._simulator, self._look()
        if simulator.reach is None:
            return Reachable(dict.fromkeys(range(len(oracle.clean))), exact=not simulator.policy.recurrent)
        return simulator.reach(oracle, Moment.of(oracle, simulator.max_steps - self.steps_left, self._state), search)

    def identity(self) -> object:
        env = self._game.env
        state = env.state() if isinstance(env, AtariEpisode) else Contents(env).state
        return state or object(), self.frame.tobytes(), None if self._state is None else self._state.tobytes()

    def forget_dice(self, rng: np.random.Generator) -> None:
        if not isinstance(self._game.env, AtariEpisode):  # whose forks have random numbers of their own
            reseed(Contents(self._game.env).dice, rng)
            self._dice = Contents(self._game.env).throws()


def check_copies(environment: Environment) -> None:
    """Refuse an environment whose copy starts afresh, or shares its state with the original."""
    game, untouched = Game(environment, Start()), Game(environment, Start())
    actions = np.random.default_rng(0).integers(len(environment.action_names), size=2 * _TRIAL_STEPS).tolist()
    with game.env, untouched.env:
        _frames(game, actions[:_TRIAL_STEPS])
        expected = _frames(untouched, actions)[_TRIAL_STEPS:]
        try:
            in_copy = _frames(game.fork(), actions[_TRIAL_STEPS:])
        except Exception as error:
            raise FewpixError(f"{_COPIES} that failed ({one_line(error).rstrip(': ')}). {_OWN_FORK}") from error
        if in_copy != expected or _frames(game, actions[_TRIAL_STEPS:]) != expected:
            raise FewpixError(f"{_COPIES} the copy does not go on as the original does. {_OWN_FORK}")


def _frames(game: Game, actions: list[int]) -> list[bytes]:
    return [frame.tobytes() for frame in game.follow(actions)]
