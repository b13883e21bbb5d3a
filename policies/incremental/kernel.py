"""The incremental forward pass. layout.py describes the weights, and `Scratch` the working memory.

Maps take one candidate at a time. Dense layers hold most of the weights and are bound by memory, so they
take a sweep of candidates, which share a strip of weights while it is in the cache. Candidates that need much the same
weights also form tiles, which share each load. A candidate's sums run over rising rows, and a row that only its
neighbours need adds exactly zero, so its answer never depends on its batch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .layout import CONV, DENSE, STRIP, Layout, aligned
from .local import recompute
from .vectors import (
    AVX512,
    LANES,
    TILE,
    bit_adder,
    count_bits,
    difference,
    entry_point,
    index,
    list_adder,
    lowest_bit,
    step,
    subtract,
    zero,
)

SWEEP = 8 * TILE
WORD = 64  # bits

# Sixteen registers hold the sums of 96 units, or of 16 for a tile. AVX-512 has twice as many, twice as wide.
WIDEST = 128 if AVX512 else 64
add_widest, add_96, add_64, add_48, add_32, add_16 = map(bit_adder, (WIDEST, 96, 64, 48, 32, 16))
add_strip, add_vector = list_adder(STRIP, 1), list_adder(LANES, 1)
add_tile, add_tiled = list_adder(STRIP, TILE), list_adder(LANES, TILE)

# A group is up to 64 changed channels of one input position of a convolution.
GROUP = np.dtype([("channel", np.int64), ("factors", np.int64), ("bits", np.int64)])


class Scratch(NamedTuple):
    """The kernel's working memory. Between sweeps, `shift`, `change` and `changed` are all zero."""

    shift: Any  # what a candidate adds to each unit; the flat layers' units are repeated, in a slot for each of a sweep
    groups: Any  # what changes at a convolution's input
    positions: Any  # where
    amounts: Any  # by how much: each group says where its factors begin
    touched: Any  # for each layer, a list of the positions that may have changed
    counts: Any  # the lengths of those lists
    marks: Any  # for each position, the number of the last list that it was put on; and last, the newest number
    change: Any  # per tile slot and input of a dense layer: what the candidate adds to it
    changed: Any  # a bit per input of a dense layer: whether any slot of the tile changes it
    rows: Any  # those inputs, listed for one tile after another
    factors: Any  # their changes, a tile's side by side
    ends: Any  # where the lists end; the first entry is 0


