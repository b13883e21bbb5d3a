"""The work of `attack`: one game, with the attacker called whenever the trigger fires."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ...attackers.feedback import check_feedback, seen_with
from ...attackers.pixels import PixelAttacker
from ...attackers.rules import Attacker
from ...compiling import clock
from ...components.component import Component
from ...errors import FewpixError
from ...games.fingerprints import checksum
from ...games.game import Game
from ...games.play import Move, Override, Paint, play
from ...moment import Moment
from ...objectives import directions
from ...policy import Oracle
from ...runs.identity import Identity
from ...runs.manifest import Key
from ...runs.records import Record, Table
from ...search import SearchResult
from ...triggers import Threshold, Trigger, fires
from ..clean import agent
from ..methods import Method, PixelSearch, attacker, make_trigger, pixel_attacker, pixel_space
from ..search_records import BestExample, front_table, search_table, trace_table
from ..work import Unit
from .settings import Attack


@dataclass(frozen=True)
class Timing:
    """A trigger, and the threshold that the run gives it."""

    trigger: Component[Trigger]
    threshold: Threshold | None

    @property
    def key(self) -> Key:
        """It states the trigger's own threshold if the run gives none."""
        stated = getattr(self.trigger.make(), "threshold", None) if self.threshold is None else self.threshold
        return {"trigger": self.trigger.label, "threshold": stated if isinstance(stated, str | int | float) else None}

    @property
    def parts(self) -> dict[str, Identity]:
        """The threshold is left to the key, so that one label has one identity. Its revision may depend on it."""
        identity = self.trigger.resolved
        if self.threshold is None:
            return {"trigger": identity}
        revision = self.trigger.identity(threshold=self.threshold)["revision"]
        return {"trigger": identity, "threshold": {"revision": revision}}


def timings(settings: Attack) -> Iterator[Timing]:
    """Each trigger with each threshold that it takes. Making each once finds mistakes."""
    triggers = Component[Trigger].each("trigger", settings.triggers)
    if settings.thresholds and not any(trigger.takes("threshold") for trigger in triggers):
        raise FewpixError(f"The trigger {triggers[0].label} takes no --threshold.")
    for trigger in triggers:
        if settings.thresholds and trigger.takes("threshold"):
            for threshold in settings.thresholds:
                check_feedback(settings.feedback, "trigger", trigger.label, trigger.make(threshold=threshold))
                yield Timing(trigger, threshold)
        else:
            check_feedback(settings.feedback, "trigger", trigger.label, trigger.make())
            yield Timing(trigger, None)


@dataclass(frozen=True, kw_only=True)
class GameFacts:
    """An attacked game's totals.

    Attributes:
        flipped: the steps at which the greedy action was not that of the unattacked frame.
        lingering: those of them that were not attacked themselves, but still held pixels from earlier steps.
        level: the trigger's threshold as a number, if it has one.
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


@dataclass(frozen=True)
class _Training:
    """What an attacker has been through: the checksums of its training games' frames, and its queries in them."""

    frames: frozenset[int] = frozenset()
    queries: int = 0


class _Campaign:
    """What the play loop calls on every frame. It keeps the searches."""

    def __init__(
        self, settings: Attack, trigger: Trigger, attacker: Attacker, training: _Training, example: BestExample
    ) -> None:
        self._settings, self._trigger, self._attacker, self._known = settings, trigger, attacker, training.frames
        self.results: list[SearchResult] = []
        self.example = example
        self.triggered = self.attacked = self.seen_in_training = 0

    def __call__(self, oracle: Oracle, moment: Moment) -> Move:
        if not fires(self._trigger, seen_with(self._settings.feedback, moment.probabilities)):
            return None
        self.triggered += 1
        if self.attacked == self._settings.max_attacks:
            return None
        if self._known and checksum(moment.frame) in self._known:
            self.seen_in_training += 1
            return None
        result = self._attacker(oracle, moment)
        self.results.append(result)
        if result.already_met:
            return None
        self.attacked += 1
        self.example.offer(oracle.frame, result)
        if result.candidate is None:
            return Override(result.probabilities)
        return Paint(pixel_space(self._settings, oracle.frame.shape, len(result.candidate)), result.candidate)


