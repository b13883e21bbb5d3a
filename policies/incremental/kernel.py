"""The incremental forward pass. layout.py describes the memory layout.

Between two layers travels a list of changes, grouped by position: group g is at `groups[g, 0]`, and its changes
are `rows[k]` (the offset of the changed channel's weights) and `factors[k]` (the size of the change) for k from
`groups[g, 1]` up to `groups[g + 1, 1]`. `shift` collects what they do to the next layer's pre-activations. It
and `marked` are all zero between candidates.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from ..network import ACTIVATIONS
from .layout import Layout, aligned
from .vectors import lowest_bit, relu_differ, row_adder

RELU, TANH, ELU, LEAKY_RELU = (ACTIVATIONS.index(name) for name in ("relu", "tanh", "elu", "leaky_relu"))

add_128, add_96, add_64, add_32, add_16 = (row_adder(width) for width in (128, 96, 64, 32, 16))
differ_64, differ_32, differ_16 = (relu_differ(width) for width in (64, 32, 16))

# Nothing here allocates, so reference counting (_nrt) is off: it would cost more than the arithmetic.
step = njit(_nrt=False, error_model="numpy", forceinline=True)
entry_point = njit(_nrt=False, error_model="numpy", cache=True)


def make_scratch(layout: Layout, input_shape: tuple[int, int, int]) -> tuple[Any, ...]:
    """Working memory: shift, marked, touched, groups, rows, factors, differences."""
    positions = max(input_shape[1] * input_shape[2], layout.layers["positions"].max())
    changes = max(math.prod(input_shape), len(layout.biases))
    return (
        aligned(len(layout.biases)),
        np.zeros(positions, np.int64),
        np.zeros(positions + 1, np.int64),
        np.zeros((positions + 1, 2), np.int64),
        np.zeros(changes + 1, np.int64),
        np.zeros(changes + 1, np.float32),
        aligned(64),
    )


@step
def _add_run(sums: Any, at: int, length: int, weights: Any, base: int, scratch: Any, first: int, last: int) -> None:
    """Add changes first..last, times their weights, to a run of units, in the widest blocks that fit."""
    rows, factors = scratch[4], scratch[5]
    end = at + length
    base -= at
    while end - at >= 128:
        add_128(sums, at, weights, base + at, rows, factors, first, last)
        at += 128
    if end - at >= 96:
        add_96(sums, at, weights, base + at, rows, factors, first, last)
        at += 96
    elif end - at >= 64:
        add_64(sums, at, weights, base + at, rows, factors, first, last)
        at += 64
    elif end - at >= 32:
        add_32(sums, at, weights, base + at, rows, factors, first, last)
        at += 32
    if end > at:
        add_16(sums, at, weights, base + at, rows, factors, first, last)


@step
def _spread(layer: Any, reach: Any, weights: Any, scratch: Any, group_count: int) -> int:
    """Push the changes through a layer's weights into `shift`. Returns the multiply-adds that it took."""
    shift, groups = scratch[0], scratch[3]
    work = 0
    for g in range(group_count):
        reached, first, last = reach[layer.reach + groups[g, 0]], groups[g, 1], groups[g + 1, 1]
        length = reached.columns * layer.channels
        for row in range(reached.rows):
            at = layer.units + (reached.corner + row * layer.width) * layer.channels
            _add_run(shift, at, length, weights, reached.weights + row * layer.row_step, scratch, first, last)
        work += reached.rows * length * (last - first)
    return work


@step
def _list_touched(layer: Any, reach: Any, scratch: Any, group_count: int) -> int:
    """List, once each, the output positions that the changes reach. Returns how many there are."""
    marked, touched, groups = scratch[1], scratch[2], scratch[3]
    count = 0
    for g in range(group_count):
        reached = reach[layer.reach + groups[g, 0]]
        for row in range(reached.rows):
            for column in range(reached.columns):
                position = np.uint64(reached.corner + row * layer.width + column)
                touched[np.uint64(count)] = position
                count += 1 - marked[position]
                marked[position] = 1
    return count


@step
def _activate(kind: int, x: float) -> float:
    if kind == TANH:
        return math.tanh(x)
    if kind == ELU and x < 0:
        return math.expm1(x)
    if kind == LEAKY_RELU and x < 0:
        return 0.01 * x
    return x


@step
def _differ(kind: int, clean: Any, shift: Any, at: int, left: int, out: Any) -> tuple[int, int]:
    """How a block of units changes after the activation. Returns a bit per changed unit, and the block's size."""
    if kind == RELU:
        if left >= 64:
            return differ_64(clean, shift, at, out), 64
        if left >= 32:
            return differ_32(clean, shift, at, out), 32
        return differ_16(clean, shift, at, out), 16
    for i in range(16):
        out[i] = _activate(kind, clean[at + i] + shift[at + i]) - _activate(kind, clean[at + i])
        shift[at + i] = 0
    bits = 0
    for i in range(16):
        bits |= (out[i] != 0) << i
    return bits, 16


