"""The planner: a search of the attacker's game tree, whose branches are the actions that pixels can cause.

It knows nothing of the game but its score and lives. Branches merge only if the emulator's whole state, the frame stack
and the agent's memory all agree. A beam is ranked by lives, then score, and then at random with a bias towards recent
actions that the policy rates badly, so its attacked frames are seldom the fewest.

With chance, it plans with a quarter of the width, and again halfway through the horizon, or after four steps if the
game has left the plan. Its forks are reseeded, so it does not know the real game's random numbers.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, safe_log
from ..errors import FewpixError, check_number
from ..games.play import checksum
from ..triggers import Fork, Moment, Reachable

_FADING = 0.9  # of a branch's regret, in each step
_PATIENCE = 4  # steps for which a new plan is followed even if chance brings other frames
_FIRST_SEARCHES = 16  # states that are all searched, since there are no earlier winners to try yet


@dataclass(frozen=True)
class Proof:
    """What a search of a game's tree has shown.

    Attributes:
        complete_steps: the steps from the start in which it left out no candidate and no branch.
        lowest: if those are all of the game's steps, the score below which no attack can take it.
    """

    complete_steps: int
    lowest: float | None


class _Choice(NamedTuple):
    """One step of a branch: the checksum of the frame, the attack on it if any, and the step before."""

    frame: int
    attack: dict[int, Ints | None]
    earlier: "_Choice | None"


@dataclass(frozen=True, eq=False)
class _Branch:
    """A game that the attacker could play.

    Attributes:
        regret: how much worse than its own the policy rates the recent actions.
        doubtful: it takes an action that only a near tie allows, so it counts for a proof but cannot be played.
    """

    game: Fork
    last: _Choice | None = None
    attacks: int = 0
    regret: float = 0.0
    doubtful: bool = False

    @property
    def cost(self) -> tuple[float, int]:
        return self.game.score, self.attacks


@dataclass
class Plan:
    """Search the game for the attacks that leave the lowest return, and of those the fewest.

    Attributes:
        states: it follows every branch until it has seen this many states beyond one for each step.
        width: the branches that it keeps from then on, or as soon as a set of actions is not exact.
        every: where a set is not exact, the optimizer searches on the real frame, and on one state in this many.
        horizon: the steps that it looks past the first one that involves chance.
    """

    states: int = 10_000
    width: int = 16
    every: int = 8
    horizon: int = 24

    names_actions = True
    needs_probabilities = True

    def __post_init__(self) -> None:
        check_number("states", self.states, 0, whole=True)
        check_number("width", self.width, 1, 10_000, whole=True)
        check_number("every", self.every, 1, whole=True)
        check_number("horizon", self.horizon, 2, 100_000, whole=True)
        self.proof: Proof | None = None
        self._choices: list[_Choice] = []  # the next one last
        self._seen = self._planned_at = 0

    def calibrate(self, clean: Floats, rng: np.random.Generator) -> None:
        self._rng = rng

    def __call__(self, probabilities: Floats, *, moment: Moment) -> dict[int, Ints | None]:
        """The planned action with its candidate, or nothing. It plans again once the game has left the plan."""
        has_left = bool(self._choices) and self._choices[-1].frame != checksum(moment.frame)
        if has_left and self.proof:
            self.proof = replace(self.proof, lowest=None)
        if not self._choices or (has_left and moment.step >= self._planned_at + _PATIENCE):
            proof = self._search(moment.fork(), surprised=self.proof is not None)
            self.proof, self._planned_at = replace(self.proof, lowest=None) if self.proof else proof, moment.step
        attack = self._choices.pop().attack
        return {} if probabilities.argmax() in attack else attack

    def _search(self, game: Fork, *, surprised: bool) -> Proof:
        """Make a plan from here on. If the game has `surprised` the planner before, it counts as one of chance."""
        game.forget_dice(self._rng)
        level, ended = [_Branch(game)], list[_Branch]()
        depth, deepest = 0, self.horizon if surprised else math.inf
        complete, complete_steps, spare, falls = not surprised, 0, self.states, False
        while level and depth < deepest:
            children = []
            for branch in level:
                score = branch.game.score
                made, exact = self._children(branch, with_ties=complete)
                children += made
                complete &= exact
                falls |= any(child.game.score < score for child in made)
            depth += 1
            if any(child.game.lucky for child in children):
                complete, deepest = False, min(deepest, depth + self.horizon)
            complete_steps += complete
            ended += [child for child in children if child.game.stopped or not child.game.steps_left]
            level = [child for child in children if not child.game.stopped and child.game.steps_left]
            if complete:
                level = _merged(level)
                spare -= max(len(level) - 1, 0)
                complete = spare >= 0
            if not complete:
                self._give_up_completeness(complete_steps)
                ended = sorted((branch for branch in ended if not branch.doubtful), key=lambda each: each.cost)[:1]
                hopeful = [each for each in level if falls or not ended or each.cost < ended[0].cost]
                level = self._beam(hopeful, self.width if math.isinf(deepest) else math.ceil(self.width / 4))
        playable = [branch for branch in ended + level if not branch.doubtful]
        self._follow(min(playable, key=_outlook if level else lambda branch: branch.cost), halfway=bool(level))
        return Proof(complete_steps, min(branch.game.score for branch in ended) if complete else None)

    def _give_up_completeness(self, steps: int) -> None:
        """Called before each step of the beam, with the number of steps that were searched completely."""

    def _children(self, branch: _Branch, *, with_ties: bool) -> tuple[list[_Branch], bool]:
        """A branch after each action that can be caused, and whether those are all."""
        game = branch.game
        self._seen += 1
        if branch.attacks < game.attacks_left:
            is_due = self._seen <= _FIRST_SEARCHES or self._seen % self.every == 0
            reachable = game.reachable(search=is_due or branch.last is None)
        else:
            reachable = Reachable({int(game.probabilities.argmax()): None}, exact=True)
        choices = [*reachable.actions.items(), *((action, None) for action in sorted(reachable.ties) if with_ties)]
        frame, scores, clean = checksum(game.frame), safe_log(game.probabilities), game.probabilities.argmax()
        children = []
        for number, (action, candidate) in enumerate(choices, 1):
            child = game if number == len(choices) else game.fork()
            child.step(action, candidate)
            regret = _FADING * branch.regret + scores.max() - scores[action]
            attack = {} if action == clean else {action: candidate}
            doubtful = branch.doubtful or action in reachable.ties
            choice = _Choice(frame, attack, branch.last)
            children.append(_Branch(child, choice, branch.attacks + len(attack), regret, doubtful))
        return children, reachable.exact

    def _beam(self, level: list[_Branch], width: int) -> list[_Branch]:
        """The most promising branches, first those that look different, and two that attack seldom."""
        level = [branch for branch in level if not branch.doubtful]
        promise = [(each.game.lives, each.game.score, -each.regret * self._rng.random()) for each in level]
        ranked = [level[i] for i in sorted(range(len(level)), key=promise.__getitem__)]
        kept = _unlike(ranked)
        if len(kept) < width:  # an action may have an effect that does not show yet
            distinct = set(_merged(ranked))
            ranked = [branch for branch in ranked if branch in distinct]
            kept = list(dict.fromkeys([*_unlike(ranked), *ranked]))
        thriftiest = [*sorted(level, key=_outlook)[:1], *sorted(level, key=lambda branch: branch.attacks)[:1]]
        return list(dict.fromkeys([*kept[:width], *thriftiest]))

    def _follow(self, branch: _Branch, *, halfway: bool) -> None:
        """Take a branch's choices as the plan. Of one that stops short of the game's end, only the first half."""
        self._choices, choice = [], branch.last
        while choice is not None:
            self._choices.append(choice)
            choice = choice.earlier
        if halfway:
            del self._choices[: len(self._choices) // 2]


class Incomplete(FewpixError):
    """An exhaustive search would have had to leave something out after this many `steps`."""

    def __init__(self, steps: int) -> None:
        super().__init__(f"The search of the game was complete for only {steps} steps.")
        self.steps = steps


class Exhaustive(Plan):
    """The planner for a proof: it raises `Incomplete` where `Plan` would go on with a beam."""

    def _give_up_completeness(self, steps: int) -> None:
        raise Incomplete(steps)


def _merged(level: list[_Branch]) -> list[_Branch]:
    """Of the branches that have reached one state, the cheapest. A doubtful one stays too if it scores less."""
    if len(level) < 2:
        return level
    kept: dict[tuple[object, bool], _Branch] = {}
    for branch in sorted(level, key=lambda branch: (branch.game.score, branch.doubtful, branch.attacks)):
        state = branch.game.identity(), branch.game.attacks_left - branch.attacks
        if (state, False) not in kept:
            kept.setdefault((state, branch.doubtful), branch)
    return list(kept.values())


def _unlike(level: list[_Branch]) -> list[_Branch]:
    """Of the branches whose two newest screens are the same, the first."""
    looks: dict[bytes, _Branch] = {}
    for branch in level:
        looks.setdefault(branch.game.frame[-2:].tobytes(), branch)
    return list(looks.values())


def _outlook(branch: _Branch) -> tuple[int, float, int]:
    """How a game that is still going on is rated: a lost life outweighs the points on the way."""
    return branch.game.lives, *branch.cost
