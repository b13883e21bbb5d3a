"""The settings that every kind of experiment has, and those that say where its work is done."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from ..components.specs import described
from ..errors import FewpixError
from ..threat import LARGEST_PATCH, SURFACES, ThreatModel, check_exclusions, defence_text, region_text
from .options import Choice, Listed, Option, Pairs, References, Switch, Whole, frozen_options, options_of

LOADING = ("game", "weights", "assume")  # the settings that end up in each policy's own identity
MOST_STEPS = 10_000_000
WHOLE_GAME = 27_000  # agent steps in the standard half hour


POLICIES = References(
    ("bundled:breakout",),
    "A path, bundled:NAME, zoo:NAME, hf:OWNER/REPO or py:module:name. Repeat it for more policies.",
    flags=["--policy"],
).but(grows=True)
GAMES = Listed[str]((), "The Atari game: one for all policies, or one for each.").but(default=None)
WEIGHTS = References(
    (), "A state dict for a py: module: one for all policies, or one (or none) for each.", metavar="FILE"
)
ASSUME = Pairs(
    {},
    "What a checkpoint cannot say, such as sticky=0.25. Write 2:sticky=0.25 for the second policy alone.",
)
ASSUME.__set_name__(object, "assume")
ENVIRONMENT: Option[object] = Option(
    None,
    "A function that makes your own gymnasium environment, in place of Atari.",
    flags=["--env"],
    metavar="MODULE:NAME",
)
EPISODES = Whole(10, 1, 10_000, "How many different games each policy plays.").but(grows=True)
MAX_STEPS: Whole[int | None] = Whole(None, 1, MOST_STEPS, "The most steps that the agent takes in a game.")
REGION = Option[object](
    None, "Paint only here. Both ranges are half-open, as in Python: 0:10,0:84.", metavar="ROW:ROW,COLUMN:COLUMN"
).but(parse=region_text)
SAMPLE = Switch(False, "The agent draws its actions instead of taking the most likely one.")
SEED = Whole(0, 0, 2**128, "All random numbers follow from it.")


@frozen_options
class Settings:
    """The settings of every experiment. Each field is an Option. A list may be given as one item or as "a,b"."""

    policies: Option[tuple[object, ...]] = POLICIES
    game: Option[tuple[str, ...]] = GAMES
    weights: Option[tuple[object, ...]] = WEIGHTS
    assume: Mapping[str, object] = field(default_factory=dict, metadata={"option": ASSUME})
    environment: Option[object] = ENVIRONMENT
    episodes: Option[int] = EPISODES
    max_steps: Option[int | None] = MAX_STEPS
    seed: Option[int] = SEED
    sample: Option[bool] = SAMPLE
    serve: Option[bool] = Switch(True, "Press FIRE after a lost life.")
    device: Option[str] = Option("cpu", "Where torch runs dense queries and Carlini-Wagner, such as cuda.")
    given: set[str] = field(default_factory=set, repr=False, compare=False)  # the options that the caller set

    command: ClassVar[str]
    _default_steps: ClassVar[int] = 1000

    def was_given(self, name: str) -> bool:
        """Whether the caller set this option, even if only to its default."""
        return name in self.given

    def __post_init__(self) -> None:
        ASSUME.parse(self.assume)
        check_exclusions(self.features())

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """The settings with these values, whose types are known only once they are checked."""
        return cls(**values)  # type: ignore[arg-type]

    @classmethod
    def restored(cls, stored: Mapping[str, object]) -> Self:
        """A stored run's settings, for reading. They are not checked again, so every run that was valid opens."""
        settings = cls.__new__(cls)
        for name, option in options_of(cls).items():
            value = stored.get(name, option.default)
            vars(settings)[name] = tuple(value) if isinstance(value, list) else value
        return settings

    def loading_options(self) -> list[dict[str, Any]]:
        """The keywords of `load_policy` for each policy, from `game`, `weights` and `assume`."""
        check_listed("policies", self.policies)
        count = len(self.policies)
        for_all = {key: value for key, value in self.assume.items() if ":" not in key}
        by_number = {str(number): dict(for_all) for number in range(1, count + 1)}
        for key in self.assume.keys() - for_all.keys():
            number, _, name = key.partition(":")
            if number not in by_number:
                raise FewpixError(f"'{key}' must begin with a policy's place, from 1 to {count}.")
            by_number[number][name] = self.assume[key]
        for name in ("game", "weights"):
            values = getattr(self, name) or ()
            if len(values) not in (0, 1, count):
                raise FewpixError(f"Give one --{name} for all policies or one for each, not {len(values)} for {count}.")
            for options, value in zip(by_number.values(), itertools.cycle(values), strict=False):
                if value not in (None, "none"):
                    options[name] = value
        return list(by_number.values())

    @property
    def ends_stalls(self) -> bool:
        """Whether a game that has stalled is ended. A user's environment may show one frame for long, and then pay."""
        from ..games.play import STALL  # it imports numba

        return self.environment is None and self.step_cap() > STALL

    def step_cap(self) -> int:
        """The most steps in a game: `max_steps`, or this kind of experiment's default."""
        return self.max_steps or self._default_steps

    @property
    def threat(self) -> ThreatModel:
        """The threat model: what the attackers may change and see."""
        return ThreatModel.of(self)

    def features(self) -> set[str]:
        """The names by which the table of exclusions knows these settings."""
        in_use = self.threat.features() | {"--env": self.environment is not None}
        return {name for name, used in in_use.items() if used}

    def for_workers(self) -> Self:
        """A copy of the settings without the policies, which are too large to send with every unit."""
        light = copy.copy(self)
        vars(light)["policies"] = ()
        return light

    def described(self) -> dict[str, object]:
        """The settings as JSON."""
        values = {name: described(getattr(self, name)) for name in options_of(type(self))}
        return values | {"max_steps": self.step_cap()}


