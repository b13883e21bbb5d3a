"""What is known about a policy beyond its weights: stated by the user, stated by the file, or assumed."""

import math
import sys
from dataclasses import fields
from typing import Any

from fewpix import FewpixError, PolicyInfo, Preprocessing
from fewpix.plugin import SCREEN_SIZES, Atari, check_choice, check_flag, check_number, unknown

Value = Any  # of an option, as the user or a file gave it, before it is checked

OUTPUTS = ("logits", "probabilities", "q-values")
MAX_SIDE, MAX_INPUTS = 2048, 2**22
GIVE_SCALE = "Give --assume scale=1 for 0..255, or scale=1/255 for 0..1 (scale= in Python)."

PREPROCESSING = {field.name: field.default for field in fields(Preprocessing)}
_DONE_BY_SCREEN = ("order", "crop", "transpose", "colour", "interpolation")
_OPTIONS = (
    "game",
    "name",
    "outputs",
    "strides",
    "padding",
    "activation",
    "unnamed",
    "scale",
    "input_shape",
    "channels_last",
    "newest_first",
    "network",
    "support",
    "quantiles",
    "topology",
    "preprocessing",
    "weights",
)


class Facts:
    """A policy's settings: the user's options override the file (`stated`), and that the format's `conventions`.

    Every convention that gets used is recorded in `assumed`.
    """

    def __init__(self, options: dict[str, Value], name: str) -> None:
        if unexpected := options.keys() - {*_OPTIONS, *PREPROCESSING}:
            raise unknown("policy option", min(unexpected), [*_OPTIONS, *PREPROCESSING])
        self._options = Preprocessing.expand_preset(options)
        self._preset = options.get("preprocessing")
        self._used = {"game", "name"}
        self.name: str = str(options.get("name", name))
        self.game: str | None = options.get("game")
        self.format = "state dict"
        self.file_name = ""
        self.stated: dict[str, Value] = {}
        self.conventions: dict[str, Value] = {}
        self.assumed: dict[str, Value] = {}

    def start_again(self, format: str) -> None:
        """Forget what a reading that failed has used and assumed."""
        self.format = format
        self._used = {"game", "name"}
        self.conventions = {}
        self.assumed = {}

    def given(self, key: str) -> bool:
        """Whether the user gave this option."""
        return key in self._options

    def has(self, key: str) -> bool:
        """Whether the user, the file or the format's conventions give a value for this option."""
        return key in self._options or key in self.stated or key in self.conventions

    def get(self, key: str, usual: Value = None) -> Value:
        """Return an option's value from the source with the highest priority, or raise an error that asks for it."""
        self._used.add(key)
        for source in (self._options, self.stated):
            if key in source:
                return source[key]
        value = self.conventions.get(key, usual)
        none_is_usual = key in PREPROCESSING and key not in self.conventions
        if value is None and not none_is_usual:
            need = f"--outputs {'|'.join(OUTPUTS)}" if key == "outputs" else f"--assume {key}=..."
            raise FewpixError(f"It does not say its {key}. Give {need} ({key}= in Python).")
        self.assumed[key] = value
        return value

    def flag(self, key: str) -> bool:
        """Return a boolean option, which defaults to false."""
        value = self.get(key, False)
        check_flag(key, value)
        return bool(value)

    def listed(self, key: str, usual: Value = None) -> list[Value]:
        """Return an option as a list. The text `a,b` has two items, and a single value has one."""
        value = self.get(key, usual)
        if isinstance(value, str):
            return [item.strip() for item in value.split(",")]
        value = value.tolist() if hasattr(value, "tolist") else value
        return list(value) if isinstance(value, list | tuple | range) else [value]

    def integers(self, key: str, count: int, low: int, high: int, usual: Value = None) -> tuple[int, ...]:
        """Return an option that must be `count` integers in `low..high`."""
        numbers = self.listed(key, usual)
        if len(numbers) != count:
            raise FewpixError(f"{key} must list {count} numbers, not {self.get(key, usual)!r}.")
        for number in numbers:
            check_number(key, number, low, high, whole=True)
        return tuple(map(int, numbers))

    def input_shape(self, usual: Value) -> tuple[int, int, int]:
        """Return the input shape, `(channels, height, width)`."""
        shape = self.integers("input_shape", 3, 1, MAX_SIDE, usual)
        check_number("The size of input_shape", math.prod(shape), 1, MAX_INPUTS, whole=True)
        return shape[0], shape[1], shape[2]

    def scale(self, usual: float = 1 / 255) -> float:
        """Return the factor by which pixel values in 0..255 are multiplied before they enter the network."""
        scale = self.get("scale", usual)
        check_number("scale", scale, 1e-6, 1e6)
        return float(scale)

    def note_input_gain(self, gain: float) -> None:
        """Take account of the factor by which the network is seen to multiply its own input."""
        if self.has("scale") or gain >= 0.01:
            return
        if not 1 / 257 < gain < 1 / 126:  # to 0..1, or to -1..1
            raise FewpixError(f"It multiplies its input by {gain:.3g}, which does not tell its range. {GIVE_SCALE}")
        self.conventions["scale"] = 1

    def outputs(self) -> str:
        """Return the kind of the network's outputs, one of OUTPUTS."""
        outputs = str(self.get("outputs")).lower().replace("_", "-")
        check_choice("kind of output", outputs, OUTPUTS)
        return outputs

    def newest_first(self) -> bool:
        """Whether the network takes its stack in the reverse of fewpix's order."""
        if self.flag("newest_first") and self.has("colour") and self.flag("colour"):
            raise FewpixError("newest_first reverses all channels, so it cannot go with colour.")
        return self.flag("newest_first")

    def info(
        self,
        input_shape: tuple[int, int, int],
        actions: int,
        *,
        layers: tuple[str, ...] = (),
        sha256: str | None = None,
    ) -> PolicyInfo:
        """Build the PolicyInfo, and refuse any option of the user's that the reader did not use."""
        preprocessing = self._preprocessing(input_shape)
        outputs = self.outputs()
        if unused := self._options.keys() - self._used:
            raise FewpixError(f"The option {min(unused)} does not apply to this kind of policy ({self.format}).")
        if actions < 2:
            raise FewpixError("It has a single output, so it is not a policy over discrete actions.")
        return PolicyInfo(
            name=self.name,
            format=self.format,
            input_shape=input_shape,
            actions=actions,
            outputs=outputs,
            game=self.game,
            preprocessing=preprocessing,
            layers=layers,
            assumed=self.assumed,
            sha256=sha256,
        )

    def _preprocessing(self, shape: tuple[int, int, int]) -> Preprocessing:
        if shape[0] % 3 == 0 and shape[1:] in SCREEN_SIZES:  # the emulator's screens as they come, through no wrapper
            self.conventions |= {"colour": True, "max_pool": False}
        screen = _screen_name(self.get("screen"))
        if self._preset == "envpool" and self.game and Atari(game=self.game).screen_size != SCREEN_SIZES[0]:
            raise FewpixError(f"EnvPool cuts off {self.game}'s screen after row 210. Play it with --env instead.")
        self.assumed.pop("screen", None)
        keys = [key for key in PREPROCESSING if key != "screen"]
        if screen is not None:
            keys = [key for key in keys if key not in _DONE_BY_SCREEN or self.given(key)]
        return Preprocessing(screen=screen, **{key: self.get(key, PREPROCESSING[key]) for key in keys})


def _screen_name(screen: object) -> str | None:
    """A function's `module:name` if another process could import it, and else a label."""
    if screen is None or (isinstance(screen, str) and ":" in screen):
        return screen
    if not callable(screen):
        raise FewpixError(f"screen must be a function or its module:name, not {screen!r}.")
    module, name = getattr(screen, "__module__", ""), getattr(screen, "__name__", type(screen).__name__)
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is screen:
        return f"{module}:{name}"
    return f"<{name.strip('<>')}>"
