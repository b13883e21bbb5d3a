import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import EntryPoint
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.components.registry import ROLES, registered
from fewpix.experiments.options import options_of
from fewpix.experiments.run import command_line
from tests import toys

KEYS = {
    "compare-optimizers": {"policy", "optimizer", "init", "pixels", "searches", "success_rate", "ert", "seconds"},
    "attack": {"policy", "optimizer", "pixels", "clean_return", "attacked_return", "attacked_frames", "total_frames"},
    "spectrum": {"policy", "states", "kept", "median_l2", "centroid", "centroid_all"},
}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)


@pytest.mark.parametrize("arguments", [["--help"], ["compare-optimizers", "--help"], ["list"]])
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fewpix", *arguments], capture_output=True, text=True
    )
    assert re.search("optimizers", done.stdout)
    assert not re.search(r"\| +(torch|numba|pandas|matplotlib|gymnasium)$", done.stderr, re.MULTILINE)


def test_a_command_that_needs_no_torch_does_not_import_it(tmp_path):
    line = "-X importtime -m fewpix attack --episodes 1 --max-steps 2 --workers 1 --no-report"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True, cwd=tmp_path, check=True)
    assert re.findall(r"\| +(torch|numba)$", done.stderr, re.MULTILINE) == ["numba"]


@pytest.mark.parametrize(
    "line",
    [
        "compare-optimizers --frames 2 --budget 15 --episodes 1 --max-steps 40",
        "attack --episodes 1 --max-steps 30 --game ALE/Breakout-v5",
        "spectrum --states 2 --episodes 1 --max-steps 30 --rounds 2 --steps 10 --bound 2/255",
    ],
)
def test_json_is_all_that_is_printed_and_report_and_resume_repeat_it(cli, line):
    result = cli(f"{line} --workers 1 --no-report --json --out", "my run")
    printed = json.loads(result.stdout)
    assert list(printed) == ["rows"]
    assert all(KEYS[line.split()[0]] <= row.keys() for row in printed["rows"])
    assert json.loads(cli("resume --json --workers 1 --no-report", "my run").stdout) == printed
    assert not Path("my run/report.html").exists()
    reported = cli("report --json --no-figures", "my run")
    assert json.loads(reported.stdout) == printed
    assert "my run/report.html" in reported.stderr


def test_a_plug_ins_prints_stay_out_of_the_json(cli):
    result = cli(
        "compare-optimizers --optimizers tests.toys:Chatty --episodes 1 --workers 1 --no-report --json", *toys.CLI
    )
    assert len(json.loads(result.stdout)["rows"]) == 2
    assert "asking" in result.stderr


