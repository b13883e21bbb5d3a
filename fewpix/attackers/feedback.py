"""What an attacker sees of the policy: all the probabilities or, with hard-label feedback, only the action.

Hard labels replace the probabilities in the queries' answers, the clean frame, the objective's input, the history and
the trigger of `attack`. The records keep the true ones. An objective is tested on synthetic probabilities, and refused
if its success depends on more than the two actions, as that of `least-likely` and `damage` does. `tradeoff` and the
distances are refused too, as are `attack`'s triggers `entropy` and `gap`, and `random` unless it is given a share.
"""

from dataclasses import replace

import numpy as np

from .. import hooks
from ..arrays import Floats, softmax
from ..errors import FewpixError
from ..objectives import Objective, evaluate
from ..painting import Edits
from ..policy import Oracle
from ..triggers import Moment

_REFUSAL = "The {} {} needs probabilities, which --feedback action hides. Choose another."


def action_only(probabilities: Floats) -> Floats:
    """Probabilities `[..., A]` that tell the greedy action and nothing else: 1 for it, and 0 for the others."""
    chosen = (np.arange(probabilities.shape[-1]) == probabilities.argmax(axis=-1, keepdims=True)).astype(np.float64)
    chosen.setflags(write=False)
    return chosen


def seen_with(feedback: str, probabilities: Floats) -> Floats:
    """The probabilities `[..., A]` as an attacker with this feedback sees them."""
    return probabilities if feedback == "probabilities" else action_only(probabilities)


class _ActionOracle(Oracle):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle.frame, None)
        self._oracle, self._clean = oracle, action_only(oracle.clean)

    def respond(self, edits: Edits) -> Floats:
        return action_only(self._oracle.respond(edits))


def limit_feedback(feedback: str, oracle: Oracle, moment: Moment) -> tuple[Oracle, Moment]:
    """The oracle and the moment as an attacker with this feedback meets them."""
    if feedback == "probabilities":
        return oracle, moment
    return _ActionOracle(oracle), replace(moment, probabilities=action_only(moment.probabilities))


def check_feedback(feedback: str, role: str, label: str, component: object) -> None:
    """Refuse a component that declares `needs_probabilities` when the feedback is hard-label."""
    if feedback == "action" and hooks.needs_probabilities(component):
        raise FewpixError(_REFUSAL.format(role, label))


def check_verdicts(feedback: str, label: str, objective: Objective, actions: int) -> None:
    """Refuse an objective whose success is not decided by the two actions alone. Its rate would be a false one."""
    if feedback == "probabilities":
        return
    rng = np.random.default_rng(0)
    for sharpness in (0.01, 1, 10):
        made_up = softmax(rng.normal(0, sharpness, (64, actions)))
        for clean in made_up[:8]:
            seen = evaluate(objective, action_only(clean), action_only(made_up))[1]
            if not np.array_equal(seen, evaluate(objective, clean, made_up)[1]):
                raise FewpixError(_REFUSAL.format("objective", label))
