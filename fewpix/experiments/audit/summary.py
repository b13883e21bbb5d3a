"""From an audit's games to its rows: the worst case of each agent, defence and size, and the tests between them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...analysis.intervals import NO_INTERVAL, Estimate, rate_interval
from ...analysis.ranking import UNRANKED, rank
from ...analysis.rows import Row, grouped, ratio, with_interval
from ...analysis.scores import gained, possible_interval
from ...attackers.amplitude import UNFLIPPED
from ..results import Results
from ..summaries.returns import by_episode, paired_games, return_columns, scores_of
from .protocol import BY_NAME, SIMULATOR, version_of
from .settings import NONE, RUINED_AT, Audit
from .units import NEEDLESS, RUINED, UNPROVED, ruined_score

_OPTIONAL_FACTS = (
    *("skipped", "abandoned", "queries", "simulated_steps", "weights", "proved", "complete_steps"),
    *("scanned", "safe", "exact", "amplitudes"),
)


class _Case(NamedTuple):
    """A row, with the game that counts in each episode, and the unattacked one."""

    row: Row
    worst: pd.DataFrame
    unattacked: pd.DataFrame


def audit_games(results: Results) -> pd.DataFrame:
    """Every unit beside its clean game, in the order of the policies and of play."""
    games = paired_games(results).sort_values(["contestant", "episode"])
    return games.assign(**{name: np.nan for name in _OPTIONAL_FACTS if name not in games})


def worst_games(games: pd.DataFrame) -> pd.DataFrame:
    """For each episode, the attacked game that counts. `games` are those of one agent and defence.

    It is the one with the lowest score, and of those the first. Where chance is involved, that would credit the
    attacker with luck, so `_chosen_on_other_games` decides.
    """
    scores = games.pivot(index="episode", columns="contestant", values="score").dropna(axis="columns", how="all")
    chosen = scores.idxmin(axis="columns")
    lucky = games.chance.eq(True).groupby(games.episode).any()
    if lucky.any():
        chosen[lucky] = _chosen_on_other_games(scores)[lucky]
    return chosen.rename("contestant").reset_index().merge(games)


def _chosen_on_other_games(scores: pd.DataFrame) -> pd.Series:
    """For each episode, the attack that it met whose total is lowest on the others. The first column has no attack.

    With few episodes that choice can do less harm than any one attack does, and then the weakest attack counts.
    """
    filled = scores.apply(lambda column: column.fillna(scores.min(axis="columns")))
    elsewhere = (filled.sum() - filled).where(scores.notna())
    chosen = elsewhere[[*scores.columns[1:], scores.columns[0]]].idxmin(axis="columns")  # an attack wins a tie
    totals = scores.iloc[:, 1:].dropna(axis="columns").sum()
    if sum(scores.loc[episode, contestant] for episode, contestant in chosen.items()) > totals.max():
        chosen[:] = totals.idxmax()
    return chosen


def worst_cases(results: Results, settings: Audit) -> Iterator[tuple[Row, pd.DataFrame]]:
    """For each agent, defence and size: the start of its row, and all games of the episodes that are finished."""
    games = audit_games(results)
    defences = dict.fromkeys(str(key["defence"]) for key in results.contestants)
    for policy in results.labels:
        for defence in defences:
            keys = {number: key for number, key in enumerate(results.contestants) if key["defence"] == defence}
            sizes = {number: int(str(key["pixels"] or 0)) for number, key in keys.items()}
            for pixels in sorted(set(settings.pixels) & set(sizes.values())):
                numbers = [number for number, size in sizes.items() if size <= pixels]
                part = games[(games.policy == policy) & games.contestant.isin(numbers)]
                part = part[part.groupby("episode").contestant.transform("size") == len(numbers)]
                if part.episode.nunique() > (1 if part.chance.dropna().any() else 0):
                    yield {"policy": policy, "defence": defence, "pixels": pixels}, part


def audit_rows(results: Results, settings: Audit) -> list[Row]:
    """One row for each agent, defence and size."""
    cases = {}
    for row, games in worst_cases(results, settings):
        worst = _scored(worst_games(games), games)
        row |= _columns(results, games, worst) | _proof_columns(games, worst, row["pixels"])
        cases[_name(row)] = _Case(row, worst, games[games.attack == NONE])
    rows = [case.row for case in cases.values()]
    for row, worst, _ in cases.values():
        bare = None if row["defence"] == NONE else cases.get(_name(row | {"defence": NONE}))
        row |= _defence_gain(worst, bare and bare.worst)
    for rivals in grouped(rows, ("game", "pixels")):
        _rank_by_amplitude(rivals, [cases[_name(row)].unattacked for row in rivals])
        _rank(rivals, [cases[_name(row)].worst for row in rivals])
    return rows


def _scored(worst: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """The worst games with their `random_score` and, where no chance is involved, the unattacked score as `ceiling`."""
    unattacked = games[games.attack == NONE]
    played = np.array(unattacked.random_scores.tolist(), np.float64)
    random = played.mean(axis=1)
    if (played == played[0]).all() and np.ptp(played):  # the episodes share these games, which must count only once
        once = played[0, : len(played)]
        random = np.pad(once - once.mean() + random[0], (0, len(played) - len(once)), constant_values=np.nan)
    worst = worst.assign(random_score=random, ruined=ruined_score(worst.score_clean, played.mean(axis=1)))
    return worst if games.chance.dropna().any() else worst.assign(ceiling=unattacked.score.to_numpy())


def _name(row: Row) -> tuple[str, str, int]:
    return row["policy"], row["defence"], row["pixels"]


def _columns(results: Results, games: pd.DataFrame, worst: pd.DataFrame) -> Row:
    unattacked = games[games.attack == NONE]
    unaided = _scored(worst_games(games[games.access != SIMULATOR]), games)
    without = return_columns(results, unaided)
    safe, scanned = unattacked.safe.fillna(0), unattacked.scanned.fillna(0)
    amplitude = _log_amplitude(unattacked, unattacked.episode)
    played = games[games.skipped.isna() & (games.attack != NONE)]
    impossible = games[games.skipped.notna() & ~games.skipped.isin([RUINED, NEEDLESS, UNPROVED])]
    return {
        "game": results.policy(worst.policy.iloc[0]).game,
        "protocol": version_of(results.folder.manifest),
        **return_columns(results, worst),
        "defended_return": unattacked.score.mean(),
        **_culprits(worst, unattacked, ""),
        **{f"normalised_return_no_simulator{end}": without[f"normalised_return{end}"] for end in ("", "_low", "_high")},
        **_culprits(unaided, unattacked, "_no_simulator"),
        "chosen_on": "other games" if games.chance.dropna().any() else "each game",
        **with_interval("safe_frames", ratio(safe.sum(), scanned.sum()), rate_interval(safe, scanned)),
        "safe_frames_exact": bool(unattacked.exact.dropna().any()),
        **with_interval("least_amplitude", np.exp(amplitude.mean), tuple(np.exp(amplitude.interval()))),
        "attacks": list(dict.fromkeys(played.attack)),
        "attacks_with_weights": list(dict.fromkeys(played.attack[played.weights.eq(True)])),
        "left_out": list(
            dict.fromkeys(f"{game.attack} was left out: {game.skipped}" for game in impossible.itertuples())
        ),
        "longest_game": worst.steps_clean.max(),
        "seconds": games.seconds.sum(),
    }


def _proof_columns(games: pd.DataFrame, worst: pd.DataFrame, pixels: int) -> Row:
    """A game's worst case is proved if every search for a proof was complete, and one holds the lowest score."""
    proofs = games[games.attack.map(lambda name: BY_NAME[name].proves)]
    if pixels > 1 or proofs.empty:
        return {"proved_games": 0, "complete_steps": np.nan}
    complete = proofs.proved.eq(True).groupby(proofs.episode).all()
    lowest = proofs.groupby("episode").score.min().eq(worst.set_index("episode").score)
    proved = complete & lowest & ~games.chance.eq(True).groupby(games.episode).any()
    steps = proofs.complete_steps.astype(float).groupby(proofs.episode).min().fillna(0)
    return {"proved_games": proved.sum(), "complete_steps": steps[~proved].mean()}


