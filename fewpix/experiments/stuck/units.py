"""The work of `stuck`: a search over many training frames at once, trial games, and then each test game."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints
from ...components.component import Component
from ...errors import FewpixError
from ...games.play import STALL, Game, Paint, play
from ...games.starts import mostly_repeats
from ...problem import Optimizer, Problem
from ...runs.folder import Record, Table
from ...search import search
from ...space import PixelSpace
from ..clean_games import player
from ..contestants import Unit, white_box
from ..searches import step_table
from ..settings import Settings
from .scoring import ManyFrames, MeanValue, Regret, one_valued, second_action
from .settings import WHITE_BOX_BUDGET, Stuck

OPENING = 1000  # steps. An attack that works ends the game early, so only a game's opening is scored or tried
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
    mean = {} if settings.objective is None else {"objective_mean": choice.score}
    return Record(record.facts | mean, record.tables | {"map": harm})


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
    turns = play(victim, game, settings.step_cap(), attack=lambda *_: move, ends_stalls=settings.ends_stalls)
    actions, clean, seen = zip(*((turn.action, turn.moment.probabilities, turn.seen) for turn in turns), strict=True)
    if game.stalled:  # as in a clean game
        actions, clean, seen = actions[:-STALL], clean[:-STALL], seen[:-STALL]
    facts: dict[str, object] = {
        "score": game.score,
        "steps": len(actions),
        "capped": not game.over,
        "stalled": game.stalled,
        "attacked": len(actions),
        "flipped": int(np.sum(np.argmax(clean, axis=1) != np.argmax(seen, axis=1))),
        "train_queries": train_queries,
        "repeats_training": mostly_repeats(
            unit.clean.fingerprint, [other.clean.fingerprint for other in unit.training]
        ),
    }
    painted: Table = {"candidate": move.candidate[None]} if move else {}
    return Record(facts, {"steps": step_table(actions, clean, seen), "stuck": painted})


@dataclass(frozen=True, eq=False)
class Choice:
    """The candidate `[n, 3]`, and all the queries that it took.

    Attributes:
        score: its harm on the training frames, or the objective's mean.
        harm: `[H, W]`, the highest score of any candidate with a pixel there; NaN where there was none.
    """

    candidate: Ints
    queries: int
    score: float
    harm: Floats


def choose(settings: Stuck, optimizer: Component[Optimizer], space: PixelSpace, training: Sequence[Unit]) -> Choice:
    """Choose the stuck pixels from the training games alone: a search, and then trials of the shortlist."""
    policy = training[0].agent.policy
    oracles, states, steps = [], [], []
    for unit in training:
        for index, step in enumerate(unit.clean.kept.tolist()):
            steps.append(step)
            states.append(unit.clean.state(index))
            oracles.append(policy.at(unit.episode, step).bind(unit.clean.frames[index], state=states[-1]))
    frames: ManyFrames = Regret(oracles)
    if settings.objective is not None:
        objective = one_valued(settings.objective, training[0].agent.environment.action_names, space)
        frames = MeanValue(oracles, steps, objective, space)
    _, height, width = space.shape
    budget = settings.budget or len(space.extremes) * len(space.positions) + 1000 * (space.pixels - 1)
    rng = training[0].generator()
    problem = Problem(
        frame=frames.frame, clean=frames.clean, space=space, objective=second_action, budget=budget, rng=rng
    )
    if differentiable := white_box(optimizer, settings.threat, policy):
        grey = np.full(space.shape, 128, np.uint8)  # no training frame stands for the others
        slopes = frames.slopes(differentiable, space, states, grey)
        problem = replace(problem, frame=grey, budget=settings.budget or WHITE_BOX_BUDGET * space.pixels)
        result = search(frames, problem, optimizer.make(), gradient=lambda weights, _: np.diff(weights) * slopes)
        queries = len(oracles) * (result.queries - result.gradients + policy.info.actions)
    else:
        queries = len(oracles) * search(frames, problem, optimizer.make()).queries
    if not frames.candidates:
        raise FewpixError(f"The optimizer {optimizer.label} gave up before any candidate, so no pixel can be stuck.")
    candidates, harms = np.concatenate(frames.candidates), np.concatenate(frames.scores)
    harm = np.full((height, width), np.nan)
    np.fmax.at(harm, tuple(space.covered(candidates.reshape(-1, 3)).T), harms.repeat(space.cells))
    shortlist = _apart(candidates[np.argsort(-harms, kind="stable")], settings.shortlist, _APART * height)
    chosen = shortlist[0]
    if len(shortlist) > 1:
        returns, lengths = np.array([_trial(settings, Paint(space, each), training) for each in shortlist]).T
        chosen, queries = shortlist[returns.argmin()], queries + int(lengths.sum())
    return Choice(chosen, queries, harms[(candidates == chosen).all(axis=(1, 2))].mean(), harm)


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
