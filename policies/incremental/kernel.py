"""The incremental forward pass.

Convolutions take one candidate at a time. Dense layers hold most of the weights and are bound by memory, so they
take a sweep of candidates, which share a strip of weights while it is in the cache. Candidates that need much the same
weights also form tiles, which share each load. A candidate's sums run over rising rows, and a row that only its
neighbours need adds exactly zero, so its answer never depends on its batch.
"""

import math
from typing import Any

import numpy as np

from .steps import (
    SWEEP,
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
    slot_size,
    step,
)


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
def _list_frame(s: Any, frame: Any) -> int:
    """List a whole frame as changes to a black one. Returns the number of groups."""
    groups, (channels, height, width) = 0, frame.shape
    for row in range(height):
        for column in range(width):
            for first in range(0, channels, WORD):
                bits, start = 0, groups * min(channels, WORD)
                for k in range(min(WORD, channels - first)):
                    level = frame[index(first + k), index(row), index(column)]
                    s.amounts[index(start + k)] = level
                    bits |= (level != 0) << k
                groups = add_group(s.groups, groups, row * width + column, first, start, bits)
    return groups


@step
def _settle(s: Any, layer: Any, clean: Any, biases: Any, is_first: bool, is_last: bool) -> int:
    """In the clean pass, keep a layer's pre-activations. Returns how many positions are touched: all of them.

    Shifting every unit from its value down to zero then passes on its activation, negated.
    """
    sign, onward = np.float32(1 if is_first else -1), np.float32(0 if is_last else -1)
    for unit in range(index(layer.units), index(layer.units + layer.positions * layer.channels)):
        clean[unit] = sign * s.shift[unit] + biases[unit]
        s.shift[unit] = onward * clean[unit]
    for position in range(layer.positions):
        s.touched[index(position)] = position
    return layer.positions


@step
def softmax(scores: Any) -> None:
    """In place."""
    top, total = scores[0], 0.0
    for i in range(len(scores)):
        top = max(top, scores[i])
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - top)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total


@entry_point
def run(network: Any, frame: Any, clean: Any, edits: Any, tile: int, binding: bool, normalise: bool, out: Any) -> int:
    """Write each candidate's last layer, or its softmax, to `out`. Returns the multiply-adds that they need.

    Args:
        network: a Layout's arrays, and the scratch.
        clean: every unit's pre-activation for the unperturbed frame.
        tile: how many candidates share each load of a dense layer's weights, 1 or TILE.
        binding: this is the clean pass, which fills `clean`. Its one candidate is the whole frame, as a change to a
            network at rest. One function does both, since compiling a second would take as long again.
    """
    layers, reach, weights, biases, scratch = network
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
                    groups, source = _list_frame(s, frame) if binding else _list_edits(s, frame, edits[start + b]), 0
                    for j in range(convolutions):
                        work += convolve(s, layers[j], reach, weights, groups)
                        if binding:
                            touched = _settle(s, layers[j], clean, biases, j == 0, False)
                        else:
                            touched = list_touched(s, layers[j], reach, groups)
                        if j + 1 < convolutions:
                            groups = list_groups(s, layers[j], clean, touched)
                work += hand_over(s, before, clean, touched, source, in_tile) * layer.channels
                in_tile += 1
                if in_tile == tile or b == size - 1:
                    list_inputs(s, layer.units - before.units, lists, tile)
                    lists, in_tile = lists + 1, 0
            multiply(s, layer, weights, lists, tile)
            if binding:
                _settle(s, layer, clean, biases, False, i + 1 == len(layers))
        first = layers[len(layers) - 1].units
        for b in range(size):
            for unit in range(out.shape[1]):
                at = index(b * slot_size(s) + first + unit)
                out[start + b, unit] = np.float64(clean[index(first + unit)]) + s.shift[at]
                s.shift[at] = 0
            if normalise:
                softmax(out[start + b])
    return work
