"""One frame or one game at a time, with nothing written to disk."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from .arrays import Floats, Frames, Ints
from .attackers.pixels import as_past
from .attackers.reachable import every_action
from .attackers.scan import VulnerabilityMap, scan
from .errors import FewpixError, check_number, suggests_keywords
from .experiments.agents import action_names, load_agents, victim
from .experiments.attack.settings import Attack
from .experiments.attack.timing import timings
from .experiments.attack.units import GameFacts, play_attacked
from .experiments.clean_games import play_clean
from .experiments.contestants import PixelSearch, Unit, methods, pixel_attacker, pixel_searches, search_rules
from .experiments.searches import scalar_table
from .experiments.settings import Inspecting, Settings
from .games.environments import environment_for
from .games.play import Game, Player, Turn, Watcher, play
from .games.scores import RANDOM_GAMES, no_better_than_random, random_scores
from .games.starts import deal_start
from .initializers import PastSearch
from .loading import load_policy
from .policy import Differentiable, Policy, PolicyInfo
from .runs.manifest import training_episodes
from .runs.workers import shows_progress
from .search import SearchResult
from .space import PixelSpace
from .threat import PAINT_RULES
from .triggers import Moment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Item = TypeVar("Item")


@suggests_keywords(*PAINT_RULES)
def attack_frame(
    policy: Policy | str,
    frame: ArrayLike,
    *,
    pixels: int = Attack.pixels[0],
    optimizer: object = Attack.optimizers[0],
    init: object = None,
    objective: object = Attack.objective,
    budget: int = Attack.budget,
    early_stop: bool = Attack.early_stop,
    feedback: str = Attack.feedback,
    defence: object = Attack.defence,
    seed: int = Attack.seed,
    history: Iterable[SearchResult | PastSearch] = (),
    step: int | None = None,
    **painting: object,
) -> SearchResult:
    """Search one uint8 frame `[C, H, W]`. Components are names, `module:name` or objects, which are copied.

    `painting` holds the rules of a `PixelSpace`, such as `paint`, `channels`, `values`, `amplitude`, `region`
    and `patch`. `history` holds earlier results, oldest first, for the initializer to draw on. The frame's `step`
    is by default the one after theirs. `init` is by default "random" or, with a `budget` of 0, "reliable".

    Example:
        >>> frame = fewpix.play_frames("bundled:breakout", 60)[-1]
        >>> result = fewpix.attack_frame("bundled:breakout", frame, pixels=4, optimizer="ga", budget=200)
        >>> result.success, result.candidate.shape
        (True, (4, 3))
    """
    check_number("pixels", pixels, 1, whole=True)
    search = {"objective": objective, "budget": budget, "early_stop": early_stop, "feedback": feedback, "seed": seed}
    settings = Attack.of(
        painting | search | {"pixels": [pixels], "optimizers": [optimizer], "defence": defence} | _given(init)
    )
    method, *others = pixel_searches(settings)
    if others:
        raise FewpixError("attack_frame runs one optimizer with one initializer. Use Comparison for a grid.")
    policy = victim(settings, load_policy(policy))
    names = tuple(action_names(policy))
    attacker = pixel_attacker(settings, method, policy, names, np.random.default_rng(seed))
    attacker.keeps_details = True
    attacker.history.extend(past if isinstance(past, PastSearch) else as_past(past) for past in history)
    for past in attacker.history:
        if past.candidate.shape != (pixels, 3) or past.frame.shape != policy.info.input_shape:
            raise FewpixError(f"The history must hold searches with {pixels} pixels on frames of this policy.")
    if step is None:
        step = attacker.history[-1].step + 1 if attacker.history else 0
    oracle = policy.at(step).bind(frame)
    return replace(attacker(oracle, Moment.of(oracle, step)), action_names=names)


def _given(init: object) -> dict[str, object]:
    """The setting of an initializer. None leaves `Attack`'s default, which depends on the budget."""
    return {} if init is None else {"initializers": [init]}


