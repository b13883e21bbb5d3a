"""A prioritised replay memory that stores each frame once and gives n-step returns."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from fewpix.plugin import Floats, Frames, Ints

PRIORITY_POWER = 0.5
CORRECTION_POWER = 0.5
_ARRAYS = ("frames", "actions", "rewards", "ends", "taken", "priorities", "written")


@dataclass(frozen=True)
class Batch:
    """Steps to learn from. The target of each is `returns + discounts * value(later)`.

    Attributes:
        places: where they lie in the memory, for `Replay.prioritise`.
        frames, later: uint8 `[B, C, H, W]`, at the step and `horizon` steps on.
        weights: in 0..1, smaller for steps that are drawn more often.
    """

    places: Ints
    frames: torch.Tensor
    actions: torch.Tensor
    returns: torch.Tensor
    discounts: torch.Tensor
    later: torch.Tensor
    weights: torch.Tensor


class Replay:
    """A ring of slots for each game that is played at once.

    A slot holds a step and the newest frame of its stack; the older frames are in the slots before it. The first step
    of a life has no such past, so its older frames get slots of their own, in which no step was `taken`.
    """

    def __init__(self, games: int, size: int, shape: tuple[int, int, int], *, horizon: int, discount: float) -> None:
        self.depth, self.length, self.horizon, self.discount = shape[0], size // games, horizon, discount
        rings = (games, self.length)
        self.frames = np.zeros((*rings, *shape[1:]), np.uint8)
        self.actions = np.zeros(rings, np.int64)
        self.rewards = np.zeros(rings, np.float32)
        self.ends = np.ones(rings, np.bool_)
        self.taken = np.zeros(rings, np.bool_)
        self.priorities = np.zeros(rings)
        self.written = np.zeros(games, np.int64)

    def add(self, stacks: Frames, actions: Ints, rewards: Floats, ends: list[bool]) -> None:
        """Store one step of every game: its frames `[G, C, H, W]`, action and reward, and whether the return ended."""
        priority = self.priorities.max() or 1.0
        for game, stack in enumerate(stacks):
            if self.ends[game, (self.written[game] - 1) % self.length]:
                for frame in stack[:-1]:
                    self._push(game, frame, priority)
            slot = self._push(game, stack[-1], priority)
            self.actions[game, slot], self.rewards[game, slot] = actions[game], rewards[game]
            self.ends[game, slot], self.taken[game, slot] = ends[game], True

    def _push(self, game: int, frame: Frames, priority: float) -> int:
        slot = int(self.written[game]) % self.length
        self.written[game] += 1
        self.frames[game, slot], self.taken[game, slot] = frame, False
        self.priorities[game, (slot + np.arange(self.depth)) % self.length] = 0  # their stacks held the old frame
        if self.taken[game, slot - self.horizon]:  # that step's return is now complete
            self.priorities[game, slot - self.horizon] = priority
        return slot

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Sample a batch of steps in proportion to their priorities."""
        cumulative = self.priorities.cumsum()
        places = cumulative.searchsorted(rng.random(size) * cumulative[-1], side="right")
        games, slots = np.divmod(places, self.length)
        ahead = games[:, None], (slots[:, None] + np.arange(self.horizon)) % self.length
        discounts = np.ones((size, self.horizon + 1), np.float32)
        discounts[:, 1:] = np.cumprod(self.discount * ~self.ends[ahead], axis=1)
        weights = self.priorities[games, slots] ** -CORRECTION_POWER
        return Batch(
            places=places,
            frames=self._stacks(games, slots),
            actions=torch.from_numpy(self.actions[games, slots]),
            returns=torch.from_numpy((self.rewards[ahead] * discounts[:, :-1]).sum(axis=1)),
            discounts=torch.from_numpy(discounts[:, -1]),
            later=self._stacks(games, slots + self.horizon),
            weights=torch.from_numpy(weights / weights.max()).float(),
        )

    def _stacks(self, games: Ints, slots: Ints) -> torch.Tensor:
        """Gather frame stacks, channels-last for fast convolutions. OpenCV interleaves them faster than torch does."""
        height, width = self.frames.shape[2:]
        planes = [self.frames[games, (slots - age) % self.length] for age in reversed(range(self.depth))]
        merged = cv2.merge([plane.reshape(-1, width) for plane in planes])
        return torch.from_numpy(merged).reshape(-1, height, width, self.depth).permute(0, 3, 1, 2)

    def prioritise(self, places: Ints, errors: Floats) -> None:
        """Set the priorities of these steps from their latest TD errors."""
        self.priorities.flat[places] = (np.abs(errors) + 1e-4) ** PRIORITY_POWER

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Return the memory's arrays as tensors, without copying them."""
        return {name: torch.from_numpy(getattr(self, name)) for name in _ARRAYS}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        """Take over the contents of a memory of the same size."""
        for name in _ARRAYS:
            getattr(self, name)[:] = state[name].numpy()

    def end_games(self) -> None:
        """Mark the games in progress as abandoned. Their last steps have no return, and are never drawn."""
        for game, written in enumerate(self.written):
            self.taken[game, (written - 1 - np.arange(self.horizon)) % self.length] = False
            self.ends[game, (written - 1) % self.length] = True
