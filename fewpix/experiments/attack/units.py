"""The work of `attack`: one game, with the attacker called whenever the trigger fires."""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from ... import hooks
from ...attackers.pixels import PixelAttacker
from ...attackers.planner import Plan
from ...attackers.reachable import Reach
from ...attackers.rules import Attacker
from ...compiling import clock
from ...games.forks import Simulator
from ...games.play import Game, Move, Override, Paint, Watcher, checksum, play
from ...objectives import directions
from ...policy import Oracle, PolicyInfo
from ...runs.folder import Record
from ...search import SearchResult
from ...space import PixelSpace
from ...triggers import LowEntropy, Moment
from ..clean_games import player
from ..contestants import Method, PixelSearch, Unit, attacker, pixel_attacker, search_rules
from ..searches import BestExample, front_table, search_table, start_table, step_table, trace_table
from .settings import Attack
from .timing import GameTrigger, Timing
from .training import TrainedTrigger


@dataclass(frozen=True, kw_only=True)
class GameFacts:
    """An attacked game's totals.

    Attributes:
        flipped: the steps at which the greedy action was not that of the unattacked frame.
        lingering: those of them that were not attacked themselves, but still held pixels from earlier steps.
        level: the trigger's threshold as a number, if it has one.
        entropy_level: the same, if the trigger attacks frames whose entropy is below it.
        simulated_steps: those that the trigger took in forks of the game.
        trigger_access: the most that the trigger got in this game: "probabilities", "frames" or a "simulator".
        seen_in_training: the searched frames that also occurred in a training game, or in a fork of one.
        searches: those that were made, whether or not their candidate was then shown.
        complete_steps: those from the start in which the trigger's search of the game left nothing out.
        proved: that search shows that no attack under this threat model leaves a lower score.
    """

    score: float
    steps: int
    capped: bool
    triggered: int
    attacked: int
    searches: int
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
    stalled: bool = False
    lingering: int = 0
    distinct_queries: int | None = None
    seen_in_training: int = 0
    train_queries: int = 0
    train_simulated_steps: int = 0
    train_seconds: float | None = None
    trigger_access: str | None = None
    simulated_steps: int = 0
    entropy_level: float | None = None
    complete_steps: int | None = None
    proved: bool = False


@dataclass(frozen=True)
class _Training:
    """What a contestant's training has left: its trigger if that learns, the frames' checksums, and the cost."""

    trigger: TrainedTrigger | None = None
    frames: frozenset[int] = frozenset()
    queries: int = 0
    seconds: float = 0.0


def attacked_game(settings: Attack, method: Method, timing: Timing, unit: Unit) -> Record:
    """Play one attacked game, and return its record."""
    return play_attacked(settings, method, timing, unit)[0]


def play_attacked(
    settings: Attack, method: Method, timing: Timing, unit: Unit, watch: Watcher = iter
) -> tuple[Record, list[SearchResult]]:
    """One attacked game: its record, and the searches in it."""
    trigger, rng = timing.trained(settings, unit), _generators(settings, unit)[1]
    training = _Training(trigger, trigger.frames, 0, trigger.seconds) if trigger else _Training()
    if unit.training and isinstance(method, PixelSearch):
        trained, training = unit.trained(partial(_train, settings.for_training(), method, timing, unit, training))
        return _play(settings, method, timing, unit, trained.copy(rng, settings.budget), training, watch)[:2]
    return _play(settings, method, timing, unit, attacker(settings, method, unit.agent, rng), training, watch)[:2]


def _train(
    settings: Attack, method: PixelSearch, timing: Timing, unit: Unit, so_far: _Training
) -> tuple[PixelAttacker, _Training]:
    """Let an attacker play the unit's training games, once its trigger has learnt whatever it does."""
    began, agent = clock(), unit.training[0].agent
    names = agent.environment.action_names
    learner = pixel_attacker(settings, method, agent.policy, names, _generators(settings, unit.training[0])[1])
    frames, queries = set(so_far.frames), 0
    for training_game in unit.training:
        learner.rng = _generators(settings, training_game)[1]
        record, _, checksums = _play(settings, method, timing, training_game, learner, _Training(so_far.trigger))
        frames.update(checksums)
        queries += int(str(record.facts["queries"]))
    return learner, _Training(so_far.trigger, frozenset(frames), queries, so_far.seconds + clock() - began)


