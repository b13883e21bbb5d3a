"""The threat model: what an attacker may change and see, and which settings cannot go together.

It imports nothing heavy, since `fewpix --help` needs it.

A new painting rule takes three changes:

1. A field of `PaintRules`. Search spaces, `attack_frame`, `vulnerability_map` and replays then carry it.
2. An option of the same name, in experiments/experiment.py.
3. Its effect on a frame, in painting.py.

A filter between the screen and the agent is a subclass of `Filtered` in filters/, which experiments/agents.py applies.
If a threat cannot go with another setting, name it in `ThreatModel.features` and add a row to `EXCLUSIONS`. The refusal
and the table in the docs come from that row.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from .errors import FewpixError, check_choice, check_number
from .files import names_file

PAINTS = ("replace", "add")
CHANNELS = ("all", "newest")
VALUES = ("any", "extreme")
SURFACES = ("frame", "screen")
FEEDBACKS = ("probabilities", "action")
LARGEST_PATCH = 64
DEFENCE_SUFFIX = ".safetensors"

_SPAN = r"(-?\d{1,6})?:(-?\d{1,6})?"
_REGION = re.compile(rf"{_SPAN},{_SPAN}(\+{_SPAN},{_SPAN})*(@\d+x\d+)?")


@dataclass(frozen=True, kw_only=True)
class PaintRules:
    """How a candidate may change a frame. A threat model and a search space both have these fields.

    Attributes:
        paint: "replace" writes the value; "add" adds it and clips at 255, as in Eq. 7.
        channels: "all" paints every stacked frame, "newest" only the last.
        values: "any" of 0..255, or only the "extreme" 0 and 255.
        amplitude: the most grey levels by which an input value moves; it stops there on its way to the value.
        region: where pixels may be painted: "ROW:ROW,COLUMN:COLUMN", two slices, or a boolean mask `[H, W]`. It is
            kept as text, in which `+` joins several rectangles.
        patch: each pixel is a solid square of this side, with the pixel at its top left. All of it lies in the region.
    """

    paint: str = "replace"
    channels: str = "all"
    values: str = "any"
    amplitude: int | None = None
    region: object = None
    patch: int = 1

    def __post_init__(self) -> None:
        check_choice("paint mode", self.paint, PAINTS)
        check_choice("channel mode", self.channels, CHANNELS)
        check_choice("value range", self.values, VALUES)
        if self.amplitude is not None:
            check_number("amplitude", self.amplitude, 1, 255, whole=True)
        check_number("patch", self.patch, 1, LARGEST_PATCH, whole=True)
        if self.region is not None:
            object.__setattr__(self, "region", region_text(self.region))


PAINT_RULES = tuple(rule.name for rule in fields(PaintRules))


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
            "--region": self.region is not None,
            "--patch": self.patch > 1,
            "--persist": self.persist,
            "--surface screen": self.surface == "screen",
            "--defence": self.defence is not None,
            "--feedback action": self.feedback == "action",
            "--surrogate": bool(self.surrogates),
        }


def is_defence_file(defence: object) -> bool:
    """Whether a defence is given as the file of a repair filter. A plain word is a built-in's name."""
    if not isinstance(defence, str):
        return isinstance(defence, os.PathLike)
    exists = ("." in defence or os.sep in defence) and names_file(defence)
    return exists or Path(defence).is_absolute() or defence.lower().endswith(DEFENCE_SUFFIX)


def defence_text(defence: object) -> object:
    """A defence as a run stores it: a file by its absolute path, "none" as None, and anything else as it is."""
    if is_defence_file(defence):
        return str(Path(cast("str", defence)).expanduser().absolute())
    return None if isinstance(defence, str) and defence.lower() == "none" else defence


