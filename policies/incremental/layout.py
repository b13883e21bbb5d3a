"""A Network, rearranged for the kernel.

Memory layout. Units are stored channels last, channels padded to a multiple of 16, all layers in one flat array.
A convolution's weights are `[kernel row, column phase, in channel, tap, out channel]`. The phase is the input
column modulo the stride, and the taps are the output columns that this input reaches, left to right. One changed
input therefore adds one contiguous run of weights to one contiguous run of units per kernel row. A dense layer is
the same thing with a single input position that holds every unit of the layer before.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..network import ACTIVATIONS, Layer, Network, Weights
from .vectors import LANES

LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "units",  # where this layer's units begin in the flat arrays
            "positions",  # output height x width
            "width",  # output width
            "channels",  # output channels, padded
            "activation",  # index into ACTIVATIONS
            "reach",  # where this layer's input positions begin in the reach table
            "channel_step",  # weights between one in channel and the next
            "position_step",  # for a dense layer, weights between input positions; 0 for a convolution
            "row_step",  # weights between the kernel rows of two successive output rows
        )
    ]
)
REACH = np.dtype(
    [
        ("corner", np.int32),  # the first output position that an input position reaches
        ("rows", np.int32),
        ("columns", np.int32),
        ("weights", np.int32),  # where the weights for that corner begin
    ]
)


class Layout(NamedTuple):
    """What the kernel reads."""

    layers: NDArray[Any]
    reach: NDArray[Any]
    weights: Weights
    biases: Weights  # one per unit


def aligned(size: int) -> Weights:
    """Zeros that begin on a cache line, so that no vector load straddles two."""
    buffer = np.zeros(size + LANES, np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + size]


def lay_out(network: Network) -> Layout:
    """Rearrange the weights, and tabulate which outputs every input position reaches."""
    table = np.zeros(len(network.layers), LAYER)
    weights: list[Weights] = []
    reach: list[NDArray[Any]] = []
    biases: list[Weights] = []
    for i, (layer, entry) in enumerate(zip(network.layers, table, strict=True)):
        before, (channels, height, width) = network.shapes[i : i + 2]
        padded = channels + -channels % LANES
        arrange = _convolution if layer.is_convolution else _dense
        arranged, reached = arrange(layer, before, (padded, height, width), entry)
        reached["weights"] += sum(map(len, weights))
        entry["units"], entry["reach"] = sum(map(len, biases)), sum(map(len, reach))
        entry["positions"], entry["width"], entry["channels"] = height * width, width, padded
        entry["activation"] = ACTIVATIONS.index(layer.activation)
        weights.append(arranged.ravel() * np.float32(network.scale if i == 0 else 1))
        reach.append(reached)
        biases.append(np.tile(np.pad(layer.bias, (0, padded - channels)), height * width))
    flat = np.concatenate(weights, out=aligned(sum(map(len, weights))))
    return Layout(table, np.concatenate(reach), flat, np.concatenate(biases))


def _dense(layer: Layer, before: tuple[int, ...], after: tuple[int, ...], entry: Any) -> tuple[Weights, Any]:
    arranged = np.zeros((before[1] * before[2], before[0], after[0]), np.float32)
    arranged[:, :, : len(layer.weight)] = layer.weight.reshape(len(layer.weight), before[0], -1).T
    entry["channel_step"], entry["position_step"] = after[0], arranged[0].size
    return arranged, np.array([(0, 1, 1, 0)], REACH)


def _convolution(layer: Layer, before: tuple[int, ...], after: tuple[int, ...], entry: Any) -> tuple[Weights, Any]:
    outputs, inputs, kernel_rows, kernel_columns = layer.weight.shape
    stride = layer.stride[1]
    taps = -(-kernel_columns // stride)
    arranged = np.zeros((kernel_rows, stride, inputs, taps, after[0]), np.float32)
    for column in range(kernel_columns):
        arranged[:, column % stride, :, taps - 1 - column // stride, :outputs] = layer.weight[..., column].T
    entry["channel_step"], entry["row_step"] = taps * after[0], -layer.stride[0] * arranged[0].size

    def along(axis: int) -> tuple[Any, Any, Any]:
        """Per input coordinate: the first output reached, how many are, and the kernel offset for the first."""
        at, step = np.arange(before[1 + axis]) + layer.padding[axis], layer.stride[axis]
        first = np.maximum((at - layer.weight.shape[2 + axis]) // step + 1, 0)
        return first, np.maximum(np.minimum(at // step + 1, after[1 + axis]) - first, 0), at - first * step

    (top, rows, kernel_row), (left, columns, kernel_column) = along(0), along(1)
    reach = np.zeros(before[1:], REACH)
    reach["corner"], reach["rows"], reach["columns"] = top[:, None] * after[2] + left, rows[:, None], columns
    within_row = kernel_column % stride * arranged[0, 0].size + (taps - 1 - kernel_column // stride) * after[0]
    reach["weights"] = kernel_row[:, None] * arranged[0].size + within_row
    return arranged, reach.ravel()
