"""The control: what a perfect attacker would achieve, with no pixels at all."""

from dataclasses import replace

import numpy as np

from ..moment import Moment
from ..objectives import rate_actions
from ..policy import Oracle
from ..search import SearchResult, unperturbed
from ..space import PixelSpace
from .feedback import gate
from .rules import SearchRules, objective_at


class ForcedAction:
    """The agent simply takes the action that the objective likes best."""

    def __init__(self, rules: SearchRules) -> None:
        self._objective, self._feedback = rules.make_objective(), rules.feedback

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        objective = objective_at(moment, self._objective, PixelSpace(shape=oracle.frame.shape), oracle.frame)
        gated, seen = gate(self._feedback, oracle, moment)
        clean = seen.probabilities
        untouched = unperturbed(objective, clean, gated.clean, moment.step)
        untouched = replace(untouched, clean=moment.probabilities, probabilities=oracle.clean)
        if untouched.already_met:
            return untouched
        certain, values, success = rate_actions(objective, clean)
        best = np.lexsort((clean, values, success))[-1]  # of equals, the one that the policy likes best
        return replace(untouched, probabilities=certain[best], value=values[best], success=bool(success[best]))
