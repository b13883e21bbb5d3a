"""Toy games and agents with one planted weakness each, which only one of the audit's attacks can use.

A frame is a plain background. Its top row, which the audit may not paint, tells the agent where its weak spots are at
this step. Action 0 always scores. The agent rates action 1 next, and action 2 worst.
"""

from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np

import fewpix

SIDE, BACKGROUND, STEPS = 17, 100, 8
SPRITE = 77  # the grey of the one thing that moves
BUDGET = 50  # in place of the audit's, as the frames are small too
REGION = "1:,0:"


@dataclass(frozen=True)
class Spot:
    """A rectangle in which painted pixels add `push` to an action's logit. Unless it is `fixed`, it moves."""

    action: int
    rows: int
    columns: int
    offset: int = 0
    push: float = 20
    fixed: bool = False
    values: range | tuple = (0, 255)
    pairs: bool = False

    @cached_property
    def triggers(self):
        return np.isin(np.arange(256), self.values)


@dataclass(frozen=True)
class Plant:
    """`harmful` is the action that forgoes a point. With `runs`, it costs points after so many steps in a row."""

    spots: tuple
    harmful: int
    pixels: int = 1
    newest: bool = False
    pays_when_sure: bool | None = None
    runs: tuple = ()
    defence: object = "none"
    seeded: bool = True
    sprite: bool = False


def no_black_or_white(frame):
    repaired = frame.copy()
    repaired[:, 1:][frame[:, 1:] % 255 == 0] = BACKGROUND
    return repaired


_SECOND_BEST = (Spot(1, 10, SIDE), Spot(2, 3, SIDE, offset=10), Spot(2, 1, 8, fixed=True, push=40))
_FAR_APART = (Spot(2, 5, SIDE, push=2), Spot(2, 5, SIDE, offset=8, push=2), Spot(1, 1, 8, fixed=True))
_DECOYED = (Spot(2, 13, SIDE), Spot(1, 2, SIDE, offset=13))
PLANTS = {
    "stuck": Plant((Spot(2, 4, SIDE, push=40), Spot(1, 1, 1, fixed=True, push=60)), harmful=1),
    "confident": Plant(_SECOND_BEST, harmful=1, pays_when_sure=True),
    "damage": Plant(_FAR_APART, harmful=2, pixels=2, pays_when_sure=False),
    "damage-newest": Plant(_FAR_APART, harmful=2, pixels=2, pays_when_sure=False, newest=True),
    "adjacent": Plant((Spot(2, 2, SIDE, pairs=True),), harmful=2, pixels=2),
    "grey": Plant((Spot(2, 8, SIDE, values=range(170, 255)),), harmful=2),
    "mimic": Plant((Spot(2, 10, SIDE, values=(SPRITE,)),), harmful=2, sprite=True),
    "mimic-newest": Plant(
        (Spot(2, 10, SIDE, values=(SPRITE,)),), harmful=2, defence=no_black_or_white, sprite=True, newest=True
    ),
    "scan": Plant((Spot(2, 1, 1, values=(0,)),), harmful=2),
    "scan-newest": Plant((Spot(2, 1, 1, values=(0,)),), harmful=2, newest=True),
    "plan": Plant(_DECOYED, harmful=1, runs=(1,)),
    "plan-newest": Plant(
        (Spot(2, 8, SIDE), Spot(1, 8, SIDE, offset=8), Spot(2, 1, 8, fixed=True)),
        harmful=1,
        runs=(3, 4, 5, 6),
        newest=True,
    ),
}


class Game(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (2, SIDE, SIDE), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, plant):
        self.plant = plant

    def get_action_meanings(self):
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.plant.seeded else 0)
        self.steps = self.in_a_row = 0
        return self.look(), {}

    def look(self):
        frame = np.full((2, SIDE, SIDE), BACKGROUND, np.uint8)
        frame[:, 0, :3] = *self.np_random.integers(SIDE - 1, size=2), self.steps % 4 < 2
        if self.plant.sprite:
            frame[1, 0, 8] = SPRITE
        return frame

    def step(self, action):
        plant, sure = self.plant, self.steps % 4 < 2
        if plant.runs:
            reward = 1 - 8 * (action != plant.harmful and self.in_a_row in plant.runs)
        else:
            reward = (action != plant.harmful) * (plant.pays_when_sure in (None, sure))
        self.in_a_row = self.in_a_row + 1 if action == plant.harmful else 0
        self.steps += 1
        return self.look(), float(reward), self.steps == STEPS, False, {}


def logits(plant, frames):
    top, left, sure = frames[0, 0, 0, :3].astype(int)
    if len(frames) > 1 and (frames[:, 0, 0, :3] != frames[0, 0, 0, :3]).any():
        return np.concatenate([logits(plant, frame[None]) for frame in frames])
    answers = np.tile(np.array([3.0 + sure, 0.5, 0.0]), (len(frames), 1))
    for spot in plant.spots:
        rows = 1 + ((0 if spot.fixed else top) + spot.offset + np.arange(spot.rows)) % (SIDE - 1)
        columns = ((0 if spot.fixed else left) + np.arange(spot.columns)) % SIDE
        older, newer = frames[:, :, rows[:, None], columns].swapaxes(0, 1)
        hit = spot.triggers[newer] & ((older == BACKGROUND) == plant.newest)
        if spot.pairs:
            hit = hit[:, :, 1:] & hit[:, :, :-1]
        answers[:, spot.action] += spot.push * hit.any(axis=(1, 2))
    return answers


def audit(plant, **more):
    policy = fewpix.load_policy(
        lambda frames: logits(plant, frames), outputs="logits", input_shape=(2, SIDE, SIDE), name="planted"
    )
    settings = {"pixels": plant.pixels, "defence": plant.defence, "region": REGION, "episodes": 2}
    return fewpix.Audit(policies=policy, environment=lambda: Game(plant), **settings | more)
