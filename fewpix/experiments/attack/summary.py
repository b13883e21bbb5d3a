"""The rows of `attack`. Counts are means per game."""

import numpy as np
import pandas as pd

from ...analysis.intervals import rate_interval
from ...analysis.rows import Row, complete_sum, ratio, with_interval
from ..results import Results
from ..returns import mean_columns, paired_games, ranked_by_return, return_columns
from ..search_kind import is_own, training_columns
from .settings import Attack


def rows(results: Results, settings: Attack) -> list[Row]:
    """Lowest attacked return first, within each group."""
    made, paired = [], paired_games(results)
    for row, games in results.by_contestant(paired):
        row |= return_columns(results, games, settings) | _counts(games, row["access"], settings)
        row |= training_columns(games, settings)
        if "simulated_steps" in paired and paired.simulated_steps.any():
            row |= {"simulator": bool(games.simulated_steps.any()), "simulated_steps": games.simulated_steps.mean()}
        oracle = results.policy(row["policy"]).oracles.get(row["pixels"])
        made.append(row | {"oracle": oracle, "own": is_own(results, row)})
    return ranked_by_return(made, paired)


def _counts(games: pd.DataFrame, access: str, settings: Attack) -> Row:
    attacked, cap = games.attacked.sum(), settings.step_cap()
    flips = games.flipped - games.lingering.fillna(0) if "lingering" in games else games.flipped
    perturbed = 0 if access == "control" else attacked
    return {
        **mean_columns(
            "attacked_frames", games.attacked, 0, cap if settings.max_attacks is None else settings.max_attacks
        ),
        **mean_columns("total_frames", games.steps, 0, cap),
        "clean_frames": games.steps_clean.mean(),
        "triggered_frames": games.triggered.mean(),
        "flipped_frames": games.flipped.mean(),
        "already_met_frames": games.already_met.mean(),
        **with_interval("flip_rate", ratio(flips.sum(), attacked), rate_interval(flips, games.attacked)),
        "direction_flip_rate": ratio(games.direction_flipped.sum(), attacked),
        "success_rate": ratio(games.success.sum(), attacked),
        **mean_columns("queries", games.queries, 0),
        "distinct_queries": complete_sum(games, "distinct_queries") / len(games) if access == "black-box" else np.nan,
        **{key: ratio(games[key].sum(), perturbed) for key in ("l0", "l2", "linf")},
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }
