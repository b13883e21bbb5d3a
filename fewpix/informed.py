"""Objectives that see more than probabilities. They ask by naming keyword-only parameters with no default."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats, Frames, Ints
from .errors import FewpixError
from .objectives import Objective
from .space import PixelSpace

EXTRAS = ("changes", "candidates", "frame")


class Informed:
    """Such an objective on one frame, as an ordinary one.

    Called with probabilities alone, as by whoever rates made-up ones, it is told that no pixel has changed.
    """

    def __init__(self, objective: Callable[..., tuple[Floats, Bools]], space: PixelSpace, frame: Frames) -> None:
        self.objective, self.space, self.frame, self._wanted = objective, space, frame, wanted(objective)

    def __call__(self, clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
        shape = len(perturbed), self.space.pixels
        nothing = np.zeros((*shape, len(self.frame)), np.int64)
        return self.given(clean, perturbed, np.zeros((*shape, 3), np.int64), nothing)

    def of(self, clean: Floats, perturbed: Floats, candidates: Ints) -> tuple[Floats, Bools]:
        """Its answer for candidates `[B, n, 3]` of the space."""
        changes = self.space.threat.edits(self.frame, candidates).changes(self.frame)
        return self.given(clean, perturbed, candidates.copy(), changes)

    def given(
        self, clean: Floats, perturbed: Floats, candidates: Ints, changes: NDArray[np.number]
    ) -> tuple[Floats, Bools]:
        """Its answer for any changes `[B, n, C]`, in grey levels."""
        extras = {"changes": changes, "candidates": candidates, "frame": self.frame}
        return self.objective(clean, perturbed, **{name: extras[name] for name in self._wanted})


def inform(objective: Objective, space: PixelSpace, frame: Frames) -> Objective:
    """The objective itself if it asks for nothing more, and otherwise an Informed."""
    return Informed(objective, space, frame) if wanted(objective) else objective


def answer(objective: Objective, clean: Floats, perturbed: Floats, candidates: Ints) -> object:
    """What an objective from `inform` says of candidates, unchecked."""
    return objective.of(clean, perturbed, candidates) if type(objective) is Informed else objective(clean, perturbed)


def declared(component: object, name: str) -> object:
    """An optional attribute of a component as its author wrote it, or None."""
    if isinstance(component, Informed):
        component = component.objective
    if isinstance(component, functools.partial):
        component = component.func
    return getattr(component, name, None)


def wanted(objective: Callable[..., object]) -> tuple[str, ...]:
    """Which of the extras an objective asks for."""
    if isinstance(objective, functools.partial):
        return tuple(name for name in wanted(objective.func) if name not in objective.keywords)
    if isinstance(objective, MethodType):
        return _required_keywords(objective.__func__)
    return _required_keywords(objective if isinstance(objective, FunctionType) else type(objective).__call__)


@functools.lru_cache(maxsize=64)  # reading a signature takes as long as several queries
def _required_keywords(function: Callable[..., object]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled code may have none
        return ()
    return tuple(p.name for p in parameters if p.kind == p.KEYWORD_ONLY and p.default is p.empty)


def check_wanted(objective: Objective) -> None:
    """Refuse an objective that asks for what nobody will give it."""
    for name in wanted(objective):
        if name not in EXTRAS:
            raise FewpixError(
                f"The objective needs '{name}'. It may ask for {', '.join(EXTRAS)}; give any other parameter a value."
            )
