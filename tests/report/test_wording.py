"""The sentences and tables that people read, against numbers worked out by hand."""

import re

import pytest
from click.testing import CliRunner

from fewpix.cli import main
from fewpix.cli.printing import fitted, print_run
from fewpix.experiments.summaries.returns import share
from fewpix.experiments.summaries.wording import loss_verdict, margin
from fewpix.report.tables import Column, TextTable, fixed, format_for, percent, tenths
from tests import toys


def test_a_terminal_gets_a_sentence_and_then_one_table_in_100_columns(each_kind, capsys):
    print_run(each_kind, as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("──") for line in lines) == 1
    lead = " ".join(" ".join(lines[: lines.index("")]).split())
    assert lead == " ".join(each_kind.kind.headlines(each_kind.rows, each_kind.overall))
    assert ("leader" in "".join(lines)) == (each_kind.rows[0]["episodes"] >= 6)


def test_the_table_is_printed_before_the_page_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("fewpix.experiments.run.write_report", lambda report, folder: print("drawing"))
    arguments = [
        "compare-optimizers",
        *toys.CLI,
        "--episodes=1",
        "--max-steps=12",
        "--optimizers=random",
        "--workers=1",
    ]
    printed = CliRunner().invoke(main, [*arguments, f"--out={tmp_path}"], catch_exceptions=False).stdout
    assert printed.count("drawing") == 1
    assert printed.index("contestant") < printed.index("drawing") < printed.index(str(tmp_path))


def test_an_attack_prints_the_share_kept_and_the_success_rate_in_15_lines(tmp_path):
    arguments = ["attack", *toys.CLI, "--episodes=3", "--max-steps=24", "--budget=5", "--workers=1", "--no-report"]
    output = CliRunner().invoke(main, [*arguments, f"--out={tmp_path}"], catch_exceptions=False).output
    assert len(output.splitlines()) <= 15
    assert re.search(r"contestant +return kept .* success", output)
    assert re.search(r"^recall \(entropy mean\) +-?\d+% \[.* \d+% ", output, re.MULTILINE)


def test_a_column_has_one_precision_and_the_page_explains_only_what_it_shows(each_kind):
    for table in each_kind.text_tables:
        for heading in table.numeric:
            numbers = re.findall(r"\d[\d,]*\.?(\d*)", " ".join(row[heading] for row in table.rows))
            assert len(set(map(len, numbers))) == 1, heading
    page = (each_kind.path / "report.html").read_text()
    explained = re.findall("<li><b>(.*?)</b>", page)
    assert explained
    assert all(f"<button>{heading}</button></th>" in page for heading in explained)


def test_an_exported_table_states_the_protocol(reported):
    floats = (reported("attack").path / "summary.tex").read_text().split(r"\begin{table}")[1:]
    facts = ["Episodes: 3", "24 steps", "Budget: 5 queries", "discrepancy", "channels all", "Defence: bit-depth"]
    assert len(floats) == 2
    assert all(fact in table for table in floats for fact in facts)


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["leader", "worse"], "that margin is significant at the 5% level"),
        (["leader", "not separated"], "that margin is not significant at the 5% level"),
        (["leader", "worse", "worse"], "is significant at the 5% level, as is that over every other rival"),
        (
            ["leader", "not separated", "worse"],
            "not significant at the 5% level, but it is significantly ahead of 1 of its 2 rivals",
        ),
        (["too few episodes"] * 2, "there are too few episodes for a significance test, which takes 6"),
        (["worse", "better"], "that control does significantly more harm"),
    ],
)
def test_a_margin_names_the_second_and_says_whether_it_is_significant(verdicts, expected):
    group = [{"optimizer": f"o{i}", "x": 9 - 2.5 * i, "verdict": verdict} for i, verdict in enumerate(verdicts)]
    clause = margin(group, Column("x", "x", tenths))
    assert clause.startswith(", which is 2.5 above o1; ")
    assert clause.endswith(expected)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"episodes": 6, "return_lost": 4, "return_lost_low": 1}, "the loss is significant"),
        ({"episodes": 6, "return_lost": 4, "return_lost_low": -1}, "the loss is not significant"),
        ({"episodes": 5, "return_lost": 4, "return_lost_low": 1}, "too few episodes"),
        ({"episodes": 6, "normalised_return": 0.5, "normalised_return_high": 0.9}, "the loss is significant"),
        ({"episodes": 6, "normalised_return": 0.5, "normalised_return_high": 1.1}, "the loss is not significant"),
    ],
)
def test_a_lone_attack_is_judged_by_the_interval_of_its_loss(row, words):
    assert words in loss_verdict(row)


def test_a_format_suits_the_scale_and_zero_has_no_sign():
    shown = [format_for([{"x": x}, {"x": None}], "x")(x / 10) for x in (4100, -67.5, 0.003, 0)]
    assert shown == ["410", "-6.8", "0.00030", "0"]
    assert (share(-0.003), share(-0.01), tenths(-0.01)) == ("0%", "-1%", "0.0")


def test_a_wide_table_gives_way_in_order():
    columns = [
        Column("name", "name", terminal="always"),
        Column("AUC", "area", fixed(1), terminal="always"),
        Column("time taken", "time", fixed(1), terminal="if room"),
        Column("won", "won", percent, terminal="always"),
    ]
    row = {"name": "ga", "area": 0.5, "area_low": 0.4, "area_high": 0.6, "time": 1, "won": 0.5}
    table = TextTable.of("", columns, [row | {"won_low": 0.4, "won_high": 0.6}])
    assert {width: [cells[1] for cells in fitted(table, width).values()] for width in (46, 45, 32, 31, 24, 13)} == {
        46: ["ga", "0.5 [0.4, 0.6]", "1.0", "50% [40, 60]"],
        45: ["ga", "0.5 [0.4, 0.6]", "1.0", "50%"],
        32: ["ga", "0.5 [0.4, 0.6]", "1.0", "50%"],
        31: ["ga", "0.5 [0.4, 0.6]", "50%"],
        24: ["ga", "0.5", "50%"],
        13: ["ga", "0.5"],
    }
