"""Each method does what its source says, and each adapter really drives its toolkit."""

import pickle
from itertools import islice, pairwise

import numpy as np
import pytest

import fewpix
from fewpix import PixelSpace
from fewpix.components.component import Component
from fewpix.search import search
from fewpix.testing import _SPOTS, _Planted
from fewpix.triggers import Moment
from fewpix_optimizers import brusle
from fewpix_optimizers.brusle import BruSLe
from fewpix_optimizers.sa_moo import SaMoo
from fewpix_optimizers.sparse_rs import SparseRS
from tests import toys


def batches(name, pixels=4, budget=200):
    planted = _Planted(PixelSpace(pixels=pixels), _SPOTS, 25, needed=9)
    search(planted, planted.problem(budget, seed=0), Component.of("optimizer", name).make())
    return planted, planted.asked


def test_the_ga_is_algorithm_1():
    planted, asked = batches("ga", budget=410)
    assert [len(batch) for batch in asked] == [10] + [8] * 50
    population, steps = asked[0], []
    for children in asked[1:]:
        ranked = population[np.argsort(-planted.reached(population), kind="stable")]
        genes = ranked.reshape(10, -1)
        for head, child in zip(genes, children[:4].reshape(4, -1), strict=False):
            assert any(np.array_equal(child, [*head[:cut], *tail[cut:]]) for tail in genes for cut in range(1, 12))
        inside = (ranked[:4] > 0.3 * planted.space.high) & (ranked[:4] < 0.7 * planted.space.high)
        steps += ((children[4:] - ranked[:4]) / (planted.space.high + 1))[inside].tolist()
        population = np.concatenate([ranked[:2], children])
    assert np.std(steps) == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize(("name", "first"), [("sparse-rs", 1), ("brusle", 10)])
def test_the_published_rivals_swap_one_extreme_pixel_of_the_best(name, first):
    planted, asked = batches(name)
    every = np.concatenate(asked)
    assert set(every[..., 2].ravel()) <= {0, 255}
    values = planted.reached(every)
    for i in range(first, len(every)):
        best, candidate = (set(map(tuple, every[k])) for k in (values[:i].argmax(), i))
        assert len(candidate) == 4
        assert [pixel[2] for pixel in candidate - best] == [255]  # black would change nothing on this frame


def test_brusle_does_not_stall_once_it_has_visited_all_of_a_small_region(monkeypatch):
    offers = brusle._offers
    monkeypatch.setattr(brusle, "_offers", lambda *given: islice(offers(*given), 10 * 400))
    planted = _Planted(PixelSpace(region="5:7,5:7"), _SPOTS, 25, needed=9)
    assert search(planted, planted.problem(400, seed=0), BruSLe()).queries == 400
    assert len(np.unique(np.concatenate(planted.asked)[:, 0, :2], axis=0)) == 4


def test_the_published_schedules():
    assert [SparseRS().swaps(100, i, 10_000) for i in (0, 1, 50, 51, 1000, 8001)] == [30, 15, 15, 7, 5, 1]
    assert [BruSLe().swaps(100, queries) for queries in (0, 99)] == [29, 16]


@pytest.mark.parametrize(
    ("name", "toolkit"),
    [
        ("deap", "deap.algorithms.varOr"),
        ("pymoo", "pymoo.algorithms.base.genetic.GeneticAlgorithm._infill"),
        ("pymoo-de", "pymoo.algorithms.soo.nonconvex.de.DE._infill"),
        ("pymoo-pso", "pymoo.algorithms.soo.nonconvex.pso.PSO._infill"),
        ("nevergrad", "nevergrad.optimization.base.Optimizer.ask"),
    ],
)
def test_candidates_come_from_the_toolkit(name, toolkit, monkeypatch):
    monkeypatch.setattr(toolkit, lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        batches(name)


@pytest.mark.parametrize(
    "name", ["ga(population=30)", "deap(offspring=30)", "pymoo(population=30)", "nevergrad(samples=30)"]
)
def test_hyper_parameters_take_effect(name):
    assert len(batches(name)[1][0]) == 30


def attacker(name, pixels, init="random", **rules):
    return toys.attacker(name, init, space=PixelSpace(pixels=pixels), **rules)


@pytest.mark.parametrize("pixels", [1, 4])
def test_recall_needs_far_fewer_queries_than_the_ga_and_gains_from_memory(breakout, pixels):
    oracles = [breakout.bind(frame) for frame in fewpix.play_frames(breakout, 200)]
    contestants = (
        attacker("recall", pixels),
        attacker("recall", pixels, forget=True),
        attacker("ga", pixels, "previous"),
    )
    recall, forgetful, ga = (
        sum(attack(oracle, Moment.of(oracle)).queries for oracle in oracles) for attack in contestants
    )
    assert recall < min(ga / 3, forgetful)


def test_recalls_memory_is_bounded(breakout, frames):
    attack, sizes = attacker("recall", 2, budget=20), []
    oracles = [breakout.bind(frame) for frame in frames]
    for _ in range(3):
        for oracle in oracles * 30:
            attack(oracle, Moment.of(oracle))
        sizes.append(len(pickle.dumps(attack._optimizer)))
    assert all(abs(later - earlier) < 5000 for earlier, later in pairwise(sizes))


@pytest.mark.parametrize("objective", ["margin", "target(action=LEFT)", "least-likely", "damage"])
def test_recall_follows_the_objective(breakout, frames, objective):
    results = [
        fewpix.attack_frame(breakout, frame, pixels=4, optimizer="recall", objective=objective) for frame in frames
    ]
    assert sum(result.success or result.already_met for result in results) >= 8


def test_with_the_action_alone_recall_needs_far_fewer_queries_than_chance(tmp_path):
    settings = {"policies": "bundled:pong", "episodes": 1, "max_steps": 300, "stride": 4, "pixels": 4}
    contest = fewpix.Comparison(
        optimizers="recall,random-extreme", initializers="random", feedback="action", **settings
    )
    erts = contest.run(tmp_path, workers=1, report=False).summary.set_index("optimizer").ert
    assert 4 * erts["recall"] < erts["random-extreme"]


def test_a_run_of_an_older_revision_with_another_default_is_rerun(tmp_path, monkeypatch):
    settings, quick = toys.comparison(optimizers="sa-moo"), {"workers": 1, "report": False}
    with monkeypatch.context() as released:
        released.setattr(SaMoo, "revision", 1)
        released.setattr(SaMoo.__init__, "__defaults__", (2, 0.1, 0.4, 0.3))
        settings.run(tmp_path / "old", **quick)
    with pytest.warns(UserWarning, match="sa-moo has been corrected"):
        extended = fewpix.extend(tmp_path / "old", trust_code=True, **quick)
    new = settings.run(tmp_path / "new", **quick)
    assert [row["queries"] for row in extended.rows] == [row["queries"] for row in new.rows]
