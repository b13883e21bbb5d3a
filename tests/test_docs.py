"""The docs are held to the code: their examples run, their commands parse, and their generated pages are fresh."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import fewpix
from benchmarks.suites import shortened
from fewpix.cli import main
from fewpix.experiments.catalogue import find_kind
from fewpix.experiments.runnable import Runnable
from tests.experiments import audits
from tests.policies.test_sb3 import PPO, make
from tests.toys import ROOT

DOCS = ROOT / "docs"
STORED_RUNS = sorted((ROOT / "tests/runs/stored").glob("*/*"))
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

# The guide's commands run at these sizes, after they have been checked as they are written.
CAPS = {"--max-steps": 60, "--episodes": 1, "--frames": 3, "--budget": 20, "--states": 2, "--steps": 4, "--workers": 1}


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(block):
    """The arguments of each fewpix command."""
    lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()]
    called = [words[words.index("fewpix") :] for words in lines if "fewpix" in words[:3] and words[0] != "cd"]
    return [words[1:] for words in called]


def pages_with(*languages):
    chosen = [page for page in PAGES if any(language in languages for language, _ in blocks(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.relative_to(ROOT).as_posix())


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts}


class Checked(Exception):
    """An experiment got as far as running."""


def check(arguments):
    """Raise if a command has a wrong flag or setting, or names an optimizer that does not exist. Nothing is run."""
    command = main.commands[arguments[0]]
    context = command.make_context(arguments[0], arguments[1:])
    if not {"--out", "--seed", "--scheduler"} <= flags_of(command):  # it makes no new experiment
        return

    def stop(settings, *_, **__):
        find_kind(settings.command)(settings).contestants()
        raise Checked

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Checked):
        patch.setattr(Runnable, "run", stop)
        patch.setattr("fewpix.experiments.agents._TrainedDefence.identity", lambda _: {})  # the file may not exist
        command.invoke(context)


def capped(arguments):
    flags = flags_of(main.commands[arguments[0]])
    caps = {flag: cap for flag, cap in CAPS.items() if flag in flags}
    if arguments[0] == "extend":  # any other cap would be a change to the run
        caps = {"--workers": 1} | ({"--episodes": 2} if "--episodes" in arguments else {})
    if "--suite" in arguments:  # its settings are fixed, but a part of it may be run
        caps = {"--workers": 1, "--policy": "bundled:breakout", "--pixels": 1}
    return [*arguments, *(f"{flag}={cap}" for flag, cap in caps.items()), *(["--no-report"] * ("--report" in flags))]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A reader's working directory. Checkpoints are recognised by content, so any will do as the reader's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    audits.only(monkeypatch, "confident")
    monkeypatch.setattr("fewpix.attackers.learned.Learned.__init__.__defaults__", (0.4, 100, 1))  # a short training
    shutil.copy(ROOT / "policies/bundled/breakout.safetensors", "my_agent.zip")
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pages_with("python", "sh")
def test_the_examples_work(page, desk):
    """Python runs everywhere, and a block that begins with `# name.py` is saved too. Only the guide's commands run."""
    names = {"__name__": "example"}
    if "PPO.load" in page.read_text():
        make(PPO).save("my_agent.zip")
    for language, block in blocks(page):
        if language == "python":
            if saved := re.match(r"# (\w+\.py)\n", block):
                Path(saved[1]).write_text(block)
            exec(compile(block, str(page), "exec"), names)
            continue
        for arguments in commands(block):
            check(arguments)
            if page.parent.name == "guide":
                result = CliRunner().invoke(main, capped(arguments), catch_exceptions=False)
                assert result.exit_code == 0, f"fewpix {shlex.join(arguments)}\n{result.output}"


def test_a_reader_can_follow_every_page_in_one_folder():
    """No output is ever overwritten, so a name that two examples share would stop the second."""
    pages = [ROOT / "README.md", *DOCS.glob("guide/*.md")]
    names = [name for page in pages for name in re.findall(r"--out (\S+)", page.read_text())]
    assert len(names) > 5
    assert len(set(names)) == len(names)


def test_the_pages_install_the_clone_in_place_as_make_does():
    """When pip replaces a copy with an editable install, numba's cache stays behind and hides the packages."""
    flags = [flag for page in PAGES for flag in re.findall(r'pip install (-e )?"?\.', page.read_text())]
    assert set(flags) == {"-e "}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("fewpix attack --pixel 4", "No such option"),
        ("fewpix attack \\\n  --paint over  # a comment", "paint"),
        ("X=1 fewpix compare-optimizers --optimizers 'ga(size=3)'", "size"),
        ("python -m fewpix replay", "Missing"),
    ],
)
def test_a_wrong_command_would_be_noticed(line, complaint):
    (arguments,) = commands(line)
    with pytest.raises((click.UsageError, ValueError), match=complaint):
        check(arguments)


def test_the_generated_pages_are_fresh():
    made = runpy.run_path(str(DOCS / "generate.py"))["pages"]()
    stale = [path.name for path, text in made.items() if path.read_text(encoding="utf-8") != text]
    assert len(made) == 3
    assert not stale, "Remake them with `make docs`."


def test_the_site_builds_without_warnings(tmp_path):
    """MkDocs also checks the pages' links and anchors, and that every page is in the navigation."""
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(tmp_path)]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert len(list(tmp_path.glob("*/*.html"))) == len(list(DOCS.glob("*/*.md")))


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_the_links_outside_the_site_lead_somewhere(name):
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT / name).read_text())
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def defined_columns(command):
    """The names in the first cells of the tables whose headings cover this command."""
    names = []
    for section in (DOCS / "reference/columns.md").read_text().split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        if heading == "All experiments" or command in heading.replace(",", "").split():
            for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE):
                names += re.findall(r"`(.+?)`", cell)
    return names


@pytest.mark.parametrize("folder", STORED_RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_every_column_of_a_summary_is_defined_once(folder):
    run = fewpix.load_run(folder)
    defined = defined_columns(run.folder.manifest.command)
    columns = {re.sub(r"\..+", ".NAME", re.sub(r"_(low|high)$", "", column)) for column in run.summary}
    assert len(columns) > 10
    assert sorted(column for column in columns if defined.count(column) != 1) == []


def test_the_ranking_page_keeps_the_first_ten_and_the_baseline():
    names = [*(f"method {place}" for place in range(12)), "ga + previous", "ga + previous (trained)"]
    top = "Overall\n\n| contestant |\n| --- |\n"
    rows = [f"| {name} |\n" for name in names]
    assert shortened(f"A finding.\n\n## {top}{''.join(rows)}") == f"### {top}{''.join(rows[:10])}{rows[12]}"