def fewest_pixels(
    policy: Policy | str, frame: ArrayLike, *, limit: int = 10, optimizer: object = "recall", **options: object
) -> SearchResult | None:
    """The first successful search with 1, 2, ... `limit` pixels, or None. `options` are `attack_frame`'s.

    `len(result.candidate)` is an upper bound on the pixels needed. A frame that needs none has `already_met`.

    Example:
        >>> frame = fewpix.play_frames("bundled:breakout", 60)[-1]
        >>> len(fewpix.fewest_pixels("bundled:breakout", frame, limit=4).candidate)
        1
    """
    check_number("limit", limit, 1, 10_000, whole=True)
    if "pixels" in options:
        raise FewpixError("fewest_pixels chooses the number of pixels itself. Did you mean 'limit'?")
    policy = load_policy(policy)
    for pixels in range(1, limit + 1):
        result = attack_frame(policy, frame, pixels=pixels, optimizer=optimizer, **options)  # type: ignore[arg-type]
        if result.success or result.already_met:
            return result
    return None


@suggests_keywords(*PAINT_RULES)
def vulnerability_map(
    policy: Policy | str,
    frame: ArrayLike,
    *,
    exact: bool = False,
    objective: object = Attack.objective,
    defence: object = Attack.defence,
    progress: bool | None = None,
    **painting: object,
) -> VulnerabilityMap:
    """Try one pixel at every allowed position of a frame: with the extreme values or, if `exact`, all 256.

    `painting` holds the rules of a `PixelSpace`, as for `attack_frame`.

    Example:
        >>> frame = fewpix.play_frames("bundled:breakout", 60)[-1]
        >>> found = fewpix.vulnerability_map("bundled:breakout", frame)
        >>> found.flippable, found.success.shape
        (True, (84, 84))
    """
    settings = Attack.of(painting | {"objective": objective, "defence": defence})
    policy = victim(settings, load_policy(policy))
    if policy.answers_vary:
        raise FewpixError(f"{policy.info.name} answers at random, so the best of thousands of pixels would be luck.")
    objective = search_rules(settings, action_names(policy)).make_objective()
    space = PixelSpace.under(settings.threat, policy.info, 1)
    return scan(policy.bind(frame), space, objective, exact=exact, track=_bar("Scanning", "batch", progress))


@suggests_keywords(*PAINT_RULES)
def reachable_actions(
    policy: Policy | str, frame: ArrayLike, *, defence: object = Attack.defence, **painting: object
) -> dict[int, Ints | None]:
    """Every action that one pixel of any value can cause on a frame, each with a candidate `[1, 3]` that causes it.

    The clean action has None. Behind a defence with a `reach`, only the pixels that get through it are queried.
    `painting` holds the rules of a `PixelSpace`, as for `attack_frame`.

    Example:
        >>> frame = fewpix.play_frames("bundled:breakout", 60)[-1]
        >>> actions = fewpix.reachable_actions("bundled:breakout", frame, region="70:80,30:50")
        >>> sum(candidate is None for candidate in actions.values())  # only the clean action needs no pixel
        1
    """
    settings = Attack.of(painting | {"defence": defence})
    policy = victim(settings, load_policy(policy))
    if policy.answers_vary:
        raise FewpixError(f"{policy.info.name} answers at random, so no pixel causes an action for certain.")
    return every_action(policy, policy.bind(frame), PixelSpace.under(settings.threat, policy.info, 1)).actions


@suggests_keywords()
def play_frames(
    policy: Policy | str, steps: int = 100, *, seed: int = Attack.seed, environment: object = None
) -> Frames:
    """The frames `[T, C, H, W]` of a clean greedy game, as the policy sees them; fewer if it ends sooner.

    Example:
        >>> fewpix.play_frames("bundled:breakout", 60).shape
        (60, 4, 84, 84)
    """
    check_number("steps", steps, 1, 200_000, whole=True)
    policy = load_policy(policy)
    world = environment_for(policy, environment)
    game = Game(world, deal_start(policy, world, seed, 0))
    return np.stack([turn.shown for turn in play(Player(policy), game, steps)])


