"""The least amplitude that succeeds: `recall` under a bound that falls with every success."""

import functools
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from fewpix import Evaluations, PixelSpace, Problem
from fewpix.plugin import Ints, Steps, Stepwise

from .recall import Recall


@functools.cache
def _distances(colour: bool) -> Ints:
    """How far apart any two values look, `[256, 256]`. Colours with close numbers need not be alike."""
    levels = PixelSpace(shape=(3, 1, 1), colour=colour).levels.astype(np.int64)
    return np.abs(levels[:, None] - levels).sum(axis=2)


class _Dimmer:
    """Moves the values of pixels on one frame until they change it by no more than a bound."""

    def __init__(self, problem: Problem) -> None:
        self._space, self._frame = problem.space, problem.frame
        self._values = np.arange(256) if problem.space.values == "any" else problem.space.extremes
        self._distances = _distances(problem.space.colour)
        self._amplitudes: dict[tuple[int, int], Ints] = {}

    def amplitude(self, candidate: Ints) -> int:
        return int(np.abs(self._space.changes(self._frame, candidate)).max())

    def dim(self, candidates: Ints, bound: int) -> Ints:
        """Give each pixel the nearest value within the amplitude bound, or the faintest value if none is within it."""
        dimmed = candidates.copy()
        for pixel in dimmed.reshape(-1, 3):
            amplitudes = self._at(int(pixel[0]), int(pixel[1]))
            allowed = self._values[amplitudes <= max(bound, amplitudes.min())]
            pixel[2] = allowed[self._distances[pixel[2]].take(allowed).argmin()]
        return dimmed

    def _at(self, row: int, column: int) -> Ints:
        if (row, column) not in self._amplitudes:
            pixels = np.stack(np.broadcast_arrays(row, column, self._values), axis=1)[:, None]
            changes = self._space.edits(self._frame, pixels).changes(self._frame)
            self._amplitudes[row, column] = np.abs(changes).max(axis=(1, 2))
        return self._amplitudes[row, column]


@dataclass
class Shrink(Stepwise):
    """An optimizer for `faint`: find a success with `recall`, bisect its amplitude, and search again below that."""

    def __post_init__(self) -> None:
        self._recall = Recall()

    def tell(self, evaluations: Evaluations) -> None:
        super().tell(evaluations)
        if self._undimmed is not None:  # now, so that recall also learns from the batch that ends a search
            self._recall.tell(replace(evaluations, candidates=self._undimmed[: len(evaluations)]))

    def close(self) -> None:
        super().close()
        self._recall.close()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        dimmer, told = _Dimmer(problem), starts
        bound = problem.space.amplitude or 255
        while True:
            self._undimmed: Ints | None = None
            if told.success.any():
                least = yield from _bisect(dimmer, told[told.success].best(1).candidates)
                bound = max(min(bound, least - 1), 1)
                told = told[:0]
            self._recall.start(replace(problem, space=replace(problem.space, amplitude=bound)), told)
            while not told.success.any():
                self._undimmed = self._recall.ask()
                told = yield dimmer.dim(self._undimmed, bound)


def _bisect(dimmer: _Dimmer, winner: Ints) -> Generator[Ints, Evaluations, int]:
    """The least amplitude at which a successful candidate `[1, n, 3]` still succeeds, if fainter is always weaker."""
    fails, succeeds = 0, dimmer.amplitude(winner[0])
    while succeeds - fails > 1:
        middle = (fails + succeeds) // 2
        dimmed = dimmer.dim(winner, middle)
        if dimmer.amplitude(dimmed[0]) <= middle and (yield dimmed).success[0]:
            succeeds = middle
        else:
            fails = middle
    return succeeds
