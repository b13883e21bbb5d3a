"""The options of `audit`. They say what to test, and none tunes an attack."""

from collections.abc import Sequence
from pathlib import Path

from ...components.specs import split_list
from ...threat import ThreatModel, defence_text, is_defence_file
from ..experiment import Experiment
from ..options import Option, References, Wholes, frozen_options
from ..settings import MAX_STEPS, REGION, check_listed

NONE = "none"  # the name of no defence, and of no attack


class _Defences(References):
    """A list of defences, in which None is spelled none."""

    metavar = "LIST"
    grows = True

    def parse(self, value: object) -> tuple[object, ...]:
        defences: list[object] = []
        for item in self.items(NONE if value is None else value):
            defence = NONE if item is None else defence_text(item)
            if not (isinstance(defence, str) and defence in defences):
                defences.append(defence)
        return tuple(defences)

    def items(self, value: object) -> tuple[object, ...]:
        """Text is a list, unless it names a file, since a file's name may hold commas."""
        if isinstance(value, str) and not (is_defence_file(value) and Path(value).is_file()):
            value = split_list(value)
        return super().items(value)

    def from_text(self, texts: Sequence[str]) -> object:
        return [item for text in texts for item in self.items(text)]


@frozen_options
class Audit(Experiment):
    """Measure how much of its return an agent keeps under a fixed set of attacks.

    Each field is an option of `fewpix audit`.
    """

    max_steps: Option[int | None] = MAX_STEPS.but(shown="1000")
    pixels: Option[tuple[int, ...]] = Wholes((1, 2, 4), 1, 64, "The sizes of attack, in pixels.").but(grows=True)
    defence: Option[tuple[object, ...]] = _Defences(
        (NONE,), "The filters to test each agent behind, such as none,despeckle,FILE or module:name."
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
