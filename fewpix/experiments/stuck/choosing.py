"""Chooses the stuck pixels: a search over many frames at once, and then trial games for the best candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints, safe_log, softmax
from ...components.component import Component
from ...games.game import Game
from ...games.play import Paint, bind, play
from ...policy import Oracle
from ...problem import Optimizer, Problem
from ...search import search
from ...space import PixelSpace
from ..clean import agent
from ..work import Unit
from .settings import Stuck

OPENING = 1000  # steps. An attack that works ends the game early, so only a game's opening is scored or tried
_SHARPNESS = 10
_APART = 1 / 28  # of the frame's height: nearer pixels do much the same


class Regret(Oracle):
    """Answers a candidate with the harm that it does on many frames, as the probabilities `[1 - harm, harm]`.

    An action's regret is how far its clean log-probability lies below the best one's, in units of the policy's mean
    range. So Q-values and logits come out alike. The regrets are weighted by the perturbed probabilities, which are
    sharpened towards the greedy choice, and their mean r gives the harm r / (1 + r).

    Attributes:
        candidates, harms: all that it has been asked, and has answered, by batch.
    """

    def __init__(self, oracles: Sequence[Oracle]) -> None:
        super().__init__(oracles[0].frame, None)
        scores = safe_log(np.array([oracle.clean for oracle in oracles]))
        self._oracles, self._range = oracles, float(np.ptp(scores, axis=1).mean()) or 1.0
        self._regrets = (scores.max(axis=1, keepdims=True) - scores) / self._range
        self._clean = np.array([1.0, 0.0])
        self.candidates: list[Ints] = []
        self.harms: list[Floats] = []

    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        mean = np.zeros(len(candidates))
        for oracle, regrets in zip(self._oracles, self._regrets, strict=True):
            sharpened = softmax(_SHARPNESS / self._range * safe_log(oracle.answer(space, candidates)))
            mean += (sharpened * regrets).sum(axis=1) / len(self._oracles)
        self.candidates.append(candidates.copy())
        self.harms.append(mean / (1 + mean))
        return np.column_stack([1 - self.harms[-1], self.harms[-1]])


def _harm(clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
    return perturbed[:, 1], np.zeros(len(perturbed), bool)


@dataclass(frozen=True, eq=False)
class Choice:
    """The candidate `[n, 3]`, and all the queries that it took.

    Attributes:
        harm: `[H, W]`, the highest of any scored candidate with a pixel there; NaN where there was none.
    """

    candidate: Ints
    queries: int
    harm: Floats


def choose(settings: Stuck, optimizer: Component[Optimizer], space: PixelSpace, training: Sequence[Unit]) -> Choice:
    """From the training games alone."""
    policy = training[0].subject.policy
    oracles = [
        bind(policy, frame, lesson.clean.state(place))
        for lesson in training
        for place, frame in enumerate(lesson.clean.frames)
    ]
    regret, (_, height, width) = Regret(oracles), space.shape
    budget = settings.budget or 2 * height * width + 1000 * (space.pixels - 1)
    rng = training[0].generator()
    problem = Problem(frame=regret.frame, clean=regret.clean, space=space, objective=_harm, budget=budget, rng=rng)
    queries = len(oracles) * search(regret, problem, optimizer.make()).queries
    candidates, harms = np.concatenate(regret.candidates), np.concatenate(regret.harms)
    harm = np.full((height, width), np.nan)
    np.fmax.at(harm, (candidates[..., 0], candidates[..., 1]), harms[:, None])
    shortlist = _apart(candidates[np.argsort(-harms, kind="stable")], settings.shortlist, _APART * height)
    if len(shortlist) == 1:
        return Choice(shortlist[0], queries, harm)
    scores, steps = np.array([_trial(settings, Paint(space, own), training) for own in shortlist]).T
    return Choice(shortlist[scores.argmin()], queries + int(steps.sum()), harm)


def _apart(candidates: Ints, count: int, distance: float) -> list[Ints]:
    """The first few, leaving out those whose every pixel lies near one of an earlier one's."""
    chosen: list[Ints] = []
    while len(candidates) and len(chosen) < count:
        chosen.append(candidates[0])
        near = np.zeros(candidates.shape[:2], bool)
        for position in chosen[-1][:, :2]:
            near |= (np.abs(candidates[..., :2] - position) <= distance).all(axis=2)
        candidates = candidates[~near.all(axis=1)]
    return chosen


def _trial(settings: Stuck, move: Paint, training: Sequence[Unit]) -> tuple[float, int]:
    """The score and the steps over the openings of all training games."""
    score, steps = 0.0, 0
    for lesson in training:
        game = Game(lesson.subject.environment, lesson.clean.facts.start)
        victim = agent(settings, lesson.subject, lesson.episode)
        steps += sum(1 for _ in play(victim, game, min(settings.step_cap(), OPENING), attack=lambda *_: move))
        score += game.score
    return score, steps
