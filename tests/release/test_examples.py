"""A program or command that follows the docs of a release keeps working.

The files under examples/ hold the code blocks of those docs, a file for each page. Of the first release they hold only
the blocks that the second did not repeat. Edit one only for a deliberate break, whose upgrade step is in CHANGELOG.md.
"""

import functools
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import fewpix
from fewpix.cli import main
from fewpix.experiments.runnable import Runnable
from tests import test_docs
from tests.release.observe import pinned
from tests.test_docs import PAGES, blocks, capped, check, commands
from tests.toys import ROOT

EXAMPLES = sorted(Path(__file__).with_name("examples").glob("*/*.md"))
desk = test_docs.desk


def code(page, language):
    return [block for kind, block in blocks(page) if kind == language]


# What tests/test_docs.py runs, which need not run twice.
CURRENT_PYTHON = {block for page in PAGES for block in code(page, "python")}
CURRENT_GUIDE = [page for page in PAGES if page.parent.name == "guide"]
CURRENT_COMMANDS = [words for page in CURRENT_GUIDE for block in code(page, "sh") for words in commands(block)]


@pytest.mark.usefixtures("desk")
@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_a_released_example_works(page, monkeypatch):
    """Every command is checked, and those of a README or a guide also run, except suites, which cannot be made tiny.

    Other pages' commands need downloads, a cluster or earlier runs.
    """
    monkeypatch.setattr(Runnable, "run", functools.partialmethod(Runnable.run, report=False))
    shutil.copy(ROOT / "policies/bundled/pong.safetensors", "agent.zip")
    run_python = not CURRENT_PYTHON.issuperset(code(page, "python"))  # a page's blocks build on each other
    run_commands = page.stem.startswith(("readme", "guide-"))
    names = {"__name__": "example"}
    for language, block in blocks(page):
        if language == "python":
            if saved := re.match(r"# (\w+\.py)\n", block):
                Path(saved[1]).write_text(block)
            if run_python:
                exec(compile(block, str(page), "exec"), names)
            continue
        for arguments in commands(block):
            check(arguments)
            needed = "--out" in arguments or arguments not in CURRENT_COMMANDS  # later examples read what --out names
            if run_commands and needed and "--suite" not in arguments:
                result = CliRunner().invoke(main, capped(arguments), catch_exceptions=False)
                assert result.exit_code == 0, f"fewpix {shlex.join(arguments)}\n{result.output}"


@pytest.mark.parametrize(("command", "released"), pinned("flags").items())
def test_released_flags_remain(command, released):
    flags = {flag for option in main.commands[command].params for flag in option.opts + option.secondary_opts}
    assert set(released) <= flags


@pytest.mark.parametrize(("kind", "released"), pinned("plug-ins").items())
def test_released_plug_in_names_remain(kind, released):
    assert set(released) <= set(fewpix.available()[kind])
