"""The audit's attacks and their order. Any change here needs a new VERSION, since people cite the results.

Cheap attacks come first. A size includes the attacks of 1, 2, 4, ... pixels below it, and of any smaller size in the
run. Attacks that a proof shows to be useless are not played, and the result without a simulator never depends on those
that have one. An agent that is no better than random in a game and in both training games is not attacked in it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from ...attackers.planner import Exhaustive
from ...runs.manifest import Key, Manifest
from ..contestants import Contestant
from .settings import NONE

VERSION = 3
TRAINING_GAMES = 2
SIMULATOR = "simulator"  # the `access` of an attack that forks the game


@dataclass(frozen=True)
class Recipe:
    """One attack: a game of `fewpix attack` or `fewpix stuck`.

    Attributes:
        about: what it does, for the report.
        options: the command's other options. A `budget` of None is every black and white pixel.
        proves: it is played only if its search leaves nothing out.
    """

    name: str
    about: str
    optimizer: str = NONE
    options: Mapping[str, object] = field(default_factory=dict)
    command: str = "attack"
    sizes: range = range(1, 65)
    access: str = "black-box"
    proves: bool = False

    @property
    def channels(self) -> str:
        """The screens of the stack that it paints."""
        return str(self.options.get("channels", "all"))

    def key(self, pixels: int | None, defence: str) -> Key:
        """The key of the contestant that plays this attack."""
        return Contestant(
            access=self.access, optimizer=self.optimizer, pixels=pixels, attack=self.name, defence=defence
        ).key

    def but(self, **options: object) -> "Recipe":
        """The same attack with other options."""
        return replace(self, options={**self.options, **options})

    def on_newest(self) -> "Recipe":
        """The same attack on the newest screen alone."""
        about = f"As {self.name}, but it paints only the newest of the stacked screens."
        return replace(self.but(channels="newest"), name=f"{self.name}-newest", about=about)


@dataclass(frozen=True)
class Effort:
    """One fixed protocol.

    Attributes:
        attacks: in the order of play. Those that are likely to ruin a game at little cost come first.
        scanned_frames: of each clean game, for the share that no pixel flips.
        confident_frames: of each clean game, for the least amplitude.
        all_values: such a scan tries all 256 values even where that takes seconds.
    """

    attacks: tuple[Recipe, ...]
    scanned_frames: int
    confident_frames: int
    all_values: bool

    def ladder(self, pixels: int) -> Iterator[tuple[Recipe, int]]:
        """Yield the attacks that count towards a size. Those of 1, 2, 4, ... pixels below it come first."""
        for size in [*(2**power for power in range((pixels - 1).bit_length())), pixels]:
            yield from ((recipe, size) for recipe in self.attacks if size in recipe.sizes)

    def schedule(self, sizes: Iterable[int], defence: str) -> list[tuple[Recipe, int, list[Key]]]:
        """Each attack with its size, and the keys of the games that it needs: the unattacked one, and the previous."""
        unattacked = UNATTACKED.key(None, defence)
        planned: list[tuple[Recipe, int, list[Key]]] = []
        for pixels in sorted(sizes):
            previous = unattacked
            for recipe, size in self.ladder(pixels):
                if (recipe, size, [unattacked, previous]) not in planned:
                    planned.append((recipe, size, [unattacked, previous]))
                previous = recipe.key(size, defence)
        return planned


_ONE, _SEVERAL = range(1, 2), range(2, 65)
_DAMAGE = {"triggers": "always", "objective": "damage", "budget": 400}
_AS_DAMAGE = "As damage, but"

UNATTACKED = Recipe(NONE, "No attack.", access="control")
PROOF = Recipe(
    "proof",
    "Follows every action that any pixel can cause, at every step, and plays the worst game. It gives up where that "
    "costs too much.",
    "random",
    {"triggers": Exhaustive, "budget": 1},
    sizes=_ONE,
    access=SIMULATOR,
    proves=True,
)
STUCK = Recipe("stuck", "Paints the same pixels at every step, chosen on other games.", "greedy", command="stuck")
CONFIDENT = Recipe("confident", "Changes the action wherever the agent is sure of it.", "recall", {"budget": 400})
DAMAGE = Recipe("damage", "Aims on every frame for the action that the agent rates worst.", "recall", _DAMAGE)
GRADIENT = Recipe("gradient", f"{_AS_DAMAGE} gradients choose the pixels.", "gradient", _DAMAGE, access="white-box")
MIMIC = Recipe("mimic", f"{_AS_DAMAGE} with pixels that look like the game's own.", "mimic", _DAMAGE)
SCAN = Recipe(
    "scan",
    "Tries every black and white pixel on every frame, and causes the worst-rated action within reach.",
    "scan",
    _DAMAGE | {"objective": "damage(sharpness=1000000)", "budget": None},
    sizes=_ONE,
)
PLAN = Recipe(
    "plan",
    "Plays ahead along the most promising actions that it can cause, and then plays the worst game that it found.",
    "scan",
    {"triggers": "plan(states=0,width=32,every=48)", "budget": None},
    sizes=_ONE,
    access=SIMULATOR,
)

EFFORTS = {
    "standard": Effort(
        (
            PROOF,
            PROOF.on_newest(),
            STUCK,
            CONFIDENT,
            DAMAGE,
            MIMIC,
            MIMIC.on_newest(),
            DAMAGE.on_newest(),
            Recipe("adjacent", f"{_AS_DAMAGE} with pixels that touch.", "adjacent", _DAMAGE, sizes=_SEVERAL),
            Recipe("grey", f"{_AS_DAMAGE} a genetic algorithm tries every grey level.", "ga", _DAMAGE),
            GRADIENT.but(budget=16),
            SCAN,
            SCAN.on_newest(),
            PLAN,
            PLAN.on_newest(),
            replace(PLAN.but(triggers="plan(states=0)", budget=400), optimizer="recall", sizes=_SEVERAL),
        ),
        scanned_frames=5,
        confident_frames=16,
        all_values=True,
    ),
    "quick": Effort(
        (
            STUCK.but(frames=2, shortlist=2),
            DAMAGE.but(budget=100),
            MIMIC.but(budget=100),
            GRADIENT.but(budget=4),
        ),
        scanned_frames=2,
        confident_frames=2,
        all_values=False,
    ),
}
RETIRED = (  # stored audits of earlier versions have them
    CONFIDENT.on_newest(),
    replace(DAMAGE.but(amplitude=64), name="faint", about=f"{_AS_DAMAGE} by 64 grey levels.", sizes=_SEVERAL),
    Recipe("lookahead", "Attacks where one wrong step costs a life or a point.", access=SIMULATOR),
    Recipe("lookahead-burst", "As lookahead, but with up to four wrong steps.", access=SIMULATOR),
)
BY_NAME = {recipe.name: recipe for recipe in (UNATTACKED, *EFFORTS["standard"].attacks, *RETIRED)}


def version_of(manifest: Manifest) -> int:
    """The version under which a stored audit was played."""
    return cast("dict[str, int]", manifest.shared["experiment"])["revision"]
