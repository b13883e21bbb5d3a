"""The pixel encoding (Eq. 6): a candidate is integers `[n, 3]`, each row being row, column, value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, Frames, Ints
from .errors import FewpixError, check_choice, check_number

PAINTS = ("replace", "add")
CHANNELS = ("all", "newest")
VALUES = ("any", "extreme")


@dataclass(frozen=True, kw_only=True)
class PixelSpace:
    """Which candidates exist, and what each does to a frame.

    Attributes:
        pixels: n, the number of pixels in a candidate.
        shape: the frame's `(channels, height, width)`.
        paint: "replace" writes the value; "add" adds it and clips at 255, as in Eq. 7.
        channels: "all" paints every stacked frame, "newest" only the last.
        values: "any" of 0..255, or only the "extreme" 0 and 255.
    """

    pixels: int = 1
    shape: tuple[int, int, int] = (4, 84, 84)
    paint: str = "replace"
    channels: str = "all"
    values: str = "any"

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        check_number("pixels", self.pixels, 1, self.shape[1] * self.shape[2], whole=True)
        check_choice("paint mode", self.paint, PAINTS)
        check_choice("channel mode", self.channels, CHANNELS)
        check_choice("value range", self.values, VALUES)

    @cached_property
    def high(self) -> Ints:
        """The largest row, column and value, `[3]`. The smallest are all 0."""
        return np.array([self.shape[1] - 1, self.shape[2] - 1, 255])

    @property
    def painted_channels(self) -> slice:
        """The channels that a candidate changes."""
        return slice(self.shape[0] - 1 if self.channels == "newest" else 0, self.shape[0])

    def sample(self, rng: np.random.Generator, count: int, *, extreme: bool = False) -> Ints:
        """`[count, n, 3]` uniform candidates; with `extreme`, values are 0 or 255."""
        candidates = rng.integers(0, self.high + 1, size=(count, self.pixels, 3))
        if extreme or self.values == "extreme":
            _to_extremes(candidates)
        return candidates

    def round(self, vectors: ArrayLike) -> Ints:
        """The nearest candidates `[B, n, 3]` to real vectors `[B, 3n]` or `[B, n, 3]`, in pixel units."""
        points = np.rint(vectors).reshape(-1, self.pixels, 3)
        candidates = np.minimum(np.maximum(points, 0), self.high).astype(np.int64)
        if self.values == "extreme":
            _to_extremes(candidates)
        return candidates

    def from_unit(self, genes: Floats) -> Ints:
        """Candidates `[B, n, 3]` from genes `[B, 3n]` in 0..1. Every integer gets an equal share of the range."""
        candidates = (genes.reshape(-1, self.pixels, 3) * self._cells).astype(np.int64)
        if self.values == "extreme":
            _to_extremes(candidates)
        return candidates

    def to_unit(self, candidates: Ints) -> Floats:
        """Genes `[B, 3n]` in 0..1 that `from_unit` maps back to these candidates."""
        return ((candidates + 0.5) / (self.high + 1)).reshape(len(candidates), 3 * self.pixels)

    @cached_property
    def _cells(self) -> Floats:
        return np.nextafter(self.high + 1.0, 0)  # just short, so that a gene of exactly 1 stays in range

    def check(self, candidates: ArrayLike) -> Ints:
        """The candidates as int64 `[B, n, 3]`, or an error that says what is wrong with them."""
        array = np.asarray(candidates)
        if array.shape[1:] != (self.pixels, 3):
            raise FewpixError(f"Candidates must have shape [batch, {self.pixels}, 3], not {list(array.shape)}.")
        if array.dtype.kind not in "iu":
            raise FewpixError(f"Candidates must be integers, not {array.dtype}; PixelSpace.round makes them so.")
        array = array.astype(np.int64, order="C")
        outside = array.view(np.uint64) > self._unsigned_high  # negative numbers wrap to huge ones
        if np.count_nonzero(outside):
            raise FewpixError(
                f"The pixel {array[outside.any(axis=2)][0].tolist()} is out of range: "
                f"row, column and value run from 0 to {self.high.tolist()}."
            )
        if self.values == "extreme" and np.count_nonzero(array[:, :, 2] % 255):
            raise FewpixError("Values are limited to 0 and 255 here; PixelSpace.round moves them there.")
        return array

    @cached_property
    def _unsigned_high(self) -> np.typing.NDArray[np.uint64]:
        return self.high.astype(np.uint64)

    def apply(self, frame: Frames, candidates: ArrayLike) -> Frames:
        """Painted copies `[B, C, H, W]` of a frame `[C, H, W]`. Of two equal positions, the later wins."""
        rows, columns, values = self.check(candidates).transpose(2, 0, 1)
        painted = np.repeat(frame[None], len(rows), axis=0)
        places = np.arange(len(rows))[:, None] * frame.size + rows * self.shape[2] + columns
        for channel in range(self.shape[0])[self.painted_channels]:
            levels = np.minimum(frame[channel, rows, columns] + values, 255) if self.paint == "add" else values
            painted.put(places + channel * frame[0].size, levels)  # in order, so the later wins
        return painted

    def changes(self, frame: Frames, candidate: Ints) -> Ints:
        """What a candidate `[n, 3]` adds to each channel at each of its pixels, `[n, C]`. Overruled pixels add 0."""
        changes, channels = np.zeros((self.pixels, self.shape[0]), np.int64), self.painted_channels
        winners = {(row, column): (i, value) for i, (row, column, value) in enumerate(candidate.tolist())}
        for (row, column), (i, value) in winners.items():
            before = frame[channels, row, column].tolist()
            changes[i, channels] = [min(value, 255 - old) if self.paint == "add" else value - old for old in before]
        return changes

    def contrast(self, frame: Frames) -> Floats:
        """How much the values 0 and 255 change each pixel, `[H, W, 2]`: a mean over channels, in 0..1."""
        brightness = frame[self.painted_channels].mean(axis=0) / 255
        return np.stack([brightness * (self.paint == "replace"), 1 - brightness], axis=-1)


def _to_extremes(candidates: Ints) -> None:
    candidates[..., 2] = (candidates[..., 2] >> 7) * 255
