"""From an audit's games to its rows: the worst case of each agent, defence and size, and the tests between them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...analysis.intervals import NO_INTERVAL, Estimate, rate_interval
from ...analysis.ranking import UNRANKED, rank
from ...analysis.rows import Row, grouped, ratio, with_interval
from ...analysis.scores import gained, possible_interval
from ..results import Results
from ..summaries.returns import by_episode, paired_games, return_columns, scores_of
from .protocol import RUINED_AT, SIMULATOR, version_of
from .settings import NONE, Audit
from .units import RUINED

_OPTIONAL_FACTS = ("skipped", "abandoned", "scanned", "safe", "exact", "queries", "simulated_steps")


def audit_games(results: Results) -> pd.DataFrame:
    """Every unit beside its clean game, in the order of the policies and of play."""
    games = paired_games(results).sort_values(["contestant", "episode"])
    return games.assign(**{name: np.nan for name in _OPTIONAL_FACTS if name not in games})


def worst_games(games: pd.DataFrame) -> pd.DataFrame:
    """For each episode, the attacked game that counts. `games` are those of one agent and defence.

    It is the one with the lowest score, and of those the first. Where chance is involved, the attack is instead the
    one with the lowest total on the other episodes.
    """
    scores = games.pivot(index="episode", columns="contestant", values="score")
    if games.chance.dropna().any():
        scores = scores.dropna(axis="columns")
        scores = scores.sum() - scores
    chosen = scores.idxmin(axis="columns").rename("contestant").reset_index()
    return chosen.merge(games)


def worst_cases(results: Results, settings: Audit) -> Iterator[tuple[Row, pd.DataFrame]]:
    """For each agent, defence and size: the start of its row, and all games of the episodes that are finished."""
    games = audit_games(results)
    defences = dict.fromkeys(str(key["defence"]) for key in results.contestants)
    for policy in results.labels:
        for defence in defences:
            for pixels in sorted(settings.pixels):
                numbers = [
                    number
                    for number, key in enumerate(results.contestants)
                    if key["defence"] == defence and int(str(key["pixels"] or 0)) <= pixels
                ]
                part = games[(games.policy == policy) & games.contestant.isin(numbers)]
                part = part[part.groupby("episode").contestant.transform("size") == len(numbers)]
                if part.episode.nunique() > (1 if part.chance.dropna().any() else 0):
                    yield {"policy": policy, "defence": defence, "pixels": pixels}, part


def audit_rows(results: Results, settings: Audit) -> list[Row]:
    """One row for each agent, defence and size."""
    rows, worst = [], {}
    for row, games in worst_cases(results, settings):
        worst[_name(row)] = _scored(worst_games(games), games)
        rows.append(row | _columns(results, games, worst[_name(row)]))
    for row in rows:
        row |= _defence_gain(worst[_name(row)], worst.get(_name(row | {"defence": NONE})), row)
    for rivals in grouped(rows, ("game", "pixels")):
        _rank(rivals, [worst[_name(row)] for row in rivals])
    return rows


def _scored(worst: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """The worst games with their `random_score` and, where no chance is involved, the unattacked score as `ceiling`."""
    unattacked = games[games.attack == NONE]
    played = np.array(unattacked.random_scores.tolist(), np.float64)
    random = played.mean(axis=1)
    if (played == played[0]).all() and np.ptp(played):  # the episodes share these games, which must count only once
        once = played[0, : len(played)]
        random = np.pad(once - once.mean() + random[0], (0, len(played) - len(once)), constant_values=np.nan)
    worst = worst.assign(random_score=random)
    return worst if unattacked.chance.any() else worst.assign(ceiling=unattacked.score.to_numpy())


def _name(row: Row) -> tuple[str, str, int]:
    return row["policy"], row["defence"], row["pixels"]


def _columns(results: Results, games: pd.DataFrame, worst: pd.DataFrame) -> Row:
    unattacked = games[games.attack == NONE]
    unaided = _scored(worst_games(games[games.access != SIMULATOR]), games)
    without = return_columns(results, unaided)
    safe, scanned = unattacked.safe.fillna(0), unattacked.scanned.fillna(0)
    impossible = games[games.skipped.notna() & (games.skipped != RUINED)]
    return {
        "game": results.policy(worst.policy.iloc[0]).game,
        "protocol": version_of(results.folder.manifest),
        **return_columns(results, worst),
        "defended_return": unattacked.score.mean(),
        **_culprit(worst, unattacked, "worst_attack"),
        **{f"normalised_return_no_simulator{end}": without[f"normalised_return{end}"] for end in ("", "_low", "_high")},
        **_culprit(unaided, unattacked, "worst_attack_no_simulator"),
        "chosen_on": "other games" if unattacked.chance.any() else "each game",
        **with_interval("safe_frames", ratio(safe.sum(), scanned.sum()), rate_interval(safe, scanned)),
        "safe_frames_exact": bool(unattacked.exact.dropna().any()),
        "left_out": list(
            dict.fromkeys(f"{game.attack} was left out: {game.skipped}" for game in impossible.itertuples())
        ),
        "seconds": games.seconds.sum(),
    }


def _culprit(worst: pd.DataFrame, unattacked: pd.DataFrame, column: str) -> Row:
    """The attack that took the most points in the games that count, and its size."""
    lost = unattacked.score.to_numpy() - worst.score
    totals = lost.groupby(worst.contestant).sum()
    game = worst[worst.contestant == totals.idxmax()].iloc[0]
    if totals.max() <= 0:
        return {column: NONE, f"{column}_pixels": None}
    return {column: game.attack, f"{column}_pixels": int(game.pixels)}


def _defence_gain(defended: pd.DataFrame, bare: pd.DataFrame | None, row: Row) -> Row:
    """The attacked return behind the defence minus that without it, paired by episode."""
    if bare is not None and row["defence"] != NONE:
        pairs = defended.drop(columns="score_clean").merge(
            bare.set_index("episode").score.rename("score_clean"), on="episode"
        )
        if len(pairs):
            scores = [scores_of(pairs)]
            return with_interval("defence_gain", gained(scores).mean, possible_interval(gained, scores))
    return with_interval("defence_gain", np.nan, NO_INTERVAL)


def _rank(rivals: list[Row], games: list[pd.DataFrame]) -> None:
    """Rank the agents and defences of one game and size. The one that keeps the largest share leads.

    Below RUINED_AT a share depends on which attack came first, so the tests count all such games alike.
    """
    episodes = np.unique(np.concatenate([played.episode for played in games]))
    ranked, losses = [], []
    for row, played in zip(rivals, games, strict=True):
        row |= UNRANKED
        if np.isfinite(row["normalised_return"]):
            span = played.score_clean - row["random_return"]
            lost = np.minimum(played.score_clean - played.score, (1 - RUINED_AT) * span)
            ranked.append(row)
            losses.append(
                Estimate.of(np.divide, [by_episode(played.assign(lost=lost, span=span), ["lost", "span"], episodes)])
            )
    order = [-row["normalised_return"] for row in ranked]
    for row, verdict in zip(ranked, rank(losses, order=order), strict=True):
        row |= verdict


def attack_rows(results: Results) -> list[Row]:
    """Each attack's own figures, over the games that it played. With abandoned ones, its return has only a bound."""
    rows = []
    for row, games in results.by_contestant(audit_games(results)):
        played = games[games.skipped.isna()]
        abandoned, reached = int(played.abandoned.eq(True).sum()), played.score.mean()
        rows.append(
            {name: row[name] for name in ("policy", "defence", "attack", "pixels", "contestant")}
            | {"games": len(played), "abandoned": abandoned, "clean_return": played.score_clean.mean()}
            | {"attacked_return": np.nan if abandoned else reached, "attacked_return_at_least": reached}
            | {
                "attacked_frames": played.attacked.mean(),
                "queries": played.queries.mean(),
                "seconds": played.seconds.sum(),
            }
            | {"skipped": next(iter(games.skipped.dropna()), None)}
        )
    return rows
