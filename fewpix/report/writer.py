"""Writes a report's files: CSV, LaTeX, the figures and the page."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd

from ..analysis.rows import Row
from ..files import write_atomically
from .drawing import RC, Picture
from .tables import TextTable, csv, latex

_DPI = 130


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that is derived from a run's records.

    Attributes:
        details: tables that the page folds away.
        pictures: drawn one at a time, as they are written.
        files: further ones, as relative paths and their text.
        command, inputs, settings, versions: what it takes to repeat the run.
    """

    heading: str
    subject: str
    findings: list[str]
    notes: list[str]
    rows: list[Row]
    tables: list[TextTable]
    legend: str
    details: list[TextTable]
    pictures: Iterable[Picture]
    files: Iterable[tuple[str, str]]
    command: str
    inputs: TextTable
    settings: Mapping[str, object]
    versions: Mapping[str, str]


@dataclass(frozen=True)
class _Embedded:
    name: str
    caption: str
    width: int
    png: str


def write_report(report: Report, folder: Path) -> None:
    """Tables first, so that the numbers are on disk whatever happens to the pictures."""
    _write(folder / "summary.csv", csv(pd.DataFrame(report.rows or {"policy": []}, dtype=object)))
    _write(folder / "summary.tex", latex(report.tables))
    for path, content in report.files:
        _write(folder / path, content)
    with matplotlib.rc_context(RC):  # type: ignore[arg-type]
        figures = [_save(picture, folder / "figures") for picture in report.pictures]
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    settings = {key: json.dumps(value, ensure_ascii=False) for key, value in report.settings.items()}
    _write(folder / "report.html", page.render(report=report, figures=figures, settings=settings))


def _save(picture: Picture, folder: Path) -> _Embedded:
    png, pdf = io.BytesIO(), io.BytesIO()
    picture.figure.savefig(png, format="png", dpi=_DPI)
    picture.figure.set_layout_engine("none")  # laid out already
    picture.figure.savefig(pdf, format="pdf")
    _write(folder / f"{picture.name}.png", png.getvalue())
    _write(folder / f"{picture.name}.pdf", pdf.getvalue())
    width = round(picture.figure.get_figwidth() * 100)
    picture.figure.clear()
    return _Embedded(picture.name, picture.caption, width, base64.b64encode(png.getvalue()).decode())


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.encode() if isinstance(content, str) else content)
