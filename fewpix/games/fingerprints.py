"""Tells whether two games are mostly the same game, even if one runs a few frames behind the other."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Frames, Ints

WINDOW = 16  # frames in a row that make one hash


def checksum(frame: Frames) -> int:
    """A hash of one frame."""
    return zlib.crc32(frame.tobytes())


def fingerprint(checksums: Sequence[int]) -> Ints:
    """A game's distinct stretches of frames, as hashes. It is blind to when they occur."""
    windows = sliding_window_view(np.array(checksums, np.uint32), min(WINDOW, len(checksums)))
    return np.unique([zlib.crc32(window.tobytes()) for window in windows]).astype(np.int64)


def mostly_repeats(own: Ints, others: Iterable[Ints]) -> bool:
    """Whether more than half of a fingerprint is also in one of the others."""
    return any(2 * len(np.intersect1d(own, other, assume_unique=True)) > len(own) for other in others)
