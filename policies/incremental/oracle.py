"""The incremental oracle: a clean pass when it is bound, then a small share of the arithmetic per candidate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from fewpix import Oracle, PixelSpace
from fewpix.plugin import Edits, Floats, Frames, Ints, State, checked_softmax

from ..graph import Graph
from . import clean, kernel, paths
from .head import Head
from .layout import lay_out, units_of
from .trunk import Trunk
from .vectors import TILE

_WORTH_SORTING = 64  # candidates
_WORTH_TILING = 3  # edits, with which any two candidates need much the same weights
_RESULTS_AT_ONCE = 2**21


class Evaluator:
    """A graph made ready for the kernel. Its oracles share its working memory, safely: the kernel holds the GIL.

    Attributes:
        results: the units that the kernel reports.
        head: what turns those into scores; None if they are the scores.
    """

    def __init__(self, graph: Graph) -> None:
        trunk = Trunk(graph)
        layout = lay_out(trunk, graph.scale)
        units = {node: units_of(view, trunk, layout) for node, view in trunk.results.items()}
        self.graph, self.size, self.head = graph, len(layout.biases), None
        if graph.outputs == tuple(units)[:1] and not trunk.results[graph.outputs[0]].relu:
            self.results = units[graph.outputs[0]]
        else:
            self.results = np.unique(np.concatenate([part.ravel() for part in units.values()]))
            given = {node: (self.results.searchsorted(units[node]), view.relu) for node, view in trunk.results.items()}
            self.head = Head(graph, given)
        network = layout.layers, layout.reach, layout.weights
        self.arrays = network, self.results, kernel.make_scratch(layout)
        self.memory = network, self.results, layout.biases, clean.make_memory(layout)
        self.lines = paths.make_lines(layout) if paths.has_lines(layout, self.results) else None

    @cached_property
    def clean_pass(self) -> Callable[..., None]:
        """`clean.run`, as machine code."""
        return _machine_code(clean.run, self.memory, _frame(1), np.empty(1, np.float32), True, np.empty(1))

    @cached_property
    def query(self) -> Callable[..., int]:
        """`kernel.run`, as machine code."""
        edits, out = np.empty((1, 1, 1), np.int32), np.empty((1, 1))
        return _machine_code(kernel.run, self.arrays, _frame(1, 1, 1), np.empty(1, np.float32), edits, 1, True, out)


def _frame(*shape: int) -> Frames:
    return np.frombuffer(b"\0", np.uint8).reshape(shape)  # read-only, as an oracle's is


def _machine_code(function: Any, *examples: object) -> Any:
    """Compile for arguments like these. Numba's dispatch on their types would double the time of a query."""
    return function.compile(tuple(map(numba.typeof, examples)))


class IncrementalOracle(Oracle):
    """Keeps the value of every unit for the frame, and pushes only non-zero differences forward.

    Attributes:
        multiply_adds: the arithmetic that the trunk has spent on candidates so far.
    """

    def __init__(
        self, evaluator: Evaluator, frame: Frames, space: PixelSpace | None = None, state: State | None = None
    ) -> None:
        super().__init__(frame, space)
        self._evaluator, self._arrays, self._head = evaluator, evaluator.arrays, evaluator.head
        self._units = np.empty(evaluator.size, np.float32)
        self._results = len(evaluator.results)
        self.multiply_adds = 0
        self._clean = np.empty(self._results)
        evaluator.clean_pass(evaluator.memory, self.frame.ravel(), self._units, self._head is None, self._clean)
        if self._head is not None:
            self._values = self._head.clean(self._clean[None], state)
            self._clean = checked_softmax(self._values[evaluator.graph.outputs[0]].astype(np.float64))[0]

    def next_state(self) -> State:
        """A recurrent network's state after the unperturbed frame."""
        return self._values[self._evaluator.graph.outputs[1]][0]

    def respond(self, edits: Edits) -> Floats:
        table = np.ascontiguousarray(edits.table, np.int32)
        if len(table) < _WORTH_SORTING:
            return self._run(table, TILE if len(table) >= TILE and table.shape[1] >= _WORTH_TILING else 1)
        # Neighbours on the screen need the same weights, so they should share a tile.
        rows, columns = table[:, 0, 0], table[:, 0, 1]
        order = np.argsort((rows // 8 * self.frame.shape[2] + columns).astype(np.uint16), kind="stable")
        probabilities = np.empty((len(table), len(self._clean)))
        at_once = max(_WORTH_SORTING, _RESULTS_AT_ONCE // self._results)
        for i in range(0, len(order), at_once):
            probabilities[order[i : i + at_once]] = self._run(table.take(order[i : i + at_once], axis=0), TILE)
        return probabilities

    @property
    def has_quick_levels(self) -> bool:
        return self._evaluator.lines is not None

    def answer_levels(self, space: PixelSpace, candidates: Ints) -> Floats:
        if self._evaluator.lines is None:
            return super().answer_levels(space, candidates)
        table = space.edits(self.frame, candidates.reshape(-1, 1, 3)).table
        out, edits = np.empty((*candidates.shape[:2], self._results)), table.reshape(*candidates.shape[:2], -1)
        paths.follow(self._arrays, self._evaluator.lines, self.frame, self._units, edits, self._head is None, out)
        return self._probabilities(out.reshape(-1, self._results))

    def _run(self, table: NDArray[np.int32], tile: int) -> Floats:
        out, normalise = np.empty((len(table), self._results)), self._head is None
        self.multiply_adds += self._evaluator.query(self._arrays, self.frame, self._units, table, tile, normalise, out)
        return out if normalise else self._probabilities(out)

    def _probabilities(self, out: Floats) -> Floats:
        """Convert the kernel's output to probabilities, which it is already unless there is a head."""
        return out if self._head is None else checked_softmax(self._head.scores(out, self._values))
