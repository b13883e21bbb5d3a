"""When `attack` attacks: each trigger with its threshold, and what a trigger is allowed to see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ... import hooks
from ...attackers.feedback import check_feedback, seen_with
from ...attackers.planner import Plan
from ...components.component import Component
from ...errors import FewpixError
from ...games.forks import Simulator, check_copies
from ...objectives import Discrepancy, check_keywords, required_keywords
from ...policy import Policy
from ...runs.manifest import Identity, Key
from ...threat import LOOK_AHEAD, check_exclusions
from ...triggers import Moment, Threshold, Trigger, yes_or_no
from ..agents import Agent
from ..clean_games import Script, play_clean
from ..contestants import Method, Unit, make_trigger, threshold_option
from .settings import Attack


@dataclass(frozen=True)
class Timing:
    """A trigger, and the threshold that the run gives it."""

    trigger: Component[Trigger]
    threshold: Threshold | None

    def key(self, method: Method) -> Key:
        """The key of a method with this timing. It states the trigger's own threshold if the run gives none."""
        stated = hooks.threshold(self.trigger.make()) if self.threshold is None else self.threshold
        threshold = stated if isinstance(stated, str | int | float) else None
        return replace(method.contestant, trigger=self.trigger.label, threshold=threshold).key

    @property
    def parts(self) -> dict[str, Identity]:
        """The trigger's identity. The threshold is left to the key, but may have a revision of its own."""
        identity = self.trigger.resolved
        if self.threshold is None:
            return {"trigger": identity}
        revision = self.trigger.identity(**threshold_option(self.trigger, self.threshold))["revision"]
        return {"trigger": identity, "threshold": {"revision": revision}}

    def check(self, settings: Attack, agent: Agent) -> None:
        """Refuse a trigger that forks the game where a fork would mislead it, or tell it what it may not know."""
        trigger, label = self.trigger.make(), self.trigger.label
        check_keywords("trigger", trigger, ["frame", "moment"])
        objective = Component[object].of("objective", settings.objective).make()
        if hooks.names_actions(trigger) and type(objective) is not Discrepancy:
            raise FewpixError(f"The trigger {label} names the actions to aim at. Leave out --objective.")
        if "moment" not in required_keywords(trigger):
            return
        check_exclusions({LOOK_AHEAD} | agent.features(), agent.label)
        if settings.environment is not None:  # the emulator can always be copied
            check_copies(agent.environment)


def timings(settings: Attack) -> Iterator[Timing]:
    """Yield each trigger with each threshold that it takes. Raises for one that the settings rule out."""
    triggers = Component[Trigger].each("trigger", settings.triggers)
    if settings.thresholds and not any(trigger.takes("threshold") for trigger in triggers):
        raise FewpixError(f"The trigger {triggers[0].label} takes no --threshold.")
    for trigger in triggers:
        thresholds = settings.thresholds if trigger.takes("threshold") else ()
        for threshold in thresholds or [None]:
            made = trigger.make(**threshold_option(trigger, threshold))
            if "moment" in required_keywords(made):
                check_exclusions({LOOK_AHEAD} | settings.features())
            if isinstance(made, Plan) and not settings.budget:
                raise FewpixError(f"The trigger {trigger.label} makes queries, which --budget 0 does not allow.")
            check_feedback(settings.feedback, "trigger", trigger.label, made)
            yield Timing(trigger, threshold)


class GameTrigger:
    """One game's trigger. It sees what the attacker sees: a surrogate's answers, or hard-label feedback."""

    def __init__(
        self,
        settings: Attack,
        timing: Timing,
        unit: Unit,
        surrogate: Policy | None,
        simulator: Simulator,
        rng: np.random.Generator,
    ) -> None:
        self._feedback, self._surrogate, self._simulator = settings.feedback, surrogate, simulator
        self.action_names = unit.agent.environment.action_names
        clean = unit.clean
        if surrogate is not None and hooks.calibrate(timing.trigger.make()):
            script = Script(clean.facts.start, tuple(clean.actions.tolist()), {})
            clean = play_clean(settings, replace(unit.agent, policy=surrogate), unit.episode, script=script)
        seen = seen_with(settings.feedback, clean.probabilities)
        self.trigger = make_trigger(timing.trigger, timing.threshold, seen, rng, self.action_names)
        self._wanted = required_keywords(self.trigger)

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
