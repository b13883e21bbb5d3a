"""The incremental forward pass. layout.py describes the weights, and `Scratch` the working memory.

Convolutions take one candidate at a time. Dense layers hold most of the weights and are bound by memory, so they
take a sweep of candidates, which share a strip of weights while it is in the cache. Candidates that need much the same
weights also form tiles, which share each load. A candidate's sums run over rising rows, and a row that only its
neighbours need adds exactly zero, so its answer never depends on its batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fewpix.plugin import compiled

from ..network import ACTIVATIONS
from .layout import STRIP, Layout, aligned
from .vectors import AVX512, LANES, TILE, bit_adder, count_bits, difference, list_adder, lowest_bit

SWEEP = 8 * TILE
WORD = 64  # bits
IDENTITY, RELU, TANH, ELU = (ACTIVATIONS.index(name) for name in ("identity", "relu", "tanh", "elu"))
LEAKY_RELU, SELU, GELU, SILU, MISH = map(ACTIVATIONS.index, ("leaky_relu", "selu", "gelu", "silu", "mish"))

# Sixteen registers hold the sums of 96 units, or of 16 for a tile. AVX-512 has twice as many, twice as wide.
WIDEST = 128 if AVX512 else 64
add_widest, add_96, add_64, add_32, add_16 = map(bit_adder, (WIDEST, 96, 64, 32, 16))
add_strip, add_vector = list_adder(STRIP, 1), list_adder(LANES, 1)
add_tile, add_tiled = list_adder(STRIP, TILE), list_adder(LANES, TILE)

# Nothing here allocates, so reference counting (_nrt) is off: it would cost more than the arithmetic.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy"}
INNER: Any = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # wrappers are slow to compile
step: Any = njit(forceinline=True, **INNER)
entry_point: Any = compiled(**_OPTIONS)
index = np.uint64  # an unsigned index spares numba's test for a negative one

# A group is up to 64 changed channels of one input position of a convolution.
GROUP = np.dtype([("position", np.int64), ("channel", np.int64), ("factors", np.int64), ("bits", np.int64)])


class Scratch(NamedTuple):
    """The kernel's working memory. Between candidates, `shift`, `change`, `changed` and `marked` are all zero."""

    shift: Any  # per sweep slot and unit: what the candidate adds to the pre-activation
    groups: Any  # what changes at a convolution's input
    amounts: Any  # by how much: each group says where its factors begin
    touched: Any  # the output positions that the groups reach
    marked: Any  # which positions are in that list
    change: Any  # per tile slot and input of a dense layer: what the candidate adds to the activation
    changed: Any  # a bit per input of a dense layer: whether any slot of the tile changes it
    rows: Any  # those inputs, listed for one tile after another
    factors: Any  # their changes, a tile's side by side
    ends: Any  # where the lists end; the first entry is 0


