"""Attacks on the raw screen: the policy is given its own resizing, and so takes a stack of whole grey screens.

A grey pixel that is painted on both of a step's screens comes through their maximum and the conversion to grey
unchanged. So painting that stack is the same as painting the emulator's screens.

Optimizers, figures and replays use that stack, and queries stay on the fast path. Crops, colour, screen functions and
orders that do not end with the resizing are refused.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Frames
from ..compiling import compiled
from ..errors import FewpixError
from ..games.atari import game_facts
from ..games.shrinking import Taps, shrunk_pixel, taps
from ..painting import Edits
from ..policy import Policy
from ..preprocessing import SCREEN_SIZES
from .base import Filtered


class OnScreen(Filtered):
    """A policy behind its own resizing, so that its frames are stacks of its game's grey screens `[C, rows, 160]`."""

    def __init__(self, inner: Policy) -> None:
        depth, *self._size = inner.info.input_shape
        screen = SCREEN_SIZES[0] if inner.game is None else game_facts(inner.game).screen
        super().__init__(inner, replace(inner.info, input_shape=(depth, *screen)))
        unusual = inner.preprocessing.unlike_shrinking()
        scales = np.divide(screen, self._size)
        if scales.min() < 1 or not np.any(scales % 1):  # OpenCV then takes other ways, which round differently
            unusual.append(f"frames of {self._size[0]} x {self._size[1]}")
        if unusual:
            raise FewpixError(
                f"--surface screen needs a policy that ends its preprocessing by shrinking the whole grey screen, "
                f"but {inner.info.name} has {', '.join(unusual)}."
            )
        self._recent: list[tuple[bytes, Frames]] = []  # a game's next stack has only one new screen

    def filter(self, frame: Frames) -> Frames:
        recent = []
        for screen in frame:
            content = screen.tobytes()
            shrunk = next((shrunk for known, shrunk in self._recent if known == content), None)
            if shrunk is None:
                shrunk = cv2.resize(screen, self._size[::-1], interpolation=cv2.INTER_AREA)
            recent.append((content, shrunk))
        self._recent = recent
        return np.stack([shrunk for _, shrunk in recent])

    def passing(self, frame: Frames, filtered: Frames) -> Callable[[Edits], Edits]:
        screens = frame.copy()
        down, across = map(taps, frame.shape[1:], self._size)

        def passed(edits: Edits) -> Edits:
            table = np.empty((len(edits), 4 * edits.table.shape[1], 2 + len(frame)), np.int32)
            _shrink_edits(screens, frame, edits.table, down, across, table)
            return Edits(table)

        return passed

    def oracle_kind(self, pixels: int) -> str:
        return super().oracle_kind(4 * pixels)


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
                    out[b, 4 * i + corner, 2 + channel] = shrunk_pixel(screens[channel], row, column, down, across)
        for edit in edits[b]:
            for channel in range(len(screens)):
                screens[channel, edit[0], edit[1]] = clean[channel, edit[0], edit[1]]
