"""The ranking across a comparison's policies: a row for each contestant and size."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...analysis.across import MeanOverAgents
from ...analysis.intervals import NO_INTERVAL, log_ert, within
from ...analysis.rows import Row, grouped, with_interval
from ...errors import unknown
from ..contestants import Contestant
from ..results import Results
from ..summaries.contestants import described_by, is_ranked, name, overall_title
from .identical import ranked_as_one
from .pairs import fair_rival, paired_columns, rival_match
from .settings import Comparison
from .suites import Rivals
from .summary import Totals, hidden_skew_of, limits_of, searched, verdicts_by

_TUNING_COLUMNS = ("ert", "ert_ratio", "ert_ratio_low", "ert_ratio_high", "area")
_UNRANKED = dict.fromkeys(("against", "rank", "verdict", "area_rank", "area_verdict", "same_as"))
_AGAINST_ITSELF = with_interval("ert_ratio", 1.0, (1.0, 1.0)) | with_interval("area_difference", 0.0, (0.0, 0.0))
_AGAINST_ITSELF |= {"ert_ratio_p": None, "area_difference_p": None}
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
    by, rivals = by_policy[0]["ranked_by"], Rivals(results)
    tuning = rivals.tuning
    totals = Totals(searched(results), by, settings.budget)
    headline = headline_policies(results)
    made = []
    for size in grouped(sorted(by_policy, key=lambda row: (row["pixels"] is None, row["contestant"])), ["pixels"]):
        ranked = _ranking([row for row in size if row["policy"] in headline], totals, by, settings, rivals)
        if settings.suite:
            apart = _ranking([row for row in size if row["policy"] in tuning], totals, by, settings, rivals)
            on_tuning = {row["contestant"]: row for row in apart}
            for row in ranked:
                row["games"] = "tuning" if headline[0] in tuning else "test"
                row |= {f"tuning_{key}": on_tuning.get(row["contestant"], {}).get(key) for key in _TUNING_COLUMNS}
        made += ranked
    return made


def _ranking(size: list[Row], totals: Totals, by: str, settings: Comparison, rivals: Rivals) -> list[Row]:
    """The overall rows of one size, computed from the episodes that all of its contestants have."""
    contestants = {rows[0]["contestant"]: rows for rows in grouped(size, ["contestant"])}
    policies = dict.fromkeys(row["policy"] for row in size)
    shared = {policy: totals.shared(policy, list(contestants)) for policy in policies}
    shared = {policy: episodes for policy, episodes in shared.items() if len(episodes)}
    if not shared:
        return []

    def mean_of(contestant: int, measure: str, count: str) -> MeanOverAgents:
        sums = [totals.columns(policy, contestant, [measure, count], shared[policy]) for policy in shared]
        return MeanOverAgents.of(np.divide, sums, limits_of(measure))

    common = {"agents": len(shared), "episodes": sum(map(len, shared.values())), "ranked_by": by}
    made = [described_by(rows[0]) | common for rows in contestants.values()]
    if settings.train_episodes:
        for row, by_policy in zip(made, contestants.values(), strict=True):
            unknown_cost = row.get("stored") and row.get("train_episodes")  # a suite keeps only the test searches
            for key in "train_queries", "seen_in_training":
                row[key] = None if unknown_cost else sum(part.get(key) or 0 for part in by_policy)
    costs = {c: [totals.ert_columns(policy, c, shared[policy]) for policy in shared] for c in contestants}
    erts = {c: MeanOverAgents.of(log_ert, agents) for c, agents in costs.items()}
    successful = {c: np.array([np.count_nonzero(wins) for _, wins in agents]) for c, agents in costs.items()}
    for row, c in zip(made, contestants, strict=True):
        bounds = within(_exp(erts[c].interval()), 1) if successful[c].sum() >= 2 else NO_INTERVAL
        row |= with_interval("ert", np.exp(erts[c].mean), bounds)
        row["success_rate"] = mean_of(c, "success", "searches").mean
    if not is_ranked(made[0]):
        return [
            row | _UNRANKED | {"l2": _typical_l2(rows)} for row, rows in zip(made, contestants.values(), strict=True)
        ]

    baseline = _index_of(settings.against or PAPERS_METHOD, list(map(Contestant.of, made))) or 0
    reference = made[baseline]["contestant"]
    lowest = np.min([np.where(successful[c], erts[c].values, np.inf) for c in contestants], axis=0)
    means = {"area": {c: mean_of(c, "area", "searches") for c in contestants}}
    if by != "ert":
        means[by] = {c: mean_of(c, by, "judged") for c in contestants}
    areas = means["area"]
    for row, c in zip(made, contestants, strict=True):
        lead = erts[reference] - erts[c]
        row |= paired_columns(areas[c] - areas[reference], lead) | (_AGAINST_ITSELF if c == reference else {})
        row |= {"against": name(made[baseline]), "baseline": c == reference}
        if Contestant.of(row).is_newcomer and (rival := fair_rival(row, made, rivals, settings.budget)):
            other = rival["contestant"]
            row |= {"rival": name(rival), "rival_match": rival_match(Contestant.of(row), Contestant.of(rival))}
            row |= paired_columns(areas[c] - areas[other], erts[other] - erts[c], "rival_")
        row["agents_won"] = np.sum((erts[c].values == lowest) & (successful[c] > 0))
        row["agents_ahead"] = np.sum((lead.values > 0) & (successful[c] > 0))
        for key, mean in means.items():
            row |= with_interval(key, mean[c].mean, within(mean[c].interval(hidden_skew_of(key)), *limits_of(key)))

    def ranked(rows: list[Row]) -> list[Row]:
        numbers = [row["contestant"] for row in rows]
        succeeded = [bool(successful[c].any()) for c in numbers]
        sign = -1 if by == "hypervolume" else 1
        by_measure = verdicts_by([means.get(by, erts)[c].scaled(sign) for c in numbers], succeeded)
        by_area = verdicts_by([-areas[c] for c in numbers], succeeded, "area_")
        judged = [row | first | second for row, first, second in zip(rows, by_measure, by_area, strict=True)]
        return sorted(judged, key=lambda row: row["area_rank" if by == "ert" else "rank"])

    return ranked_as_one(made, totals.copies, ranked)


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
    """The index of the contestant with this name in the tables, or this optimizer and initializer as typed.

    A name that ends in "(trained)" is that of the first such contestant, whatever its number of training episodes.
    """
    for listed in (contestants, [replace(each, label=None, init_label=None) for each in contestants]):
        for index, each in enumerate(listed):
            if _plain(name) in (_plain(each.name), _plain(re.sub(r"\(trained on \d+\)", "(trained)", each.name))):
                return index
    return None


def _plain(text: str) -> str:
    return "".join(text.lower().split()).removesuffix("+random")
