"""C&W as an Attacker, so that it can stand beside the few-pixel searches.

If the objective accepts only some actions, it aims for the one that the objective values most. An objective that reads
the pixels gets the perturbation as one candidate that covers every position, with fractional changes.
Beside it, the tables show every contestant's norms.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from ..attackers.rules import SearchRules, objective_at
from ..objectives import FrameObjective, Objective, check_values, rate_actions
from ..policy import Oracle, Policy
from ..search import SearchResult, unperturbed
from ..space import PixelSpace
from ..triggers import Moment
from .carlini_wagner import carlini_wagner, check_differentiable


class WhiteBoxAttacker:
    """Attacks with C&W: untargeted, or targeted at the objective's best action if it accepts only some."""

    def __init__(self, rules: SearchRules, policy: Policy) -> None:
        check_differentiable(policy)
        self._policy, self._objective = policy, rules.make_objective()

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        return self.batch([moment])[0]

    def batch(self, moments: Sequence[Moment]) -> list[SearchResult]:
        """Attack several frames at once."""
        objectives = [objective_at(m, self._objective, PixelSpace(shape=m.frame.shape), m.frame) for m in moments]
        results = [
            unperturbed(objective, moment.probabilities, moment.probabilities, moment.step)
            for objective, moment in zip(objectives, moments, strict=True)
        ]
        targets = {
            i: _target(objectives[i], result.clean) for i, result in enumerate(results) if not result.already_met
        }
        for targeted in (False, True):
            chosen = [i for i, target in targets.items() if (target is not None) == targeted]
            if not chosen:
                continue
            frames, wanted = [moments[i].frame for i in chosen], np.array([targets[i] for i in chosen])
            found = carlini_wagner(self._policy, frames, target=wanted if targeted else None)
            for k, (i, l2, linf) in enumerate(zip(chosen, found.l2, found.linf, strict=True)):
                seen = found.probabilities[k] if found.success[k] else results[i].clean
                values, success = _judge(objectives[i], results[i].clean, seen, found.delta[k])
                results[i] = replace(
                    results[i],
                    probabilities=seen,
                    value=values.flat[0],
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


def _target(objective: Objective, clean: Floats) -> int | None:
    _, values, success = rate_actions(objective, clean)
    if np.count_nonzero(success) in (0, len(success) - 1):
        return None
    return int(np.lexsort((clean, values, success))[-1])


def _judge(objective: Objective, clean: Floats, seen: Floats, delta: NDArray[np.floating]) -> tuple[Floats, Bools]:
    """To an objective that sees pixels, a perturbation `[C, H, W]` in 0..1 is a candidate with every position."""
    if not isinstance(objective, FrameObjective):
        return check_values(objective(clean, seen[None]), 1)
    changes = 255 * delta.reshape(len(delta), -1).T.astype(np.float64)
    newest = np.rint(objective.frame[-1].ravel() + changes[:, -1]).astype(np.int64)
    candidate = np.column_stack([*np.indices(delta.shape[1:]).reshape(2, -1), newest])
    return check_values(objective.given(clean, seen[None], candidate[None], changes[None]), 1)