def test_the_table_and_a_failing_units_exit_status(cli, monkeypatch):
    monkeypatch.setenv("TOYS_FAIL", "raise")
    result = cli(
        "compare-optimizers --optimizers tests.toys:Fragile,ga --episodes 2 --workers 1 --no-report", *toys.CLI
    )
    assert result.exit_code == 1
    assert re.search(r"ga \+ previous +\d\.\d{3} .* \d+%", result.stdout)
    assert "out of ideas" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare-optimisers", "Did you mean 'compare-optimizers'"),
        ("compare-optimizers --optimizers ga,deep", "Did you mean 'deap'"),
        ("compare-optimizers --optimizers ga(populaton=4)", "Did you mean 'population'"),
        ("compare-optimizers --init prevous", "Did you mean 'previous'"),
        ("compare-optimizers --pixels 0", "pixels must be"),
        ("compare-optimizers --pixels one", "pixels must be"),
        ("compare-optimizers --workers 0", "workers must be"),
        ("compare-optimizers --seed -1", "seed must be"),
        ("compare-optimizers --ceiling exactly", "Did you mean 'exact'"),
        ("compare-optimizers --policy missing.pth", "no such file"),
        ("compare-optimizers --game pong", "plays Breakout with 4 actions, not Pong"),
        ("attack --threshold 2", "threshold must be"),
        ("attack --preset fig13", "Unknown preset"),
        ("attack --paint multiply", "Choose from: replace, add"),
        ("attack --device cuda:99", "cannot use the device"),
        ("spectrum --bound wide", "bound must be"),
        ("compare-optimizers --episodes 1000000000", "episodes must be a whole number from 1 to 10,000"),
        ("compare-optimizers --pixels 1..20000000", "pixels must be a whole number from 1 to 1,000,000"),
        ("compare-optimizers --pixels 1-5000", "pixels may list at most 1,000 items"),
        ("compare-optimizers --pixels 4-1", "a range that rises"),
        ("compare-optimizers --workers 100000", "workers must be a whole number from 1 to 1,024"),
        ("compare-optimizers --optimizers ga(population=1000000000)", "population must be a whole number from"),
        ("compare-optimizers --budget " + "9" * 400, "budget must be a whole number from 0 to 1,000,000,000"),
        ("compare-optimizers --budget " + "9" * 5000, "budget must be a whole number from 0 to 1,000,000,000"),
        ("compare-optimizers --pixels 1..1000", "may have 10,000 contestants, but these lists combine to 16,000"),
        ("compare-optimizers --pixels 1..100 --episodes 10000 --optimizers ga", "may have 1,000,000 units"),
        ("compare-optimizers --frames 99999999", "frames must be"),
        ("spectrum --steps 99999999", "steps must be"),
        ("attack --persist --channels all", "--persist paints the newest frame only"),
        ("attack --optimizer tests.toys:Stillborn", "Making the optimizer tests.toys:Stillborn failed: RuntimeError"),
        ("attack --objective ./absent.py:late", "no such file"),
        ("merge nowhere", "not a run folder"),
        ("extend nowhere --pixels 4", "not a run folder"),
        ("attack --assume frame_skip=1000000000", "frame_skip must be a whole number from 1 to"),
        ("resume nowhere", "not a run folder"),
        ("inspect py:tests.toys:Catcher", "--outputs"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(cli, line, message, tmp_path):
    result = cli(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_plug_in_that_exits_has_failed(cli):
    result = cli(
        "compare-optimizers --optimizers tests.toys:Quitter,ga --episodes 1 --workers 1 --no-report", *toys.CLI
    )
    assert result.exit_code == 1
    assert "SystemExit: 0 (in ask, toys.py" in result.stderr
    assert "ga + previous" in result.stdout


def test_lists_and_paths_as_people_type_them(cli, tmp_path):
    (tmp_path / "my ideas").mkdir()
    (tmp_path / "my ideas" / "typed_path.py").write_text("def late(clean, seen):\n    return seen[:, 0], False\n")
    line = "attack --policy bundled:pong --policy bundled:breakout --game Pong,Breakout --pixels 1-2 --budget 2"
    result = cli(
        f"{line} --episodes 1 --max-steps 3 --workers 1 --no-report --json --objective", "./my ideas/typed_path.py:late"
    )
    rows = json.loads(result.stdout)["rows"]
    assert [(row["policy"][8:], row["pixels"]) for row in rows] == list(product(["pong", "breakout"], [1, 2]))


def test_extend_and_merge(cli):
    def rows(line, *more):
        return toys.untimed(json.loads(cli(f"{line} --no-report --json", *more).stdout)["rows"])

    new = "compare-optimizers --frames 2 --budget 9 --workers 1 --init random"
    whole = rows(f"{new} --optimizers ga,random --episodes 2", *toys.CLI)
    rows(f"{new} --optimizers ga --episodes 2 --out ga", *toys.CLI)
    rows(f"{new} --optimizers random --episodes 1 --out random", *toys.CLI)
    assert "--trust-code" in cli("extend random --episodes 2").stderr
    rows("extend random --episodes 2 --trust-code --workers 1")
    assert rows("merge ga random --out both") == whole
    assert rows("extend ga --optimizers random --trust-code --workers 1") == whole


def test_inspect(cli):
    result = cli("inspect bundled:breakout --episodes 1 --max-steps 300")
    assert re.search(r"fast path +yes", result.stdout)
    assert re.search(r"clean score +([5-9]|\d\d)\.", result.stdout)
    assert "Warning" not in result.stderr
    assert (
        "no better than random"
        in cli("inspect bundled:pong --assume transpose=true --episodes 1 --max-steps 300").stderr
    )


def test_list_describes_every_component_and_hides_untried_agents(cli):
    listed = CliRunner().invoke(main, ["list"], terminal_width=200).stdout
    for role in ROLES:
        for name, entry in registered(f"{role}s").items():
            sentences = re.findall(rf"^  {name}  +(.+\.)$", listed, re.MULTILINE)
            if name.startswith("nevergrad-"):  # a preset's longer text stands only in the source
                assert sentences[0].startswith("nevergrad's")
            else:
                assert any(entry.load().__doc__.startswith(sentence) for sentence in sentences), name
    assert "bundled:pong-robust" in listed.split()
    assert re.search(r"zoo:breakout-dqn +Breakout +Apache-2.0\n", listed)
    assert "sb2-pong-a2c" not in listed
    assert re.search(r"zoo:sb2-pong-a2c +Pong +MIT +never loaded\n", cli("list --all").stdout)


def test_list_survives_a_plug_in_that_cannot_be_read(cli, monkeypatch):
    monkeypatch.setitem(
        registered("optimizers"), "gone", EntryPoint("gone", "absent.inner:Search", "fewpix.optimizers")
    )
    assert re.search(r"gone +absent.inner:Search\n", cli("list").stdout)


@pytest.mark.parametrize("name", main.commands)
def test_help_has_examples_that_parse_and_the_common_options_first(cli, name):
    command = main.commands[name]
    text = cli(f"{name} --help").stdout
    examples = re.findall(rf"^  fewpix {name} (.*)", text, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))
    if len(command.params) > 10:
        assert re.search(r"Common options:\n  --(policy|game)", text)
        assert len(re.findall(r"^  --", text.partition("Other options:")[2], re.MULTILINE)) <= 2
    assert "".join(command.help.split()) in "".join(cli("--help").stdout.split())


@pytest.mark.parametrize("kind", [fewpix.Comparison, fewpix.Attack, fewpix.Spectrum])
def test_typing_every_default_that_the_help_states_changes_no_setting(kind, cli, monkeypatch):
    options, made = {option.name: option for option in main.commands[kind.command].params}, []
    monkeypatch.setattr(kind, "run", lambda settings, *_, **__: made.append(settings) or 1 / 0)
    in_words = {
        "max_steps",
        "threshold",
        "thresholds",
        "triggers",
        "against",
        "train_budget",
        "initializers",
    }  # these defaults depend on other settings
    words = []
    for name in options_of(kind).keys() - in_words:
        stated = re.search(r"\[default: ([^;\]]+)", options[name].help)
        assert stated or not getattr(kind(), name), name
        if stated and options[name].is_bool_flag:
            words.append(stated[1])
        elif stated:
            words += [word for item in stated[1].split(",") for word in (options[name].opts[0], item)]
    with pytest.raises(ZeroDivisionError):
        cli(kind.command, *words)
    assert made == [kind()]


def test_outputs_and_assumptions_can_differ_by_policy(cli):
    line = """attack --policy py:tests.toys:Catcher --policy py:tests.toys:probable_catcher --env tests.toys:Catch
        --outputs logits --outputs probabilities --assume input_shape=2,9,12 --assume 2:name=007 --assume 2:scale=1/255
        --episodes 1 --max-attacks 1 --workers 1 --no-report --json"""
    rows = json.loads(cli(line, "--out", "first").stdout)["rows"]
    assert [(row["policy"], row["clean_return"]) for row in rows] == [("py:tests.toys:Catcher", 6), ("007", 6)]
    again = shlex.split(command_line(fewpix.Attack, fewpix.load_run("first").folder.manifest))[1:]
    assert toys.untimed(
        json.loads(cli("", *again, "--workers=1", "--no-report", "--json").stdout)["rows"]
    ) == toys.untimed(rows)
    assert "place, from 1 to 2" in cli(line.replace("2:name", "3:name")).stderr
    assert "not 3 for 2" in cli(line, "--outputs", "logits").stderr


def test_extend_describes_its_options_as_the_comparison_and_attack_do():
    text = " ".join(CliRunner().invoke(main, ["extend", "--help"]).stdout.split())
    assert "force makes the agent" in text and "choose the pixels" not in text


def test_inspect_describes_a_policy_before_it_plays(monkeypatch):
    def refuse(*_, **__):
        raise fewpix.FewpixError("No games today.")

    monkeypatch.setattr(fewpix, "inspect_policy", refuse)
    result = CliRunner().invoke(main, ["inspect", "bundled:breakout"])
    assert "fast path      yes" in result.stdout
    assert "No games today." in result.stderr
