"""Random play, which a policy that was loaded rightly should beat."""

from collections.abc import Iterable

import numpy as np

from ..seeding import generator
from .base import Environment, Start
from .game import Game

RANDOM_GAMES = 3


def random_score(environment: Environment, start: Start, max_steps: int) -> float:
    """What uniformly random actions score from this start."""
    game, rng = Game(environment, start), generator(start.seed, "random agent")
    with game.env:
        for _ in range(max_steps):
            if game.stopped:
                break
            game.step(int(rng.integers(len(environment.action_names))))
    return game.score


def no_better_than_random(scores: Iterable[float], random_scores: Iterable[float]) -> bool:
    """Whether a policy's mean score is within what random play reaches."""
    return bool(np.mean(list(scores)) <= max(random_scores))
