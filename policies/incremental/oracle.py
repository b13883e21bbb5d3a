"""The incremental oracle: a clean pass when it is bound, then about 1% of the arithmetic per candidate."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from fewpix import Oracle, PixelSpace
from fewpix.plugin import Edits, Floats, Frames, Ints, State, softmax

from ..network import ACTIVATIONS, Cell, Network, parse_activation
from . import clean, kernel, paths
from .kernel import activate, make_scratch
from .layout import lay_out
from .vectors import TILE

_WORTH_SORTING = 64  # candidates
_WORTH_TILING = 3  # edits, with which any two candidates need much the same weights
_MACHINE_CODE: dict[object, Callable[..., int]] = {}


class Evaluator:
    """A network made ready for the kernel. Its oracles share its working memory, safely: the kernel holds the GIL."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layout = lay_out(network)
        self.arrays = (*self.layout, make_scratch(self.layout, network.input_shape))
        channels = network.input_shape[0]
        self.lines = paths.make_lines(self.layout, channels) if paths.has_lines(self.layout, channels) else None
        self.memory = clean.make_memory(self.layout, network.input_shape)


class IncrementalOracle(Oracle):
    """Keeps the frame's pre-activations and pushes only non-zero differences forward.

    Attributes:
        multiply_adds: the arithmetic spent on candidates so far.
    """

    def __init__(
        self, evaluator: Evaluator, frame: Frames, space: PixelSpace | None = None, state: State | None = None
    ) -> None:
        super().__init__(frame, space)
        network = evaluator.network
        self._arrays = evaluator.arrays
        self._units = np.empty_like(evaluator.layout.biases)
        self._lines = evaluator.lines
        self._atoms = network.atoms
        self._outputs = network.shapes[-1][0]
        self._tail = Tail(network, state) if network.tail else None
        self._ends_in_scores = self._atoms is None and self._tail is None
        self.multiply_adds = 0
        self._last_layer = np.empty((1, self._outputs))
        _call(clean.run, evaluator.memory, self.frame.ravel(), self._units, self._ends_in_scores, self._last_layer[0])
        self._clean = self._probabilities(self._last_layer)[0]

    def next_state(self) -> State | None:
        """A recurrent network's state after the unperturbed frame."""
        return None if self._tail is None else self._tail.next_state(self._last_layer)

    def respond(self, edits: Edits) -> Floats:
        table = np.ascontiguousarray(edits.table, np.int32)
        if len(table) < _WORTH_SORTING:
            return self._run(table, TILE if len(table) >= TILE and table.shape[1] >= _WORTH_TILING else 1)
        # Neighbours on the screen need the same weights, so they should share a tile.
        rows, columns = table[:, 0, 0], table[:, 0, 1]
        order = np.argsort((rows // 8 * self.frame.shape[2] + columns).astype(np.uint16), kind="stable")
        probabilities = np.empty((len(table), len(self._clean)))
        probabilities[order] = self._run(table.take(order, axis=0), TILE)
        return probabilities

    def answer_levels(self, space: PixelSpace, candidates: Ints) -> Floats:
        if self._lines is None:
            return super().answer_levels(space, candidates)
        table = space.edits(self.frame, candidates.reshape(-1, 1, 3)).table
        out, normalise = np.empty((*candidates.shape[:2], self._outputs)), self._ends_in_scores
        edits = table.reshape(*candidates.shape[:2], -1)
        paths.follow(self._arrays, self._lines, self.frame, self._units, edits, normalise, out)
        return self._probabilities(out.reshape(-1, self._outputs))

    def _run(self, table: NDArray[np.int32], tile: int) -> Floats:
        out, normalise = np.empty((len(table), self._outputs)), self._ends_in_scores
        self.multiply_adds += _call(kernel.run, self._arrays, self.frame, self._units, table, tile, normalise, out)
        return out if normalise else self._probabilities(out)

    def _probabilities(self, out: Floats) -> Floats:
        """Convert the kernel's output to probabilities, which it is already unless cells or atoms follow."""
        if self._ends_in_scores:
            return out
        if self._tail is not None:
            out = self._tail(out)
        if (atoms := self._atoms) is not None:
            out = (softmax(out.reshape(len(out), out.shape[1] // len(atoms), len(atoms))) * atoms).sum(axis=2)
        return softmax(out)


def _call(function: Any, *arguments: object) -> int:
    """Call a function's machine code. Numba's dispatch on the arguments' types would double the time of a query."""
    if function not in _MACHINE_CODE:
        _MACHINE_CODE[function] = function.compile(tuple(map(numba.typeof, arguments)))
    return _MACHINE_CODE[function](*arguments)


class Tail:
    """The end of a recurrent network: its cells, at one fixed state, and the dense layers after them."""

    def __init__(self, network: Network, state: State | None) -> None:
        self._parts = network.tail
        self._held: dict[Cell, tuple[State, State]] = {}
        left = np.zeros(network.state_size, np.float32) if state is None else state
        for cell in self._parts:
            if isinstance(cell, Cell):
                cell_state, left = left[: cell.state_size], left[cell.state_size :]
                self._held[cell] = cell_state, _product(cell_state[None, : cell.outputs], cell.weight)[0] + cell.bias

    def __call__(self, gates: Floats) -> Floats:
        """The last layer's outputs, from the input's share of the first cell's gates `[B, G]`."""
        return self._run(gates)[0].astype(np.float64)

    def next_state(self, gates: Floats) -> State:
        """The state after one frame, from its gates `[1, G]`."""
        return np.concatenate(self._run(gates)[1], axis=1)[0]

    def _run(self, gates: Floats) -> tuple[State, list[State]]:
        units, states = gates.astype(np.float32), []
        for part in self._parts:
            if isinstance(part, Cell):
                after = _lstm(units, *self._held[part]) if part.is_lstm else _gru(units, *self._held[part])
                units = after[0]
                states += after
            else:
                units = _product(units, part.weight) + part.bias
            if part.activation != "identity":
                name, slope = parse_activation(part.activation)
                units = units.copy()
                activate(ACTIVATIONS.index(name), slope, units.reshape(-1))
        return units, states


def _product(rows: State, weight: State) -> State:
    """Compute `rows @ weight.T` without BLAS, whose sums would depend on the batch and on the number of threads."""
    return np.einsum("bi,oi->bo", rows, weight)


def _sigmoid(x: State) -> State:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _gru(gates: State, hidden: State, recalled: State) -> list[State]:
    size = len(hidden)
    opened = _sigmoid(gates[:, : 2 * size] + recalled[: 2 * size])
    reset, keep = opened[:, :size], opened[:, size:]
    new = np.tanh(gates[:, 2 * size :] + reset * recalled[2 * size :])
    return [new + keep * (hidden - new)]


def _lstm(gates: State, state: State, recalled: State) -> list[State]:
    size = len(state) // 2
    enter, forget, new, leave = (gates + recalled).reshape(len(gates), 4, size).swapaxes(0, 1)
    values = _sigmoid(forget) * state[size:] + _sigmoid(enter) * np.tanh(new)
    return [_sigmoid(leave) * np.tanh(values), values]
