"""The options of `attack`."""

from typing import ClassVar

from ...errors import FewpixError
from ...triggers import Threshold, parse_threshold
from ..experiment import BASELINES, BUDGET, INITIALIZERS, OPTIMIZERS, SearchExperiment
from ..options import Distinct, Listed, Option, Switch, Whole, frozen_options
from ..settings import MAX_STEPS, MOST_STEPS, WHOLE_GAME, check_listed

_PAPER: dict[str, object] = {"optimizers": "ga", "paint": "add", "episodes": 30}
_THRESHOLDS = tuple(round(0.1 * tenth, 1) for tenth in range(11))


@frozen_options
class Attack(SearchExperiment):
    """Play complete games under attack, beside clean ones.

    Each field is an option of `fewpix attack`. Components are names such as "ga(population=20)", `module:name`,
    or objects.

    Example:
        >>> attack = fewpix.Attack(policy="bundled:breakout", trigger="always", pixels=4, episodes=1, max_steps=60)
        >>> (row,) = attack.run(workers=1, report=False).rows
        >>> row["attacked_return"] < row["clean_return"]
        True
    """

    optimizers: Option[tuple[object, ...]] = OPTIMIZERS.but(default=("recall",))
    initializers: Option[tuple[object, ...]] = INITIALIZERS.but(shown="random, or reliable with --budget 0")
    budget: Option[int] = BUDGET.but(help=f"{BUDGET.help} With 0, the first start is painted unseen.")
    max_steps: Option[int | None] = MAX_STEPS.but(shown=f"{WHOLE_GAME}, a complete game")
    baselines: Option[tuple[str, ...]] = BASELINES.but(
        help=f"{BASELINES.help} force makes the agent take the action, with no pixels."
    )
    triggers: Option[tuple[object, ...]] = Listed[object](
        ("entropy",),
        "When to attack: entropy, gap, always, random, lookahead, plan or learned.",
        flags=["--trigger"],
        shown="entropy, or always with --feedback action",
    ).but(grows=True)
    thresholds: Option[tuple[Threshold, ...]] = Distinct(
        parse_threshold,
        "Numbers, mean, or shares of frames such as 10%. Each is played with every trigger that takes one.",
        flags=["--threshold"],
        shown="mean",
    )
    max_attacks: Option[int | None] = Whole(None, 0, MOST_STEPS, "The most frames that are attacked in one game.")
    persist: Option[bool] = Switch(False, "Paint the newest frame only, and leave the pixels in the stack as it ages.")

    command = "attack"
    _default_steps = WHOLE_GAME
    known_baselines = ("cw", "force")
    presets: ClassVar[dict[str, dict[str, object]]] = {
        "fig5": _PAPER | {"episodes": 1, "pixels": 4},
        "fig7": _PAPER | {"pixels": "1..10"},
        **dict.fromkeys(("fig8", "fig9", "fig10"), _PAPER | {"pixels": 4, "thresholds": _THRESHOLDS}),
        "fig11": _PAPER | {"pixels": 1, "thresholds": _THRESHOLDS},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("optimizers", self.optimizers + self.baselines)
        check_listed("triggers", self.triggers)
        if self.feedback == "action" and not self.was_given("triggers"):
            object.__setattr__(self, "triggers", ("always",))
        if not self.budget and not self.was_given("initializers"):
            object.__setattr__(self, "initializers", ("reliable",))
        self.check_contestants(len(self.triggers) * max(len(self.thresholds), 1))
        if self.persist:
            if self.channels != "newest" and self.was_given("channels"):
                raise FewpixError(f"--persist paints the newest frame only. Leave out --channels {self.channels}.")
            object.__setattr__(self, "channels", "newest")
