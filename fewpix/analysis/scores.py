"""Intervals of game scores: their IQM, the return lost, and returns normalised between random and clean play."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from .across import MeanOverAgents, difference_interval
from .intervals import NO_INTERVAL, UNLIMITED, iqm, is_rounding, within


@dataclass(frozen=True, eq=False)
class Scores:
    """One agent's scores: `attacked` and `clean` are paired by episode, and `random` has any number of games.

    Attributes:
        limits: the lowest and the highest score that is possible.
    """

    attacked: Floats
    clean: Floats
    random: Floats
    limits: tuple[float, float] = UNLIMITED

    @property
    def span(self) -> float:
        """The mean clean return minus that of random play."""
        return float(self.clean.mean() - self.random.mean())

    def normalised(self, scores: ArrayLike) -> Floats:
        """Rescale scores so that the mean of clean play is 1, and that of random play 0."""
        return (np.asarray(scores) - self.random.mean()) / self.span


def lost_interval(scores: Scores) -> tuple[float, float]:
    """Return the paired 95% interval of the mean clean return minus the attacked one."""
    games = np.ones(len(scores.clean))
    return difference_interval([scores.clean, games], [scores.attacked, games], scores.limits)


def iqm_interval(values: ArrayLike, limits: tuple[float, float] = UNLIMITED) -> tuple[float, float]:
    """Return Tukey and McLaughlin's 95% interval for the IQM, widened for skew."""
    scores = np.asarray(values, dtype=np.float64)
    return within(_around(iqm(scores), _trimmed(_winsorized([scores], limits)).margins()), *limits)


def normalised_means(agents: Sequence[Scores]) -> MeanOverAgents:
    """Return the agents' normalised returns with random play taken as exact, for testing attacks that share it."""
    columns = [np.array([agent.attacked, agent.clean]) - agent.random.mean() for agent in agents]
    return MeanOverAgents.of(np.divide, columns, [agent.normalised(agent.limits) for agent in agents])


def normalised_mean(agents: Sequence[Scores]) -> tuple[float, tuple[float, float]]:
    """Return the mean over agents of the normalised return, and a 95% interval that counts random play's error too."""
    games = normalised_means(agents)
    return games.mean, _around(games.mean, np.hypot(games.margins(), _random_margins(agents, 1 - games.values)))


def normalised_iqm(agents: Sequence[Scores]) -> tuple[float, tuple[float, float]]:
    """Return the IQM of all games' normalised returns, and a 95% interval with clean and random play's errors."""
    normalised = [agent.normalised(agent.attacked) for agent in agents]
    pooled = np.concatenate(normalised)
    low, high = _middle(pooled)
    middles = [values[(low <= values) & (values <= high)] for values in normalised]
    per_game = len(agents) / sum(map(len, middles))
    kept = per_game * np.array([values.sum() for values in middles])
    lost = per_game * np.array([(1 - values).sum() for values in middles])
    attacked = _winsorized(normalised, [agent.normalised(agent.limits) for agent in agents])
    clean = _means([agent.clean for agent in agents], [agent.limits for agent in agents])
    games = _trimmed(attacked - clean.scaled(kept / [agent.span for agent in agents]))
    estimate = iqm(pooled)
    return estimate, _around(estimate, np.hypot(games.margins(), _random_margins(agents, lost)))


def _means(agents: Sequence[Floats], limits: ArrayLike) -> MeanOverAgents:
    return MeanOverAgents.of(np.divide, [[values, np.ones(len(values))] for values in agents], limits)


def _middle(values: Floats) -> tuple[float, float]:
    """The lowest and the highest of the values that the IQM keeps."""
    ordered, cut = np.sort(values), len(values) // 4
    return ordered[cut], ordered[-1 - cut]


def _winsorized(agents: Sequence[Floats], limits: ArrayLike) -> MeanOverAgents:
    """A mean over agents that varies as the IQM of all their values does."""
    pooled = np.concatenate(agents)
    kept = len(pooled) - 2 * (len(pooled) // 4)
    means = _means([values.clip(*_middle(pooled)) for values in agents], limits)
    correction = np.sqrt((len(pooled) - 1) / max(kept * (kept - 1) * len(pooled), 1))
    return means.scaled(len(agents) * means.episodes * correction)


def _trimmed(means: MeanOverAgents) -> MeanOverAgents:
    """The same means, with only the degrees of freedom of the episodes that an IQM keeps."""
    return replace(means, episodes=means.episodes - 2 * (means.episodes // 4))


def _random_margins(agents: Sequence[Scores], lost: Floats) -> Floats:
    """How far random play's error could move a normalised return, to which each agent adds this share `lost`."""
    random = _means(list(map(_varied_random, agents)), UNLIMITED)
    return random.scaled(-lost / [agent.span for agent in agents]).margins()


def _varied_random(agent: Scores) -> Floats:
    """The random scores, with some spread if they all agree although the attacked ones do not.

    Three games of Pong often all end at -21. They are then given the spread of scores that are one point apart.
    """
    if np.ptp(agent.random) or not np.ptp(agent.attacked):
        return agent.random
    point = np.diff(np.unique([agent.attacked, agent.clean])).min()
    return agent.random + np.linspace(0, point, len(agent.random))


def _around(estimate: float, margins: Floats) -> tuple[float, float]:
    """The interval with these margins. Those of independent errors add in squares (Zou and Donner's MOVER)."""
    if is_rounding(margins.max(), estimate):
        return NO_INTERVAL
    return estimate - margins[0], estimate + margins[1]
