"""A whole kind of experiment in one file: how often does a policy change its action from one step to the next?"""

import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import fewpix
from fewpix.analysis.intervals import mean_interval
from fewpix.analysis.rows import with_interval
from fewpix.cli.experiments import command_for
from fewpix.experiments import catalogue
from fewpix.experiments.contestants import Assignment
from fewpix.experiments.kind import Kind
from fewpix.experiments.options import Option, Wholes, frozen_options
from fewpix.experiments.runnable import Runnable
from fewpix.report.drawing import Picture, panels
from fewpix.runs.folder import Record
from tests import toys


@frozen_options
class Dithering(Runnable):
    """Count changes of action."""

    lags: Option[tuple[int, ...]] = Wholes((1,), 1, 10, "How many steps apart the two actions are.")

    command = "dithering"


def count_changes(lag, unit):
    actions = unit.clean.actions
    return Record({"changes": float(np.mean(actions[lag:] != actions[:-lag]))})


class DitheringKind(Kind[Dithering]):
    settings_class = Dithering

    def contestants(self):
        return [
            Assignment({"optimizer": f"lag {lag}", "lag": lag}, partial(count_changes, lag))
            for lag in self.settings.lags
        ]

    def rows(self, results):
        parts = results.by_contestant(results.games)
        return [row | with_interval("changes", own.changes.mean(), mean_interval(own.changes)) for row, own in parts]

    def findings(self, rows):
        return [f"After {row['lag']} steps, {row['changes']:.0%} of actions differ." for row in rows]

    def pictures(self, results, rows, overall):
        figure, (axes,) = panels(1)
        axes.plot([row["lag"] for row in rows], [row["changes"] for row in rows])
        yield Picture("changes", "Changes against the lag.", figure)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(catalogue, "KINDS", [DitheringKind])


def test_it_runs_resumes_and_reports(tmp_path):
    run = Dithering(**toys.settings(lags="1..2", episodes=3)).run(tmp_path, workers=1)
    actions = np.array([run.clean_game(0, episode).actions for episode in range(3)])
    assert [row["changes"] for row in run.rows] == pytest.approx(
        [np.mean(np.diff(actions) != 0), np.mean(actions[:, 2:] != actions[:, :-2])]
    )
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in (run.findings[1], "Changes against the lag.", "fewpix dithering", "--lags 1,2"))

    rows = run.rows
    for unit in sorted(tmp_path.glob("units/*"))[::2]:
        unit.unlink()
    assert fewpix.load_run(tmp_path).missing > 0
    assert fewpix.resume(tmp_path, trust_code=True, workers=1, report=False).rows == rows


def test_its_options_make_its_command_line(tmp_path):
    command, runner = command_for(Dithering), CliRunner()
    assert "steps apart the two actions are. [default: 1; 1 to 10]" in " ".join(
        runner.invoke(command, ["--help"]).stdout.split()
    )
    arguments = [*toys.CLI, "--lags", "3", "--episodes=1", "--workers=1", "--no-report", "--json", f"--out={tmp_path}"]
    assert [row["lag"] for row in json.loads(runner.invoke(command, arguments).stdout)["rows"]] == [3]
    with pytest.raises(fewpix.FewpixError, match="lags must be a whole number from 1 to 10, not 11"):
        Dithering(lags=11)
