"""Defences: filters that stand between the preprocessing and the policy."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import cv2
import numpy as np

from ..arrays import Frames
from ..compiling import compiled
from ..errors import FewpixError, check_number, one_line
from ..objectives import check_keywords, optional_attribute, required_keywords
from ..painting import Edits
from ..policy import Policy
from ..seeding import generator
from .base import Filtered
from .local import passed_locally
from .repair import Repair, Repaired

Defence = Callable[..., Frames]  # from a read-only uint8 frame `[C, H, W]` to a new one. If random, it asks for `rng`
_REACH_TRIALS = 32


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


def behind(policy: Policy, defence: Defence, seed: int) -> Filtered:
    """The policy behind a defence of any kind."""
    return Repaired(policy, defence) if isinstance(defence, Repair) else Defended(policy, defence, seed)


class Defended(Filtered):
    """A policy behind a function of whole frames.

    A defence may have the attribute `reach`: how many pixels away a change can alter its output. Queries then filter
    only that neighbourhood, which is checked against filtering whole frames.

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
        self._reach = None if self._random else cast("int | None", optional_attribute(defence, "reach"))
        if self._reach is not None:
            check_number("A defence's reach", self._reach, 0, whole=True)
            self._check_reach(frame)

    def filter(self, frame: Frames) -> Frames:
        return self._defend(frame, self._draws(frame, "clean"))

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        draws = self._draws(frame, "queries")

        def defended(edited: Frames) -> Frames:
            drawn = self._defend(edited, draws)
            return filtered if self._random and np.array_equal(edited, frame) else drawn

        def passed(edits: Edits) -> Edits:
            if self._reach is not None and edits.table.shape[1] * (4 * self._reach + 1) ** 2 < frame[0].size:
                return passed_locally(partial(self._defend, draws={}), self._reach, frame, filtered, edits)
            return Edits.between(filtered, (defended(edits[i : i + 1].apply(frame)[0]) for i in range(len(edits))))

        return passed

    def oracle_kind(self, pixels: int) -> str:
        return "dense" if self._random else super().oracle_kind(pixels)

    def _check_reach(self, noise: Frames) -> None:
        """Refuse a reach with which single pixels, at the corners and elsewhere, come through differently."""
        depth, rows, columns = noise.shape
        rng = generator(0, "reach")
        table = rng.integers([rows, columns, *[256] * depth], size=(_REACH_TRIALS, 1, 2 + depth)).astype(np.int32)
        table[:4, 0, :2] = (0, 0), (0, columns - 1), (rows - 1, 0), (rows - 1, columns - 1)
        problem = f"The defence declares a reach of {self._reach}, but"
        for frame in (noise, noise // 128 * 100):
            filtered = self.filter(frame)
            try:
                local = self.passing(frame, filtered)(Edits(table)).apply(filtered)
            except Exception as error:
                raise FewpixError(f"{problem} it fails on a part of a frame: {one_line(error)}") from error
            if not np.array_equal(local, [self.filter(edited) for edited in Edits(table).apply(frame)]):
                raise FewpixError(
                    f"{problem} filtering that neighbourhood alone gives other values. Raise `reach`, or remove it if "
                    "the filter depends on the position or on the whole frame."
                )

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
