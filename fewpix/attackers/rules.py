"""What all attackers of one frame have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ..components.component import Component
from ..moment import Moment
from ..objectives import Objective
from ..policy import Oracle
from ..search import SearchResult


class Attacker(Protocol):
    """Lives for one episode."""

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Attack the oracle's frame."""


@dataclass(frozen=True, kw_only=True)
class SearchRules:
    """What is the same for every contestant of a run. The experiments' settings document and check the fields."""

    objective: Component[Objective]
    action_names: Sequence[str]
    budget: int
    starts: int
    early_stop: bool
    forget: bool

    def make_objective(self) -> Objective:
        """A new objective that has been told the actions' names."""
        objective = self.objective.make()
        if hasattr(objective, "name_actions"):
            objective.name_actions(self.action_names)
        return objective
