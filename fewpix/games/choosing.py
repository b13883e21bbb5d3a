"""Chooses each episode's game: the first attempt that does not mostly repeat an earlier episode's game."""

import heapq
from collections.abc import Callable

from ..arrays import Ints
from .fingerprints import mostly_repeats
from .starts import ATTEMPTS


def choose_games(fingerprint: Callable[[int, int], Ints | None], episodes: int, dealt_together: int = 0) -> list[int]:
    """Each episode's attempt. The last attempt is taken whatever it repeats.

    An episode depends only on those before it. While one of those is unplayed, the choice is provisional.

    Args:
        fingerprint: of an episode's attempt, or None if that has not been played. The choice then stops at it.
        dealt_together: this many of the first episodes follow the rule of run format 1, which judged all first
            attempts before any second one. A run that began under that rule keeps its games.
    """

    def turn(episode: int, attempt: int) -> tuple[int, int, int]:
        round_ = attempt if episode < dealt_together else ATTEMPTS
        return round_, episode, attempt

    waiting = [turn(episode, 0) for episode in range(episodes)]
    chosen = [0] * episodes
    accepted: list[Ints] = []
    while waiting:
        _, episode, attempt = heapq.heappop(waiting)
        chosen[episode], own = attempt, fingerprint(episode, attempt)
        if own is None:
            continue
        if attempt + 1 < ATTEMPTS and mostly_repeats(own, accepted):
            heapq.heappush(waiting, turn(episode, attempt + 1))
        else:
            accepted.append(own)
    return chosen
