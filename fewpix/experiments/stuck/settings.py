"""The options of `stuck`."""

import re

import numpy as np

from ...errors import FewpixError
from ..experiment import OPTIMIZERS, PIXELS, Experiment
from ..options import Listed, Option, Whole, frozen_options
from ..settings import MAX_STEPS, WHOLE_GAME, PixelSettings, check_listed

WHITE_BOX_BUDGET = 1000


class _Candidate(Listed[tuple[int, ...]]):
    """Pixels, given as one list of rows, columns and values, or as `[n, 3]`."""

    metavar = "ROW,COLUMN,VALUE"

    def parse(self, value: object) -> tuple[tuple[int, ...], ...]:
        texts = [str(number) for item in self.items(value) for number in np.ravel(np.asarray(item, object))]
        if len(texts) % 3 or not all(re.fullmatch("[0-9]{1,6}", text) for text in texts):
            raise FewpixError(
                f"A candidate is a row, a column and a value for each pixel, such as 57,4,255, not {value}."
            )
        return tuple(tuple(map(int, texts[i : i + 3])) for i in range(0, len(texts), 3))


@frozen_options
class Stuck(PixelSettings, Experiment):
    """Find pixels that do harm when they are stuck for a whole game.

    Each field is an option of `fewpix stuck`. The pixels are chosen on training games, and no query is made while a
    test game runs. Each keeps one value in every channel. The control `random` has other extreme pixels in each game.

    Example:
        >>> stuck = fewpix.Stuck(pixels=1, budget=200, shortlist=1, train_episodes=1, episodes=1, max_steps=30)
        >>> stuck.run(workers=1, report=False).summary.optimizer.tolist()  # with its control
        ['greedy', 'random']
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown=f"{WHOLE_GAME}, a complete game")
    pixels: Option[tuple[int, ...]] = PIXELS.but(default=(1, 4))
    optimizers: Option[tuple[object, ...]] = OPTIMIZERS.but(
        default=("greedy",), help="The search methods that choose the pixels."
    )
    train_episodes: Option[int] = Whole(2, 1, 1000, "The games on which the pixels are chosen.")
    frames: Option[int] = Whole(15, 1, 1000, "The frames of each training game on which a candidate is scored.")
    objective: Option[object] = Option(
        None, "Maximise this objective's mean over the training frames.", metavar="NAME", shown="the harm"
    )
    budget: Option[int | None] = Whole(
        None,
        1,
        10_000_000,
        "The most candidates that are scored.",
        shown=f"2 per position (8 in colour) and 1,000 per further pixel, or {WHITE_BOX_BUDGET:,} a pixel if white-box",
    )
    shortlist: Option[int] = Whole(
        6, 1, 1000, "The best candidates, which then play the training games.", shown="6, or 1 with --objective"
    )
    candidate: Option[tuple[tuple[int, ...], ...]] = _Candidate(
        (), "Play this pixel, and search for none. Repeat it for more pixels."
    )

    command = "stuck"
    _default_steps = WHOLE_GAME

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("pixels", self.pixels)
        if self.objective is not None and not self.was_given("shortlist"):
            object.__setattr__(self, "shortlist", 1)  # trial games choose by return, and would overrule the objective
        if self.candidate:
            for name, implied in ("optimizers", ()), ("objective", None), ("pixels", (len(self.candidate),)):
                if self.was_given(name) and getattr(self, name) != implied:
                    raise FewpixError(f"--candidate gives the pixels, so nothing is searched. Leave out --{name}.")
                object.__setattr__(self, name, implied)
