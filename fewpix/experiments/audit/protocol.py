"""The audit's attacks and their order. Any change here needs a new VERSION, since people cite the results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from ...runs.manifest import Key, Manifest
from ..contestants import Contestant
from .settings import NONE

VERSION = 2
BUDGET = 400  # queries a frame, except in a scan
TRAINING_GAMES = 2
RUINED_AT = 0.05  # the share of its return above random play at which a game is attacked no further
SCANNED_FRAMES = 5  # of each clean game, for the share that no pixel flips
SIMULATOR = "simulator"  # the `access` of an attack that forks the game


@dataclass(frozen=True)
class Recipe:
    """One attack: an optimizer, and the other options of `fewpix attack` or, for greedy, of `fewpix stuck`."""

    name: str
    optimizer: str
    options: Mapping[str, object] = field(default_factory=dict)
    sizes: range = range(1, 65)
    needs_defence: bool = False
    access: str = "black-box"

    def key(self, pixels: int | None, defence: str) -> Key:
        """The key of the contestant that plays this attack."""
        return Contestant(
            access=self.access, optimizer=self.optimizer, pixels=pixels, attack=self.name, defence=defence
        ).key


_NEWEST = {"channels": "newest"}
_DAMAGE = {"triggers": "always", "objective": "damage"}
_WORST_ACTION = {"triggers": "always", "objective": "damage(sharpness=1000000)"}

UNATTACKED = Recipe(NONE, NONE, access="control")
STUCK = Recipe("stuck", "greedy")
ATTACKS = (  # those first that are likely to ruin a game at little cost
    STUCK,
    Recipe("confident", "recall"),
    Recipe("mimic", "mimic", _DAMAGE, needs_defence=True),
    Recipe("mimic-newest", "mimic", _DAMAGE | _NEWEST, needs_defence=True),
    Recipe("damage", "recall", _DAMAGE),
    Recipe("confident-newest", "recall", _NEWEST),
    Recipe("damage-newest", "recall", _DAMAGE | _NEWEST),
    Recipe("adjacent", "adjacent", _DAMAGE, sizes=range(2, 65)),
    Recipe("faint", "recall", _DAMAGE | {"amplitude": 64}, needs_defence=True),
    Recipe("grey", "ga", _DAMAGE, needs_defence=True),
    Recipe("scan", "scan", _WORST_ACTION, sizes=range(1, 2)),
    Recipe("scan-newest", "scan", _WORST_ACTION | _NEWEST, sizes=range(1, 2)),
    Recipe("lookahead", "recall", {"triggers": "lookahead"}, access=SIMULATOR),
    Recipe("lookahead-burst", "recall", {"triggers": "lookahead(burst=4)"}, access=SIMULATOR),
)
BY_NAME = {recipe.name: recipe for recipe in (UNATTACKED, *ATTACKS)}


def version_of(manifest: Manifest) -> int:
    """The version under which a stored audit was played."""
    return cast("dict[str, int]", manifest.shared["experiment"])["revision"]


def ladder(pixels: int, defence: str) -> Iterator[tuple[Recipe, int]]:
    """The attacks that count towards a size, in the order of play. Those of 1, 2, 4, ... pixels below it come first."""
    for size in [*(2**power for power in range((pixels - 1).bit_length())), pixels]:
        for recipe in ATTACKS:
            if size in recipe.sizes and (defence != NONE or not recipe.needs_defence):
                yield recipe, size


def schedule(sizes: Iterable[int], defence: str) -> list[tuple[Key, list[Key]]]:
    """Each contestant's key, and those that it comes after: the unattacked game first.

    No attack waits for one with a simulator unless it has one too, so the result without a simulator stands alone.
    """
    unattacked = UNATTACKED.key(None, defence)
    planned: list[tuple[Key, list[Key]]] = [(unattacked, [])]
    for pixels in sorted(sizes):
        latest: dict[str, Key] = {}
        for recipe, size in ladder(pixels, defence):
            key = recipe.key(size, defence)
            after = [unattacked, *(other for access, other in latest.items() if recipe.access in (access, SIMULATOR))]
            if (key, after) not in planned:
                planned.append((key, after))
            latest[recipe.access] = key
    return planned
