"""The rows of `spectrum`. Each is set against the first row that has the same frame size."""

import numpy as np
import pandas as pd

from ...analysis.across import difference_interval
from ...analysis.intervals import NO_INTERVAL, skewed_interval
from ...analysis.rows import Row, ratio, with_interval
from ...analysis.significance import FEWEST_EPISODES, holm, mean_difference, p_value
from ..results import Results
from ..summaries.contestants import name, title

SUBSETS = {"centroid": "kept", "centroid_all": "success"}


def label(row: Row) -> str:
    """The name of a row in tables and figures: its policy and, for a few-pixel search, its size and contestant."""
    return row["policy"] if row["access"] == "white-box" else f"{title(row)}, {name(row)}"


def rows(results: Results) -> list[Row]:
    """The rows of a `spectrum` run, in the order of the policies."""
    made: list[Row] = []
    references: dict[tuple[int, ...], tuple[Row, pd.DataFrame]] = {}
    for row, states in results.by_contestant(results.table("states")):
        won = states[states.success]
        row |= {
            "episodes": states.episode.nunique(),
            "states": len(states),
            "already_met": states.already_met.sum(),
            "successes": len(won),
            "success_rate": ratio(len(won), len(states) - states.already_met.sum()),
            "kept": states.kept.sum(),
            "median_l2": won.l2.median(),
            "median_linf": won.linf.median(),
            "survives_rounding": won.survives_rounding.mean(),
        }
        size = results.policy(row["policy"]).input_shape[1:]
        limits = (0, max(size) // 2)
        reference, reference_states = references.setdefault(size, (row, states))
        row["against"] = None if reference is row else label(reference)
        for key, subset in SUBSETS.items():
            totals = _totals(states, subset)
            sums, counts = totals[totals["count"] > 0].to_numpy().T
            bounds = skewed_interval(np.divide, sums, counts, limits=limits) if len(sums) else NO_INTERVAL
            row |= with_interval(key, ratio(sums.sum(), counts.sum()), bounds)
            reference_totals = _totals(reference_states, subset) if row["against"] else totals[:0]
            row |= _difference(f"{key}_difference", totals, reference_totals, limits)
        made.append(row)
    compared = [row for row in made if row["against"]]
    for key in SUBSETS:
        column = f"{key}_difference_p"
        for row, adjusted in zip(compared, holm([row[column] for row in compared]), strict=True):
            row[column] = adjusted
    return made


def _totals(states: pd.DataFrame, subset: str) -> pd.DataFrame:
    """Per game, the sum and the number of centroids. The mean centroid is that of the mean normalised energy."""
    return states.centroid.where(states[subset]).groupby(states.episode).agg(["sum", "count"])


def _difference(key: str, totals: pd.DataFrame, reference: pd.DataFrame, limits: tuple[float, float]) -> Row:
    """The columns of a centroid minus the reference's. Games that share a start are left out together."""
    totals, reference = totals.align(reference, join="inner", axis=0)
    counted = (totals["count"] > 0) | (reference["count"] > 0)
    totals, reference = totals[counted], reference[counted]
    games = min((totals["count"] > 0).sum(), (reference["count"] > 0).sum())
    if not games:
        return with_interval(key, np.nan, NO_INTERVAL) | {f"{key}_p": np.nan}
    columns = *totals.to_numpy().T, *reference.to_numpy().T
    estimate = float(mean_difference(*np.sum(columns, axis=1)))
    bounds = difference_interval(columns[:2], columns[2:], limits) if games >= 2 else NO_INTERVAL
    p = p_value(mean_difference, *columns) if games >= FEWEST_EPISODES else np.nan
    return with_interval(key, estimate, bounds) | {f"{key}_p": p}
