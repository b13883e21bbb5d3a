"""The rows of `compare-optimizers`."""

from typing import cast

import numpy as np
import pandas as pd

from ...analysis.costs import area, cost, ert
from ...analysis.intervals import NO_INTERVAL, rate_interval
from ...analysis.rows import Row, ratio, with_interval
from ...runs.manifest import Identity
from ..results import Results
from ..summaries.contestants import groups, is_dense, name, provenance_columns, training_columns
from ..summaries.figures import with_parameters
from .rates import with_times
from .settings import Comparison
from .suites import Rivals
from .totals import Totals

FRAME = ["policy", "episode", "step"]
SEARCH = ["policy", "contestant", "episode", "search"]
_STORED = {"own": False, "stored": True, "already_met": 0}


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
    return with_times(table).assign(cost=cost(table), area=area(table, budget))


def rows(results: Results, settings: Comparison) -> list[Row]:
    """The rows of a comparison, best first within each policy and size."""
    table = searched(results)
    if "success" not in table:
        return []
    table = table.assign(anyone=table.groupby([*FRAME, "pixels", "access"], dropna=False).success.transform("any"))
    totals = Totals(table, _measure(results, table), settings.budget)
    made = with_parameters(results, _own_rows(results, settings, table, totals))
    stored = [row | _headline(row, totals) | _STORED for row in Rivals(results).rows()]
    columns = dict.fromkeys(key for row in made + stored for key in row)
    if settings.suite:
        made = [columns | row | {"stored": False} for row in made] + [columns | row for row in stored]
    ranked = []
    for group in groups(made):
        policy = group[0]["policy"]
        ranked += totals.ranked(group, {policy: totals.episodes(policy, [row["contestant"] for row in group])})
    return ranked


def _measure(results: Results, searches: pd.DataFrame) -> str:
    """The column that the rows are ranked by. ERT would miss the point of an objective that wants more than a flip."""
    objective = cast("Identity", results.folder.manifest.shared.get("objective", {}))
    return "hypervolume" if "hypervolume" in searches else str(objective.get("ranked_by", "ert"))


def _own_rows(results: Results, settings: Comparison, table: pd.DataFrame, totals: Totals) -> list[Row]:
    if not results.finished:
        return []
    own = table[table.contestant < len(results.contestants)]
    searches = own.astype(results.searches.dtypes)  # the rivals lack columns
    table = _with_context(results, settings, searches)
    set_apart = results.searches.groupby(["policy", "contestant"]).already_met.sum()
    games = dict(iter(results.games.groupby(["policy", "contestant"])))
    made = []
    for row, part in results.by_contestant(table):
        if row["access"] == "ceiling":
            continue
        key = row["policy"], row["contestant"]
        row |= _headline(row, totals) | {"episodes": len(games[key]), "already_met": set_apart.get(key, 0)}
        row |= _measures(part, is_dense(row))
        row |= training_columns(games[key], row.get("train_episodes", settings.train_episodes))
        row |= provenance_columns(results, row)
        row["own"] |= settings.suite is not None
        if settings.ceiling:
            row |= _against_ceiling(settings, row, part, results.policy(row["policy"]).sees_colour)
        made.append(row)
    return made


def _headline(row: Row, totals: Totals) -> Row:
    """The columns that a ranking needs, which a suite's stored rivals have too."""
    policy, contestant = row["policy"], row["contestant"]
    episodes = {policy: totals.episodes(policy, [contestant])}
    spent, wins, searches = totals.columns(policy, contestant, ["cost", "success", "searches"], episodes[policy])
    made = {
        "ranked_by": totals.by,
        "episodes": len(searches),
        "searches": int(searches.sum()),
        **with_interval("success_rate", ratio(wins.sum(), searches.sum()), rate_interval(wins, searches)),
        **with_interval("ert", ratio(spent.sum(), wins.sum()), totals.ert_interval(contestant, episodes)),
    }
    made |= totals.further_rates(contestant, episodes)
    for measure in ["area"] if totals.by == "ert" else ["area", totals.by]:
        estimate = totals.estimate(measure, contestant, episodes)
        made |= with_interval(measure, estimate.mean, estimate.interval())
    return made | with_interval("area", np.nan, NO_INTERVAL) if is_dense(row) else made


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


def _measures(part: pd.DataFrame, dense: bool) -> Row:
    won, flippable = part[part.success], part[part.anyone]
    return {
        "frames_any": part.anyone.sum(),
        "ert_any": float(ert(flippable.cost.sum(), flippable.success.sum())) if flippable.success.any() else np.nan,
        **{f"queries_q{q}": won.cost.quantile(q / 100) for q in (25, 50, 75)},
        "queries": part.queries.sum(),
        "distinct_queries": np.nan if dense else part.distinct_queries.sum(skipna=False),
        "gave_up": int(part.gave_up.sum()) if "gave_up" in part else 0,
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
