"""Answers for every value of one pixel, at the cost of a few dozen queries.

With ReLU, each unit's pre-activation is a line in the value, `offset + slope * value`, until some unit's gate opens or
shuts. Then only that one unit's change is pushed through the later layers, and it tilts their lines. The lines are
always those of the gates as they stand, so the gates can be put right one at a time, from the first layer on.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from .kernel import (
    IDENTITY,
    INNER,
    RELU,
    WORD,
    Scratch,
    add_group,
    convolve,
    entry_point,
    hand_over,
    index,
    list_groups,
    list_inputs,
    list_touched,
    multiply,
    softmax,
    step,
)
from .layout import Layout, aligned
from .vectors import LANES, lowest_bit, misfits, tilt


class Lines(NamedTuple):
    """The working memory of one path. The first four have an entry per unit."""

    offsets: Any
    slopes: Any
    gates: Any  # 1 or 0
    zeros: Any
    layers: Any  # the network's, with no activations: `tilt` applies the gates
    watched: Any  # the layer and the first unit of every vector that the pixel reaches, layer by layer
    inputs: Any  # the offset and the slope of the pixel's change, for each channel


def has_lines(layout: Layout, channels: int) -> bool:
    """Whether this network can be followed along a path."""
    *hidden, last = layout.layers["activation"].tolist()
    return set(hidden) == {RELU} and last == IDENTITY and channels <= WORD


def make_lines(layout: Layout, channels: int) -> tuple[Any, ...]:
    """Allocate the fields of `Lines` as a plain tuple, which numba passes faster than a named one."""
    layers, units = layout.layers.copy(), len(layout.biases)
    layers["activation"] = IDENTITY
    watched, inputs = np.zeros((units // LANES, 2), np.int64), np.zeros((2, channels), np.int64)
    return aligned(units), aligned(units), aligned(units), aligned(units), layers, watched, inputs


@step
def _begin(s: Any, lines: Any, reach: Any, clean: Any, position: int) -> int:
    """Lay the clean frame's lines wherever this position reaches. Returns how many vectors have gates to watch."""
    s.touched[0], touched, count, watched = position, 1, 0, 0
    for i in range(len(lines.layers)):
        layer, watched = lines.layers[i], count
        if layer.reach >= 0:
            for t in range(touched):
                add_group(s.groups, t, s.touched[t], 0, 0, 1)
            touched = list_touched(s, layer, reach, touched)
        else:
            s.touched[0], touched = 0, 1
        for t in range(touched):
            s.marked[s.touched[t]] = 0
            first = layer.units + s.touched[t] * layer.channels
            for unit in range(index(first), index(first + layer.channels)):
                lines.offsets[unit], lines.slopes[unit], lines.gates[unit] = clean[unit], 0, clean[unit] > 0
            for vector in range(first, first + layer.channels, LANES):
                lines.watched[count, 0], lines.watched[count, 1] = i, vector
                count += 1
    for channel in range(lines.inputs.shape[1]):
        lines.inputs[0, channel] = lines.inputs[1, channel] = 0
    return watched


@njit(**INNER)
def _push(s: Any, lines: Any, reach: Any, weights: Any, first: int, offset: float, slope: float) -> None:
    """Add a line, times their response, to all units from the layer `first` on.

    The change at that layer's input is one group, or the one position `touched[0]` of the layer before it.
    """
    groups, touched = 1, 1
    for i in range(first, len(lines.layers)):
        layer = lines.layers[i]
        if layer.reach >= 0:
            if i > 0:
                groups = list_groups(s, lines.layers[i - 1], lines.zeros, touched)
            convolve(s, layer, reach, weights, groups)
            touched = list_touched(s, layer, reach, groups)
        else:
            hand_over(s, lines.layers[i - 1], lines.zeros, touched, 0, 0)
            list_inputs(s, layer.units - lines.layers[i - 1].units, 0, 1)
            multiply(s, layer, weights, 1, 1)
            s.touched[0], touched = 0, 1
        for t in range(touched):
            begin = layer.units + s.touched[index(t)] * layer.channels
            for unit in range(begin, begin + layer.channels, LANES):
                tilt(s.shift, lines.offsets, lines.slopes, lines.gates, unit, offset, slope)
    for unit in range(lines.layers[len(lines.layers) - 1].units, len(lines.zeros)):
        s.shift[index(unit)] = 0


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
    return add_group(s.groups, 0, row * frame.shape[2] + column, 0, 0, bits)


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
def follow(network: Any, memory: Any, frame: Any, clean: Any, paths: Any, normalise: bool, out: Any) -> None:
    """Write the last layer, or its softmax, to `out` `[P, V, outputs]`, for paths `[P, V, 2 + C]` of single edits."""
    _, reach, weights, _, scratch = network
    s, lines = Scratch(*scratch), Lines(*memory)
    last = lines.layers[len(lines.layers) - 1].units
    for p in range(len(paths)):
        watched = _begin(s, lines, reach, clean, paths[p, 0, 0] * frame.shape[2] + paths[p, 0, 1])
        for place in range(paths.shape[1]):
            for part in range(2):
                if _bend(s, lines, frame, paths[p], place, part):
                    _push(s, lines, reach, weights, np.int64(0), np.float32(1 - part), np.float32(part))
            w, unit = _first_misfit(lines, np.int64(0), watched, place)
            while unit >= 0:
                i, gate = lines.watched[w, 0], lines.gates[unit]
                s.touched[0] = (unit - lines.layers[i].units) // lines.layers[i].channels
                s.shift[unit], lines.gates[unit] = 1 - 2 * gate, 1 - gate
                _push(s, lines, reach, weights, i + 1, lines.offsets[unit], lines.slopes[unit])
                w, unit = _first_misfit(lines, w, watched, place)
            for k in range(out.shape[2]):
                out[p, place, k] = lines.offsets[index(last + k)] + place * np.float64(lines.slopes[index(last + k)])
            if normalise:
                softmax(out[p, place])
