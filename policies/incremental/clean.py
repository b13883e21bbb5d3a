"""The clean pass. Most of a screen never changes, so it recomputes only what differs from the frame bound last.

An output position whose inputs have changed is summed again from nothing, always in the same order: each list of
inputs by rising channel, and the lists by rising position. So an answer never depends on what was bound before.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fewpix.plugin import Ints

from .kernel import WORD, softmax
from .layout import CONV, DENSE, STRIP, Layout, aligned
from .local import recompute
from .vectors import INNER, entry_point, index, step, term_adder

sum_64, sum_32, sum_16 = map(term_adder, (STRIP, 32, 16))


class Memory(NamedTuple):
    """What the clean pass keeps between frames. At first the frame is black, and every output is stale."""

    seen: Any  # the last frame, flat
    differs: Any  # for each of its positions; all zero between frames
    values: Any  # every unit, and then that frame, channels last
    zeros: Any  # as many
    lists: Any  # where each layer's stretch of the next three begins, which has an entry for each of its inputs
    factors: Any  # from where a position's channels begin, the list of those that are not zero
    rows: Any  # their channels or, before a dense layer, their units
    ends: Any  # where that list ends
    terms: Any  # of each output position's sum, in order: where a list begins, and where its weights do
    bounds: Any  # where each output position's terms begin
    stale: Any  # whether an output position must be computed again
    renewed: Any  # for each layer, a list of the positions that have been
    counts: Any  # the lengths of those lists


def make_memory(layout: Layout) -> tuple[Any, ...]:
    """Allocate the fields of `Memory` as a plain tuple, which numba passes faster than a named one."""
    layers = layout.layers
    sizes, is_weighted = layers["positions"] * layers["channels"], np.isin(layers["kind"], (CONV, DENSE))
    lists = np.append(0, np.cumsum(sizes[layers["source"]] * is_weighted))
    table = np.concatenate([_terms(layout, layers[i], lists[i]) for i in np.flatnonzero(is_weighted)])
    places = (layers["positions"] + 1).sum()
    memory = Memory(
        seen=np.zeros(sizes[0], np.uint8),
        differs=np.zeros(layers["positions"][0], np.uint8),
        values=aligned(sizes.sum()),
        zeros=aligned(sizes.sum()),
        lists=lists,
        factors=aligned(lists[-1]),
        rows=np.zeros(lists[-1], np.int32),
        ends=np.zeros(lists[-1], np.int32),
        terms=table[:, 1:].astype(np.int32).ravel(),
        bounds=np.searchsorted(table[:, 0], np.arange(places)),
        stale=np.ones(places, np.uint8),
        renewed=np.zeros(places, np.int64),
        counts=np.zeros(len(layers), np.int64),
    )
    return tuple(memory)


def _terms(layout: Layout, layer: np.void, begin: int) -> Ints:
    """The terms of a layer's sums, in order: an output's place, where a list of inputs begins, and its weights."""
    if layer["kind"] == DENSE:
        return np.array([[layer["places"], begin, layer["weights"]]])
    positions, channels = layout.layers[["positions", "channels"]][layer["source"]].tolist()
    reach = layout.reach[layer["reach"] :][:positions]
    shape = positions, reach["rows"].max(), reach["columns"].max(), -(-channels // WORD)
    position, row, column, word = np.indices(shape).reshape(4, -1)
    reached = reach[position]
    output = layer["places"] + reached["corner"] + row * layer["width"] + column
    weights = layer["weights"] + reached["weights"] + row * layer["row_step"] + column * layer["channels"]
    terms = np.column_stack([output, begin + position * channels + word * WORD, weights])
    terms = terms[(row < reached["rows"]) & (column < reached["columns"])]
    return terms[np.argsort(terms[:, 0], kind="stable")]


@njit(**INNER)
def _take_frame(frame: Any, seen: Any, values: Any, begin: int, differs: Any, renewed: Any) -> np.int64:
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
                values[index(begin) + position * channels + channel] = seen[pixel] = frame[pixel]
    return np.int64(count)


@step
def _list_inputs(m: Any, layer: Any, source: Any, begin: int) -> None:
    """List the inputs of a convolution or dense layer that are not zero, wherever they have changed."""
    count, channels, word, floor = m.counts[index(layer.source)], source.channels, WORD, layer.floor
    if layer.kind == DENSE:  # all inputs make one list, since some of them have nearly always changed
        count, channels = 1, source.positions * channels
        word = channels
    for k in range(count):
        start = 0 if layer.kind == DENSE else m.renewed[index(source.places + k)] * channels
        first, units = 0, source.units + start
        while first < channels:
            end = index(begin + start + first)
            for row in range(first, min(first + word, channels)):
                value = max(m.values[index(units + row)], floor)
                m.rows[end], m.factors[end] = row, value
                end += index(value != 0)
            m.ends[index(begin + start + first)] = end
            first += word


@step
def _list_stale(m: Any, layers: Any, layer: Any, reach: Any) -> int:
    """List the positions of a layer that the renewed ones of its sources reach. Returns how many there are."""
    stale, places, width = m.stale, layer.places, layer.width
    for number in range(2 if layer.other else 1):
        source = layer.other if number else layer.source
        first, count = layers[index(source)].places, m.counts[index(source)]
        if layer.kind == DENSE:
            stale[index(places)], count = 1, 0
        for k in range(first, first + (min(count, 1) if layer.is_whole else count)):
            reached = reach[index(layer.reach + m.renewed[index(k)])]
            for row in range(reached.rows):
                for column in range(reached.columns):
                    stale[index(places + reached.corner + row * width + column)] = 1
    end = places
    for position in range(layer.positions):
        m.renewed[index(end)] = position
        end += stale[index(places + position)]
        stale[index(places + position)] = 0
    return end - places


@step
def _sum(m: Any, layer: Any, weights: Any, biases: Any, count: int) -> None:
    """Compute a convolution or dense layer at its listed positions."""
    channels, strip = layer.channels, layer.row_step if layer.kind == DENSE else STRIP
    for k in range(layer.places, layer.places + count):
        position, unit = m.renewed[index(k)], 0
        first, last = m.bounds[index(layer.places + position)], m.bounds[index(layer.places + position + 1)]
        while unit < channels:
            at, base = layer.units + position * channels + unit, unit // STRIP * strip + unit % STRIP
            what = m.values, at, biases, at, weights, base, layer.step, m.factors, m.rows, m.ends, m.terms
            if channels - unit >= STRIP:
                unit += sum_64(*what, first, last)
            elif channels - unit >= 32:
                unit += sum_32(*what, first, last)
            else:
                unit += sum_16(*what, first, last)


@entry_point
def run(arrays: Any, frame: Any, clean: Any, normalise: bool, out: Any) -> None:
    """Write a flat frame's units to `clean`, and the results, or their softmax, to `out`."""
    network, results, biases, memory = arrays
    (layers, reach, weights), m = network, Memory(*memory)
    values = m.values
    m.counts[0] = _take_frame(frame, m.seen, values, layers[0].units, m.differs, m.renewed)
    for i in range(1, len(layers)):
        layer = layers[index(i)]
        count = m.counts[index(i)] = _list_stale(m, layers, layer, reach)
        if layer.kind <= DENSE:
            _list_inputs(m, layer, layers[index(layer.source)], m.lists[index(i)])
            _sum(m, layer, weights, biases, count)
        else:
            recompute(network, layer, values, m.zeros, np.int64(0), m.renewed, count, values)
    for unit in range(len(clean)):
        clean[index(unit)] = values[index(unit)]
    for k in range(len(out)):
        out[index(k)] = values[index(results[index(k)])]
    if normalise:
        softmax(out)
