"""Attackers turn one frame into what the agent sees. Episodes know only this protocol."""

import copy
import functools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from .arrays import Floats
from .errors import FewpixError, check_flag, check_number
from .initializers import HISTORY, PastSearch
from .objectives import Objective, evaluate
from .plugins import Component
from .policy import Oracle
from .problem import Problem
from .search import SearchResult, search, unperturbed
from .space import PixelSpace


class Attacker(Protocol):
    """Lives for one episode."""

    def __call__(self, oracle: Oracle, step: int) -> SearchResult:
        """Attack the oracle's frame. The agent acts on the result's probabilities."""


@dataclass(frozen=True, kw_only=True)
class SearchRules:
    """What every contestant of a run has in common. The experiments document the fields."""

    objective: Component
    action_names: Sequence[str]
    budget: int = 400
    starts: int = 10
    early_stop: bool = True
    forget: bool = False

    def __post_init__(self) -> None:
        check_number("budget", self.budget, 1, whole=True)
        check_number("starts", self.starts, 0, whole=True)
        check_flag("early_stop", self.early_stop)
        check_flag("forget", self.forget)

    def make_objective(self) -> Objective:
        """A new objective that has been told the actions' names."""
        objective = self.objective.make()
        if hasattr(objective, "name_actions"):
            objective.name_actions(self.action_names)
        return objective


class PixelAttacker:
    """The few-pixel search, with its memory of the episode."""

    def __init__(
        self,
        rules: SearchRules,
        space: PixelSpace,
        optimizer: Component,
        init: Component,
        rng: np.random.Generator,
    ) -> None:
        self.rules, self.space, self.rng = rules, space, rng
        self.history: deque[PastSearch] = deque(maxlen=HISTORY)
        self._recipe, self._optimizer = optimizer, optimizer.make()
        self._initializer, self._objective = init.make(), rules.make_objective()

    def __call__(self, oracle: Oracle, step: int) -> SearchResult:
        result = self.search(oracle, step)
        if result.candidate is not None:
            candidate = result.candidate.copy()
            candidate.setflags(write=False)
            self.history.append(
                PastSearch(
                    step=step,
                    frame=oracle.frame,
                    clean=oracle.clean,
                    candidate=candidate,
                    value=result.value,
                    success=result.success,
                )
            )
        return result

    def search(self, oracle: Oracle, step: int) -> SearchResult:
        """Search without adding to the history. The initializer's time counts as the optimizer's."""
        rules, began = self.rules, perf_counter()
        problem = Problem(
            frame=oracle.frame,
            clean=oracle.clean,
            space=self.space,
            objective=self._objective,
            budget=rules.budget,
            rng=self.rng,
            step=step,
        )
        if rules.forget:
            self._optimizer = self._recipe.make()
        starts: Any = self._initializer(problem, tuple(self.history), rules.starts) if rules.starts else []
        if not hasattr(starts, "__len__"):
            raise FewpixError(f"An initializer must return candidates or an empty list, not {type(starts).__name__}.")
        how: Any = {"early_stop": rules.early_stop, "preparation": perf_counter() - began}
        return search(oracle, problem, self._optimizer, starts[: rules.starts], **how)

    def probe(self, oracle: Oracle, step: int, rng: np.random.Generator) -> SearchResult:
        """A full-budget search by a copy that knows what this attacker knows, and leaves no trace in it."""
        twin = copy.copy(self)
        twin.rules, twin.rng = replace(self.rules, early_stop=False), rng
        twin._optimizer, twin._initializer = copy.deepcopy((self._optimizer, self._initializer))
        return twin.search(oracle, step)


class ForcedAction:
    """The control: no pixels, the agent simply takes the action that the objective likes best."""

    def __init__(self, rules: SearchRules) -> None:
        self._objective = rules.make_objective()

    def __call__(self, oracle: Oracle, step: int) -> SearchResult:
        clean = oracle.clean
        untouched = unperturbed(self._objective, clean, step)
        if untouched.already_met:
            return untouched
        certain, values, success = rate_actions(self._objective, clean)
        best = np.lexsort((clean, values, success))[-1]  # of equals, the one that the policy likes best
        return replace(untouched, probabilities=certain[best], value=values[best], success=bool(success[best]))


def rate_actions(objective: Objective, clean: Floats) -> tuple[Floats, Floats, Any]:
    """For each action, probabilities that all but force it, and the objective's value and verdict on them."""
    return _certain(len(clean)), *evaluate(objective, clean, _certain(len(clean)))


@functools.cache
def _certain(actions: int) -> Floats:
    certain = np.full((actions, actions), 1e-12)
    np.fill_diagonal(certain, 1 - 1e-12 * (actions - 1))
    certain.setflags(write=False)
    return certain
