"""Which units a folder should hold, and which it does."""

from functools import partial

import numpy as np

from ..arrays import Ints
from ..games.choosing import choose_games
from .folder import RunFolder
from .manifest import Place


def chosen_attempts(folder: RunFolder, policy: int) -> list[int]:
    """For each episode, the attempt that is its game, as far as the games that are stored can tell."""
    manifest = folder.manifest
    if not manifest.clean_games:
        return [0] * manifest.episodes
    return choose_games(partial(_fingerprint, folder, policy), manifest.episodes, manifest.dealt_together)


def _fingerprint(folder: RunFolder, policy: int, episode: int, attempt: int) -> Ints | None:
    name = folder.clean_name(policy, episode, attempt)
    return folder.read(name, ["fingerprint"]).tables["fingerprint"]["window"] if folder.has(name) else None


class Inventory:
    """A snapshot, as a driver may be adding more. A unit counts only beside the very game that it was made on.

    Attributes:
        clean: the names of the clean games that are stored, by policy and episode.
        units: the names of the finished units.
        missing_games: how many clean games are still to play.
        missing: the same, with all other units.
    """

    def __init__(self, folder: RunFolder) -> None:
        manifest = folder.manifest
        attempts = [chosen_attempts(folder, p) for p in range(len(manifest.policies))]
        games = list(np.ndindex(len(attempts), manifest.episodes)) if manifest.clean_games else []
        names = {(p, episode): folder.clean_name(p, episode, attempts[p][episode]) for p, episode in games}
        self.clean = {game: name for game, name in names.items() if folder.has(name)}
        self.missing_games = self.missing = len(games) - len(self.clean)
        further = [*manifest.attachments, *(name for p in range(len(attempts)) for name in folder.training_names(p))]
        self.missing += sum(not folder.has(name) for name in further)
        self.units: dict[Place, str] = {}
        for place in map(Place._make, np.ndindex(len(attempts), manifest.episodes, len(manifest.contestants))):
            player = manifest.games_of(place.policy)
            name = folder.unit_name(place, attempts[player][place.episode])
            if folder.has(name) and (not manifest.clean_games or (player, place.episode) in self.clean):
                self.units[place] = name
            else:
                self.missing += 1
