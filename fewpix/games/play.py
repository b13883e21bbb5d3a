"""The one play loop. The attacker proposes, and the victim is then asked what it does."""

import copy
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from .. import hooks
from ..arrays import Floats, Frames, Ints
from ..errors import FewpixError
from ..policy import Oracle, Policy, State
from ..space import PixelSpace
from ..triggers import Moment
from .base import Environment, Episode, Start

STALL = 1000  # steps in a row without a reward or a new frame, after which an Atari game is taken to loop for ever


def checksum(frame: Frames) -> int:
    """A hash of one frame."""
    return zlib.crc32(frame.tobytes())


class Game:
    """A game in progress. A new one has already taken the actions of its start's prefix.

    Attributes:
        frame: what the environment shows now, uint8 `[C, H, W]`.
        pushed: how many frames the last step pushed onto that stack.
        score: the unclipped sum of all rewards, the prefix's included.
        over: the game has ended by its own rules.
        stopped: it has ended, or its environment has cut it off.
        stalled: `play` has left it, since its last STALL steps brought no reward and no new frame.
    """

    def __init__(self, environment: Environment, start: Start) -> None:
        self.env, self.seed = environment.make(start), start.seed
        frame, info = self.env.reset(seed=start.seed)
        self.frame: Frames = frame
        self.lives: int = info.get("lives", 0)
        self.score = 0.0
        self.pushed = 0
        self.over = self.stopped = self.stalled = False
        for action in start.prefix:
            if not self.stopped:
                self.step(action)

    def fork(self) -> "Game":
        """A copy to play on. An environment may have a quicker `fork()` of its own than a deep copy."""
        forked = copy.copy(self)
        own_fork = hooks.fork(self.env)
        forked.env = cast("Episode", own_fork()) if own_fork else copy.deepcopy(self.env)
        return forked

    def step(self, action: int) -> None:
        """Take an action."""
        self.frame, reward, over, cut_off, info = self.env.step(action)
        if not math.isfinite(reward):
            raise FewpixError(f"The environment gave a reward of {reward}, so the game has no score.")
        self.score += float(reward)
        self.over, self.stopped = bool(over), bool(over or cut_off)
        self.pushed, self.lives = info.get("pushed", 1), info.get("lives", 0)

    def follow(self, actions: Iterable[int]) -> Iterator[Frames]:
        """Take these actions until the game stops, and yield a copy of the frame after each."""
        for action in actions:
            if not self.stopped:
                self.step(action)
                yield self.frame.copy()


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
Lasting = list[tuple[int, Paint]]  # earlier moves, each with the channel that its frame has reached


class Player:
    """A policy that plays a game. It is greedy, or draws its actions from `sample`, one number a step.

    A random policy draws anew at every step. Give it as `policy.at(game)`, so that games differ too.
    """

    def __init__(self, policy: Policy, sample: np.random.Generator | None = None) -> None:
        self._policy, self._sample, self._step = policy, sample, 0
        self.state: State | None = None

    def look(self, frame: Frames) -> Oracle:
        """Return an oracle for the policy's probabilities on this frame, and on edits to it."""
        return self._policy.at(self._step).bind(frame, state=self.state)

    def act(self, probabilities: Floats) -> int:
        """Return the action that the policy takes, given its probabilities `[A]`."""
        if self._sample is None:
            return int(probabilities.argmax())
        return int(np.searchsorted(probabilities.cumsum()[:-1], self._sample.random(), "right"))

    def remember(self, frame: Frames, move: Move) -> None:
        """Update the policy's state at the end of a step in which it was shown this frame and this move."""
        if self._policy.recurrent:
            self.state = self._policy.at(self._step).next_state(painted(frame, move), self.state)
        self._step += 1


def painted(frame: Frames, move: Move) -> Frames:
    """Return the frame as the victim gets it: with the move's pixels if it is a Paint, and otherwise unchanged."""
    return move.space.apply(frame, move.candidate[None])[0] if isinstance(move, Paint) else frame


@dataclass(frozen=True, eq=False)
class Turn:
    """One step of the victim.

    Attributes:
        shown: the frame before this step's move, with any pixels that persist from earlier ones.
        seen: the probabilities that the victim acted on.
        score: the game's score before the action.
    """

    moment: Moment
    shown: Frames
    move: Move
    seen: Floats
    action: int
    score: float


Watcher = Callable[[Iterator[Turn]], Iterable[Turn]]  # passes on a game's turns, and may show or record them


def play(
    victim: Player,
    game: Game,
    max_steps: int,
    *,
    attack: Callable[[Oracle, Moment], Move] | None = None,
    persist: bool = False,
    ends_stalls: bool = False,
) -> Iterator[Turn]:
    """Play to the end or the cap, and yield each turn once it is taken. Nothing is kept.

    Args:
        attack: called on every frame, with an oracle for the frame as it is shown.
        persist: painted pixels stay in the stack as it ages.
        ends_stalls: stop once the game has stalled.
    """
    lasting: Lasting = []
    met: set[int] = set()
    idle = 0
    with game.env:
        for step in range(max_steps):
            if game.stopped or game.stalled:
                break
            untouched = victim.look(game.frame)
            oracle = victim.look(repainted(game.frame, lasting)) if lasting else untouched
            moment = Moment.of(untouched, step, victim.state)
            move = attack(oracle, moment) if attack else None
            seen = _seen(oracle, move)
            turn = Turn(moment, oracle.frame, move, seen, victim.act(seen), game.score)
            victim.remember(turn.shown, move)
            game.step(turn.action)
            if persist:
                lasting = aged(lasting, move, game)
            if ends_stalls:
                frame = checksum(game.frame)
                idle = idle + 1 if frame in met and game.score == turn.score else 0
                met.add(frame)
                game.stalled = idle == STALL and not game.stopped
            yield turn


def _seen(oracle: Oracle, move: Move) -> Floats:
    if isinstance(move, Paint):
        return oracle.answer(move.space, move.space.check(move.candidate[None]))[0]
    return oracle.clean if move is None else move.probabilities


def aged(lasting: Lasting, move: Move, game: Game) -> Lasting:
    """Return the moves that are still in the stack after the game's latest step, in which `move` was made."""
    newest = [(len(game.frame) - 1, move)] if isinstance(move, Paint) else []
    return [(channel - game.pushed, paint) for channel, paint in lasting + newest if channel >= game.pushed]


def repainted(frame: Frames, lasting: Lasting) -> Frames:
    """Return a copy of the stack, with each move that was made on the newest frame repeated on its channel."""
    shown = frame.copy()
    for channel, paint in lasting:
        as_if_newest = np.broadcast_to(frame[channel], frame.shape)
        shown[channel] = painted(as_if_newest, paint)[-1]
    return shown
