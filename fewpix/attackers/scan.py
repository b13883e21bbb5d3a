"""Ground truth for one pixel: try every position."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bools, Floats, Frames, Ints, newest_screen
from ..objectives import Objective, on_frame, score_candidates
from ..policy import Oracle
from ..space import PixelSpace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CANDIDATES_AT_ONCE = 16_384
_ROUNDING = 1e-5  # of the range of a position's values


@dataclass(frozen=True, kw_only=True, eq=False)
class VulnerabilityMap:
    """What the best single pixel achieves at each position of a frame. Arrays are `[H, W]`.

    Attributes:
        values: the objective's value for the best pixel value there, and NaN where the space allows no pixel. A
            success outranks any failure.
        paint: that pixel value.
        success: whether any pixel value tried there succeeds.
        exact: nothing that the attacker may paint was left out. Otherwise the map is a lower bound, as it always is
            with all colours allowed, of which the space holds 256.
        tried: the values that were tried at each position, `[V]`.
        space, frame: the space and the frame that were scanned.
    """

    values: Floats
    paint: Ints
    success: Bools
    exact: bool
    tried: Ints = field(repr=False)
    space: PixelSpace = field(repr=False)
    frame: Frames | None = field(default=None, repr=False)

    @property
    def covered(self) -> str:
        """What was tried, in words."""
        space = self.space
        mark = "pixel" if space.patch == 1 else f"{space.patch} x {space.patch} patch"
        where = f"{len(space.positions):,} of {self.values.size:,} positions"
        return f"one {mark} at {where}, in {len(self.tried)} {'colours' if space.colour else 'grey levels'}"

    @property
    def flippable(self) -> bool:
        """Whether one pixel is known to succeed on this frame."""
        return bool(self.success.any())

    @property
    def best(self) -> Ints:
        """The best candidate, `[1, 3]`."""
        row, column = np.unravel_index(
            _best(np.nan_to_num(self.values, nan=-np.inf).ravel(), self.success.ravel()), self.values.shape
        )
        return np.array([[row, column, self.paint[row, column]]])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the values over the frame, with a dot on each success and a ring around the best position."""
        from .. import frame_plots  # it imports matplotlib

        title = f"Success at {self.success.sum():,} of {len(self.space.positions):,} positions (dots)"
        ax = frame_plots.titled(ax, title)
        image = None if self.frame is None else newest_screen(self.frame, self.space.colour)
        frame_plots.vulnerability(ax, image, self.values, self.success, self.best[:, :2])
        return ax

    def _repr_png_(self) -> bytes:
        from ..frame_plots import png

        return png(self.plot)

    def __repr__(self) -> str:
        return f"<VulnerabilityMap of {self.covered}: success at {self.success.sum():,}; best {self.best.tolist()}>"


def scan(
    oracle: Oracle,
    space: PixelSpace,
    objective: Objective,
    *,
    exact: bool,
    step: int = 0,
    track: Callable[[list[Ints]], Iterable[Ints]] = iter,
) -> VulnerabilityMap:
    """Try one pixel at every position, with the extreme values or, if `exact`, with all that the space allows.

    `track` passes on the chunks of positions, and may show the progress.
    """
    space = replace(space, pixels=1)
    objective = on_frame(objective, space, oracle.frame, step)

    def rated(candidates: Ints, probabilities: Floats) -> tuple[Floats, Bools]:
        """Values and successes `[P, V]` of single pixels `[P, V, 3]`. Of several objectives, the first one's."""
        values, success = score_candidates(objective, oracle.clean, probabilities, candidates.reshape(-1, 1, 3))
        return values.reshape(*candidates.shape[:2], -1)[:, :, 0], success.reshape(candidates.shape[:2])

    def best_of(candidates: Ints) -> tuple[Floats, Ints, Bools]:
        """The best value, its level and its success at each of the P positions."""
        values, success = rated(candidates, oracle.answer(space, candidates.reshape(-1, 1, 3)))
        chosen = np.arange(len(candidates)), _best(values, success)
        return values[chosen], candidates[:, :, 2][chosen], success[chosen]

    def best_of_all_levels(candidates: Ints) -> tuple[Floats, Ints, Bools]:
        """Like `best_of`, but quick answers choose the level. What is reported of it comes from an ordinary query."""
        values, success = rated(candidates, oracle.answer_levels(space, candidates))
        chosen, flips = _best(values, success), np.asarray(success.any(axis=1))
        enough = values[np.arange(len(values)), chosen] - _ROUNDING * np.ptp(values, axis=1)
        first_as_good = ((values >= enough[:, None]) & (success == flips[:, None])).argmax(axis=1)  # ties go to it
        best, paint, confirmed = best_of(single_pixels(candidates[:, 0, :2], np.column_stack([first_as_good, chosen])))
        if (unsure := flips & ~confirmed).any():
            best[unsure], paint[unsure], confirmed[unsure] = best_of(candidates[unsure])
        return best, paint, confirmed

    all_levels = exact and space.values == "any"
    levels = np.arange(256) if all_levels else space.extremes
    rate = best_of_all_levels if exact and has_levels(space) else best_of
    chunks = math.ceil(len(space.positions) * len(levels) * space.patch**2 / _CANDIDATES_AT_ONCE)
    positions = np.array_split(space.positions, min(chunks, len(space.positions)))
    parts = [rate(single_pixels(chunk, levels)) for chunk in track(positions)]
    size = space.shape[1:]
    best, paint, success = np.full(size, np.nan), np.zeros(size, np.int64), np.zeros(size, bool)
    best[space.allowed], paint[space.allowed], success[space.allowed] = map(np.concatenate, zip(*parts, strict=True))
    complete = space.values == "extreme" or (exact and not space.colour)
    return VulnerabilityMap(
        values=best, paint=paint, success=success, exact=complete, tried=levels, space=space, frame=oracle.frame
    )


def has_levels(space: PixelSpace) -> bool:
    """Whether a position's candidates are the rising grey levels that `Oracle.answer_levels` takes."""
    return space.values == "any" and space.patch == 1 and not space.colour


def extreme_pixels(space: PixelSpace) -> Ints:
    """One candidate for each extreme value at each position, `[B, 1, 3]`."""
    return single_pixels(space.positions, space.extremes).reshape(-1, 1, 3)


def single_pixels(positions: Ints, levels: Ints) -> Ints:
    """Single pixels `[P, V, 3]` at positions `[P, 2]`, with levels `[V]` or `[P, V]`."""
    candidates = np.empty((len(positions), levels.shape[-1], 3), np.int64)
    candidates[:, :, 0], candidates[:, :, 1], candidates[:, :, 2] = positions[:, :1], positions[:, 1:], levels
    return candidates


def _best(values: Floats, success: Bools) -> Ints:
    """Along the last axis, the index of the highest success or, if there is none, of the highest value."""
    outranked = ~success & success.any(axis=-1, keepdims=True)
    return np.where(outranked, -np.inf, values).argmax(axis=-1)
