"""The work of `attack`: one game, with the attacker called whenever the trigger fires."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from ...attackers.feedback import check_feedback, seen_with
from ...attackers.rules import Attacker
from ...compiling import clock
from ...components.component import Component
from ...errors import FewpixError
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
from ..methods import Method, attacker, make_trigger, pixel_space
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


class _Campaign:
    """What the play loop calls on every frame. It keeps the searches."""

    def __init__(self, settings: Attack, trigger: Trigger, attacker: Attacker, example: BestExample) -> None:
        self._settings, self._trigger, self._attacker = settings, trigger, attacker
        self.results: list[SearchResult] = []
        self.example = example
        self.triggered = self.attacked = 0

    def __call__(self, oracle: Oracle, moment: Moment) -> Move:
        if not fires(self._trigger, seen_with(self._settings.feedback, moment.probabilities)):
            return None
        self.triggered += 1
        if self.attacked == self._settings.max_attacks:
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
    subject, (timing_rng, search_rng) = unit.subject, unit.generator().spawn(2)
    names = subject.environment.action_names
    trigger = make_trigger(
        timing.trigger, timing.threshold, seen_with(settings.feedback, unit.clean.probabilities), timing_rng
    )
    campaign = _Campaign(settings, trigger, attacker(settings, method, subject, search_rng), BestExample(names))
    began, game = clock(), Game(subject.environment, unit.clean.facts.start)
    victim, actions, clean, seen, moved = agent(settings, subject, unit.episode), [], [], [], []
    for turn in play(victim, game, settings.step_cap(), attack=campaign, persist=settings.persist):
        actions.append(turn.action)
        clean.append(turn.moment.probabilities)
        seen.append(turn.seen)
        moved.append(turn.move is not None)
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
    )
    steps: Table = {"action": np.array(actions, np.int16), "probabilities": np.array(clean, np.float32)}
    steps["seen"] = np.array(seen, np.float32)
    tables = {"steps": steps, "searches": searches, "traces": trace_table(campaign.results)}
    tables["fronts"] = front_table(campaign.results)
    return Record(asdict(facts), tables | {"example": campaign.example.table()}), campaign.results


def attacked_game(settings: Attack, method: Method, timing: Timing, unit: Unit) -> Record:
    """The record alone."""
    return play_attacked(settings, method, timing, unit)[0]