@step
def _collect(layer: Any, following: Any, clean: Any, scratch: Any, touched_count: int) -> int:
    """Turn `shift` at the touched positions into the following layer's changes. Returns the number of groups."""
    shift, marked, touched, groups, rows, factors, differences = scratch
    group_count, count = 0, 0
    for t in range(touched_count):
        position, first, channel = touched[t], count, 0
        marked[np.uint64(position)] = 0
        while channel < layer.channels:
            at = layer.units + position * layer.channels + channel
            bits, size = _differ(layer.activation, clean, shift, at, layer.channels - channel, differences)
            base = position * following.position_step + channel * following.channel_step
            while bits:
                bit = lowest_bit(bits)
                bits &= bits - 1
                rows[np.uint64(count)] = base + bit * following.channel_step
                factors[np.uint64(count)] = differences[np.uint64(bit)]
                count += 1
            channel += size
        groups[group_count, 0], groups[group_count, 1] = position, first
        group_count += count > first
    return _close_groups(following, groups, group_count, count)


@step
def _close_groups(layer: Any, groups: Any, group_count: int, count: int) -> int:
    """End the list of changes. For a dense layer they all form one group, at its only input position."""
    if layer.position_step and group_count:
        groups[0, 0], group_count = 0, 1
    groups[group_count, 1] = count
    return group_count


@step
def _paint(layer: Any, frame: Any, candidate: Any, add: bool, first_channel: int, scratch: Any) -> int:
    """List what a candidate changes in the frame. Returns the number of groups."""
    _, marked, _, groups, rows, factors, _ = scratch
    group_count, count = 0, 0
    for p in range(len(candidate) - 1, -1, -1):  # backwards, because the later of two equal positions wins
        row, column, value = candidate[p, 0], candidate[p, 1], candidate[p, 2]
        position, first = row * frame.shape[2] + column, count
        if marked[position]:
            continue
        marked[position] = 1
        for channel in range(first_channel, frame.shape[0]):
            old = np.int64(frame[channel, row, column])
            change = min(value, 255 - old) if add else value - old
            rows[count] = position * layer.position_step + channel * layer.channel_step
            factors[count] = change
            count += change != 0
        groups[group_count, 0], groups[group_count, 1] = position, first
        group_count += count > first
    for p in range(len(candidate)):
        marked[candidate[p, 0] * frame.shape[2] + candidate[p, 1]] = 0
    return _close_groups(layer, groups, group_count, count)


@step
def _list_frame(layer: Any, frame: Any, scratch: Any) -> int:
    """List a whole frame as changes to a black one. Returns the number of groups."""
    _, _, _, groups, rows, factors, _ = scratch
    group_count, count = 0, 0
    for row in range(frame.shape[1]):
        for column in range(frame.shape[2]):
            position, first = row * frame.shape[2] + column, count
            for channel in range(frame.shape[0]):
                value = frame[channel, row, column]
                rows[np.uint64(count)] = position * layer.position_step + channel * layer.channel_step
                factors[np.uint64(count)] = value
                count += value != 0
            groups[group_count, 0], groups[group_count, 1] = position, first
            group_count += count > first
    return _close_groups(layer, groups, group_count, count)


@entry_point
def run_clean(layers: Any, reach: Any, weights: Any, biases: Any, scratch: Any, frame: Any, clean: Any) -> None:
    """Fill `clean`, which must be zero, with every unit's pre-activation for an unperturbed frame."""
    shift, touched = scratch[0], scratch[2]
    group_count = _list_frame(layers[0], frame, scratch)
    for i in range(len(layers)):
        layer = layers[i]
        _spread(layer, reach, weights, scratch, group_count)
        units = range(np.uint64(layer.units), np.uint64(layer.units + layer.positions * layer.channels))
        for unit in units:
            clean[unit] = shift[unit] + biases[unit]
            shift[unit] = -clean[unit]
        if i + 1 < len(layers):
            # Shifting every unit to zero lists the activations, negated.
            for position in range(layer.positions):
                touched[position] = position
            group_count = _collect(layer, layers[i + 1], clean, scratch, layer.positions)
            for k in range(scratch[3][group_count, 1]):
                scratch[5][k] = -scratch[5][k]
        else:
            for unit in units:
                shift[unit] = 0


@entry_point
def run_candidates(
    layers: Any,
    reach: Any,
    weights: Any,
    scratch: Any,
    frame: Any,
    clean: Any,
    candidates: Any,
    add: bool,
    first_channel: int,
    normalise: bool,
    out: Any,
) -> int:
    """Write each candidate's last layer, or its softmax, to `out`. Returns the multiply-adds that it all took."""
    shift, last = scratch[0], layers[len(layers) - 1]
    work = 0
    for b in range(len(candidates)):
        group_count = _paint(layers[0], frame, candidates[b], add, first_channel, scratch)
        for i in range(len(layers)):
            work += _spread(layers[i], reach, weights, scratch, group_count)
            if i + 1 < len(layers):
                touched_count = _list_touched(layers[i], reach, scratch, group_count)
                group_count = _collect(layers[i], layers[i + 1], clean, scratch, touched_count)
        for unit in range(out.shape[1]):
            out[b, unit] = np.float64(clean[last.units + unit]) + shift[last.units + unit]
            shift[last.units + unit] = 0
        if normalise:
            _softmax(out[b])
    return work


@step
def _softmax(scores: Any) -> None:
    top, total = scores[0], 0.0
    for score in scores:
        top = max(top, score)
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - top)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total