def make_scratch(layout: Layout, input_shape: tuple[int, int, int]) -> tuple[Any, ...]:
    """Allocate the fields of `Scratch` as a plain tuple, which numba passes faster than a named one."""
    slot = len(layout.biases) + LANES
    inputs = max(2 * math.prod(input_shape), slot)
    scratch = Scratch(
        shift=aligned(SWEEP * slot),
        groups=np.zeros(inputs + 1, GROUP),
        amounts=aligned(inputs),
        touched=np.zeros(inputs + 1, np.int64),
        marked=np.zeros(inputs, np.int64),
        change=aligned(TILE * slot),
        changed=np.zeros(slot // WORD + 1, np.int64),
        rows=np.zeros(SWEEP * slot, np.int32),
        factors=aligned(SWEEP * slot),
        ends=np.zeros(1 + SWEEP, np.int64),
    )
    return tuple(scratch)


@njit(**INNER)
def activation(kind: int, slope: float, x: float) -> float:
    """Apply an activation to one number. Inlining it would swell the loops of networks that have only ReLU."""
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
        values[i] = activation(kind, slope, values[i])


@njit(**INNER)
def _curved_difference(layer: Any, clean: Any, unit: int, shift: Any, at: int, out: Any, to: int) -> int:
    """Compute what `vectors.difference` does, for any activation."""
    kind, slope, bits = layer.activation, layer.slope, 0
    for i in range(LANES):
        out[to + i] = activation(kind, slope, clean[unit + i] + shift[at + i]) - activation(
            kind, slope, clean[unit + i]
        )
        shift[at + i] = 0
        bits |= (out[to + i] != 0) << i
    return bits


@step
def _differ(layer: Any, kind: int, clean: Any, unit: int, shift: Any, at: int, out: Any, to: int) -> int:
    """How 16 units change after the activation. Clears their shift, and returns a bit per changed unit."""
    if kind == RELU or kind == IDENTITY:  # noqa: SIM109 - numba compiles `in` to a loop
        return difference(0.0 if kind == RELU else -math.inf, clean, unit, shift, at, out, to)
    return _curved_difference(layer, clean, unit, shift, at, out, to)


@step
def add_group(groups: Any, count: int, position: int, channel: int, factors: int, bits: int) -> int:
    """Append a group of changed channels, unless none has changed. Returns the new number of groups."""
    group = groups[index(count)]
    group.position, group.channel, group.factors, group.bits = position, channel, factors, bits
    return count + (bits != 0)


@step
def convolve(s: Any, layer: Any, reach: Any, weights: Any, groups: int) -> int:
    """Push the groups through a convolution, into slot 0 of `shift`. Returns the multiply-adds."""
    work, stride, channels = 0, layer.step, layer.channels
    for g in range(groups):
        group = s.groups[index(g)]
        reached, start, bits = reach[index(layer.reach + group.position)], group.factors, group.bits
        length = reached.columns * channels
        for row in range(reached.rows):
            at = layer.units + (reached.corner + row * layer.width) * channels
            base = layer.weights + reached.weights + row * layer.row_step + group.channel * stride - at
            end = at + length
            while end - at >= WIDEST and end - at != 96:
                add_widest(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += WIDEST
            if end - at >= 96:
                add_96(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += 96
            if AVX512 and end - at >= 64:
                add_64(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += 64
            if end - at >= 32:
                add_32(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += 32
            if end > at:
                add_16(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
        work += reached.rows * length * count_bits(bits)
    return work


@step
def list_touched(s: Any, layer: Any, reach: Any, groups: int) -> int:
    """List, once each, the output positions that the groups reach. Returns how many there are."""
    count = 0
    for g in range(groups):
        reached = reach[index(layer.reach + s.groups[index(g)].position)]
        row = column = 0
        for _ in range(reached.rows * reached.columns):  # one loop, whose end is guessed wrongly less often than two
            position = index(reached.corner + row + column)
            s.touched[index(count)] = position
            count += 1 - s.marked[position]
            s.marked[position] = 1
            wraps = column + 1 == reached.columns
            row, column = row + wraps * layer.width, 0 if wraps else column + 1
    return count


@step
def list_groups(s: Any, layer: Any, clean: Any, touched: int) -> int:
    """Turn `shift` at the touched positions into the next convolution's groups. Returns how many there are."""
    groups, kind, units, channels = 0, layer.activation, layer.units, layer.channels
    for t in range(touched):
        position = s.touched[index(t)]
        s.marked[index(position)] = 0
        for first in range(0, channels, WORD):
            unit, bits = units + position * channels + first, 0
            for k in range(0, min(WORD, channels - first), LANES):
                bits |= _differ(layer, kind, clean, unit + k, s.shift, unit + k, s.amounts, unit + k) << k
            groups = add_group(s.groups, groups, position, first, unit, bits)
    return groups


@step
def slot_size(s: Any) -> int:
    """How far apart the slots of `shift` and `change` lie."""
    return len(s.change) // TILE


@step
def hand_over(s: Any, layer: Any, clean: Any, touched: int, source: int, target: int) -> int:
    """Turn a slot of `shift` at the touched positions into a slot of `change`. Returns how many units changed."""
    count, source, target = 0, source * slot_size(s), target * slot_size(s)
    kind, units, channels = layer.activation, layer.units, layer.channels
    for t in range(touched):
        position = s.touched[index(t)] if layer.reach >= 0 else 0
        s.marked[index(position)] = 0
        for unit in range(position * channels, (position + 1) * channels, LANES):
            bits = _differ(layer, kind, clean, units + unit, s.shift, source + units + unit, s.change, target + unit)
            s.changed[index(unit >> 6)] |= bits << (unit & 63)
            count += count_bits(bits)
    return count


@step
def list_inputs(s: Any, inputs: int, number: int, tile: int) -> None:
    """Move `change` into the list with this number. A tile has 1 or TILE candidates."""
    last, slot = s.ends[index(number)], slot_size(s)
    for word in range((inputs + WORD - 1) >> 6):
        bits = s.changed[index(word)]
        s.changed[index(word)] = 0
        while bits:
            row = WORD * word + lowest_bit(bits)
            s.rows[index(last)], s.factors[index(tile * last)], s.change[index(row)] = row, s.change[index(row)], 0
            if tile > 1:
                for t in range(1, TILE):
                    s.factors[index(TILE * last + t)] = s.change[index(t * slot + row)]
                    s.change[index(t * slot + row)] = 0
            last, bits = last + 1, bits & (bits - 1)
    s.ends[index(number + 1)] = last


@step
def multiply(s: Any, layer: Any, weights: Any, lists: int, tile: int) -> None:
    """Push so many lists through a dense layer, into `shift`."""
    slot, stride = slot_size(s), layer.step
    for unit in range(0, layer.channels, STRIP):
        width, base = min(STRIP, layer.channels - unit), layer.weights + unit // STRIP * layer.row_step
        for k in range(lists):
            at, first, last = k * tile * slot + layer.units + unit, s.ends[index(k)], s.ends[index(k + 1)]
            if width == STRIP and tile == 1:
                add_strip(s.shift, at, slot, weights, base, stride, s.factors, 0, s.rows, first, last)
            elif width == STRIP and AVX512:
                add_tile(s.shift, at, slot, weights, base, stride, s.factors, 0, s.rows, first, last)
            else:
                for i in range(0, width, LANES):
                    if tile == 1:
                        add_vector(s.shift, at + i, slot, weights, base + i, stride, s.factors, 0, s.rows, first, last)
                    else:
                        add_tiled(s.shift, at + i, slot, weights, base + i, stride, s.factors, 0, s.rows, first, last)


@step
def _list_edits(s: Any, frame: Any, edits: Any) -> int:
    """List what one candidate's edits change in the frame. Returns the number of groups."""
    groups, (channels, _, width) = 0, frame.shape
    for p in range(len(edits) - 1, -1, -1):  # backwards, because the later of two equal positions wins
        row, column = index(edits[index(p), 0]), index(edits[index(p), 1])
        position = np.int64(row) * width + np.int64(column)
        if s.marked[index(position)]:
            continue
        s.marked[index(position)] = 1
        for first in range(0, channels, WORD):
            bits, start = 0, groups * min(channels, WORD)
            for k in range(min(WORD, channels - first)):
                change = edits[index(p), index(2 + first + k)] - np.int64(frame[index(first + k), row, column])
                s.amounts[index(start + k)] = change
                bits |= (change != 0) << k
            groups = add_group(s.groups, groups, position, first, start, bits)
    for p in range(len(edits)):
        s.marked[index(edits[index(p), 0] * width + edits[index(p), 1])] = 0
    return groups


@step
def softmax(scores: Any) -> None:
    """Replace scores by their softmax, in place."""
    top, total = scores[0], 0.0
    for i in range(len(scores)):
        top = max(top, scores[i])
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - top)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total


@entry_point
def run(network: Any, frame: Any, clean: Any, edits: Any, tile: int, normalise: bool, out: Any) -> int:
    """Write each candidate's last layer, or its softmax, to `out`. Returns the multiply-adds that they need.

    Args:
        network: a Layout's arrays, and the scratch.
        clean: every unit's pre-activation for the unperturbed frame.
        tile: how many candidates share each load of a dense layer's weights, 1 or TILE.
    """
    layers, reach, weights, _, scratch = network
    s, work, convolutions = Scratch(*scratch), 0, 0
    while layers[convolutions].reach >= 0:
        convolutions += 1
    for start in range(0, len(edits), SWEEP):
        size = min(SWEEP, len(edits) - start)
        for i in range(convolutions, len(layers)):
            layer, before = layers[i], layers[i - 1]
            lists = in_tile = 0
            for b in range(size):
                touched, source = 1, b
                if i == convolutions:
                    groups = _list_edits(s, frame, edits[start + b])
                    source = 0
                    for j in range(convolutions):
                        work += convolve(s, layers[j], reach, weights, groups)
                        touched = list_touched(s, layers[j], reach, groups)
                        if j + 1 < convolutions:
                            groups = list_groups(s, layers[j], clean, touched)
                work += hand_over(s, before, clean, touched, source, in_tile) * layer.channels
                in_tile += 1
                if in_tile == tile or b == size - 1:
                    list_inputs(s, layer.units - before.units, lists, tile)
                    lists, in_tile = lists + 1, 0
            multiply(s, layer, weights, lists, tile)
        first = layers[len(layers) - 1].units
        for b in range(size):
            for unit in range(out.shape[1]):
                at = index(b * slot_size(s) + first + unit)
                out[start + b, unit] = np.float64(clean[index(first + unit)]) + s.shift[at]
                s.shift[at] = 0
            if normalise:
                softmax(out[start + b])
    return work
