"""The incremental oracle: one clean pass when it is bound, then about 1% of the arithmetic per candidate."""

import numpy as np
from numpy.typing import NDArray

from fewpix import Oracle, PixelSpace
from fewpix.plugin import Edits, Floats, Frames, State, softmax

from ..network import Network
from . import kernel
from .layout import aligned, lay_out
from .tail import Tail

_WORTH_SORTING = 64


class Evaluator:
    """A network made ready for the kernel. Its oracles share its scratch, safely: the kernel holds the GIL."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layout = lay_out(network)
        self.scratch = kernel.make_scratch(self.layout, network.input_shape)


class IncrementalOracle(Oracle):
    """Keeps the frame's pre-activations and pushes only non-zero differences forward.

    Attributes:
        multiply_adds: the arithmetic spent on candidates so far.
    """

    def __init__(
        self, evaluator: Evaluator, frame: Frames, space: PixelSpace | None = None, state: State | None = None
    ) -> None:
        super().__init__(frame, space)
        layers, reach, weights, biases = evaluator.layout
        units = aligned(len(biases))
        self._bound = (layers, reach, weights, evaluator.scratch, self.frame, units)
        kernel.run_clean(*self._bound, biases)
        self._atoms, self._outputs = evaluator.network.atoms, evaluator.network.shapes[-1][0]
        self._tail = Tail(evaluator.network, state) if evaluator.network.tail else None
        self._ends_in_scores = self._atoms is None and self._tail is None
        self.multiply_adds = 0
        self._no_edit = np.empty((1, 0, 2 + len(frame)), np.int32)
        self._clean = self._run(self._no_edit)[0]

    def next_state(self) -> State | None:
        """A recurrent network's state after the unperturbed frame."""
        return None if self._tail is None else self._tail.next_state(self._last_layer(self._no_edit))

    def respond(self, edits: Edits) -> Floats:
        table = edits.table
        if len(table) < _WORTH_SORTING:
            return self._run(table)
        # Neighbours on the screen need the same weights, so they should share a tile.
        rows, columns = table[:, 0, 0], table[:, 0, 1]
        order = np.argsort((rows // 8 * self.frame.shape[2] + columns).astype(np.uint16), kind="stable")
        probabilities = np.empty((len(table), len(self._clean)))
        probabilities[order] = self._run(table.take(order, axis=0))
        return probabilities

    def _last_layer(self, table: NDArray[np.int32]) -> Floats:
        """What the kernel gives: probabilities if nothing follows it."""
        out = np.empty((len(table), self._outputs))
        self.multiply_adds += kernel.run_candidates(*self._bound, table, self._ends_in_scores, out)
        return out

    def _run(self, table: NDArray[np.int32]) -> Floats:
        out, atoms = self._last_layer(table), self._atoms
        if self._ends_in_scores:
            return out
        if self._tail is not None:
            out = self._tail(out)
        if atoms is not None:
            out = (softmax(out.reshape(len(out), out.shape[1] // len(atoms), len(atoms))) * atoms).sum(axis=2)
        return softmax(out)
