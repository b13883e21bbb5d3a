"""The rows of `compare-optimizers`."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from ...analysis.across import MeanOverAgents
from ...analysis.intervals import (
    HIDDEN_SKEW,
    SKEW_OF_FAILURES,
    area,
    cost,
    ert,
    ert_interval,
    log_ert,
    rate_interval,
    skewed_interval,
)
from ...analysis.ranking import rank, rank_losses
from ...analysis.rows import Row, ratio, with_interval
from ...analysis.significance import mean_difference
from ...arrays import Floats, Ints
from ...runs.manifest import Identity
from ..results import Results
from ..summaries.contestants import groups, is_ranked, name, provenance_columns, training_columns
from ..summaries.figures import with_parameters
from .identical import originals, ranked_as_one
from .settings import Comparison
from .suites import Rivals

NO_FLIP = 256  # the amplitude that a failure counts as
FRAME = ["policy", "episode", "step"]
SEARCH = ["policy", "contestant", "episode", "search"]
_STORED = {"own": False, "stored": True, "already_met": 0}


class Totals:
    """For each policy and contestant, the sums over each episode's searches. All statistics are made from these.

    Its columns are `cost`, `success`, `area` and `searches`. A run that is ranked `by` another measure than ERT has
    that too, and `judged`, the searches that it covers.

    Attributes:
        copies: for each contestant that made the same searches as an earlier one, that one's number.
    """

    def __init__(self, table: pd.DataFrame, by: str, budget: int) -> None:
        self.copies = originals(table, by)
        self._budget = budget
        summed = table[["cost", "success", "area"]].assign(searches=1)
        if by != "ert":
            amplitudes = (255 * table.linf).round(6).where(table.success, NO_FLIP)
            values = table.hypervolume if by == "hypervolume" else amplitudes
            summed = summed.assign(**{by: values, "judged": values.notna()})
        sums = summed.groupby([table.policy, table.contestant, table.episode]).sum()
        self._names, self._sums = list(sums), sums.to_numpy(np.float64)
        self._episodes = sums.index.get_level_values(2).to_numpy(np.int64)
        self._indices = sums.groupby(level=[0, 1]).indices

    def episodes(self, policy: str, contestant: int) -> Ints:
        """The episodes in which a contestant searched any frame of this policy."""
        return self._episodes[self._indices.get((policy, contestant), [])]

    def shared(self, policy: str, contestants: Sequence[int]) -> Ints:
        """The episodes of this policy in which all of these contestants searched."""
        every = np.concatenate([self.episodes(policy, c) for c in contestants])
        episodes, counts = np.unique(every, return_counts=True)
        return episodes[counts == len(contestants)]

    def columns(self, policy: str, contestant: int, names: Sequence[str], episodes: Ints | None = None) -> Floats:
        """A contestant's sums on a policy as `[names, episodes]`, by default for all its episodes."""
        sums = self._sums[self._indices.get((policy, contestant), [])]
        if episodes is not None:
            sums = sums[np.isin(self.episodes(policy, contestant), episodes)]
        return sums[:, [self._names.index(name) for name in names]].T

    def ert_columns(self, policy: str, contestant: int, episodes: Ints | None = None) -> Floats:
        """A contestant's costs and successes, `[2, episodes]`. With no success, every search costs the whole budget.

        An ERT counts no success as one. That would flatter an attacker whose failures are cheap, as with a surrogate.
        """
        spent, wins, searches = self.columns(policy, contestant, ["cost", "success", "searches"], episodes)
        return np.array([spent if wins.any() else np.maximum(spent, self._budget * searches), wins])


def searched(results: Results) -> pd.DataFrame:
    """The searches on frames that did not meet the objective already, with their `cost` and `area`.

    In a suite, the stored rivals' come after the run's own.
    """
    table, rivals = results.searches, Rivals(results)
    if rivals.by_number:
        table = pd.concat([table, rivals.searches()], ignore_index=True) if len(table) else rivals.searches()
    if "success" not in table:
        return table
    table = table[~table.already_met]
    budget = Comparison.restored(results.folder.manifest.settings).budget
    return table.assign(cost=cost(table), area=area(table, budget))


def rows(results: Results, settings: Comparison) -> list[Row]:
    """The rows of a comparison, best first within each policy and size."""
    table = searched(results)
    if "success" not in table:
        return []
    table = table.assign(anyone=table.groupby([*FRAME, "pixels"], dropna=False).success.transform("any"))
    by = _measure(results, table)
    totals = Totals(table, by, settings.budget)
    made = with_parameters(results, _own_rows(results, settings, table, totals, by))
    stored = [row | _headline(row, totals, by) | _STORED for row in Rivals(results).rows()]
    columns = dict.fromkeys(key for row in made + stored for key in row)
    if settings.suite:
        made = [columns | row | {"stored": False} for row in made] + [columns | row for row in stored]
    ranking = partial(_ranked, totals=totals, by=by)
    return [row for group in groups(made) for row in ranked_as_one(group, totals.copies, ranking)]


