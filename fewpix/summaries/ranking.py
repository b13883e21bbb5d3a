"""Sets the leader of a group of rows against each of the rest, on the episodes that both have."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..statistics import FEWEST_EPISODES, LEVEL, holm, p_value

if TYPE_CHECKING:
    from ..runs.reader import Run

Row = dict[str, Any]

LEADER, WORSE, UNDECIDED, TOO_FEW = "leader", "worse", "not separated", "too few episodes"


def contestants(run: "Run", table: pd.DataFrame) -> Iterator[tuple[Row, pd.DataFrame]]:
    """For each policy and contestant with a finished unit: the start of its row, and its part of a table."""
    parts = table.groupby(["policy", "contestant"]).indices
    for label, c in sorted(
        run.games.groupby(["policy", "contestant"]).indices, key=lambda k: (run.labels.index(k[0]), k[1])
    ):
        key = run.manifest["contestants"][c]
        if key["access"] != "ceiling":
            yield (
                {"policy": label, "optimizer": key["optimizer"]} | key | {"contestant": c},
                table.iloc[parts.get((label, c), [])],
            )


def groups(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows by policy and size. Baselines have no size, so they form their own group."""
    grouped: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        grouped.setdefault((row["policy"], row["pixels"]), []).append(row)
    return list(grouped.values())


def rank(group: list[Row], by: str, totals: list[pd.DataFrame], difference: Callable[..., Floats]) -> list[Row]:
    """The rows, lowest `by` first, with `rank`, `p_value` and `verdict`.

    The leader is picked from the same data, so any pair might have been the one tested: Holm's correction
    therefore runs over all pairs.

    Args:
        totals: for each row, columns of per-episode totals, indexed by episode.
        difference: of two rows, from the first one's column sums and then the second's.
    """
    ranked = [i for i, row in enumerate(group) if row["access"] == "black-box" and len(totals[i])]
    ranked.sort(key=lambda i: np.nan_to_num(group[i][by], nan=np.inf))
    for row in group:
        row |= {"rank": None, "p_value": None, "verdict": None}
    pairs = list(combinations(ranked, 2))
    paired = [_shared_episodes(totals[a], totals[b]) for a, b in pairs]
    adjusted = holm([p_value(difference, *columns) for columns in paired])
    for place, i in enumerate(ranked, 1):
        group[i]["rank"] = place
    if pairs and np.isfinite(group[ranked[0]][by]):
        group[ranked[0]]["verdict"] = LEADER
        for i, p, columns in zip(ranked[1:], adjusted, paired, strict=False):  # the leader's pairs come first
            behind = p < LEVEL and difference(*columns.sum(axis=1)) < 0
            group[i] |= {"p_value": p, "verdict": TOO_FEW if np.isnan(p) else WORSE if behind else UNDECIDED}
    return [group[i] for i in ranked] + [row for i, row in enumerate(group) if i not in ranked]


def _shared_episodes(first: pd.DataFrame, second: pd.DataFrame) -> Floats:
    """The columns of both, as rows of one array, on the episodes that both have."""
    _, own, other = np.intersect1d(first.index, second.index, return_indices=True)
    return np.concatenate([first.to_numpy()[own], second.to_numpy()[other]], axis=1).T.astype(np.float64)


def name(row: Row) -> str:
    """A contestant in words, such as "ga + previous"."""
    text = row["optimizer"] + (f" + {row['init']}" if row["init"] not in (None, "random") else "")
    if "trigger" in row:
        text += f" ({row['trigger']}" + ("" if row["threshold"] is None else f" {row['threshold']}") + ")"
    return text


def place(row: Row) -> str:
    """A group in words, such as "pong-ppo, 4 pixels"."""
    pixels = row["pixels"]
    return row["policy"] + (f", {pixels} pixel{'s' * (pixels != 1)}" if pixels else "")


def standing(group: list[Row]) -> str:
    """A sentence on how firmly a ranked group's first row leads; empty if it is alone."""
    rest = [row for row in group[1:] if row["verdict"]]
    level = [name(row) for row in rest if row["verdict"] != WORSE]
    if any(row["verdict"] == TOO_FEW for row in rest):
        return f" There are too few episodes to name a winner: that takes at least {FEWEST_EPISODES}."
    if level:
        others = ", ".join(level) if len(level) <= 3 else f"{len(level)} of the other {len(rest)}"
        return f" These episodes are too few to tell it from {others}."
    return f" It beats every other contestant (p < {LEVEL}, Holm-corrected)." if rest else ""


def ratio(numerator: float, denominator: float) -> float:
    """NaN where there is nothing to divide by."""
    return numerator / denominator if denominator else np.nan


def with_interval(key: str, value: float, bounds: tuple[float, float]) -> Row:
    """The columns `key`, `key_low` and `key_high`."""
    return {key: value, f"{key}_low": bounds[0], f"{key}_high": bounds[1]}
