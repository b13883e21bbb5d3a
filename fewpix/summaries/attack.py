"""The rows of `attack`. Counts are means per game."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..statistics import iqm, iqm_interval, mean_interval, rate_interval
from .ranking import Row, contestants, groups, name, place, rank, ratio, standing, with_interval

if TYPE_CHECKING:
    from ..runs.reader import Run


def paired_games(run: "Run") -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`."""
    clean = run.clean[["policy", "episode", "score", "steps", "capped"]]
    return run.games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def rows(run: "Run") -> list[Row]:
    if run.games.empty:
        return []
    made, totals = [], {}
    for row, games in contestants(run, paired_games(run)):
        totals[row["policy"], row["contestant"]] = games.set_index("episode")[["score"]].assign(games=1.0)
        oracles = run.manifest["policies"][run.labels.index(row["policy"])]["oracles"]
        made.append(row | _measures(games, row["access"]) | {"oracle": oracles.get(str(row["pixels"]))})
    return [
        row
        for group in groups(made)
        for row in rank(group, "attacked_return", [totals[r["policy"], r["contestant"]] for r in group], _difference)
    ]


def _difference(score: np.ndarray, games: np.ndarray, other_score: np.ndarray, other_games: np.ndarray) -> np.ndarray:
    return score / games - other_score / other_games


def _mean(key: str, values: pd.Series, lowest: float = -np.inf) -> Row:
    low, high = mean_interval(values)
    return with_interval(key, values.mean(), (np.maximum(low, lowest), high))


def _measures(games: pd.DataFrame, access: str) -> Row:
    attacked = games.attacked.sum()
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
        **{key: ratio(games[key].sum(), attacked * (access != "control")) for key in ("l0", "l2", "linf")},
        "capped_games": games.capped.sum(),
        "capped_clean_games": games.capped_clean.sum(),
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }


def findings(run: "Run") -> list[str]:
    return [
        f"On {place(row)}: {name(row)} takes the mean return from {row['clean_return']:,.1f} to "
        f"{row['attacked_return']:,.1f}, attacking {row['attacked_frames']:,.1f} of {row['total_frames']:,.0f} "
        f"frames a game.{standing(group)}"
        for group in groups(run.rows)
        for row in (group[:1] if group[0]["rank"] else group)
    ]
