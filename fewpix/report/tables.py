"""The table that people read, on a terminal, the page and in LaTeX, and the CSV files that programs read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from ..analysis.rows import Row

Cells = dict[str, str]


@dataclass(frozen=True)
class TextTable:
    """Rows of text, by heading.

    Attributes:
        minor: the columns that a narrow terminal drops, the first of them first.
        winner: the place of the row that leads, if one does.
        folded: it is one of many beneath an overall ranking. The page folds it away, and a terminal leaves it out.
    """

    title: str
    rows: list[Cells]
    minor: tuple[str, ...] = ()
    winner: int | None = None
    folded: bool = False


def number(value: float | None) -> str:
    """About three digits, and a dash for nothing."""
    if value is None:
        return "-"
    if isinstance(value, int) or abs(value) >= 100 or value == 0:
        return f"{value:,.0f}"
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


def latex(tables: Iterable[TextTable]) -> str:
    """The tables, for booktabs."""
    parts = []
    for text in tables:
        title, cells = text.title, text.rows
        table = pd.DataFrame(cells).style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        body = table.to_latex(hrules=True, column_format="l" + "r" * (len(cells[0]) - 1))
        parts.append(f"% {' '.join(title.split())}\n" + body.replace("<", "$<$").replace(">", "$>$"))
    return "\n".join(parts)


def csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula begins with an apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return pd.DataFrame({key: [as_text(cell) for cell in table[key]] for key in table}, dtype=object).to_csv(
        index=False, lineterminator="\n"
    )
