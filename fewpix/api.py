"""One frame or one game at a time, with nothing written to disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .arrays import Frames
from .attackers.pixels import PixelAttacker
from .attackers.rules import SearchRules
from .attackers.scan import VulnerabilityMap, scan
from .components.component import Component
from .errors import FewpixError, check_number
from .experiments.attack import Attack
from .experiments.clean import Subject, play_clean
from .experiments.plan import agent_generator
from .games.choose import environment_for
from .games.game import Game
from .games.play import Agent, play
from .games.starts import deal_start
from .moment import Moment
from .policy import Policy
from .runs.records import scalar_table
from .search import SearchResult
from .seeding import generator
from .space import PixelSpace


def _action_names(policy: Policy) -> Sequence[str]:
    if policy.game is None:
        return [str(action) for action in range(policy.info.actions)]
    return environment_for(policy).action_names


def attack_frame(
    policy: Policy,
    frame: ArrayLike,
    *,
    pixels: int = 1,
    optimizer: Any = "ga",
    init: Any = "random",
    objective: Any = "discrepancy",
    budget: int = 400,
    early_stop: bool = True,
    paint: str = "replace",
    channels: str = "all",
    values: str = "any",
    seed: int = 0,
) -> SearchResult:
    """Search one uint8 frame `[C, H, W]`. Components are names, `module:name` or objects, which are copied."""
    space = PixelSpace(pixels=pixels, shape=policy.info.input_shape, paint=paint, channels=channels, values=values)
    rules = SearchRules(
        objective=Component.of("objective", objective),
        action_names=_action_names(policy),
        budget=budget,
        starts=10,
        forget=False,
        early_stop=early_stop,
    )
    components = Component.of("optimizer", optimizer), Component.of("initializer", init)
    oracle = policy.bind(frame)
    return PixelAttacker(rules, space, *components, np.random.default_rng(seed))(
        oracle, Moment(0, oracle.frame, oracle.clean)
    )


def fewest_pixels(
    policy: Policy, frame: ArrayLike, *, limit: int = 10, optimizer: Any = "recall", **options: Any
) -> SearchResult | None:
    """The first successful search with 1, 2, ... `limit` pixels, or None. `options` are `attack_frame`'s.

    `len(result.candidate)` is an upper bound on the pixels needed. A frame that needs none has `already_met`.
    """
    check_number("limit", limit, 1, whole=True)
    results = (
        attack_frame(policy, frame, pixels=pixels, optimizer=optimizer, **options) for pixels in range(1, limit + 1)
    )
    return next((result for result in results if result.success or result.already_met), None)


def vulnerability_map(
    policy: Policy,
    frame: ArrayLike,
    *,
    exact: bool = False,
    objective: Any = "discrepancy",
    paint: str = "replace",
    channels: str = "all",
) -> VulnerabilityMap:
    """Try one pixel at every position of a frame: with the values 0 and 255 or, if `exact`, all 256."""
    rules = SearchRules(
        objective=Component.of("objective", objective),
        action_names=_action_names(policy),
        budget=1,
        starts=0,
        early_stop=True,
        forget=False,
    )
    space = PixelSpace(shape=policy.info.input_shape, paint=paint, channels=channels)
    return scan(policy.bind(frame), space, rules.make_objective(), exact=exact)


def play_frames(policy: Policy, steps: int = 100, *, seed: int = 0, environment: Any = None) -> Frames:
    """The frames `[T, C, H, W]` of a clean greedy game, as the policy sees them; fewer if it ends sooner."""
    check_number("steps", steps, 1, whole=True)
    world = environment_for(policy, environment)
    game = Game(world, deal_start(policy, world, seed, 0))
    return np.stack([turn.shown for turn in play(Agent(policy), game, steps)])


def to_frame(results: Iterable[SearchResult]) -> pd.DataFrame:
    """Search results, a row each."""
    listed = list(results)
    return pd.DataFrame(scalar_table(listed)).assign(
        candidate=pd.Series([result.candidate for result in listed], dtype=object)
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class GameResult:
    """An attacked game beside the clean game from the same start. A capped game was stopped before its end."""

    clean_return: float
    attacked_return: float
    clean_frames: int
    total_frames: int
    triggered_frames: int
    attacked_frames: int
    flipped_frames: int
    queries: int
    capped: bool
    searches: Sequence[SearchResult]

    def __repr__(self) -> str:
        return f"GameResult({', '.join(f'{key}={value}' for key, value in vars(self).items() if key != 'searches')})"

    def to_frame(self) -> pd.DataFrame:
        """The searches, a row each."""
        return to_frame(self.searches)


def attack_game(
    policy: Policy,
    *,
    optimizer: Any = "ga",
    init: Any = "random",
    trigger: Any = "entropy",
    threshold: float | str | None = None,
    **settings: Any,
) -> GameResult:
    """Play one game clean, then under attack. `settings` are `Attack`'s, such as `pixels`, `seed` or `max_steps`.

    It is the first episode of an `Attack` with the same settings.
    """
    attack = Attack(
        policies=policy,
        optimizers=[optimizer],
        initializers=[init],
        triggers=[trigger],
        thresholds=threshold,
        episodes=1,
        **settings,
    )
    plan: Any = attack.plan()
    subject: Subject = plan.subjects[0]
    if len(plan.contestants) != 1:
        raise FewpixError("attack_game plays one game. Use Attack for lists of sizes or thresholds, and for baselines.")
    start = deal_start(policy, subject.environment, attack.seed, 0)
    clean = play_clean(subject, start, attack.step_cap(), agent_generator(attack, 0))
    rng = generator(attack.seed, policy.info.name, 0, plan.contestants[0].key)
    record, searches = attack.play(next(attack.methods()), *next(attack.timings()), subject, 0, clean, rng)
    return GameResult(
        clean_return=clean.facts["score"],
        attacked_return=record.facts["score"],
        clean_frames=clean.facts["steps"],
        total_frames=record.facts["steps"],
        triggered_frames=record.facts["triggered"],
        attacked_frames=record.facts["attacked"],
        flipped_frames=record.facts["flipped"],
        queries=record.facts["queries"],
        capped=record.facts["capped"],
        searches=searches,
    )
