"""Defences: filters that stand between the preprocessing and the policy."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Frames
from ..errors import FewpixError, check_number
from ..objectives import check_keywords, required_keywords
from ..painting import Edits
from ..policy import Policy
from ..seeding import generator
from .base import Filtered

Defence = Callable[..., Frames]  # from a read-only uint8 frame `[C, H, W]` to a new one. If random, it asks for `rng`


@dataclass(frozen=True)
class Median:
    """Each pixel becomes the median of the `size` x `size` square around it, in each channel."""

    size: int = 3

    def __post_init__(self) -> None:
        check_number("size", self.size, 3, 31, whole=True)
        if self.size % 2 == 0:
            raise FewpixError(f"A median's size must be odd, not {self.size}.")

    def __call__(self, frame: Frames) -> Frames:
        return np.stack([cv2.medianBlur(channel, self.size) for channel in frame])


@dataclass(frozen=True)
class BitDepth:
    """Each value is rounded to the nearest of 2 ** `bits` even levels from 0 to 255 (Xu et al., 2018)."""

    bits: int = 4

    def __post_init__(self) -> None:
        check_number("bits", self.bits, 1, 8, whole=True)

    def __call__(self, frame: Frames) -> Frames:
        step = 255 / (2**self.bits - 1)
        levels = np.rint(np.rint(np.arange(256) / step) * step).astype(np.uint8)
        return levels.take(frame)


@dataclass(frozen=True)
class Noise:
    """Gaussian noise with a standard deviation of `sigma` grey levels is added to every value."""

    sigma: float = 4.0

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, 0, 255)

    def __call__(self, frame: Frames, *, rng: np.random.Generator) -> Frames:
        noisy = frame + self.sigma * rng.standard_normal(frame.shape, np.float32)
        return np.rint(noisy).clip(0, 255).astype(np.uint8)


class Defended(Filtered):
    """A policy behind a defence.

    A random defence draws anew for every answer. Its numbers follow from the seed, the frame and how many answers that
    frame has had, so a game does not depend on what was played before it. A candidate that changes nothing gets the
    clean frame's draw, since another draw would credit the attack with what the defence does.
    """

    def __init__(self, inner: Policy, defence: Callable[..., Frames], seed: int) -> None:
        super().__init__(inner, inner.info)
        check_keywords("defence", defence, ["rng"])
        self._defence, self._seed, self._random = defence, seed, "rng" in required_keywords(defence)
        self.answers_vary |= self._random
        frame = generator(0, "defence").integers(0, 256, inner.info.input_shape, np.uint8)
        if len({self.filter(frame).tobytes() for _ in range(3)}) > 1:
            raise FewpixError(
                "The defence gives one frame different results, so no run could be repeated. "
                "Keep no state in it, and draw its random numbers from a keyword-only parameter `rng`."
            )

    def filter(self, frame: Frames) -> Frames:
        return self._defend(frame, self._draws(frame, "clean"))

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        draws = self._draws(frame, "queries")

        def defended(edited: Frames) -> Frames:
            drawn = self._defend(edited, draws)
            return filtered if self._random and np.array_equal(edited, frame) else drawn

        def passed(edits: Edits) -> Edits:
            return Edits.between(filtered, (defended(edits[i : i + 1].apply(frame)[0]) for i in range(len(edits))))

        return passed

    def oracle_kind(self, pixels: int) -> str:
        return "dense" if self._random else super().oracle_kind(pixels)

    def _draws(self, frame: Frames, purpose: str) -> dict[str, np.random.Generator]:
        return {"rng": generator(self._seed, "defence", purpose, zlib.crc32(frame.data))} if self._random else {}

    def _defend(self, frame: Frames, draws: dict[str, np.random.Generator]) -> Frames:
        given = frame.view()
        given.flags.writeable = False
        defended = np.ascontiguousarray(self._defence(given, **draws))
        if defended.dtype != np.uint8 or defended.shape != frame.shape:
            raise FewpixError(
                f"A defence must return uint8 of shape {list(frame.shape)}, "
                f"not {defended.dtype} of shape {list(defended.shape)}."
            )
        return defended
