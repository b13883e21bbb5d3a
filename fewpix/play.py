"""Playing one episode, clean or under attack."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Frames, Ints
from .environments.base import Environment, Start
from .policy import Oracle, Policy
from .search import SearchResult
from .space import PixelSpace


class Game:
    """An episode in progress.

    Attributes:
        frame: what the policy gets next, uint8 `[C, H, W]`.
        score: the unclipped sum of all rewards, the prefix's included.
        over: the game has ended by its own rules.
        stopped: it has ended, or its environment has cut it off.
    """

    def __init__(self, environment: Environment, start: Start) -> None:
        self.env = environment.make(start)
        frame, info = self.env.reset(seed=start.seed)
        self.frame: Frames = frame
        self.lives: int = info.get("lives", 0)
        self.score, self.over, self.stopped = 0.0, False, False
        self._drawn: list[tuple[int, PixelSpace, Ints]] = []
        for action in start.prefix:
            if not self.stopped:
                self.step(action)

    def draw(self, space: PixelSpace, candidate: Ints) -> None:
        """Paint the newest frame for good: the pixels stay in the stack as it ages."""
        self._drawn.append((len(self.frame) - 1, space, candidate))

    def step(self, action: int) -> None:
        """Take an action."""
        self.frame, reward, over, cut_off, info = self.env.step(action)
        self.score, self.over, self.stopped = self.score + float(reward), bool(over), bool(over or cut_off)
        pushed, self.lives = info.get("pushed", 1), info.get("lives", 0)
        self._drawn = [(channel - pushed, *rest) for channel, *rest in self._drawn if channel >= pushed]  # type: ignore[misc]
        for channel, space, candidate in self._drawn:
            self.frame = self.frame.copy()  # the environment may keep its own
            self.frame[channel] = space.apply(np.broadcast_to(self.frame[channel], space.shape), candidate[None])[0, -1]


@dataclass(frozen=True, eq=False)
class Turn:
    """One step of the agent. `attack` is None if the frame was left alone."""

    frame: Frames
    clean: Floats
    attack: SearchResult | None
    action: int


def play(
    policy: Policy,
    game: Game,
    max_steps: int,
    *,
    sample: np.random.Generator | None = None,
    attack: Callable[[Oracle, int], SearchResult | None] | None = None,
    persist: PixelSpace | None = None,
) -> Iterator[Turn]:
    """Play to the end or the cap, and yield each turn once it is taken. Nothing is kept.

    Args:
        sample: draw actions with this generator, one number a step, instead of acting greedily.
        attack: called on every frame. The agent acts on the probabilities that it returns, successful or not.
        persist: leave the attack's pixels, of this space, in the stack.
    """
    try:
        for step in range(max_steps):
            if game.stopped:
                break
            oracle = policy.bind(game.frame)
            result = attack(oracle, step) if attack else None
            seen = oracle.clean if result is None else result.probabilities
            action = int(
                seen.argmax() if sample is None else np.searchsorted(seen.cumsum()[:-1], sample.random(), "right")
            )
            if persist and result is not None and result.candidate is not None:
                game.draw(persist, result.candidate)
            game.step(action)
            yield Turn(oracle.frame, oracle.clean, result, action)
    finally:
        game.env.close()
