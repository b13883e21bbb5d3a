"""The returns of attacked games beside clean ones: for each policy, and normalised over all policies."""

import numpy as np
import pandas as pd

from ...analysis.intervals import LEVEL, NO_INTERVAL, iqm, mean_interval
from ...analysis.ranking import BETTER, WORSE, rank, rank_losses
from ...analysis.rows import Row, grouped, plain, with_interval
from ...analysis.scores import Scores, iqm_interval, lost_interval, normalised_iqm, normalised_mean, normalised_means
from ...analysis.significance import mean_difference
from ...arrays import Floats
from ...games.names import score_bounds
from ...games.play import no_better_than_random
from ...report.tables import Format, format_for
from ..results import Results
from .contestants import CONDITIONS, described_by, groups, is_ranked

_LONG_ENOUGH = 500  # steps, for a trained policy's score to part from a random one's


def paired_games(results: Results) -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`."""
    clean = results.clean[["policy", "episode", "score", "steps", "capped", "prefix_score"]]
    return results.games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def plays_like_random(clean: pd.DataFrame) -> bool:
    """Whether a policy's clean games, its rows of `Results.clean`, score no better than random play.

    Such a policy has no normalised return, and is in no overall row.
    """
    random_scores = clean.random_score.dropna()
    return len(random_scores) > 0 and no_better_than_random(clean.score, random_scores)


def seems_broken(clean: pd.DataFrame) -> bool:
    """Whether a policy plays like random in clean games that were long enough for a trained one to do better."""
    return plays_like_random(clean) and bool(clean.steps.mean() >= _LONG_ENOUGH or not clean.capped.any())


def scores_of(results: Results, games: pd.DataFrame, random: Floats | None = None) -> Scores:
    """The scores of one contestant's paired games on a policy. `random` play's are by default the clean games' own."""
    policy = games.policy.iloc[0]
    if random is None:
        random = results.clean.random_score[results.clean.policy == policy].dropna().to_numpy(np.float64)
    game = results.policy(policy).game if results.folder.manifest.settings.get("environment") is None else None
    limits = score_bounds(game, [*games.score, *games.score_clean, *random])
    return Scores(games.score.to_numpy(np.float64), games.score_clean.to_numpy(np.float64), random, limits)


def _can_normalise(results: Results, policy: str, scores: Scores) -> bool:
    if not len(scores.random) or plays_like_random(results.clean[results.clean.policy == policy]):
        return False
    return scores.span > 0  # an unfinished run has only some of the clean games among its pairs


def return_columns(results: Results, games: pd.DataFrame, random: Floats | None = None) -> Row:
    """The columns of clean, attacked and normalised returns, from one contestant's paired games on a policy."""
    scores = scores_of(results, games, random)
    return {
        "episodes": len(games),
        **mean_columns("clean_return", games.score_clean, *scores.limits),
        **mean_columns("attacked_return", games.score, *scores.limits),
        **with_interval("return_lost", (scores.clean - scores.attacked).mean(), lost_interval(scores)),
        "prefix_return": games.prefix_score.mean(skipna=False),
        "clean_iqm": iqm(games.score_clean),
        **with_interval("attacked_iqm", iqm(games.score), iqm_interval(games.score, scores.limits)),
        "random_return": scores.random.mean() if len(scores.random) else np.nan,
        **_normalised([scores] if _can_normalise(results, games.policy.iloc[0], scores) else []),
        "capped_games": games.capped.sum(),
        "capped_clean_games": games.capped_clean.sum(),
    }


def mean_columns(key: str, values: pd.Series, lowest: float, highest: float = np.inf) -> Row:
    """A mean over games, with its interval."""
    return with_interval(key, values.mean(), mean_interval(values, (lowest, highest)))


def _normalised(agents: list[Scores]) -> Row:
    """The columns of the normalised return over these agents, which are NaN if there are none."""
    columns: Row = {}
    for key, statistic in ("normalised_return", normalised_mean), ("normalised_iqm", normalised_iqm):
        columns |= with_interval(key, *(statistic(agents) if agents else (np.nan, NO_INTERVAL)))
    return columns


def ranked_by_return(rows: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank each group's rows, lowest attacked return first. A group of baselines alone is not ranked."""
    scores = games.set_index("episode").assign(games=1.0).groupby(["policy", "contestant"])[["score", "games"]]
    ranked = []
    for group in groups(rows):
        contested = any(map(is_ranked, group))
        totals = [scores.get_group((row["policy"], row["contestant"])) if contested else None for row in group]
        ordered = rank(group, "attacked_return", totals, mean_difference, lambda row: _tier([row], row["return_lost"]))
        ranked += _with_control_verdict(ordered, "attacked_return")
    return ranked


def _tier(rows: list[Row], lost: float) -> int:
    """Place a contestant, from its rows: 0 if it may lead, 1 if it does no harm, 2 with no success, 3 if a control."""
    if not is_ranked(rows[0]):
        return 3
    if not any(row.get("success_rate", 1) for row in map(plain, rows)):  # stuck pixels have no searches to fail
        return 2
    return 0 if lost > 1e-12 else 1


def _with_control_verdict(ordered: list[Row], by: str) -> list[Row]:
    """Mark a control that does significantly more harm than the best attack, which is then no leader."""
    first = ordered[0]
    for row in ordered[1:]:
        if not is_ranked(row) and row["p_value"] is not None and row["p_value"] < LEVEL and row[by] < first[by]:
            row["verdict"] = BETTER
            first["verdict"] = WORSE
    return ordered


def overall_rows(results: Results, by_policy: list[Row]) -> list[Row]:
    """The overall rows, lowest normalised return first within each size and threshold. One policy has none."""
    if len(results.labels) == 1:
        return []
    games = paired_games(results)
    groups = grouped(sorted(by_policy, key=lambda row: row["contestant"]), CONDITIONS)
    return [row for group in groups for row in _ranking(results, group, games)]


def _ranking(results: Results, group: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank a group on the episodes that all its contestants have, of the policies that beat random play."""
    contestants = {rows[0]["contestant"]: rows for rows in grouped(group, ["contestant"])}
    games = games[games.contestant.isin(contestants)].sort_values("episode")
    games = games[games.groupby(["policy", "episode"]).contestant.transform("size") == len(contestants)]
    made, means, tiers = [], [], []
    for contestant, played in games.groupby("contestant"):
        scores = {policy: scores_of(results, part) for policy, part in played.groupby("policy")}
        agents = {policy: agent for policy, agent in scores.items() if _can_normalise(results, policy, agent)}
        if not agents:
            return []
        counted = played[played.policy.isin(agents)]
        row = described_by(contestants[contestant][0]) | {"agents": len(agents), "episodes": len(counted)}
        row |= _normalised(list(agents.values()))
        made.append(row | {"attacked_frames": counted.groupby("policy").attacked.mean().mean()})
        means.append(normalised_means(list(agents.values())))
        tiers.append(_tier([each for each in contestants[contestant] if each["policy"] in agents], 1 - means[-1].mean))
    if not any(map(is_ranked, made)):
        return [row | {"rank": None, "p_value": None, "verdict": None} for row in made]
    ranked = [row | verdict for row, verdict in zip(made, rank_losses(means, tiers=tiers), strict=True)]
    return _with_control_verdict(sorted(ranked, key=lambda row: row["rank"]), "normalised_return")


def share(value: float | None) -> str:
    """A normalised return in a table. Unlike a rate, it may lie outside 0..100%."""
    return "-" if value is None else f"{value:z.0%}"


def return_format(rows: list[Row], policy: str) -> Format:
    """The one format of all of a policy's returns."""
    return format_for([row for row in rows if row["policy"] == policy], "clean_return", "attacked_return")
