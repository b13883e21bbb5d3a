"""The table that people read, on a terminal, the page and in LaTeX, and the CSV files that programs read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..analysis.rows import Row

Cells = dict[str, str]
NAME = "contestant"  # the heading of the column that says whom a row is about


@dataclass(frozen=True)
class TextTable:
    """Rows of text, by heading.

    Attributes:
        minor: the columns that a narrow terminal drops, the first of them first.
        winner: the place of the row that leads, if one does.
        overall: it is over all policies, and comes first.
        folded: it is one of many beneath an overall ranking. The page folds it away, and a terminal leaves it out.
    """

    title: str
    rows: list[Cells]
    minor: tuple[str, ...] = ()
    winner: int | None = None
    folded: bool = False
    overall: bool = False

    @cached_property
    def numeric(self) -> set[str]:
        """The headings of the columns that hold numbers and no words, other than names."""
        columns = {heading: {row[heading] for row in self.rows} - {"", "-"} for heading in self.rows[0]}
        return {
            heading
            for heading, cells in columns.items()
            if heading not in (NAME, "verdict") and all(quantity(cell) is not None for cell in cells)
        }


def number(value: float | None) -> str:
    """About three digits, and a dash for nothing."""
    if value is None:
        return "-"
    if isinstance(value, int) or abs(value) >= 100 or value == 0:
        return f"{value:z,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.3g}"


def percent(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return "-"
    return ">99%" if 0.995 <= value < 1 else "<1%" if 0 < value <= 0.005 else f"{value:.0%}"


def bracketed(row: Row, key: str, show: Callable[[float | None], str] = number) -> str:
    """A column's value, with its interval if it has one."""
    low, high = row[f"{key}_low"], row[f"{key}_high"]
    return show(row[key]) + ("" if low is None or high is None else f" [{show(low)}, {show(high)}]".replace("%", ""))


def quantity(cell: str) -> float | None:
    """The number that a cell begins with, by which its column sorts."""
    found = re.match(r"([<>]?)([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)", cell)
    return float(found[2].replace(",", "")) + {"<": -0.5, ">": 0.5, "": 0}[found[1]] if found else None


def csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula begins with an apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    columns = {as_text(key): [as_text(cell) for cell in table[key].tolist()] for key in table}
    return pd.DataFrame(columns, dtype=object).to_csv(index=False, lineterminator="\n")
