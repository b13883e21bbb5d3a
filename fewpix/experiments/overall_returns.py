"""Whole games across a run's policies: a row for each contestant, on returns that are normalised to be comparable."""

import numpy as np
import pandas as pd

from ..analysis.across import Across, pooled_iqm
from ..analysis.ranking import rank_losses
from ..analysis.rows import Row, grouped, with_interval
from ..report.tables import Cells, TextTable, bracketed, number
from .results import Results
from .returns import paired_games, random_return, share, share_kept, winner
from .search_kind import CONDITIONS, described_by, groups, is_contender, lead_in_words, name, place, verdict_cell

LEGEND = (
    "A normalised return is 100% for clean play and 0% for random play. It is given as the mean over the agents, "
    "and as the interquartile mean (IQM) of all their games. Brackets are 95% intervals over episodes."
)


def rows(results: Results, by_policy: list[Row]) -> list[Row]:
    """Lowest mean first, within each size and threshold. One policy has none."""
    if len(results.labels) == 1:
        return []
    games = paired_games(results)
    games["random"] = games.policy.map({label: random_return(results, label) for label in results.labels})
    groups = grouped(sorted(by_policy, key=lambda row: row["contestant"]), CONDITIONS)
    return [row for group in groups for row in _ranking(group, games)]


def _ranking(group: list[Row], games: pd.DataFrame) -> list[Row]:
    """On the episodes that all of the group's contestants have, of the policies that play better than random."""
    entrants = {row["contestant"]: row for row in group}
    games = games[games.contestant.isin(entrants)]
    games = games[games.groupby(["policy", "episode"]).contestant.transform("size") == len(entrants)]
    games = games.assign(clean=games.groupby("policy").score_clean.transform("mean"))
    games = games[games.clean > games.random].sort_values("episode")
    made, means = [], []
    for contestant, own in games.groupby("contestant"):
        agents = [agent for _, agent in own.groupby("policy")]
        mean = Across.of(share_kept, [agent[["score", "score_clean", "random"]].to_numpy().T for agent in agents])
        normalised = [share_kept(*agent[["score", "clean", "random"]].to_numpy().T) for agent in agents]
        row = described_by(entrants[contestant]) | {"agents": len(agents), "episodes": len(own)}
        row |= with_interval("normalised_return", mean.mean, mean.interval())
        row |= with_interval("normalised_iqm", *pooled_iqm(normalised))
        made.append(row | {"attacked_frames": np.mean([agent.attacked.mean() for agent in agents])})
        means.append(mean)
    if not made or not any(map(is_contender, made)):
        return [row | {"rank": None, "p_value": None, "verdict": None} for row in made]
    ranked = [row | verdict for row, verdict in zip(made, rank_losses(means), strict=True)]
    return sorted(ranked, key=lambda row: row["rank"])


def findings(overall: list[Row]) -> list[str]:
    """A sentence for each group's leader, and for each baseline."""
    return [
        f"Over {place(row)}: {name(row)} leaves {share(row['normalised_return'])} of the return above random play, "
        f"with an IQM of {share(row['normalised_iqm'])}.{lead_in_words(group)}"
        for group in groups(overall)
        for row in (group[:1] if group[0]["rank"] else group)
    ]


def tables(overall: list[Row]) -> list[TextTable]:
    """One for each group."""
    return [
        TextTable(f"Overall: {place(group[0])}", list(map(_cells, group)), winner=winner(group))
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
