"""Pixels that outlast their step: an attacker who draws on the screen cannot take them back from the stack."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Frames, Ints
from ..space import PixelSpace


@dataclass
class _Drawing:
    channel: int
    space: PixelSpace
    candidate: Ints


class Persistence:
    """The candidates that were painted on the newest frame, and where in the stack those frames are by now."""

    def __init__(self) -> None:
        self._drawings: list[_Drawing] = []

    def keep(self, space: PixelSpace, candidate: Ints) -> None:
        """A candidate `[n, 3]` has been painted on the newest frame."""
        self._drawings.append(_Drawing(space.shape[0] - 1, space, candidate))

    def age(self, pushed: int) -> None:
        """This many new frames have been pushed onto the stack."""
        for drawing in self._drawings:
            drawing.channel -= pushed
        self._drawings = [drawing for drawing in self._drawings if drawing.channel >= 0]

    def show(self, frame: Frames) -> Frames:
        """The stack with the pixels that are still in it; the same object if there are none."""
        shown = frame.copy() if self._drawings else frame
        for drawing in self._drawings:
            as_if_newest = np.broadcast_to(frame[drawing.channel], frame.shape)
            shown[drawing.channel] = drawing.space.apply(as_if_newest, drawing.candidate[None])[0, -1]
        return shown