def region_text(region: object) -> str:
    """A region in the one form that is stored. A mask becomes a rectangle for each run in a row, and then its size."""
    if isinstance(region, tuple | list) and all(isinstance(part, slice) and part.step is None for part in region):
        region = ",".join(f"{part.start}:{part.stop}".replace("None", "") for part in region)
    if isinstance(region, str):
        if not _REGION.fullmatch(text := "".join(region.split())):
            raise FewpixError(f"A region is ROW:ROW,COLUMN:COLUMN, such as 0:10,0:84, not '{region}'.")
        return text
    mask = np.asarray(region, dtype=object if isinstance(region, tuple) else None)
    if mask.ndim != 2 or not np.isin(mask, (0, 1)).all() or not mask.any():
        raise FewpixError("A region is text such as '0:10,0:84', two slices, or a boolean mask [H, W] with a True.")
    rows, columns = np.nonzero(np.diff(mask.astype(bool), prepend=False, append=False))
    runs = zip(rows[::2], columns[::2], columns[1::2], strict=True)
    return "+".join(f"{row}:{row + 1},{start}:{stop}" for row, start, stop in runs) + "@{}x{}".format(*mask.shape)


def region_mask(region: str, height: int, width: int) -> NDArray[np.bool_]:
    """The mask `[H, W]` of a region from `region_text`. It refuses one that does not fit the frame."""
    rectangles, _, size = region.partition("@")
    if size not in ("", f"{height}x{width}"):
        raise FewpixError(f"The region's mask is {size}, but the frames are {height}x{width}.")
    mask = np.zeros((height, width), bool)
    for rectangle in rectangles.split("+"):
        top, bottom, left, right = (int(end) if end else None for end in re.split("[:,]", rectangle))
        outside = max(abs(top or 0), abs(bottom or 0)) > height or max(abs(left or 0), abs(right or 0)) > width
        if outside or not mask[top:bottom, left:right].size:
            raise FewpixError(
                f"The region {rectangle} is empty, or leaves the frame of {height} rows and {width} columns."
            )
        mask[top:bottom, left:right] = True
    return mask


class Exclusion(NamedTuple):
    """Two features of a run that are refused together, and the reason."""

    first: str
    second: str
    reason: str


WHITE_BOX = "--baseline cw"
GRADIENTS = "a white-box optimizer"
VICTIMS_GRADIENTS = "a white-box optimizer without --surrogate"
LOOK_AHEAD = "a trigger that looks ahead"
SEVERAL_OBJECTIVES = "an objective with several values"
RANDOM_AGENT = "a random defence or policy"
RECURRENT_AGENT = "a recurrent agent"
COLOUR_AGENT = "an agent that sees each screen as several channels"

EXCLUSIONS = (
    Exclusion(WHITE_BOX, "--amplitude", "C&W has no bound on its changes"),
    Exclusion(WHITE_BOX, "--region", "C&W perturbs the whole frame"),
    Exclusion(WHITE_BOX, "--patch", "C&W perturbs the whole frame"),
    Exclusion(WHITE_BOX, "--persist", "C&W perturbs the whole stack"),
    Exclusion(WHITE_BOX, "--channels newest", "C&W perturbs the whole stack"),
    Exclusion(WHITE_BOX, "--feedback action", "C&W sees gradients"),
    Exclusion(WHITE_BOX, "--surrogate", "C&W needs the victim's gradients"),
    Exclusion(WHITE_BOX, "--defence", "C&W needs gradients, which a filter does not pass on"),
    Exclusion(WHITE_BOX, "--surface screen", "C&W needs gradients, which the resizing does not pass on"),
    Exclusion(WHITE_BOX, RECURRENT_AGENT, "C&W attacks single frames, and does not follow a state"),
    Exclusion(WHITE_BOX, RANDOM_AGENT, "C&W would judge a single lucky draw"),
    Exclusion(GRADIENTS, "--feedback action", "gradients reveal more than the action"),
    Exclusion(GRADIENTS, "--surface screen", "the resizing passes on no gradients"),
    Exclusion(VICTIMS_GRADIENTS, "--defence", "a filter passes on no gradients"),
    Exclusion("--ceiling", RANDOM_AGENT, "the best of thousands of draws would be luck"),
    Exclusion(SEVERAL_OBJECTIVES, "--surrogate", "the Pareto front would be the surrogate's, not the victim's"),
    Exclusion(SEVERAL_OBJECTIVES, RANDOM_AGENT, "the Pareto front would be made of lucky draws"),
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
