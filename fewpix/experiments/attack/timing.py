"""When `attack` attacks: each trigger with its threshold, and what a trigger is allowed to see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ... import hooks
from ...attackers.feedback import check_feedback, seen_with
from ...attackers.planner import Plan
from ...components.component import Component
from ...components.digest import is_built_in
from ...errors import FewpixError
from ...games.forks import Simulator, check_copies
from ...objectives import Discrepancy, check_keywords, required_keywords
from ...policy import Policy
from ...runs.folder import Record
from ...runs.manifest import Identity, Key
from ...threat import LOOK_AHEAD, check_exclusions
from ...triggers import Moment, Threshold, Thresholded, Trigger, yes_or_no
from ..agents import Agent
from ..clean_games import Script, play_clean
from ..contestants import Contestant, Method, Unit, calibrated, threshold_option
from .settings import Attack
from .training import TrainedTrigger, train_trigger

_CONTROLS_TRAINING = "10%"  # a control's share differs from game to game, and all of them have one training


@dataclass(frozen=True)
class Timing:
    """A trigger, and the threshold that the run gives it.

    Attributes:
        matched: if this is a control, the timing at whose share of frames it fires in each test game.
    """

    trigger: Component[Trigger]
    threshold: Threshold | None
    matched: "Timing | None" = None

    def key(self, method: Method) -> Key:
        """The key of a method with this timing. It states the trigger's own threshold if the run gives none."""
        if self.matched:
            own = Contestant.of(self.matched.key(method))
            return replace(own, trigger=self.trigger.label, matched=own.trigger).key
        stated = hooks.threshold(self.trigger.make()) if self.threshold is None else self.threshold
        threshold = stated if isinstance(stated, str | int | float) else None
        return replace(method.contestant, trigger=self.trigger.label, threshold=threshold).key

    @property
    def parts(self) -> dict[str, Identity]:
        """The trigger's identity. The threshold is left to the key, but may have a revision of its own."""
        identity = self.trigger.resolved
        if self.matched:
            return {"trigger": identity, "matched": self.matched.trigger.resolved}
        if self.threshold is None:
            return {"trigger": identity}
        revision = self.trigger.identity(**threshold_option(self.trigger, self.threshold))["revision"]
        return {"trigger": identity, "threshold": {"revision": revision}}

    def for_game(self, unit: Unit) -> Trigger:
        """A new trigger for one game. In a test game, a control's share is that of the record which it comes after."""
        threshold = self.threshold
        if unit.earlier and self.matched:
            facts = Record.read(unit.earlier[0], []).facts
            threshold = f"{100 * int(str(facts['triggered'])) / int(str(facts['steps']))}%"
        trigger = self.trigger.make(**threshold_option(self.trigger, threshold))
        hooks.name_actions(trigger)(unit.agent.environment.action_names)
        return trigger

    def trained(self, settings: Attack, unit: Unit) -> TrainedTrigger | None:
        """The trigger after its training step, if it has one. All methods share that training."""
        trigger = self.for_game(unit)
        if not hooks.learn(trigger):
            return None
        name = self.trigger.label, self.threshold
        return unit.trained(lambda: train_trigger(trigger, unit.training, settings.step_cap()), "trigger", name)

    def check(self, settings: Attack, agent: Agent) -> None:
        """Refuse a trigger that forks the game where a fork would mislead it, or tell it what it may not know."""
        trigger, label = self.trigger.make(), self.trigger.label
        check_keywords("trigger", trigger, ["frame", "moment"])
        objective = Component[object].of("objective", settings.objective).make()
        if hooks.names_actions(trigger) and type(objective) is not Discrepancy:
            raise FewpixError(f"The trigger {label} names the actions to aim at. Leave out --objective.")
        if not _forks(trigger):
            return
        check_exclusions({LOOK_AHEAD} | agent.features(), agent.label)
        if settings.environment is not None:  # the emulator can always be copied
            check_copies(agent.environment)


def _forks(trigger: Trigger) -> bool:
    return "moment" in required_keywords(trigger) or hooks.learn(trigger) is not None