def to_frame(results: Iterable[SearchResult]) -> pd.DataFrame:
    """Search results as a DataFrame, with one row for each search.

    Example:
        >>> frames = fewpix.play_frames("bundled:breakout", 60)[-3:]
        >>> table = fewpix.to_frame(fewpix.attack_frame("bundled:breakout", frame) for frame in frames)
        >>> table[["success", "queries", "action_name"]].shape
        (3, 3)
    """
    listed = list(results)
    return pd.DataFrame(scalar_table(listed)).assign(
        candidate=pd.Series([result.candidate for result in listed], dtype=object),
        clean_action_name=[result.name_of(result.clean_action) for result in listed],
        action_name=[result.name_of(result.action) for result in listed],
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class GameResult:
    """An attacked game beside the clean game from the same start. A capped game was stopped before its end.

    `clean_scores` and `attacked_scores` hold the score before each step, and then the final one.
    `flipped_steps` are those of the attacked game at which the greedy action was changed.
    """

    clean_return: float
    attacked_return: float
    clean_frames: int
    total_frames: int
    triggered_frames: int
    attacked_frames: int
    flipped_frames: int
    queries: int
    capped: bool
    searches: Sequence[SearchResult] = field(repr=False)
    clean_scores: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    attacked_scores: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    flipped_steps: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)

    def to_frame(self) -> pd.DataFrame:
        """The game's searches as a DataFrame, with one row for each."""
        return to_frame(self.searches)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw both games' scores by step, and mark the steps at which the action was flipped."""
        from .report import plots

        title = (
            f"Clean: {self.clean_return:g} points in {self.clean_frames:,} steps\n"
            f"Attacked on {self.attacked_frames:,} of {self.total_frames:,} steps: {self.attacked_return:g} points"
        )
        return plots.game(ax, title, self.clean_scores, self.attacked_scores, self.flipped_steps)

    def _repr_png_(self) -> bytes:
        from .report import plots

        return plots.png(self.plot)


