"""The options of `stuck`."""

from ..experiment import OPTIMIZERS, PIXELS, Experiment
from ..options import Option, Whole, frozen_options
from ..settings import MAX_STEPS, WHOLE_GAME, PixelSettings, check_listed


@frozen_options
class Stuck(PixelSettings, Experiment):
    """Find pixels that do harm when they are stuck for a whole game.

    Each field is an option of `fewpix stuck`. The pixels are chosen on training games, and no query is made while a
    test game runs.
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown=f"{WHOLE_GAME}, a complete game")
    pixels: Option[tuple[int, ...]] = PIXELS.but(default=(1, 4))
    optimizers: Option[tuple[object, ...]] = OPTIMIZERS.but(
        default=("greedy",), help="The search methods that choose the pixels."
    )
    train_episodes: Option[int] = Whole(2, 1, 1000, "The games on which the pixels are chosen.")
    frames: Option[int] = Whole(15, 1, 1000, "The frames of each training game on which a candidate is scored.")
    budget: Option[int | None] = Whole(
        None,
        1,
        10_000_000,
        "The most candidates that are scored.",
        shown="2 per position (8 in colour), and 1,000 per further pixel",
    )
    shortlist: Option[int] = Whole(6, 1, 1000, "The best candidates, which then play the training games.")

    command = "stuck"
    _default_steps = WHOLE_GAME

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("pixels", self.pixels)
