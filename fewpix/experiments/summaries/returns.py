"""The returns of attacked games beside clean ones: for each policy, and normalised over all policies."""

import numpy as np
import pandas as pd

from ...analysis.across import MeanOverAgents, pooled_iqm
from ...analysis.intervals import NO_INTERVAL, interval, iqm, iqm_interval, jackknife, mean_interval, within
from ...analysis.ranking import rank, rank_losses
from ...analysis.rows import Row, grouped, with_interval
from ...analysis.significance import mean_difference
from ...arrays import Floats
from ...games.names import score_bounds
from ..results import Results
from ..settings import Settings
from .contestants import CONDITIONS, described_by, groups, is_ranked


def paired_games(results: Results) -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`."""
    clean = results.clean[["policy", "episode", "score", "steps", "capped", "prefix_score", "random_score"]]
    # Only the first few episodes measure random play.
    random = {label: clean.random_score[clean.policy == label].mean() for label in results.labels}
    clean = clean.assign(random_return=clean.policy.map(random))
    return results.games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def share_kept(score: Floats, clean: Floats, random: Floats) -> Floats:
    """A normalised return: 1 for that of clean play, and 0 for that of random play."""
    return (score - random) / (clean - random)


def return_columns(results: Results, games: pd.DataFrame, settings: Settings) -> Row:
    """The columns of clean, attacked and normalised returns, from one contestant's paired games on a policy."""
    game = results.policy(games.policy.iloc[0]).game if settings.environment is None else None
    lowest, highest = score_bounds(game, [*games.score, *games.score_clean, *games.random_score])
    return {
        "episodes": len(games),
        **mean_columns("clean_return", games.score_clean, lowest, highest),
        **mean_columns("attacked_return", games.score, lowest, highest),
        **mean_columns("return_lost", games.score_clean - games.score, lowest - highest, highest - lowest),
        "prefix_return": games.prefix_score.mean(skipna=False),
        "clean_iqm": iqm(games.score_clean),
        **with_interval("attacked_iqm", iqm(games.score), within(iqm_interval(games.score), lowest, highest)),
        **_normalised(games, games.random_return.iloc[0]),
        "capped_games": games.capped.sum(),
        "capped_clean_games": games.capped_clean.sum(),
    }


def mean_columns(key: str, values: pd.Series, lowest: float, highest: float = np.inf) -> Row:
    """A mean over games, with its interval."""
    return with_interval(key, values.mean(), within(mean_interval(values), lowest, highest))


def _normalised(games: pd.DataFrame, random: float) -> Row:
    """The columns of the normalised return, which are NaN for a policy that plays no better than random."""
    clean = games.score_clean.mean()
    made = {"random_return": random}
    if not clean > random:
        return made | with_interval("normalised_return", np.nan, NO_INTERVAL) | {"normalised_iqm": np.nan}
    mean, error = jackknife(share_kept, games.score, games.score_clean, np.full(len(games), random))
    made |= with_interval("normalised_return", mean, interval(mean, error, len(games)))
    return made | {"normalised_iqm": (iqm(games.score) - random) / (clean - random)}


def ranked_by_return(rows: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank each group's rows, lowest attacked return first. A group of baselines alone is not ranked."""
    scores = games.set_index("episode").assign(games=1.0).groupby(["policy", "contestant"])[["score", "games"]]
    ranked = []
    for group in groups(rows):
        contested = any(map(is_ranked, group))
        totals = [scores.get_group((row["policy"], row["contestant"])) if contested else None for row in group]
        ranked += rank(group, "attacked_return", totals, mean_difference)
    return ranked


def overall_rows(results: Results, by_policy: list[Row]) -> list[Row]:
    """The overall rows, lowest normalised return first within each size and threshold. One policy has none."""
    if len(results.labels) == 1:
        return []
    games = paired_games(results)
    groups = grouped(sorted(by_policy, key=lambda row: row["contestant"]), CONDITIONS)
    return [row for group in groups for row in _ranking(group, games)]


def _ranking(group: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank a group on the episodes that all its contestants have, of the policies that beat random play."""
    contestants = {row["contestant"]: row for row in group}
    games = games[games.contestant.isin(contestants)]
    games = games[games.groupby(["policy", "episode"]).contestant.transform("size") == len(contestants)]
    games = games.assign(clean=games.groupby("policy").score_clean.transform("mean"))
    games = games[games.clean > games.random_return].sort_values("episode")
    made, means = [], []
    for contestant, played in games.groupby("contestant"):
        agents = [agent for _, agent in played.groupby("policy")]
        columns = [agent[["score", "score_clean", "random_return"]].to_numpy().T for agent in agents]
        mean = MeanOverAgents.of(share_kept, columns)
        normalised = [share_kept(*agent[["score", "clean", "random_return"]].to_numpy().T) for agent in agents]
        row = described_by(contestants[contestant]) | {"agents": len(agents), "episodes": len(played)}
        row |= with_interval("normalised_return", mean.mean, mean.interval())
        row |= with_interval("normalised_iqm", *pooled_iqm(normalised))
        made.append(row | {"attacked_frames": np.mean([agent.attacked.mean() for agent in agents])})
        means.append(mean)
    if not made or not any(map(is_ranked, made)):
        return [row | {"rank": None, "p_value": None, "verdict": None} for row in made]
    ranked = [row | verdict for row, verdict in zip(made, rank_losses(means), strict=True)]
    return sorted(ranked, key=lambda row: row["rank"])


def share(value: float | None) -> str:
    """A normalised return in a table. Unlike a rate, it may lie outside 0..100%."""
    return "-" if value is None else f"{value:z.0%}"
