"""The rows of `attack`. Counts are means per game."""

import numpy as np
import pandas as pd

from ...analysis.intervals import (
    NO_INTERVAL,
    interval,
    iqm,
    iqm_interval,
    jackknife,
    mean_interval,
    rate_interval,
    within,
)
from ...analysis.ranking import rank
from ...analysis.rows import Row, complete_sum, ratio, with_interval
from ...arrays import Floats
from ...games.scores import score_bounds
from ..results import Results
from ..search_kind import groups, is_contender, is_own, training_columns
from .settings import Attack


def paired_games(results: Results) -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`."""
    clean = results.clean[["policy", "episode", "score", "steps", "capped", "prefix_score", "random_score"]]
    return results.games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def random_return(results: Results, policy: str) -> float:
    """The mean of random play, which the first few episodes measure."""
    return results.clean.random_score[results.clean.policy == policy].mean()


def share_kept(score: Floats, clean: Floats, random: Floats) -> Floats:
    """A normalised return: 1 for that of clean play, and 0 for that of random play."""
    return (score - random) / (clean - random)


def rows(results: Results, settings: Attack) -> list[Row]:
    """Lowest attacked return first, within each group."""
    made, totals = [], {}
    for row, games in results.by_contestant(paired_games(results)):
        by_episode = games.set_index("episode")[["score"]].assign(games=1.0)
        totals[row["policy"], row["contestant"]] = by_episode if is_contender(row) else None
        policy = results.policy(row["policy"])
        game = policy.game if settings.environment is None else None
        scores = score_bounds(game, [*games.score, *games.score_clean, *games.random_score])
        measures = _returns(games, *scores) | _counts(games, row["access"], settings)
        measures |= _normalised(games, random_return(results, row["policy"])) | training_columns(games, settings)
        made.append(row | measures | {"oracle": policy.oracles.get(row["pixels"]), "own": is_own(results, row)})
    ranked = []
    for group in groups(made):
        own_totals = [totals[row["policy"], row["contestant"]] for row in group]
        ranked += rank(group, "attacked_return", own_totals, _difference)
    return ranked


def _difference(score: np.ndarray, games: np.ndarray, other_score: np.ndarray, other_games: np.ndarray) -> np.ndarray:
    return score / games - other_score / other_games


def _mean(key: str, values: pd.Series, lowest: float, highest: float = np.inf) -> Row:
    return with_interval(key, values.mean(), within(mean_interval(values), lowest, highest))


def _returns(games: pd.DataFrame, lowest: float, highest: float) -> Row:
    return {
        "episodes": len(games),
        **_mean("clean_return", games.score_clean, lowest, highest),
        **_mean("attacked_return", games.score, lowest, highest),
        **_mean("return_lost", games.score_clean - games.score, lowest - highest, highest - lowest),
        "prefix_return": complete_sum(games, "prefix_score") / len(games),
        "clean_iqm": iqm(games.score_clean),
        **with_interval("attacked_iqm", iqm(games.score), within(iqm_interval(games.score), lowest, highest)),
    }


def _normalised(games: pd.DataFrame, random: float) -> Row:
    """A policy that plays no better than random has no such scale."""
    clean, made = games.score_clean.mean(), {"random_return": random}
    if not clean > random:
        return made | with_interval("normalised_return", np.nan, NO_INTERVAL) | {"normalised_iqm": np.nan}
    mean, error = jackknife(share_kept, games.score, games.score_clean, np.full(len(games), random))
    made |= with_interval("normalised_return", mean, interval(mean, error, len(games)))
    return made | {"normalised_iqm": (iqm(games.score) - random) / (clean - random)}


def _counts(games: pd.DataFrame, access: str, settings: Attack) -> Row:
    attacked, cap = games.attacked.sum(), settings.step_cap()
    flips = games.flipped - games.lingering.fillna(0) if "lingering" in games else games.flipped
    perturbed = 0 if access == "control" else attacked
    return {
        **_mean("attacked_frames", games.attacked, 0, cap if settings.max_attacks is None else settings.max_attacks),
        **_mean("total_frames", games.steps, 0, cap),
        "clean_frames": games.steps_clean.mean(),
        "triggered_frames": games.triggered.mean(),
        "flipped_frames": games.flipped.mean(),
        "already_met_frames": games.already_met.mean(),
        **with_interval("flip_rate", ratio(flips.sum(), attacked), rate_interval(flips, games.attacked)),
        "direction_flip_rate": ratio(games.direction_flipped.sum(), attacked),
        "success_rate": ratio(games.success.sum(), attacked),
        **_mean("queries", games.queries, 0),
        "distinct_queries": complete_sum(games, "distinct_queries") / len(games) if access == "black-box" else np.nan,
        **{key: ratio(games[key].sum(), perturbed) for key in ("l0", "l2", "linf")},
        "capped_games": games.capped.sum(),
        "capped_clean_games": games.capped_clean.sum(),
        **{key: games[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }
