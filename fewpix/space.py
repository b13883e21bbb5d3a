"""The pixel encoding (Eq. 6): a candidate is integers `[n, 3]`, each row being row, column, value."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, Frames, Ints, check_frames
from .compiling import compiled
from .errors import FewpixError, check_number
from .painting import Edits, mean_contrast, paint
from .threat import PaintRules


@dataclass(frozen=True, kw_only=True)
class PixelSpace(PaintRules):
    """Which candidates of `pixels` pixels exist on frames of `shape` `(C, H, W)`, and what each does to a frame."""

    pixels: int = 1
    shape: tuple[int, int, int] = (4, 84, 84)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        check_number("pixels", self.pixels, 1, self.shape[1] * self.shape[2], whole=True)
        super().__post_init__()

    @classmethod
    def under(cls, rules: PaintRules, shape: tuple[int, int, int], pixels: int) -> "PixelSpace":
        """The candidates of this many pixels that a threat model allows on frames of this shape."""
        return cls(pixels=pixels, shape=shape, **{rule.name: getattr(rules, rule.name) for rule in fields(PaintRules)})

    @cached_property
    def high(self) -> Ints:
        """The largest row, column and value, `[3]`. The smallest are all 0."""
        return np.array([self.shape[1] - 1, self.shape[2] - 1, 255])

    @property
    def painted_channels(self) -> slice:
        """The channels that a candidate changes."""
        return slice(self.shape[0] - 1 if self.channels == "newest" else 0, self.shape[0])

    def edits(self, frame: Frames, candidates: Ints) -> Edits:
        """What candidates `[B, n, 3]` do to a contiguous uint8 frame. Neither is checked; `apply` checks both."""
        return paint(self, frame, candidates)

    def sample(self, rng: np.random.Generator, count: int, *, extreme: bool = False) -> Ints:
        """`[count, n, 3]` uniform candidates; with `extreme`, values are 0 or 255."""
        candidates = rng.integers(0, self.high + 1, size=(count, self.pixels, 3))
        return _to_extremes(candidates) if extreme or self.values == "extreme" else candidates

    def round(self, vectors: ArrayLike) -> Ints:
        """The nearest candidates `[B, n, 3]` to real vectors `[B, 3n]` or `[B, n, 3]`, in pixel units."""
        points = np.rint(vectors).reshape(-1, self.pixels, 3)
        candidates = np.minimum(np.maximum(points, 0), self.high).astype(np.int64)
        return _to_extremes(candidates) if self.values == "extreme" else candidates

    def from_unit(self, genes: Floats) -> Ints:
        """Candidates `[B, n, 3]` from genes `[B, 3n]` in 0..1. Every integer gets an equal share of the range."""
        candidates = _to_cells(genes.reshape(-1, self.pixels, 3), self.high)
        return _to_extremes(candidates) if self.values == "extreme" else candidates

    def to_unit(self, candidates: Ints) -> Floats:
        """Genes `[B, 3n]` in 0..1 that `from_unit` maps back to these candidates."""
        return ((candidates + 0.5) / (self.high + 1)).reshape(len(candidates), 3 * self.pixels)

    def check(self, candidates: ArrayLike) -> Ints:
        """The candidates as int64 `[B, n, 3]`, or an error that says what is wrong with them."""
        array = np.asarray(candidates)
        if array.shape[1:] != (self.pixels, 3):
            raise FewpixError(f"Candidates must have shape [batch, {self.pixels}, 3], not {list(array.shape)}.")
        if array.dtype.kind not in "iu":
            raise FewpixError(f"Candidates must be integers, not {array.dtype}; PixelSpace.round makes them so.")
        array = array.astype(np.int64, order="C")
        if (outside := _first_outside(array, self.high)) >= 0:
            raise FewpixError(
                f"The pixel {array.reshape(-1, 3)[outside].tolist()} is out of range: "
                f"row, column and value run from 0 to {self.high.tolist()}."
            )
        if self.values == "extreme" and np.count_nonzero(array[:, :, 2] % 255):
            raise FewpixError("Values are limited to 0 and 255 here; PixelSpace.round moves them there.")
        return array

    def apply(self, frame: Frames, candidates: ArrayLike) -> Frames:
        """Painted copies `[B, C, H, W]` of a frame `[C, H, W]`. Of two equal positions, the later wins."""
        frame = check_frames(frame, self.shape, batched=False)
        return self.edits(frame, self.check(candidates)).apply(frame)

    def changes(self, frame: Frames, candidate: Ints) -> Ints:
        """What a candidate `[n, 3]` adds to each channel at each of its pixels, `[n, C]`. Overruled pixels add 0."""
        frame = check_frames(frame, self.shape, batched=False)
        return self.edits(frame, self.check(candidate[None])).changes(frame)[0]

    def contrast(self, frame: Frames) -> Floats:
        """How much the values 0 and 255 change each pixel, `[H, W, 2]`: a mean over channels, in 0..1."""
        return mean_contrast(self, check_frames(frame, self.shape, batched=False)[self.painted_channels])


@compiled(_nrt=False)
def _first_outside(candidates: Ints, high: Ints) -> int:
    """The number of the first pixel that is out of range, or -1. In numpy this would be a tenth of a query."""
    for b in range(candidates.shape[0]):
        for i in range(candidates.shape[1]):
            for k in range(3):
                if not 0 <= candidates[b, i, k] <= high[k]:
                    return b * candidates.shape[1] + i
    return -1


@compiled()
def _to_cells(genes: Floats, high: Ints) -> Ints:
    """`(genes * cells).astype(int)`, which in numpy is slow on a GA's small batches."""
    cells = np.nextafter(high + 1.0, 0.0)  # just short, so that a gene of exactly 1 stays in range
    candidates = np.empty(genes.shape, np.int64)
    for b, i, k in np.ndindex(genes.shape):
        candidates[b, i, k] = genes[b, i, k] * cells[k]
    return candidates


def _to_extremes(candidates: Ints) -> Ints:
    candidates[..., 2] = (candidates[..., 2] >> 7) * 255
    return candidates
