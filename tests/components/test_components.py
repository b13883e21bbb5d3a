import json
import os
import subprocess
import sys

import pytest

from fewpix import FewpixError
from fewpix.components.component import Component
from fewpix.components.specs import parse_spec, split_list
from tests import toys


def test_specs():
    assert split_list(" ga(population=20, step=0.2), deap ,") == ["ga(population=20, step=0.2)", "deap"]
    assert parse_spec("x(a=1, b=true, c=LEFT, d=1/4, e='a,b')") == (
        "x",
        {"a": 1, "b": True, "c": "LEFT", "d": 0.25, "e": "a,b"},
    )
    assert Component.of("optimizer", "GA(population=20)").make().population == 20
    assert [c.label for c in Component.each("optimizer", ["ga", "ga", toys.Sampler])] == ["ga", "ga#2", "Sampler"]


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        ("optimizer", "nevergard", "Did you mean 'nevergrad'"),
        ("optimizer", "ga(populaton=3)", "Did you mean 'population'"),
        ("optimizer", "ga(population=1)", "of at least 2"),
        ("optimizer", "ga(population=many)", "whole number"),
        ("optimizer", "ga(20)", "name=value"),
        ("optimizer", "ga(population=20", "Cannot read"),
        ("optimizer", "nevergrad-powell", "Unknown optimizer"),
        ("optimizer", "nowhere:Thing", "No module named 'nowhere'"),
        ("optimizer", "tests.toys:Catcher", "lacks start, ask, tell"),
        ("objective", "target", "missing a required argument: 'action'"),
    ],
)
def test_mistakes_are_named(kind, spec, message):
    with pytest.raises(FewpixError, match=message):
        Component.of(kind, spec).make()


def test_objects_are_copied():
    original = toys.Sampler()
    original.memory = []
    Component.of("optimizer", original).make().memory.append(1)
    assert original.memory == []


def test_a_separate_package_plugs_in(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "pyproject.toml").write_text(
        '[project]\nname = "stranger"\nversion = "1"\n'
        '[project.entry-points."fewpix.optimizers"]\ncorners = "stranger:Corners"\n'
        '[project.entry-points."fewpix.objectives"]\nnot-clean = "stranger:not_clean"\n'
    )
    (package / "stranger.py").write_text(
        "class Corners:\n"
        "    def start(self, problem, starts): self.right = problem.space.high[1]\n"
        "    def ask(self): return [[[0, 0, 255]], [[0, self.right, 255]]]\n"
        "    def tell(self, evaluations): pass\n"
        "def not_clean(clean, perturbed):\n"
        "    return -perturbed[:, clean.argmax()], perturbed.argmax(axis=1) != clean.argmax()\n"
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", package], check=True)

    def fewpix(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "fewpix", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, env=environment, cwd=toys.ROOT))

    listed = fewpix("list")
    assert "corners" in listed["optimizers"]
    assert "not-clean" in listed["objectives"]
    options = "--optimizers corners,ga --init random --objective not-clean --episodes 2 --frames 3 --trigger always"
    rows = fewpix(
        "compare-optimizers", *toys.CLI, *options.split(), "--workers=1", "--no-report", "--out", tmp_path / "run"
    )["rows"]
    corners = next(row for row in rows if row["optimizer"] == "corners")
    assert corners["success_rate"] == 1
    assert corners["ert"] <= 2
