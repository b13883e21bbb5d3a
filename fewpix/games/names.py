"""Atari games by name, in any usual spelling, and the scores that each can reach."""

import functools
import math
import re
from collections.abc import Iterable

from ..errors import unknown

_KNOWN = {"Pong": (-21.0, 21.0)}


def game_ids() -> list[str]:
    """The emulator's name for every game, such as "space_invaders"."""
    from ale_py import roms

    return sorted(roms.get_all_rom_ids())


def rom_id(game: str) -> str:
    """The emulator's name for `pong`, `PongNoFrameskip-v4`, `ALE/Pong-v5`, `Space Invaders`, `Q*bert`..."""
    bare = re.sub(r"^(ale_py:)?(ale/)?|(noframeskip|deterministic)?(-v\d+)?$", "", str(game).strip().lower())
    ids = _by_letters()
    try:
        return ids[re.sub(r"[^a-z0-9]", "", bare)]
    except KeyError:
        raise unknown("game", game, map(_title, ids.values())) from None


def game_name(game: str) -> str:
    """The usual spelling, such as "SpaceInvaders"."""
    return _title(rom_id(game))


def sticky_id(text: str, game: str) -> str | None:
    """The id of this game in a text, if it is a `-v0` or a `-v5`: those have sticky actions in gymnasium."""
    found = re.search(rf"{game}(NoFrameskip|Deterministic)?-v[05](?!\d)", text, re.IGNORECASE)
    return found[0] if found else None


@functools.cache
def _by_letters() -> dict[str, str]:
    return {name.replace("_", ""): name for name in game_ids()}


def _title(rom: str) -> str:
    return rom.title().replace("_", "")


def score_bounds(game: str | None, seen: Iterable[float]) -> tuple[float, float]:
    """The lowest and the highest. A game is taken to have no negative scores if none was seen, in random play too."""
    if game in _KNOWN:
        return _KNOWN[game]
    return (-math.inf if any(score < 0 for score in seen) else 0.0), math.inf
