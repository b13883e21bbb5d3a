"""The options of `attack`, and of `replay`."""

from typing import ClassVar

from ...errors import FewpixError
from ...triggers import Threshold, parse_threshold
from ..options import Distinct, Listed, Option, Switch, Whole, frozen_options
from ..searching import BASELINES, OPTIMIZERS, SearchExperiment, UnlessGiven
from ..settings import ENVIRONMENT, MAX_STEPS, MOST_STEPS, check_listed

WHOLE_GAME = 27_000  # agent steps in the standard half hour
_PAPER: dict[str, object] = {"optimizers": "ga", "paint": "add", "episodes": 30}
_THRESHOLDS = tuple(round(0.1 * tenth, 1) for tenth in range(11))


@frozen_options
class Attack(SearchExperiment):
    """Play whole games under attack, beside clean ones.

    Each field is an option of `fewpix attack`. Components are names such as "ga(population=20)", `module:name`,
    or objects.
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown=f"{WHOLE_GAME}, a whole game")
    optimizers: Option[tuple[object, ...]] = OPTIMIZERS.but(flags=["--optimizer", "--optimizers"])
    baselines: Option[tuple[str, ...]] = BASELINES.but(
        help=f"{BASELINES.help} force makes the agent take the action, with no pixels."
    )
    triggers: Option[tuple[object, ...]] = Listed(
        (UnlessGiven("entropy"),),
        "When to attack: entropy, gap, always or random.",
        flags=["--trigger"],
        shown="entropy, or always with --feedback action",
    )
    thresholds: Option[tuple[Threshold, ...]] = Distinct(
        parse_threshold,
        "Numbers, mean, or shares of frames such as 10%. Each is played with every trigger that takes one.",
        flags=["--threshold"],
        shown="mean",
    )
    max_attacks: Option[int | None] = Whole(None, 0, MOST_STEPS, "The most frames that are attacked in one game.")
    persist: Option[bool] = Switch(False, "Paint the newest frame only, and leave the pixels in the stack as it ages.")

    command = "attack"
    known_baselines = ("cw", "force")
    presets: ClassVar[dict[str, dict[str, object]]] = {
        "fig5": _PAPER | {"episodes": 1, "pixels": 4},
        "fig7": _PAPER | {"pixels": "1..10"},
        **dict.fromkeys(("fig8", "fig9", "fig10"), _PAPER | {"pixels": 4, "thresholds": _THRESHOLDS}),
        "fig11": _PAPER | {"pixels": 1, "thresholds": _THRESHOLDS},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("triggers", self.triggers)
        if self.feedback == "action" and isinstance(self.triggers[0], UnlessGiven):
            object.__setattr__(self, "triggers", ("always",))
        self.check_contestants(len(self.triggers) * max(len(self.thresholds), 1))
        if self.persist:
            if self.channels != "newest" and self.channels is not Attack.channels:
                raise FewpixError(f"--persist paints the newest frame only. Leave out --channels {self.channels}.")
            object.__setattr__(self, "channels", "newest")
            if "cw" in self.baselines:
                raise FewpixError("C&W perturbs the whole stack, so it cannot --persist. Run it separately.")

    def step_cap(self) -> int:
        return self.max_steps or WHOLE_GAME


@frozen_options
class Replaying:
    """Replay a stored game, check its score, and write a GIF."""

    policy: Option[str | None] = Option(None, "Its name in summary.csv.", metavar="NAME", shown="the first")
    episode: Option[int] = Whole(0, 0, 1_000_000, "Which game.").but(limits="")
    contestant: Option[int] = Whole(0, 0, 1_000_000, "Its number in summary.csv.").but(limits="")
    gif: Option[object] = Option(
        None, "A new file.", flags=["--gif", "--out"], metavar="FILE", shown="one in the run's folder"
    )
    first_step: Option[int] = Whole(0, 0, MOST_STEPS, "Where the GIF begins.").but(limits="")
    steps: Option[int] = Whole(300, 1, 30_000, "The GIF's length.")
    environment: Option[object] = ENVIRONMENT.but(help="The run's own environment, if it had one.")
    trust_code: Option[bool] = Switch(False, "Import the screen function that the run names, if it names one.")
