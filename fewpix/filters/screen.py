"""Attacks on the raw screen: the policy is given its own resizing, and so takes a stack of whole grey screens.

A grey pixel that is painted on both of a step's screens comes through their maximum and the conversion to grey
unchanged. So painting that stack is the same as painting the emulator's screens.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Frames, Ints
from ..compiling import compiled
from ..errors import FewpixError
from ..games.atari import game_facts
from ..painting import Edits
from ..policy import Policy
from ..preprocessing import SCREEN_SIZES
from .base import Filtered

_NEEDED = {"colour": False, "crop": None, "transpose": False, "interpolation": "area", "screen": None}

Taps = tuple[Ints, NDArray[np.float32], Ints]


class OnScreen(Filtered):
    """A policy behind its own resizing, so that its frames are stacks of its game's grey screens `[C, rows, 160]`."""

    def __init__(self, inner: Policy) -> None:
        depth, *self._size = inner.info.input_shape
        screen = SCREEN_SIZES[0] if inner.game is None else game_facts(inner.game).screen
        super().__init__(inner, replace(inner.info, input_shape=(depth, *screen)))
        how = inner.preprocessing
        unusual = [f"{name}={getattr(how, name)}" for name, value in _NEEDED.items() if getattr(how, name) != value]
        if not how.order.endswith("resize"):
            unusual.append(f"order={how.order}")
        scales = np.divide(screen, self._size)
        if scales.min() < 1 or not np.any(scales % 1):  # OpenCV then takes other ways, which round differently
            unusual.append(f"frames of {self._size[0]} x {self._size[1]}")
        if unusual:
            raise FewpixError(
                f"--surface screen needs a policy that ends its preprocessing by shrinking the whole grey screen, "
                f"but {inner.info.name} has {', '.join(unusual)}."
            )

    def filter(self, frame: Frames) -> Frames:
        return np.stack([cv2.resize(screen, self._size[::-1], interpolation=cv2.INTER_AREA) for screen in frame])

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        screens = frame.copy()
        down, across = map(_taps, frame.shape[1:], self._size)

        def passed(edits: Edits) -> Edits:
            table = np.empty((len(edits), 4 * edits.table.shape[1], 2 + len(frame)), np.int32)
            _shrink_edits(screens, frame, edits.table, down, across, table)
            return Edits(table)

        return passed

    def oracle_kind(self, pixels: int) -> str:
        return super().oracle_kind(4 * pixels)


@functools.cache
def _taps(whole: int, shrunk: int) -> Taps:
    """OpenCV's area resizing along one side.

    Returns:
        For each output its first input `[shrunk]`, and the weights of that and the next ones `[shrunk, taps]`. Then for
        each input the first and the last output that it has a part in, `[whole, 2]`.
    """
    scale = whole / shrunk
    edges = np.arange(shrunk + 1) * scale
    first = np.floor(edges[:-1] + 1e-6).astype(np.int64)
    inputs = first[:, None] + np.arange(math.ceil(scale) + 1)
    overlaps = np.minimum(inputs + 1, edges[1:, None]) - np.maximum(inputs, edges[:-1, None])
    weights = np.where(overlaps > 1e-3, overlaps / scale, 0).astype(np.float32)
    outputs = [np.nonzero((inputs == pixel) & (weights > 0))[0] for pixel in range(whole)]
    return first, weights, np.array([[reached.min(), reached.max()] for reached in outputs])


@compiled()
def _shrink_edits(
    screens: Frames, clean: Frames, edits: NDArray[np.int32], down: Taps, across: Taps, out: NDArray[np.int32]
) -> None:
    """A screen pixel reaches at most 2 x 2 pixels of the frame. `screens` is a copy of `clean` to paint on."""
    for b in range(len(edits)):
        for edit in edits[b]:
            for channel in range(len(screens)):
                screens[channel, edit[0], edit[1]] = edit[2 + channel]
        for i, edit in enumerate(edits[b]):
            for corner in range(4):
                row, column = down[2][edit[0], corner // 2], across[2][edit[1], corner % 2]
                out[b, 4 * i + corner, 0], out[b, 4 * i + corner, 1] = row, column
                for channel in range(len(screens)):
                    out[b, 4 * i + corner, 2 + channel] = _shrunk(screens[channel], row, column, down, across)
        for edit in edits[b]:
            for channel in range(len(screens)):
                screens[channel, edit[0], edit[1]] = clean[channel, edit[0], edit[1]]


@compiled()
def _shrunk(screen: Frames, row: int, column: int, down: Taps, across: Taps) -> int:
    """One pixel of the frame. The sums are OpenCV's, in its order and precision, since many fall on a tie."""
    total = np.float32(0)
    for i, vertical in enumerate(down[1][row]):
        if vertical:
            line = np.float32(0)
            for j, horizontal in enumerate(across[1][column]):
                if horizontal:
                    line += np.float32(screen[down[0][row] + i, across[0][column] + j]) * horizontal
            total += vertical * line
    return int(np.rint(total))
