"""What one panel of a comparison's figures shows: a ranked group, with its searches."""

from dataclasses import dataclass

import pandas as pd

from ...analysis.rows import Row
from ..results import Results
from ..search_kind import groups, name, place
from .overall import headline_searches
from .settings import Comparison
from .summary import SEARCH, searched


@dataclass(frozen=True, eq=False)
class View:
    """One size, on one policy or over several. Its searches have `gap`, the steps since the one before."""

    rows: list[Row]
    searches: pd.DataFrame

    @property
    def title(self) -> str:
        """That of the same rows' table."""
        return place(self.rows[0])

    @property
    def names(self) -> dict[int, str]:
        """By the contestant's number."""
        return {row["contestant"]: name(row) for row in self.rows}


def policy_views(results: Results, rows: list[Row]) -> list[View]:
    """One for each policy and size."""
    ranked = groups(row for row in rows if row["rank"])
    parts = dict(iter(_with_gap(searched(results)).groupby(["policy", "pixels"]))) if ranked else {}
    return [View(group, parts[group[0]["policy"], group[0]["pixels"]]) for group in ranked]


def overall_views(results: Results, overall: list[Row], settings: Comparison) -> list[View]:
    """One for each size, on the searches that its overall ranking rests on."""
    ranked = groups(row for row in overall if row.get("rank"))
    parts = dict(iter(_with_gap(headline_searches(results, settings)).groupby("pixels"))) if ranked else {}
    return [View(group, parts[group[0]["pixels"]]) for group in ranked]


def _with_gap(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(gap=table.groupby(SEARCH[:3]).step.diff())