def _play(
    settings: Attack,
    method: Method,
    timing: Timing,
    unit: Unit,
    attacker: Attacker,
    training: _Training,
    watch: Watcher = iter,
) -> tuple[Record, list[SearchResult], list[int]]:
    """Play one attacked game. Returns its record, its searches and, in a run with training, its frames' checksums."""
    began = clock()
    agent = unit.agent
    game = Game(agent.environment, unit.clean.facts.start)
    reach = Reach(agent.policy, attacker) if isinstance(attacker, PixelAttacker) else None
    simulator = Simulator(game, agent.policy, settings.step_cap(), reach.space if reach else None, reach)
    surrogate = method.surrogate.policy if isinstance(method, PixelSearch) and method.surrogate else None
    trigger = training.trigger.copy() if training.trigger else timing.for_game(unit)
    game_trigger = GameTrigger(settings, trigger, unit, surrogate, simulator, _generators(settings, unit)[0])
    attacks = _FrameAttacks(settings, game_trigger, attacker, training, agent.policy.info)
    history = list(attacker.history) if isinstance(attacker, PixelAttacker) else []
    victim = player(settings, agent, unit.episode)
    actions, clean, seen, moved, checksums = [], [], [], [], []
    cap = settings.step_cap()
    for turn in watch(
        play(victim, game, cap, attack=attacks, persist=settings.persist, ends_stalls=settings.ends_stalls)
    ):
        actions.append(turn.action)
        clean.append(turn.moment.probabilities)
        seen.append(turn.seen)
        moved.append(turn.move is not None)
        if settings.train_episodes:
            checksums.append(checksum(turn.moment.frame))
    before, after = np.argmax(clean, axis=1), np.argmax(seen, axis=1)
    joystick = directions(game_trigger.action_names)
    level = hooks.level(game_trigger.trigger)
    level = float(level) if isinstance(level, int | float | np.number) and np.isfinite(level) else None
    searches = search_table(attacks.results, game_trigger.action_names)
    searches["shown"] = shown = np.array(attacks.shown, bool)
    totals = ("success", "already_met", "queries", "distinct_queries", "policy_seconds", "optimizer_seconds")
    sums = {key: searches[key].sum().item() for key in totals}
    sums["queries"] += reach.queries if reach else 0
    proof = game_trigger.trigger.proof if isinstance(game_trigger.trigger, Plan) else None
    repeatable = not settings.sample and unit.clean.facts.repeatable is not False
    facts = GameFacts(
        score=game.score,
        steps=len(actions),
        capped=not game.over,
        stalled=game.stalled,
        triggered=attacks.triggered,
        attacked=attacks.attacked,
        searches=int(np.sum(~searches["already_met"])),
        flipped=int(np.sum(before != after)),
        lingering=int(np.sum((before != after) & ~np.array(moved))),
        direction_flipped=int(np.sum((joystick[before] != joystick[after]) & moved)),
        **{key: searches[key][shown].sum(dtype=float).item() for key in ("l0", "l2", "linf")},
        **sums,
        level=level,
        entropy_level=level if isinstance(game_trigger.trigger, LowEntropy) else None,
        seconds=clock() - began,
        seen_in_training=attacks.seen_in_training,
        train_queries=training.queries,
        train_simulated_steps=training.trigger.simulated_steps if training.trigger else 0,
        train_seconds=training.seconds,
        trigger_access=game_trigger.access,
        simulated_steps=simulator.steps,
        complete_steps=min(proof.complete_steps, cap) if proof else None,
        proved=proof is not None and proof.lowest == game.score and repeatable,
    )
    tables = {"steps": step_table(actions, clean, seen), "searches": searches, "traces": trace_table(attacks.results)}
    tables |= {
        "fronts": front_table(attacks.results),
        "starts": start_table(attacks.results, attacks.results, history),
        "example": attacks.example.table(),
    }
    return Record(asdict(facts), tables), attacks.results, checksums


def _generators(settings: Attack, unit: Unit) -> list[np.random.Generator]:
    """The random numbers of a game's trigger, and those of its attacker."""
    return (unit.generator() if settings.common_seeds else unit.own_generator()).spawn(2)


class _FrameAttacks:
    """The attack that the play loop calls on every frame. It keeps the searches, and which were shown."""

    def __init__(
        self,
        settings: Attack,
        trigger: GameTrigger,
        attacker: Attacker,
        training: _Training,
        info: PolicyInfo,
    ) -> None:
        self._settings, self._trigger, self._attacker, self._known = settings, trigger, attacker, training.frames
        rules = search_rules(settings, trigger.action_names)
        self._shows_failures = rules.shows_failures(PixelSpace.under(settings.threat, info, 1))
        self.results: list[SearchResult] = []
        self.shown: list[bool] = []
        self.example = BestExample(trigger.action_names)
        self.triggered = self.attacked = self.seen_in_training = 0

    def __call__(self, oracle: Oracle, moment: Moment) -> Move:
        most = self._settings.max_attacks
        attacks_left = np.inf if most is None else most - self.attacked
        if (aimed := self._trigger(moment, attacks_left)) is None:
            return None
        self.triggered += 1
        if not attacks_left:
            return None
        if self._known and checksum(moment.frame) in self._known:
            self.seen_in_training += 1
        if isinstance(self._attacker, PixelAttacker):
            proposal = self._attacker.propose(oracle, aimed)
            result = self._attacker.judged(proposal, oracle, aimed)
        else:
            proposal = result = self._attacker(oracle, aimed)
        # Where the trigger names actions, any other is known to cost nothing.
        withdrawn = not proposal.success and (bool(aimed.aims) or not self._shows_failures)
        empty_handed = proposal.gave_up and proposal.candidate is None
        shown = proposal.unseen or not (proposal.already_met or withdrawn or empty_handed)
        self.shown.append(shown)
        self.results.append(result if shown else replace(result, success=False, first_success=0, start_succeeded=False))
        if not shown:
            return None
        self.attacked += 1
        self.example.offer(oracle.frame, result)
        if result.candidate is None or result.space is None:
            return Override(result.probabilities)
        return Paint(result.space, result.candidate)
