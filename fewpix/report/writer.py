"""Writes a report's files: CSV, LaTeX, the figures and the page."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib

from ..files import write_atomically
from .drawing import Picture
from .rendering import HOUSE_STYLE, Rendered, render
from .styles import ContestantStyles, key
from .tables import TextTable, latex, names_in, quantity


@dataclass(frozen=True)
class Animation:
    """A GIF in the run's folder, and its caption."""

    path: Path
    caption: str

    @property
    def encoded(self) -> str:
        """The file's content in base 64, for the page."""
        return base64.b64encode(self.path.read_bytes()).decode()


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that is derived from a run's records.

    Attributes:
        folded_findings, details: sentences and tables that the page folds away.
        pictures: drawn one at a time, as they are written.
        files: the other files to write, as relative paths and their text.
        command, inputs, settings, versions: what it takes to repeat the run.
    """

    heading: str
    subject: str
    findings: list[str]
    folded_findings: list[str]
    notes: list[str]
    tables: list[TextTable]
    styles: ContestantStyles
    legend: str = ""
    overall_legend: str = ""
    protocol: str = ""
    details: list[TextTable]
    pictures: Iterable[Picture]
    animation: Animation | None = None
    model_card: Sequence[str] = ()
    files: Iterable[tuple[str, str]]
    command: str
    inputs: TextTable
    settings: Mapping[str, object]
    versions: Mapping[str, str]


def write_report(report: Report, folder: Path) -> None:
    """Write a report into the folder. The tables come first, so that they are on disk even if a figure fails."""
    _write(folder / "summary.tex", latex(report.tables, report.legend, report.overall_legend))
    for path, content in report.files:
        _write(folder / path, content)
    with matplotlib.rc_context(HOUSE_STYLE):  # type: ignore[arg-type]
        figures = [render(picture, folder / "figures") for picture in report.pictures]
    _write(folder / "report.html", _page(report, figures))


def _page(report: Report, figures: list[Rendered]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    templates.filters |= {"key": lambda name: key(*name.split(" = ")), "quantity": quantity}
    named = [name for table in report.tables for row in table.rows for name in names_in(row)]
    return templates.get_template("page.html").render(
        report=report,
        figures=figures,
        names=list(dict.fromkeys([*report.styles.names, *named])),
        colours=report.styles.colours,
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in report.settings.items()},
    )


def _write(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.encode())
