"""The incremental oracle: one clean pass when it is bound, then about 1% of the arithmetic per candidate."""

import numpy as np
from numpy.typing import NDArray

from fewpix import Oracle, PixelSpace
from fewpix.plugin import Edits, Floats, Frames, softmax

from ..network import Network
from . import kernel
from .layout import aligned, lay_out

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

    def __init__(self, evaluator: Evaluator, frame: Frames, space: PixelSpace | None = None) -> None:
        super().__init__(frame, space)
        layers, reach, weights, biases = evaluator.layout
        units = aligned(len(biases))
        self._bound = (layers, reach, weights, evaluator.scratch, self.frame, units)
        kernel.run_clean(*self._bound, biases)
        self._atoms, self._outputs = evaluator.network.atoms, evaluator.network.shapes[-1][0]
        self.multiply_adds = 0
        self._clean = self._run(np.empty((1, 0, 2 + len(frame)), np.int32))[0]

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

    def _run(self, table: NDArray[np.int32]) -> Floats:
        out, atoms = np.empty((len(table), self._outputs)), self._atoms
        self.multiply_adds += kernel.run_candidates(*self._bound, table, atoms is None, out)
        if atoms is None:
            return out
        return softmax((softmax(out.reshape(len(out), self._outputs // len(atoms), len(atoms))) * atoms).sum(axis=2))
