import functools
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import torch

from fewpix.components.digest import digest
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
