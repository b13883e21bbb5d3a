"""The least amplitude of a frame: how faint a single pixel still changes the action."""

from dataclasses import replace

import numpy as np

from ..arrays import Ints
from ..policy import Oracle
from ..space import PixelSpace
from .reachable import action_leads
from .scan import extreme_pixels

UNFLIPPED = 256  # the amplitude of a frame that no pixel flips
_FIRST_SCANS = (64, 160)  # a filter that removes strong pixels may pass fainter ones
_SHORTLIST = 16


def least_amplitude(oracle: Oracle, space: PixelSpace) -> int:
    """Return the fewest grey levels by which one pixel must become lighter or darker to flip the action.

    A scan of every position at one amplitude gives a shortlist, which is then tried at every amplitude. This is
    repeated until a scan just below the least one so far finds no flip.
    """
    pixels = extreme_pixels(space)
    least, scanned = UNFLIPPED, set[int]()
    while waiting := {amplitude for amplitude in (*_FIRST_SCANS, least - 1) if 0 < amplitude < least} - scanned:
        scanned.add(min(waiting))
        answers = oracle.answer(replace(space, amplitude=min(waiting)), pixels)
        shortlist = pixels[np.argsort(action_leads(answers)[:, oracle.clean.argmax()], kind="stable")[:_SHORTLIST]]
        least = next((amplitude for amplitude in range(1, least) if _flips(oracle, space, shortlist, amplitude)), least)
    return least


def _flips(oracle: Oracle, space: PixelSpace, pixels: Ints, amplitude: int) -> bool:
    actions = oracle.answer(replace(space, amplitude=amplitude), pixels).argmax(axis=1)
    return bool((actions != oracle.clean.argmax()).any())
