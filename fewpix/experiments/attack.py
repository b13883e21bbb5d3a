"""`attack`: whole games under attack, each beside a clean game from the same start."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..components.component import Component
from ..errors import FewpixError, check_flag, check_number
from ..policy import Oracle
from ..runs.records import Record, Table, search_table, trace_table
from ..search import SearchResult
from ..triggers import Threshold, parse_threshold
from .experiment import Contestant, as_tuple, check_listed
from .searching import Example, Method, SearchExperiment, make_trigger

if TYPE_CHECKING:
    from .clean import Subject

WHOLE_GAME = 27_000  # agent steps in the standard half hour
_PAPER = {"optimizers": "ga", "paint": "add", "episodes": 30}
_THRESHOLDS = tuple(round(0.1 * tenth, 1) for tenth in range(11))


@dataclass(frozen=True, kw_only=True)
class Attack(SearchExperiment):
    """How much of its score does a policy lose?

    Attributes:
        triggers, thresholds: every combination is played, for the triggers that take a threshold.
            The default is the mean entropy of the clean game.
        max_attacks: the most frames attacked in one game.
        persist: paint the newest frame only, and leave the pixels in the stack as it ages.
    """

    triggers: Any = ("entropy",)
    thresholds: Any = ()
    max_attacks: int | None = None
    persist: bool = False

    command = "attack"
    known_baselines = ("cw", "force")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fig5": _PAPER | {"episodes": 1, "pixels": 4},
        "fig7": _PAPER | {"pixels": "1..10"},
        **dict.fromkeys(("fig8", "fig9", "fig10"), _PAPER | {"pixels": 4, "thresholds": _THRESHOLDS}),
        "fig11": _PAPER | {"pixels": 1, "thresholds": _THRESHOLDS},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("triggers", as_tuple(self.triggers))
        self._set("thresholds", tuple(dict.fromkeys(map(parse_threshold, as_tuple(self.thresholds)))))
        check_listed("triggers", self.triggers)
        check_flag("persist", self.persist)
        if self.max_attacks is not None:
            check_number("max_attacks", self.max_attacks, 0, whole=True)
        if self.persist:
            self._set("channels", "newest")
            if "cw" in self.baselines:
                raise FewpixError("C&W perturbs the whole stack, so it cannot --persist. Run it separately.")

    def step_cap(self) -> int:
        return self.max_steps or WHOLE_GAME

    def timings(self) -> Iterator[tuple[Component, Threshold | None]]:
        """Each trigger with each threshold that it takes."""
        triggers = Component.each("trigger", self.triggers)
        if self.thresholds and not any(trigger.takes("threshold") for trigger in triggers):
            raise FewpixError(f"The trigger {triggers[0].label} takes no --threshold.")
        for trigger in triggers:
            if self.thresholds and trigger.takes("threshold"):
                for threshold in self.thresholds:
                    trigger.make(threshold=threshold)
                    yield trigger, threshold
            else:
                trigger.make()
                yield trigger, None

    def contestants(self) -> list[Contestant]:
        return [
            Contestant(
                method.key | {"trigger": trigger.label, "threshold": _stated(trigger, threshold)},
                partial(self._record, method, trigger, threshold),
            )
            for method in self.methods()
            for trigger, threshold in self.timings()
        ]

    def _record(self, method: Method, recipe: Component, threshold: Threshold | None, *unit: Any) -> Record:
        return self.play(method, recipe, threshold, *unit)[0]

    def play(
        self,
        method: Method,
        recipe: Component,
        threshold: Threshold | None,
        subject: "Subject",
        episode: int,
        clean: Record,
        rng: np.random.Generator,
    ) -> tuple[Record, list[SearchResult]]:
        """One attacked game: its record, and the searches in it."""
        from ..games.game import Game
        from ..games.play import Agent, Override, Paint, play
        from .clean import stored_start
        from .plan import agent_generator

        began, (timing_rng, search_rng) = perf_counter(), rng.spawn(2)
        trigger = make_trigger(recipe, threshold, clean.tables["steps"]["probabilities"], timing_rng)
        attacker, example = self.attacker(method, subject, search_rng), Example()
        results: list[SearchResult] = []
        triggered = attacked = 0

        def attack(oracle: Oracle, step: Any) -> Any:
            nonlocal triggered, attacked
            if not trigger(oracle.clean):
                return None
            triggered += 1
            if attacked == self.max_attacks:
                return None
            results.append(result := attacker(oracle, step))
            attacked += not result.already_met
            example.offer(oracle.frame, result)
            if result.candidate is None:
                return Override(result.probabilities)
            return Paint(self.space(subject, method.key["pixels"]), result.candidate)

        game, sample = Game(subject.environment, stored_start(clean)), agent_generator(self, episode)
        turns = play(Agent(subject.policy, sample), game, self.step_cap(), attack=attack, persist=self.persist)
        actions, probabilities = zip(*((turn.action, turn.moment.probabilities) for turn in turns), strict=True)
        searches = search_table(results, subject.environment.action_names)
        facts = {
            "score": game.score,
            "steps": len(actions),
            "capped": not game.over,
            "triggered": triggered,
            "attacked": attacked,
            **{
                key: int(searches[key].sum())
                for key in ("success", "flipped", "direction_flipped", "already_met", "queries")
            },
            **{key: float(searches[key].sum()) for key in ("l0", "l2", "linf", "policy_seconds", "optimizer_seconds")},
            "level": level if np.isfinite(level := getattr(trigger, "level", np.nan)) else None,
            "seconds": perf_counter() - began,
        }
        steps: Table = {"action": np.array(actions, np.int16), "probabilities": np.array(probabilities, np.float32)}
        return Record(
            facts,
            {"steps": steps, "searches": searches, "traces": trace_table(results), "example": example.table},
        ), results


def _stated(trigger: Component, threshold: Threshold | None) -> Threshold | None:
    """The threshold for the table: the one given, or else the trigger's own."""
    own = getattr(trigger.make(), "threshold", None) if threshold is None else threshold
    return own if isinstance(own, str | int | float) else None
