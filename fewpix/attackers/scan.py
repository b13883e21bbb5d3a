"""Ground truth for one pixel: try every position."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..objectives import Objective, on_frame, score_candidates
from ..policy import Oracle
from ..space import PixelSpace

_CANDIDATES_AT_ONCE = 16_384
_ROUNDING = 1e-5  # of the range of a position's values


@dataclass(frozen=True, kw_only=True, eq=False)
class VulnerabilityMap:
    """What the best single pixel achieves at each position of a frame. Arrays are `[H, W]`.

    Attributes:
        values: the objective's value for the best pixel value there. A success outranks any failure.
        paint: that pixel value.
        success: whether any pixel value tried there succeeds.
        exact: every value that the space allows was tried. Otherwise only 0 and 255 were: a lower bound.
    """

    values: Floats
    paint: Ints
    success: Bools
    exact: bool

    @property
    def flippable(self) -> bool:
        """Whether one pixel is known to succeed on this frame."""
        return bool(self.success.any())

    @property
    def best(self) -> Ints:
        """The best candidate, `[1, 3]`."""
        row, column = np.unravel_index(_best(self.values.ravel(), self.success.ravel()), self.values.shape)
        return np.array([[row, column, self.paint[row, column]]])


def scan(oracle: Oracle, space: PixelSpace, objective: Objective, *, exact: bool) -> VulnerabilityMap:
    """Try one pixel at every position, with the values 0 and 255 or, if `exact`, with all that the space allows."""
    space = replace(space, pixels=1)
    height, width = space.shape[1:]
    objective = on_frame(objective, space, oracle.frame)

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
        best, paint, confirmed = best_of(_candidates(candidates[:, 0, :2], np.column_stack([first_as_good, chosen])))
        if (unsure := flips & ~confirmed).any():
            best[unsure], paint[unsure], confirmed[unsure] = best_of(candidates[unsure])
        return best, paint, confirmed

    positions = np.stack(np.divmod(np.arange(height * width), width), axis=1)
    all_levels = exact and space.values == "any"
    levels = np.arange(256) if all_levels else np.array([0, 255])
    chunks = np.array_split(positions, math.ceil(len(positions) * len(levels) / _CANDIDATES_AT_ONCE))
    parts = [(best_of_all_levels if all_levels else best_of)(_candidates(chunk, levels)) for chunk in chunks]
    best, paint, success = (np.concatenate(part).reshape(height, width) for part in zip(*parts, strict=True))
    return VulnerabilityMap(values=best, paint=paint, success=success, exact=exact or space.values == "extreme")


def _candidates(positions: Ints, levels: Ints) -> Ints:
    """Single pixels `[P, V, 3]` at positions `[P, 2]`, with levels `[V]` or `[P, V]`."""
    candidates = np.empty((len(positions), levels.shape[-1], 3), np.int64)
    candidates[:, :, 0], candidates[:, :, 1], candidates[:, :, 2] = positions[:, :1], positions[:, 1:], levels
    return candidates


def _best(values: Floats, success: Bools) -> Ints:
    """Along the last axis, the index of the highest success or, if there is none, of the highest value."""
    outranked = ~success & success.any(axis=-1, keepdims=True)
    return np.where(outranked, -np.inf, values).argmax(axis=-1)
