"""When to attack. A threshold is a number, "mean" (of clean play), or a share of clean frames such as "10%"."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .arrays import Floats, safe_log
from .errors import FewpixError, check_number

__all__ = ["Always", "LowEntropy", "PreferenceGap", "RandomTiming", "Trigger", "entropy"]

Threshold = float | str


class Trigger(Protocol):
    """Any callable of this form.

    If it has a method `calibrate(clean, rng)`, that is called first with the clean game's probabilities `[T, A]`.
    """

    def __call__(self, probabilities: Floats) -> bool:
        """Whether to attack the frame with these probabilities `[A]`."""


def entropy(probabilities: Floats) -> Floats:
    """Eq. 8: Shannon entropy along the last axis, normalised to 0..1."""
    return -(probabilities * safe_log(probabilities)).sum(axis=-1) / np.log(probabilities.shape[-1])


def parse_threshold(threshold: object) -> Threshold:
    """The threshold in its one spelling: a float in 0..1, "mean" or "10%"."""
    text = str(threshold).strip().lower()
    if text == "mean":
        return text
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise FewpixError(
            f"A threshold is a number from 0 to 1, mean, or a share such as 10%, not '{threshold}'."
        ) from None
    check_number("threshold", number, 0, 100 if text.endswith("%") else 1)
    return f"{number:g}%" if text.endswith("%") else number


@dataclass
class _Thresholded:
    """Attacks when a measure of the probabilities, times `sign`, is below the threshold times `sign`."""

    threshold: Threshold = "mean"
    level: float = field(init=False, repr=False, default=np.nan)
    sign = 1

    def __post_init__(self) -> None:
        self.threshold = parse_threshold(self.threshold)
        if not isinstance(self.threshold, str):
            self.level = self.threshold

    def measure(self, probabilities: Floats) -> Floats:
        return entropy(probabilities)

    def calibrate(self, clean: Floats, rng: np.random.Generator) -> None:
        measured = self.measure(clean)
        if self.threshold == "mean":
            self.level = measured.mean()
        elif isinstance(self.threshold, str):
            share = float(self.threshold[:-1]) / 100
            if share == 0:
                self.level = -self.sign * np.inf
            elif share == 1:
                self.level = self.sign * np.inf
            else:
                self.level = self.sign * float(np.quantile(self.sign * measured, share))

    def __call__(self, probabilities: Floats) -> bool:
        return bool(self.sign * self.measure(probabilities) < self.sign * self.level)


class LowEntropy(_Thresholded):
    """Eq. 9: attack when the normalised entropy is below the threshold."""


class PreferenceGap(_Thresholded):
    """Lin et al.'s timing: attack when the largest probability exceeds the smallest by more than the threshold."""

    sign = -1

    def measure(self, probabilities: Floats) -> Floats:
        return np.ptp(probabilities, axis=-1)


class RandomTiming(_Thresholded):
    """The control: attack at random, as often as the entropy trigger with this threshold fires in clean play."""

    def calibrate(self, clean: Floats, rng: np.random.Generator) -> None:
        super().calibrate(clean, rng)
        self._rate, self._rng = np.mean(self.measure(clean) < self.level), rng

    def __call__(self, probabilities: Floats) -> bool:
        return bool(self._rng.random() < self._rate)


@dataclass(frozen=True)
class Always:
    """Attack every frame."""

    def __call__(self, probabilities: Floats) -> bool:
        return True
