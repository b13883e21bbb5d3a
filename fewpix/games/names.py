"""Atari games by name, in any usual spelling, and the scores that each can reach."""

import functools
import math
import re
from collections.abc import Iterable

from ..errors import unknown

_LOSES_POINTS = ("Boxing", "DoubleDunk", "FishingDerby", "IceHockey", "Pitfall", "PrivateEye", "Surround", "Tennis")
NEVER_LOSES_POINTS = (
    *("Alien", "Amidar", "Assault", "Asterix", "Asteroids", "Atlantis", "BankHeist", "BattleZone", "BeamRider"),
    *("Breakout", "ChopperCommand", "DemonAttack", "Freeway", "Frostbite", "Gopher", "Gravitar", "Hero", "Kangaroo"),
    *("MontezumaRevenge", "MsPacman", "Phoenix", "Qbert", "Riverraid", "RoadRunner", "Seaquest", "SpaceInvaders"),
)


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


def has_sticky_id(text: str, game: str) -> bool:
    """Whether a text holds a `-v0` or `-v5` id of this game: those have sticky actions in gymnasium."""
    name = "[^a-z0-9]*".join(game.lower())
    return bool(re.search(rf"{name}(noframeskip|deterministic)?-v[05](?!\d)", text.lower()))


@functools.cache
def _by_letters() -> dict[str, str]:
    from ale_py import roms

    return {name.replace("_", ""): name for name in sorted(roms.get_all_rom_ids())}


def _title(rom: str) -> str:
    return rom.title().replace("_", "")


def score_bounds(game: str | None, seen: Iterable[float]) -> tuple[float, float]:
    """Return a game's lowest and highest possible score. The lowest is 0 unless it is known or seen to be less."""
    if game == "Pong":
        return -21.0, 21.0
    return (-math.inf if game in _LOSES_POINTS or any(score < 0 for score in seen) else 0.0), math.inf
