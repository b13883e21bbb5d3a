"""Writes a report's files: CSV, LaTeX, the figures and the page."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib

from ..files import write_atomically
from .drawing import COLUMN_STYLE, Picture
from .rendering import HOUSE_STYLE, Rendered, render
from .styles import ContestantStyles, key
from .tables import TextTable, brackets, csv, explained, latex, markdown, names_in, slug


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that is derived from a run's records.

    Attributes:
        folded_findings, details: sentences and tables that the page folds away.
        protocol: how the numbers were measured. Every exported table states it.
        pictures: drawn one at a time, as they are written.
        animation: a GIF in the run's folder, and its caption.
        files: the other files to write, as relative paths and their text.
        command, inputs, settings, versions: what it takes to repeat the run.
        needs: the code that the command needs besides fewpix.
        one_column: the figures have the width of a paper's column.
    """

    heading: str
    subject: str
    findings: list[str]
    folded_findings: list[str]
    notes: list[str]
    tables: list[TextTable]
    styles: ContestantStyles
    protocol: str
    details: list[TextTable]
    pictures: Iterable[Picture]
    animation: tuple[Path, str] | None = None
    cards: Sequence[TextTable] = ()
    files: Iterable[tuple[str, str]]
    command: str
    needs: list[str]
    inputs: TextTable
    settings: Mapping[str, object]
    versions: Mapping[str, str]
    one_column: bool = False


def write_report(report: Report, folder: Path) -> None:
    """Write a report into the folder. The tables come first, so that they are on disk even if a figure fails."""
    _write(folder / "summary.tex", latex(report.tables, report.protocol))
    whole_tables, figures = {}, []
    for path, content in report.files:
        _write(folder / path, content)
        if path in ("summary.csv", "overall.csv"):
            whole_tables[path] = content
    with matplotlib.rc_context(HOUSE_STYLE | (COLUMN_STYLE if report.one_column else {})):  # type: ignore[arg-type]
        for picture in report.pictures:
            saved = render(picture, folder / "figures")
            if picture.on_page:
                figures.append(saved)
    _write(folder / "report.html", _page(report, figures, whole_tables))


def _page(report: Report, figures: list[Rendered], whole_tables: dict[str, str]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    templates.filters["base64"] = _base64
    templates.tests["shortened"] = report.styles.minor_rows
    templates.globals |= {f.__name__: f for f in (brackets, csv, explained, key, latex, markdown, names_in, slug)}
    named = [name for table in report.tables for row in table.rows for name in names_in(row)]
    return templates.get_template("page.html").render(
        report=report,
        figures=figures,
        whole_tables=whole_tables,
        names=list(dict.fromkeys([*report.styles.names, *named])),
        colours=report.styles.colours,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in report.settings.items()},
    )


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def _write(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.encode())
