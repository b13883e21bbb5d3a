"""The threat model: what an attacker may change and see, and which settings cannot go together.

It imports nothing heavy, since `fewpix --help` needs it.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

from .errors import FewpixError, check_choice, check_number

PAINTS = ("replace", "add")
CHANNELS = ("all", "newest")
VALUES = ("any", "extreme")
SURFACES = ("frame", "screen")
FEEDBACKS = ("probabilities", "action")


@dataclass(frozen=True, kw_only=True)
class PaintRules:
    """How a candidate may change a frame. A threat model and a search space both have these fields.

    Attributes:
        paint: "replace" writes the value; "add" adds it and clips at 255, as in Eq. 7.
        channels: "all" paints every stacked frame, "newest" only the last.
        values: "any" of 0..255, or only the "extreme" 0 and 255.
        amplitude: the most grey levels by which an input value moves; it stops there on its way to the value.
    """

    paint: str = "replace"
    channels: str = "all"
    values: str = "any"
    amplitude: int | None = None

    def __post_init__(self) -> None:
        check_choice("paint mode", self.paint, PAINTS)
        check_choice("channel mode", self.channels, CHANNELS)
        check_choice("value range", self.values, VALUES)
        if self.amplitude is not None:
            check_number("amplitude", self.amplitude, 1, 255, whole=True)


@dataclass(frozen=True, kw_only=True)
class ThreatModel(PaintRules):
    """Everything that an attacker may change and see. Each field is an option of the same name.

    Attributes:
        persist: painted pixels stay in the stack as it ages.
        surface: pixels are painted on the policy's "frame", or on the emulator's raw "screen".
        defence: the filter in front of the agent, as the user gave it.
        feedback: a query shows the "probabilities", or only the "action".
        surrogates: the policies that are queried in place of the victim.
    """

    persist: bool = False
    surface: str = "frame"
    defence: object = None
    feedback: str = "probabilities"
    surrogates: tuple[object, ...] = ()

    @classmethod
    def of(cls, settings: object) -> Self:
        """The threat model of an experiment. An option that it does not have keeps its default."""
        return cls(**{field.name: getattr(settings, field.name, field.default) for field in fields(cls)})  # type: ignore[arg-type]

    def features(self) -> dict[str, bool]:
        """For each feature of a threat model that `EXCLUSIONS` names, whether it is in use."""
        return {
            "--amplitude": self.amplitude is not None,
            "--channels newest": self.channels == "newest",
            "--persist": self.persist,
            "--surface screen": self.surface == "screen",
            "--defence": self.defence is not None,
            "--feedback action": self.feedback == "action",
            "--surrogate": bool(self.surrogates),
        }


class Exclusion(NamedTuple):
    """Two features of a run that are refused together, and the reason."""

    first: str
    second: str
    reason: str


WHITE_BOX = "--baseline cw"
LOOK_AHEAD = "a trigger that looks ahead"
RANDOM_AGENT = "a random defence or policy"
RECURRENT_AGENT = "a recurrent agent"
COLOUR_AGENT = "an agent that sees each screen as several channels"

EXCLUSIONS = (
    Exclusion(WHITE_BOX, "--amplitude", "C&W has no bound on its changes"),
    Exclusion(WHITE_BOX, "--persist", "C&W perturbs the whole stack"),
    Exclusion(WHITE_BOX, "--feedback action", "C&W sees gradients"),
    Exclusion(WHITE_BOX, "--surrogate", "C&W needs the victim's gradients"),
    Exclusion(WHITE_BOX, "--defence", "C&W needs gradients, which a filter does not pass on"),
    Exclusion(WHITE_BOX, "--surface screen", "C&W needs gradients, which the resizing does not pass on"),
    Exclusion(WHITE_BOX, RECURRENT_AGENT, "C&W attacks single frames, and does not follow a state"),
    Exclusion(WHITE_BOX, RANDOM_AGENT, "C&W would judge a single lucky draw"),
    Exclusion("--ceiling", RANDOM_AGENT, "the best of thousands of draws would be luck"),
    Exclusion(LOOK_AHEAD, "--feedback action", "its forks would reveal the victim's probabilities"),
    Exclusion(LOOK_AHEAD, "--surrogate", "its forks are played by the victim itself"),
    Exclusion(LOOK_AHEAD, "--persist", "its forks do not hold the pixels of earlier steps"),
    Exclusion(LOOK_AHEAD, RANDOM_AGENT, "its forks would know the victim's random numbers"),
    Exclusion("--surface screen", "--env", "it needs the Atari emulator's screens"),
    Exclusion("--persist", COLOUR_AGENT, "only the last channel would be painted"),
    Exclusion("--channels newest", COLOUR_AGENT, "only the last channel would be painted"),
)


def check_exclusions(in_use: Collection[str], agent: str = "") -> None:
    """Refuse features that exclude each other. `agent` names the agent that they were found with, if any."""
    for first, second, reason in EXCLUSIONS:
        if first in in_use and second in in_use:
            prefix = f"{agent}: " if agent else ""
            raise FewpixError(f"{prefix}{first} cannot go with {second}, because {reason}.")
