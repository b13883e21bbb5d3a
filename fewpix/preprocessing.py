"""How an Atari screen becomes a policy's input. It must match training, or every number is meaningless."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .errors import FewpixError, check_choice, check_flag, check_number

ORDERS = ("max-grey-resize", "max-resize-grey", "grey-max-resize", "grey-resize-max")
MAX_FRAME_SKIP = 100
SCREEN_SIZES = tuple((rows, 160) for rows in (210, 214, 220, 230, 250))  # of all games; the first is the usual one

_MOVES = ("UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT")
ACTIONS = ("NOOP", "FIRE", *_MOVES, *(f"{move}FIRE" for move in _MOVES))

_DONE_BY_SCREEN = ("order", "crop", "transpose", "colour", "interpolation")
_SHRINKING = {"colour": False, "crop": None, "transpose": False, "interpolation": "area", "screen": None}

_USUAL = {"frame_skip": 4, "max_pool": True, "interpolation": "area", "crop": None, "transpose": False}
PRESETS: dict[str, dict[str, object]] = {
    "ale-vector": _USUAL | {"order": "grey-max-resize", "first_stack": "zeros"},
    "cleanrl": _USUAL | {"order": "max-resize-grey", "first_stack": "repeat"},
    # EnvPool's ids end in -v5, but unlike gymnasium's they have no sticky actions.
    "envpool": _USUAL | {"order": "grey-max-resize", "first_stack": "repeat", "sticky": 0.0},
    "gymnasium": _USUAL | {"order": "grey-max-resize", "first_stack": "repeat"},
    "sb3": _USUAL | {"order": "max-grey-resize", "first_stack": "zeros"},
}


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The defaults are those of OpenAI Baselines. The frame size and stack depth come from the network.

    Every preset has the default `frame_skip`, `max_pool`, `interpolation`, `crop` and `transpose`. The rest differs:

    - `ale-vector`: `order=grey-max-resize` and `first_stack=zeros`.
    - `envpool`: `order=grey-max-resize`, `first_stack=repeat` and `sticky=0`.
    - `gymnasium`: `order=grey-max-resize` and `first_stack=repeat`.
    - `sb3`: `order=max-grey-resize` and `first_stack=zeros`.
    - `cleanrl`: `order=max-resize-grey` and `first_stack=repeat`.

    Attributes:
        frame_skip: emulator frames per agent step, up to 100.
        sticky: the probability that the emulator repeats the previous action.
        max_pool: take the maximum of a step's last two screens.
        order: "max-grey-resize" (Baselines, SB3), "max-resize-grey" (CleanRL), or, with the emulator's own grey,
            "grey-max-resize" (gymnasium's AtariPreprocessing) or "grey-resize-max" (Kaixhin's Rainbow).
        first_stack: before the first step, older frames "repeat" the first or are "zeros".
        crop: SA-DQN's shift, from -21 to 21. Pads four columns a side and keeps 168 rows from row 21 + crop.
        transpose: swap rows and columns, as SA-DQN does.
        action_set: the game's "minimal" actions, the "first" few of those, the "full" 18, or the actions' names.
        noop_frames: emulator frames for each no-op of a start, up to 100. An agent trained without no-ops, or with
            no-ops of a whole step, has only ever seen every `frame_skip`-th frame, and may fail on the others.
        colour: no grey: every screen gives a red, a green and a blue channel. It is assumed for a network that
            takes whole RGB screens.
        interpolation: OpenCV's, for the resizing: "area" or "linear".
        screen: the user's own function in place of grey, crop and resizing: its `module:name`, or the label of an
            object. It takes uint8 RGB `[rows, 160, 3]`, and gives uint8 `[H, W]` or `[channels, H, W]`. Most
            games have 210 rows, and some have up to 250.

    Example:
        >>> fewpix.load_policy("bundled:breakout", preprocessing="sb3").preprocessing.first_stack
        'zeros'
    """

    frame_skip: int = 4
    sticky: float = 0.0
    max_pool: bool = True
    order: str = "max-grey-resize"
    first_stack: str = "repeat"
    crop: int | None = None
    transpose: bool = False
    action_set: str | tuple[str, ...] = "minimal"
    noop_frames: int = 1
    colour: bool = False
    interpolation: str = "area"
    screen: str | None = None

    def __post_init__(self) -> None:
        check_number("frame_skip", self.frame_skip, 1, MAX_FRAME_SKIP, whole=True)
        check_number("noop_frames", self.noop_frames, 1, MAX_FRAME_SKIP, whole=True)
        check_number("sticky", self.sticky, 0, 1)
        check_flag("max_pool", self.max_pool)
        check_flag("transpose", self.transpose)
        check_flag("colour", self.colour)
        check_choice("order", self.order, ORDERS)
        check_choice("first_stack", self.first_stack, ("repeat", "zeros"))
        check_choice("interpolation", self.interpolation, ("area", "linear"))
        object.__setattr__(self, "action_set", _action_set(self.action_set))
        if self.crop is not None:
            check_number("crop", self.crop, -21, 21, whole=True)
        if self.colour and self.order.startswith("grey"):
            raise FewpixError(f"order={self.order} takes the emulator's grey screens, so it cannot go with colour.")
        if self.screen is not None:
            if not isinstance(self.screen, str):
                raise FewpixError(f"screen must be a function's module:name, not {self.screen!r}.")
            for field in fields(self):
                if field.name in _DONE_BY_SCREEN and getattr(self, field.name) != field.default:
                    raise FewpixError(f"A screen function takes the place of {field.name}. Give only one of them.")

    @staticmethod
    def expand_preset(options: Mapping[str, Any]) -> dict[str, Any]:
        """Return loading options with `preprocessing=NAME` replaced by those of its fields that are not given."""
        given = dict(options)
        name = given.pop("preprocessing", None)
        if name is None:
            return given
        check_choice("preprocessing", name, PRESETS)
        preset = dict(PRESETS[name])
        if given.get("screen") is not None:
            preset = {key: value for key, value in preset.items() if key not in _DONE_BY_SCREEN}
        elif given.get("colour") is True:
            preset["order"] = Preprocessing.order  # without grey, every library takes the maximum and then resizes
        return preset | given

    def unlike_shrinking(self) -> list[str]:
        """The settings, as `name=value`, that keep it from ending in an area resize of the whole grey screen."""
        unusual = [
            f"{name}={getattr(self, name)}" for name, value in _SHRINKING.items() if getattr(self, name) != value
        ]
        return unusual if self.order.endswith("resize") else [*unusual, f"order={self.order}"]

    @property
    def code(self) -> str | None:
        """The `module:name` that playing with this preprocessing imports, if any."""
        return self.screen if self.screen is not None and ":" in self.screen else None


def applied(values: Mapping[str, object], *, atari: bool) -> dict[str, object]:
    """Return the settings without the fields of `Preprocessing` that have no effect.

    None has any unless fewpix plays the `atari` game itself, and a screen function replaces several.
    """
    unused: tuple[str, ...] = _DONE_BY_SCREEN if values.get("screen") else ()
    if not atari:
        unused = tuple(field.name for field in fields(Preprocessing))
    return {key: value for key, value in values.items() if key not in unused}


def _action_set(given: object) -> str | tuple[str, ...]:
    if isinstance(given, str) and "," in given:
        given = given.split(",")
    if not isinstance(given, list | tuple):
        check_choice("action_set", given, ("minimal", "first", "full"))
        return str(given)
    names = tuple(str(name).strip().upper() for name in given)
    for name in names:
        check_choice("action", name, ACTIONS)
    return names