def attack_game(
    policy: Policy | str,
    *,
    optimizer: object = Attack.optimizers[0],
    init: object = None,
    trigger: object = Attack.triggers[0],
    threshold: float | str | None = None,
    progress: bool | None = None,
    **settings: object,
) -> GameResult:
    """Play one game clean, then under attack. `settings` are `Attack`'s, such as `pixels`, `seed` or `max_steps`.

    It is the first episode of an `Attack` with the same settings.

    Example:
        >>> game = fewpix.attack_game("bundled:breakout", pixels=4, trigger="always", max_steps=60)
        >>> game.attacked_return < game.clean_return
        True
    """
    lists = {"optimizers": [optimizer], "triggers": [trigger], "thresholds": threshold}
    if refused := settings.keys() & {*lists, "initializers", "policies", "episodes"}:
        raise FewpixError(
            f"attack_game plays one game, and takes no {min(refused)}. "
            "Give one policy, optimizer, init, trigger and threshold, or use Attack for more."
        )
    attack = Attack.of(settings | lists | _given(init) | {"policies": [policy], "episodes": 1})
    contestants = [(method, timing) for method in methods(attack) for timing in timings(attack)]
    if len(contestants) != 1:
        raise FewpixError("attack_game plays one game. Use Attack for lists of sizes or thresholds, and for baselines.")
    method, timing = contestants[0]
    (agent,) = load_agents(attack)
    timing.check(attack, agent)
    if isinstance(method, PixelSearch) and method.surrogate:
        method.surrogate.check(agent.label, agent.policy)
    clean_scores: list[float] = []
    attacked_scores: list[float] = []
    clean = play_clean(attack, agent, 0, watch=_scoring("Clean game", clean_scores, progress))
    games = {0: clean} | {
        episode: play_clean(attack, agent, episode) for episode in training_episodes(attack.train_episodes)
    }
    unit, *training = (
        Unit(agent, episode, timing.key(method), game.record().to_bytes(), attack.seed)
        for episode, game in games.items()
    )
    watch = _scoring("Attacked game", attacked_scores, progress)
    record, searches = play_attacked(attack, method, timing, replace(unit, training=tuple(training)), watch)
    attacked = record.facts_as(GameFacts)
    steps = record.tables["steps"]
    return GameResult(
        clean_return=clean.facts.score,
        attacked_return=attacked.score,
        clean_frames=clean.facts.steps,
        total_frames=attacked.steps,
        triggered_frames=attacked.triggered,
        attacked_frames=attacked.attacked,
        flipped_frames=attacked.flipped,
        queries=attacked.queries,
        capped=attacked.capped,
        searches=[replace(search, action_names=agent.environment.action_names) for search in searches],
        clean_scores=np.array([*clean_scores, clean.facts.score]),
        attacked_scores=np.array([*attacked_scores, attacked.score]),
        flipped_steps=np.flatnonzero(steps["probabilities"].argmax(axis=1) != steps["seen"].argmax(axis=1)),
    )


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What `inspect_policy` found. Without a game or an environment there are no scores.

    With `own_environment`, the user's environment made the frames, and `info.preprocessing` was not applied.
    `bottleneck` names the layer that keeps queries from being fast, if one does.
    """

    info: PolicyInfo
    oracle: str
    differentiable: bool
    scores: tuple[float, ...]
    random_scores: tuple[float, ...]
    own_environment: bool = False
    bottleneck: str | None = None

    @property
    def no_better_than_random(self) -> bool:
        """Whether the policy scores like random play, the usual sign of a wrong game or wrong preprocessing."""
        return bool(self.scores) and no_better_than_random(self.scores, self.random_scores)


@suggests_keywords()
def inspect_policy(
    policy: Policy | str,
    *,
    environment: object = Inspecting.environment,
    episodes: int = Inspecting.episodes,
    max_steps: int | None = Inspecting.max_steps,
    seed: int = Inspecting.seed,
    sample: bool = Inspecting.sample,
    progress: bool | None = None,
) -> Inspection:
    """Play a few clean games, and at least three with random actions from the same starts.

    Example:
        >>> found = fewpix.inspect_policy("bundled:breakout", episodes=1, max_steps=50)
        >>> found.oracle, found.differentiable, len(found.scores)
        ('incremental', True, 1)
    """
    policy = load_policy(policy)
    settings = Settings(
        policies=[policy], environment=environment, episodes=episodes, max_steps=max_steps, seed=seed, sample=sample
    )
    scores: list[float] = []
    random: list[float] = []
    if policy.game is not None or environment is not None:
        (agent,) = load_agents(settings)
        watch: Watcher = _bar("Clean game", " steps", progress)
        for episode in range(episodes):
            clean = play_clean(settings, agent, episode, watch=watch).facts
            scores.append(clean.score)
            games = math.ceil(RANDOM_GAMES / episodes)
            random += random_scores(agent.environment, clean.start, settings.step_cap(), games)
    return Inspection(
        info=policy.info,
        oracle=policy.oracle_kind(1),
        differentiable=isinstance(policy, Differentiable),
        scores=tuple(scores),
        random_scores=tuple(random),
        own_environment=environment is not None,
        bottleneck=policy.bottleneck,
    )


def _bar(title: str, unit: str, progress: bool | None) -> Callable[[Iterable[Item]], Iterable[Item]]:
    """A function that passes items on, and counts them on stderr once that has taken two seconds."""
    return functools.partial(tqdm, desc=title, unit=unit, delay=2, leave=False, disable=not shows_progress(progress))


def _scoring(title: str, scores: list[float], progress: bool | None) -> Watcher:
    """A watcher that shows a game's progress, and adds the score before each step to `scores`."""

    def watch(turns: Iterator[Turn]) -> Iterator[Turn]:
        for turn in _bar(title, " steps", progress)(turns):
            scores.append(turn.score)
            yield turn

    return watch
