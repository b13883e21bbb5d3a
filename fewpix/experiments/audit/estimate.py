"""How long an audit will take, judged from the time of a few steps and queries."""

import numpy as np
from tqdm import tqdm

from ...compiling import clock
from ...games.base import Start
from ...games.play import Game, Player, play
from ...space import PixelSpace
from ..agents import Agent
from .protocol import EFFORTS, SIMULATOR, TRAINING_GAMES
from .settings import Audit

_STEPS, _QUERIES = 20, 200
_GAMES = 3  # the steps of a fragile agent's episode, in games: unattacked, random and ruined
_SCANS = 3  # for each least amplitude
_BRANCHES = 50  # the steps that a planner simulates for each real one
_SEARCH = 2e-3  # seconds of an optimizer's own work on a frame


def estimate(settings: Audit, agents: list[Agent]) -> str:
    """A sentence on the processor time that these agents take. Each of them is already behind its defence."""
    least, most = np.sum([_seconds(settings, agent) for agent in agents], axis=0)
    return (
        f"Estimated processor time, which the workers share: {tqdm.format_interval(least)} if one pixel ruins every "
        f"game, and up to {tqdm.format_interval(most)} if no attack does."
    )


def _seconds(settings: Audit, agent: Agent) -> tuple[float, float]:
    """The time of an agent that the first attack ruins, and that of one that meets all of them."""
    effort, space = EFFORTS[settings.effort], PixelSpace.under(settings.threat, agent.policy.info, 1)
    step, query = _costs(agent, space)
    steps, pixels = settings.step_cap(), len(space.positions) * len(space.extremes)
    scans = effort.scanned_frames + _SCANS * effort.confident_frames
    least = (settings.episodes * _GAMES + TRAINING_GAMES) * steps * step + settings.episodes * scans * pixels * query
    frame = 0.0
    for recipe, size, _ in effort.schedule(settings.pixels, ""):
        budget = recipe.options.get("budget", 0)
        searching = _SEARCH + size * query * (budget if isinstance(budget, int) else pixels)
        frame += (step + searching) if recipe.access != SIMULATOR else _BRANCHES * step + searching
    return least, least + settings.episodes * steps * frame


def _costs(agent: Agent, space: PixelSpace) -> tuple[float, float]:
    """The seconds of a step and of a query. The first of each may compile, so it is not timed."""
    times, candidates = [], space.sample(np.random.default_rng(0), _QUERIES, extreme=True)
    for turn in play(Player(agent.policy), Game(agent.environment, Start()), _STEPS):
        times.append(clock())
        frame = turn.shown
    oracle = agent.policy.bind(frame)
    oracle.answer(space, candidates[:2])
    began = clock()
    oracle.answer(space, candidates)
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0, (clock() - began) / _QUERIES
