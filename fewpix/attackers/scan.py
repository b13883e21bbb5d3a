"""Ground truth for one pixel: try every position."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..objectives import Objective, check_values, on_frame, score_candidates
from ..policy import Oracle
from ..space import PixelSpace

_CANDIDATES_AT_ONCE = 16_384
_ALL_LEVELS = np.arange(256)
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


def _best(values: Floats, success: Bools) -> Ints:
    """Along the last axis, the place of the highest success or, if there is none, of the highest value."""
    outranked = ~success & success.any(axis=-1, keepdims=True)
    return np.where(outranked, -np.inf, values).argmax(axis=-1)


def scan(oracle: Oracle, space: PixelSpace, objective: Objective, *, exact: bool) -> VulnerabilityMap:
    """Every position with the values 0 and 255 or, if `exact`, with all that the space allows."""
    space, (_, height, width) = replace(space, pixels=1), space.shape
    scanner = _Scanner(oracle, space, on_frame(objective, space, oracle.frame))
    positions = np.stack(np.divmod(np.arange(height * width), width), axis=1)
    if exact and space.values == "any":
        chunks = np.array_split(positions, -(-len(positions) * len(_ALL_LEVELS) // _CANDIDATES_AT_ONCE))
        parts = [scanner.of_all_levels(chunk) for chunk in chunks]
    else:
        chunks = np.array_split(positions, -(-len(positions) * 2 // _CANDIDATES_AT_ONCE))
        parts = [scanner.best_of(_candidates(chunk, np.array([0, 255]))) for chunk in chunks]
    best, paint, success = (np.concatenate(part).reshape(height, width) for part in zip(*parts, strict=True))
    return VulnerabilityMap(values=best, paint=paint, success=success, exact=exact or space.values == "extreme")


def _candidates(positions: Ints, levels: Ints) -> Ints:
    """`[P, V, 3]`, from levels `[V]` or `[P, V]`."""
    candidates = np.empty((len(positions), levels.shape[-1], 3), np.int64)
    candidates[:, :, 0], candidates[:, :, 1], candidates[:, :, 2] = positions[:, :1], positions[:, 1:], levels
    return candidates


@dataclass(frozen=True)
class _Scanner:
    """Its methods give the best value, its level and its success, for each of P positions."""

    oracle: Oracle
    space: PixelSpace
    objective: Objective

    def best_of(self, candidates: Ints) -> tuple[Floats, Ints, Bools]:
        values, success = self._rated(candidates, self.oracle.answer(self.space, candidates.reshape(-1, 1, 3)))
        chosen = np.arange(len(candidates)), _best(values, success)
        return values[chosen], candidates[:, :, 2][chosen], success[chosen]

    def of_all_levels(self, positions: Ints) -> tuple[Floats, Ints, Bools]:
        """The quick answers only choose the level. What is reported of it comes from an ordinary query."""
        candidates = _candidates(positions, _ALL_LEVELS)
        values, success = self._rated(candidates, self.oracle.answer_levels(self.space, candidates))
        chosen, flips = _best(values, success), np.asarray(success.any(axis=1))
        enough = values[np.arange(len(values)), chosen] - _ROUNDING * np.ptp(values, axis=1)
        first_as_good = ((values >= enough[:, None]) & (success == flips[:, None])).argmax(axis=1)  # ties go to it
        best, paint, confirmed = self.best_of(_candidates(positions, np.column_stack([first_as_good, chosen])))
        if (unsure := flips & ~confirmed).any():
            best[unsure], paint[unsure], confirmed[unsure] = self.best_of(candidates[unsure])
        return best, paint, confirmed

    def _rated(self, candidates: Ints, probabilities: Floats) -> tuple[Floats, Bools]:
        """Values and successes `[P, V]`. Of several objectives, the first."""
        batch, shape = candidates.reshape(-1, 1, 3), candidates.shape[:2]
        values, success = check_values(
            score_candidates(self.objective, self.oracle.clean, probabilities, batch), len(batch)
        )
        return values.reshape(*shape, -1)[:, :, 0], success.reshape(shape)
