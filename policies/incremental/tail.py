"""What follows the kernel in a recurrent network. With the state held fixed, a cell is a few operations per unit."""

import numpy as np

from fewpix.plugin import Floats, State

from ..activations import ACTIVATIONS, parse_activation
from ..network import Cell, Network
from .steps import activate


class Tail:
    """A network's cells, at one state, and the dense layers after them."""

    def __init__(self, network: Network, state: State | None) -> None:
        self._parts = network.tail
        self._held: dict[Cell, tuple[State, State]] = {}
        left = np.zeros(network.state_size, np.float32) if state is None else state
        for cell in self._parts:
            if isinstance(cell, Cell):
                own, left = left[: cell.state_size], left[cell.state_size :]
                self._held[cell] = own, _product(own[None, : cell.outputs], cell.weight)[0] + cell.bias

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
    """Not a matrix product, whose sums would depend on the batch and on the number of threads."""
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
