"""Writes everything that is derived from a run's records."""

import base64
import io
import json
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
import pandas as pd

from ..runs.folder import write_atomically
from ..summaries.comparison import win_rates
from . import attack_figures, comparison_figures, iohprofiler, spectrum_figures, tables
from .command import command_line
from .drawing import RC, Picture

if TYPE_CHECKING:
    from ..runs.reader import Run

_FIGURES: dict[str, Any] = {
    "compare-optimizers": comparison_figures,
    "attack": attack_figures,
    "spectrum": spectrum_figures,
}
_DPI = 130


def write_report(run: "Run") -> None:
    """Tables first, so that the numbers are on disk whatever happens to the pictures."""
    _write(run, "summary.csv", tables.csv(pd.DataFrame(run.rows or {"policy": []}, dtype=object)))
    _write(run, "summary.tex", tables.latex(run))
    if run.command == "compare-optimizers":
        _write(run, "win_rates.csv", tables.csv(win_rates(run)))
        for path, content in iohprofiler.files(run):
            _write(run, f"iohprofiler/{path}", content)
    with matplotlib.rc_context(RC):
        figures = [_save(run, picture) for picture in _FIGURES[run.command].pictures(run)]
    template = (files(__package__) / "page.html").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True, trim_blocks=True)
        .from_string(template)
        .render(
            run=run,
            tables=tables.readable(run),
            legend=tables.LEGENDS[run.command],
            figures=figures,
            command=command_line(run.manifest),
            settings={key: json.dumps(value, ensure_ascii=False) for key, value in run.settings.items()},
        )
    )
    _write(run, "report.html", page)


def _save(run: "Run", picture: Picture) -> dict[str, Any]:
    png, pdf = io.BytesIO(), io.BytesIO()
    picture.figure.savefig(png, format="png", dpi=_DPI)
    picture.figure.set_layout_engine("none")  # laid out already
    picture.figure.savefig(pdf, format="pdf")
    _write(run, f"figures/{picture.name}.png", png.getvalue())
    _write(run, f"figures/{picture.name}.pdf", pdf.getvalue())
    width = round(picture.figure.get_figwidth() * 100)
    picture.figure.clear()
    return {
        "name": picture.name,
        "caption": picture.caption,
        "width": width,
        "png": base64.b64encode(png.getvalue()).decode(),
    }


def _write(run: "Run", path: str, content: str | bytes) -> None:
    (run.path / path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(run.path / path, content.encode() if isinstance(content, str) else content)
