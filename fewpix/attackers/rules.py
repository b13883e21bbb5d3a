"""What all attackers of one frame share, and the control that forces an action with no pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import hooks
from ..arrays import Frames
from ..components.component import Component
from ..components.digest import is_built_in
from ..objectives import EXTRAS, AnyOf, Objective, check_keywords, on_frame, rate_actions
from ..policy import Oracle
from ..search import SearchResult, unperturbed
from ..space import PixelSpace
from ..triggers import Moment
from .feedback import check_feedback, check_verdicts, limit_feedback

Attacker = Callable[[Oracle, Moment], SearchResult]  # it attacks the oracle's frame, and lives for one episode


def objective_at(moment: Moment, objective: Objective, space: PixelSpace, frame: Frames) -> Objective:
    """The objective on this frame, unless the trigger has named actions to aim at."""
    return AnyOf(moment.aims) if moment.aims else on_frame(objective, space, frame, moment.step)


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

    def make_objective(self) -> Objective:
        """A new objective that has been told the actions' names."""
        objective = self.objective.make()
        hooks.name_actions(objective)(self.action_names)
        check_keywords("objective", objective, EXTRAS)
        check_feedback(self.feedback, "objective", self.objective.label, objective)
        return objective

    def shows_failures(self, space: PixelSpace) -> bool:
        """Whether a candidate that fails the objective may be shown. A user's failure can mean "not allowed"."""
        objective = self.make_objective()
        if is_built_in(type(objective).__call__) or hooks.shows_failures(objective):
            return True
        uniform = np.full((2, len(self.action_names)), 1 / len(self.action_names))
        _, success = on_frame(objective, space, np.zeros(space.shape, np.uint8))(uniform[0], uniform)
        return np.ndim(success) == 0

    def checked_objective(self, space: PixelSpace) -> Objective:
        """A new objective, which is refused if it cannot tell a success from the feedback that is allowed."""
        objective = self.make_objective()
        on_blank = on_frame(objective, space, np.zeros(space.shape, np.uint8))
        check_verdicts(self.feedback, self.objective.label, on_blank, len(self.action_names) or 2)
        return objective


class ForcedAction:
    """The control that paints no pixels: the agent is made to take the action that the objective rates highest."""

    def __init__(self, rules: SearchRules) -> None:
        self._objective, self._feedback = rules.make_objective(), rules.feedback

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        objective = objective_at(moment, self._objective, PixelSpace(shape=oracle.frame.shape), oracle.frame)
        limited, seen = limit_feedback(self._feedback, oracle, moment)
        clean = seen.probabilities
        untouched = unperturbed(objective, clean, limited.clean, moment.step)
        untouched = replace(untouched, clean=moment.probabilities, probabilities=oracle.clean)
        if untouched.already_met:
            return untouched
        certain, values, success = rate_actions(objective, clean)
        best = np.lexsort((clean, values, success))[-1]  # of equals, the one that the policy likes best
        return replace(untouched, probabilities=certain[best], value=values[best], success=bool(success[best]))
