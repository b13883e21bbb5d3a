"""`compare-optimizers`: every contestant searches the same frames of the same clean games."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays import Floats, Ints
from ..attackers.scan import scan
from ..components.component import Component
from ..errors import FewpixError, check_choice, check_flag, check_number
from ..moment import Moment
from ..runs.records import Record, search_table, trace_table
from ..seeding import generator
from ..triggers import Threshold, parse_threshold
from .experiment import Contestant, whole_numbers
from .searching import Example, Method, SearchExperiment, make_trigger

if TYPE_CHECKING:
    from .clean import Subject

DEFAULT_OPTIMIZERS = ("random", "random-extreme", "ga", "deap", "pymoo", "nevergrad", "sparse-rs", "recall")


@dataclass(frozen=True, kw_only=True)
class Comparison(SearchExperiment):
    """Which search flips a policy's action with the fewest queries?

    Attributes:
        frames: how many frames that the trigger selects are taken from each game, in a row from a seeded point.
        stride: take every K-th of them instead. Near frames favour warm starts.
        threshold: the trigger's; by default the mean entropy of the clean game.
        ceiling: also scan every single pixel, at the "extreme" values or for an "exact" answer at all 256.
        shared_history: initializers all draw on the searches of the same optimizer without starts, not on their own.
        probes: on this many random frames of each game, also run `repeats` full-budget searches (Fig. 12).
        probe_frames: those frames instead, by their place among the `frames`, counted from 0.
    """

    optimizers: Any = DEFAULT_OPTIMIZERS
    initializers: Any = ("random", "previous")
    frames: int = 20
    stride: int = 1
    trigger: Any = "entropy"
    threshold: Threshold | None = None
    ceiling: str | None = None
    shared_history: bool = False
    probes: int = 0
    probe_frames: Any = ()
    repeats: int = 10

    command = "compare-optimizers"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fig12": {
            "optimizers": "ga",
            "initializers": "random,previous,archive,similar,map,motion",
            "pixels": 4,
            "paint": "add",
            "episodes": 1,
            "frames": 100,
            "probes": 4,
        }
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("frames", "stride", "repeats"):
            check_number(name, getattr(self, name), 1, whole=True)
        check_number("probes", self.probes, 0, self.frames, whole=True)
        check_flag("shared_history", self.shared_history)
        self._set("probe_frames", whole_numbers("probe_frames", self.probe_frames, 0))
        check_number("probe_frames", max(self.probe_frames, default=0), 0, self.frames - 1, whole=True)
        self._set("ceiling", "extreme" if self.ceiling is True else self.ceiling or None)  # type: ignore[comparison-overlap]
        if self.ceiling is not None:
            check_choice("ceiling", self.ceiling, ("extreme", "exact"))
        if self.threshold is not None:
            self._set("threshold", parse_threshold(self.threshold))

    def step_cap(self) -> int:
        return self.max_steps or 500 + 5 * self.frames * self.stride

    def contestants(self) -> list[Contestant]:
        trigger = Component.of("trigger", self.trigger)
        trigger.make()
        if self.threshold is not None and not trigger.takes("threshold"):
            raise FewpixError(f"The trigger {trigger.label} takes no --threshold.")
        contestants = [
            Contestant(method.key, partial(self._search if method.optimizer else self._baseline, method))
            for method in self.methods()
        ]
        if self.ceiling:
            contestants.append(
                Contestant({"access": "ceiling", "optimizer": "scan", "init": None, "pixels": 1}, self._scan)
            )
        return contestants

    def frame_chooser(self, episode: int, rng: np.random.Generator) -> Callable[[Floats], Ints]:
        def choose(probabilities: Floats) -> Ints:
            trigger = make_trigger(Component.of("trigger", self.trigger), self.threshold, probabilities, rng)
            selected = np.flatnonzero([trigger(row) for row in probabilities])
            span = (self.frames - 1) * self.stride + 1
            first = rng.integers(max(len(selected) - span, 0) + 1)
            return selected[first : first + span : self.stride]

        return choose

    def _probed(self, episode: int, count: int) -> set[int]:
        """Random probes avoid the first frame, which has no history, unless there are too few others."""
        places = [*generator(self.seed, "probes", episode).permutation(np.arange(1, count)).tolist(), 0]
        return set(self.probe_frames or places[: self.probes])

    def _search(
        self, method: Method, subject: "Subject", episode: int, clean: Record, rng: np.random.Generator
    ) -> Record:
        attacker: Any = self.attacker(method, subject, rng)
        name, frames = (subject.policy.info.name, episode), clean.tables["frames"]
        historian: Any = None
        if self.shared_history:
            key = method.key | {"init": "random"}
            without_starts = Method(key, method.optimizer, Component.of("initializer", "random"))
            historian = self.attacker(without_starts, subject, generator(self.seed, *name, key))
            attacker.history = historian.history
        results, probes, example, probed = [], [], Example(), self._probed(episode, len(frames["step"]))
        for place, (step, frame) in enumerate(zip(frames["step"].tolist(), frames["frame"], strict=True)):
            oracle = subject.policy.bind(frame)
            moment = Moment(step, frame, oracle.clean)
            for repeat in range(self.repeats * (place in probed)):
                probes.append(attacker.probe(oracle, moment, generator(self.seed, *name, method.key, step, repeat)))
            results.append(attacker.search(oracle, moment) if historian else attacker(oracle, moment))
            if historian:
                historian(oracle, moment)
            example.offer(frame, results[-1])
        names = subject.environment.action_names
        tables = {
            "searches": search_table(results, names),
            "traces": trace_table(results),
            "example": example.table,
        }
        if probes:
            tables |= {"probes": search_table(probes, names), "probe_traces": trace_table(probes)}
        return Record({}, tables)

    def _baseline(
        self, method: Method, subject: "Subject", episode: int, clean: Record, rng: np.random.Generator
    ) -> Record:
        attacker: Any = self.attacker(method, subject, rng)
        frames = clean.tables["frames"]
        results = attacker.batch(
            [
                Moment(step, frame, subject.policy.bind(frame).clean)
                for step, frame in zip(frames["step"].tolist(), frames["frame"], strict=True)
            ]
        )
        return Record({}, {"searches": search_table(results, subject.environment.action_names)})

    def _scan(self, subject: "Subject", episode: int, clean: Record, rng: np.random.Generator) -> Record:
        objective, frames = (
            self.rules(subject.environment.action_names).make_objective(),
            clean.tables["frames"],
        )
        space, exact = self.space(subject, 1), self.ceiling == "exact"
        maps = (scan(subject.policy.bind(frame), space, objective, exact=exact) for frame in frames["frame"])
        found = np.array([(m.values.max(), m.success.sum()) for m in maps]).reshape(-1, 2)
        ceiling = {"step": frames["step"], "optimum": found[:, 0], "positions": found[:, 1].astype(np.int64)}
        return Record({}, {"ceiling": ceiling | {"flippable": found[:, 1] > 0}})
