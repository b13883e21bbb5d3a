"""Tables as text, with their legends, and their CSV, Markdown and LaTeX.

In CSV, text that a spreadsheet would run as a formula is prefixed with `'`. In LaTeX, a table shrinks to fit, and
letters that pdfLaTeX lacks appear as code points. Intervals from only two episodes are not shown.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self

import pandas as pd
from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from ..analysis.rows import Row
from ..components.specs import distinct

Cells = dict[str, str]
Format = Callable[[float | None], str]
NAME = "contestant"  # the heading of the column that says whom a row is about
INTERVAL = re.compile(r"(?<=[\d%]) \[[^\[\]]+, [^\[\]]+\]")
_FEWEST_FOR_INTERVAL = 3  # episodes. Two give intervals such as [1.0, 5,890,326]
_MOST_ROWS = 50  # what a page holds
_MOST_FLOATS = 12  # LaTeX gives up when too many are waiting
# pylatexenc also encodes other letters, such as Cyrillic ones, but in commands that need further packages.
_UNPRINTABLE = re.compile("[^ -~°±µÀ-ž\u0391-\u03a1\u03a3-\u03c9]|[ÐÞðþĄąĐđĘęĮįŉŊŋŲų]")
_SIGNS = UnicodeToLatexConversionRule(RULE_DICT, {ord("|"): r"\textbar{}", ord("`"): "{}`"})
_ENCODER = UnicodeToLatexEncoder(conversion_rules=[_SIGNS, "defaults"])
_FLOAT = r"""\begin{table}[tp]
\centering
%(caption)s
\smallskip%(size)s\setlength{\tabcolsep}{4pt}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
%(tabular)s}
%(note)s\end{table}
"""


def fixed(decimals: int, sign: str = "") -> Format:
    """Return a format with this many decimals, which gives None as a dash. With the `sign` "+", it always has one."""
    return lambda value: "-" if value is None else f"{value:{sign}z,.{decimals}f}"


def format_for(rows: Iterable[Row], *keys: str) -> Format:
    """Return one format for these columns of any scale, in which their largest value has three significant digits."""
    largest = max((abs(row.get(key) or 0) for row in rows for key in keys), default=0)
    return fixed(max(0, 2 - math.floor(math.log10(largest))) if largest else 0)


whole, tenths, norm = fixed(0), fixed(1), fixed(4)


def percent(value: float | None) -> str:
    """Format a share as a percentage, or None as a dash. Only exactly 1 gives 100%, and only exactly 0 gives 0%."""
    if value is None:
        return "-"
    if 0.995 <= value < 1:
        return ">99%"
    return "<1%" if 0 < value <= 0.005 else f"{value:.0%}"


def bracketed(row: Row, key: str, show: Format = tenths) -> str:
    """A column's value, with its interval if it has one."""
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    interval = "" if low is None or high is None else f" [{show(low)}, {show(high)}]".replace("%", "")
    return show(row.get(key)) + interval


@dataclass(frozen=True)
class Column:
    """How one column of the results is shown.

    Attributes:
        key: its name in the rows, and in CSV.
        show: the format of its numbers and their intervals; None if it holds words.
        meaning: its entry in the legend.
        terminal: whether a terminal prints it.
        interval: whether its interval is shown, if it has one.
        text: makes a row's cell, where `show` is not enough.
        summary_key: its name in `summary.csv`, if that is not `key`.
    """

    heading: str
    key: str
    show: Format | None = None
    meaning: str = ""
    terminal: Literal["always", "if room", "never"] = "never"
    text: Callable[[Row], str] | None = None
    interval: bool = True
    summary_key: str = ""

    def cell(self, row: Row) -> str:
        """The text of this column for a row."""
        if self.text:
            return self.text(row)
        if not self.show:
            return "-" if row.get(self.key) is None else str(row[self.key])
        if not self.interval or row.get("episodes", _FEWEST_FOR_INTERVAL) < _FEWEST_FOR_INTERVAL:
            return self.show(row.get(self.key))
        return bracketed(row, self.key, self.show)


@dataclass(frozen=True)
class TextTable:
    """Rows of text, by heading.

    Attributes:
        columns, values: what the text was made from: the columns, and a row of results for each of its rows.
        scope: the policy and size that it is about, by heading. A terminal joins tables, and adds those that differ.
        rank: the key of the ranks by which it is ordered, if it is a ranking.
        winner: the index of the row that leads, if one does.
        overall: the table ranks over all policies, and comes first.
        folded: the table is one of many beneath an overall ranking, and the page folds it away.
        apart: a terminal prints it by itself, before the others.
    """

    title: str
    rows: list[Cells]
    columns: Sequence[Column] = ()
    values: Sequence[Row] = ()
    scope: Cells = field(default_factory=dict)
    rank: str | None = None
    winner: int | None = None
    folded: bool = False
    overall: bool = False
    apart: bool = False

    @classmethod
    def of(cls, title: str, columns: Iterable[Column], values: Sequence[Row], *, apart: bool = False) -> Self:
        """The table of these rows of results, without the columns that are empty."""
        filled = [column for column in columns if any(column.cell(row) not in ("", "-") for row in values)]
        rows = [{column.heading: column.cell(row) for column in filled} for row in values]
        return cls(title, rows, filled, values, apart=apart)

    @property
    def numeric(self) -> dict[str, str]:
        """The keys of the columns that hold numbers, by heading."""
        return {column.heading: column.key for column in self.columns if column.show}

    def unrounded(self) -> pd.DataFrame:
        """The values behind the text, under their keys, with their intervals and ranks."""
        data: dict[str, list[object]] = {self.rank: [row[self.rank] for row in self.values]} if self.rank else {}
        for column in self.columns:
            keys = [column.key + end for end in ("", "_low", "_high", "_p")]
            keys = [key for key in keys if any(key in row for row in self.values)]
            data |= {key: [row.get(key) for row in self.values] for key in keys}
            if not keys:
                data[column.key] = [row[column.heading] for row in self.rows]
        return pd.DataFrame(data, dtype=object)