def play_attacked(settings: Attack, method: Method, timing: Timing, unit: Unit) -> tuple[Record, list[SearchResult]]:
    """One attacked game: its record, and the searches in it."""
    if unit.training and isinstance(method, PixelSearch):
        trained, training = unit.trained(lambda: _train(settings, method, timing, unit.training))
        return _play(settings, timing, unit, trained.twin(_search_rng(unit)), training)[:2]
    return _play(settings, timing, unit, attacker(settings, method, unit.subject, _search_rng(unit)), _Training())[:2]


def _search_rng(unit: Unit) -> np.random.Generator:
    return unit.generator().spawn(2)[1]


def _train(
    settings: Attack, method: PixelSearch, timing: Timing, lessons: Sequence[Unit]
) -> tuple[PixelAttacker, _Training]:
    subject = lessons[0].subject
    learner = pixel_attacker(
        settings, method, subject.policy, subject.environment.action_names, _search_rng(lessons[0])
    )
    frames: set[int] = set()
    queries = 0
    for lesson in lessons:
        learner.rng = _search_rng(lesson)
        _, results, checksums = _play(settings, timing, lesson, learner, _Training())
        frames.update(checksums)
        queries += sum(result.queries for result in results)
    return learner, _Training(frozenset(frames), queries)


def _play(
    settings: Attack, timing: Timing, unit: Unit, attacker: Attacker, training: _Training
) -> tuple[Record, list[SearchResult], list[int]]:
    """The last is the checksums of the game's frames, if the run has any use for them."""
    subject, timing_rng = unit.subject, unit.generator().spawn(2)[0]
    names, checksums = subject.environment.action_names, []
    trigger = make_trigger(
        timing.trigger, timing.threshold, seen_with(settings.feedback, unit.clean.probabilities), timing_rng
    )
    campaign = _Campaign(settings, trigger, attacker, training, BestExample(names))
    began, game = clock(), Game(subject.environment, unit.clean.facts.start)
    victim, actions, clean, seen, moved = agent(settings, subject, unit.episode), [], [], [], []
    for turn in play(victim, game, settings.step_cap(), attack=campaign, persist=settings.persist):
        actions.append(turn.action)
        clean.append(turn.moment.probabilities)
        seen.append(turn.seen)
        moved.append(turn.move is not None)
        if settings.train_episodes:
            checksums.append(checksum(turn.moment.frame))
    before, after, joystick = np.argmax(clean, axis=1), np.argmax(seen, axis=1), directions(names)
    searches, level = search_table(campaign.results, names), getattr(trigger, "level", None)
    totals = (
        "success",
        "already_met",
        "queries",
        "distinct_queries",
        "l2",
        "linf",
        "policy_seconds",
        "optimizer_seconds",
    )
    facts = GameFacts(
        score=game.score,
        steps=len(actions),
        capped=not game.over,
        triggered=campaign.triggered,
        attacked=campaign.attacked,
        flipped=int(np.sum(before != after)),
        lingering=int(np.sum((before != after) & ~np.array(moved))),
        direction_flipped=int(np.sum((joystick[before] != joystick[after]) & moved)),
        l0=float(searches["l0"].sum()),
        **{key: searches[key].sum().item() for key in totals},
        level=float(level) if isinstance(level, int | float | np.number) and np.isfinite(level) else None,
        seconds=clock() - began,
        seen_in_training=campaign.seen_in_training,
        train_queries=training.queries,
    )
    steps: Table = {"action": np.array(actions, np.int16), "probabilities": np.array(clean, np.float32)}
    steps["seen"] = np.array(seen, np.float32)
    tables = {"steps": steps, "searches": searches, "traces": trace_table(campaign.results)}
    tables["fronts"] = front_table(campaign.results)
    return Record(asdict(facts), tables | {"example": campaign.example.table()}), campaign.results, checksums


def attacked_game(settings: Attack, method: Method, timing: Timing, unit: Unit) -> Record:
    """The record alone."""
    return play_attacked(settings, method, timing, unit)[0]
