"""Recall's constants: one set for all games, tuned on Breakout, Pong and Qbert.

An evolution strategy fitted them on three episodes each of ten policies, from starts that no result uses. The
hard-label constants were set without fitting. `python -m benchmarks.tune_recall` tries others.
"""

from .model import Feature

STRENGTH = (
    Feature(0, 0, variance=0.3, persistence=0.998),
    Feature(0, 0, variance=0.17, persistence=0.999, period=4),
    Feature(16, 16, variance=0.15, persistence=0.998, by_value=False),
    Feature(12, 12, variance=0.06, persistence=0.7, by_value=False, offset=6),
    Feature(8, 8, variance=0.07, persistence=0.99, offset=4),
    Feature(4, 4, variance=0.06, persistence=0.86, offset=2),
    Feature(16, 16, variance=0.035, persistence=0.997, period=4, offset=8),
    Feature(1, 12, variance=0.05, persistence=0.999),
    Feature(12, 1, variance=0.03, persistence=0.998),
    Feature(1, 1, variance=0.05, persistence=0.994),
)
DIRECTION = (
    Feature(16, 16, variance=0.16, persistence=0.97, offset=8),
    Feature(8, 8, variance=0.25, persistence=0.92),
    Feature(4, 4, variance=0.2, persistence=0.994),
    Feature(1, 1, variance=0.5, persistence=0.987),
)
NOISES = (0.08, 0.27)  # the variances of an observed strength and direction
FLOOR = 0.1  # effects below this, in units of the first frame's spread of scores, count as none

# Standard deviations that are added to what the model expects.
OPTIMISM = 1.2  # to a strength, when exploring
OPENING_OPTIMISM = 0.2  # when composing a frame's first candidates
SHORTLIST_OPTIMISM = 0.8
LUCK = 0.25  # the spread of a random addition to those three, which keeps picks apart
DOUBT = 0.8  # to a direction

OPENING = 6  # a frame's first queries, which alternate earlier winners and the model's best guess
REPLAYS = 3
AGE = 0.25  # the weight of the log of a winner's age, beside the likeness of its frame
SCOUTING = 0.3  # the share of the gap that must be closed before all queries go to refining
TRIALS = 3  # pixels tried in one place before moving to the next, at first

# Under hard-label feedback.
BLIND_REPLAYS = 4
BLIND_SCATTER = 0.2  # the share of candidates whose pixels lie apart
BLIND_CONTRAST = 2  # the power of a position's contrast in its chance of being drawn
BLIND_EDGE = 0.08  # the share of the frame, at each edge, in which that chance falls off
# Wins are set against tries at two scales: a blur as a share of the height, a prior count, and a power.
BLIND_SCALES = ((0.02, 0.1, 1), (0.08, 0.5, 1))
