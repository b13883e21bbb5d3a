"""From the settings of a searching experiment to its methods, and from a method to its attacker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..arrays import Floats
from ..attackers.force import ForcedAction
from ..attackers.pixels import PixelAttacker
from ..attackers.rules import Attacker, SearchRules
from ..components.component import Component
from ..initializers import Initializer
from ..policy import Policy
from ..problem import Optimizer
from ..runs.identity import Identity
from ..runs.manifest import Key
from ..space import PixelSpace
from ..triggers import Threshold, Trigger
from .searching import SearchExperiment
from .subjects import Subject
from .surrogates import Surrogate, surrogates

_BASELINE_REVISIONS = {"cw": 1, "force": 1, "scan": 1}  # raise one when a correction changes its results


@dataclass(frozen=True)
class PixelSearch:
    """A few-pixel method."""

    optimizer: Component[Optimizer]
    init: Component[Initializer]
    pixels: int
    surrogate: Surrogate | None = None

    @property
    def key(self) -> Key:
        key: Key = {
            "access": "black-box",
            "optimizer": self.optimizer.label,
            "init": self.init.label,
            "pixels": self.pixels,
        }
        return key | {"surrogate": self.surrogate.label} if self.surrogate else key

    @property
    def parts(self) -> dict[str, Identity]:
        return {"optimizer": self.optimizer.resolved, "init": self.init.resolved}


@dataclass(frozen=True)
class Baseline:
    """A method that searches no pixels: "cw", "force", or the exhaustive "scan"."""

    name: str

    @property
    def key(self) -> Key:
        access = "white-box" if self.name == "cw" else "control"
        return {"access": access, "optimizer": self.name, "init": None, "pixels": None}

    @property
    def parts(self) -> dict[str, Identity]:
        return {"optimizer": {"revision": _BASELINE_REVISIONS[self.name]}}


Method = PixelSearch | Baseline


def pixel_searches(settings: SearchExperiment) -> Iterator[PixelSearch]:
    """Every combination. Making each component once finds wrong names and hyper-parameters."""
    optimizers = Component[Optimizer].each("optimizer", settings.optimizers)
    initializers = Component[Initializer].each("initializer", settings.initializers)
    for optimizer in optimizers:
        optimizer.make()
    for init in initializers:
        init.make()
    search_rules(settings, ()).objective.make()
    searched: Sequence[Surrogate | None] = surrogates(settings) or [None]
    for pixels, optimizer, init, surrogate in product(settings.pixels, optimizers, initializers, searched):
        yield PixelSearch(optimizer, init, pixels, surrogate)


def methods(settings: SearchExperiment) -> Iterator[Method]:
    """The few-pixel methods, and then the baselines."""
    yield from pixel_searches(settings)
    yield from map(Baseline, settings.baselines)


def search_rules(settings: SearchExperiment, action_names: Sequence[str]) -> SearchRules:
    """What the settings ask of every search."""
    return SearchRules(
        objective=Component.of("objective", settings.objective),
        action_names=action_names,
        budget=settings.budget,
        starts=settings.starts,
        early_stop=settings.early_stop,
        forget=settings.forget,
        feedback=settings.feedback,
        amplitude=settings.amplitude,
    )


def pixel_space(settings: SearchExperiment, shape: tuple[int, int, int], pixels: int) -> PixelSpace:
    """The candidates of this size for frames of this shape."""
    return PixelSpace(
        pixels=pixels,
        shape=shape,
        paint=settings.paint,
        channels=settings.channels,
        values=settings.values,
        amplitude=settings.amplitude,
    )


def pixel_attacker(
    settings: SearchExperiment,
    method: PixelSearch,
    policy: Policy,
    action_names: Sequence[str],
    rng: np.random.Generator,
) -> PixelAttacker:
    """A new attacker, which knows nothing yet."""
    space = pixel_space(settings, policy.info.input_shape, method.pixels)
    rules, surrogate = search_rules(settings, action_names), method.surrogate.policy if method.surrogate else None
    return PixelAttacker(
        rules, space, method.optimizer, method.init, rng, surrogate=surrogate, random_victim=policy.answers_vary
    )


def attacker(settings: SearchExperiment, method: Method, subject: Subject, rng: np.random.Generator) -> Attacker:
    """The same for any method."""
    names = subject.environment.action_names
    if isinstance(method, PixelSearch):
        return pixel_attacker(settings, method, subject.policy, names, rng)
    if method.name == "force":
        return ForcedAction(search_rules(settings, names))
    from ..baseline.attacker import WhiteBoxAttacker  # it imports torch

    return WhiteBoxAttacker(search_rules(settings, names), subject.policy)


def make_trigger(
    recipe: Component[Trigger],
    threshold: Threshold | None,
    clean: Floats,
    rng: np.random.Generator,
    action_names: Sequence[str] = (),
) -> Trigger:
    """A trigger, calibrated on the probabilities `[T, A]` of the episode's clean game."""
    trigger = recipe.make() if threshold is None else recipe.make(threshold=threshold)
    if action_names and hasattr(trigger, "name_actions"):
        trigger.name_actions(action_names)
    if hasattr(trigger, "calibrate"):
        trigger.calibrate(clean, rng)
    return trigger
