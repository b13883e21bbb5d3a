"""The options of `audit`. They say what to test, and none tunes an attack."""

from collections.abc import Sequence

from ...components.specs import split_list
from ...errors import FewpixError
from ...files import names_file
from ...threat import ThreatModel, defence_text
from ..experiment import Experiment
from ..options import Choice, Option, References, Wholes, frozen_options
from ..settings import EPISODES, MAX_STEPS, REGION, check_listed

NONE = "none"  # the name of no defence, and of no attack
RUINED_AT = 0.05  # the share of its return above random play at which a game is attacked no further
_QUICK_EPISODES = 3


def _split(text: str) -> list[str]:
    """Split a list at its commas, except at those in the path of a filter's file."""
    pieces = text.split(",")
    for start in range(len(pieces)):
        for stop in range(len(pieces), start, -1):
            path = ",".join(pieces[start:stop]).strip()
            if names_file(path):
                return [*split_list(",".join(pieces[:start])), path, *_split(",".join(pieces[stop:]))]
    return split_list(text)


class _Defences(References):
    """A list of defences, in which None is spelled none. A filter is listed once, however many copies are given."""

    metavar = "LIST"
    grows = True

    def parse(self, value: object) -> tuple[object, ...]:
        from ...filters.repair import filter_hash  # it imports numba

        defences: dict[object, object] = {}
        for index, item in enumerate(map(defence_text, self.items(NONE if value is None else value))):
            defence = NONE if item is None else item
            defences.setdefault(filter_hash(defence) or (defence if isinstance(defence, str) else index), defence)
        return tuple(defences.values())

    def items(self, value: object) -> tuple[object, ...]:
        return super().items(_split(value) if isinstance(value, str) else value)

    def from_text(self, texts: Sequence[str]) -> object:
        return [item for text in texts for item in self.items(text)]


class _Share(Option[float | None]):
    """A share of the return, such as 0.8 or 80%."""

    metavar = "SHARE"

    def parse(self, value: object) -> float | None:
        if value is None:
            return None
        text = str(value).strip()
        try:
            share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            raise FewpixError(f"--require takes a share such as 0.8 or 80%, not '{value}'.") from None
        if not RUINED_AT < share <= 1:
            raise FewpixError(
                f"--require must be above {RUINED_AT:.0%}, where the attacks stop, and at most 100%, not {share:.0%}."
            )
        return share


@frozen_options
class Audit(Experiment):
    """Measure how much of its return an agent keeps under a fixed set of attacks.

    Each field is an option of `fewpix audit`.

    Example:
        >>> audit = fewpix.Audit(policy="bundled:breakout", effort="quick", pixels=1, episodes=1, max_steps=20)
        >>> audit.run(workers=1, report=False).summary[["defence", "pixels"]].values.tolist()
        [['none', 1]]
    """

    episodes: Option[int] = EPISODES.but(shown=f"{EPISODES.default}, or {_QUICK_EPISODES} with --effort quick")
    max_steps: Option[int | None] = MAX_STEPS.but(shown="1000")
    pixels: Option[tuple[int, ...]] = Wholes((1, 2, 4), 1, 64, "The sizes of attack, in pixels.").but(grows=True)
    defence: Option[tuple[object, ...]] = _Defences(
        (NONE,), "The filters to test each agent behind, such as none,despeckle,FILE or module:name."
    )
    region: Option[object] = REGION.but()
    effort: Option[str] = Choice("standard", ("quick", "standard"), "The protocol. quick has fewer, smaller attacks.")
    require: Option[float | None] = _Share(None, "Exit with status 3 if a row keeps less than this, such as 80%.")

    command = "audit"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("pixels", self.pixels)
        check_listed("defence", self.defence)
        if self.effort == "quick" and not self.was_given("episodes"):
            object.__setattr__(self, "episodes", _QUICK_EPISODES)

    @property
    def threat(self) -> ThreatModel:
        """What all attacks share. Each adds its own rules and a defence."""
        return ThreatModel(region=self.region)
