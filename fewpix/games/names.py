"""Atari games by name, in any usual spelling, and the scores that each can reach."""

import functools
import math
import re
from collections.abc import Iterable

from ..errors import unknown


def rom_id(game: str) -> str:
    """The emulator's name for `pong`, `PongNoFrameskip-v4`, `ALE/Pong-v5`, `Space Invaders`, `Q*bert`..."""
    bare = re.sub(r"^(ale_py:)?(ale/)?|(noframeskip|deterministic)?(-v\d+)?$", "", str(game).strip().lower())
    letters = re.sub(r"[^a-z0-9]", "", bare)
    if letters not in _by_letters():
        raise unknown("game", game, map(_title, _by_letters().values()))
    return _by_letters()[letters]


def game_name(game: str) -> str:
    """Return the usual spelling of a game's name, such as "SpaceInvaders"."""
    return _title(rom_id(game))


def sticky_id(text: str, game: str) -> str | None:
    """The id of this game in a text, if it is a `-v0` or a `-v5`: those have sticky actions in gymnasium."""
    found = re.search(rf"{game}(NoFrameskip|Deterministic)?-v[05](?!\d)", text, re.IGNORECASE)
    return found[0] if found else None


@functools.cache
def _by_letters() -> dict[str, str]:
    from ale_py import roms

    return {name.replace("_", ""): name for name in sorted(roms.get_all_rom_ids())}


def _title(rom: str) -> str:
    return rom.title().replace("_", "")


def score_bounds(game: str | None, seen: Iterable[float]) -> tuple[float, float]:
    """Return a game's lowest and highest possible score. The lowest is taken to be 0 if no score seen is negative."""
    if game == "Pong":
        return -21.0, 21.0
    return (-math.inf if any(score < 0 for score in seen) else 0.0), math.inf
