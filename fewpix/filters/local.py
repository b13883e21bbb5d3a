"""Queries behind a filter that declares its reach. Only a window around each edit is filtered again."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..arrays import Frames, Ints
from ..compiling import compiled
from ..errors import FewpixError, one_line
from ..painting import Edits

Table = NDArray[np.int32]
Filter = Callable[[Frames], Frames]

FRAMES_TO_CHECK = 3  # the whole frames that `passed_and_checked` filters for a group of candidates
_GROUP = 256  # pixels


def passed_locally(defend: Filter, reach: int, frame: Frames, filtered: Frames, edits: Edits) -> Edits:
    """The edits of `filtered` that come through a filter, which treats every position alike.

    The windows lie side by side in one strip, so that one call filters them all. The strip's top and bottom stand in
    for the frame's. A window that needs the frame's left or right edge is filtered alone.
    """
    strip, corners, at_edge = _cut_windows(frame, edits.table, reach)
    through = defend(strip)
    if len(at_edge):
        through, width = through.copy(), strip.shape[2] // len(corners)
        for window in at_edge.tolist():
            columns = slice(window * width, (window + 1) * width)
            through[:, :, columns] = defend(strip[:, :, columns].copy())
    return Edits(_differences(through, corners, edits.table, reach, filtered))


def passed_and_checked(defend: Filter, reach: int, frame: Frames, filtered: Frames, edits: Edits) -> Edits:
    """Like `passed_locally`, but it refuses a reach that is false for these edits of this frame.

    The pixels of a whole group of candidates are painted on one frame, which checks all their positions at once. That
    is done in both orders, since the later of two values at a position wins. One candidate is checked alone, which
    exposes a filter that weighs distant pixels against each other.
    """
    on_part = partial(_on_part, defend, reach)
    passed = passed_locally(on_part, reach, frame, filtered, edits)
    size = max(_GROUP // edits.table.shape[1], FRAMES_TO_CHECK + 1)
    for first in range(0, len(edits), size):
        group = edits[first : first + size]
        pixels = np.concatenate(group.table)
        together = Edits(np.stack([pixels, pixels[::-1]]))
        alone = slice(middle := first + len(group) // 2, middle + 1)
        for painted, through in (
            (together, passed_locally(on_part, reach, frame, filtered, together)),
            (edits[alone], passed[alone]),
        ):
            _check_equal(reach, through.apply(filtered), np.array([defend(whole) for whole in painted.apply(frame)]))
    return passed


def check_reach_everywhere(defend: Filter, reach: int, frame: Frames) -> None:
    """Refuse a filter that treats any position of this frame `[C, H, W]` differently once the frame is cropped."""
    filtered = defend(frame)
    height, width = frame.shape[1:]
    for rows, columns in (
        (slice(1, height), slice(0, width)),
        (slice(0, height), slice(1, width)),
        (slice(0, height // 2), slice(0, width // 2)),
        (slice(height // 2, height), slice(width // 2, width)),
    ):
        part = frame[:, rows, columns].copy()
        if min(part.shape[1:]) > 4 * reach:  # no window is smaller
            inside = np.s_[:, reach : part.shape[1] - reach, reach : part.shape[2] - reach]
            _check_equal(reach, _on_part(defend, reach, part)[inside], filtered[:, rows, columns][inside])


def _on_part(defend: Filter, reach: int, part: Frames) -> Frames:
    try:
        return defend(part)
    except Exception as error:
        raise FewpixError(
            f"The defence declares a reach of {reach}, but it fails on a part of a frame: {one_line(error)}"
        ) from error


def _check_equal(reach: int, from_parts: Frames, from_whole: Frames) -> None:
    if not np.array_equal(from_parts, from_whole):
        raise FewpixError(
            f"The defence declares a reach of {reach}, but filtering that neighbourhood alone gives other values. "
            "Raise `reach`, or remove it if the filter depends on the position or on the whole frame."
        )


@compiled()
def _cut_windows(frame: Frames, table: Table, reach: int) -> tuple[Frames, Ints, Ints]:
    """The strip of painted windows, each one's top left corner in the frame, and the numbers of those at an edge."""
    depth, rows, columns = frame.shape
    height, width = min(4 * reach + 1, rows), min(4 * reach + 1, columns)
    count = table.shape[0] * table.shape[1]
    strip = np.empty((depth, height, count * width), np.uint8)
    corners, at_edge, edges = np.empty((count, 2), np.int64), np.empty(count, np.int64), 0
    for window in range(count):
        b, i = divmod(window, table.shape[1])
        top = min(max(table[b, i, 0] - 2 * reach, 0), rows - height)
        left = min(max(table[b, i, 1] - 2 * reach, 0), columns - width)
        corners[window, 0], corners[window, 1] = top, left
        at_edge[edges] = window
        edges += not 2 * reach <= table[b, i, 1] < columns - 2 * reach
        for channel in range(depth):
            for row in range(height):
                for column in range(width):
                    strip[channel, row, window * width + column] = frame[channel, top + row, left + column]
            for other in range(table.shape[1]):
                row, column = table[b, other, 0] - top, table[b, other, 1] - left
                if 0 <= row < height and 0 <= column < width:
                    strip[channel, row, window * width + column] = table[b, other, 2 + channel]
    return strip, corners, at_edge[:edges]


@compiled()
def _differences(strip: Frames, corners: Ints, table: Table, reach: int, filtered: Frames) -> Table:
    depth, rows, columns = filtered.shape
    width = strip.shape[2] // len(corners)
    found = np.empty((len(table), table.shape[1] * (2 * reach + 1) ** 2, 2 + depth), np.int32)
    counts = np.zeros(len(table), np.int64)
    for window in range(len(corners)):
        b, i = divmod(window, table.shape[1])
        top, left = corners[window, 0], corners[window, 1] - window * width
        for row in range(max(table[b, i, 0] - reach, 0), min(table[b, i, 0] + reach + 1, rows)):
            for column in range(max(table[b, i, 1] - reach, 0), min(table[b, i, 1] + reach + 1, columns)):
                at, differs = counts[b], False
                found[b, at, 0], found[b, at, 1] = row, column
                for channel in range(depth):
                    found[b, at, 2 + channel] = strip[channel, row - top, column - left]
                    differs |= found[b, at, 2 + channel] != filtered[channel, row, column]
                counts[b] += differs
    return padded(found, counts)


@compiled()
def padded(found: Table, counts: Ints) -> Table:
    """Lists of edits of these lengths as one table, filled by repetition. An empty list begins with an idle edit."""
    table = np.empty((len(found), max(counts.max(), 1), found.shape[2]), np.int32)
    for b in range(table.shape[0]):
        for i in range(table.shape[1]):
            for field in range(table.shape[2]):
                table[b, i, field] = found[b, max(min(i, counts[b] - 1), 0), field]
    return table
