"""The work of `attack`: one game, with the attacker called whenever the trigger fires."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ...attackers.pixels import PixelAttacker
from ...attackers.rules import Attacker
from ...compiling import clock
from ...games.forks import Simulator
from ...games.play import Game, Move, Override, Paint, play
from ...games.starts import checksum
from ...objectives import directions
from ...policy import Oracle
from ...runs.folder import Record, Table
from ...search import SearchResult
from ...space import PixelSpace
from ...triggers import LowEntropy, Moment
from ..clean_games import player
from ..contestants import Method, PixelSearch, Unit, attacker, pixel_attacker
from ..searches import BestExample, front_table, search_table, trace_table
from .settings import Attack
from .timing import GameTrigger, Timing


@dataclass(frozen=True, kw_only=True)
class GameFacts:
    """An attacked game's totals.

    Attributes:
        flipped: the steps at which the greedy action was not that of the unattacked frame.
        lingering: those of them that were not attacked themselves, but still held pixels from earlier steps.
        level: the trigger's threshold as a number, if it has one.
        entropy_level: the same, if the trigger attacks frames whose entropy is below it.
        simulated_steps: those that the trigger took in forks of the game.
        seen_in_training: the triggered frames that were left alone, because they occurred in a training game.
    """

    score: float
    steps: int
    capped: bool
    triggered: int
    attacked: int
    success: int
    flipped: int
    direction_flipped: int
    already_met: int
    queries: int
    l0: float
    l2: float
    linf: float
    policy_seconds: float
    optimizer_seconds: float
    level: float | None
    seconds: float
    lingering: int = 0
    distinct_queries: int | None = None
    seen_in_training: int = 0
    train_queries: int = 0
    simulated_steps: int = 0
    entropy_level: float | None = None


@dataclass(frozen=True)
class _Training:
    """What an attacker has been through: the checksums of its training games' frames, and its queries in them."""

    frames: frozenset[int] = frozenset()
    queries: int = 0


class _FrameAttacks:
    """What the play loop calls on every frame. It keeps the searches, and whether each one's best was shown."""

    def __init__(
        self, settings: Attack, watch: GameTrigger, attacker: Attacker, training: _Training, example: BestExample
    ) -> None:
        self._settings, self._watch, self._attacker, self._known = settings, watch, attacker, training.frames
        self.results: list[SearchResult] = []
        self.shown: list[bool] = []
        self.example = example
        self.triggered = self.attacked = self.seen_in_training = 0

    def __call__(self, oracle: Oracle, moment: Moment) -> Move:
        if (aimed := self._watch(moment)) is None:
            return None
        self.triggered += 1
        if self.attacked == self._settings.max_attacks:
            return None
        if self._known and checksum(moment.frame) in self._known:
            self.seen_in_training += 1
            return None
        result = self._attacker(oracle, aimed)
        withdrawn = bool(aimed.aims) and not result.success  # any other action is known to cost nothing
        self.results.append(result)
        self.shown.append(not result.already_met and not withdrawn)
        if not self.shown[-1]:
            return None
        self.attacked += 1
        self.example.offer(oracle.frame, result)
        if result.candidate is None:
            return Override(result.probabilities)
        return Paint(
            PixelSpace.under(self._settings.threat, oracle.frame.shape, len(result.candidate)), result.candidate
        )


def play_attacked(settings: Attack, method: Method, timing: Timing, unit: Unit) -> tuple[Record, list[SearchResult]]:
    """One attacked game: its record, and the searches in it."""
    if unit.training and isinstance(method, PixelSearch):
        trained, training = unit.trained(lambda: _train(settings, method, timing, unit.training))
        return _play(settings, method, timing, unit, trained.twin(_search_rng(unit)), training)[:2]
    untrained = attacker(settings, method, unit.agent, _search_rng(unit))
    return _play(settings, method, timing, unit, untrained, _Training())[:2]


def _search_rng(unit: Unit) -> np.random.Generator:
    return unit.generator().spawn(2)[1]


def _train(
    settings: Attack, method: PixelSearch, timing: Timing, training_games: Sequence[Unit]
) -> tuple[PixelAttacker, _Training]:
    agent = training_games[0].agent
    learner = pixel_attacker(
        settings, method, agent.policy, agent.environment.action_names, _search_rng(training_games[0])
    )
    frames: set[int] = set()
    queries = 0
    for training_game in training_games:
        learner.rng = _search_rng(training_game)
        _, results, checksums = _play(settings, method, timing, training_game, learner, _Training())
        frames.update(checksums)
        queries += sum(result.queries for result in results)
    return learner, _Training(frozenset(frames), queries)


def _play(
    settings: Attack, method: Method, timing: Timing, unit: Unit, attacker: Attacker, training: _Training
) -> tuple[Record, list[SearchResult], list[int]]:
    """The last is the checksums of the game's frames, if the run has any use for them."""
    agent, timing_rng = unit.agent, unit.generator().spawn(2)[0]
    names, checksums = agent.environment.action_names, []
    began, game = clock(), Game(agent.environment, unit.clean.facts.start)
    simulator = Simulator(game, agent.policy)
    surrogate = method.surrogate.policy if isinstance(method, PixelSearch) and method.surrogate else None
    watch = GameTrigger(settings, timing, unit, surrogate, simulator, timing_rng)
    attacks = _FrameAttacks(settings, watch, attacker, training, BestExample(names))
    victim, actions, clean, seen, moved = player(settings, agent, unit.episode), [], [], [], []
    for turn in play(victim, game, settings.step_cap(), attack=attacks, persist=settings.persist):
        actions.append(turn.action)
        clean.append(turn.moment.probabilities)
        seen.append(turn.seen)
        moved.append(turn.move is not None)
        if settings.train_episodes:
            checksums.append(checksum(turn.moment.frame))
    before, after, joystick = np.argmax(clean, axis=1), np.argmax(seen, axis=1), directions(names)
    level = getattr(watch.trigger, "level", None)
    level = float(level) if isinstance(level, int | float | np.number) and np.isfinite(level) else None
    searches = search_table(attacks.results, names)
    searches["shown"] = shown = np.array(attacks.shown, bool)
    totals = (
        "success",
        "already_met",
        "queries",
        "distinct_queries",
        "policy_seconds",
        "optimizer_seconds",
    )
    facts = GameFacts(
        score=game.score,
        steps=len(actions),
        capped=not game.over,
        triggered=attacks.triggered,
        attacked=attacks.attacked,
        flipped=int(np.sum(before != after)),
        lingering=int(np.sum((before != after) & ~np.array(moved))),
        direction_flipped=int(np.sum((joystick[before] != joystick[after]) & moved)),
        **{key: searches[key][shown].sum(dtype=float).item() for key in ("l0", "l2", "linf")},
        **{key: searches[key].sum().item() for key in totals},
        level=level,
        entropy_level=level if isinstance(watch.trigger, LowEntropy) else None,
        seconds=clock() - began,
        seen_in_training=attacks.seen_in_training,
        train_queries=training.queries,
        simulated_steps=simulator.steps,
    )
    steps: Table = {"action": np.array(actions, np.int16), "probabilities": np.array(clean, np.float32)}
    steps["seen"] = np.array(seen, np.float32)
    tables = {"steps": steps, "searches": searches, "traces": trace_table(attacks.results)}
    tables["fronts"] = front_table(attacks.results)
    return Record(asdict(facts), tables | {"example": attacks.example.table()}), attacks.results, checksums


def attacked_game(settings: Attack, method: Method, timing: Timing, unit: Unit) -> Record:
    """The record alone."""
    return play_attacked(settings, method, timing, unit)[0]
