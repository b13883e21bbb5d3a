"""The ranking across a comparison's policies: a row for each contestant and size."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...analysis.rows import Row, grouped, with_interval
from ...errors import unknown
from ..contestants import Contestant
from ..results import Results
from ..summaries.contestants import described_by, groups, is_dense, is_ranked, name, overall_title, plain_name
from .pairs import add_verdicts, fair_rival, paired_columns, rival_match, to_judge
from .settings import Comparison
from .suites import Rivals
from .summary import searched
from .totals import Totals

_TUNING_COLUMNS = ("ert", "ert_ratio", "ert_ratio_low", "ert_ratio_high", "area")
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
    size = table.pixels.where(table.access == "black-box").fillna(0)
    present = table.groupby([size, "policy", "episode"]).contestant.transform("nunique")
    return table[present == table.groupby(size).contestant.transform("nunique")]


def rows(results: Results, by_policy: list[Row], settings: Comparison) -> list[Row]:
    """The overall rows, best first within each size. One policy has none, except in a suite or with `--against`."""
    if not by_policy or (len(results.labels) == 1 and not settings.suite and not settings.against):
        return []
    rivals = Rivals(results)
    tuning = rivals.tuning
    totals = Totals(searched(results), by_policy[0]["ranked_by"], settings.budget)
    headline = headline_policies(results)
    made = []
    for size in groups(sorted(by_policy, key=lambda row: (not is_ranked(row), row["contestant"])), by_policy=False):
        ranked = _ranking([row for row in size if row["policy"] in headline], totals, settings, rivals)
        if settings.suite:
            apart = _ranking([row for row in size if row["policy"] in tuning], totals, settings, rivals)
            on_tuning = {row["contestant"]: row for row in apart}
            for row in ranked:
                row["games"] = "tuning" if headline[0] in tuning else "test"
                row |= {f"tuning_{key}": on_tuning.get(row["contestant"], {}).get(key) for key in _TUNING_COLUMNS}
        made += ranked
    return made


def _ranking(size: list[Row], totals: Totals, settings: Comparison, rivals: Rivals) -> list[Row]:
    """The overall rows of one size, computed from the episodes that all of its contestants have."""
    contestants = {rows[0]["contestant"]: rows for rows in grouped(size, ["contestant"])}
    policies = dict.fromkeys(row["policy"] for row in size)
    shared = {policy: totals.episodes(policy, list(contestants), shared=True) for policy in policies}
    shared = {policy: episodes for policy, episodes in shared.items() if len(episodes)}
    if not shared:
        return []
    common = {"agents": len(shared), "episodes": sum(map(len, shared.values())), "ranked_by": totals.by}
    made = {c: described_by(rows[0]) | common for c, rows in contestants.items()}
    erts = {c: totals.estimate("ert", c, shared) for c in made}
    areas = {c: totals.estimate("area", c, shared) for c in made}
    for c, row in made.items():
        if settings.train_episodes:
            unknown_cost = row.get("stored") and row.get("train_episodes")  # a suite keeps only the test searches
            for key in "train_queries", "seen_in_training":
                row[key] = None if unknown_cost else sum(part.get(key) or 0 for part in contestants[c])
        row |= with_interval("ert", np.exp(erts[c].mean), totals.ert_interval(c, shared))
        row["success_rate"] = totals.estimate("success", c, shared).mean
        row |= totals.further_rates(c, shared)
        if is_dense(row):
            row["l2"] = _typical_l2(contestants[c])
            continue
        row |= with_interval("area", areas[c].mean, areas[c].interval())
        if totals.by != "ert":
            measure = totals.estimate(totals.by, c, shared)
            row |= with_interval(totals.by, measure.mean, measure.interval())
    listed = list(made.values())
    if not is_ranked(size[0]):
        return totals.ranked([row | {"against": None} for row in listed], shared)

    baseline = listed[_index_of(settings.against or PAPERS_METHOD, list(map(Contestant.of, listed))) or 0]
    reference = baseline["contestant"]
    succeeded = {c: totals.successful(c, shared) > 0 for c in made}
    lowest = np.min([np.where(succeeded[c], erts[c].values, np.inf) for c in made], axis=0)
    for c, row in made.items():
        lead = erts[reference] - erts[c]
        row |= paired_columns(areas[c] - areas[reference], lead) | (_AGAINST_ITSELF if c == reference else {})
        row |= {"against": name(baseline), "baseline": c == reference}
        if Contestant.of(row).is_newcomer and (rival := fair_rival(row, listed, rivals, settings.budget)):
            other = rival["contestant"]
            row |= {"rival": name(rival), "rival_match": rival_match(Contestant.of(row), Contestant.of(rival))}
            row |= paired_columns(areas[c] - areas[other], erts[other] - erts[c], "rival_")
        row["agents_won"] = np.sum((erts[c].values == lowest) & succeeded[c])
        row["agents_ahead"] = np.sum((lead.values > 0) & succeeded[c])
    add_verdicts(to_judge(listed, rivals, settings.budget))
    ranked = totals.ranked(listed, shared)
    return sorted(ranked, key=lambda row: row["area_rank"] or np.inf) if totals.by == "ert" else ranked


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
            any_training = re.sub(r"\(trained on \d+\)", "(trained)", each.name)
            if plain_name(name) in (plain_name(each.name), plain_name(any_training)):
                return index
    return None
