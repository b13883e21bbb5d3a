"""The incremental forward pass. layout.py describes the weights, and `Scratch` the working memory.

Convolutions take one candidate at a time. Dense layers hold most of the weights and are bound by memory, so they
take a tile of candidates, which share each load, and a sweep of tiles, which share a strip of weights while it is in
the cache. A candidate's sums run over rising rows, and a row that only its neighbours need adds exactly zero, so its
answer never depends on its batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fewpix.plugin import compiled

from ..activations import ACTIVATIONS
from .layout import STRIP, Layout, aligned
from .vectors import AVX512, LANES, count_bits, pack, relu_difference, row_adder

TILE = 4
SWEEP = 8 * TILE
RELU, TANH, ELU, LEAKY_RELU = (ACTIVATIONS.index(name) for name in ("relu", "tanh", "elu", "leaky_relu"))
SELU, GELU, SILU, MISH = (ACTIVATIONS.index(name) for name in ("selu", "gelu", "silu", "mish"))

add_128, add_96, add_64, add_32, add_16 = (row_adder(width) for width in (128, 96, 64, 32, 16))
add_tile, add_tile_16 = row_adder(STRIP, TILE), row_adder(16, TILE)

# Nothing here allocates, so reference counting (_nrt) is off: it would cost more than the arithmetic.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy"}
step: Any = njit(forceinline=True, **_OPTIONS)
entry_point: Any = compiled(**_OPTIONS)
index = np.uint64  # an unsigned index spares numba's test for a negative one


class Scratch(NamedTuple):
    """Between candidates, `shift`, `change`, `changed` and `marked` are all zero."""

    shift: Any  # per sweep slot and unit: what the candidate adds to the pre-activation
    change: Any  # per tile slot and input of a dense layer: what it adds to the activation
    factors: Any  # the non-zero changes, side by side: one slot for convolutions, then one per sweep slot
    rows: Any  # the channel, or input unit, of each of those
    ends: Any  # where a tile's `rows` end, by its first sweep slot
    changed: Any  # a bit per input of a dense layer, 16 to an entry: whether any slot changes it
    groups: Any  # for a convolution: an input position, and where its changes begin in `rows` and `factors`
    touched: Any  # the output positions that those reach
    marked: Any  # which positions are in that list
    block: Any  # 16 differences


def make_scratch(layout: Layout, input_shape: tuple[int, int, int]) -> tuple[Any, ...]:
    """A plain tuple, which numba passes faster than a named one."""
    positions = max(input_shape[1] * input_shape[2], layout.layers["positions"].max()) + 1
    slot = -(-max(math.prod(input_shape), len(layout.biases)) // LANES) * LANES + LANES
    floats = [aligned(slots * slot) for slots in (SWEEP, TILE, 1 + SWEEP)]
    integers = [np.zeros(shape, np.int64) for shape in (SWEEP, slot // LANES, (positions, 2), positions, positions)]
    return (*floats, np.zeros((1 + SWEEP) * slot, np.int32), *integers, aligned(LANES))


@step
def _add_run(s: Any, at: int, length: int, weights: Any, base: int, stride: int, first: int, last: int) -> None:
    """Add changes first..last, times their weights, to a run of units, in the widest blocks that fit."""
    end, base = at + length, base - at
    while AVX512 and end - at >= 128:
        add_128(s.shift, at, weights, base + at, stride, s.rows, s.factors, first, last, 0)
        at += 128
    if AVX512 and end - at >= 96:
        add_96(s.shift, at, weights, base + at, stride, s.rows, s.factors, first, last, 0)
        at += 96
    while end - at >= 64:
        add_64(s.shift, at, weights, base + at, stride, s.rows, s.factors, first, last, 0)
        at += 64
    if end - at >= 32:
        add_32(s.shift, at, weights, base + at, stride, s.rows, s.factors, first, last, 0)
        at += 32
    if end > at:
        add_16(s.shift, at, weights, base + at, stride, s.rows, s.factors, first, last, 0)


@njit(**_OPTIONS)
def _activate(kind: int, slope: float, x: float) -> float:
    """Not inlined: it would swell the loops of the networks that only have ReLU."""
    if kind == ELU and x < 0:
        return slope * math.expm1(x)
    if kind == LEAKY_RELU and x < 0:
        return slope * x
    if kind == TANH:
        return math.tanh(x)
    if kind == SELU:
        return 1.0507009873554805 * (x if x > 0 else 1.6732632423543772 * math.expm1(x))
    if kind == GELU:
        return 0.5 * x * math.erfc(-x / math.sqrt(2))
    if kind == SILU:
        return x / (1 + math.exp(-x))
    if kind == MISH:
        return x * math.tanh(math.log1p(math.exp(x)))
    return 0.0 if kind == RELU and x < 0 else x


@entry_point
def activate(kind: int, slope: float, values: Any) -> None:
    """Apply an activation to a flat array, in place."""
    for i in range(len(values)):
        values[i] = _activate(kind, slope, values[i])


@step
def _differ(layer: Any, clean: Any, unit: int, shift: Any, at: int, out: Any, to: int) -> int:
    """How 16 units change after the activation. Clears their shift, and returns a bit per changed unit."""
    kind, slope = layer.activation, layer.slope
    if kind == RELU:
        return relu_difference(clean, unit, shift, at, out, to)
    bits = 0
    for i in range(LANES):
        out[to + i] = _activate(kind, slope, clean[unit + i] + shift[at + i]) - _activate(kind, slope, clean[unit + i])
        shift[at + i] = 0
        bits |= (out[to + i] != 0) << i
    return bits


@step
def _list_edits(s: Any, frame: Any, edits: Any) -> int:
    """List what one candidate's edits change in the frame. Returns the number of groups."""
    groups, count = 0, 0
    for p in range(len(edits) - 1, -1, -1):  # backwards, because the later of two equal positions wins
        row, column = edits[p, 0], edits[p, 1]
        position, first = row * frame.shape[2] + column, count
        if s.marked[position]:
            continue
        s.marked[position] = 1
        for channel in range(frame.shape[0]):
            change = edits[p, 2 + channel] - np.int64(frame[channel, row, column])
            s.rows[index(count)], s.factors[index(count)] = channel, change
            count += change != 0
        s.groups[groups, 0], s.groups[groups, 1] = position, first
        groups += count > first
    for p in range(len(edits)):
        s.marked[edits[p, 0] * frame.shape[2] + edits[p, 1]] = 0
    s.groups[groups, 1] = count
    return groups


