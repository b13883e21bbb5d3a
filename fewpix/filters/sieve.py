"""Which single pixels get through a filter that has a reach. That depends only on their neighbourhood."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..arrays import Frames, Ints
from ..space import PixelSpace
from .base import Filtered

_POSITIONS_AT_ONCE = 32
_MOST_SCREENS = 4096
_MOST_WINDOWS = 1_000_000
_OUTSIDE = -1  # the value of a window beyond the frame's edge

Effects = NDArray[np.int16]


@dataclass
class _Memory:
    """The effects that are known: of a window's centre, and of all positions of a whole layer."""

    by_window: dict[bytes, Effects | None] = field(default_factory=dict)
    by_layer: dict[bytes, dict[int, Effects]] = field(default_factory=dict)


@functools.lru_cache(maxsize=1)
def _shared_memory(screen_filter: Hashable, space: PixelSpace) -> _Memory:
    """One memory for all games that a worker plays behind this filter."""
    return _Memory()


class Sieve:
    """Finds the candidates of one pixel that change a filter's output, and remembers them by neighbourhood.

    At a position, each value has an *effect*: 0 if the filter removes it, and otherwise a number that it shares with
    just those values that give the same output. A filter that treats each screen alone is sieved screen by screen,
    since a stack repeats far less often than its screens do.
    """

    def __init__(self, policy: Filtered, reach: int, space: PixelSpace) -> None:
        self._policy, self._reach = policy, reach
        self._values = np.arange(256) if space.values == "any" else space.extremes
        self._layers, self._space, self._memory = [slice(None)], space, _Memory()
        if policy.screen_filter is not None and not space.colour:
            self._layers = [slice(c, c + 1) for c in range(space.shape[0])[space.painted_channels]]
            self._space = replace(space, shape=(1, *space.shape[1:]), channels="all")
            self._memory = _shared_memory(policy.screen_filter, self._space)

    def __call__(self, frame: Frames) -> Ints:
        """Return one candidate for each different way in which a pixel changes the filtered frame, `[B, 1, 3]`."""
        layers = [self._effects(frame[layer]) for layer in self._layers]
        places = sorted(set().union(*layers))
        effects = np.zeros((len(places), len(self._values)), np.int64)
        for layer in layers:  # number the combinations of the layers' effects, so that only no effect at all is 0
            effects *= len(self._values) + 1
            for row, place in enumerate(places):
                effects[row] += layer.get(place, 0)
            effects = np.searchsorted(np.union1d(effects, 0), effects)
        rows, values = np.nonzero(effects)
        _, first = np.unique(rows * (effects.size + 1) + effects[rows, values], return_index=True)
        positions = self._space.positions[np.array(places, np.int64)[rows[first]]]
        return np.column_stack([positions, self._values[values[first]]])[:, None]

    def _effects(self, layer: Frames) -> dict[int, Effects]:
        """For the number of each position where anything gets through, the effects `[V]` of the values there."""
        by_window, by_layer = self._memory.by_window, self._memory.by_layer
        if (key := layer.tobytes()) not in by_layer:
            if len(by_layer) == _MOST_SCREENS:
                by_layer.clear()
            if len(by_window) > _MOST_WINDOWS:
                by_window.clear()
            windows = self._windows(layer)
            new = {window: place for place, window in enumerate(windows) if window not in by_window}
            by_window.update(zip(new, self._tried(layer, list(new.values())), strict=True))
            found = enumerate(map(by_window.__getitem__, windows))
            by_layer[key] = {place: effects for place, effects in found if effects is not None}
        return by_layer[key]

    def _windows(self, layer: Frames) -> list[bytes]:
        """For each position, all the values on which the outputs that a pixel there can change depend."""
        margin, positions = 2 * self._reach, self._space.positions
        padded = np.pad(layer.astype(np.int16), [(0, 0), (margin, margin), (margin, margin)], constant_values=_OUTSIDE)
        side = 2 * margin + self._space.patch
        windows = sliding_window_view(padded, (len(layer), side, side))[0, positions[:, 0], positions[:, 1]]
        flat = np.ascontiguousarray(windows).reshape(len(positions), -1)
        return flat.view(f"V{flat[0].nbytes}").ravel().tolist()

    def _tried(self, layer: Frames, places: list[int]) -> list[Effects | None]:
        """Pass every value at these positions through the filter. None means that no value there has an effect."""
        if not places:
            return []
        layer = np.ascontiguousarray(layer)
        filtered = self._policy.filter(layer)
        passing, count = self._policy.passing(layer, filtered), len(self._values)
        found: list[Effects | None] = []
        for first in range(0, len(places), _POSITIONS_AT_ONCE):
            positions = self._space.positions[places[first : first + _POSITIONS_AT_ONCE]]
            candidates = np.column_stack([positions.repeat(count, axis=0), np.tile(self._values, len(positions))])
            passed = passing(self._space.edits(layer, candidates[:, None]))
            changes = passed.changes(filtered).any(axis=(1, 2)).reshape(-1, count)
            for changed, outputs in zip(changes, passed.table.reshape(len(positions), count, -1), strict=True):
                found.append(_numbered(outputs, changed) if changed.any() else None)
        return found


def _numbered(outputs: np.ndarray, changed: np.ndarray) -> Effects:
    """Number the different rows of `outputs` that have `changed` from 1, and the others 0."""
    numbers: dict[bytes, int] = {}
    effects = np.zeros(len(changed), np.int16)
    for value in np.flatnonzero(changed):
        effects[value] = numbers.setdefault(outputs[value].tobytes(), len(numbers) + 1)
    return effects
