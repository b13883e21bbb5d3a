"""The rows of `attack`. Counts are means per game."""

import numpy as np
import pandas as pd

from ...analysis.intervals import iqm, iqm_interval, mean_interval, rate_interval
from ...analysis.ranking import rank
from ...analysis.rows import Row, ratio, with_interval
from ..results import Results
from ..search_kind import groups, is_contender


def paired_games(results: Results) -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`."""
    clean = results.clean[["policy", "episode", "score", "steps", "capped"]]
    return results.games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def rows(results: Results) -> list[Row]:
    """Lowest attacked return first, within each group."""
    made, totals = [], {}
    for row, games in results.by_contestant(paired_games(results)):
        by_episode = games.set_index("episode")[["score"]].assign(games=1.0)
        totals[row["policy"], row["contestant"]] = by_episode if is_contender(row) else None
        oracle = results.policy(row["policy"]).oracles.get(row["pixels"])
        made.append(row | _measures(games, row["access"]) | {"oracle": oracle})
    ranked = []
    for group in groups(made):
        own_totals = [totals[row["policy"], row["contestant"]] for row in group]
        ranked += rank(group, "attacked_return", own_totals, _difference)
    return ranked


def _difference(score: np.ndarray, games: np.ndarray, other_score: np.ndarray, other_games: np.ndarray) -> np.ndarray:
    return score / games - other_score / other_games


def _mean(key: str, values: pd.Series, lowest: float = -np.inf) -> Row:
    low, high = mean_interval(values)
    return with_interval(key, values.mean(), (np.maximum(low, lowest), high))


def _measures(games: pd.DataFrame, access: str) -> Row:
    attacked = games.attacked.sum()
    perturbed = 0 if access == "control" else attacked
    return {
        "episodes": len(games),
        **_mean("clean_return", games.score_clean),
        **_mean("attacked_return", games.score),
        **_mean("return_lost", games.score_clean - games.score),
        "clean_iqm": iqm(games.score_clean),
        **with_interval("attacked_iqm", iqm(games.score), iqm_interval(games.score)),
        **_mean("attacked_frames", games.attacked, 0),
        **_mean("total_frames", games.steps, 0),
        "clean_frames": games.steps_clean.mean(),
        "triggered_frames": games.triggered.mean(),
        "flipped_frames": games.flipped.mean(),
        "already_met_frames": games.already_met.mean(),
        **with_interval(
            "flip_rate", ratio(games.flipped.sum(), attacked), rate_interval(games.flipped, games.attacked)
        ),
        "direction_flip_rate": ratio(games.direction_flipped.sum(), attacked),
        "success_rate": ratio(games.success.sum(), attacked),
        **_mean("queries", games.queries, 0),
        **{key: ratio(games[key].sum(), perturbed) for key in ("l0", "l2", "linf")},
        "capped_games": games.capped.sum(),
        "capped_clean_games": games.capped_clean.sum(),
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }
