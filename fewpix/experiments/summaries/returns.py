"""The returns of attacked games beside clean ones: for each policy, and normalised over all policies."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...analysis.intervals import LEVEL, NO_INTERVAL, Estimate, mean_interval
from ...analysis.ranking import BETTER, UNRANKED, WORSE, rank
from ...analysis.rows import Row, grouped, plain, with_interval
from ...analysis.scores import Scores, gained, iqm, iqm_interval, iqm_kept, possible_interval, share_kept
from ...arrays import Floats
from ...games.names import score_bounds
from ...games.scores import no_better_than_random
from ...report.tables import Format, format_for
from ..results import Results
from .contestants import described_by, groups, is_ranked

_LONG_ENOUGH = 500  # steps, for a trained policy's score to part from a random one's


def paired_games(results: Results) -> pd.DataFrame:
    """Each attacked game beside its clean one, whose columns end in `_clean`. `atari` names the game, if it is one."""
    clean = results.clean[["policy", "episode", "score", "steps", "capped", "stalled", "prefix_score", "random_score"]]
    is_atari = results.folder.manifest.settings.get("environment") is None
    clean = clean.assign(atari=[results.policy(label).game if is_atari else None for label in clean.policy])
    games = results.games.assign(stalled=results.games.get("stalled"))  # older runs and skipped units lack it
    return games.merge(clean, on=["policy", "episode"], suffixes=("", "_clean"))


def plays_like_random(clean: pd.DataFrame) -> bool:
    """Whether a policy's clean games, with the columns of `Results.clean`, score no better than random play.

    Such a policy has no normalised return, and is in no overall row.
    """
    prefix = clean.prefix_score.fillna(0)
    random = (clean.random_score - prefix).dropna()
    return len(random) > 0 and no_better_than_random(clean.score - prefix, random)


def seems_broken(clean: pd.DataFrame) -> bool:
    """Whether a policy plays like random in clean games that were long enough for a trained one to do better."""
    return plays_like_random(clean) and bool(clean.steps.mean() >= _LONG_ENOUGH or not clean.capped.any())


def scores_of(games: pd.DataFrame) -> Scores:
    """The scores of one contestant's paired games on a policy. A column `ceiling` has the most that each can score."""
    attacked, clean, random = games[["score", "score_clean", "random_score"]].to_numpy(np.float64).T
    limits = score_bounds(games.atari.iloc[0], [*attacked, *clean, *random])
    return Scores(attacked, clean, random, limits, games.ceiling.to_numpy(np.float64) if "ceiling" in games else None)


def _can_normalise(games: pd.DataFrame) -> bool:
    return scores_of(games).span > 0 and not plays_like_random(games.assign(score=games.score_clean))


def return_columns(results: Results, games: pd.DataFrame) -> Row:
    """The columns of clean, attacked and normalised returns, from one contestant's paired games on a policy."""
    scores = scores_of(games)
    least_gained, most_gained = possible_interval(gained, [scores])
    stalled = games.stalled.eq(True).sum()
    return {
        "episodes": len(games),
        **mean_columns("clean_return", games.score_clean, *scores.limits),
        **mean_columns("attacked_return", games.score, *scores.limits),
        **with_interval("return_lost", (scores.clean - scores.attacked).mean(), (0 - most_gained, 0 - least_gained)),
        "prefix_return": games.prefix_score.mean(skipna=False),
        "clean_iqm": iqm(games.score_clean),
        **with_interval("attacked_iqm", iqm(games.score), iqm_interval(games.score, scores.limits)),
        "random_return": scores.random_mean,
        **_normalised([scores] if _can_normalise(games) else []),
        "capped_games": games.capped.sum() - stalled,
        "capped_clean_games": games.capped_clean.sum() - games.stalled_clean.sum(),
        "stalled_games": stalled,
        "stalled_clean_games": games.stalled_clean.sum(),
    }


def mean_columns(key: str, values: pd.Series, lowest: float, highest: float = np.inf) -> Row:
    """A mean over games, with its interval."""
    return with_interval(key, values.mean(), mean_interval(values, (lowest, highest)))


def _normalised(agents: list[Scores]) -> Row:
    """The columns of the normalised return over these agents, which are NaN if there are none."""
    columns: Row = {}
    for key, estimator in ("normalised_return", share_kept), ("normalised_iqm", iqm_kept):
        if agents:
            columns |= with_interval(key, estimator(agents).mean, possible_interval(estimator, agents))
        else:
            columns |= with_interval(key, np.nan, NO_INTERVAL)
    return columns


