"""The pixel encoding (Eq. 6): a candidate is integers `[n, 3]`, each row being row, column, value."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .arrays import Bools, Floats, Frames, Ints, check_frames
from .compiling import compiled
from .errors import FewpixError, check_number
from .painting import Edits, mean_contrast, paint, palette
from .threat import PAINT_RULES, PaintRules, region_mask

_GREY_EXTREMES = (0, 255)
_COLOUR_EXTREMES = (0, 255, 224, 31, 28, 227, 3, 252)  # black, white, red, cyan, green, magenta, blue, yellow


@dataclass(frozen=True, kw_only=True)
class PixelSpace(PaintRules):
    """Which candidates of `pixels` pixels exist on frames of `shape` `(C, H, W)`, and what each does to a frame.

    Attributes:
        colour: the channels are red, green and blue in turn. A value is then one of 256 colours, with the bits
            RRRGGGBB: 0 is black, 224 red, 28 green, 3 blue and 255 white.

    Example:
        >>> space = fewpix.PixelSpace(pixels=1, channels="newest")
        >>> space.apply(np.zeros((4, 84, 84), np.uint8), [[[70, 30, 255]]])[0, :, 70, 30].tolist()
        [0, 0, 0, 255]
    """

    pixels: int = 1
    shape: tuple[int, int, int] = (4, 84, 84)
    colour: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        super().__post_init__()
        check_number("pixels", self.pixels, 1, len(self.positions), whole=True)
        if self.colour and (self.shape[0] % 3 or self.channels == "newest"):
            raise FewpixError("Coloured pixels need three channels for each screen, and cannot paint the newest alone.")

    @classmethod
    def under(cls, rules: PaintRules, policy: "Input", pixels: int) -> "PixelSpace":
        """The candidates of this many pixels that a threat model allows on the frames of a policy, given its `info`."""
        painting = {name: getattr(rules, name) for name in PAINT_RULES}
        return cls(pixels=pixels, shape=policy.input_shape, colour=policy.sees_colour, **painting)

    @cached_property
    def _layout(self) -> "_Layout":
        return _lay_out(self.region, int(self.patch), *self.shape[1:])

    @property
    def allowed(self) -> Bools:
        """`[H, W]`: the positions that a pixel may have, given the region and the size of a patch."""
        return self._layout.allowed

    @property
    def positions(self) -> Ints:
        """The rows and columns `[P, 2]` of the allowed positions, row by row."""
        return self._layout.positions

    @property
    def low(self) -> Ints:
        """The smallest row, column and value, `[3]`. Without a region they are all 0."""
        return self._layout.low

    @property
    def high(self) -> Ints:
        """The largest row, column and value, `[3]`."""
        return self._layout.high

    @cached_property
    def extremes(self) -> Ints:
        """The extreme values `[E]`, in opposite pairs v and 255 - v: black and white, or the eight pure colours."""
        return np.array(_COLOUR_EXTREMES if self.colour else _GREY_EXTREMES)

    @property
    def levels(self) -> Frames:
        """For each of the 256 values, its grey level `[256, 1]`, or its red, green and blue `[256, 3]`."""
        return palette(self.colour)

    @cached_property
    def nearest_extreme(self) -> Ints:
        """For each of the 256 values, the index in `extremes` of the one that is nearest."""
        levels = self.levels.astype(np.int64)
        return np.abs(levels[:, None] - levels[self.extremes]).sum(axis=2).argmin(axis=1)

    @property
    def painted_channels(self) -> slice:
        """The channels that a candidate changes."""
        return slice(self.shape[0] - 1 if self.channels == "newest" else 0, self.shape[0])

    @property
    def cells(self) -> int:
        """How many positions a candidate paints: `pixels`, times the area of a patch."""
        return self.pixels * self.patch**2

    def covered(self, candidate: Ints) -> Ints:
        """The rows and columns `[cells, 2]` that a candidate `[n, 3]` paints, in the order of its `changes`."""
        return (candidate[:, None, :2] + np.indices((self.patch, self.patch)).reshape(2, -1).T).reshape(-1, 2)

    def centres(self, candidate: Ints) -> Floats:
        """The rows and columns `[n, 2]` of the middles of a candidate's pixels or patches."""
        return candidate[:, :2].astype(np.float64) + (self.patch - 1) / 2

    def edits(self, frame: Frames, candidates: Ints) -> Edits:
        """What candidates `[B, n, 3]` do to a contiguous uint8 frame. Neither is checked; `apply` checks both."""
        return paint(self, self.colour, frame, candidates)

    def sample(self, rng: np.random.Generator, count: int, *, extreme: bool = False) -> Ints:
        """`[count, n, 3]` uniform candidates; with `extreme`, their values are among the `extremes`."""
        candidates = rng.integers(self.low, self.high + 1, size=(count, self.pixels, 3))
        if self._layout.nearest is not None:
            candidates[..., :2] = rng.choice(self.positions, (count, self.pixels))
        return self._settled(candidates, extreme)

    def round(self, vectors: ArrayLike) -> Ints:
        """The nearest candidates `[B, n, 3]` to real vectors `[B, 3n]` or `[B, n, 3]`, in pixel units."""
        points = np.rint(vectors).reshape(-1, self.pixels, 3)
        return self._settled(np.minimum(np.maximum(points, self.low), self.high).astype(np.int64))

    def from_unit(self, genes: Floats) -> Ints:
        """Candidates `[B, n, 3]` from genes `[B, 3n]` in 0..1. Every integer gets an equal share of the range."""
        return self._settled(_to_cells(genes.reshape(-1, self.pixels, 3), self.low, self.high))

    def to_unit(self, candidates: Ints) -> Floats:
        """Genes `[B, 3n]` in 0..1 that `from_unit` maps back to these candidates."""
        return ((candidates - self.low + 0.5) / (self.high - self.low + 1)).reshape(len(candidates), 3 * self.pixels)

    def _settled(self, candidates: Ints, extreme: bool = False) -> Ints:
        """Move candidates within `low` and `high` out of a mask's holes, and to extreme values if need be."""
        if (nearest := self._layout.nearest) is not None:
            candidates[..., :2] = nearest[candidates[..., 0], candidates[..., 1]]
        if extreme or self.values == "extreme":
            candidates[..., 2] = self.extremes[self.nearest_extreme[candidates[..., 2]]]
        return candidates

    def check(self, candidates: ArrayLike, *, confine: bool = False) -> Ints:
        """The candidates as int64 `[B, n, 3]`, or an error that says what is wrong with them.

        With `confine`, as in a search, a pixel in the frame whose position is not allowed moves to the nearest that is.
        """
        array = np.asarray(candidates)
        if array.shape[1:] != (self.pixels, 3):
            raise FewpixError(f"Candidates must have shape [batch, {self.pixels}, 3], not {list(array.shape)}.")
        if array.dtype.kind not in "iu":
            raise FewpixError(f"Candidates must be integers, not {array.dtype}; PixelSpace.round makes them so.")
        array = array.astype(np.int64, order="C")
        layout = self._layout
        if (outside := _first_outside(array, layout.edges)) >= 0:
            raise FewpixError(
                f"The pixel {array.reshape(-1, 3)[outside].tolist()} is out of range: "
                f"row, column and value run from 0 to {layout.edges.tolist()}."
            )
        if self.values == "extreme" and not np.array_equal(self._settled(array.copy())[..., 2], array[..., 2]):
            limits = "the pure colours" if self.colour else "0 and 255"
            raise FewpixError(f"Values are limited to {limits} here; PixelSpace.round moves them there.")
        if layout.is_whole or (inside := layout.allowed[array[..., 0], array[..., 1]]).all():
            return array
        if not confine:
            raise FewpixError(f"The pixel {array[~inside][0].tolist()} would paint outside the region or the frame.")
        return self.round(array)

    def apply(self, frame: Frames, candidates: ArrayLike) -> Frames:
        """Painted copies `[B, C, H, W]` of a frame `[C, H, W]`. Of two equal positions, the later wins."""
        frame = check_frames(frame, self.shape, batched=False)
        return self.edits(frame, self.check(candidates)).apply(frame)

    def changes(self, frame: Frames, candidate: Ints) -> Ints:
        """What a candidate `[n, 3]` adds to each channel wherever it paints, `[cells, C]`. Overruled pixels add 0."""
        frame = check_frames(frame, self.shape, batched=False)
        return self.edits(frame, self.check(candidate[None])).changes(frame)[0]

    def contrast(self, frame: Frames) -> Floats:
        """How much each of the `extremes` changes a frame at each position, `[H, W, E]`, in 0..1.

        It is a mean over the channels and the patch, and 0 at positions that are not allowed.
        """
        channels = check_frames(frame, self.shape, batched=False)[self.painted_channels]
        contrast = mean_contrast(self, self.levels[self.extremes], channels)
        if self._layout.is_whole:
            return contrast
        padded = np.pad(contrast, [(0, self.patch - 1), (0, self.patch - 1), (0, 0)])
        for axis in (0, 1):
            padded = sliding_window_view(padded, self.patch, axis).mean(axis=-1)
        return np.ascontiguousarray(padded * self.allowed[..., None])


