"""An adapter adds no filter that its toolkit lacks, wastes no query, and keeps its random numbers to itself."""

import random
import threading

import numpy as np
import pytest
from sklearn.utils import check_random_state

from fewpix import FewpixError, PixelSpace
from fewpix.components.component import Component
from fewpix.plugin import PrivateRandom
from fewpix.search import search
from fewpix.testing import _SPOTS, _Planted


def asked(optimizer, pixels=2, budget=40):
    planted = _Planted(PixelSpace(pixels=pixels), _SPOTS, 25, needed=9)
    result = search(planted, planted.problem(budget, seed=0), Component.of("optimizer", optimizer).make())
    return result, planted.asked


def in_another_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def test_deap_pays_for_every_child_as_its_own_loop_does():
    result, batches = asked("deap", pixels=1, budget=200)
    assert [len(batch) for batch in batches] == [10] * 20
    assert result.distinct_queries == len(np.unique(np.concatenate(batches), axis=0)) < 190


@pytest.mark.parametrize("name", ["", "-discrete", "-portfolio", "-fastga", "-ngopt", "-de", "-pso", "-cma"])
def test_nevergrad_spends_no_query_on_its_initial_point(name):
    candidates = np.concatenate(asked(f"nevergrad{name}", budget=22)[1])
    assert not (np.abs(candidates - [41.5, 41.5, 127.5]) < 1).all(axis=(1, 2)).any()


def test_another_threads_draws_do_not_change_deaps_search(monkeypatch):
    from deap import tools

    alone, crossover = np.concatenate(asked("deap")[1]), tools.cxTwoPoint

    def interrupted(*parents):
        in_another_thread(random.random)
        return crossover(*parents)

    monkeypatch.setattr(tools, "cxTwoPoint", interrupted)
    assert np.array_equal(np.concatenate(asked("deap")[1]), alone)


def test_private_and_global_draws_do_not_disturb_each_other():
    def draw():
        return [random.random(), np.random.rand(), check_random_state(None).random()]  # noqa: NPY002

    def draws(interrupt):
        random.seed(1), np.random.seed(1)  # noqa: NPY002
        own, others = [], []
        with PrivateRandom(5):
            for _ in range(3):
                own += [*draw(), np.random.default_rng().random()]
                if interrupt:
                    in_another_thread(lambda: others.extend(draw()[:2]))
        return own, others or [number for _ in range(3) for number in draw()[:2]]

    plain = random.random, np.random.rand
    assert draws(interrupt=True) == draws(interrupt=False)
    assert (random.random, np.random.rand) == plain


@pytest.mark.parametrize(
    ("role", "spec"),
    [
        *(("optimizer", f"{name}(population=1000000000)") for name in ("ga", "deap", "pymoo", "nevergrad-de")),
        *(("optimizer", f"{name}(samples=1000000000)") for name in ("brusle", "nevergrad")),
        ("optimizer", "deap(offspring=1000000000)"),
        ("optimizer", "nevergrad(batch=1000000000)"),
        ("initializer", "map(spread=1e300)"),
        ("objective", "damage(sharpness=1e308)"),
    ],
)
def test_huge_parameters_are_refused_with_their_limit(role, spec):
    with pytest.raises(FewpixError, match=r"number from [\d.]+ to \d+"):
        Component.of(role, spec).make()