def _measure(results: Results, searches: pd.DataFrame) -> str:
    """The column that the rows are ranked by. ERT would miss the point of an objective that wants more than a flip."""
    objective = cast("Identity", results.folder.manifest.shared.get("objective", {}))
    return "hypervolume" if "hypervolume" in searches else str(objective.get("ranked_by", "ert"))


def _own_rows(results: Results, settings: Comparison, table: pd.DataFrame, totals: Totals, by: str) -> list[Row]:
    if not results.finished:
        return []
    searches = table[table.contestant < len(results.contestants)].astype(
        results.searches.dtypes
    )  # the rivals lack columns
    table = _with_context(results, settings, searches)
    set_apart = results.searches.groupby(["policy", "contestant"]).already_met.sum()
    games = dict(iter(results.games.groupby(["policy", "contestant"])))
    made = []
    for row, part in results.by_contestant(table):
        if row["access"] == "ceiling":
            continue
        key = row["policy"], row["contestant"]
        row |= _headline(row, totals, by) | {"episodes": len(games[key]), "already_met": set_apart.get(key, 0)}
        row |= _measures(part, is_ranked(row)) | training_columns(games[key], settings)
        row |= provenance_columns(results, row)
        row["own"] |= settings.suite is not None
        made.append(
            row | _against_ceiling(settings, row, part, results.policy(row["policy"]).sees_colour)
            if settings.ceiling
            else row
        )
    return made


def _headline(row: Row, totals: Totals, by: str) -> Row:
    """The columns that a ranking needs, which a suite's stored rivals have too."""
    key = row["policy"], row["contestant"]
    spent, wins, areas, searches = totals.columns(*key, ["cost", "success", "area", "searches"])
    made = {
        "ranked_by": by,
        "episodes": len(searches),
        "searches": int(searches.sum()),
        **with_interval("success_rate", ratio(wins.sum(), searches.sum()), rate_interval(wins, searches)),
        **with_interval("ert", ratio(spent.sum(), wins.sum()), ert_interval(spent, wins)),
        **_mean("area", areas if is_ranked(row) else areas[:0], searches),
    }
    if by != "ert":
        sums, judged = totals.columns(*key, [by, "judged"])
        made |= _mean(by, sums, judged)
    return made


def _mean(key: str, sums: Floats, counts: Floats) -> Row:
    """The columns of a mean over frames."""
    if not len(sums) or not counts.any():
        return with_interval(key, np.nan, (np.nan, np.nan))
    bounds = skewed_interval(
        np.divide, sums[counts > 0], counts[counts > 0], limits=limits_of(key), hidden_skew=hidden_skew_of(key)
    )
    return with_interval(key, sums.sum() / counts.sum(), bounds)


def limits_of(measure: str) -> tuple[float, float]:
    """The lowest and the highest value that a measure can have."""
    return {"area": (0, 1), "amplitude": (0, NO_FLIP)}.get(measure, (0, np.inf))


def hidden_skew_of(measure: str) -> float:
    """The skew that a measure's interval allows for, beyond what the episodes show."""
    return SKEW_OF_FAILURES if measure == "amplitude" else HIDDEN_SKEW


def verdicts_by(losses: Sequence[MeanOverAgents], succeeded: Sequence[bool], prefix: str = "") -> list[Row]:
    """Rank contestants by their losses, with those that never succeeded last. If none did, nobody gets a verdict."""
    verdicts = rank_losses(losses, prefix, [int(not success) for success in succeeded])
    if any(succeeded):
        return verdicts
    return [row | {f"{prefix}p_value": None, f"{prefix}verdict": None} for row in verdicts]


