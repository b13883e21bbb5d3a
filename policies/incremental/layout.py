"""A trunk, rearranged for the kernel.

Memory layout. Units are stored channels last, channels padded to a multiple of 16, all layers in one flat array.
A convolution's weights are `[kernel row, column phase, in channel, tap, out channel]`. The phase is the input
column modulo the stride, and the taps are the output columns that this input reaches, left to right. One changed
input therefore adds one contiguous run of weights to one contiguous run of units per kernel row. A dense layer's
weights are `[strip, in unit, out unit]`, where a strip is up to 64 out units.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewpix.plugin import Ints

from ..graph import CURVES, Shape, Weights
from ..operations import Window
from .trunk import Layer, Trunk, View
from .vectors import LANES

STRIP = 4 * LANES
_HUGE_PAGE = 2 << 20  # numpy asks Linux for these when an array is large; weights on them map evenly to the cache

_KINDS = ("frame", "conv", "dense", "add", "max_pool", "sum_pool", "affine", "normalise")
FRAME, CONV, DENSE, ADD, MAX_POOL, SUM_POOL, AFFINE, NORMALISE, CURVE = range(len(_KINDS) + 1)

LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "kind",
            "source",  # the layer that it reads; the frame is layer 0
            "other",  # the second layer that it adds
            "is_kept",  # it is not read by one convolution or dense layer alone, which would clear its changes
            "units",  # where its units begin in the flat arrays; the frame's come last
            "places",  # where its list of positions begins
            "positions",  # output height x width
            "width",  # output width
            "channels",  # output channels, padded
            "real",  # output channels, not padded
            "weights",  # where its weights begin
            "step",  # weights between one in channel, or in unit, and the next
            "row_step",  # weights between the kernel rows of two successive output rows, or between strips
            "reach",  # where the rectangles of outputs that its input positions reach begin in the reach table
            "windows",  # where the rectangles of inputs that its output positions read begin there
            "is_whole",  # it normalises all its positions together
            "curve",  # index into CURVES
        )
    ]
    + [("floor", np.float32), ("other_floor", np.float32)]  # of what it reads: 0 after a ReLU, otherwise -inf
    + [("constant", np.float64)]  # a curve's slope below zero, or a normalisation's epsilon
)
REACH = np.dtype(
    [
        ("corner", np.int32),  # a rectangle's first position
        ("rows", np.int32),
        ("columns", np.int32),
        ("weights", np.int32),  # where, within a convolution, the weights for that corner begin
    ]
)


class Layout(NamedTuple):
    """A trunk's arrays, arranged as the kernel reads them."""

    layers: NDArray[np.void]
    reach: NDArray[np.void]
    weights: Weights
    biases: Weights  # one per unit


