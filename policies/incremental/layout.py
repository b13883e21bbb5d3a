"""A Network, rearranged for the kernel.

Memory layout. Units are stored channels last, channels padded to a multiple of 16, all layers in one flat array.
A convolution's weights are `[kernel row, column phase, in channel, tap, out channel]`. The phase is the input
column modulo the stride, and the taps are the output columns that this input reaches, left to right. One changed
input therefore adds one contiguous run of weights to one contiguous run of units per kernel row. A dense layer's
weights are `[strip, in unit, out unit]`, where a strip is up to 64 out units.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewpix.plugin import Ints

from ..network import ACTIVATIONS, Layer, Network, Weights, parse_activation
from .vectors import LANES

STRIP = 4 * LANES
_HUGE_PAGE = 2 << 20  # numpy asks Linux for these when an array is large; weights on them map evenly to the cache

LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "units",  # where this layer's units begin in the flat arrays
            "positions",  # output height x width
            "width",  # output width
            "channels",  # output channels, padded
            "activation",  # index into ACTIVATIONS
            "weights",  # where this layer's weights begin
            "step",  # weights between one in channel, or in unit, and the next
            "reach",  # for a convolution, where its input positions begin in the reach table; -1 if dense
            "row_step",  # weights between the kernel rows of two successive output rows, or between strips
        )
    ]
    + [("slope", np.float64)]  # of the activation, below zero
)
REACH = np.dtype(
    [
        ("corner", np.int32),  # the first output position that an input position reaches
        ("rows", np.int32),
        ("columns", np.int32),
        ("weights", np.int32),  # where, within the layer, the weights for that corner begin
    ]
)


class Layout(NamedTuple):
    """A network's arrays, arranged as the kernel reads them."""

    layers: NDArray[np.void]
    reach: NDArray[np.void]
    weights: Weights
    biases: Weights  # one per unit


def aligned(size: int, boundary: int = 64) -> Weights:
    """Zeros that begin on a boundary: by default a cache line, so that no vector load straddles two."""
    buffer = np.zeros(size + boundary // 2, np.float32)
    skip = -buffer.ctypes.data % boundary // 4
    return buffer[skip : skip + size]


def lay_out(network: Network) -> Layout:
    """Rearrange the weights, and tabulate which outputs every input position reaches."""
    table = np.zeros(len(network.layers), LAYER)
    weights: list[Weights] = []
    reach: list[NDArray[np.void]] = []
    biases: list[Weights] = []
    for i, (layer, entry) in enumerate(zip(network.layers, table, strict=True)):
        before, (channels, height, width) = network.shapes[i : i + 2]
        entry["units"], entry["weights"] = sum(map(len, biases)), sum(map(len, weights))
        entry["positions"], entry["width"], entry["channels"] = height * width, width, _padded(channels)
        activation, entry["slope"] = parse_activation(layer.activation)
        entry["activation"] = ACTIVATIONS.index(activation)
        if layer.is_convolution:
            arranged = _arrange_convolution(layer)
            entry["step"], entry["row_step"] = arranged[0, 0, 0].size, -layer.stride[0] * arranged[0].size
            entry["reach"] = sum(map(len, reach))
            reach.append(_tabulate_reach(layer, arranged, before[1:], (height, width)))
        else:
            arranged = _arrange_dense(layer, before)
            entry["step"], entry["row_step"], entry["reach"] = arranged.shape[-1], arranged[0].size, -1
        weights.append(arranged.ravel() * np.float32(network.scale) if i == 0 else arranged.ravel())
        biases.append(np.tile(np.pad(layer.bias, (0, _padded(channels) - channels)), height * width))
    flat = np.concatenate(weights, out=aligned(sum(map(len, weights)), _HUGE_PAGE))
    return Layout(table, np.concatenate(reach), flat, np.concatenate(biases))


def _padded(channels: int) -> int:
    return channels + -channels % LANES


def _arrange_convolution(layer: Layer) -> Weights:
    outputs, inputs, kernel_rows, kernel_columns = layer.weight.shape
    stride = layer.stride[1]
    taps = -(-kernel_columns // stride)
    arranged = np.zeros((kernel_rows, stride, inputs, taps, _padded(outputs)), np.float32)
    for column in range(kernel_columns):
        arranged[:, column % stride, :, taps - 1 - column // stride, :outputs] = layer.weight[..., column].T
    return arranged


def _arrange_dense(layer: Layer, before: tuple[int, ...]) -> Weights:
    outputs = len(layer.weight)
    width = min(STRIP, _padded(outputs))
    weight = np.pad(
        layer.weight.reshape(outputs, before[0], -1), ((0, -outputs % width), (0, -before[0] % LANES), (0, 0))
    )
    return weight.reshape(-1, width, *weight.shape[1:]).transpose(0, 3, 2, 1).astype(np.float32)


def _tabulate_reach(
    layer: Layer, arranged: Weights, before: tuple[int, ...], after: tuple[int, ...]
) -> NDArray[np.void]:
    def along(axis: int) -> tuple[Ints, Ints, Ints]:
        """Per input coordinate: the first output reached, how many are, and the kernel offset for the first."""
        at, step = np.arange(before[axis]) + layer.padding[axis], layer.stride[axis]
        first = np.maximum((at - layer.weight.shape[2 + axis]) // step + 1, 0)
        return first, np.maximum(np.minimum(at // step + 1, after[axis]) - first, 0), at - first * step

    (top, rows, kernel_row), (left, columns, kernel_column) = along(0), along(1)
    _, stride, _, taps, channels = arranged.shape
    reach = np.zeros(before, REACH)
    reach["corner"], reach["rows"], reach["columns"] = top[:, None] * after[1] + left, rows[:, None], columns
    within_row = kernel_column % stride * arranged[0, 0].size + (taps - 1 - kernel_column // stride) * channels
    reach["weights"] = kernel_row[:, None] * arranged[0].size + within_row
    return reach.ravel()
