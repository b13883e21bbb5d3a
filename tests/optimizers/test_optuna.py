"""Optuna's samplers get the starts with their scores, the run's seed, and every objective that they can use."""

import sys

import numpy as np
import optuna
import pytest
from optuna.samplers import (
    BruteForceSampler,
    CmaEsSampler,
    GPSampler,
    GridSampler,
    NSGAIIISampler,
    NSGAIISampler,
    PartialFixedSampler,
    QMCSampler,
    RandomSampler,
    TPESampler,
)

import fewpix
from fewpix import FewpixError, PixelSpace
from fewpix.components.component import Component
from fewpix.search import search
from fewpix.testing import _SPOTS, _Planted
from tests import toys

LEARNERS = {
    "TPE": lambda: TPESampler(n_startup_trials=4, seed=1),
    "CMA": lambda: CmaEsSampler(seed=1),
    "NSGA-II": lambda: NSGAIISampler(population_size=4, seed=1),
    "NSGA-III": lambda: NSGAIIISampler(population_size=4, seed=1),
    "fixed CMA": lambda: PartialFixedSampler({"value0": 9}, CmaEsSampler(seed=1)),
    "fixed NSGA-II": lambda: PartialFixedSampler({"value0": 9}, NSGAIISampler(population_size=4, seed=1)),
    "GP": lambda: GPSampler(n_startup_trials=18, seed=1),
}
SAMPLERS = LEARNERS | {
    "random": lambda: RandomSampler(seed=1),
    "QMC": lambda: QMCSampler(scramble=True, seed=1),
    "fixed QMC": lambda: PartialFixedSampler({"value0": 9}, QMCSampler(scramble=True, seed=1)),
    "grid": lambda: GridSampler(dict.fromkeys(["row0", "column0", "value0"], range(0, 80, 20)), seed=1),
    "brute force": lambda: BruteForceSampler(seed=1),
}


def made(optimizer):
    return Component.of("optimizer", optimizer).make()


def asked(optimizer, budget=20, seed=0, starts=()):
    planted = _Planted(PixelSpace(), _SPOTS[:1], 25, needed=9)
    search(planted, planted.problem(budget, seed), optimizer, starts)
    return np.concatenate(planted.asked)[:, 0]


@pytest.mark.parametrize(("kind", "objectives"), [(NSGAIISampler, 2), (CmaEsSampler, 1)])
def test_starts_are_finished_trials_with_the_objectives_that_the_sampler_supports(kind, objectives):
    seen = []

    class Spy(kind):
        def before_trial(self, study, trial):
            seen[:] = [(done.params, done.values) for done in study.trials[:-1]]

    def row_and_column(clean, perturbed, *, candidates):
        return candidates[:, 0, :2] / 10, False

    def two_starts(problem, history, count):
        return [[[1, 2, 30]], [[4, 5, 60]]]

    policy = fewpix.load_policy(lambda x: x[:, 0, :2].mean(axis=2), outputs="logits", input_shape=(1, 84, 84))
    frame = np.zeros((1, 84, 84), np.uint8)
    fewpix.attack_frame(policy, frame, optimizer=Spy, init=two_starts, objective=row_and_column, budget=6)
    assert seen[:2] == [
        ({"row0": 1, "column0": 2, "value0": 30}, [0.1, 0.2][:objectives]),
        ({"row0": 4, "column0": 5, "value0": 60}, [0.4, 0.5][:objectives]),
    ]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)
def test_a_sampler_object_follows_the_seed_of_the_search_and_is_quiet(make, capfd):
    optimizer, verbosity = made(make()), optuna.logging.get_verbosity()
    first = asked(optimizer)
    assert np.array_equal(asked(optimizer), first)
    assert np.array_equal(asked(made(make())), first)
    assert not np.array_equal(asked(optimizer, seed=1)[1:], first[1:])  # some begin with one uniform query
    assert (*capfd.readouterr(), optuna.logging.get_verbosity()) == ("", "", verbosity)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)
def test_every_sampler_that_learns_goes_on_from_its_starts(make):
    optimizer = made(make())
    top, bottom = (asked(optimizer, 24, starts=[[[row + i % 3, 40, 9]] for i in range(18)])[18:] for row in (5, 75))
    assert not np.array_equal(top, bottom)


def test_a_used_sampler_is_refused():
    sampler = CmaEsSampler()
    optuna.create_study(sampler=sampler).optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    with pytest.raises(FewpixError, match="Pass a new one"):
        toys.attacker(sampler, space=PixelSpace(), budget=30)


def test_warm_started_cma_begins_where_its_latest_queries_scored_best():
    warm = made("optuna-wscma(memory=60,population=40)")
    first = asked(warm, budget=100)
    assert np.array_equal(first, asked(made("optuna-cma(population=40)"), budget=100))
    assert np.array_equal([candidate[0] for candidate, _ in warm._scored], first[-60:])
    reached = _Planted(PixelSpace(), _SPOTS[:1], 25, needed=9).reached(first[-60:, None])
    best_tenth = first[-60:][np.argsort(-reached)[:6]]
    generation = asked(warm, budget=40, seed=1)
    assert np.median(generation[:, :2], axis=0) == pytest.approx(best_tenth[:, :2].mean(axis=0), abs=5)
    assert generation[:, :2].std(axis=0).max() < 16  # a cold start's is about 21


def test_warm_started_cma_spends_no_query_uniformly(monkeypatch):
    warm = made("optuna-wscma")
    asked(warm)
    monkeypatch.setattr(CmaEsSampler, "sample_independent", lambda *_: pytest.fail("It drew a gene uniformly."))
    assert len(asked(warm, budget=3)) == 3


def test_without_the_extra_one_line_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    for name in ("optuna_adapter", "optuna_presets"):
        monkeypatch.delitem(sys.modules, f"fewpix_optimizers.{name}", raising=False)
    with pytest.raises(FewpixError, match=r"^[^\n]*pip install -e '\.\[optuna\]'[^\n]*$"):
        made("optuna-cma")