def aligned(size: int, boundary: int = 64) -> Weights:
    """Zeros that begin on a boundary: by default a cache line, so that no vector load straddles two."""
    buffer = np.zeros(size + boundary // 2, np.float32)
    skip = -buffer.ctypes.data % boundary // 4
    return buffer[skip : skip + size]


def lay_out(trunk: Trunk, scale: float) -> Layout:
    """Rearrange the weights, and tabulate which outputs every input position reaches."""
    table = np.zeros(len(trunk.layers), LAYER)
    readers = Counter(view.layer for layer in trunk.layers for view in layer.sources)
    clears = {layer.sources[0].layer for layer in trunk.layers if layer.op in ("conv", "dense")}
    clears -= {view.layer for view in trunk.results.values()}
    weights: list[Weights] = []
    reach: list[NDArray[np.void]] = []
    biases: list[Weights] = []
    for layer, entry in zip(trunk.layers, table, strict=True):
        channels, height, width = layer.shape
        entry["kind"] = _KINDS.index(layer.op) if layer.op in _KINDS else CURVE
        entry["positions"], entry["width"], entry["channels"], entry["real"] = height * width, width, channels, channels
        if layer.op == "frame":
            continue
        entry["channels"], entry["is_kept"] = padded(channels), readers[layer] > 1 or layer not in clears
        entry["units"], entry["weights"], entry["reach"] = (sum(map(len, part)) for part in (biases, weights, reach))
        for view, source, floor in zip(layer.sources, ("source", "other"), ("floor", "other_floor"), strict=False):
            entry[source], entry[floor] = trunk.layers.index(view.layer), 0 if view.relu else -math.inf
        arranged, rectangles = _arrange(layer, entry)
        weights.append(arranged.ravel() * np.float32(scale) if entry["source"] == 0 else arranged.ravel())
        reach += rectangles
        bias = layer.attributes.get("bias", np.zeros(channels, np.float32))
        biases.append(np.tile(np.pad(bias, (0, padded(channels) - channels)), height * width))
    table["units"][0] = sum(map(len, biases))
    table["places"] = np.cumsum(table["positions"] + 1) - table["positions"] - 1  # listing writes one past the end
    flat = np.concatenate(weights, out=aligned(sum(map(len, weights)), _HUGE_PAGE))
    return Layout(table, np.concatenate(reach), flat, np.concatenate(biases))


def units_of(view: View, trunk: Trunk, layout: Layout) -> Ints:
    """Where a view's elements lie in the flat arrays."""
    entry = layout.layers[trunk.layers.index(view.layer)]
    channel, position = np.divmod(view.index, entry["positions"])
    return entry["units"] + position * entry["channels"] + channel


def padded(channels: int) -> int:
    """Round up to a whole number of vectors."""
    return channels + -channels % LANES


def _arrange(layer: Layer, entry: np.void) -> tuple[Weights, list[NDArray[np.void]]]:
    """A layer's weights, and its parts of the reach table. Fills in the fields of its entry that describe them."""
    given, before = layer.attributes, layer.sources[0].layer.shape
    if layer.op == "dense":
        arranged = arrange_dense(given["weight"], before)
        entry["step"], entry["row_step"] = arranged.shape[-1], arranged[0].size
        return arranged, []
    if layer.op == "conv":
        window: Window = given["window"]
        arranged = _arrange_convolution(given["weight"], window.stride[1])
        entry["step"], entry["row_step"] = arranged[0, 0, 0].size, -window.stride[0] * arranged[0].size
        return arranged, [_tabulate_convolution(window, arranged, before, layer.shape)]
    entry["curve"] = CURVES.index(layer.op) if layer.op in CURVES else 0
    entry["constant"], entry["is_whole"] = given.get("slope", given.get("eps", 0)), given.get("whole", False)
    entry["windows"] = entry["reach"] + before[1] * before[2]
    each = Window((1, 1))
    spans = [given.get("rows", each.spans(0, before[1])), given.get("columns", each.spans(1, before[2]))]
    reached = [_reached(span, size) for span, size in zip(spans, before[1:], strict=True)]
    if entry["is_whole"]:
        reached = [np.tile([0, size], (size, 1)) for size in before[1:]]
    arranged = np.zeros((2 if layer.op == "affine" else 0, entry["positions"], entry["channels"]), np.float32)
    for part, key in zip(arranged, ("gain", "offset"), strict=False):
        part[:, : before[0]] = given[key].reshape(before[0], -1).T
    return arranged, [_rectangles(reached, layer.shape[2]), _rectangles(spans, before[2])]


def _arrange_convolution(weight: Weights, stride: int) -> Weights:
    outputs, inputs, kernel_rows, kernel_columns = weight.shape
    taps = -(-kernel_columns // stride)
    arranged = np.zeros((kernel_rows, stride, inputs, taps, padded(outputs)), np.float32)
    for column in range(kernel_columns):
        arranged[:, column % stride, :, taps - 1 - column // stride, :outputs] = weight[..., column].T
    return arranged


def arrange_dense(weight: Weights, before: Shape) -> Weights:
    """Arrange weights `[out, in]` in strips, for inputs of a shape `(C, H, W)`."""
    outputs = len(weight)
    width = min(STRIP, padded(outputs))
    weight = np.pad(weight.reshape(outputs, before[0], -1), ((0, -outputs % width), (0, -before[0] % LANES), (0, 0)))
    return np.ascontiguousarray(weight.reshape(-1, width, *weight.shape[1:]).transpose(0, 3, 2, 1))


def _reached(spans: Ints, size: int) -> Ints:
    """Given the span of inputs `[first, end]` that each output reads, the span of outputs that each input reaches."""
    inputs = np.arange(size)
    return np.column_stack([spans[:, 1].searchsorted(inputs, "right"), spans[:, 0].searchsorted(inputs, "right")])


def _rectangles(spans: list[Ints], width: int) -> NDArray[np.void]:
    """The rectangle of each span of rows with each span of columns, in a map of this width."""
    rows, columns = spans
    table = np.zeros((len(rows), len(columns)), REACH)
    table["corner"], table["rows"], table["columns"] = (
        rows[:, :1] * width + columns[:, 0],
        np.diff(rows),
        np.diff(columns).T,
    )
    return table.ravel()


def _tabulate_convolution(window: Window, arranged: Weights, before: Shape, after: Shape) -> NDArray[np.void]:
    rows, columns = (_reached(window.spans(axis, before[1 + axis]), before[1 + axis]) for axis in (0, 1))
    kernel_row = np.arange(before[1]) + window.padding[0] - rows[:, 0] * window.stride[0]
    kernel_column = np.arange(before[2]) + window.padding[1] - columns[:, 0] * window.stride[1]
    _, stride, _, taps, channels = arranged.shape
    within_row = kernel_column % stride * arranged[0, 0].size + (taps - 1 - kernel_column // stride) * channels
    reach = _rectangles([rows, columns], after[2])
    reach["weights"] = (kernel_row[:, None] * arranged[0].size + within_row).ravel()
    return reach
