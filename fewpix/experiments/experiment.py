"""The base of every kind's settings, and the settings that `Comparison` and `Attack` share."""

import copy
from collections.abc import Mapping
from typing import ClassVar, Self

from ..components.specs import spread_out
from ..errors import FewpixError, check_choice
from ..threat import CHANNELS, FEEDBACKS, PAINTS, VALUES
from .options import Choice, Distinct, Listed, Option, References, Switch, Whole, Wholes, by_field, frozen_options
from .settings import PixelSettings, Settings, check_listed

MOST_CONTESTANTS = 10_000


@frozen_options
class Experiment(Settings):
    """The base of every kind's settings."""

    presets: ClassVar[dict[str, dict[str, object]]] = {}

    @classmethod
    def preset(cls, name: str, **settings: object) -> Self:
        """The settings of one of the figures of Qu et al., with any changes."""
        check_choice("preset", name, cls.presets)
        return cls.of(cls.presets[name] | by_field(cls, settings))


class _Components(Listed[object]):
    """A list of components, with each grid spread out."""

    grows = True

    def parse(self, value: object) -> tuple[object, ...]:
        return self.items(spread_out([value] if isinstance(value, Mapping) else self.items(value)))


class _Optimizers(_Components):
    """A list of optimizers. The word none stands for an empty list, which leaves only the baselines."""

    def parse(self, value: object) -> tuple[object, ...]:
        return tuple(item for item in super().parse(value) if not (isinstance(item, str) and item == "none"))

    def words(self, value: object) -> list[str]:
        return super().words(value or "none")


OPTIMIZERS = _Optimizers(
    ("ga",),
    "The search methods, such as 'ga(population=20)', 'ga(step=grid(0.1,0.2))', 'label=ga' or module:name. "
    "With none, only the baselines run.",
    flags=["--optimizers", "--optimizer"],
)
INITIALIZERS = _Components(("random",), "What proposes each search's first candidates.", flags=["--init"])
PIXELS = Wholes((1,), 1, 1_000_000, "Pixels per candidate, such as 1,4 or 1..10.").but(grows=True)
BUDGET = Whole(400, 0, 1_000_000_000, "The most queries for one frame.")
BASELINES = Distinct(str, "cw adds the white-box Carlini-Wagner attack.", flags=["--baseline"]).but(grows=True)


@frozen_options
class SearchExperiment(PixelSettings, Experiment):
    """Settings in which every combination of an optimizer, an initializer and a size is a contestant."""

    optimizers: Option[tuple[object, ...]] = OPTIMIZERS
    initializers: Option[tuple[object, ...]] = INITIALIZERS
    pixels: Option[tuple[int, ...]] = PIXELS
    baselines: Option[tuple[str, ...]] = BASELINES
    objective: Option[object] = Option("discrepancy", "What the search maximises.", metavar="NAME")
    budget: Option[int] = BUDGET
    starts: Option[int] = Whole(10, 0, 10_000, "The most candidates that an initializer may propose for one frame.")
    early_stop: Option[bool] = Switch(True, "End a search at its first success.")
    forget: Option[bool] = Switch(False, "Make each optimizer anew for every frame.")
    train_episodes: Option[int] = Whole(
        0, 0, 1000, "Other games that each contestant learns from first. Every test game starts from a copy of that."
    )
    train_budget: Option[int | None] = Whole(
        None, 1, BUDGET.high, "The most queries for one frame of a training game.", shown="that of --budget"
    )
    common_seeds: Option[bool] = Switch(
        True,
        "Every contestant gets the same random numbers. Without it, they follow from the names of the contestant and "
        "the agent.",
    )
    paint: Option[str] = Choice("replace", PAINTS, "How a value changes a pixel. Qu et al. add it.")
    channels: Option[str] = Choice("all", CHANNELS, "Which of the stacked frames are painted.")
    values: Option[str] = Choice("any", VALUES, "With extreme, every contestant is limited to 0 and 255.")
    amplitude: Option[int | None] = Whole(None, 1, 255, "No input value moves by more than this many grey levels.")
    feedback: Option[str] = Choice("probabilities", FEEDBACKS, "What an attacker learns from a query.")
    surrogates: Option[tuple[object, ...]] = References(
        (), "Search this policy, and attack the run's own. Each one given makes a contestant.", flags=["--surrogate"]
    )

    known_baselines: ClassVar[tuple[str, ...]] = ("cw",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("initializers", self.initializers)
        check_listed("pixels", self.pixels)
        for baseline in self.baselines:
            check_choice("baseline", baseline, self.known_baselines)
        if self.train_episodes and self.forget and not self.starts:
            raise FewpixError("With --forget and --starts 0, nothing that --train-episodes teaches would be kept.")
        if self.train_budget and not self.train_episodes:
            raise FewpixError("--train-budget is the budget of training games. Give --train-episodes too.")
        if self.train_episodes and self.optimizers and not (self.train_budget or self.budget):
            raise FewpixError("With --budget 0, training would make no query either. Give --train-budget.")
        self.check_contestants(1)

    def for_training(self) -> Self:
        """A copy of the settings whose `budget` is that of the training games."""
        return self.with_budget(self.train_budget or self.budget)

    def with_budget(self, budget: int) -> Self:
        """A copy of the settings with another `budget`."""
        changed = copy.copy(self)
        vars(changed)["budget"] = budget
        return changed

    def features(self) -> set[str]:
        return super().features() | {f"--baseline {name}" for name in self.baselines}

    def check_contestants(self, variants: int) -> None:
        """Refuse a run with too many contestants, given that every method comes in this many variants."""
        searches = len(self.optimizers) * len(self.initializers) * len(self.pixels) * max(len(self.surrogates), 1)
        count = variants * (searches + len(self.baselines))
        if count > MOST_CONTESTANTS:
            raise FewpixError(f"A run may have {MOST_CONTESTANTS:,} contestants, but these lists combine to {count:,}.")