def make_scratch(layout: Layout) -> tuple[Any, ...]:
    """Allocate the fields of `Scratch` as a plain tuple, which numba passes faster than a named one."""
    layers = layout.layers
    sizes, is_dense = layers["positions"] * layers["channels"], layers["kind"] == DENSE
    flat = layers["units"][is_dense].min(initial=len(layout.biases))
    inputs = sizes[layers["source"][is_dense]].max(initial=0) + LANES
    groups = (layers["positions"] * (layers["channels"] // WORD + 1)).max() + 1
    scratch = Scratch(
        shift=aligned(flat + SWEEP * (len(layout.biases) - flat + LANES)),
        groups=np.zeros(groups, GROUP),
        positions=np.zeros(groups, np.int64),
        amounts=aligned(2 * sizes.max() + WORD),
        touched=np.zeros((layers["positions"] + 1).sum(), np.int64),
        counts=np.zeros(len(layers), np.int64),
        marks=np.zeros(layers["positions"].max() + 1, np.int64),
        change=aligned(TILE * inputs),
        changed=np.zeros(inputs // WORD + 1, np.int64),
        rows=np.zeros(SWEEP * inputs, np.int32),
        factors=aligned(SWEEP * inputs),
        ends=np.zeros(1 + SWEEP, np.int64),
    )
    return tuple(scratch)


@step
def add_group(s: Any, count: int, position: int, channel: int, factors: int, bits: int) -> int:
    """Append a group of changed channels, unless none has changed. Returns the new number of groups."""
    group = s.groups[index(count)]
    s.positions[index(count)], group.channel, group.factors, group.bits = position, channel, factors, bits
    return count + (bits != 0)


@step
def convolve(s: Any, layer: Any, reach: Any, weights: Any, groups: int) -> int:
    """Push the groups through a convolution, into `shift`. Returns the multiply-adds."""
    work, stride, channels = 0, layer.step, layer.channels
    for g in range(groups):
        group = s.groups[index(g)]
        reached, start, bits = reach[index(layer.reach + s.positions[index(g)])], group.factors, group.bits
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
            if end - at == 48:
                add_48(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += 48
            if end - at >= 32:
                add_32(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
                at += 32
            if end > at:
                add_16(s.shift, at, 0, weights, base + at, stride, s.amounts, start, bits)
        work += reached.rows * length * count_bits(bits)
    return work


@step
def _new_mark(s: Any) -> int:
    s.marks[index(len(s.marks) - 1)] += 1
    return s.marks[index(len(s.marks) - 1)]


@step
def list_touched(s: Any, layer: Any, reach: Any, inputs: Any, first: int, last: int, count: int) -> int:
    """Add to a layer's list of `count` positions those that `inputs[first:last]` reach. Returns its new length."""
    mark, end = _new_mark(s), layer.places + count
    for t in range(layer.places, end):
        s.marks[index(s.touched[index(t)])] = mark
    for t in range(first, last):
        reached = reach[index(layer.reach + inputs[index(t)])]
        row = column = 0
        for _ in range(reached.rows * reached.columns):  # one loop, whose end is guessed wrongly less often than two
            position = index(reached.corner + row + column)
            s.touched[index(end)] = position
            end += s.marks[position] != mark
            s.marks[position] = mark
            wraps = column + 1 == reached.columns
            row, column = row + wraps * layer.width, 0 if wraps else column + 1
    return end - layer.places


@step
def list_groups(s: Any, source: Any, floor: float, clean: Any, touched: int) -> int:
    """Turn a layer's `shift` at its touched positions into a convolution's groups. Returns how many there are."""
    groups, units, channels, keep = 0, source.units, source.channels, source.is_kept
    for t in range(source.places, source.places + touched):
        position = s.touched[index(t)]
        for first in range(0, channels, WORD):
            unit, start, bits = units + position * channels + first, groups * min(channels, WORD), 0
            for k in range(0, min(WORD, channels - first), LANES):
                bits |= difference(floor, keep, clean, unit + k, s.shift, unit + k, s.amounts, start + k) << k
            groups = add_group(s, groups, position, first, start, bits)
    return groups


@step
def hand_over(s: Any, source: Any, floor: float, clean: Any, touched: int, slot: int, in_tile: int) -> int:
    """Turn a layer's `shift` at its touched positions into a slot of `change`. Returns how many units changed."""
    count, target = 0, in_tile * (len(s.change) // TILE)
    units, channels, keep = source.units, source.channels, source.is_kept
    for t in range(source.places, source.places + touched):
        position = s.touched[index(t)]
        for unit in range(position * channels, (position + 1) * channels, LANES):
            bits = difference(floor, keep, clean, units + unit, s.shift, slot + units + unit, s.change, target + unit)
            s.changed[index(unit >> 6)] |= bits << (unit & 63)
            count += count_bits(bits)
    return count


@step
def list_inputs(s: Any, inputs: int, number: int, tile: int) -> None:
    """Move `change` into the list with this number. A tile has 1 or TILE candidates."""
    last, slot = s.ends[index(number)], len(s.change) // TILE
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
def multiply(s: Any, layer: Any, weights: Any, lists: int, tile: int, slot: int) -> None:
    """Push so many lists through a dense layer, into slots of `shift` that lie `slot` apart."""
    stride = layer.step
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
    groups, (channels, _, width), mark = 0, frame.shape, _new_mark(s)
    for p in range(len(edits) - 1, -1, -1):  # backwards, because the later of two equal positions wins
        row, column = index(edits[index(p), 0]), index(edits[index(p), 1])
        position = np.int64(row) * width + np.int64(column)
        if s.marks[index(position)] == mark:
            continue
        s.marks[index(position)] = mark
        for first in range(0, channels, WORD):
            bits, start = 0, groups * min(channels, WORD)
            for k in range(min(WORD, channels - first)):
                change = edits[index(p), index(2 + first + k)] - np.int64(frame[index(first + k), row, column])
                s.amounts[index(start + k)] = change
                bits |= (change != 0) << k
            groups = add_group(s, groups, position, first, start, bits)
    return groups


@step
def _renew(s: Any, network: Any, layer: Any, clean: Any, slot: int) -> int:
    """Push a change through a layer without weights. Returns how many of its positions have changed."""
    layers, reach, _ = network
    count = np.int64(0)
    for source in (layer.source, layer.other):
        if source > 0:
            first, touched = layers[index(source)].places, s.counts[index(source)]
            last = first + (min(touched, 1) if layer.is_whole else touched)  # any one position reaches all
            count = list_touched(s, layer, reach, s.touched, first, last, count)
    recompute(network, layer, clean, s.shift, slot, s.touched, count, s.shift)
    end = layer.places
    for t in range(layer.places, layer.places + count):
        position, bits = s.touched[index(t)], 0
        first = layer.units + position * layer.channels
        for unit in range(first, first + layer.channels, LANES):
            bits |= subtract(s.shift, slot + unit, clean, unit)
        s.touched[index(end)] = position
        end += bits != 0
    return end - layer.places


@step
def clear(s: Any, layers: Any, first: int, last: int, slot: int) -> None:
    """Zero `shift` in those of these layers whose readers have not done so."""
    for i in range(first, last):
        layer = layers[index(i)]
        for t in range(layer.places, layer.places + layer.is_kept * s.counts[index(i)]):
            at = slot + layer.units + s.touched[index(t)] * layer.channels
            for unit in range(at, at + layer.channels, LANES):
                zero(s.shift, unit)


@step
def _list_for_dense(s: Any, layers: Any, layer: Any, clean: Any, slot: int, b: int, size: int, tile: int) -> int:
    """Add the candidate b of a sweep to the lists of a dense layer's changed inputs. Returns how many it changes."""
    source, in_tile = layers[index(layer.source)], b & (tile - 1)
    changed = hand_over(s, source, layer.floor, clean, s.counts[index(layer.source)], slot, in_tile)
    if in_tile == tile - 1 or b == size - 1:
        list_inputs(s, source.positions * source.channels, b if tile == 1 else b // TILE, tile)
    return changed


@step
def _report(s: Any, clean: Any, results: Any, first: int, last: int, slot: int, out: Any) -> None:
    """Write the results that are among the units from `first` to `last`."""
    for k in range(len(results)):
        unit = results[index(k)]
        if first <= unit < last:
            out[index(k)] = np.float64(clean[index(unit)]) + s.shift[index(slot + unit)]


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
def run(arrays: Any, frame: Any, clean: Any, edits: Any, tile: int, normalise: bool, out: Any) -> int:
    """Write each candidate's results, or their softmax, to `out`. Returns the multiply-adds that they need.

    Args:
        arrays: a Layout's layers, reach and weights, the units that are the results, and the scratch.
        clean: every unit's value for the unperturbed frame.
        tile: how many candidates share each load of a dense layer's weights, 1 or TILE.
    """
    network, results, scratch = arrays
    (layers, reach, weights), s = network, Scratch(*scratch)
    work, maps, none = 0, 1, np.int64(0)
    while maps < len(layers) and layers[maps].kind != DENSE:
        maps += 1
    flat = layers[maps].units if maps < len(layers) else len(clean)
    slot = len(clean) - flat + LANES
    for i in range(maps, len(layers)):
        s.counts[i] = 1
    for start in range(0, len(edits), SWEEP):
        size, bridged = min(SWEEP, len(edits) - start), 0
        for b in range(size):
            for i in range(1, maps):
                layer = layers[index(i)]
                if layer.kind != CONV:
                    s.counts[index(i)] = _renew(s, network, layer, clean, none)
                    continue
                if layer.source == 0:
                    groups = _list_edits(s, frame, edits[start + b])
                else:
                    touched = s.counts[index(layer.source)]
                    groups = list_groups(s, layers[index(layer.source)], layer.floor, clean, touched)
                work += convolve(s, layer, reach, weights, groups)
                s.counts[index(i)] = list_touched(s, layer, reach, s.positions, none, groups, none)
            if maps < len(layers):
                bridged += _list_for_dense(s, layers, layers[maps], clean, none, b, size, tile)
            _report(s, clean, results, none, flat, none, out[start + b])
            clear(s, layers, np.int64(1), maps, none)
        for i in range(maps, len(layers)):
            layer = layers[index(i)]
            changed = bridged if layer.source < maps else 0  # the bridges come first, and share their lists
            for b in range(size):
                if layer.kind != DENSE:
                    _renew(s, network, layer, clean, b * slot)
                elif layer.source >= maps:
                    changed += _list_for_dense(s, layers, layer, clean, b * slot, b, size, tile)
            if layer.kind == DENSE:
                multiply(s, layer, weights, (size + tile - 1) // tile, tile, slot)
                work += changed * layer.channels
        for b in range(size):
            _report(s, clean, results, flat, len(clean), b * slot, out[start + b])
            clear(s, layers, maps, len(layers), b * slot)
            if normalise:
                softmax(out[start + b])
    return work
