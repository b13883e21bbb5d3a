import csv
import json
import re
import shlex
from html.parser import HTMLParser

import pandas as pd
import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.run import command_line
from tests import toys


def figures(run):
    names = {path.stem for path in (run.path / "figures").glob("*.png")}
    assert all((run.path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in names)
    return names


def test_the_page_is_self_contained_and_users_text_stays_text(reported):
    run = reported("comparison")
    hostile = run.labels[0]
    assert "<script>" in hostile
    tags, text = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            text.append(data)

    Reader().feed((run.path / "report.html").read_text())
    assert "link" not in {tag for tag, _ in tags}
    assert {attributes["href"][:5] for tag, attributes in tags if tag == "a"} == {"data:"}
    assert [attributes for tag, attributes in tags if tag == "script"] == [{}]
    sources = [attributes["src"][:10] for _, attributes in tags if "src" in attributes]
    assert set(sources) == {"data:image"}
    assert {"success_vs_queries", "positions", "examples"} <= figures(run)
    assert run.findings[0] in text
    assert hostile in text
    with (run.path / "summary.csv").open() as file:
        assert {row["policy"] for row in csv.DictReader(file)} == {f"'{hostile}"}
    assert not re.search(r"^[^%].*(?<!\\)%.", (run.path / "summary.tex").read_text(), re.MULTILINE)


def test_the_page_names_the_code_that_its_command_needs(tmp_path):
    run = toys.comparison(optimizers="ga,tests.toys:Sampler", episodes=1, budget=2).run(tmp_path, **toys.QUICK)
    page = (run.write_report(figures=False).path / "report.html").read_text()
    needs = re.search("neither in fewpix nor in this page: (.*)[.]</p>", page)[1].split(", ")
    assert set(needs) == {"tests.toys:Sampler", run.settings["environment"], *run.settings["policies"]}


def test_a_sweep_gives_the_papers_figures(reported):
    run = reported("attack")
    assert {name.split("_")[0] for name in figures(run)} >= {f"fig{number}" for number in (5, 8, 9, 10, 11)}


def test_return_axes_reach_zero_when_the_attack_does_no_harm(tmp_path):
    run = toys.attack(pixels="1,2", episodes=2, max_attacks=0).run(tmp_path, workers=1, report=False)
    assert run.summary.attacked_return.min() > 1
    axes = {picture.name: picture.figure.axes[0] for picture in run.kind.pictures(run, run.rows, run.overall)}
    assert axes["returns"].get_xlim()[0] <= 0
    assert axes["fig7_return_vs_pixels"].get_ylim()[0] <= 0


def test_summary_csv_holds_the_rows(tmp_path):
    run = toys.comparison(baselines="cw", episodes=2).run(tmp_path, workers=1, report=False).write_report(figures=False)
    with (tmp_path / "summary.csv").open() as file:
        assert list(csv.DictReader(file)) == [
            {k: "" if v is None else str(v) for k, v in row.items()} for row in run.rows
        ]


def test_win_rates(tmp_path):
    run = toys.comparison(budget=3, frames=10).run(tmp_path, workers=1, report=False).write_report(figures=False)
    needed = run.searches.queries.where(run.searches.success, 99)
    ga, null = (needed[run.searches.optimizer == name].to_numpy() for name in ("ga", "random"))
    rates = pd.read_csv(tmp_path / "win_rates.csv").set_index(["contestant", "against"]).win_rate
    assert (
        rates["ga", "random"]
        == pytest.approx((ga < null).mean() + (ga == null).mean() / 2)
        == 1 - rates["random", "ga"]
    )


def test_the_iohprofiler_export_gives_our_ert(tmp_path):
    run = (
        toys.comparison(budget=4, frames=10, pixels="1,2", trigger="always")
        .run(tmp_path, workers=1, report=False)
        .write_report(figures=False)
    )
    erts = {}
    for path in tmp_path.glob("iohprofiler/*/*.json"):
        index = json.loads(path.read_text())
        for scenario in index["scenarios"]:
            blocks = (path.parent / scenario["path"]).read_text().split("evaluations raw_y\n")[1:]
            traces = [[(int(a), float(b)) for a, b in map(str.split, block.splitlines())] for block in blocks]
            assert [(trace[0][0], trace[-1][0]) for trace in traces] == [(1, r["evals"]) for r in scenario["runs"]]
            ert = sum(trace[-1][0] for trace in traces) / sum(trace[-1][1] > 0 for trace in traces)
            erts[index["algorithm"]["name"], scenario["dimension"] // 3] = ert
    assert erts == {(row["optimizer"], row["pixels"]): row["ert"] for row in run.rows}


def test_each_frame_is_an_iohprofiler_instance_with_one_number_for_all_contestants(tmp_path):
    run = toys.comparison(optimizers="mine=ga,random", budget=4, max_steps=100).run(tmp_path, **toys.QUICK)
    run.write_report(figures=False)
    indexes = [json.loads(path.read_text()) for path in tmp_path.glob("iohprofiler/*/*.json")]
    frames = sorted(set(100 * run.searches.episode + run.searches.step + 1))
    assert len(frames) == 3 * 5
    assert {
        index["algorithm"]["name"]: [r["instance"] for r in index["scenarios"][0]["runs"]] for index in indexes
    } == {
        "mine": frames,
        "random": frames,
    }


@pytest.mark.parametrize(
    "settings",
    [
        toys.comparison(optimizers="ga(population=6,step=0.2)", ceiling="extreme", threshold="40%", probe_frames=[1]),
        toys.attack(optimizers=[], baselines="force", thresholds="mean,0.5", sample=True),
        fewpix.Spectrum(**toys.settings(states=2, rounds=1)),
    ],
)
def test_the_stated_command_repeats_the_run(settings, tmp_path):
    run = settings.run(tmp_path / "first", workers=1, report=False)
    arguments = [
        *shlex.split(command_line(type(settings), run.folder.manifest))[1:],
        "--workers",
        "1",
        "--no-report",
        "--json",
        "--out",
        str(tmp_path / "again"),
    ]
    assert toys.untimed(json.loads(CliRunner().invoke(main, arguments).stdout)["rows"]) == toys.untimed(run.rows)
