"""The ranking across a comparison's policies: a row for each contestant and size."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...analysis.across import MeanOverAgents
from ...analysis.intervals import log_ert, within
from ...analysis.ranking import rank_losses
from ...analysis.rows import Row, grouped, with_interval
from ...arrays import Floats
from ...errors import unknown
from ..contestants import Contestant
from ..results import Results
from ..summaries.contestants import described_by, is_ranked, name, overall_title
from .settings import Comparison
from .suites import Rivals
from .summary import Totals, searched

_TUNING_COLUMNS = ("ert", "ert_ratio", "ert_ratio_low", "ert_ratio_high", "area")
_UNRANKED = dict.fromkeys(("against", "rank", "verdict", "area_rank", "area_verdict"))
PAPERS_METHOD = "ga + previous"


def headline_policies(results: Results) -> list[str]:
    """The policies of the overall ranking: in a suite those of the test games, if any; otherwise all."""
    tuning = Rivals(results).tuning
    return [label for label in results.labels if label not in tuning] or results.labels


def headline_searches(results: Results, settings: Comparison) -> pd.DataFrame:
    """The searches behind the overall rows: on the episodes that every contestant of a size has finished."""
    table = searched(results)
    table = table[table.policy.isin(headline_policies(results))]
    size = table.pixels.fillna(0)
    present = table.groupby([size, "policy", "episode"]).contestant.transform("nunique")
    return table[present == table.groupby(size).contestant.transform("nunique")]


def rows(results: Results, by_policy: list[Row], settings: Comparison) -> list[Row]:
    """The overall rows, best first within each size. One policy has none, except in a suite or with `--against`."""
    if not by_policy or (len(results.labels) == 1 and not settings.suite and not settings.against):
        return []
    by, tuning = by_policy[0]["ranked_by"], Rivals(results).tuning
    totals = Totals(searched(results), by)
    headline = headline_policies(results)
    made = []
    for size in grouped(sorted(by_policy, key=lambda row: (row["pixels"] is None, row["contestant"])), ["pixels"]):
        ranked = _ranking([row for row in size if row["policy"] in headline], totals, by, settings)
        if settings.suite:
            apart = _ranking([row for row in size if row["policy"] in tuning], totals, by, settings)
            on_tuning = {row["contestant"]: row for row in apart}
            for row in ranked:
                row["games"] = "tuning" if headline[0] in tuning else "test"
                row |= {f"tuning_{key}": on_tuning.get(row["contestant"], {}).get(key) for key in _TUNING_COLUMNS}
        made += ranked
    return made


def _ranking(size: list[Row], totals: Totals, by: str, settings: Comparison) -> list[Row]:
    """The overall rows of one size, computed from the episodes that all of its contestants have."""
    contestants = {rows[0]["contestant"]: rows for rows in grouped(size, ["contestant"])}
    policies = dict.fromkeys(row["policy"] for row in size)
    shared = {policy: totals.shared(policy, list(contestants)) for policy in policies}
    shared = {policy: episodes for policy, episodes in shared.items() if len(episodes)}
    if not shared:
        return []

    def across(statistic: Callable[..., Floats], *columns: str) -> list[MeanOverAgents]:
        sums = ([totals.columns(policy, c, columns, shared[policy]) for policy in shared] for c in contestants)
        return [MeanOverAgents.of(statistic, by_agent) for by_agent in sums]

    common = {"agents": len(shared), "episodes": sum(map(len, shared.values())), "ranked_by": by}
    made = [described_by(rows[0]) | common for rows in contestants.values()]
    if settings.train_episodes:
        for row, by_policy in zip(made, contestants.values(), strict=True):
            row |= {key: sum(part[key] or 0 for part in by_policy) for key in ("train_queries", "seen_in_training")}
    erts, areas = across(log_ert, "cost", "success"), across(np.divide, "area", "searches")
    for row, ert, rate in zip(made, erts, across(np.divide, "success", "searches"), strict=True):
        row |= with_interval("ert", np.exp(ert.mean), within(_exp(ert.skewed_interval()), 1))
        row["success_rate"] = rate.mean
    if not is_ranked(made[0]):
        return [
            row | _UNRANKED | {"l2": _typical_l2(rows)} for row, rows in zip(made, contestants.values(), strict=True)
        ]

    baseline = _index_of(settings.against or PAPERS_METHOD, list(map(Contestant.of, made))) or 0
    lowest = np.min([ert.values for ert in erts], axis=0)
    for i, (row, ert, area) in enumerate(zip(made, erts, areas, strict=True)):
        lead = erts[baseline] - ert
        bounds = (1.0, 1.0) if i == baseline else _exp(lead.skewed_interval())
        row |= with_interval("ert_ratio", np.exp(lead.mean), bounds)
        row |= {"against": name(made[baseline]), "baseline": i == baseline}
        row |= {"agents_won": np.sum(ert.values == lowest), "agents_ahead": np.sum(lead.values > 0)}
        row |= with_interval("area", area.mean, within(area.interval(), 0, 1))
    losses = erts
    if by != "ert":
        means = across(np.divide, by, "judged")
        losses = [-mean for mean in means] if by == "hypervolume" else means
        for row, mean in zip(made, means, strict=True):
            row |= with_interval(by, mean.mean, within(mean.interval(), 0))
    for row, *verdicts in zip(made, rank_losses(losses), rank_losses([-area for area in areas], "area_"), strict=True):
        row |= verdicts[0] | verdicts[1]
    return sorted(made, key=lambda row: row["area_rank" if by == "ert" else "rank"])


def _exp(bounds: tuple[float, float]) -> tuple[float, float]:
    return np.exp(bounds[0]), np.exp(bounds[1])


def _typical_l2(rows: list[Row]) -> float:
    """The geometric mean of the agents' median L2 norms."""
    medians = [row["l2"] for row in rows if row["l2"]]
    return float(np.exp(np.mean(np.log(medians)))) if medians else np.nan


def group_title(row: Row, settings: Comparison) -> str:
    """The title of an overall row's group."""
    return overall_title(row, row["games"] if settings.suite else None)


def check_against(contestants: Sequence[Contestant], against: str | None) -> None:
    """Refuse a name for `--against` that no contestant has."""
    if against is not None and _index_of(against, contestants) is None:
        raise unknown("contestant for --against", against, dict.fromkeys(each.name for each in contestants))


def _index_of(name: str, contestants: Sequence[Contestant]) -> int | None:
    """The index of the contestant with this name in the tables, or this optimizer and initializer as typed."""
    for listed in (contestants, [replace(each, label=None, init_label=None) for each in contestants]):
        names = [_plain(each.name) for each in listed]
        if _plain(name) in names:
            return names.index(_plain(name))
    return None


def _plain(text: str) -> str:
    return "".join(text.lower().split()).removesuffix("+random")
