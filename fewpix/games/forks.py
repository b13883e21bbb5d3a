"""Copies of a game in progress, for an attacker who looks ahead. Nothing that happens in one reaches the real game."""

import numpy as np

from ..errors import FewpixError, one_line
from ..policy import Policy, State
from .base import Environment, Start
from .play import Game, Player

_TRIAL_STEPS = 8


class Simulator:
    """Makes the forks of one game.

    Attributes:
        steps: how many steps all of its forks have taken.
        latest: the one fork that may still be played.
    """

    def __init__(self, game: Game, policy: Policy) -> None:
        self._game, self._policy = game, policy
        self.steps = 0
        self.latest: GameFork | None = None

    def fork(self, state: State | None) -> "GameFork":
        """The game as it stands, played on by the greedy policy from this state."""
        agent = Player(self._policy.at("fork", self.steps))
        agent.state = state
        self.latest = GameFork(self, self._game.fork(), agent)
        return self.latest


class GameFork:
    """A copy of a game that the greedy policy plays on. It can be played until its simulator makes the next one."""

    def __init__(self, simulator: Simulator, game: Game, agent: Player) -> None:
        self._simulator, self._game, self._agent = simulator, game, agent
        self.score, self.lives, self.stopped = game.score, game.lives, game.stopped

    def step(self, action: int | None = None) -> None:
        game = self._game
        if self._simulator.latest is not self:
            raise FewpixError("A fork of the game ends when the next one is made.")
        if game.stopped:
            return
        if action is None:
            action = self._agent.act(self._agent.look(game.frame).clean)
        self._agent.remember(game.frame, None)
        game.step(action)
        self._simulator.steps += 1
        self.score, self.lives, self.stopped = game.score, game.lives, game.stopped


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
            raise FewpixError(f"Looking ahead copies the environment, which failed: {one_line(error)}") from error
        if in_copy != expected or _frames(game, actions[_TRIAL_STEPS:]) != expected:
            raise FewpixError(
                "Looking ahead copies the environment, but a copy.deepcopy of it does not go on as the original does."
            )


def _frames(game: Game, actions: list[int]) -> list[bytes]:
    return [frame.tobytes() for frame in game.follow(actions)]
