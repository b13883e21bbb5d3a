"""The rows of `compare-optimizers`."""

import numpy as np
import pandas as pd

from ...analysis.ert import cost, ert, ert_interval, log_ert
from ...analysis.intervals import interval, jackknife, rate_interval, within
from ...analysis.ranking import rank
from ...analysis.rows import Row, complete_sum, ratio, with_interval
from ..parameters import with_parameters
from ..results import Results
from ..search_kind import groups, is_contender, name
from .settings import Comparison

FRAME = ["policy", "episode", "step"]
NO_FLIP = 256  # the amplitude that a failure counts as
SEARCH = ["policy", "contestant", "episode", "search"]


def searched(results: Results) -> pd.DataFrame:
    """The searches on frames that did not meet the objective already, with their `cost`."""
    table = results.searches
    if "success" not in table:
        return table
    table = table[~table.already_met]
    return table.assign(cost=cost(table))


def rows(results: Results, settings: Comparison) -> list[Row]:
    """Best first, within each policy and size."""
    table = searched(results)
    if "success" not in table:
        return []
    table = _with_context(results, settings, table)
    set_apart = results.searches.groupby(["policy", "contestant"]).already_met.sum()
    episodes = results.games.groupby(["policy", "contestant"]).size()
    made, totals, by = [], {}, "hypervolume" if "hypervolume" in table else "amplitude" if _is_faint(results) else "ert"
    for row, part in results.by_contestant(table):
        if row["access"] == "ceiling":
            continue
        key, by_episode = (row["policy"], row["contestant"]), part.groupby("episode")[["cost", "success"]].sum()
        totals[key] = by_episode if is_contender(row) else None
        row |= {"episodes": episodes[key], "searches": len(part), "already_met": set_apart.get(key, 0)}
        row |= _measures(part, by_episode, is_contender(row)) | {
            "oracle": results.policy(row["policy"]).oracles.get(row["pixels"])
        }
        if by != "ert":
            mean, losses = _mean(part, by)
            row |= mean
            totals[key] = losses if is_contender(row) else None
        made.append(row | _against_ceiling(settings, row, part) if settings.ceiling else row)
    ranked = []
    for group in groups(made):
        own = [totals[row["policy"], row["contestant"]] for row in group]
        ranked += rank(group, "ert", own, _log_ratio) if by == "ert" else rank(group, "loss", own, _difference)
    return with_parameters(results, [{key: value for key, value in row.items() if key != "loss"} for row in ranked])


def ranked_by(row: Row) -> str:
    """The column that a run's rows are ranked by. ERT would miss the point of an objective that wants more."""
    return next((key for key in ("hypervolume", "amplitude") if key in row), "ert")


def _is_faint(results: Results) -> bool:
    objective = results.folder.manifest.shared.get("objective")
    return isinstance(objective, dict) and objective["name"] == "faint"


def _mean(part: pd.DataFrame, by: str) -> tuple[Row, pd.DataFrame]:
    """The columns of a mean over frames, and per episode the total of a loss that falls as it improves."""
    values = part.hypervolume if by == "hypervolume" else (255 * part.linf).round(6).where(part.success, NO_FLIP)
    totals, sign = values.dropna().groupby(part.episode).agg(["sum", "size"]), -1 if by == "hypervolume" else 1
    if not len(totals):
        return with_interval(by, np.nan, (np.nan, np.nan)) | {"loss": np.nan}, totals
    mean, error = jackknife(np.divide, totals["sum"], totals["size"])
    bounds = within(interval(mean, error, len(totals)), 0, np.inf if by == "hypervolume" else NO_FLIP)
    return with_interval(by, mean, bounds) | {"loss": sign * mean}, totals.assign(sum=sign * totals["sum"])


def _difference(total: np.ndarray, count: np.ndarray, other_total: np.ndarray, other_count: np.ndarray) -> np.ndarray:
    return total / count - other_total / other_count


def _ert(searches: pd.DataFrame) -> float:
    """A row has no ERT without a success."""
    return float(ert(searches.cost.sum(), searches.success.sum())) if searches.success.any() else np.nan


def _log_ratio(spent: np.ndarray, wins: np.ndarray, other_spent: np.ndarray, other_wins: np.ndarray) -> np.ndarray:
    return log_ert(spent, wins) - log_ert(other_spent, other_wins)


def _with_context(results: Results, settings: Comparison, table: pd.DataFrame) -> pd.DataFrame:
    """Add what the other contestants, the traces and the scan say about each search."""
    table = table.assign(anyone=table.groupby([*FRAME, "pixels"], dropna=False).success.transform("any"))
    for budget in (1, 10, 100):
        column, traces = f"best_at_{budget}", results.traces
        if len(traces) and budget <= settings.budget:
            table = table.join(traces[traces["query"] <= budget].groupby(SEARCH).value.max().rename(column), on=SEARCH)
        else:
            table[column] = np.nan
    ceiling = results.table("ceiling") if settings.ceiling else pd.DataFrame()
    if len(ceiling):
        return table.merge(ceiling[[*FRAME, "optimum", "flippable"]], how="left", on=FRAME)
    return table.assign(optimum=np.nan, flippable=np.nan)


def _measures(part: pd.DataFrame, totals: pd.DataFrame, black_box: bool) -> Row:
    won, trials = part[part.success], part.groupby("episode").size()
    return {
        **with_interval("success_rate", part.success.mean(), rate_interval(totals.success, trials)),
        **with_interval("ert", _ert(part), ert_interval(totals.cost, totals.success)),
        "frames_any": part.anyone.sum(),
        "ert_any": _ert(part[part.anyone]),
        **{f"queries_q{q}": won.cost.quantile(q / 100) for q in (25, 50, 75)},
        "queries": part.queries.sum(),
        "distinct_queries": complete_sum(part, "distinct_queries") if black_box else np.nan,
        "start_success_rate": part.start_succeeded.mean(),
        "flip_rate": part.flipped.mean(),
        "direction_flip_rate": part.direction_flipped.mean(),
        **{key: part[key].mean() for key in ("best_at_1", "best_at_10", "best_at_100")},
        "best_at_budget": part.value.mean(),
        **{key: won[key].median() for key in ("l0", "l2", "linf")},
        **{key: part[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }


def _against_ceiling(settings: Comparison, row: Row, part: pd.DataFrame) -> Row:
    exact = settings.ceiling == "exact" or settings.values == "extreme"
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
    table, made = searched(results), []
    for group in groups(row for row in rows if row["rank"]):
        part = table[(table.policy == group[0]["policy"]) & (table.pixels == group[0]["pixels"])]
        needed = part.assign(needed=part.cost.where(part.success, settings.budget + 1))
        wide = needed.pivot(index=["episode", "step"], columns="contestant", values="needed")
        matrix, names = wide[[row["contestant"] for row in group]].to_numpy(), [name(row) for row in group]
        for i, own in enumerate(names):
            rates = (pd.DataFrame(np.sign(matrix - matrix[:, [i]])).mean() + 1) / 2
            made += [(group[0]["policy"], group[0]["pixels"], own, *pair) for pair in zip(names, rates, strict=True)]
    return pd.DataFrame(made, columns=["policy", "pixels", "contestant", "against", "win_rate"])
