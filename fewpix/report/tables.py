"""Tables as text, and their CSV, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..analysis.rows import Row
from ..components.specs import distinct

Cells = dict[str, str]
NAME = "contestant"  # the heading of the column that says whom a row is about
_MOST_ROWS = 50  # what a page holds
_MOST_FLOATS = 12  # LaTeX gives up when too many are waiting
_SPECIAL = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": "{}`",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - "
_GREEK += "pi rho - sigma tau upsilon phi chi psi omega"
_SPECIAL |= {chr(0x3B1 + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"}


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
    """Users' names stay text. An interval's brackets may stay as they are, since they make no link by themselves."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_|#]|(?<=\])[(\[]", r"\\\g<0>", text)


def escape(text: str) -> str:
    """Text that prints as it is. A letter that pdfLaTeX lacks is given by its number, such as U+4E2D."""
    return re.sub("-(?=-)", "-{}", "".join(map(_letter, unicodedata.normalize("NFC", " ".join(text.split())))))


def _letter(letter: str) -> str:
    if letter in _SPECIAL or " " <= letter <= "~":
        return _SPECIAL.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(letter):04X})"


def latex(tables: Sequence[TextTable], legend: str = "", overall_legend: str = "") -> str:
    """A float for each table, with a caption and a label. The first of each sort has its legend beneath it."""
    slugs = distinct(re.sub("[^a-z0-9]+", "-", table.title.lower()).strip("-") for table in tables)
    legends, floats = {False: legend, True: overall_legend}, list[str]()
    for table, slug in zip(tables, slugs, strict=True):
        floats += _floats(table, slug.replace("#", ":"), legends.pop(table.overall, ""))
    pages = ["\n".join(floats[i : i + _MOST_FLOATS]) for i in range(0, len(floats), _MOST_FLOATS)]
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n\\clearpage\n\n".join(pages)


def _floats(table: TextTable, slug: str, legend: str) -> Iterator[str]:
    """A table that is too long for a page goes on in further floats."""
    lines = [_line(list(row.values()), bold=i == table.winner) for i, row in enumerate(table.rows)]
    columns = "".join("r" if heading in table.numeric else "l" for heading in table.rows[0])
    headings = [_heading(heading, side) for heading, side in zip(table.rows[0], columns, strict=True)]
    title = escape(table.title.rstrip("."))
    for start in range(0, len(lines), _MOST_ROWS):
        shown = lines[start : start + _MOST_ROWS]
        if start:
            caption = f"\\caption{{{title}, continued.}}"
        else:
            bold = " The leader is in bold." if table.winner is not None else ""
            caption = f"\\caption{{{title}.{bold}}}\n\\label{{tab:{slug}}}"
        note = f"\\par\\smallskip\n\\parbox{{\\linewidth}}{{\\scriptsize {escape(legend)}}}\n"
        yield "\n".join(
            [
                r"\begin{table}[tp]",
                r"\centering",
                caption,
                r"\smallskip" + (r"\scriptsize" if len(shown) > 30 else r"\small"),
                r"\setlength{\tabcolsep}{4pt}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                f"\\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                " & ".join(headings) + r" \\",
                r"\midrule",
                *shown,
                r"\bottomrule",
                r"\end{tabular}}",
                (note if legend and not start else "") + "\\end{table}\n",
            ]
        )


def _heading(text: str, side: str) -> str:
    """A long one takes two lines, or it would make the whole table shrink."""
    spaces = [found.start() for found in re.finditer(" ", text)]
    if len(text) < 10 or not spaces:
        return escape(text)
    middle = min(spaces, key=lambda place: abs(place - len(text) / 2))
    return f"\\shortstack[{side}]{{{escape(text[:middle])}\\\\{{}}{escape(text[middle:])}}}"


def _line(cells: list[str], *, bold: bool = False) -> str:
    texts = [escape(cells[0]), *(re.sub(r"(?<![^ \[])-(?=\d)", "$-$", escape(cell)) for cell in cells[1:])]
    line = " & ".join(f"\\textbf{{{text}}}" if bold and text else text for text in texts)
    guard = "{}" if line.startswith(("[", "*")) else ""  # or the line before takes it for an argument
    return f"{guard}{line} \\\\"