def names_in(row: Cells) -> list[str]:
    """The contestants or the agent that a line is about. Those that made identical searches share one, as "a = b"."""
    if NAME in row:
        return row[NAME].split(" = ")
    return [row["agent"]] if "agent" in row else []


def explained(tables: Iterable[TextTable]) -> list[Column]:
    """The columns of these tables that have an entry in the legend, each once."""
    columns = [column for table in tables for column in table.columns if column.meaning]
    return list({(column.heading, column.meaning): column for column in columns}.values())


def brackets(tables: Iterable[TextTable]) -> str:
    """A sentence on the intervals, if these tables show any."""
    cells = (row[heading] for table in tables for heading in table.numeric for row in table.rows)
    return "Brackets are 95% intervals over episodes." if any(map(INTERVAL.search, cells)) else ""


def legend(tables: Sequence[TextTable]) -> str:
    """A paragraph that explains what these tables show."""
    entries = [f"{column.heading}: {column.meaning}." for column in explained(tables)]
    return " ".join([*entries, brackets(tables)]).strip()


def csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula begins with an apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    columns = {as_text(key): [as_text(cell) for cell in table[key].tolist()] for key in table}
    return pd.DataFrame(columns, dtype=object).to_csv(index=False, lineterminator="\n")


def markdown(paragraphs: Iterable[str], tables: Sequence[TextTable]) -> str:
    """Paragraphs and the tables' legend, and then each table under a heading, with its winner in bold."""
    parts = [_escaped(paragraph) for paragraph in (*paragraphs, legend(tables)) if paragraph]
    for table in tables:
        lines = [list(map(_escaped, table.rows[0])), ["---"] * len(table.rows[0])]
        for place, row in enumerate(table.rows):
            first, *rest = map(_escaped, row.values())
            lines.append([f"**{first}**" if place == table.winner else first, *rest])
        parts += [f"## {_escaped(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    """Escape text for Markdown. An interval's brackets stay as they are, since they make no link by themselves."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_|#]|(?<=\])[(\[]", r"\\\g<0>", text)


@cache
def escape(text: str) -> str:
    """Return LaTeX that prints the text. A letter that pdfLaTeX lacks is given by its number, such as (U+4E2D)."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = _UNPRINTABLE.sub(lambda letter: f"(U+{ord(letter[0]):04X})", text)
    return re.sub("-(?=-)", "-{}", _ENCODER.unicode_to_latex(text))  # two hyphens would print as a dash


def slug(title: str) -> str:
    """A title as a label or a file name."""
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")


def latex(tables: Sequence[TextTable], protocol: str = "") -> str:
    """Return LaTeX floats for the tables. Each has the protocol and its legend beneath it, so it can stand alone."""
    floats = []
    for table, label in zip(tables, distinct(slug(table.title) for table in tables), strict=True):
        title, note = escape(table.title.rstrip(".")), escape(f"{protocol} {legend([table])}")
        bold = " The leader is in bold." if table.winner is not None else ""
        caption = f"\\caption{{{title}.{bold}}}\n\\label{{tab:{label.replace('#', ':')}}}"
        if note:
            note = f"\\par\\smallskip\n\\parbox{{\\linewidth}}{{\\scriptsize\\raggedright {note}}}\n"
        for start in range(0, len(table.rows), _MOST_ROWS):  # a longtable could not shrink to the width of the text
            shown = range(len(table.rows))[start : start + _MOST_ROWS]
            size = r"\scriptsize" if len(shown) > 30 else r"\small"
            floats.append(_FLOAT % {"caption": caption, "size": size, "tabular": _tabular(table, shown), "note": note})
            caption, note = f"\\caption{{{title}, continued.}}", ""
    pages = ["\n".join(floats[i : i + _MOST_FLOATS]) for i in range(0, len(floats), _MOST_FLOATS)]
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n\\clearpage\n\n".join(pages)


def _tabular(table: TextTable, shown: range) -> str:
    """Return a booktabs tabular of the rows with these indices."""
    sides = {heading: "r" if heading in table.numeric else "l" for heading in table.rows[0]}
    lines = [f"\\begin{{tabular}}{{{''.join(sides.values())}}}", r"\toprule"]
    lines += [" & ".join(_heading(heading, side) for heading, side in sides.items()) + r" \\", r"\midrule"]
    for i in shown:
        cells = [_cell(text, numeric=sides[heading] == "r") for heading, text in table.rows[i].items()]
        lines.append(" & ".join(f"\\textbf{{{cell}}}" if i == table.winner else cell for cell in cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _heading(text: str, side: str) -> str:
    """Break a long heading into two lines, since it would make the whole table shrink."""
    spaces = [found.start() for found in re.finditer(" ", text)]
    if len(text) < 10 or not spaces:
        return _cell(text)
    middle = min(spaces, key=lambda place: abs(place - len(text) / 2))
    return f"\\shortstack[{side}]{{{_cell(text[:middle])}\\\\{_cell(text[middle:])}}}"


def _cell(text: str, *, numeric: bool = False) -> str:
    """Escape a cell. The line before would take a leading `[` or `*` for its argument, so that is guarded."""
    if numeric:
        return re.sub(r"(?<![^ \[])-(?=\d)", "$-$", escape(text))
    return "{}" + escape(text) if text.lstrip().startswith(("[", "*")) else escape(text)
