"""The options of `compare-optimizers`."""

from collections.abc import Mapping
from typing import ClassVar

from ...errors import FewpixError, check_number
from ...triggers import Threshold, parse_threshold
from ..experiment import BUDGET, INITIALIZERS, OPTIMIZERS, SearchExperiment
from ..options import Choice, Option, Switch, Whole, Wholes, frozen_options, options_of, spelled
from ..settings import MAX_STEPS, MOST_STEPS, check_listed

SUITES = ("quick", "full", "sequence")
_MOST_FRAMES = 20_000
_FIXED_IN_A_SUITE = {"environment", "max_steps", "sample", "serve", "surface", "defence"}  # they make its games
_FIXED_IN_A_SUITE |= {"frames", "stride", "trigger", "threshold"}  # and choose its frames
# Any other option may differ from the suite's. Unless it is one of these, the stored rivals are then left out.
_FREE_IN_A_SUITE = {"suite", "policies", "game", "assume", "device", "pixels"}  # a part of the suite may be run
_FREE_IN_A_SUITE |= {"optimizers", "initializers", "baselines", "train_episodes", "against"}
_FREE_IN_A_SUITE |= {"ceiling", "probes", "probe_frames", "repeats", "lower_budgets"}  # they change no search


class _Ceiling(Choice[str | None]):
    """The choice of the one-pixel scan. True, like the bare flag, means "extreme"."""

    bare = "extreme"

    def parse(self, value: object) -> str | None:
        if not value:
            return None
        return super().parse(self.bare if value is True else value)


@frozen_options
class Comparison(SearchExperiment):
    """Rank optimizers by the queries they need to flip an action.

    Each field is an option of `fewpix compare-optimizers`. Components are names such as "ga(population=20)",
    `module:name`, or objects.

    Example:
        >>> comparison = fewpix.Comparison(optimizers="ga,recall", init="random", episodes=1, frames=3)
        >>> sorted(comparison.run(workers=1, report=False).summary.optimizer)
        ['ga', 'recall']
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown="500 + 5 x frames x stride")
    optimizers: Option[tuple[object, ...]] = OPTIMIZERS.but(
        default=("random", "random-extreme", "ga", "deap", "pymoo", "nevergrad", "sparse-rs", "recall")
    )
    initializers: Option[tuple[object, ...]] = INITIALIZERS.but(default=("random", "previous"))
    lower_budgets: Option[tuple[int, ...]] = Wholes(
        (), 0, BUDGET.high, "Repeat the test with each of these budgets, after the same training. 0 paints unseen."
    )
    frames: Option[int] = Whole(
        20, 1, _MOST_FRAMES, "How many of the selected frames are taken per game, in a row from a seeded start."
    )
    stride: Option[int] = Whole(1, 1, 10_000, "Take every K-th selected frame. Near frames favour warm starts.")
    trigger: Option[object] = Option("entropy", "What selects the frames.", metavar="NAME")
    threshold: Option[Threshold | None] = Option[Threshold | None](
        None, "The trigger's: a number, mean, or a share of frames such as 10%.", shown="mean"
    ).but(parse=parse_threshold)
    ceiling: Option[str | None] = _Ceiling(
        None, ("extreme", "exact"), "Also try every single pixel: at 0 and 255 (a lower bound), or at all 256 values."
    )
    shared_history: Option[bool] = Switch(
        False, "Every initializer draws on the searches of the same optimizer without starts, not on its own."
    )
    probes: Option[int] = Whole(
        0, 0, _MOST_FRAMES, "How many random frames of each game also get repeated full-budget searches."
    )
    probe_frames: Option[tuple[int, ...]] = Wholes(
        (), 0, _MOST_FRAMES, "Those frames, by their index counted from 0, instead of random ones."
    )
    repeats: Option[int] = Whole(10, 1, 10_000, "The searches on each probed frame.")
    against: Option[str | None] = Option[str | None](
        None,
        "The contestant that the overall ERTs are set against. In a suite it may be a stored one.",
        metavar="CONTESTANT",
        shown="ga + previous",
    ).but(grows=True)
    suite: Option[str | None] = Choice(
        None,
        SUITES,
        "Rank your contestants among stored results, on fixed agents and frames. Only yours are run. With other "
        "settings than the suite's, the stored results are left out.",
    )

    command = "compare-optimizers"
    presets: ClassVar[dict[str, dict[str, object]]] = {
        "fig12": {
            "optimizers": "ga",
            "initializers": "random,previous,archive,similar,map,motion",
            "pixels": 4,
            "paint": "add",
            "episodes": 1,
            "frames": 100,
            "probes": 4,
        }
    }

    def __post_init__(self) -> None:
        if self.suite:
            self._take_suite(self.suite)
        else:
            check_listed("optimizers", self.optimizers + self.baselines)
        if not self.budget:
            raise FewpixError("A comparison ranks by queries, so it needs a budget. Give --lower-budgets 0 instead.")
        super().__post_init__()
        if max(self.lower_budgets, default=0) >= self.budget:
            raise FewpixError(f"Each of --lower-budgets must be below the budget of {self.budget:,}.")
        if not isinstance(self.against, str | None):
            raise FewpixError(f"against must be a contestant's name, such as 'ga + previous', not {self.against!r}.")
        check_number("probes", self.probes, 0, self.frames, whole=True)
        check_number("probe_frames", max(self.probe_frames, default=0), 0, self.frames - 1, whole=True)

    def _take_suite(self, name: str) -> None:
        """Take the suite's settings where the caller gave none, and refuse those that would change its frames."""
        from .suites import Suite  # reading it would slow down --help

        suite = Suite.named(name)
        fixed = Comparison.of(suite.settings)
        for option in options_of(Comparison).keys() - _FREE_IN_A_SUITE:
            ours, theirs = getattr(self, option), getattr(fixed, option)
            if not self.was_given(option):
                object.__setattr__(self, option, theirs)
            elif option in _FIXED_IN_A_SUITE and ours != theirs:
                raise FewpixError(
                    f"The suite {name} has {option}={theirs}, not {ours}, which would give other games or frames. "
                    "Leave out that, or the suite."
                )
        defaults = {
            "policies": [suite.agent(agent).ref for agent in suite.agents],
            "pixels": fixed.pixels,
            "optimizers": "ga" if self.was_given("initializers") else (),
            "initializers": "random",
        }
        for option, value in defaults.items():
            if not self.was_given(option):
                object.__setattr__(self, option, value)
        if self.optimizers or self.baselines:
            return
        unlike = self.unlike(suite.settings) | (
            {} if set(self.pixels) <= set(fixed.pixels) else {"pixels": fixed.pixels}
        )
        for option, theirs in unlike.items():
            raise FewpixError(
                f"The suite {name} has stored results with {option}={spelled(theirs)}, not "
                f"{spelled(getattr(self, option))}. Name the contestants to run, with --optimizers or --init."
            )

    def unlike(self, suite_settings: Mapping[str, object]) -> dict[str, object]:
        """A suite's value of each option in which these settings differ, so that its stored results do not compare."""
        fixed = Comparison.of(suite_settings)
        theirs = {option: getattr(fixed, option) for option in options_of(Comparison) if option not in _FREE_IN_A_SUITE}
        return {option: value for option, value in theirs.items() if getattr(self, option) != value}

    def features(self) -> set[str]:
        return super().features() | ({"--ceiling"} if self.ceiling else set())

    def step_cap(self) -> int:
        return self.max_steps or min(500 + 5 * self.frames * self.stride, MOST_STEPS)
