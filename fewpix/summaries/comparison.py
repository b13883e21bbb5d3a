"""The rows of `compare-optimizers`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..statistics import ert_interval, log_ert, rate_interval
from .ranking import Row, contestants, groups, name, place, rank, ratio, standing, with_interval

if TYPE_CHECKING:
    from ..runs.reader import Run

FRAME = ["policy", "episode", "step"]
SEARCH = ["policy", "contestant", "episode", "search"]


def searched(run: "Run") -> pd.DataFrame:
    """The searches on frames that did not meet the objective already, with their `cost`.

    That is the queries up to the first success, or all of them, so ERT is the same without early stopping.
    """
    table = run.searches
    if "success" not in table:
        return table
    table = table[~table.already_met]
    return table.assign(cost=table.first_success.where(table.success, table.queries))


def rows(run: "Run") -> list[Row]:
    table = searched(run)
    if "success" not in table:
        return []
    table = _with_context(run, table)
    set_apart = run.searches.groupby(["policy", "contestant"]).already_met.sum()
    episodes = run.games.groupby(["policy", "contestant"]).size()
    made, totals = [], {}
    for row, part in contestants(run, table):
        key = row["policy"], row["contestant"]
        totals[key] = part.groupby("episode")[["cost", "success"]].sum().astype(float)
        oracles = run.manifest["policies"][run.labels.index(row["policy"])]["oracles"]
        row |= {"episodes": episodes[key], "searches": len(part), "already_met": set_apart.get(key, 0)}
        row |= _measures(part, totals[key]) | {"oracle": oracles.get(str(row["pixels"]))}
        made.append(row | (_against_ceiling(run, row, part) if run.settings["ceiling"] else {}))
    return [
        row
        for group in groups(made)
        for row in rank(group, "ert", [totals[r["policy"], r["contestant"]] for r in group], _log_ratio)
    ]


def _log_ratio(cost: np.ndarray, wins: np.ndarray, other_cost: np.ndarray, other_wins: np.ndarray) -> np.ndarray:
    return log_ert(cost, wins) - log_ert(other_cost, other_wins)


def _with_context(run: "Run", table: pd.DataFrame) -> pd.DataFrame:
    """Add what the other contestants, the traces and the scan say about each search."""
    table = table.assign(anyone=table.groupby([*FRAME, "pixels"], dropna=False).success.transform("any"))
    for budget in (1, 10, 100):
        column, traces = f"best_at_{budget}", run.traces
        if len(traces) and budget <= run.settings["budget"]:
            table = table.join(traces[traces["query"] <= budget].groupby(SEARCH).value.max().rename(column), on=SEARCH)
        else:
            table[column] = np.nan
    ceiling = run.table("ceiling") if run.settings["ceiling"] else ()
    if len(ceiling):
        return table.merge(ceiling[[*FRAME, "optimum", "flippable"]], how="left", on=FRAME)  # type: ignore[call-overload]
    return table.assign(optimum=np.nan, flippable=np.nan)


def _measures(part: pd.DataFrame, totals: pd.DataFrame) -> Row:
    won, trials = part[part.success], part.groupby("episode").size()
    return {
        **with_interval("success_rate", part.success.mean(), rate_interval(totals.success, trials)),
        **with_interval("ert", ratio(part.cost.sum(), len(won)), ert_interval(totals.cost, totals.success)),
        "frames_any": part.anyone.sum(),
        "ert_any": ratio(part.cost[part.anyone].sum(), len(won)),
        **{f"queries_q{q}": won.cost.quantile(q / 100) for q in (25, 50, 75)},
        "queries": part.queries.sum(),
        "start_success_rate": part.start_succeeded.mean(),
        "flip_rate": part.flipped.mean(),
        "direction_flip_rate": part.direction_flipped.mean(),
        **{key: part[key].mean() for key in ("best_at_1", "best_at_10", "best_at_100")},
        "best_at_budget": part.value.mean(),
        **{key: won[key].median() for key in ("l0", "l2", "linf")},
        **{key: part[key].sum() for key in ("seconds", "policy_seconds", "optimizer_seconds")},
    }


def _against_ceiling(run: "Run", row: Row, part: pd.DataFrame) -> Row:
    exact = run.settings["ceiling"] == "exact" or run.settings["values"] == "extreme"
    scanned = part[part.optimum.notna()]
    flippable = scanned[scanned.flippable.astype(bool)]
    whole_budget = row["pixels"] == 1 and (scanned.queries == run.settings["budget"]).all()
    return {
        "ceiling": "exact" if exact and row["pixels"] == 1 else "lower bound",
        "flippable": len(flippable),
        "flippable_rate": ratio(len(flippable), len(scanned)),
        "success_on_flippable": flippable.success.mean(),
        "optimum_gap": (scanned.optimum - scanned.value).mean() if whole_budget else np.nan,
    }


def win_rates(run: "Run") -> pd.DataFrame:
    """For each pair, the share of frames on which the first succeeded with fewer queries. A tie counts half."""
    table, made = searched(run), []
    for group in groups(row for row in run.rows if row["rank"]):
        part = table[(table.policy == group[0]["policy"]) & (table.pixels == group[0]["pixels"])]
        needed = part.assign(needed=part.cost.where(part.success, run.settings["budget"] + 1))
        wide = needed.pivot(index=["episode", "step"], columns="contestant", values="needed")
        matrix, names = wide[[row["contestant"] for row in group]].to_numpy(), [name(row) for row in group]
        for i, own in enumerate(names):
            rates = (pd.DataFrame(np.sign(matrix - matrix[:, [i]])).mean() + 1) / 2
            made += [(group[0]["policy"], group[0]["pixels"], own, *pair) for pair in zip(names, rates, strict=True)]
    return pd.DataFrame(made, columns=["policy", "pixels", "contestant", "against", "win_rate"])


def findings(run: "Run") -> list[str]:
    sentences = []
    for group in groups(run.rows):
        first = group[0]
        if not first["searches"]:
            sentences.append(f"On {place(first)}: no frame was searched.")
        elif first["ert"] is None:
            sentences.append(f"On {place(first)}: no search succeeded.")
        elif first["access"] == "white-box":
            sentences.append(
                f"On {place(first)}: white-box C&W succeeds on {first['success_rate']:.0%} of frames, "
                f"with a median L2 of {first['l2']:.3g}."
            )
        else:
            sentences.append(
                f"On {place(first)}: {name(first)} has {'the lowest ERT,' if len(group) > 1 else 'an ERT of'} "
                f"{first['ert']:.1f} queries per success, and succeeds on {first['success_rate']:.0%} of "
                f"{first['searches']} frames.{standing(group)}"
            )
    return sentences
