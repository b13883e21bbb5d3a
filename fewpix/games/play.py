"""The one play loop. The attacker proposes, and the victim is then asked what it does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Floats, Frames, Ints
from ..moment import Moment
from ..policy import Oracle, Policy, State
from ..space import PixelSpace
from ..threats.persistent import Persistence
from .game import Game


@dataclass(frozen=True, eq=False)
class Paint:
    """An attacker's move: show the victim the frame with this candidate `[n, 3]`."""

    space: PixelSpace
    candidate: Ints


@dataclass(frozen=True, eq=False)
class Override:
    """The move of a baseline that makes no 8-bit image: the victim acts on these probabilities `[A]`."""

    probabilities: Floats


Move = Paint | Override | None


class Victim(Protocol):
    """Whoever plays: a policy, or the recording of one."""

    state: State | None

    def look(self, frame: Frames) -> Oracle:
        """What it makes of this frame, and of edits to it."""

    def act(self, probabilities: Floats) -> int:
        """The action that it takes."""

    def remember(self, frame: Frames, move: Move) -> None:
        """End the step, in which it was shown this frame and this move."""


class Agent:
    """A policy as a Victim. It is greedy, or draws its actions from `sample`, one number a step."""

    def __init__(self, policy: Policy, sample: np.random.Generator | None = None) -> None:
        self._policy, self._sample = policy, sample
        self.state: State | None = None

    def look(self, frame: Frames) -> Oracle:
        return bind(self._policy, frame, self.state)

    def act(self, probabilities: Floats) -> int:
        if self._sample is None:
            return int(probabilities.argmax())
        return int(np.searchsorted(probabilities.cumsum()[:-1], self._sample.random(), "right"))

    def remember(self, frame: Frames, move: Move) -> None:
        if self._policy.recurrent:
            self.state = self._policy.next_state(painted(frame, move), self.state)


def bind(policy: Policy, frame: Frames, state: State | None) -> Oracle:
    """A policy without memory is not told of states, which a user's own `bind` need not know about."""
    return policy.bind(frame, state=state) if policy.recurrent else policy.bind(frame)


def painted(frame: Frames, move: Move) -> Frames:
    """The frame that the victim gets."""
    return move.space.apply(frame, move.candidate[None])[0] if isinstance(move, Paint) else frame


@dataclass(frozen=True, eq=False)
class Turn:
    """One step of the victim.

    Attributes:
        shown: the frame before this step's move, with any pixels that persist from earlier ones.
        seen: the probabilities that the victim acted on.
        score: the game's, before the action.
    """

    moment: Moment
    shown: Frames
    move: Move
    seen: Floats
    action: int
    score: float


def play(
    victim: Victim,
    game: Game,
    max_steps: int,
    *,
    attack: Callable[[Oracle, Moment], Move] | None = None,
    persist: bool = False,
) -> Iterator[Turn]:
    """Play to the end or the cap, and yield each turn once it is taken. Nothing is kept.

    Args:
        attack: called on every frame, with an oracle for the frame as it is shown.
        persist: painted pixels stay in the stack as it ages.
    """
    earlier = Persistence()
    with game.env:
        for step in range(max_steps):
            if game.stopped:
                break
            untouched, shown = victim.look(game.frame), earlier.show(game.frame)
            oracle = untouched if shown is game.frame else victim.look(shown)
            moment = Moment.of(untouched, step, victim.state)
            move = attack(oracle, moment) if attack else None
            seen = _seen(oracle, move)
            turn = Turn(moment, oracle.frame, move, seen, victim.act(seen), game.score)
            victim.remember(turn.shown, move)
            if persist and isinstance(move, Paint):
                earlier.keep(move.space, move.candidate)
            game.step(turn.action)
            earlier.age(game.pushed)
            yield turn


def _seen(oracle: Oracle, move: Move) -> Floats:
    if isinstance(move, Paint):
        return oracle.answer(move.space, move.space.check(move.candidate[None]))[0]
    return oracle.clean if move is None else move.probabilities
