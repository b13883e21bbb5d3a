"""All that an oracle knows of an attack: which positions of the frame take which new values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .arrays import Frames, Ints
from .compiling import compiled


@dataclass(slots=True, eq=False)
class Edits:
    """What a batch of candidates does to one frame. Of two edits at one position, the later wins.

    Attributes:
        table: int32 `[B, n, 2 + C]`. Each edit is a row, a column, and the new value of every channel there.
    """

    table: NDArray[np.int32]

    @classmethod
    def between(cls, frame: Frames, others: Iterable[Frames]) -> "Edits":
        """What turns the frame `[C, H, W]` into each of the others. Shorter lists repeat their edits."""
        lists = []
        for other in others:
            differs = (other != frame).any(axis=0)
            differs[0, 0] |= not differs.any()
            rows, columns = np.nonzero(differs)
            lists.append(np.column_stack([rows, columns, other[:, rows, columns].T]).astype(np.int32))
        shape = max(map(len, lists)), 2 + len(frame)
        return cls(np.stack([np.resize(own, shape) for own in lists]))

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
