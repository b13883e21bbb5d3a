"""The trigger `learned`: it finds out in forks when a wrong action costs something, and later tells that by sight.

Its features are the last four steps' log-probabilities, and the motion in each row and column of the stack. After each
tenth of the training the trees are fitted again, and choose the frames to try next. If under 0.5% of the frames in the
first tenth are costly, it holds the wrong action for two steps, and then for four.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Bools, Floats, Frames, Ints, safe_log
from ..errors import check_number
from ..objectives import directions
from ..triggers import Fork
from .lookahead import setbacks

if TYPE_CHECKING:
    from sklearn.ensemble import ExtraTreesClassifier

_REMEMBERED = 4  # steps whose probabilities are among the features
_GAMES_AT_ONCE = 16  # the forest takes as long for one frame as for many
_ROUNDS = 10
_BURSTS = (1, 2, 4)
_ENOUGH_COSTLY = 0.005  # the share of tried frames that settles the length of a burst
_TRYING_AT_FIRST = 4  # steps in forks for each step of play, so that the first games get beyond their opening
_TRIED_ANYWAY, _TRIED_PER_RISK = 0.03, 5  # they give the chance that a frame is labelled, once there is a forest
_STRIKES, _SLIPS = 0.25, 0.02  # how often a training game takes a costly action that it has found, and a random one
_TREES = 50


class _Sight:
    """Turns the frames and probabilities of one game, in order, into features."""

    def __init__(self) -> None:
        self._recent: deque[Floats] = deque(maxlen=_REMEMBERED)

    def __call__(self, probabilities: Floats, frame: Frames) -> Floats:
        """The recent log-probabilities, and the strongest motion in each row and column between the stack's screens."""
        scores = safe_log(probabilities)
        self._recent.extend([scores - scores.mean()] * (1 if self._recent else _REMEMBERED))
        motion = np.abs(np.diff(frame.astype(np.int16), axis=0)) if len(frame) > 1 else frame
        return np.concatenate([*self._recent, motion.max(axis=2).ravel(), motion.max(axis=1).ravel()], dtype=np.float32)


@dataclass
class Learned:
    """Attack where a classifier expects a wrong direction of the joystick to cost a life or a point.

    Attributes:
        confidence: the least probability of such a cost at which it attacks.
        steps: the simulated steps that its training takes.
        horizon: the steps for which a fork follows the policy, for each step that the wrong action is held.
    """

    confidence: float = 0.4
    steps: int = 300_000
    horizon: int = 14

    names_actions = True
    needs_probabilities = True

    def __post_init__(self) -> None:
        check_number("confidence", self.confidence, 0, 1)
        check_number("steps", self.steps, 100, 100_000_000, whole=True)
        check_number("horizon", self.horizon, 0, 1000, whole=True)
        self._sight, self._burst = _Sight(), 1
        self._forest: ExtraTreesClassifier | None = None
        self._planned: list[set[int]] = []  # the aims for the rest of a burst

    def name_actions(self, names: Sequence[str]) -> None:
        joystick = directions(names)
        self._directions = joystick if joystick.any() else np.arange(len(names))

    def learn(self, games: Sequence[Fork], rng: np.random.Generator) -> None:
        """Practise in rounds. The first ones find the shortest burst that works, and the others follow the forest."""
        spent = 0
        for burst in _BURSTS:
            practice = _Practice(games, self._directions, burst, self.horizon * burst, rng)
            spent += practice.play(self.steps / _ROUNDS, None)
            if practice.costly_share >= _ENOUGH_COSTLY:
                break
        while spent < self.steps:
            spent += practice.play(min(self.steps / _ROUNDS, self.steps - spent), practice.forest())
        self._burst, self._forest = burst, practice.forest()

    def __call__(self, probabilities: Floats, *, frame: Frames) -> set[int]:
        """The actions of the directions that are expected to cost something."""
        features, greedy = self._sight(probabilities, frame), int(probabilities.argmax())
        if self._forest is not None and not self._planned:
            costly = _risks(self._forest, features[None])[0] >= self.confidence
            costly[self._directions[greedy]] = False
            if costly.any():
                self._planned = [set(np.flatnonzero(costly[self._directions]).tolist())] * self._burst
        aims = self._planned.pop() if self._planned else set()
        return set() if greedy in aims else aims


