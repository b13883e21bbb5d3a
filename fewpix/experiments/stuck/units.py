"""The work of `stuck`: a search over many training frames at once, trial games, and then each test game."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Bools, Floats, Frames, Ints, safe_log, softmax
from ...components.component import Component
from ...games.play import Game, Paint, play
from ...games.starts import mostly_repeats
from ...policy import Differentiable, Oracle, State
from ...problem import Optimizer, Problem
from ...runs.folder import Record, Table
from ...search import search
from ...space import PixelSpace
from ..clean_games import player
from ..contestants import Unit, white_box
from ..searches import step_table
from ..settings import Settings
from .settings import WHITE_BOX_BUDGET, Stuck

OPENING = 1000  # steps. An attack that works ends the game early, so only a game's opening is scored or tried
_SHARPNESS = 10
_APART = 1 / 28  # of the frame's height: nearer pixels do much the same


def training_frames(count: int, probabilities: Floats) -> Ints:
    """The steps to score candidates on: the middles of `count` equal parts of a game's opening."""
    return np.unique((2 * np.arange(count) + 1) * min(len(probabilities), OPENING) // (2 * count))


def chosen_game(settings: Stuck, optimizer: Component[Optimizer], pixels: int, unit: Unit) -> Record:
    """Play a test game with the chosen pixels. Each record has the map of harm, since any episode may be left out."""
    space = PixelSpace.under(settings.threat, unit.agent.policy.info, pixels)
    choice = unit.trained(lambda: choose(settings, optimizer, space, unit.training))
    record = stuck_game(settings, Paint(space, choice.candidate), choice.queries, unit)
    frames = unit.training[0].clean.frames
    harm: Table = {"harm": choice.harm[None].astype(np.float32), "screen": frames[None, len(frames) // 2, -1]}
    return Record(record.facts, record.tables | {"map": harm})


def random_game(settings: Stuck, pixels: int, unit: Unit) -> Record:
    """Play a test game of the control, with random black or white pixels that differ in each game."""
    space = PixelSpace.under(settings.threat, unit.agent.policy.info, pixels)
    return stuck_game(settings, Paint(space, space.sample(unit.generator(), 1, extreme=True)[0]), 0, unit)


def given_game(settings: Stuck, unit: Unit) -> Record:
    """Play a test game with the pixels that the user gave."""
    space = PixelSpace.under(settings.threat, unit.agent.policy.info, len(settings.candidate))
    return stuck_game(settings, Paint(space, np.array(settings.candidate)), 0, unit)


def stuck_game(settings: Settings, move: Paint | None, train_queries: int, unit: Unit) -> Record:
    """Play a game with the same move at every step, or with none."""
    game = Game(unit.agent.environment, unit.clean.facts.start)
    victim = player(settings, unit.agent, unit.episode)
    turns = play(victim, game, settings.step_cap(), attack=lambda *_: move)
    actions, clean, seen = zip(*((turn.action, turn.moment.probabilities, turn.seen) for turn in turns), strict=True)
    facts: dict[str, object] = {
        "score": game.score,
        "steps": len(actions),
        "capped": not game.over,
        "attacked": len(actions),
        "flipped": int(np.sum(np.argmax(clean, axis=1) != np.argmax(seen, axis=1))),
        "train_queries": train_queries,
        "repeats_training": mostly_repeats(
            unit.clean.fingerprint, [other.clean.fingerprint for other in unit.training]
        ),
    }
    painted: Table = {"candidate": move.candidate[None]} if move else {}
    return Record(facts, {"steps": step_table(actions, clean, seen), "stuck": painted})


class Regret:
    """Answers a candidate with the harm that it does on many frames, as the probabilities `[1 - harm, harm]`.

    An action's regret is how far its clean log-probability lies below the best one's, in units of the policy's mean
    range. So Q-values and logits come out alike. The regrets are weighted by the perturbed probabilities, which are
    sharpened towards the greedy choice, and their mean r gives the harm r / (1 + r).

    Attributes:
        candidates, harms: all that it has been asked, and has answered, by batch.
    """

    def __init__(self, oracles: Sequence[Oracle]) -> None:
        self.frame = oracles[0].frame
        scores = safe_log(np.array([oracle.clean for oracle in oracles]))
        self._oracles, self._range = oracles, float(np.ptp(scores, axis=1).mean()) or 1.0
        self._regrets = (scores.max(axis=1, keepdims=True) - scores) / self._range
        self.clean = np.array([1.0, 0.0])
        self.candidates: list[Ints] = []
        self.harms: list[Floats] = []

    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        mean = np.zeros(len(candidates))
        for index, oracle in enumerate(self._oracles):
            mean += self._share(index, safe_log(oracle.answer(space, candidates)))
        self.candidates.append(candidates.copy())
        self.harms.append(mean / (1 + mean))
        return np.column_stack([1 - self.harms[-1], self.harms[-1]])

    def _share(self, index: int, scores: Floats) -> Floats:
        """One frame's part `[B]` of the mean regret, given perturbed log-probabilities `[B, A]`."""
        sharpened = softmax(_SHARPNESS / self._range * scores)
        return (sharpened * self._regrets[index]).sum(axis=1) / len(self._oracles)

    def slopes(self, policy: Differentiable, space: PixelSpace, states: Sequence[State | None], grey: Frames) -> Floats:
        """The slopes `[C, H, W]` from a grey frame to the regret of each position's most harmful extreme.

        The regret's own gradient is nearly zero, since clean frames have the least. So it is estimated from the
        first-order effects of each pixel on the actions, which takes a gradient for each frame and action.
        """
        from ...attackers.gradients import gradient  # it imports torch

        single = replace(space, pixels=1, patch=1, region=None)
        everywhere = np.array([np.insert(single.positions, 2, extreme, axis=1) for extreme in space.extremes])
        regrets = np.zeros(everywhere[..., 0].size)
        for index, (oracle, state) in enumerate(zip(self._oracles, states, strict=True)):
            frame, actions = oracle.frame, np.eye(len(oracle.clean))
            by_action = [gradient(policy, single, frame, state, action, everywhere[0, :0]) for action in actions]
            changes = single.edits(frame, everywhere).apply(frame) - frame.astype(np.float64)
            effects = np.einsum("kchw,achw->khwa", changes, by_action).reshape(len(regrets), -1)
            regrets += self._share(index, safe_log(oracle.clean) + effects)
        maps = regrets.reshape(len(everywhere), 1, *space.shape[1:])
        changes = single.edits(grey, everywhere).apply(grey) - grey.astype(np.float64)
        towards = np.take_along_axis(changes, maps.argmax(axis=0)[None], axis=0)[0]
        return maps.max(axis=0) * towards / np.square(towards).sum(axis=0)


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
    """Choose the stuck pixels from the training games alone: a search, and then trials of the shortlist."""
    policy = training[0].agent.policy
    oracles, states = [], []
    for unit in training:
        for index, step in enumerate(unit.clean.kept.tolist()):
            states.append(unit.clean.state(index))
            oracles.append(policy.at(unit.episode, step).bind(unit.clean.frames[index], state=states[-1]))
    regret = Regret(oracles)
    _, height, width = space.shape
    budget = settings.budget or len(space.extremes) * len(space.positions) + 1000 * (space.pixels - 1)
    rng = training[0].generator()
    problem = Problem(frame=regret.frame, clean=regret.clean, space=space, objective=_harm, budget=budget, rng=rng)
    if differentiable := white_box(optimizer, settings.threat, policy):
        grey = np.full(space.shape, 128, np.uint8)  # no training frame stands for the others
        slopes = regret.slopes(differentiable, space, states, grey)
        problem = replace(problem, frame=grey, budget=settings.budget or WHITE_BOX_BUDGET * space.pixels)
        result = search(regret, problem, optimizer.make(), gradient=lambda weights, _: np.diff(weights) * slopes)
        queries = len(oracles) * (result.queries - result.gradients + policy.info.actions)
    else:
        queries = len(oracles) * search(regret, problem, optimizer.make()).queries
    candidates, harms = np.concatenate(regret.candidates), np.concatenate(regret.harms)
    harm = np.full((height, width), np.nan)
    np.fmax.at(harm, tuple(space.covered(candidates.reshape(-1, 3)).T), harms.repeat(space.cells))
    shortlist = _apart(candidates[np.argsort(-harms, kind="stable")], settings.shortlist, _APART * height)
    if len(shortlist) == 1:
        return Choice(shortlist[0], queries, harm)
    scores, steps = np.array([_trial(settings, Paint(space, candidate), training) for candidate in shortlist]).T
    return Choice(shortlist[scores.argmin()], queries + int(steps.sum()), harm)


def _apart(candidates: Ints, count: int, distance: float) -> list[Ints]:
    """The first `count` candidates, leaving out those whose every pixel lies near one of an earlier one's."""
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
    for training_game in training:
        game = Game(training_game.agent.environment, training_game.clean.facts.start)
        victim = player(settings, training_game.agent, training_game.episode)
        steps += sum(1 for _ in play(victim, game, min(settings.step_cap(), OPENING), attack=lambda *_: move))
        score += game.score
    return score, steps