@step
def _list_frame(s: Any, frame: Any) -> int:
    """List a whole frame as changes to a black one. Returns the number of groups."""
    groups, count = 0, 0
    for row in range(frame.shape[1]):
        for column in range(frame.shape[2]):
            first = count
            for channel in range(frame.shape[0]):
                s.rows[index(count)], s.factors[index(count)] = channel, frame[channel, row, column]
                count += frame[channel, row, column] != 0
            s.groups[index(groups), 0], s.groups[index(groups), 1] = row * frame.shape[2] + column, first
            groups += count > first
    s.groups[groups, 1] = count
    return groups


@step
def _convolve(s: Any, layer: Any, reach: Any, weights: Any, groups: int) -> int:
    """Push the listed changes through a convolution, into slot 0 of `shift`. Returns the multiply-adds."""
    work = 0
    for g in range(groups):
        reached, first, last = reach[index(layer.reach + s.groups[g, 0])], s.groups[g, 1], s.groups[g + 1, 1]
        length = reached.columns * layer.channels
        for row in range(reached.rows):
            at = layer.units + (reached.corner + row * layer.width) * layer.channels
            _add_run(
                s, at, length, weights, layer.weights + reached.weights + row * layer.row_step, layer.step, first, last
            )
        work += reached.rows * length * (last - first)
    return work


@step
def _list_touched(s: Any, layer: Any, reach: Any, groups: int) -> int:
    """List, once each, the output positions that the changes reach. Returns how many there are."""
    count = 0
    for g in range(groups):
        reached = reach[index(layer.reach + s.groups[g, 0])]
        for row in range(reached.rows):
            for column in range(reached.columns):
                position = index(reached.corner + row * layer.width + column)
                s.touched[index(count)] = position
                count += 1 - s.marked[position]
                s.marked[position] = 1
    return count


@step
def _list_changes(s: Any, layer: Any, clean: Any, touched: int) -> int:
    """Turn `shift` at the touched positions into the next convolution's changes. Returns the number of groups."""
    groups, count = 0, 0
    for t in range(touched):
        position, first = s.touched[t], count
        s.marked[index(position)] = 0
        for channel in range(0, layer.channels, LANES):
            unit = layer.units + position * layer.channels + channel
            bits = _differ(layer, clean, unit, s.shift, unit, s.block, 0)
            pack(s.block, 0, bits, s.factors, count)
            pack(channel, 0, bits, s.rows, count)
            count += count_bits(bits)
        s.groups[index(groups), 0], s.groups[index(groups), 1] = position, first
        groups += count > first
    s.groups[groups, 1] = count
    return groups


@step
def _hand_over(s: Any, layer: Any, clean: Any, position: int, source: int, target: int) -> None:
    """Turn `shift` at one position into `change`, for a dense layer. `source` and `target` are where slots begin."""
    for own in range(position * layer.channels, (position + 1) * layer.channels, LANES):
        unit = layer.units + own
        s.changed[index(own) // index(LANES)] |= _differ(
            layer, clean, unit, s.shift, source + unit, s.change, target + own
        )


@step
def _convolve_all(s: Any, layers: Any, reach: Any, weights: Any, clean: Any, groups: int, target: int) -> int:
    """Push the listed changes through these convolutions, into `change` at `target`. Returns the multiply-adds."""
    work, touched = 0, 0
    for i in range(len(layers)):
        work += _convolve(s, layers[i], reach, weights, groups)
        touched = _list_touched(s, layers[i], reach, groups)
        if i + 1 < len(layers):
            groups = _list_changes(s, layers[i], clean, touched)
    for k in range(touched):
        s.marked[index(s.touched[k])] = 0
        _hand_over(s, layers[len(layers) - 1], clean, s.touched[k], 0, target)
    return work


