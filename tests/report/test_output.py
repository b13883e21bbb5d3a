"""A ranking of many contestants, on a terminal, on the page and in LaTeX."""

import re
import shutil
import subprocess

import pytest

import fewpix
from fewpix.cli.printing import print_run
from fewpix.report.styles import key
from fewpix.report.tables import Column, TextTable, escape, latex, whole
from tests import toys

POLICIES = ["py:tests.release.toys:Counter", "py:tests.toys:Mirrored"]
AWKWARD = "[a]_b & 5% #1 $x$ {y} ~^\\ <é中α> --"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    optimizers = ["ga", "tests.toys:Sampler", *(f"ga(population={size})" for size in range(11, 20))]
    settings = fewpix.Comparison(
        policies=POLICIES,
        environment="tests.release.toys:Drift",
        optimizers=optimizers,
        **{"pixels": "1..4", "max_steps": 12, "episodes": 1, "frames": 2, "budget": 4},
    )
    return settings.run(tmp_path_factory.mktemp("output") / "run", workers=1)


def test_a_terminal_gets_the_top_of_the_overall_ranking_the_baseline_and_the_users_own(run, capsys):
    print_run(run, as_json=False)
    printed = capsys.readouterr().out
    assert printed.startswith("Over 2 agents, 1 pixel: ")
    one_pixel = re.search(r"^1 .*?(?=^2 )", printed, re.M | re.S)[0]
    shown = {int(place): name for place, name in re.findall(r"^.{7} +(\d+)  (.+?)  ", one_pixel, re.M)}
    ranked = {place: row["contestant"] for place, row in enumerate(run.text_tables[0].rows, 1)}
    assert shown.items() < ranked.items()
    assert shown.keys() >= set(range(1, 11))
    assert {"ga + previous", "tests.toys:Sampler", "tests.toys:Sampler + previous"} <= set(shown.values())
    assert "mirrored" not in printed


def test_the_page_has_the_overall_ranking_first_and_can_pick_out_anyone(run):
    page = (run.path / "report.html").read_text()
    marks = ["Overall: 2 agents", "overall_ranking.pdf", "counter, 1 pixel</summary>", '"ert.pdf"']
    assert sorted(marks, key=page.index) == marks
    assert all(finding in page for finding in run.findings)
    figures = dict(re.findall(r'<figure id="(\w+)">(.*?)</figure>', page, re.S))
    for row in run.text_tables[0].rows:
        mark = f'data-pick="{key(row["contestant"])}"'
        assert page.count(f"<tr {mark}") >= len(run.text_tables)
        assert all(mark in figures[name] for name in ("overall_ranking", "success_vs_queries", "success_vs_history"))


def test_progress_has_one_line_for_each_stage_in_a_log(tmp_path, capsys):
    toys.comparison().run(tmp_path, progress=True, **toys.QUICK)
    log = capsys.readouterr().err.replace(str(tmp_path), "DIR")
    assert [line for line in log.splitlines() if "DIR" in line] == [
        "Playing clean games: 3 of 3 games to do in DIR",
        "Playing random games: 3 of 3 games to do in DIR",
        "Searching the frames: 6 of 6 games to do in DIR",
    ]
    assert "unit" not in log


def test_latex_has_a_caption_and_a_bold_winner():
    rows = [{"contestant": "a_b", "success": "5%"}, {"contestant": "-1c", "success": "-1"}]
    lines = latex([TextTable("Pong, 1 pixel", rows, [Column("success", "success", whole)], winner=0)]).splitlines()
    assert r"\caption{Pong, 1 pixel. The leader is in bold.}" in lines
    assert r"\label{tab:pong-1-pixel}" in lines
    assert r"\textbf{a\_b} & \textbf{5\%} \\" in lines
    assert r"-1c & $-$1 \\" in lines
    assert escape("é中") == r"\'e(U+4E2D)"


def compile_latex(body, folder):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}", encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large|multiply|Missing character", (folder / "paper.log").read_text())


def test_a_long_latex_table_goes_on_in_further_floats():
    rows = [{"contestant": f"[{i}]", "success": "1"} for i in range(120)]
    text = latex([TextTable("Long", rows, winner=70)], "Legend")
    assert [part.count("& 1") for part in text.split(r"\begin{table}")[1:]] == [50, 49, 20]
    assert re.findall(r"\[(\d+)\]", text) == [str(i) for i in range(120)]
    assert r"\textbf{{}[70]} & \textbf{1} \\" in text.splitlines()
    assert [text.count(part) for part in (r"\label", "Legend", "Long, continued")] == [1, 1, 2]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_of_every_kind_compiles(each_kind, tmp_path):
    compile_latex((each_kind.path / "summary.tex").read_text(), tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_names(run, tmp_path):
    rows = [{"contestant": AWKWARD, f"lead over {AWKWARD}": "1"}] * 120
    tables = latex([TextTable(AWKWARD, rows, winner=0)] * 10, AWKWARD)
    compile_latex((run.path / "summary.tex").read_text() + tables, tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_letter_compiles_without_further_packages(tmp_path):
    compile_latex("\n\n".join(escape(f"{chr(code)}a") for code in range(0x3000)), tmp_path)
