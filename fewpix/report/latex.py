"""The tables in LaTeX. They need the packages booktabs and graphicx, and compile with pdfLaTeX whatever they hold."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ..components.labels import distinct
from .tables import TextTable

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