def by_episode(games: pd.DataFrame, columns: list[str], episodes: Iterable[int]) -> Floats:
    """Some columns of games as `[columns, episodes]`, with NaN where an episode has no game."""
    return games.set_index("episode")[columns].reindex(episodes).to_numpy(np.float64).T


def ranked_by_return(rows: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank each group's rows, lowest attacked return first."""
    ranked = []
    for group in groups(rows):
        numbers = [row["contestant"] for row in group]
        played = games[(games.policy == group[0]["policy"]) & games.contestant.isin(numbers)]
        episodes, limits = np.unique(played.episode), scores_of(played).limits
        scores = [by_episode(played[played.contestant == number], ["score"], episodes) for number in numbers]
        returns = [Estimate.of_means(list(own), limits) for own in scores]
        ranked += _ranked(group, returns, [_tier([row], row["return_lost"]) for row in group])
    return ranked


def _tier(rows: list[Row], lost: float) -> int:
    """Place a contestant, from its rows: 0 if it may lead, 1 if it does no harm, 2 with no success, 3 if a control."""
    if not is_ranked(rows[0]):
        return 3
    if not any(row.get("success_rate", 1) for row in map(plain, rows)):  # stuck pixels have no searches to fail
        return 2
    return 0 if lost > 1e-12 else 1


def _ranked(group: list[Row], returns: list[Estimate], tiers: list[int]) -> list[Row]:
    """The rows with their verdicts, lowest return first. A group of baselines alone is not ranked.

    A control that does significantly more harm than the best attack is `better`, and that attack is then no leader.
    """
    if not any(map(is_ranked, group)):
        return [row | UNRANKED for row in group]
    rows = [row | verdict for row, verdict in zip(group, rank(returns, tiers), strict=True)]
    first, *rest = order = sorted(range(len(rows)), key=lambda i: rows[i]["rank"])
    for i in rest:
        if not is_ranked(rows[i]) and rows[i]["p_value"] < LEVEL and returns[i].mean < returns[first].mean:
            rows[i]["verdict"], rows[first]["verdict"] = BETTER, WORSE
    return [rows[i] for i in order]


def overall_rows(results: Results, by_policy: list[Row]) -> list[Row]:
    """The overall rows, lowest normalised return first within each size and threshold. One policy has none."""
    if len(results.labels) == 1:
        return []
    games = paired_games(results)
    in_order = sorted(by_policy, key=lambda row: row["contestant"])
    return [row for group in groups(in_order, by_policy=False) for row in _ranking(group, games)]


def _ranking(group: list[Row], games: pd.DataFrame) -> list[Row]:
    """Rank a group on the episodes that all its contestants have, of the policies that beat random play."""
    contestants = {rows[0]["contestant"]: rows for rows in grouped(group, ["contestant"])}
    games = games[games.contestant.isin(contestants)].sort_values("episode")
    games = games[games.groupby(["policy", "episode"]).contestant.transform("size") == len(contestants)]
    made, means, tiers = [], [], []
    for contestant, played in games.groupby("contestant"):
        agents = {policy: scores_of(part) for policy, part in played.groupby("policy") if _can_normalise(part)}
        if not agents:
            return []
        counted = played[played.policy.isin(agents)]
        row = described_by(contestants[contestant][0]) | {"agents": len(agents), "episodes": len(counted)}
        row |= _normalised(list(agents.values()))
        own = [each for each in contestants[contestant] if each["policy"] in agents]
        if "train_queries" in own[0]:
            row["train_queries"] = sum(each["train_queries"] for each in own)
        if "queries" in own[0]:
            row["queries"] = counted.groupby("policy").queries.mean().mean()
        made.append(row | {"attacked_frames": counted.groupby("policy").attacked.mean().mean()})
        means.append(share_kept(list(agents.values())))
        tiers.append(_tier(own, 1 - means[-1].mean))
    return _ranked(made, means, tiers)


def share(value: float | None) -> str:
    """A normalised return in a table. Unlike a rate, it may lie outside 0..100%."""
    return "-" if value is None else f"{value:z.0%}"


def return_format(rows: list[Row], policy: str) -> Format:
    """The one format of all of a policy's returns."""
    return format_for([row for row in rows if row["policy"] == policy], "clean_return", "attacked_return")