def _ranked(group: list[Row], totals: Totals, by: str) -> list[Row]:
    """Order a group by the run's measure, and add the verdicts by that measure and by area under the curve."""
    policy = group[0]["policy"]
    sign = -1 if by == "hypervolume" else 1
    rivals = [row for row in group if is_ranked(row) and row["searches"]]
    for row in group:
        row |= {"area_rank": None, "area_p_value": None, "area_verdict": None}
    if rivals and len(shared := totals.shared(policy, [row["contestant"] for row in rivals])):
        columns = [totals.columns(policy, row["contestant"], ["area", "searches"], shared) for row in rivals]
        losses = [-MeanOverAgents.of(np.divide, [sums]) for sums in columns]
        verdicts = verdicts_by(losses, [row["success_rate"] > 0 for row in rivals], "area_")
        for row, verdict in zip(rivals, verdicts, strict=True):
            row |= verdict

    def by_episode(row: Row) -> pd.DataFrame | None:
        if not is_ranked(row):
            return None
        key = policy, row["contestant"]
        first, second = totals.ert_columns(*key) if by == "ert" else totals.columns(*key, [by, "judged"])
        table = pd.DataFrame(np.transpose([sign * first, second]), totals.episodes(*key))
        return table if by == "ert" else table[second > 0]

    anyone = any(row["success_rate"] > 0 for row in rivals)
    with_losses = [row | {"loss": sign * row[by] if anyone else np.nan} for row in group]
    difference = _log_ratio if by == "ert" else mean_difference
    ranked = rank(
        with_losses, "loss", list(map(by_episode, group)), difference, lambda row: int(not row["success_rate"])
    )
    return [{key: value for key, value in row.items() if key != "loss"} for row in ranked]


def _log_ratio(spent: Floats, wins: Floats, other_spent: Floats, other_wins: Floats) -> Floats:
    return log_ert(spent, wins) - log_ert(other_spent, other_wins)


def _with_context(results: Results, settings: Comparison, table: pd.DataFrame) -> pd.DataFrame:
    """Add what the traces and the scan say about each search."""
    for budget in (1, 10, 100):
        column, traces = f"best_at_{budget}", results.traces
        if len(traces) and budget <= settings.budget:
            table = table.join(traces[traces["query"] <= budget].groupby(SEARCH).value.max().rename(column), on=SEARCH)
        else:
            table = table.assign(**{column: np.nan})
    ceiling = results.table("ceiling") if settings.ceiling else pd.DataFrame()
    if len(ceiling):
        return table.merge(ceiling[[*FRAME, "optimum", "flippable"]], how="left", on=FRAME)
    return table.assign(optimum=np.nan, flippable=np.nan)


def _measures(part: pd.DataFrame, black_box: bool) -> Row:
    won, flippable = part[part.success], part[part.anyone]
    return {
        "frames_any": part.anyone.sum(),
        "ert_any": float(ert(flippable.cost.sum(), flippable.success.sum())) if flippable.success.any() else np.nan,
        **{f"queries_q{q}": won.cost.quantile(q / 100) for q in (25, 50, 75)},
        "queries": part.queries.sum(),
        "distinct_queries": part.distinct_queries.sum(skipna=False) if black_box else np.nan,
        "start_success_rate": part.start_succeeded.mean(),
        "flip_rate": part.flipped.mean(),
        "direction_flip_rate": part.direction_flipped.mean(),
        **{key: part[key].mean() for key in ("best_at_1", "best_at_10", "best_at_100")},
        "best_at_budget": part.value.mean(),
        **{key: won[key].median() for key in ("l0", "l2", "linf")},
        **{key: part[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }


def _against_ceiling(settings: Comparison, row: Row, part: pd.DataFrame, colour: bool) -> Row:
    exact = (settings.ceiling == "exact" and not colour) or settings.values == "extreme"
    scanned = part[part.optimum.notna()]
    flippable = scanned[scanned.flippable.astype(bool)]
    whole_budget = row["pixels"] == 1 and (scanned.queries == settings.budget).all()
    return {
        "ceiling": "exact" if exact and row["pixels"] == 1 else "lower bound",
        "flippable": len(flippable),
        "flippable_rate": ratio(len(flippable), len(scanned)),
        "success_on_flippable": flippable.success.mean(),
        "optimum_gap": (scanned.optimum - scanned.value).mean() if whole_budget else np.nan,
    }


def win_rates(results: Results, rows: list[Row], settings: Comparison) -> pd.DataFrame:
    """For each pair, the share of frames on which the first succeeded with fewer queries. A tie counts half."""
    table = searched(results)
    made = []
    for group in groups(row for row in rows if row["rank"]):
        part = table[(table.policy == group[0]["policy"]) & (table.pixels == group[0]["pixels"])]
        needed = part.assign(needed=part.cost.where(part.success, settings.budget + 1))
        wide = needed.pivot(index=["episode", "step"], columns="contestant", values="needed")
        matrix, names = wide[[row["contestant"] for row in group]].to_numpy(float), [name(row) for row in group]
        for i, label in enumerate(names):
            signs = np.sign(matrix - matrix[:, [i]])  # NaN where either lacks the frame
            rates = (np.nansum(signs, axis=0) / np.maximum(np.isfinite(signs).sum(axis=0), 1) + 1) / 2
            rates[np.isnan(signs).all(axis=0)] = np.nan
            made += [(group[0]["policy"], group[0]["pixels"], label, *pair) for pair in zip(names, rates, strict=True)]
    return pd.DataFrame(made, columns=["policy", "pixels", "contestant", "against", "win_rate"])
