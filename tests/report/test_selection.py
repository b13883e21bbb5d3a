"""`report --only`: it hides contestants, and changes no number."""

import csv
import re

import matplotlib
import pytest
from click.testing import CliRunner
from matplotlib.text import Text
from PIL import Image

import fewpix
from fewpix.cli import main
from fewpix.experiments.summaries.contestants import name
from fewpix.report.drawing import COLUMN_STYLE
from fewpix.report.rendering import HOUSE_STYLE, render
from tests import toys

LONG = "ga(population=11,step=0.125)"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = fewpix.Comparison(
        policies=["py:tests.release.toys:Counter", "py:tests.toys:Mirrored"],
        environment="tests.release.toys:Drift",
        optimizers=["ga", "random", "random-extreme", LONG],
        **{"max_steps": 24, "episodes": 3, "frames": 3, "budget": 12},
    )
    return settings.run(tmp_path_factory.mktemp("selection") / "run", **toys.QUICK).write_report(figures=False)


def test_the_chosen_keep_the_ranks_and_verdicts_of_the_whole_run(run):
    before = {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}
    lines = run.text_tables[0].rows
    last = [line["contestant"].split(" = ")[0] for line in lines[-2:]]
    arguments = ["report", str(run.path), "--only", last[0], "--only", last[1].upper(), "--no-figures"]
    printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    chosen = run.only(last)
    assert printed.endswith(f"Report: {chosen.report_path / 'report.html'}\n")
    assert all(path.read_bytes() == content for path, content in before.items())

    assert chosen.overall == [row for row in run.overall if name(row) in last]
    assert chosen.headlines == run.headlines
    table = chosen.text_tables[0]
    assert table.rows == [lines[i] | {"rank": f"{i + 1} of {len(lines)}"} for i in (len(lines) - 2, len(lines) - 1)]
    assert table.winner is None
    with (chosen.report_path / "summary.csv").open() as file:
        assert [float(row["area"]) for row in csv.DictReader(file)] == [row["area"] for row in chosen.rows]
    tex = (chosen.report_path / "summary.tex").read_text()
    assert tex.count("Shown are 2 of the run's 8 contestants") == tex.count("begin{table}") == 3
    page = (chosen.report_path / "report.html").read_text()
    assert len(set(re.findall('<tr data-pick="(.*?)"', page))) == 2


def test_its_figures_show_only_the_chosen_and_are_legible_in_a_column(run, tmp_path):
    chosen, drawn = run.only(f"random,{LONG} + previous"), set()
    with matplotlib.rc_context(HOUSE_STYLE | COLUMN_STYLE):
        for picture in chosen._pictures():
            svg = render(picture, tmp_path).svg
            assert Image.open(tmp_path / f"{picture.name}.png").width == pytest.approx(3.3 * 300, abs=3), picture.name
            assert min(text.get_fontsize() for text in picture.figure.findobj(Text) if text.get_text()) >= 7
            assert len(set(re.findall('data-pick="(.*?)"', svg))) <= 2
            drawn.add(picture.name)
    assert {"overall_ranking", "overall_success_vs_queries", "positions", "win_rates"} <= drawn


def test_a_method_stands_for_all_its_thresholds(reported):
    run = reported("attack")
    assert run.only("random").rows == run.rows
    chosen = run.write_report(only=["random (entropy 0.9)"])
    assert [row["threshold"] for row in chosen.rows] == [0.9]
    assert Image.open(chosen.report_path / "figures/returns.png").width == pytest.approx(3.3 * 300, abs=3)


@pytest.mark.parametrize(
    ("names", "complaint"),
    [("ga + previos", "Did you mean 'ga . previous'"), ("", "at least one"), (3, "at least one")],
)
def test_a_wrong_name_is_refused(run, names, complaint):
    with pytest.raises(fewpix.FewpixError, match=complaint):
        run.only(names)


@pytest.mark.parametrize("kind", ["audit", "spectrum"])
def test_a_run_without_a_ranking_has_nobody_to_choose(reported, kind):
    with pytest.raises(fewpix.FewpixError, match="ranks no contestants"):
        reported(kind).only("cw")
