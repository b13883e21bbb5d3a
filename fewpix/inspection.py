"""Whether a policy was understood: a policy that plays no better than random usually was not."""

from dataclasses import dataclass

from .experiments.clean import play_clean
from .experiments.inspecting import Inspecting
from .experiments.settings import Settings
from .experiments.subjects import load_subjects
from .games.random_play import RANDOM_GAMES, no_better_than_random, random_score
from .games.starts import deal_start
from .loading import load_policy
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
    policy: Policy | str,
    *,
    environment: object = Inspecting.environment,
    episodes: int = Inspecting.episodes,
    max_steps: int | None = Inspecting.max_steps,
    seed: int = Inspecting.seed,
) -> Inspection:
    """Play a few clean games, and a few with random actions."""
    policy = load_policy(policy)
    settings = Settings(policies=[policy], environment=environment, episodes=episodes, max_steps=max_steps, seed=seed)
    scores: list[float] = []
    random_scores: list[float] = []
    if policy.game is not None or environment is not None:
        (subject,) = load_subjects(settings)
        scores = [play_clean(settings, subject, episode).facts.score for episode in range(episodes)]
        for episode in range(RANDOM_GAMES):
            start = deal_start(policy, subject.environment, settings.seed, episode)
            random_scores.append(random_score(subject.environment, start, settings.step_cap()))
    return Inspection(
        info=policy.info,
        oracle=policy.oracle_kind(1),
        differentiable=isinstance(policy, Differentiable),
        scores=tuple(scores),
        random_scores=tuple(random_scores),
    )
