"""The control: what a perfect attacker would achieve, with no pixels at all."""

from dataclasses import replace

import numpy as np

from ..moment import Moment
from ..objectives import rate_actions
from ..policy import Oracle
from ..search import SearchResult, unperturbed
from .rules import SearchRules


class ForcedAction:
    """The agent simply takes the action that the objective likes best."""

    def __init__(self, rules: SearchRules) -> None:
        self._objective = rules.make_objective()

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        clean = moment.probabilities
        untouched = unperturbed(self._objective, clean, oracle.clean, moment.step)
        if untouched.already_met:
            return untouched
        certain, values, success = rate_actions(self._objective, clean)
        best = np.lexsort((clean, values, success))[-1]  # of equals, the one that the policy likes best
        return replace(untouched, probabilities=certain[best], value=values[best], success=bool(success[best]))
