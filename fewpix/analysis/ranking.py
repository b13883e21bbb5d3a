"""Sets the leader of a group of rows against each of the rest, on the episodes that both have."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .across import MeanOverAgents
from .intervals import LEVEL
from .rows import Row
from .significance import against_the_best, holm, p_value

LEADER, WORSE, UNDECIDED, TOO_FEW = "leader", "worse", "not separated", "too few episodes"
BETTER = "better"  # of a control that does significantly more harm than the best attack


def rank(
    group: list[Row],
    by: str,
    totals: Sequence[pd.DataFrame | None],
    difference: Callable[..., Floats],
    tier: Callable[[Row], int] = lambda row: 0,
) -> list[Row]:
    """The rows, lowest `by` first, with `rank`, `p_value` and `verdict`.

    The leader is picked from the same data, so any pair might have been the one tested: Holm's correction
    therefore runs over all pairs.

    Args:
        totals: for each row, columns of per-episode totals, indexed by episode. None leaves the row unranked.
        difference: computes the difference of two rows from the first one's column sums and then the second's.
        tier: a row comes after all those of a lower tier, whatever its value. Only one of tier 0 can be the leader.
    """
    tables = {i: table for i, table in enumerate(totals) if table is not None and len(table)}
    contenders = {i: (table.index.to_numpy(), table.to_numpy(np.float64)) for i, table in tables.items()}
    ranked = sorted(contenders, key=lambda i: (tier(group[i]), np.nan_to_num(group[i][by], nan=np.inf)))
    for row in group:
        row |= {"rank": None, "p_value": None, "verdict": None}
    pairs = list(combinations(ranked, 2))
    paired = [_shared_episodes(contenders[a], contenders[b]) for a, b in pairs]
    adjusted = holm([p_value(difference, *columns) for columns in paired])
    for place, i in enumerate(ranked, 1):
        group[i]["rank"] = place
    if pairs and np.isfinite(group[ranked[0]][by]):
        group[ranked[0]]["verdict"] = _first_verdict(adjusted[: len(ranked) - 1], tier(group[ranked[0]]))
        for i, p, columns in zip(ranked[1:], adjusted, paired, strict=False):  # the leader's pairs come first
            behind = p < LEVEL and difference(*columns.sum(axis=1)) < 0
            group[i] |= {"p_value": p, "verdict": _verdict(p, behind=bool(behind))}
    return [group[i] for i in ranked] + [row for i, row in enumerate(group) if i not in contenders]


def _first_verdict(p_values: Floats, tier: int) -> str | None:
    if tier or not len(p_values):
        return None
    return TOO_FEW if np.isnan(p_values).all() else LEADER


def _verdict(p: float, *, behind: bool) -> str:
    if np.isnan(p):
        return TOO_FEW
    return WORSE if p < LEVEL and behind else UNDECIDED


def _shared_episodes(first: tuple[Ints, Floats], second: tuple[Ints, Floats]) -> Floats:
    """Stack two rows' totals, each given with its episodes, as `[columns of both, episodes that both have]`."""
    _, in_first, in_second = np.intersect1d(first[0], second[0], assume_unique=True, return_indices=True)
    return np.concatenate([first[1][in_first], second[1][in_second]], axis=1).T


def rank_losses(losses: Sequence[MeanOverAgents], prefix: str = "", tiers: Sequence[int] | None = None) -> list[Row]:
    """Return `rank`, `p_value` and `verdict` for each contestant on the same episodes. The lowest mean loss leads.

    A contestant comes after all those of a lower tier, whatever its loss. Only one of tier 0 can be the leader.
    """
    tiers = tiers or [0] * len(losses)
    first, *rest = np.lexsort(([loss.mean for loss in losses], tiers)).tolist()
    adjusted = against_the_best([(losses[i] - losses[first]).p_value() for i in rest])
    columns: dict[int, tuple[int, float | None, str | None]] = {
        first: (1, None, _first_verdict(adjusted, tiers[first]))
    }
    for place, (i, p) in enumerate(zip(rest, adjusted, strict=True), 2):
        columns[i] = (place, p, _verdict(p, behind=losses[i].mean > losses[first].mean))
    names = [prefix + name for name in ("rank", "p_value", "verdict")]
    return [dict(zip(names, columns[i], strict=True)) for i in range(len(losses))]
