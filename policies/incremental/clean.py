"""The clean pass. Most of a screen never changes, so it recomputes only what differs from the frame bound last.

An output position whose inputs have changed is summed again from nothing, always in the same order: each list of
inputs by rising channel, and the lists by rising position. So an answer never depends on what was bound before.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fewpix.plugin import Ints

from .kernel import INNER, RELU, WORD, activation, entry_point, index, softmax
from .layout import STRIP, Layout, aligned
from .vectors import term_adder

sum_64, sum_32, sum_16 = map(term_adder, (STRIP, 32, 16))


class Memory(NamedTuple):
    """What the clean pass keeps between frames. At first the frame is black, and every output is stale."""

    seen: Any  # the last frame, flat
    differs: Any  # for each of its positions; all zero between frames
    values: Any  # that frame, channels last, and then every pre-activation
    factors: Any  # from where a stretch of `values` begins, the list of its activations that are not zero
    rows: Any  # their channels or, before a dense layer, their units
    ends: Any  # where that list ends
    terms: Any  # of each output position's sum, in order: where a list begins, and where its weights do
    bounds: Any  # where each output position's terms begin
    stale: Any  # whether an output position must be summed again
    renewed: Any  # the positions that have changed in the layer before


def make_memory(layout: Layout, input_shape: tuple[int, int, int]) -> tuple[Any, ...]:
    """The fields of the layout and of a new `Memory`, as a plain tuple, which numba passes faster than a named one."""
    channels, height, width = input_shape
    seen = np.zeros(channels * height * width, np.uint8)
    positions, begin, outputs = height * width, 0, 0
    tables = []
    for layer in layout.layers:
        tables.append(_terms(layout, layer, begin, positions, channels) + np.array([outputs, 0, 0]))
        positions, channels, begin = layer["positions"], layer["channels"], seen.size + layer["units"]
        outputs += positions
    table, size = np.concatenate(tables), seen.size + len(layout.biases)
    memory = Memory(
        seen=seen,
        differs=np.zeros(height * width, np.uint8),
        values=aligned(size),
        factors=aligned(size),
        rows=np.zeros(size, np.int32),
        ends=np.zeros(size, np.int32),
        terms=table[:, 1:].astype(np.int32).ravel(),
        bounds=np.searchsorted(table[:, 0], np.arange(outputs + 1)),
        stale=np.ones(outputs, np.uint8),
        renewed=np.zeros(max(height * width, outputs), np.int64),
    )
    return (*layout, *memory)


def _terms(layout: Layout, layer: np.void, begin: int, positions: int, channels: int) -> Ints:
    """The terms of a layer's sums, in order: an output position, where a list of inputs begins, and its weights."""
    if layer["reach"] < 0:
        return np.array([[0, begin, layer["weights"]]])
    reach = layout.reach[layer["reach"] :][:positions]
    shape = positions, reach["rows"].max(), reach["columns"].max(), -(-channels // WORD)
    position, row, column, word = np.indices(shape).reshape(4, -1)
    reached = reach[position]
    output = reached["corner"] + row * layer["width"] + column
    weights = layer["weights"] + reached["weights"] + row * layer["row_step"] + column * layer["channels"]
    terms = np.column_stack([output, begin + position * channels + word * WORD, weights])
    terms = terms[(row < reached["rows"]) & (column < reached["columns"])]
    return terms[np.argsort(terms[:, 0], kind="stable")]


@njit(**INNER)
def _take_frame(frame: Any, seen: Any, values: Any, differs: Any, renewed: Any) -> np.int64:
    """Copy a flat frame to `seen` and `values`, and list the positions that change. Returns how many there are."""
    positions, count = index(len(differs)), index(0)
    channels = index(len(seen)) // positions
    for channel in range(channels):
        for position in range(positions):
            differs[position] |= frame[channel * positions + position] ^ seen[channel * positions + position]
    for position in range(positions):
        if differs[position]:
            differs[position], renewed[count] = 0, position
            count += index(1)
            for channel in range(channels):
                pixel = channel * positions + position
                values[position * channels + channel] = seen[pixel] = frame[pixel]
    return np.int64(count)


@entry_point
def run(memory: Any, frame: Any, clean: Any, normalise: bool, out: Any) -> None:
    """Write a flat frame's pre-activations to `clean`, and the last layer, or its softmax, to `out`."""
    layers, reach, weights, biases, seen, differs, values, factors, rows, ends, terms, bounds, stale, renewed = memory
    count, positions, channels = (
        _take_frame(frame, seen, values, differs, renewed),
        len(differs),
        len(seen) // len(differs),
    )
    kind, slope, begin, outputs = RELU, 0.0, 0, 0
    for i in range(len(layers)):
        layer, word, strip = layers[index(i)], WORD, STRIP
        if layer.reach < 0:  # all inputs make one list, since some of them have nearly always changed
            word = channels = positions * channels
            count, strip, renewed[0], stale[index(outputs)] = 1, layer.row_step, 0, 1
        for k in range(count):
            position = renewed[index(k)]
            first, start = 0, begin + position * channels
            while first < channels:
                end = index(start + first)
                for row in range(first, min(first + word, channels)):
                    value = values[index(start + row)]
                    value = max(value, np.float32(0)) if kind == RELU else np.float32(activation(kind, slope, value))
                    rows[end], factors[end] = row, value
                    end += index(value != 0)
                ends[index(start + first)] = end
                first += word
            if layer.reach >= 0:
                reached = reach[index(layer.reach + position)]
                for row in range(reached.rows):
                    for column in range(reached.columns):
                        stale[index(outputs + reached.corner + row * layer.width + column)] = 1
        kind, slope, begin, count = layer.activation, layer.slope, seen.size + layer.units, 0
        positions, channels, step = layer.positions, layer.channels, layer.step
        for position in range(positions):
            if stale[index(outputs + position)]:
                stale[index(outputs + position)], renewed[index(count)] = 0, position
                count, unit = count + 1, 0
                first, last = bounds[index(outputs + position)], bounds[index(outputs + position + 1)]
                while unit < channels:
                    at, base = position * channels + unit, unit // STRIP * strip + unit % STRIP
                    what = values, begin + at, biases, layer.units + at, weights, base, step, factors, rows, ends, terms
                    if channels - unit >= STRIP:
                        unit += sum_64(*what, first, last)
                    elif channels - unit >= 32:
                        unit += sum_32(*what, first, last)
                    else:
                        unit += sum_16(*what, first, last)
        outputs += positions
    for unit in range(len(clean)):
        clean[index(unit)] = values[index(seen.size + unit)]
    for unit in range(len(out)):
        out[index(unit)] = values[index(begin + unit)]
    if normalise:
        softmax(out)
