"""The rows of `spectrum`. Each is set against the first row that has the same frame size."""

import numpy as np
import pandas as pd

from ...analysis.intervals import NO_INTERVAL, interval, jackknife, within
from ...analysis.rows import Row, ratio, with_interval
from ...analysis.significance import FEWEST_EPISODES, holm, p_value
from ..results import Results
from ..summaries.contestants import name, title

SUBSETS = {"centroid": "kept", "centroid_all": "success"}


def label(row: Row) -> str:
    """A row in words."""
    return row["policy"] if row["access"] == "white-box" else f"{title(row)}, {name(row)}"


def rows(results: Results) -> list[Row]:
    """In the order of the policies."""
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
        reference, reference_states = references.setdefault(size, (row, states))
        row["against"] = None if reference is row else label(reference)
        for key, subset in SUBSETS.items():
            own = _totals(states, subset)
            estimate, error = jackknife(np.divide, *own.to_numpy().T) if len(own) else NO_INTERVAL
            row |= with_interval(
                key, estimate, within(interval(estimate, error, (own["count"] > 0).sum()), 0, max(size) // 2)
            )
            row |= _difference(
                f"{key}_difference", own, _totals(reference_states, subset) if row["against"] else own[:0]
            )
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


def _difference(key: str, own: pd.DataFrame, reference: pd.DataFrame) -> Row:
    """Own centroid minus the reference's. Games of one number share a start, so they are left out together."""
    own, reference = own.align(reference, join="inner", axis=0)
    games = min((own["count"] > 0).sum(), (reference["count"] > 0).sum())
    if not games:
        return with_interval(key, np.nan, NO_INTERVAL) | {f"{key}_p": np.nan}
    columns = *own.to_numpy().T, *reference.to_numpy().T

    def difference(total: np.ndarray, count: np.ndarray, other: np.ndarray, other_count: np.ndarray) -> np.ndarray:
        return total / count - other / other_count

    estimate, error = jackknife(difference, *columns)
    p = p_value(difference, *columns) if games >= FEWEST_EPISODES else np.nan
    return with_interval(key, estimate, interval(estimate, error, games)) | {f"{key}_p": p}