@step
def _slot(s: Any) -> int:
    return len(s.change) // TILE


@step
def _list_inputs(s: Any, inputs: int, begin: int, slots: int) -> int:
    """List a tile's `change`, for the sweep's candidates from `begin` on. Returns how many are not zero."""
    slot = _slot(s)
    first = last = (1 + begin) * slot
    for block in range(inputs // LANES):
        bits = s.changed[block]
        s.changed[block] = 0
        pack(0, block * LANES, bits, s.rows, last)
        for t in range(slots):
            pack(s.change, t * slot + block * LANES, bits, s.factors, t * slot + last)
        last += count_bits(bits)
    s.ends[begin], needed = last, 0
    for t in range(slots):
        for i in range(inputs):
            s.change[index(t * slot + i)] = 0
        for k in range(first, last):
            needed += s.factors[index(t * slot + k)] != 0
    for t in range(slots, TILE if slots > 1 else 0):
        for k in range(first, last):
            s.factors[index(t * slot + k)] = 0
    return needed


@step
def _dense(s: Any, layer: Any, weights: Any, size: int) -> None:
    """Push the listed inputs of `size` candidates through a dense layer, into `shift`."""
    slot = _slot(s)
    for unit in range(0, layer.channels, STRIP):
        width, base = min(STRIP, layer.channels - unit), layer.weights + unit // STRIP * layer.row_step
        for begin in range(0, size, TILE):
            at, first, last = begin * slot + layer.units + unit, (1 + begin) * slot, s.ends[begin]
            if begin + 1 == size:
                _add_run(s, at, width, weights, base, layer.step, first, last)
            elif AVX512 and width == STRIP:  # other machines lack the registers
                add_tile(s.shift, at, weights, base, layer.step, s.rows, s.factors, first, last, slot)
            else:
                for i in range(0, width, LANES):
                    add_tile_16(s.shift, at + i, weights, base + i, layer.step, s.rows, s.factors, first, last, slot)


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


@entry_point
def run_clean(layers: Any, reach: Any, weights: Any, scratch: Any, frame: Any, clean: Any, biases: Any) -> None:
    """Fill `clean`, which must be zero, with every unit's pre-activation for an unperturbed frame.

    The frame is one large change to a network at rest, in which every unit is zero.
    """
    s = Scratch(*scratch)
    groups = _list_frame(s, frame)
    for i in range(len(layers)):
        layer = layers[i]
        if layer.reach >= 0:
            _convolve(s, layer, reach, weights, groups)
        else:
            _list_inputs(s, layer.units - layers[i - 1].units, 0, 1)
            _dense(s, layer, weights, 1)
        units = range(index(layer.units), index(layer.units + layer.positions * layer.channels))
        for unit in units:  # shifting every unit from its value down to zero lists its activation, negated
            clean[unit] = (s.shift[unit] if i == 0 else -s.shift[unit]) + biases[unit]
            s.shift[unit] = -clean[unit] if i + 1 < len(layers) else 0
        if i + 1 < len(layers) and layers[i + 1].reach >= 0:
            for position in range(layer.positions):
                s.touched[position] = position
            groups = _list_changes(s, layer, clean, layer.positions)
        elif i + 1 < len(layers):
            for position in range(layer.positions):
                _hand_over(s, layer, clean, position, 0, 0)


@entry_point
def run_candidates(
    layers: Any,
    reach: Any,
    weights: Any,
    scratch: Any,
    frame: Any,
    clean: Any,
    edits: Any,
    normalise: bool,
    out: Any,
) -> int:
    """Write each candidate's last layer, or its softmax, to `out`. Returns the multiply-adds that they need."""
    s = Scratch(*scratch)
    slot, last, work, convolutions = _slot(s), layers[len(layers) - 1], 0, 0
    while layers[convolutions].reach >= 0:
        convolutions += 1
    for start in range(0, len(edits), SWEEP):
        size = min(SWEEP, len(edits) - start)
        for i in range(convolutions, len(layers)):
            layer, before = layers[i], layers[i - 1]
            for begin in range(0, size, TILE):
                slots = min(TILE, size - begin)
                for t in range(slots):
                    if i == convolutions:
                        groups = _list_edits(s, frame, edits[start + begin + t])
                        work += _convolve_all(s, layers[:i], reach, weights, clean, groups, t * slot)
                    else:
                        _hand_over(s, before, clean, 0, (begin + t) * slot, t * slot)
                work += _list_inputs(s, layer.units - before.units, begin, slots) * layer.channels
            _dense(s, layer, weights, size)
        for t in range(size):
            for unit in range(out.shape[1]):
                out[start + t, unit] = np.float64(clean[last.units + unit]) + s.shift[t * slot + last.units + unit]
                s.shift[t * slot + last.units + unit] = 0
            if normalise:
                _softmax(out[start + t])
    return work
