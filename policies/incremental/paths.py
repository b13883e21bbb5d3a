"""Answers for every value of one pixel, at the cost of a few dozen queries.

With ReLU, each unit's pre-activation is a line in the value, `offset + slope * value`, until some unit's gate opens or
shuts. Then only that one unit's change is pushed through the later layers, and it tilts their lines. The lines are
always those of the gates as they stand, so the gates can be put right one at a time, from the first layer on.

Gates switch about 100 times from black to white. Networks with skips, pooling, LayerNorm or other activations in the
trunk are queried value by value instead.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fewpix.plugin import Ints

from .kernel import (
    WORD,
    Scratch,
    add_group,
    clear,
    convolve,
    hand_over,
    list_groups,
    list_inputs,
    list_touched,
    multiply,
    softmax,
)
from .layout import CONV, DENSE, Layout, aligned
from .vectors import INNER, LANES, entry_point, index, lowest_bit, misfits, step, tilt

_NO_FLOOR = np.float32(-np.inf)  # `tilt` applies the gates


class Lines(NamedTuple):
    """The working memory of one path. The first four have an entry per unit."""

    offsets: Any
    slopes: Any
    gates: Any  # 1 or 0
    zeros: Any
    is_hidden: Any  # for each layer: whether another reads it, so that its gates matter
    watched: Any  # the layer and the first unit of every hidden vector that the pixel reaches, layer by layer
    inputs: Any  # the offset and the slope of the pixel's change, for each channel


def has_lines(layout: Layout, results: Ints) -> bool:
    """Whether a trunk can be followed along a path: it has only ReLU between layers with weights, and ends flat."""
    frame, later = layout.layers[0], layout.layers[2:]
    is_plain = np.isin(later["kind"], (CONV, DENSE)) & (later["floor"] == 0) & (later["source"] > 0)
    flat = later["units"][later["kind"] == DENSE].min(initial=len(layout.biases))
    return bool(is_plain.all() and results.min() >= flat and frame["channels"] <= WORD)


def make_lines(layout: Layout) -> tuple[Any, ...]:
    """Allocate the fields of `Lines` as a plain tuple, which numba passes faster than a named one."""
    layers, units = layout.layers, len(layout.biases)
    is_hidden = np.isin(np.arange(len(layers)), layers["source"])
    watched, inputs = np.zeros((units // LANES, 2), np.int64), np.zeros((2, layers[0]["channels"]), np.int64)
    return aligned(units), aligned(units), aligned(units), aligned(units), is_hidden, watched, inputs


@step
def _begin(s: Any, lines: Any, layers: Any, reach: Any, clean: Any, position: int) -> int:
    """Lay the clean frame's lines wherever this position reaches. Returns how many vectors have gates to watch."""
    s.touched[0], s.counts[0], watched = position, 1, 0
    for i in range(1, len(layers)):
        layer, listed = layers[i], layers[layers[i].source].places
        s.counts[i] = 1
        if layer.kind == CONV:
            s.counts[i] = list_touched(s, layer, reach, s.touched, listed, listed + s.counts[layer.source], np.int64(0))
        for t in range(s.counts[i]):
            first = layer.units + s.touched[layer.places + t] * layer.channels
            for unit in range(index(first), index(first + layer.channels)):
                lines.offsets[unit], lines.slopes[unit], lines.gates[unit] = clean[unit], 0, clean[unit] > 0
            for vector in range(first, first + layer.channels * lines.is_hidden[i], LANES):
                lines.watched[watched, 0], lines.watched[watched, 1] = i, vector
                watched += 1
    for channel in range(lines.inputs.shape[1]):
        lines.inputs[0, channel] = lines.inputs[1, channel] = 0
    return watched