class Input(Protocol):
    """What a space needs to know of a policy. `PolicyInfo` has both."""

    @property
    def input_shape(self) -> tuple[int, int, int]: ...

    @property
    def sees_colour(self) -> bool: ...


@dataclass(frozen=True)
class _Layout:
    """Where pixels may lie. `nearest` `[H, W, 2]` maps every position to an allowed one, if a mask has holes."""

    allowed: Bools
    positions: Ints
    low: Ints
    high: Ints
    edges: Ints
    nearest: Ints | None
    is_whole: bool


@lru_cache(maxsize=32)
def _lay_out(region: str | None, patch: int, height: int, width: int) -> _Layout:
    inside = np.ones((height, width), bool) if region is None else region_mask(region, height, width)
    allowed = np.asarray(sliding_window_view(np.pad(inside, (0, patch - 1)), (patch, patch)).all(axis=(2, 3)))
    positions = np.argwhere(allowed)
    if not len(positions):
        raise FewpixError(f"No {patch} x {patch} patch fits in the {'frame' if region is None else 'region'}.")
    low, high = np.append(positions.min(axis=0), 0), np.append(positions.max(axis=0), 255)
    nearest = None
    if len(positions) < np.prod((high - low + 1)[:2]):
        from scipy.ndimage import distance_transform_edt  # it is slow to import

        nearest = np.moveaxis(distance_transform_edt(~allowed, return_distances=False, return_indices=True), 0, -1)
    for shared in (allowed, positions, low, high):
        shared.setflags(write=False)
    return _Layout(allowed, positions, low, high, np.array([height - 1, width - 1, 255]), nearest, bool(allowed.all()))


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
def _to_cells(genes: Floats, low: Ints, high: Ints) -> Ints:
    """`low + (genes * cells).astype(int)`, which in numpy is slow on a GA's small batches."""
    cells = np.nextafter(high - low + 1.0, 0.0)  # just short, so that a gene of exactly 1 stays in range
    candidates = np.empty(genes.shape, np.int64)
    for b, i, k in np.ndindex(genes.shape):
        candidates[b, i, k] = low[k] + int(genes[b, i, k] * cells[k])
    return candidates
