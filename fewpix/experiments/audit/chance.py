"""Whether a game involves chance, so that the lowest of several scores would be partly luck.

Chance comes from sticky actions, sampling, a random policy or defence, or an environment whose games depend on its
seed. In a user's environment, the actions of every game are repeated with other seeds, which also finds chance that
only good play meets. If choosing on the other games does less harm than every single attack, the weakest attack counts.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...games.atari import Atari
from ...games.base import Environment, Start
from ...games.play import Game
from ...seeding import generator
from ..agents import Agent
from .settings import Audit

_TRIAL_STEPS = 200
_SEEDS = 4


def involves_chance(settings: Audit, agent: Agent) -> bool:
    """Whether the agent or its defence is random, or the game is wherever random play gets."""
    environment = agent.environment
    if settings.sample or agent.policy.answers_vary:
        return True
    actions = generator(0, "chance").integers(len(environment.action_names), size=_TRIAL_STEPS).tolist()
    return meets_chance(environment, Start(), actions)


def meets_chance(environment: Environment, start: Start, actions: Sequence[int]) -> bool:
    """Whether these actions from this start give other frames or rewards with another seed."""
    if isinstance(environment, Atari):
        return environment.preprocessing.sticky > 0

    def history(seed: int) -> list[tuple[int, float]]:
        game = Game(environment, replace(start, seed=seed))
        with game.env:
            steps = [(hash(frame.tobytes()), game.score) for frame in game.follow(actions)]
        return steps

    first = history(start.seed)
    return any(history(start.seed + more) != first for more in range(1, _SEEDS))
