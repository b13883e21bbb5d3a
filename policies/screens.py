"""Screen functions for public agents whose preprocessing no option expresses. They also serve as examples.

Each takes one uint8 RGB screen `[rows, 160, 3]`, and gives what it adds to the stack.
"""

import cv2
import numpy as np
from PIL import Image

from fewpix.plugin import Floats, Frames


def _mean_colour(screen: Frames) -> Floats:
    """The same numbers as `screen.mean(axis=2)`, which is slow because that axis is so short."""
    return (screen[:, :, 0].astype(np.uint16) + screen[:, :, 1] + screen[:, :, 2]) / 3


def baby_a3c(screen: Frames) -> Frames:
    """greydanus/baby-a3c: the field's mean colour, stretched to 0..255 and resized, as SciPy's old imresize did."""
    grey = _mean_colour(screen[35:195])
    stretched = (grey - grey.min()) * (255 / (np.ptp(grey) or 1))
    image = Image.fromarray((stretched + 0.5).astype(np.uint8))
    return np.asarray(image.resize((80, 80), Image.Resampling.BILINEAR))


def packt_space_invaders(screen: Frames) -> Frames:
    """PacktPublishing/Hands-On-Intelligent-Agents-with-OpenAI-Gym: a crop's mean colour, resized twice."""
    grey = _mean_colour(screen[8:196]).astype(np.float32)
    return cv2.resize(cv2.resize(grey, (84, 94)), (84, 84)).round().astype(np.uint8)


def openai_pong_dqn(screen: Frames) -> Frames:
    """bhctsntrk/OpenAIPong-DQN: grey with red and blue swapped, and 80 x 64 pixels read as 64 x 80."""
    grey = cv2.cvtColor(screen, cv2.COLOR_BGR2GRAY)[20:]
    return cv2.resize(grey, (64, 80)).astype(np.uint8).reshape(64, 80)


def gymnasium_resize_grey(screen: Frames) -> Frames:
    """`ResizeObservation` and then `GrayscaleObservation` of gymnasium 1.0 and later, whose grey is not OpenCV's."""
    resized = cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)
    return (resized * np.array([0.2125, 0.7154, 0.0721])).sum(axis=-1).astype(np.uint8)


def interleaved_colour(screen: Frames) -> Frames:
    """yuezhang23/Atari2600-BankHeist: 84 x 84 x 3 pixels read as 3 x 84 x 84."""
    return cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA).astype(np.uint8).reshape(3, 84, 84)
