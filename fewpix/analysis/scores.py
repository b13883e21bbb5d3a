"""Estimates from game scores: their IQM, the return gained, and the share kept between random and clean play.

A return lies in -21..21 for Pong. Other scores are not negative, unless the game is known or seen to lose points. The
interval of a return lost or kept ends where it would if every attacked game had the lowest or highest possible score,
and in an audit without chance the highest is the unattacked one. Random play is three games from each episode's own
start, after its prefix. An IQM has Tukey and McLaughlin's error, and across agents is that of all games pooled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from .intervals import LARGE_HIDDEN_SKEW, UNLIMITED, Bounds, Estimate, critical_t


@dataclass(frozen=True, eq=False)
class Scores:
    """One agent's scores, each `[episodes]`.

    Attributes:
        random: the mean of random play from each episode's start, or NaN where none was played.
        limits: the lowest and the highest score that is possible.
        ceiling: the most that each attacked game can score, where that is known to be below the limit.
    """

    attacked: Floats
    clean: Floats
    random: Floats
    limits: Bounds = UNLIMITED
    ceiling: Floats | None = None

    @property
    def random_mean(self) -> float:
        """The mean score of random play, or NaN if there was none."""
        played = self.random[~np.isnan(self.random)]
        return float(played.mean()) if len(played) else np.nan

    @property
    def span(self) -> float:
        """The mean clean return minus that of random play."""
        return float(self.clean.mean() - self.random_mean)

    def normalised(self, scores: ArrayLike) -> Floats:
        """Rescale scores so that the mean of clean play is 1, and that of random play 0."""
        return (np.asarray(scores) - self.random_mean) / self.span


def iqm(values: ArrayLike) -> float:
    """Return the interquartile mean, as rliable defines it."""
    ordered = np.sort(np.asarray(values, np.float64))
    quarter = len(ordered) // 4
    return float(ordered[quarter : len(ordered) - quarter].mean())


def iqm_interval(values: ArrayLike, limits: Bounds = UNLIMITED) -> Bounds:
    """Return Tukey and McLaughlin's 95% interval for the IQM."""
    estimate = _trimmed(_winsorized([np.asarray(values, np.float64)], limits))
    return replace(estimate, values=np.array([iqm(values)]), limits=limits).interval()


def gained(agents: Sequence[Scores]) -> Estimate:
    """Estimate the mean attacked return minus the clean one."""
    limits = [agent.limits for agent in agents]
    attacked = Estimate.of_means([agent.attacked for agent in agents], limits)
    return attacked - Estimate.of_means([agent.clean for agent in agents], limits)


def share_kept(agents: Sequence[Scores]) -> Estimate:
    """Estimate the mean over agents of the attacked return, normalised."""
    shares = [agent.normalised(agent.attacked) for agent in agents]
    attacked = Estimate.of_means(shares, [agent.normalised(agent.limits) for agent in agents])
    return _with_errors_of_the_scale(attacked, agents, attacked.values, 1 - attacked.values)


def iqm_kept(agents: Sequence[Scores]) -> Estimate:
    """Estimate the IQM of the normalised returns of all the agents' games."""
    shares = [agent.normalised(agent.attacked) for agent in agents]
    pooled = np.concatenate(shares)
    low, high = _middle(pooled)
    middles = [values[(low <= values) & (values <= high)] for values in shares]
    weight = len(agents) / sum(map(len, middles))
    kept = weight * np.array([values.sum() for values in middles])
    lost = weight * np.array([(1 - values).sum() for values in middles])
    attacked = _winsorized(shares, [agent.normalised(agent.limits) for agent in agents])
    attacked = replace(attacked, values=np.full(len(agents), iqm(pooled)))
    return _trimmed(_with_errors_of_the_scale(attacked, agents, kept, lost))


def possible_interval(estimator: Callable[[Sequence[Scores]], Estimate], agents: Sequence[Scores]) -> Bounds:
    """Return an estimator's 95% interval, cut to what it would be if all attacked games had ended at either limit."""
    bounds = list(estimator(agents).interval())
    floors = [np.full(len(agent.clean), agent.limits[0]) for agent in agents]
    ceilings = [np.full(len(each.clean), each.limits[1]) if each.ceiling is None else each.ceiling for each in agents]
    for end, scores, tighter in (0, floors, np.maximum), (1, ceilings, np.minimum):
        if np.isfinite(np.concatenate(scores)).all():
            extreme = estimator([replace(agent, attacked=own) for agent, own in zip(agents, scores, strict=True)])
            bounds[end] = tighter(bounds[end], np.nan_to_num(extreme.interval()[end], nan=extreme.mean))
    return bounds[0], bounds[1]


def _with_errors_of_the_scale(attacked: Estimate, agents: Sequence[Scores], kept: Floats, lost: Floats) -> Estimate:
    """Add to a share's error those of its scale: clean play's times the share kept, and random play's times that lost.

    Random play may have fewer episodes than the others. Its error is then enlarged for the lost degrees of freedom.
    """
    clean = Estimate.of_means([agent.normalised(agent.clean) for agent in agents])
    random = Estimate.of_means([agent.normalised(agent.random) for agent in agents])
    enlarged = critical_t(random.episodes - 1) / critical_t(attacked.episodes - 1)
    share = attacked - clean.scaled(kept) - random.scaled(lost * enlarged)
    return replace(
        share, values=attacked.values, episodes=attacked.episodes, limits=UNLIMITED, hidden_skew=LARGE_HIDDEN_SKEW
    )


def _middle(values: Floats) -> Bounds:
    """The lowest and the highest of the values that the IQM keeps."""
    ordered, cut = np.sort(values), len(values) // 4
    return ordered[cut], ordered[-1 - cut]


def _winsorized(agents: Sequence[Floats], limits: ArrayLike) -> Estimate:
    """A mean over agents that varies as the IQM of all their values does."""
    pooled = np.concatenate(agents)
    kept = len(pooled) - 2 * (len(pooled) // 4)
    means = Estimate.of_means([values.clip(*_middle(pooled)) for values in agents], limits)
    correction = np.sqrt((len(pooled) - 1) / max(kept * (kept - 1) * len(pooled), 1))
    return means.scaled(len(agents) * means.episodes * correction)


def _trimmed(estimate: Estimate) -> Estimate:
    """The same estimate, with only the degrees of freedom of the episodes that an IQM keeps."""
    return replace(estimate, episodes=estimate.episodes - 2 * (estimate.episodes // 4))
