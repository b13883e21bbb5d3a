"""The rows of `spectrum`. Each is set against the first row that has the same frame size."""

import numpy as np
import pandas as pd

from ...analysis.intervals import FEWEST_EPISODES, NO_INTERVAL, Bounds, Estimate
from ...analysis.ranking import holm
from ...analysis.rows import Row, ratio, with_interval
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
            centroid = _centroid(totals[totals["count"] > 0], limits)
            row |= with_interval(key, centroid.mean, centroid.interval())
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


def _centroid(totals: pd.DataFrame, limits: Bounds) -> Estimate:
    return Estimate.of(np.divide, [totals.to_numpy().T], limits)


def _difference(key: str, totals: pd.DataFrame, reference: pd.DataFrame, limits: Bounds) -> Row:
    """The columns of a centroid minus the reference's. Games that share a start are left out together."""
    totals, reference = totals.align(reference, join="inner", axis=0)
    counted = (totals["count"] > 0) | (reference["count"] > 0)
    games = min((totals["count"] > 0).sum(), (reference["count"] > 0).sum())
    difference = _centroid(totals[counted], limits) - _centroid(reference[counted], limits)
    bounds = difference.interval() if games >= 2 else NO_INTERVAL
    p = difference.p_value() if games >= FEWEST_EPISODES else np.nan
    return with_interval(key, difference.mean, bounds) | {f"{key}_p": p}