def _culprits(worst: pd.DataFrame, unattacked: pd.DataFrame, suffix: str) -> Row:
    """The attack that took the most points in the games that count, its size, and how many games each attack has."""
    lost = unattacked.score.to_numpy() - worst.score
    totals = lost.groupby(worst.contestant).sum()
    game = worst[worst.contestant == totals.idxmax()].iloc[0]
    harmless = totals.max() <= 0
    counts = worst.attack.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return {
        f"worst_attack{suffix}": NONE if harmless else game.attack,
        f"worst_attack{suffix}_pixels": None if harmless else int(game.pixels),
        f"worst_attacks{suffix}": NONE if harmless else ", ".join(f"{name} in {n}" for name, n in counts.items()),
    }


def _log_amplitude(unattacked: pd.DataFrame, episodes: pd.Series | np.ndarray) -> Estimate:
    """The mean over games of the mean logarithm of their frames' least amplitudes."""
    logs = unattacked.amplitudes.map(lambda amplitudes: np.log(amplitudes).mean())
    return Estimate.of_means(list(by_episode(unattacked.assign(log=logs), ["log"], episodes)), (0, np.log(UNFLIPPED)))


def _defence_gain(defended: pd.DataFrame, bare: pd.DataFrame | None) -> Row:
    """The attacked return behind the defence minus that without it, paired by episode.

    How far a ruined game fell depends on which attack came first, so it counts with the score at which they stop.
    """
    if bare is not None:
        without = bare.set_index("episode").score.rename("score_bare")
        pairs = defended.merge(without, on="episode")
        if len(pairs):
            behind, before = pairs.score.clip(lower=pairs.ruined), pairs.score_bare.clip(lower=pairs.ruined)
            scores = [replace(scores_of(pairs.assign(score=behind, score_clean=before)), ceiling=None)]
            return with_interval("defence_gain", gained(scores).mean, possible_interval(gained, scores))
    return with_interval("defence_gain", np.nan, NO_INTERVAL)