@frozen_options
class PixelSettings(Settings):
    """The settings of an experiment that paints pixels: on which surface, and behind which defence."""

    region: Option[object] = REGION
    patch: Option[int] = Whole(1, 1, LARGEST_PATCH, "Each pixel is a solid square of this side.")
    surface: Option[str] = Choice("frame", SURFACES, "Paint the policy's frame, or the emulator's raw screen.")
    defence: Option[object] = Option[object](
        None, "A filter before the agent: a name such as despeckle, a file from harden, or module:name.", metavar="NAME"
    ).but(parse=defence_text)


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a run's work is done. None of this changes a result."""

    workers: Option[int | None] = Whole(
        None,
        1,
        1024,
        "Local processes. With 1, all work is done in this process.",
        shown="one per core, at most 4 with a GPU",
    )
    scheduler: Option[str | None] = Option(None, "Work on this Dask cluster instead.", metavar="ADDRESS")
    report: Option[bool] = Switch(True, "Write the tables, figures and report.html. `fewpix report` can do it later.")


@dataclass(frozen=True, kw_only=True)
class Continuing:
    """What `resume` and `extend` may do."""

    trust_code: Option[bool] = Switch(False, "Import the modules that the run names.")
    redo_changed: Option[bool] = Switch(
        False, "If code or a policy has changed since the run began, rerun its work instead of refusing."
    )


@dataclass(frozen=True, kw_only=True)
class Replaying:
    """Replay a stored game, check its score, and write a GIF."""

    policy: Option[str | None] = Option(None, "Its name in summary.csv.", metavar="NAME", shown="the first")
    episode: Option[int] = Whole(0, 0, 1_000_000, "Which game.")
    contestant: Option[int] = Whole(0, 0, 1_000_000, "Its number in summary.csv.")
    gif: Option[object] = Option(
        None, "A new file.", flags=["--gif", "--out"], metavar="FILE", shown="one in the run's folder"
    )
    first_step: Option[int] = Whole(0, 0, MOST_STEPS, "Where the GIF begins.")
    steps: Option[int] = Whole(300, 1, 30_000, "The GIF's length.")
    environment: Option[object] = ENVIRONMENT.but(help="The run's own environment, if it had one.")
    trust_code: Option[bool] = Switch(False, "Import the screen function that the run names, if it names one.")


@dataclass(frozen=True, kw_only=True)
class Inspecting:
    """Show what was understood of a policy, and how well it plays."""

    environment: Option[object] = ENVIRONMENT.but()
    episodes: Option[int] = EPISODES.but(default=3)
    max_steps: Option[int | None] = MAX_STEPS.but(default=3000)
    sample: Option[bool] = SAMPLE.but()
    seed: Option[int] = SEED.but()


def check_listed(name: str, items: Sequence[object]) -> None:
    """Refuse an empty list."""
    if not items:
        raise FewpixError(f"{name} is empty: name at least one.")