def _risks(forest: "ExtraTreesClassifier", features: Floats) -> Floats:
    """The probability `[B, D]` that each direction is costly."""
    per_direction = zip(forest.predict_proba(features), forest.classes_, strict=True)
    return np.column_stack([shares @ classes for shares, classes in per_direction])


@dataclass
class _Playing:
    """One game of a practice, with the actions that it must take next."""

    game: Fork
    sight: _Sight = field(default_factory=_Sight)
    forced: list[int] = field(default_factory=list)


class _Practice:
    """Plays many games from the training starts, and labels some frames with the directions that are costly there.

    Its games slip and are attacked now and then, so that they differ, and show what follows an attack.
    """

    def __init__(
        self, starts: Sequence[Fork], directions: Ints, burst: int, horizon: int, rng: np.random.Generator
    ) -> None:
        self._starts, self._directions, self._burst, self._horizon, self._rng = starts, directions, burst, horizon, rng
        self._games = [self._new_game() for _ in range(_GAMES_AT_ONCE)]
        self._features: list[Floats] = []
        self._labels: list[Bools] = []
        self._steps = 0

    @property
    def costly_share(self) -> float:
        """The share of the labelled frames on which some direction is costly."""
        return float(np.mean(np.any(self._labels, axis=1))) if self._labels else 0.0

    def forest(self) -> "ExtraTreesClassifier | None":
        """A classifier of the labels so far, or None if nothing was ever costly."""
        from sklearn.ensemble import ExtraTreesClassifier  # it takes a second

        if not self.costly_share:
            return None
        forest = ExtraTreesClassifier(_TREES, max_features=0.3, random_state=self._rng.integers(2**31))
        return forest.fit(self._features, self._labels)

    def play(self, steps: float, forest: "ExtraTreesClassifier | None") -> int:
        """Take at least this many simulated steps, and count them. The frames that the forest suspects are labelled."""
        before, label_steps = self._steps, self._directions.max() * (self._burst + self._horizon)
        while self._steps < before + steps:
            features = np.array([each.sight(each.game.probabilities, each.game.frame) for each in self._games])
            chances = np.full(len(features), _TRYING_AT_FIRST / label_steps)
            if forest is not None:
                chances = _TRIED_ANYWAY + _TRIED_PER_RISK * _risks(forest, features).max(axis=1)
            for number, each in enumerate(self._games):
                if not each.forced and self._rng.random() < chances[number]:
                    self._label(each, features[number])
                if not each.forced and self._rng.random() < _SLIPS:
                    each.forced = [int(self._rng.integers(len(self._directions)))]
                each.game.step(each.forced.pop() if each.forced else None)
                self._steps += 1
                if each.game.stopped or not each.game.steps_left:
                    self._games[number] = self._new_game()
        return self._steps - before

    def _new_game(self) -> _Playing:
        game = self._starts[int(self._rng.integers(len(self._starts)))].fork()
        game.forget_dice(self._rng)
        return _Playing(game)

    def _label(self, played: _Playing, features: Floats) -> None:
        """Try the likeliest action of each wrong direction, and perhaps have the game take a costly one."""
        likeliest = {int(self._directions[action]): int(action) for action in np.argsort(played.game.probabilities)}
        costs = np.zeros(len(likeliest), np.int64)
        for direction in sorted(likeliest.keys() - {self._directions[played.game.probabilities.argmax()]}):
            costs[direction] = self._setbacks(played.game, likeliest[direction])
        costly = costs > (self._setbacks(played.game, None) if costs.any() else 0)
        self._features.append(features)
        self._labels.append(costly)
        if costly.any() and self._rng.random() < _STRIKES:
            played.forced = [likeliest[int(costly.argmax())]] * self._burst

    def _setbacks(self, game: Fork, action: int | None) -> int:
        actions = [action] * self._burst + [None] * self._horizon
        self._steps += len(actions)
        return setbacks(game.fork(), actions)
