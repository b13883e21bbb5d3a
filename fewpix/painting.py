"""How a candidate changes a frame (Eq. 7), as the sparse edits that oracles answer."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Frames, Ints
from .compiling import compiled
from .threat import PaintRules


@dataclass(slots=True, eq=False)
class Edits:
    """What a batch of candidates does to one frame. Of two edits at one position, the later wins.

    `table` is int32 `[B, n, 2 + C]`. Each edit is a row, a column, and the new value of every channel there.
    """

    table: NDArray[np.int32]

    @classmethod
    def between(cls, frame: Frames, others: Iterable[Frames]) -> "Edits":
        """The edits that turn a frame `[C, H, W]` into each of the others. Shorter lists are padded by repetition."""
        lists = []
        for other in others:
            differs = (other != frame).any(axis=0)
            differs[0, 0] |= not differs.any()
            rows, columns = np.nonzero(differs)
            lists.append(np.column_stack([rows, columns, other[:, rows, columns].T]).astype(np.int32))
        shape = max(map(len, lists)), 2 + len(frame)
        return cls(np.stack([np.resize(edits, shape) for edits in lists]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, candidates: slice | Ints) -> "Edits":
        """The edits of some of the candidates."""
        return Edits(self.table[candidates])

    def apply(self, frame: Frames) -> Frames:
        """Edited copies `[B, C, H, W]` of the frame `[C, H, W]`."""
        edited = np.repeat(frame[None], len(self), axis=0)
        _write(self.table, edited)
        return edited

    def changes(self, frame: Frames) -> Ints:
        """What each edit adds to each channel, `[B, n, C]`. An edit that a later one covers adds 0."""
        changes = np.zeros((*self.table.shape[:2], len(frame)), np.int64)
        _subtract(self.table, frame, np.empty(frame.shape[1:], np.int64), changes)
        return changes


@compiled()
def _write(table: NDArray[np.int32], frames: Frames) -> None:
    for b in range(len(table)):
        for edit in table[b]:
            for channel in range(frames.shape[1]):
                frames[b, channel, edit[0], edit[1]] = edit[2 + channel]


@compiled()
def _subtract(table: NDArray[np.int32], frame: Frames, last_edit: Ints, changes: Ints) -> None:
    for b in range(len(table)):
        for i, edit in enumerate(table[b]):
            last_edit[edit[0], edit[1]] = i
        for i, edit in enumerate(table[b]):
            if last_edit[edit[0], edit[1]] == i:
                for channel in range(len(frame)):
                    changes[b, i, channel] = edit[2 + channel] - np.int64(frame[channel, edit[0], edit[1]])


@functools.cache
def _outcomes(paint: str, amplitude: int | None) -> Frames:
    """The grey level that results, by the candidate's value and then the frame's old level, `[256, 256]`."""
    value, old = np.indices((256, 256))
    new = {"replace": value, "add": np.minimum(old + value, 255)}[paint]
    if amplitude is not None:
        new = np.clip(new, old - amplitude, old + amplitude)
    return new.astype(np.uint8)


@functools.cache
def palette(colour: bool) -> Frames:
    """The levels `[256, 1 or 3]` of each value: a grey, or a colour whose bits are RRRGGGBB."""
    values = np.arange(256)
    if not colour:
        return values[:, None].astype(np.uint8)
    return np.rint(np.column_stack([values >> 5, values >> 2 & 7, values & 3]) * 255 / (7, 7, 3)).astype(np.uint8)


def paint(rules: PaintRules, colour: bool, frame: Frames, candidates: Ints) -> Edits:
    """The edits that candidates `[B, n, 3]` make to a contiguous uint8 frame `[C, H, W]`. Neither is checked."""
    table = np.empty((len(candidates), candidates.shape[1] * rules.patch**2, 2 + len(frame)), np.int32)
    first_channel = len(frame) - 1 if rules.channels == "newest" else 0
    outcomes = _outcomes(rules.paint, rules.amplitude)
    _look_up(outcomes, palette(colour), first_channel, int(rules.patch), frame, candidates, table)
    return Edits(table)


def mean_contrast(rules: PaintRules, levels: Frames, channels: Frames) -> Floats:
    """How much each of the levels `[E, 1 or 3]` changes the channels `[C, H, W]`: a mean `[H, W, E]`, in 0..1."""
    contrast = np.zeros((channels[0].size, len(levels)))
    _add_changes(_outcomes(rules.paint, rules.amplitude), levels, channels.reshape(len(channels), -1), contrast)
    return contrast.reshape(*channels.shape[1:], len(levels)) / (255 * len(channels))


@compiled(_nrt=False)  # it allocates nothing, and counting references would cost more than its work
def _look_up(
    outcomes: Frames,
    levels: Frames,
    first_channel: int,
    patch: int,
    frame: Frames,
    candidates: Ints,
    table: NDArray[np.int32],
) -> None:
    for b in range(candidates.shape[0]):
        edit = 0
        for i in range(candidates.shape[1]):
            top, left, value = candidates[b, i, 0], candidates[b, i, 1], candidates[b, i, 2]
            for row in range(top, top + patch):
                for column in range(left, left + patch):
                    table[b, edit, 0], table[b, edit, 1] = row, column
                    for channel in range(len(frame)):
                        old = frame[channel, row, column]
                        level = levels[value, channel % 3 if levels.shape[1] == 3 else 0]
                        table[b, edit, 2 + channel] = outcomes[level, old] if channel >= first_channel else old
                    edit += 1


@compiled(_nrt=False)  # allocating or calling numpy here would take a second more to compile
def _add_changes(outcomes: Frames, levels: Frames, channels: Frames, totals: Floats) -> None:
    for e in range(len(levels)):
        for channel in range(len(channels)):
            level = levels[e, channel % levels.shape[1]]
            for position in range(channels.shape[1]):
                old = channels[channel, position]
                totals[position, e] += abs(np.int64(outcomes[level, old]) - np.int64(old))