@njit(**INNER)
def _push(s: Any, lines: Any, network: Any, changed: int, offset: float, slope: float) -> None:
    """Add a line, times their response, to all units after a layer that has changed.

    The change is one group if that layer is the frame, and otherwise in its `shift` at the first listed position.
    """
    (layers, reach, weights), none, one = network, np.int64(0), np.int64(1)
    s.counts[index(changed)] = 1
    for i in range(changed + 1, len(layers)):
        layer = layers[index(i)]
        source, touched = layers[index(layer.source)], s.counts[index(layer.source)] * (layer.source >= changed)
        if layer.kind == CONV:
            groups = touched if i == 1 else list_groups(s, source, _NO_FLOOR, lines.zeros, touched)
            convolve(s, layer, reach, weights, groups)
            touched = list_touched(s, layer, reach, s.positions, none, groups, none)
        elif touched:
            hand_over(s, source, _NO_FLOOR, lines.zeros, touched, none, none)
            list_inputs(s, source.positions * source.channels, none, one)
            multiply(s, layer, weights, one, one, none)
            touched = 1
        s.counts[index(i)] = touched
        for t in range(layer.places, layer.places + touched):
            begin = layer.units + s.touched[index(t)] * layer.channels
            for unit in range(begin, begin + layer.channels, LANES):
                tilt(s.shift, lines.offsets, lines.slopes, lines.gates, unit, offset, slope)
    clear(s, layers, changed, len(layers), none)


@step
def _bend(s: Any, lines: Any, frame: Any, path: Any, place: int, part: int) -> int:
    """Lay the input's lines through this edit and the next. Lists what that adds to the offsets (0) or slopes (1).

    Returns 0 if they need no change, as when they pass through this edit already.
    """
    row, column, after, bits = path[0, 0], path[0, 1], min(place + 1, len(path) - 1), 0
    for channel in range(len(frame)):
        level = path[place, 2 + channel]
        slope = path[after, 2 + channel] - level if after > place else lines.inputs[1, channel]
        wanted = slope if part else level - np.int64(frame[channel, row, column]) - slope * place
        s.amounts[channel] = wanted - lines.inputs[part, channel]
        bits |= (wanted != lines.inputs[part, channel]) << channel
        lines.inputs[part, channel] = wanted
    return add_group(s, 0, row * frame.shape[2] + column, 0, 0, bits)


@step
def _first_misfit(lines: Any, begin: int, watched: int, place: int) -> tuple[int, int]:
    """The first vector from `begin` on with a gate that is wrong at this place, and that unit; else -1."""
    for w in range(begin, watched):
        vector = lines.watched[index(w), 1]
        bits = misfits(lines.offsets, lines.slopes, lines.gates, vector, np.float32(place))
        if bits:
            return w, vector + lowest_bit(bits)
    return watched, -1


@entry_point
def follow(arrays: Any, memory: Any, frame: Any, clean: Any, paths: Any, normalise: bool, out: Any) -> None:
    """Write the results, or their softmax, to `out` `[P, V, results]`, for paths `[P, V, 2 + C]` of single edits."""
    network, results, scratch = arrays
    (layers, reach, _), s, lines = network, Scratch(*scratch), Lines(*memory)
    for p in range(len(paths)):
        watched = _begin(s, lines, layers, reach, clean, paths[p, 0, 0] * frame.shape[2] + paths[p, 0, 1])
        for place in range(paths.shape[1]):
            for part in range(2):
                if _bend(s, lines, frame, paths[p], place, part):
                    _push(s, lines, network, np.int64(0), np.float32(1 - part), np.float32(part))
            w, unit = _first_misfit(lines, np.int64(0), watched, place)
            while unit >= 0:
                i, gate = lines.watched[w, 0], lines.gates[unit]
                s.touched[layers[i].places] = (unit - layers[i].units) // layers[i].channels
                s.shift[unit], lines.gates[unit] = 1 - 2 * gate, 1 - gate
                _push(s, lines, network, i, lines.offsets[unit], lines.slopes[unit])
                w, unit = _first_misfit(lines, w, watched, place)
            for k in range(len(results)):
                unit = results[index(k)]
                out[p, place, k] = lines.offsets[index(unit)] + place * np.float64(lines.slopes[index(unit)])
            if normalise:
                softmax(out[p, place])