def timings(settings: Attack) -> Iterator[Timing]:
    """Yield each trigger with each threshold that it takes. Raises for one that the settings rule out."""
    triggers = Component[Trigger].each("trigger", settings.triggers)
    if settings.thresholds and not any(trigger.takes("threshold") for trigger in triggers):
        raise FewpixError(f"The trigger {triggers[0].label} takes no --threshold.")
    for trigger in triggers:
        thresholds = settings.thresholds if trigger.takes("threshold") else ()
        for threshold in thresholds or [None]:
            _check(settings, trigger.make(**threshold_option(trigger, threshold)), trigger.label)
            yield Timing(trigger, threshold)


def _check(settings: Attack, trigger: Trigger, label: str) -> None:
    if _forks(trigger):
        check_exclusions({LOOK_AHEAD} | settings.features())
    if isinstance(trigger, Plan) and not settings.budget:
        raise FewpixError(f"The trigger {label} makes queries, which --budget 0 does not allow.")
    if hooks.learn(trigger) and "moment" in required_keywords(trigger):
        raise FewpixError(f"The trigger {label} learns, so it cannot fork a test game. Take `frame`, not `moment`.")
    if hooks.learn(trigger) and not settings.train_episodes:
        raise FewpixError(f"The trigger {label} learns from other games. Give --train-episodes, such as 10.")
    check_feedback(settings.feedback, "trigger", label, trigger)


def controls(listed: Sequence[Timing]) -> Iterator[Timing]:
    """Yield each listed trigger that can be given a share of frames, at the share of each that sets its own pace.

    Those are the triggers that learn, and the user's own.
    """
    adjustable, own_paced = {}, []
    for timing in listed:
        made = timing.trigger.make()
        if hooks.learn(made) or not is_built_in(type(made)):
            own_paced.append(timing)
        elif isinstance(made, Thresholded) and timing.trigger.takes("threshold") and not _forks(made):
            adjustable[timing.trigger.label] = timing.trigger
    for timing, trigger in product(own_paced, adjustable.values()):
        yield Timing(trigger, _CONTROLS_TRAINING, timing)


class GameTrigger:
    """One game's trigger. It sees what the attacker sees: a surrogate's answers, or hard-label feedback."""

    def __init__(
        self,
        settings: Attack,
        trigger: Trigger,
        unit: Unit,
        surrogate: Policy | None,
        simulator: Simulator,
        rng: np.random.Generator,
    ) -> None:
        self._feedback, self._surrogate, self._simulator = settings.feedback, surrogate, simulator
        self.action_names = unit.agent.environment.action_names
        clean = unit.clean
        if surrogate is not None and hooks.calibrate(trigger):
            script = Script(clean.facts.start, tuple(clean.actions.tolist()), {})
            clean = play_clean(settings, replace(unit.agent, policy=surrogate), unit.episode, script=script)
        seen = seen_with(settings.feedback, clean.probabilities)
        self.trigger = calibrated(trigger, seen, rng)
        self._wanted = required_keywords(self.trigger)

    @property
    def access(self) -> str:
        """The most that the trigger gets in this game: "probabilities", "frames" or a "simulator"."""
        return "simulator" if "moment" in self._wanted else "frames" if "frame" in self._wanted else "probabilities"

    def __call__(self, moment: Moment, attacks_left: float) -> Moment | None:
        """Return the moment to attack, with any actions that the trigger names, or None to leave the frame."""
        probabilities = moment.probabilities if self._surrogate is None else self._surrogate.bind(moment.frame).clean
        extras: dict[str, object] = {"frame": moment.frame} if "frame" in self._wanted else {}
        if "moment" in self._wanted:
            extras["moment"] = replace(moment, fork=lambda: self._simulator.fork(moment, attacks_left))
        answer = self.trigger(seen_with(self._feedback, probabilities), **extras)
        if not hooks.names_actions(self.trigger):
            return moment if yes_or_no(answer) else None
        if not isinstance(answer, set | frozenset | dict) or not set(answer) <= set(range(len(probabilities))):
            raise FewpixError(f"A trigger that names actions must return a set of their numbers, not {answer!r}.")
        hints = tuple(hint for hint in answer.values() if hint is not None) if isinstance(answer, dict) else ()
        return replace(moment, aims=frozenset(answer), hints=hints) if answer else None
