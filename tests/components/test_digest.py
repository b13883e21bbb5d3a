import functools
import importlib
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import torch

from fewpix.components.digest import digest, is_same_code
from tests import toys


def defined(text, **given):
    """The function f, as a notebook would hold it."""
    namespace = {"__name__": "notebook"} | given
    exec(text, namespace)
    return namespace["f"]


def linear(weight):
    layer = torch.nn.Linear(1, 1, bias=False)
    layer.weight.data.fill_(weight)
    return layer


def helpers(scale):
    module = types.ModuleType("helpers")
    module.scale = scale
    return module


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda value: lambda: value,
        lambda value: functools.partial(np.clip, a_max=value),
        lambda value: {"deep": [np.full(3, value), {value}]},
        lambda value: defined(f"def f(x, scale={value}): return x"),
        lambda value: defined("def f(): return [x * scale for x in ()]", scale=value),
        lambda value: defined("def f(): return helpers.scale", helpers=helpers(value)),
        lambda value: functools.cache(lambda: value),
        lambda value: types.SimpleNamespace(lock=threading.Lock(), value=value),
        linear,
        lambda value: torch.jit.script(linear(value)),
    ],
)
def test_it_follows_a_value_wherever_it_is_kept(make):
    assert digest(make(1)) == digest(make(1)) != digest(make(2))


def test_a_global_that_only_shares_an_attributes_name_does_not_count():
    assert len({digest(defined("def f(problem): return problem.frame", frame=frame)) for frame in (1, 2)}) == 1


def test_cycles_and_long_chains_end():
    chain = first = []
    for _ in range(5000):
        chain = [chain]
    first.append(chain)
    assert digest(chain) == digest(chain) != digest([])


def test_another_process_gets_the_same_digest():
    script = "from fewpix.components.digest import digest; from tests.release.toys import Counter, Drift\n"
    script += "print(digest([Drift, Counter()]))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=toys.ROOT, text=True)
    assert printed.strip() == digest([toys.exact.Drift, toys.exact.Counter()])


MODULE = """
import functools
from edited_helpers import scale

STEPS = []
class Base: pass
def register(step): STEPS.append(step)
def setup(): STEPS.clear()
@functools.singledispatch
def clean(x): return x
def unused(): return 1
def f(x): return max(scale(clean(x)), len(STEPS), len(Base.__subclasses__()))
"""


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """The digest of f, given the text of its module and of the module that it imports."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text=MODULE, helpers="def scale(x): return 2 * x\n"):
        (tmp_path / "edited.py").write_text(text)
        (tmp_path / "edited_helpers.py").write_text(helpers)
        importlib.invalidate_caches()
        found = digest(importlib.import_module("edited").f)
        del sys.modules["edited"], sys.modules["edited_helpers"]
        return found

    return load


@pytest.mark.parametrize(
    "added",
    [
        "# a comment",
        "def g(x, by=2): return h(x) * by\ndef h(x): return f(x)",
        "class Mine:\n    'Text.'\n    size: int = 3\n    def ask(self): return setup()",
        "if __name__ == '__main__':\n    setup()",
    ],
)
def test_a_new_plain_definition_is_no_change(added, digest_of):
    assert is_same_code(digest_of(), digest_of(MODULE + added))


@pytest.mark.parametrize(
    "added",
    [
        "@register\ndef step(x): return x",
        "@clean.register\ndef _(x: int): return 0",
        "class Child(Base): pass",
        "class Loud:\n    made = setup()",
        "class Loud:\n    STEPS[:] = [1]",
        "def g(x=setup()): pass",
        "x = setup()",
        "LIMIT = 3",
        "def max(*numbers): return 0",
        "def scale(x): return x",
        "def unused(): return 2",
        "def __getattr__(name): raise AttributeError(name)",
    ],
)
def test_any_other_new_statement_is_a_change(added, digest_of):
    assert not is_same_code(digest_of(), digest_of(MODULE + added))


def test_a_new_subclass_is_no_change_unless_code_can_notice_it(digest_of):
    unaware, child = MODULE.replace("Base.__subclasses__()", "()"), "class Child(Base): pass"
    assert is_same_code(digest_of(unaware), digest_of(unaware + child))
    for base in ("class Base:\n    def __init_subclass__(cls): register(cls)", "class Base(metaclass=type): pass"):
        aware = unaware.replace("class Base: pass", base)
        assert not is_same_code(digest_of(aware), digest_of(aware + child))


def test_every_existing_statement_counts_in_imported_modules_too(digest_of):
    before = digest_of()
    assert not is_same_code(before, digest_of(MODULE.replace("return 1", "return 2")))
    assert not is_same_code(before, digest_of(MODULE.replace("def unused(): return 1", "")))
    assert not is_same_code(before, digest_of(helpers="def scale(x): return 3 * x"))
    starred = MODULE + "from math import *\n"
    assert not is_same_code(digest_of(starred), digest_of(starred + "def floor(x): return x"))
