"""Each public function and settings class has an example in its docstring, which runs as it is written."""

import doctest
import inspect

import numpy as np
import pytest

import fewpix
from fewpix.experiments.runnable import EXPERIMENTS

EXPORTED = [getattr(module, name) for module in (fewpix, fewpix.testing, fewpix.triggers) for name in module.__all__]
FUNCTIONS = [item for item in EXPORTED if inspect.isfunction(inspect.unwrap(item))]
SETTINGS = [*EXPERIMENTS, fewpix.PixelSpace, fewpix.Preprocessing]


@pytest.mark.parametrize("item", FUNCTIONS + SETTINGS, ids=lambda item: item.__name__)
def test_the_example_runs(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"fewpix": fewpix, "np": np}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(item), names, item.__name__, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted, "Add an `Example:` to its docstring."
    assert not failed
