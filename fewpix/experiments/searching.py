"""The settings that `Comparison` and `Attack` share: who searches, for what, under which threat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays import Floats, Frames
from ..components.component import Component
from ..errors import check_choice, check_number
from ..space import PixelSpace
from ..triggers import Threshold, Trigger
from .experiment import Experiment, as_tuple, check_listed, whole_numbers

if TYPE_CHECKING:
    from ..attackers.rules import Attacker, SearchRules
    from ..runs.records import Table
    from ..search import SearchResult
    from .clean import Subject


@dataclass(frozen=True)
class Method:
    """A few-pixel search, or with no `optimizer` the baseline that `key` names."""

    key: dict[str, Any]
    optimizer: Component | None = None
    init: Component | None = None


@dataclass(frozen=True, kw_only=True)
class SearchExperiment(Experiment):
    """Components are names such as "ga(population=20)", `module:name`, or objects.

    Attributes:
        optimizers, initializers, pixels: every combination of these is a contestant.
        baselines: further contestants: "cw" (white-box), and for an Attack "force" (no pixels).
        budget: queries per frame.
        starts: the most candidates that an initializer may propose per frame.
        early_stop: end a search at its first success.
        forget: make each optimizer anew for every frame.
        paint, channels, values: the threat; see `PixelSpace`.
    """

    optimizers: Any = ("ga",)
    initializers: Any = ("random",)
    pixels: Any = (1,)
    baselines: Any = ()
    objective: Any = "discrepancy"
    budget: int = 400
    starts: int = 10
    early_stop: bool = True
    forget: bool = False
    paint: str = "replace"
    channels: str = "all"
    values: str = "any"

    known_baselines: ClassVar[tuple[str, ...]] = ("cw",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("optimizers", tuple(item for item in as_tuple(self.optimizers) if item != "none"))
        self._set("initializers", as_tuple(self.initializers))
        self._set("baselines", tuple(dict.fromkeys(as_tuple(self.baselines))))
        self._set("pixels", whole_numbers("pixels", self.pixels, 1))
        check_listed("optimizers", self.optimizers + self.baselines)
        check_listed("initializers", self.initializers)
        check_listed("pixels", self.pixels)
        for baseline in self.baselines:
            check_choice("baseline", baseline, self.known_baselines)
        PixelSpace(paint=self.paint, channels=self.channels, values=self.values)
        check_number("budget", self.budget, 1, whole=True)
        check_number("starts", self.starts, 0, whole=True)

    def rules(self, action_names: Sequence[str]) -> "SearchRules":
        from ..attackers.rules import SearchRules

        return SearchRules(
            objective=Component.of("objective", self.objective),
            action_names=action_names,
            budget=self.budget,
            starts=self.starts,
            early_stop=self.early_stop,
            forget=self.forget,
        )

    def space(self, subject: "Subject", pixels: int) -> PixelSpace:
        shape = subject.policy.info.input_shape
        return PixelSpace(pixels=pixels, shape=shape, paint=self.paint, channels=self.channels, values=self.values)

    def methods(self) -> Iterator[Method]:
        """Every contestant, before triggers. Making each component once finds wrong names and settings."""
        optimizers, initializers = (
            Component.each("optimizer", self.optimizers),
            Component.each("initializer", self.initializers),
        )
        for component in (*optimizers, *initializers, Component.of("objective", self.objective)):
            component.make()
        for pixels in self.pixels:
            for optimizer in optimizers:
                for init in initializers:
                    key = {
                        "access": "black-box",
                        "optimizer": optimizer.label,
                        "init": init.label,
                        "pixels": pixels,
                    }
                    yield Method(key, optimizer, init)
        for name in self.baselines:
            yield Method(
                {
                    "access": "white-box" if name == "cw" else "control",
                    "optimizer": name,
                    "init": None,
                    "pixels": None,
                }
            )

    def attacker(self, method: Method, subject: "Subject", rng: np.random.Generator) -> "Attacker":
        from ..attackers.force import ForcedAction
        from ..attackers.pixels import PixelAttacker

        rules = self.rules(subject.environment.action_names)
        if method.optimizer and method.init:
            return PixelAttacker(rules, self.space(subject, method.key["pixels"]), method.optimizer, method.init, rng)
        if method.key["optimizer"] == "force":
            return ForcedAction(rules)
        from ..baseline.attacker import WhiteBoxAttacker

        return WhiteBoxAttacker(rules, subject.policy)

    def check(self, subjects: Sequence["Subject"]) -> None:
        for subject in subjects:
            self.space(subject, max(self.pixels))
            self.rules(subject.environment.action_names).make_objective()
            if "cw" in self.baselines:
                from ..baseline.carlini_wagner import check_differentiable

                check_differentiable(subject.policy)


def make_trigger(recipe: Component, threshold: Threshold | None, clean: Floats, rng: np.random.Generator) -> Trigger:
    """A trigger, calibrated on the probabilities `[T, A]` of the episode's clean game."""
    trigger = recipe.make() if threshold is None else recipe.make(threshold=threshold)
    if hasattr(trigger, "calibrate"):
        trigger.calibrate(clean, rng)
    return trigger


class Example:
    """Keeps one attacked frame for the report: the latest flip."""

    def __init__(self) -> None:
        self.table: Table = {}

    def offer(self, frame: Frames, result: "SearchResult") -> None:
        if result.flipped and result.candidate is not None:
            row = {
                "frame": frame,
                "candidate": result.candidate,
                "clean": result.clean,
                "seen": result.probabilities,
            }
            self.table = {key: np.asarray(value)[None] for key, value in (row | {"step": result.step}).items()}
