"""C&W as an Attacker, so that it can stand beside the few-pixel searches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..attackers.rules import SearchRules
from ..moment import Moment
from ..objectives import evaluate, rate_actions
from ..policy import Oracle, Policy
from ..search import SearchResult, unperturbed
from .carlini_wagner import carlini_wagner, check_differentiable


class WhiteBoxAttacker:
    """Any flip will do, unless the objective accepts only some actions: then its favourite is the target."""

    def __init__(self, rules: SearchRules, policy: Policy) -> None:
        check_differentiable(policy)
        self._policy, self._objective = policy, rules.make_objective()

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        return self.batch([moment])[0]

    def batch(self, moments: Sequence[Moment]) -> list[SearchResult]:
        """Attack several frames at once."""
        results = [unperturbed(self._objective, m.probabilities, m.probabilities, m.step) for m in moments]
        targets = {i: self._target(result) for i, result in enumerate(results) if not result.already_met}
        for targeted in (False, True):
            chosen = [i for i, target in targets.items() if (target is not None) == targeted]
            if not chosen:
                continue
            frames, wanted = [moments[i].frame for i in chosen], np.array([targets[i] for i in chosen])
            found = carlini_wagner(self._policy, frames, target=wanted if targeted else None)
            for k, (i, l2, linf) in enumerate(zip(chosen, found.l2, found.linf, strict=True)):
                seen = found.probabilities[k] if found.success[k] else results[i].clean
                values, success = evaluate(self._objective, results[i].clean, seen[None])
                results[i] = replace(
                    results[i],
                    probabilities=seen,
                    value=values[0],
                    success=bool(success[0]),
                    queries=found.steps,
                    first_success=found.steps if success[0] else 0,
                    l0=int(np.count_nonzero(found.delta[k])),
                    l2=l2,
                    linf=linf,
                    seconds=found.seconds / len(chosen),
                    policy_seconds=found.seconds / len(chosen),
                )
        return results

    def _target(self, untouched: SearchResult) -> int | None:
        _, values, success = rate_actions(self._objective, untouched.clean)
        if np.count_nonzero(success) in (0, len(success) - 1):
            return None
        return int(np.lexsort((untouched.clean, values, success))[-1])
