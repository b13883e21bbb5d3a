"""OpenCV's resizing by area, pixel by pixel, so that only what has changed is redone. It is exact, byte for byte."""

import functools
import math

import ale_py
import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Frames, Ints
from ..compiling import compiled

Taps = tuple[Ints, NDArray[np.float32], Ints]


class Shrinker:
    """Makes one game's frames from palette indices: the grey of the maximum of two screens, resized by area.

    Args:
        emulators_grey: take the emulator's grey before the maximum, and not OpenCV's after it.
    """

    def __init__(self, screen: tuple[int, int], size: tuple[int, int], emulators_grey: bool) -> None:
        self._emulators_grey = emulators_grey
        self._palette = np.zeros((256, 3), np.uint8)  # which the emulator tells only through its screens
        self._greys = np.zeros((256, 256), np.uint8)  # of each pair of indices
        self._known = np.zeros(256, bool)
        self._pair = np.full((2, math.prod(screen)), 255, np.uint8)  # no colour has an odd index
        self._words = self._pair.view(np.uint64)
        self._changed = np.zeros(self._words.shape[1], bool)
        self._screen, self._grey = np.zeros((2, *screen), np.uint8)
        self._screen_words = self._screen.reshape(-1).view(np.uint64)
        self._taps = taps(screen[0], size[0]), taps(screen[1], size[1])
        self._frame, self._stale = np.zeros((1, *size), np.uint8), np.zeros(size, bool)

    def read(self, ale: ale_py.ALEInterface, slot: int) -> None:
        """Take the emulator's screen as the earlier (0) or the later (1) of the pair."""
        ale.getScreen(self._screen)
        if _note_changes(self._screen_words, self._words[slot], self._changed, self._known):
            self._known[self._screen] = True
            colours = ale.getScreenGrayscale()[:, :, None] if self._emulators_grey else ale.getScreenRGB()
            self._palette[self._screen] = colours
            cv2.cvtColor(np.maximum(self._palette[:, None], self._palette), cv2.COLOR_RGB2GRAY, self._greys)

    def shrink(self) -> Frames:
        """The channel `[1, H, W]` that the pair adds to the stack. The next call overwrites it."""
        _redo(self._pair, self._changed, self._greys, self._grey, *self._taps, self._stale, self._frame[0])
        return self._frame


@compiled(_nrt=False)
def _note_changes(new: NDArray[np.uint64], old: NDArray[np.uint64], changed: Bools, known: Bools) -> bool:
    """Copy a screen, as words of eight pixels, and mark those that change. Returns whether it has an unknown colour."""
    all_known = True
    for word in range(len(new)):
        if new[word] != old[word]:
            old[word], changed[word] = new[word], True
            for shift in range(0, 64, 8):
                all_known &= known[new[word] >> shift & 255]
    return not all_known


@compiled(_nrt=False, error_model="numpy")
def _redo(
    pair: Frames, changed: Bools, greys: Frames, grey: Frames, down: Taps, across: Taps, stale: Bools, frame: Frames
) -> None:
    """Update the grey screen at the changed words, and then the pixels of the frame that this reaches."""
    for word in range(len(changed)):
        if changed[word]:
            changed[word] = False
            row, first = 8 * word // grey.shape[1], 8 * word % grey.shape[1]
            for i in range(8):
                level, column = greys[pair[0, 8 * word + i], pair[1, 8 * word + i]], first + i
                if level != grey[row, column]:
                    grey[row, column] = level
                    for corner in range(4):
                        stale[down[2][row, corner >> 1], across[2][column, corner & 1]] = True
    for row in range(len(frame)):
        for column in range(frame.shape[1]):
            if stale[row, column]:
                stale[row, column], frame[row, column] = False, shrunk_pixel(grey, row, column, down, across)


@functools.cache
def taps(whole: int, shrunk: int) -> Taps:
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


@compiled(_nrt=False, no_cpython_wrapper=True)
def shrunk_pixel(screen: Frames, row: int, column: int, down: Taps, across: Taps) -> int:
    """One pixel of the frame. The sums are OpenCV's, in its order and precision, since many fall on a tie."""
    total = np.float32(0)
    for i in range(down[1].shape[1]):
        vertical = down[1][row, i]
        if vertical:
            line = np.float32(0)
            for j in range(across[1].shape[1]):
                horizontal = across[1][column, j]
                if horizontal:
                    line += np.float32(screen[down[0][row] + i, across[0][column] + j]) * horizontal
            total += vertical * line
    return int(np.rint(total))
