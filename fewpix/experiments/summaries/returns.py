"""The returns of attacked games beside clean ones: for each policy, and normalised over all policies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...analysis.across import MeanOverAgents, pooled_iqm
from ...analysis.intervals import NO_INTERVAL, interval, iqm, iqm_interval, jackknife, mean_interval, within
from ...analysis.ranking import LEADER, rank, rank_losses
from ...analysis.rows import Row, grouped, with_interval
from ...arrays import Floats
from ...games.names import score_bounds
from ...report.tables import Cells, TextTable, bracketed, number
from ..results import Results
from ..settings import Settings
from .contestants import (
    CONDITIONS,
    described_by,
    groups,
    is_ranked,
    lead_in_words,
    name,
    overall_title,
    verdict_cell,
)

_NOTABLE_PREFIX = 0.02  # of the clean return
OVERALL_LEGEND = (
    "A normalised return is 100% for clean play and 0% for random play. It is given as the mean over the agents, "
    "and as the interquartile mean (IQM) of all their games. Brackets are 95% intervals over episodes."
)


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


def return_columns(results: Results, games: pd.DataFrame, settings: Settings) -> Row:
    """From one contestant's paired games on one policy."""
    policy = results.policy(games.policy.iloc[0])
    game = policy.game if settings.environment is None else None
    bounds = score_bounds(game, [*games.score, *games.score_clean, *games.random_score])
    capped = {"capped_games": games.capped.sum(), "capped_clean_games": games.capped_clean.sum()}
    return _returns(games, *bounds) | _normalised(games, random_return(results, policy.label)) | capped


def ranked_by_return(rows: list[Row], games: pd.DataFrame) -> list[Row]:
    """Lowest attacked return first, within each group. A group of baselines alone is not ranked."""
    scores = games.set_index("episode").assign(games=1.0).groupby(["policy", "contestant"])[["score", "games"]]
    ranked = []
    for group in groups(rows):
        contested = any(map(is_ranked, group))
        totals = [scores.get_group((row["policy"], row["contestant"])) if contested else None for row in group]
        ranked += rank(group, "attacked_return", totals, _difference)
    return ranked


def return_notes(rows: list[Row], settings: Settings) -> Iterator[str]:
    """Warnings about one policy's returns."""
    if rows[0]["normalised_return"] is None and rows[0]["random_return"] is not None:
        yield "it scores no more than random play, so it has no normalised return and is in no overall row."
    prefix, whole = rows[0]["prefix_return"], rows[0]["clean_return"]
    if prefix and abs(prefix) >= _NOTABLE_PREFIX * abs(whole):
        yield (
            f"{prefix:z,.1f} of the mean clean return of {whole:z,.1f} is scored in the games' prefixes, before the "
            "first step that can be attacked. It counts in the attacked return too."
        )
    capped, clean = sum(row["capped_games"] for row in rows), max(row["capped_clean_games"] for row in rows)
    if capped or clean:
        yield f"{clean} clean and {capped} attacked games were capped at {settings.step_cap():,} steps."


def winner(group: list[Row]) -> int | None:
    """The place of a ranked group's leader, if it has one."""
    return 0 if group[0]["verdict"] == LEADER else None


def share(value: float | None) -> str:
    """A normalised return in a table. Unlike a rate, it may lie outside 0..100%."""
    return "-" if value is None else f"{value:z.0%}"


def _difference(score: np.ndarray, games: np.ndarray, other_score: np.ndarray, other_games: np.ndarray) -> np.ndarray:
    return score / games - other_score / other_games


def mean_columns(key: str, values: pd.Series, lowest: float, highest: float = np.inf) -> Row:
    """A mean over games, with its interval."""
    return with_interval(key, values.mean(), within(mean_interval(values), lowest, highest))


def _returns(games: pd.DataFrame, lowest: float, highest: float) -> Row:
    return {
        "episodes": len(games),
        **mean_columns("clean_return", games.score_clean, lowest, highest),
        **mean_columns("attacked_return", games.score, lowest, highest),
        **mean_columns("return_lost", games.score_clean - games.score, lowest - highest, highest - lowest),
        "prefix_return": games.prefix_score.mean(skipna=False),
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


def overall_rows(results: Results, by_policy: list[Row]) -> list[Row]:
    """Lowest mean first, within each size and threshold. One policy has none."""
    if len(results.labels) == 1:
        return []
    games = paired_games(results)
    games["random"] = games.policy.map({label: random_return(results, label) for label in results.labels})
    groups = grouped(sorted(by_policy, key=lambda row: row["contestant"]), CONDITIONS)
    return [row for group in groups for row in _ranking(group, games)]


def _ranking(group: list[Row], games: pd.DataFrame) -> list[Row]:
    """On the episodes that all of the group's contestants have, of the policies that play better than random."""
    contestants = {row["contestant"]: row for row in group}
    games = games[games.contestant.isin(contestants)]
    games = games[games.groupby(["policy", "episode"]).contestant.transform("size") == len(contestants)]
    games = games.assign(clean=games.groupby("policy").score_clean.transform("mean"))
    games = games[games.clean > games.random].sort_values("episode")
    made, means = [], []
    for contestant, own in games.groupby("contestant"):
        agents = [agent for _, agent in own.groupby("policy")]
        mean = MeanOverAgents.of(
            share_kept, [agent[["score", "score_clean", "random"]].to_numpy().T for agent in agents]
        )
        normalised = [share_kept(*agent[["score", "clean", "random"]].to_numpy().T) for agent in agents]
        row = described_by(contestants[contestant]) | {"agents": len(agents), "episodes": len(own)}
        row |= with_interval("normalised_return", mean.mean, mean.interval())
        row |= with_interval("normalised_iqm", *pooled_iqm(normalised))
        made.append(row | {"attacked_frames": np.mean([agent.attacked.mean() for agent in agents])})
        means.append(mean)
    if not made or not any(map(is_ranked, made)):
        return [row | {"rank": None, "p_value": None, "verdict": None} for row in made]
    ranked = [row | verdict for row, verdict in zip(made, rank_losses(means), strict=True)]
    return sorted(ranked, key=lambda row: row["rank"])


def overall_findings(overall: list[Row]) -> list[str]:
    """A sentence for each group's leader, and for each baseline."""
    return [
        f"Over {overall_title(row)}: {name(row)} leaves {share(row['normalised_return'])} of the return above "
        f"random play, with an IQM of {share(row['normalised_iqm'])}.{lead_in_words(group)}"
        for group in groups(overall)
        for row in (group[:1] if group[0]["rank"] else group)
    ]


def overall_tables(overall: list[Row]) -> list[TextTable]:
    """One for each group."""
    return [
        TextTable(f"Overall: {overall_title(group[0])}", list(map(_cells, group)), winner=winner(group))
        for group in groups(overall)
    ]


def _cells(row: Row) -> Cells:
    return {
        "contestant": name(row),
        "normalised return": bracketed(row, "normalised_return", share),
        "IQM": bracketed(row, "normalised_iqm", share),
        "attacked frames": number(row["attacked_frames"]),
        "verdict": verdict_cell(row),
    }
