"""The example notebook runs, at a small size."""

import ast
import json
import tempfile

from matplotlib import pyplot

from tests.experiments import audits
from tests.toys import ROOT

NOTEBOOK = ROOT / "examples/attack-audit-harden.ipynb"
SMALL = {"EPISODES": 1, "MAX_STEPS": 12, "TRAINING_STEPS": 100, "WORKERS": 1}


def run_cell(source, names):
    """Run a cell, and return the value of its last line if that is an expression."""
    cell = ast.parse(source)
    last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else ast.parse("None", mode="eval").body
    exec(compile(cell, NOTEBOOK.name, "exec"), names)
    return eval(compile(ast.Expression(last), NOTEBOOK.name, "eval"), names)


def test_the_notebook_attacks_audits_and_hardens(tmp_path, monkeypatch):
    plotted = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(pyplot, "show", lambda: plotted.append(pyplot.gcf()) or pyplot.close())
    audits.only(monkeypatch, "confident")
    pyplot.switch_backend("agg")
    parameters, *cells = [cell for cell in json.loads(NOTEBOOK.read_text())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)

    names = {}
    run_cell("".join(parameters["source"]), names)
    assert SMALL.keys() <= names.keys()
    names |= SMALL
    values = [run_cell("".join(cell["source"]), names) for cell in cells]

    _, game, first, second = [value for value in values if value is not None]
    assert len(plotted) == 3
    assert names["result"].success
    assert game.clean_frames == 12 and game._repr_png_().startswith(b"\x89PNG")
    assert [row["defence"] for row in first.rows] == ["none"]
    assert [row["defence"] == "none" for row in second.rows] == [True, False]
    assert "repair" in second._repr_html_()
