"""Tables as text, and their CSV, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import pandas as pd
from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from ..analysis.rows import Row
from ..components.specs import distinct

Cells = dict[str, str]
NAME = "contestant"  # the heading of the column that says whom a row is about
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


@dataclass(frozen=True)
class TextTable:
    """Rows of text, by heading.

    Attributes:
        minor: the columns that a narrow terminal drops, the first of them first.
        winner: the index of the row that leads, if one does.
        overall: the table ranks over all policies, and comes first.
        folded: the table is one of many beneath an overall ranking. The page folds it away; a terminal omits it.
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
        numeric = set(self.rows[0]) - {NAME, "verdict"}
        for row in self.rows:
            numeric -= {heading for heading, cell in row.items() if cell not in ("", "-") and quantity(cell) is None}
        return numeric


def names_in(row: Cells) -> list[str]:
    """The contestants that a line of a table is about. Those that made identical searches share one, as "a = b"."""
    return row[NAME].split(" = ") if NAME in row else []


def number(value: float | None) -> str:
    """Format a number with about three significant digits, or None as a dash."""
    if value is None:
        return "-"
    if isinstance(value, int) or abs(value) >= 100 or value == 0:
        return f"{value:z,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.3g}"


def percent(value: float | None) -> str:
    """Format a share as a percentage, or None as a dash. Only exactly 1 gives 100%, and only exactly 0 gives 0%."""
    if value is None:
        return "-"
    if 0.995 <= value < 1:
        return ">99%"
    return "<1%" if 0 < value <= 0.005 else f"{value:.0%}"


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


def markdown(findings: Iterable[str], tables: Iterable[TextTable]) -> str:
    """Paragraphs, and then each table under a heading, with its winner in bold."""
    parts = [_escaped(finding) for finding in findings]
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


def latex(tables: Sequence[TextTable], legend: str = "", overall_legend: str = "") -> str:
    """Return LaTeX floats for the tables. The first overall table, and the first other one, get their legend."""
    slugs = distinct(re.sub("[^a-z0-9]+", "-", table.title.lower()).strip("-") for table in tables)
    unused_legends = {False: legend, True: overall_legend}
    floats = []
    for table, slug in zip(tables, slugs, strict=True):
        title, note = escape(table.title.rstrip(".")), escape(unused_legends.pop(table.overall, ""))
        bold = " The leader is in bold." if table.winner is not None else ""
        caption = f"\\caption{{{title}.{bold}}}\n\\label{{tab:{slug.replace('#', ':')}}}"
        if note:
            note = f"\\par\\smallskip\n\\parbox{{\\linewidth}}{{\\scriptsize {note}}}\n"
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
    styler = pd.DataFrame([table.rows[i] for i in shown], shown).style.hide(axis="index")
    styler.format(_cell).format(_numeric_cell, subset=list(table.numeric))
    styler.format_index(lambda heading: _heading(heading, sides[heading]), axis="columns")
    if table.winner in shown:
        styler.set_properties(pd.IndexSlice[[table.winner], :], textbf="--rwrap")
    return styler.to_latex(column_format="".join(sides.values()), hrules=True).strip()


def _heading(text: str, side: str) -> str:
    """Break a long heading into two lines, since it would make the whole table shrink."""
    spaces = [found.start() for found in re.finditer(" ", text)]
    if len(text) < 10 or not spaces:
        return _cell(text)
    middle = min(spaces, key=lambda place: abs(place - len(text) / 2))
    return f"\\shortstack[{side}]{{{_cell(text[:middle])}\\\\{_cell(text[middle:])}}}"


def _cell(text: str) -> str:
    """Escape a cell. The line before would take a leading `[` or `*` for its argument, so that is guarded."""
    return "{}" + escape(text) if text.lstrip().startswith(("[", "*")) else escape(text)


def _numeric_cell(text: str) -> str:
    return re.sub(r"(?<![^ \[])-(?=\d)", "$-$", escape(text))
