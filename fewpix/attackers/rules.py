"""What all attackers of one frame have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Frames
from ..components.component import Component
from ..errors import check_choice
from ..informed import check_wanted, inform
from ..moment import Moment
from ..objectives import AnyOf, Objective
from ..policy import Oracle
from ..search import SearchResult
from ..space import PixelSpace
from ..threat import FEEDBACKS
from .feedback import check_feedback, check_verdicts


class Attacker(Protocol):
    """Lives for one episode."""

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Attack the oracle's frame."""


def objective_at(moment: Moment, objective: Objective, space: PixelSpace, frame: Frames) -> Objective:
    """The objective on this frame, unless the trigger has named actions to aim at."""
    return AnyOf(moment.aims) if moment.aims else inform(objective, space, frame)


@dataclass(frozen=True, kw_only=True)
class SearchRules:
    """What is the same for every contestant of a run. The experiments' settings document and check the fields."""

    objective: Component[Objective]
    action_names: Sequence[str]
    budget: int
    starts: int
    early_stop: bool
    forget: bool
    feedback: str = "probabilities"
    amplitude: int | None = None

    def __post_init__(self) -> None:
        check_choice("feedback", self.feedback, FEEDBACKS)

    def make_objective(self) -> Objective:
        """A new objective that has been told the actions' names."""
        objective = self.objective.make()
        if hasattr(objective, "name_actions"):
            objective.name_actions(self.action_names)
        check_wanted(objective)
        check_feedback(self.feedback, "objective", self.objective.label, objective)
        return objective

    def checked_objective(self, space: PixelSpace) -> Objective:
        """The same, refused if the feedback does not let it tell a success."""
        objective = self.make_objective()
        on_blank = inform(objective, space, np.zeros(space.shape, np.uint8))
        check_verdicts(self.feedback, self.objective.label, on_blank, len(self.action_names) or 2)
        return objective
