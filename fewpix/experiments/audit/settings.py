"""The options of `audit`. They say what to test, and none tunes an attack."""

from ...threat import ThreatModel
from ..experiment import Experiment
from ..options import Listed, Option, Wholes, frozen_options
from ..settings import MAX_STEPS, REGION, check_listed

NONE = "none"  # the name of no defence, and of no attack


class _Defences(Listed[object]):
    """A list of defences, in which None is spelled none."""

    grows = True

    def parse(self, value: object) -> tuple[object, ...]:
        defences: list[object] = []
        for item in self.items(NONE if value is None else value):
            defence = NONE if item is None else item
            if not (isinstance(defence, str) and defence in defences):
                defences.append(defence)
        return tuple(defences)


@frozen_options
class Audit(Experiment):
    """Measure how much of its return an agent keeps under a fixed set of attacks.

    Each field is an option of `fewpix audit`.
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown="1000")
    pixels: Option[tuple[int, ...]] = Wholes((1, 2, 4), 1, 64, "The sizes of attack, in pixels.").but(grows=True)
    defence: Option[tuple[object, ...]] = _Defences(
        (NONE,), "The filters to test each agent behind, such as none,median or module:name."
    )
    region: Option[object] = REGION.but()

    command = "audit"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed("pixels", self.pixels)
        check_listed("defence", self.defence)

    @property
    def threat(self) -> ThreatModel:
        """What all attacks share. Each adds its own rules and a defence."""
        return ThreatModel(region=self.region)
