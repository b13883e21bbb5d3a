"""Ranks contestants, tests the leader against each of the rest, and corrects for making many tests.

Six episodes are the least for a test, since with fewer even winning every episode is not significant. Contestants with
no success, and attacks that lose the agent no return, follow all others. If no search succeeds, there are no verdicts.
If no test is possible, the first row has the verdict `too few episodes` too.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from .intervals import LEVEL, Estimate
from .rows import Row

LEADER, WORSE, UNDECIDED, TOO_FEW = "leader", "worse", "not separated", "too few episodes"
BETTER = "better"  # of a control that does significantly more harm than the best attack
UNRANKED: Row = dict.fromkeys(("rank", "p_value", "verdict"))


def rank(losses: Sequence[Estimate], tiers: Sequence[int] = (), order: Sequence[float] = ()) -> list[Row]:
    """Return `rank`, `p_value` and `verdict` for each contestant, in the order given. The lowest mean loss leads.

    A contestant comes after all those of a lower tier, whatever its loss. Only one of tier 0 can be the leader.
    `order` has the values to sort by, if they are not the mean losses that are tested.
    """
    if not losses:
        return []
    tiers = tiers or [0] * len(losses)
    first, *rest = np.lexsort((order or [loss.mean for loss in losses], tiers)).tolist()
    p_values = against_the_best([(losses[i] - losses[first]).p_value() for i in rest])
    rows = {first: UNRANKED | {"rank": 1}}
    if rest and not tiers[first]:
        rows[first]["verdict"] = TOO_FEW if np.isnan(p_values).all() else LEADER
    for place, (i, p) in enumerate(zip(rest, p_values, strict=True), 2):
        verdict = WORSE if p < LEVEL and losses[i].mean > losses[first].mean else UNDECIDED
        rows[i] = {"rank": place, "p_value": p, "verdict": TOO_FEW if np.isnan(p) else verdict}
    return [rows[i] for i in range(len(losses))]


def against_the_best(p_values: ArrayLike) -> Floats:
    """Correct the tests of a leader against each of the rest, as a model confidence set does (Hansen et al., 2011).

    The rest leave one by one, the clearest case first. Any of those still in might have led, so each step is corrected
    for the pairs among them, and no longer for those who have left.
    """
    still_in = np.arange(np.size(p_values) + 1, 1, -1)
    return _step_down(p_values, still_in * (still_in - 1) // 2)


def holm(p_values: ArrayLike) -> Floats:
    """Apply Holm's step-down correction. NaNs stay, and count as members of the family."""
    return _step_down(p_values, np.arange(np.size(p_values), 0, -1))


def _step_down(p_values: ArrayLike, factors: Ints) -> Floats:
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * factors), 1)
    return adjusted
