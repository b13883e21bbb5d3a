"""The command on a run's page repeats it."""

import html
import json
import re
import shlex

import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.runnable import EXPERIMENTS
from tests import toys
from tests.experiments import audits

# Every value differs from its default, so that the rows differ if the command loses one.
SETTINGS = {
    fewpix.Comparison: {
        "optimizers": "small=ga(population=6),random",
        "initializers": "archive",
        "pixels": "1..2",
        "frames": 2,
        "stride": 2,
        "budget": 9,
        "threshold": "60%",
        "early_stop": False,
        "ceiling": True,
        "region": "0:8,1:11",
    },
    fewpix.Attack: {"optimizers": "ga", "triggers": "gap", "thresholds": "0.1,50%", "budget": 5, "persist": True},
    fewpix.Stuck: {"pixels": 1, "train_episodes": 1, "frames": 2, "shortlist": 2, "patch": 2, "defence": "bit-depth"},
    fewpix.Spectrum: {"states": 2, "rounds": 1, "steps": 4, "bound": 2 / 7},
    fewpix.Audit: {"pixels": 1, "defence": "bit-depth(bits=2)", "region": "0:2,0:3"},
}


@pytest.mark.parametrize("kind", EXPERIMENTS, ids=lambda kind: kind.command)
def test_the_repeat_command_gives_the_same_rows(kind, tmp_path, monkeypatch):
    audits.only(monkeypatch, "confident")
    settings = kind(**toys.settings(**{"episodes": 2, "max_steps": 9, "seed": 5} | SETTINGS[kind]))
    run = settings.run(tmp_path / "first", **toys.QUICK).write_report(figures=False)
    page = (run.path / "report.html").read_text()
    marked_up = re.search(r'<pre id="command">(.*?)</pre>', page)[1]
    command = html.unescape(re.sub("<[^>]*>", "", marked_up))

    arguments = [*shlex.split(command)[1:], "--workers=1", "--no-report", "--json", f"--out={tmp_path / 'again'}"]
    repeated = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert repeated.exit_code == 0, repeated.output
    assert run.rows
    assert toys.untimed(json.loads(repeated.stdout)["rows"]) == toys.untimed(run.rows)
    assert fewpix.load_run(tmp_path / "again").settings == run.settings
