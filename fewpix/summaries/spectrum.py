"""The rows of `spectrum`. Each is set against the first row that has the same frame size."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..statistics import FEWEST_EPISODES, LEVEL, NO_INTERVAL, holm, interval, jackknife, p_value
from .ranking import Row, contestants, name, place, ratio, with_interval

if TYPE_CHECKING:
    from ..runs.reader import Run

SUBSETS = {"centroid": "kept", "centroid_all": "success"}


def label(row: Row) -> str:
    """A row in words."""
    return row["policy"] if row["access"] == "white-box" else f"{place(row)}, {name(row)}"


def rows(run: "Run") -> list[Row]:
    if "success" not in run.states:
        return []
    made: list[Row] = []
    references: dict[tuple[int, ...], tuple[Row, pd.DataFrame]] = {}
    for row, states in contestants(run, run.states):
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
        size = tuple(run.manifest["policies"][run.labels.index(row["policy"])]["input_shape"][1:])
        reference, reference_states = references.setdefault(size, (row, states))
        row["against"] = None if reference is row else label(reference)
        for key, subset in SUBSETS.items():
            own = _totals(states, subset)
            estimate, error = jackknife(np.divide, *own.to_numpy().T) if len(own) else NO_INTERVAL
            row |= with_interval(key, estimate, interval(estimate, error, (own["count"] > 0).sum()))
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


def findings(run: "Run") -> list[str]:
    sentences = []
    for row in run.rows:
        if row["centroid_all"] is None:
            sentences.append(f"{label(row)}: no perturbation was found.")
            continue
        kept = "none is kept" if row["centroid"] is None else f"{row['centroid']:.1f} over the {row['kept']} kept"
        sentence = f"{label(row)}: the centroid is {row['centroid_all']:.1f} over all {row['successes']} "
        sentence += f"perturbations ({kept})."
        difference, p = row["centroid_all_difference"], row["centroid_all_difference_p"]
        if difference is not None and (p is None or p >= LEVEL):
            sentence += f" These games are too few to tell it from {row['against']}."
        elif difference is not None:
            sentence += (
                f" That is {abs(difference):.1f} {'lower' if difference < 0 else 'higher'} than {row['against']} (95% "
                f"interval {row['centroid_all_difference_low']:+.1f} to {row['centroid_all_difference_high']:+.1f})."
            )
        sentences.append(sentence)
    return sentences
