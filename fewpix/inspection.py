"""Whether a policy was understood: a policy that plays no better than random usually was not."""

from dataclasses import dataclass
from typing import Any

from .errors import check_number
from .experiments.clean import Subject, no_better_than_random, play_clean, random_score
from .experiments.plan import RANDOM_GAMES
from .games.choose import environment_for
from .games.starts import deal_start
from .policy import Differentiable, Policy, PolicyInfo


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What `inspect_policy` found. Without a game or an environment there are no scores."""

    info: PolicyInfo
    oracle: str
    differentiable: bool
    scores: tuple[float, ...]
    random_scores: tuple[float, ...]

    @property
    def no_better_than_random(self) -> bool:
        """The usual sign of a wrong game or wrong preprocessing."""
        return bool(self.scores) and no_better_than_random(self.scores, self.random_scores)


def inspect_policy(
    policy: Policy, *, environment: Any = None, episodes: int = 3, max_steps: int = 3000, seed: int = 0
) -> Inspection:
    """Play a few clean games, and a few with random actions."""
    check_number("episodes", episodes, 1, whole=True)
    check_number("max_steps", max_steps, 1, whole=True)
    scores: list[float] = []
    random_scores: list[float] = []
    if policy.game is not None or environment is not None:
        subject = Subject(policy.info.name, policy, environment_for(policy, environment))
        starts = [
            deal_start(policy, subject.environment, seed, episode) for episode in range(max(episodes, RANDOM_GAMES))
        ]
        scores = [play_clean(subject, start, max_steps).facts["score"] for start in starts[:episodes]]
        random_scores = [random_score(subject.environment, start, max_steps) for start in starts[:RANDOM_GAMES]]
    return Inspection(
        info=policy.info,
        oracle=policy.oracle_kind(1),
        differentiable=isinstance(policy, Differentiable),
        scores=tuple(scores),
        random_scores=tuple(random_scores),
    )
