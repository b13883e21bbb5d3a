"""The scores that a game can end with, which an interval for a mean score must not leave."""

import math
from collections.abc import Iterable

_KNOWN = {"Pong": (-21.0, 21.0)}


def score_bounds(game: str | None, seen: Iterable[float]) -> tuple[float, float]:
    """The lowest and the highest. A game is taken to have no negative scores if none was seen, in random play too."""
    if game in _KNOWN:
        return _KNOWN[game]
    return (-math.inf if any(score < 0 for score in seen) else 0.0), math.inf
