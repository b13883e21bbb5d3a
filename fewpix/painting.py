"""The paper's threat (Eq. 7): a candidate paints the frame that the policy is about to see."""

import functools

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Frames, Ints
from .compiling import compiled
from .edits import Edits


@functools.cache
def _outcomes(paint: str, amplitude: int | None) -> Frames:
    """The grey level that results, by the candidate's value and then the frame's old level, `[256, 256]`."""
    value, old = np.indices((256, 256))
    new = {"replace": value, "add": np.minimum(old + value, 255)}[paint]
    if amplitude is not None:
        new = np.clip(new, old - amplitude, old + amplitude)
    return new.astype(np.uint8)


class Painting:
    """A Threat. Each way to paint is a table of outcomes, so the compiled loops know none of them."""

    def __init__(self, paint: str, first_channel: int, amplitude: int | None = None) -> None:
        self._outcomes, self._first_channel = _outcomes(paint, amplitude), first_channel

    def edits(self, frame: Frames, candidates: Ints) -> Edits:
        table = np.empty((len(candidates), candidates.shape[1], 2 + len(frame)), np.int32)
        _look_up(self._outcomes, self._first_channel, frame, candidates, table)
        return Edits(table)

    def contrast(self, frame: Frames) -> Floats:
        painted, contrast = frame[self._first_channel :], np.zeros((*frame.shape[1:], 2))
        _mean_changes(self._outcomes, painted.reshape(len(painted), -1), contrast.reshape(-1, 2))
        return contrast


@compiled(_nrt=False)  # it allocates nothing, and counting references would cost more than its work
def _look_up(outcomes: Frames, first_channel: int, frame: Frames, candidates: Ints, table: NDArray[np.int32]) -> None:
    for b in range(candidates.shape[0]):
        for i in range(candidates.shape[1]):
            row, column, value = candidates[b, i, 0], candidates[b, i, 1], candidates[b, i, 2]
            table[b, i, 0], table[b, i, 1] = row, column
            for channel in range(len(frame)):
                old = frame[channel, row, column]
                table[b, i, 2 + channel] = outcomes[value, old] if channel >= first_channel else old


@compiled(error_model="numpy")
def _mean_changes(outcomes: Frames, channels: Frames, contrast: Floats) -> None:
    levels = np.arange(256)
    by_dark, by_bright = np.abs(outcomes[0] - levels), np.abs(outcomes[255] - levels)
    for position in range(channels.shape[1]):
        dark = bright = 0
        for channel in range(len(channels)):
            dark += by_dark[channels[channel, position]]
            bright += by_bright[channels[channel, position]]
        contrast[position, 0], contrast[position, 1] = dark / (255 * len(channels)), bright / (255 * len(channels))
