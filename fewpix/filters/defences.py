"""Defences: filters that stand between the preprocessing and the policy."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from .. import hooks
from ..arrays import Frames
from ..compiling import compiled
from ..components.specs import described
from ..errors import FewpixError, check_number
from ..objectives import check_keywords, required_keywords
from ..painting import Edits
from ..policy import Policy
from ..seeding import generator
from .base import Filtered, frozen
from .local import FRAMES_TO_CHECK, check_reach_everywhere, passed_and_checked, passed_locally
from .repair import Repair, Repaired

Defence = Callable[..., Frames]  # from a read-only uint8 frame `[C, H, W]` to a new one. If random, it asks for `rng`


@dataclass(frozen=True)
class Median:
    """Each pixel becomes the median of the `size` x `size` square around it, in each channel."""

    size: int = 3

    def __post_init__(self) -> None:
        check_number("size", self.size, 3, 31, whole=True)
        if self.size % 2 == 0:
            raise FewpixError(f"A median's size must be odd, not {self.size}.")

    @property
    def reach(self) -> int:
        return self.size // 2

    def __call__(self, frame: Frames) -> Frames:
        return np.array([cv2.medianBlur(channel, self.size) for channel in frame])


@dataclass(frozen=True)
class Despeckle:
    """Each value is clamped to the range of its eight neighbours, in each channel."""

    reach = 1

    def __call__(self, frame: Frames) -> Frames:
        return _despeckled(frame)


@compiled()
def _despeckled(frame: Frames) -> Frames:
    """Beyond an edge the frame is mirrored, so the missing neighbours only repeat the others."""
    depth, rows, columns = frame.shape
    out, low, high = np.empty(frame.shape, np.uint8), np.empty(columns + 2, np.uint8), np.empty(columns + 2, np.uint8)
    for channel in range(depth):
        for row in range(rows):
            above = frame[channel, row - 1 if row else min(1, rows - 1)]
            below = frame[channel, row + 1 if row + 1 < rows else max(row - 1, 0)]
            line, clamped = frame[channel, row], out[channel, row]
            for i in range(columns):
                low[i + 1], high[i + 1] = min(above[i], line[i], below[i]), max(above[i], line[i], below[i])
            for side in (low, high):
                side[0], side[-1] = side[min(2, columns)], side[max(columns - 1, 1)]
            for i in range(columns):
                least, most = min(low[i], low[i + 2], above[i], below[i]), max(high[i], high[i + 2], above[i], below[i])
                clamped[i] = min(max(line[i], least), most)
    return out


@dataclass(frozen=True)
class BitDepth:
    """Each value is rounded to the nearest of 2 ** `bits` even levels from 0 to 255 (Xu et al., 2018)."""

    bits: int = 4

    reach = 0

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


_KNOWN_REACH = (Median, Despeckle, BitDepth)


def is_random(defence: Defence) -> bool:
    """Whether a defence draws random numbers, which it asks for with the keyword `rng`."""
    return "rng" in required_keywords(defence)


def behind(policy: Policy, defence: Defence, seed: int, *, try_out: bool = True) -> Filtered:
    """The policy behind a defence of any kind. A run has `try_out` refuse a faulty defence once, before any game."""
    if isinstance(defence, Repair):
        return Repaired(policy, defence)
    defended = Defended(policy, defence, seed)
    if try_out:
        defended.try_out()
    return defended


class Defended(Filtered):
    """A policy behind a function of whole frames.

    A defence may have the attribute `reach`: how many pixels away a change can alter its output. A batch of queries
    then filters only those neighbourhoods. A user's word for it is checked in every batch, against whole frames.

    A random defence draws anew for every answer. Its numbers follow from the seed, the occasion that `at` names, the
    frame and how many answers its oracle has given, so a game does not depend on what was played before it. A candidate
    that changes nothing gets the clean frame's draw, since another would credit the attack with what the defence does.
    """

    def __init__(self, inner: Policy, defence: Defence, seed: int) -> None:
        super().__init__(inner, inner.info)
        check_keywords("defence", defence, ["rng"])
        self._defence, self._seed, self._random = defence, seed, is_random(defence)
        self._occasion: tuple[object, ...] = ()
        self.answers_vary |= self._random
        self.reach = None if self._random else hooks.reach(defence)
        self.screen_filter = defence if type(defence) in _KNOWN_REACH else None
        if self.reach is not None:
            check_number("A defence's reach", self.reach, 0, whole=True)

    def try_out(self) -> None:
        """Refuse a defence that keeps a state, or whose reach already fails on noise."""
        noise = generator(0, "defence").integers(0, 256, self.info.input_shape, np.uint8)
        if len({self.filter(noise).tobytes() for _ in range(3)}) > 1:
            raise FewpixError(
                "The defence gives one frame different results, so no run could be repeated. "
                "Keep no state in it, and draw its random numbers from a keyword-only parameter `rng`."
            )
        if self.reach is not None and type(self._defence) not in _KNOWN_REACH:
            for frame in (noise, noise // 128 * 100):
                check_reach_everywhere(self.filter, self.reach, frame)

    def at(self, *occasion: object) -> Self:
        defended = super().at(*occasion)
        if self._random:
            defended._occasion = self._occasion + occasion
        return defended

    def filter(self, frame: Frames) -> Frames:
        return self._defend(frame, self._draws(frame, "clean"))

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        draws, reach = self._draws(frame, "queries"), self.reach
        known = type(self._defence) in _KNOWN_REACH

        def defended(edited: Frames) -> Frames:
            drawn = self._defend(edited, draws)
            return filtered if self._random and np.array_equal(edited, frame) else drawn

        def passed(edits: Edits) -> Edits:
            if reach is not None and edits.table.shape[1] * (4 * reach + 1) ** 2 < frame[0].size:
                if known:
                    return passed_locally(self.filter, reach, frame, filtered, edits)
                if len(edits) > FRAMES_TO_CHECK:
                    return passed_and_checked(self.filter, reach, frame, filtered, edits)
            return Edits.between(filtered, (defended(edits[i : i + 1].apply(frame)[0]) for i in range(len(edits))))

        return passed

    def oracle_kind(self, pixels: int) -> str:
        return "dense" if self._random else super().oracle_kind(pixels)

    def _draws(self, frame: Frames, purpose: str) -> dict[str, np.random.Generator]:
        if not self._random:
            return {}
        occasion = [described(part) for part in self._occasion]
        return {"rng": generator(self._seed, "defence", purpose, zlib.crc32(frame.data), *occasion)}

    def _defend(self, frame: Frames, draws: dict[str, np.random.Generator]) -> Frames:
        defended = np.ascontiguousarray(self._defence(frozen(frame), **draws))
        if defended.dtype != np.uint8 or defended.shape != frame.shape:
            raise FewpixError(
                f"A defence must return uint8 of shape {list(frame.shape)}, "
                f"not {defended.dtype} of shape {list(defended.shape)}."
            )
        return defended