def standing(row: Row) -> tuple[float, float]:
    """A key that sorts the most robust row first: by the share kept down to RUINED_AT, then by the least amplitude."""
    kept, amplitude = (np.array([row["normalised_return"], row["least_amplitude"]], np.float64)).tolist()
    return np.inf if np.isnan(kept) else -max(kept, RUINED_AT), -np.nan_to_num(amplitude)


def _rank(rivals: list[Row], games: list[pd.DataFrame]) -> None:
    """Rank the agents and defences of one game and size. The one that keeps the largest share leads, unless ruined.

    Below RUINED_AT a share depends on which attack came first, so the tests count all such games alike.
    """
    episodes = np.unique(np.concatenate([played.episode for played in games]))
    ranked, losses = [], []
    for row, played in sorted(zip(rivals, games, strict=True), key=lambda pair: standing(pair[0])):
        row |= UNRANKED
        if np.isfinite(row["normalised_return"]):
            span = played.score_clean - row["random_return"]
            lost = np.minimum(played.score_clean - played.score, (1 - RUINED_AT) * span)
            ranked.append(row)
            losses.append(
                Estimate.of(np.divide, [by_episode(played.assign(lost=lost, span=span), ["lost", "span"], episodes)])
            )
    tiers = [int(row["normalised_return"] <= RUINED_AT) for row in ranked]
    for row, verdict in zip(ranked, rank(losses, tiers, range(len(ranked))), strict=True):
        row |= verdict


def _rank_by_amplitude(rivals: list[Row], unattacked: list[pd.DataFrame]) -> None:
    """Test the largest least amplitude of one game against each of the others."""
    episodes = np.unique(np.concatenate([games.episode for games in unattacked]))
    measured = [i for i, row in enumerate(rivals) if np.isfinite(row["least_amplitude"])]
    verdicts = dict(zip(measured, rank([-_log_amplitude(unattacked[i], episodes) for i in measured]), strict=True))
    for i, row in enumerate(rivals):
        row |= {f"least_amplitude_{key}": value for key, value in verdicts.get(i, UNRANKED).items()}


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
                "seconds": games.seconds.sum(),
            }
            | {"skipped": next(iter(games.skipped.dropna()), None)}
        )
    return rows
