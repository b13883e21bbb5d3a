"""The options of `harden`."""

from ...errors import FewpixError
from ..options import Option, Whole, frozen_options
from ..settings import EPISODES, GAMES, MAX_STEPS, MOST_STEPS, POLICIES, Settings


@frozen_options
class Hardening(Settings):
    """Train a filter that repairs painted pixels, by watching an agent play."""

    policies: Option[tuple[object, ...]] = POLICIES.but(help=POLICIES.help.partition(" Repeat")[0])
    game: Option[tuple[str, ...]] = GAMES.but(help="The Atari game.", metavar="NAME")
    steps: Option[int] = Whole(100_000, 1, MOST_STEPS, "How many steps of play it learns from.")
    episodes: Option[int] = EPISODES.but(default=6, help="Further games, played with and without the filter.")
    max_steps: Option[int | None] = MAX_STEPS.but(shown="3000")

    _default_steps = 3000

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.policies) != 1:
            raise FewpixError(f"harden watches one policy, not {len(self.policies)}.")
