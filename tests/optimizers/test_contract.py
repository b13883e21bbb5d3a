import random
import threading

import numpy as np
import pytest

import fewpix
from fewpix.testing import check_optimizer
from tests.toys import Sampler

VARIANTS = ["deap(mutation=uniform)", "recall(extreme=false,log=false,replay=false)", "recall(ranking=false)"]


@pytest.mark.parametrize("name", fewpix.available()["optimizers"] + VARIANTS)
def test_contract(name, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_optimizer(name, steers=not name.startswith(("random", "greedy", "scipy")))  # annealing begins too hot
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())


class Global(Sampler):
    def ask(self):
        return self.problem.space.sample(np.random.default_rng(random.getrandbits(32)), 4)


class Stuck(Sampler):
    def ask(self):
        return np.zeros((1, self.problem.space.pixels, 3), int)


class Outside(Sampler):
    def ask(self):
        return super().ask() + 1


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [(Global, "same seed"), (Stuck, "planted optimum"), (Outside, "bad candidates"), (Sampler, "did not steer")],
)
def test_the_contract_catches_faults(optimizer, message):
    with pytest.raises((AssertionError, fewpix.FewpixError), match=message):
        check_optimizer(optimizer)


def test_the_contract_catches_threads():
    done = threading.Event()

    class Leaky(Sampler):
        def __init__(self):
            threading.Thread(target=done.wait).start()

    try:
        with pytest.raises(AssertionError, match="threads"):
            check_optimizer(Leaky, steers=False)
    finally:
        done.set()
