"""Contestants that made identical searches, as two presets of one algorithm do. They are ranked as one.

Their outcomes must agree on every frame of every agent at that size, with at least ten successes after the first query,
at five or more different costs. They count once in the correction for many tests.
"""

from collections.abc import Callable

import pandas as pd

from ...analysis.rows import Row
from ..summaries.contestants import name

_FEWEST_SUCCESSES = 10  # after the first query; fewer could agree by chance
_FEWEST_COSTS = 5  # different ones among those successes
_RANKING = ("rank", "p_value", "verdict", "area_rank", "area_p_value", "area_verdict")


def originals(searches: pd.DataFrame, by: str) -> dict[int, int]:
    """Map each contestant that repeats an earlier one's outcome on every frame of every policy to that one."""
    measure = {"amplitude": ["linf"], "hypervolume": ["hypervolume"]}.get(by, [])
    outcomes = searches[["pixels", "episode", "step", "cost", "success", *measure]].astype(float)
    hashes = pd.util.hash_pandas_object(outcomes.assign(policy=searches.policy), index=False)
    signatures = hashes.groupby(searches.contestant).agg(frozenset)
    telling = searches[searches.success & (searches.cost > 1) & searches.pixels.notna()].groupby("contestant").cost
    enough = (telling.size() >= _FEWEST_SUCCESSES) & (telling.nunique() >= _FEWEST_COSTS)
    first_with: dict[frozenset[int], int] = {}
    found = {number: first_with.setdefault(signatures[number], number) for number in enough.index[enough]}
    return {number: first for number, first in found.items() if number != first}


def ranked_as_one(group: list[Row], copies: dict[int, int], ranking: Callable[[list[Row]], list[Row]]) -> list[Row]:
    """Apply `ranking` to a group without its `copies`, and put each copy after its original, with the same verdicts.

    Every row gets `same_as`: the names of the others that made its searches, or None.
    """
    sets: dict[int, list[Row]] = {}
    for row in group:
        number: int = row["contestant"]
        sets.setdefault(copies.get(number, number), []).append(dict(row))
    for rows in sets.values():
        for row in rows:
            row["same_as"] = " = ".join(name(other) for other in rows if other is not row) or None
    others = {first["contestant"]: rest for first, *rest in sets.values()}
    made = []
    for row in ranking([rows[0] for rows in sets.values()]):
        verdicts = {key: row[key] for key in _RANKING if key in row}
        made += [row, *(dict.fromkeys(row) | copy | verdicts for copy in others[row["contestant"]])]
    return made


def without_copies(group: list[Row]) -> list[Row]:
    """Keep the first row of each set of identical contestants in a ranked group."""
    kept: list[Row] = []
    for row in group:
        if not (kept and row["same_as"] and row["rank"] and row["rank"] == kept[-1]["rank"]):
            kept.append(row)
    return kept


def joint_name(row: Row) -> str:
    """The name of a row's contestant, with those that made the same searches: "nevergrad = nevergrad-discrete"."""
    return f"{name(row)} = {row['same_as']}" if row["same_as"] else name(row)
