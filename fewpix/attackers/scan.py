"""Ground truth for one pixel: try every position."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..informed import answer, inform
from ..objectives import Objective, checked
from ..policy import Oracle
from ..space import PixelSpace

_CANDIDATES_AT_ONCE = 16_384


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
    objective = inform(objective, space, oracle.frame)
    levels = np.arange(256) if exact and space.values == "any" else np.array([0, 255])
    positions = np.stack(np.divmod(np.arange(height * width), width), axis=1)
    parts = []
    for chunk in np.array_split(positions, -(-len(positions) * len(levels) // _CANDIDATES_AT_ONCE)):
        candidates = np.empty((len(chunk), len(levels), 3), np.int64)
        candidates[:, :, :2], candidates[:, :, 2] = chunk[:, None], levels
        batch = candidates.reshape(-1, 1, 3)
        values, success = checked(answer(objective, oracle.clean, oracle.answer(space, batch), batch), len(batch))
        values = values.reshape(len(chunk), len(levels), -1)[:, :, 0]  # of several objectives, the first
        success = success.reshape(values.shape)
        chosen = _best(values, success)
        parts.append((values[np.arange(len(chunk)), chosen], levels[chosen], success.any(axis=1)))
    best, paint, any_success = (np.concatenate(part).reshape(height, width) for part in zip(*parts, strict=True))
    return VulnerabilityMap(values=best, paint=paint, success=any_success, exact=exact or space.values == "extreme")
