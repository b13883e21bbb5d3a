"""Random play, whose score is the zero of every share of a return."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..seeding import generator
from .base import Environment, Start
from .play import Game

RANDOM_GAMES = 3  # from each episode's start, in a run that reports returns


def random_scores(environment: Environment, start: Start, max_steps: int, games: int = RANDOM_GAMES) -> list[float]:
    """Return the scores of so many games of uniformly random actions from this start, with its prefix."""
    rng, scores = generator(start.seed, "random agent"), []
    for game in _games(environment, start, games):
        with game.env:
            for _ in range(max_steps):
                if game.stopped:
                    break
                game.step(int(rng.integers(len(environment.action_names))))
        scores.append(game.score)
    return scores


def _games(environment: Environment, start: Start, count: int) -> Iterator[Game]:
    """Yield so many games from one start. Without sticky actions, the emulator plays a prefix once and is copied."""
    if count > 1 and start.prefix and environment.openings is not None:
        started = Game(environment, start)
        with started.env:
            yield from (started.fork() for _ in range(count))
    else:
        yield from (Game(environment, start) for _ in range(count))


def no_better_than_random(scores: Iterable[float], random: Iterable[float]) -> bool:
    """Whether a policy's mean score is within what random play reaches: its best of ten, however many were played."""
    return bool(np.mean(list(scores)) <= np.quantile(list(random), 0.9, method="higher"))
