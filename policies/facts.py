"""What is known about a policy beyond its weights: stated by the user, stated by the file, or assumed."""

from dataclasses import fields
from typing import Any

import numpy as np

from fewpix import FewpixError, PolicyInfo, Preprocessing
from fewpix.plugin import check_choice, check_number, unknown

OUTPUTS = ("logits", "probabilities", "q-values")
_PREPROCESSING = {field.name: field.default for field in fields(Preprocessing)}
_OPTIONS = (
    "game",
    "name",
    "outputs",
    "strides",
    "padding",
    "activation",
    "scale",
    "input_shape",
    "channels_last",
)


class Facts:
    """The user's word comes first, then the file's (`stated`), then the format's (`conventions`).

    Every convention that gets used is recorded in `assumed`.
    """

    def __init__(self, options: dict[str, Any], name: str) -> None:
        for key in options.keys() - {*_OPTIONS, *_PREPROCESSING}:
            raise unknown("policy option", key, [*_OPTIONS, *_PREPROCESSING])
        self._options, self._used = options, {"game", "name"}
        self.name: str = str(options.get("name", name))
        self.game: str | None = options.get("game")
        self.format = "state dict"
        self.stated: dict[str, Any] = {}
        self.conventions: dict[str, Any] = {}
        self.assumed: dict[str, Any] = {}

    def get(self, key: str, usual: Any = None) -> Any:
        """The best available value. With none at all, an error that says which option is needed."""
        self._used.add(key)
        for source in (self._options, self.stated):
            if key in source:
                return source[key]
        value = self.conventions.get(key, usual)
        no_crop_is_usual = key == "crop" and key not in self.conventions
        if value is None and not no_crop_is_usual:
            need = f"--outputs {'|'.join(OUTPUTS)}" if key == "outputs" else f"--assume {key}=..."
            raise FewpixError(f"It does not say its {key}. Give {need} ({key}= in Python).")
        self.assumed[key] = value
        return value

    def integers(self, key: str, count: int, low: int, usual: Any = None) -> tuple[int, ...]:
        """A list of `count` whole numbers."""
        value = self.get(key, usual)
        numbers = np.atleast_1d(value).tolist()
        if len(numbers) != count:
            raise FewpixError(f"{key} must list {count} numbers, not {value!r}.")
        for number in numbers:
            check_number(key, number, low, whole=True)
        return tuple(numbers)

    def input_shape(self, usual: Any) -> tuple[int, int, int]:
        """`(channels, height, width)`."""
        channels, height, width = self.integers("input_shape", 3, 1, usual)
        return channels, height, width

    def scale(self, usual: float = 1 / 255) -> float:
        """What the network expects pixel values in 0..255 to be multiplied by."""
        scale = self.get("scale", usual)
        check_number("scale", scale, 1e-6, 1e6)
        return float(scale)

    def outputs(self) -> str:
        """What the network gives."""
        outputs = str(self.get("outputs")).lower().replace("_", "-")
        check_choice("kind of output", outputs, OUTPUTS)
        return outputs

    def info(self, input_shape: tuple[int, int, int], actions: int, **known: Any) -> PolicyInfo:
        """The finished description. An option that nothing asked for is an error."""
        preprocessing = Preprocessing(**{key: self.get(key, usual) for key, usual in _PREPROCESSING.items()})
        outputs = self.outputs()
        for key in self._options.keys() - self._used:
            raise FewpixError(f"The option {key} does not apply to this kind of policy ({self.format}).")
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
            assumed=self.assumed,
            **known,
        )
