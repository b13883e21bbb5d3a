"""Any algorithm of a toolkit runs, or is refused in a line before the run; and nothing is left of it afterwards."""

import copy
import pickle
import random
import threading

import numpy as np
import pytest
from deap import base, cma, tools
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.problems import get_problem

from fewpix import FewpixError, PixelSpace
from fewpix.components.component import Component
from fewpix.plugin import OwnLoop
from fewpix.search import search
from fewpix.testing import _SPOTS, _global_state, _Planted
from fewpix_optimizers.deap_ga import Deap
from fewpix_optimizers.nevergrad_adapter import Nevergrad, ng
from tests import toys


def made(optimizer):
    return Component.of("optimizer", optimizer).make()


def asked(optimizer, budget=40, pixels=1, starts=(), spots=_SPOTS):
    planted = _Planted(PixelSpace(pixels=pixels), spots, 25, needed=9)
    search(planted, planted.problem(budget, seed=0), optimizer, starts)
    return planted.asked


@pytest.mark.parametrize(
    "spec",
    [
        "nevergrad(algorithm=DiagonalCMA)",
        "nevergrad(algorithm=Powell)",  # a thread of nevergrad's
        "nevergrad(algorithm=CmaFmin2)",  # and in it a library that seeds numpy from the time of day
        "nevergrad(algorithm=LognormalDiscreteOnePlusOne)",  # numpy's global generator
        "pymoo(algorithm=ES,pop_size=4,n_offsprings=12)",
        "pymoo(algorithm=CMAES)",
        "pymoo(algorithm=DNSGA2,population=10)",  # it evaluates between ask and tell
        "optuna(sampler=CmaEsSampler,with_margin=True)",
        "optuna(sampler=NSGAIISampler,population_size=8)",
        "scipy(algorithm=direct)",  # the loop is in C
        "scipy(algorithm=differential_evolution,popsize=3)",
    ],
)
def test_a_search_follows_from_its_seed_and_leaves_nothing_behind(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optimizer, threads, before = made(spec), threading.enumerate(), _global_state()
    first = np.concatenate(asked(optimizer))
    assert (threading.enumerate(), _global_state(), list(tmp_path.iterdir())) == (threads, before, [])
    random.random(), np.random.rand()  # noqa: NPY002
    assert np.array_equal(np.concatenate(asked(copy.deepcopy(optimizer))), first)
    assert len(np.unique(first, axis=0)) > 12


def test_scipy_is_asked_what_it_would_ask_alone_and_x0_is_not_paid_for_twice():
    from scipy.optimize import minimize

    planted, alone = _Planted(PixelSpace(), _SPOTS, 25, needed=9), []
    samples, *own = asked(made("scipy(algorithm=Powell)"), budget=25)

    def f(x):
        alone.append(planted.space.round(x))
        return -planted.reached(alone[-1])[0]

    bounds = [(-0.499, top + 0.499) for top in planted.space.high]
    minimize(f, samples[planted.reached(samples).argmax()].ravel(), method="Powell", bounds=bounds)
    assert np.array_equal(own[:6], alone[1:7])


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        ("pymoo(algorithm=GA,pop_size=12,n_offsprings=7)", [2, 10, 7, 7]),
        ("pymoo(algorithm=nsga3,ref_dirs=[[1]],population=6)", [2, 4, 6, 6]),
        ("nevergrad(algorithm=DifferentialEvolution,popsize=5,batch=5)", [2, 8, 5, 5]),
    ],
)
def test_a_toolkits_own_parameters_take_effect_and_starts_are_not_asked_again(spec, sizes):
    assert [len(batch) for batch in asked(made(spec), starts=[[[1, 2, 3]], [[70, 12, 255]]])[:4]] == sizes


def test_a_named_algorithm_keeps_its_settings_beside_the_new_ones():
    config = made("nevergrad(algorithm=DiagonalCMA,popsize=6)").maker.config()
    assert (config["diagonal"], config["popsize"]) == (True, 6)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("nevergrad(algorithm=DiagonalCAM)", "Did you mean 'DiagonalCMA'"),
        ("nevergrad(algorithm=DE,popsiez=5)", "Did you mean 'popsize'"),
        ("nevergrad(sampels=5)", "Did you mean 'samples'"),
        ("nevergrad(algorithm=DE,crossover=nonsense)", "refuses these settings"),
        ("nevergrad(algorithm=Powell,batch=4)", "batch must be 1"),
        ("nevergrad(algorithm=NLOPT_LN_SBPLX)", "No module named 'nlopt'"),
        ("nevergrad(algorithm=CMA,popsize=1000000000)", "to 10,000"),
        ("pymoo(algorithm=GA,popsize=5)", "Did you mean 'pop_size'"),
        ("pymoo(algorithm=GA,population=1000000000)", "to 10,000"),
        ("pymoo(algorithm=RNSGA2)", "needs the hyper-parameter ref_points"),
        ("pymoo(algorithm=GoldenSectionSearch)", "one variable"),
        ("scipy(algorithm=Powel)", "Did you mean 'Powell'"),
        ("scipy(algorithm=Powell,xtoll=1)", "Unknown solver options: xtoll"),
        ("scipy(algorithm=differential_evolution,workers=2)", "cannot be chosen"),
        ("scipy(algorithm=shgo)", "beyond 2 pixels"),
        ("scipy(algorithm=BFGS,eps=1e-8)", "eps, in pixels"),
        ("scipy(algorithm=differential_evolution,polish=true)", "cannot move on integers"),
        ("pymoo(algorithm=GA,seed=1)", "Set the run's seed"),
        ("optuna(sampler=TPESamplr)", "Did you mean 'TPESampler'"),
        ("optuna(n_startup_trails=3)", "Did you mean 'n_startup_trials'"),
        ("optuna(seed=3)", "Set the run's seed"),
        ("optuna(sampler=GridSampler)", "search_space"),
        ("deap(toolbox=tests.toys:SHAPE)", "must be a DEAP Toolbox"),
    ],
)
def test_what_cannot_work_is_refused_in_a_line_before_any_search(spec, reason):
    with pytest.raises(FewpixError, match=reason) as refusal:
        toys.attacker(spec, space=PixelSpace(pixels=3), budget=30)
    assert "\n" not in str(refusal.value)


class ThreeSteps(OwnLoop):
    samples = 2

    def minimize(self, f, bounds, x0):
        for _ in range(3):
            f(np.random.uniform(*bounds.T))  # noqa: NPY002


class Stalls(OwnLoop):
    samples, patience = 2, 4

    def minimize(self, f, bounds, x0):
        while True:
            try:
                f(bounds[:, 0])
            except Exception:  # as libraries do
                continue


@pytest.mark.parametrize(("optimizer", "own"), [(ThreeSteps, 3), (Stalls, 5)])
def test_a_method_that_returns_or_stalls_is_restarted_from_fresh_samples(optimizer, own):
    threads = threading.enumerate()
    assert [len(batch) for batch in asked(optimizer(), budget=13 + 2 * own)] == [2, *[1] * own, 10, *[1] * own, 1]
    assert threading.enumerate() == threads


def test_a_method_that_cannot_be_seeded_is_refused():
    class Unseeded(OwnLoop):
        def minimize(self, f, bounds, x0):
            f([random.SystemRandom().uniform(*ends) for ends in bounds])

    with pytest.raises(FewpixError, match="cannot be seeded"):
        toys.attacker(Unseeded, space=PixelSpace(pixels=3), budget=30)


def test_close_is_called_when_a_search_fails_too():
    class Broken(toys.Sampler):
        closed = 0

        def tell(self, evaluations):
            raise RuntimeError("broken")

        def close(self):
            self.closed += 1

    optimizer = Broken()
    with pytest.raises(RuntimeError, match="broken"):
        asked(optimizer)
    assert optimizer.closed == 1


def test_a_deap_toolbox_is_used_whichever_way_its_weights_point():
    def toolbox(weight):
        class Individual(list):
            def __init__(self, genes=(0, 0, 0)):
                super().__init__(genes)
                self.fitness = type("Fitness", (base.Fitness,), {"weights": (weight,)})()

        def brighten(individual):
            individual[2] += random.randint(0, 40)
            return (individual,)

        own = base.Toolbox()
        own.register("individual", Individual)
        own.register("mutate", brighten)
        own.register("select", tools.selTournament, tournsize=20)
        return own

    up, down = (asked(Deap(toolbox=toolbox(weight), crossover=0), budget=150) for weight in (1.0, -1.0))
    assert np.array_equal(up, down)
    assert up[-1][:, 0, 2].tolist() == [255] * 10
    assert {tuple(pixel[:2]) for pixel in up[-1][:, 0]} <= {tuple(pixel[:2]) for pixel in up[0][:, 0]}


def test_a_chain_keeps_its_place_and_one_that_loses_it_does_not_hang():
    halves = ng.families.Chaining([ng.optimizers.Cobyla, ng.optimizers.RandomSearch], ["half"])
    chain = Nevergrad(algorithm=halves, patience=0)
    assert sum(map(len, asked(chain, budget=60, pixels=2))) == 60
    chain.tell_samples = True
    with pytest.raises(FewpixError, match="a second point before answering the first"):
        asked(chain, budget=60, pixels=2)


class Point(list):
    def __init__(self, genes=(0, 0, 0)):
        super().__init__(genes)
        self.fitness = Cost()


class Cost(base.Fitness):
    weights = (-1.0,)


def toolbox_of(**operators):
    toolbox = base.Toolbox()
    for name, (function, *arguments) in operators.items():
        toolbox.register(name, function, *arguments)
    return toolbox


def test_a_toolbox_that_generates_and_updates_runs_from_its_first_state_in_every_search():
    strategy = cma.Strategy([60.0, 20.0, 200.0], 3.0, lambda_=6)
    optimizer = made(toolbox_of(generate=(strategy.generate, Point), update=(strategy.update,)))
    first, second = (asked(optimizer, budget=180, spots=_SPOTS[:1]) for _ in range(2))
    assert np.array_equal(first, second)
    assert np.abs(first[0] - [60, 20, 200]).max() < 12
    assert np.abs(first[-1][:, 0, :2].mean(axis=0) - _SPOTS[0]).max() < 4
    assert strategy.update_count == 0


def test_a_toolboxs_own_genes_are_evaluated_and_seeded_also_in_a_worker():
    toolbox = toolbox_of(gene=(random.randint, 30, 39))
    toolbox.register("individual", tools.initRepeat, Point, toolbox.gene, 3)
    here = asked(made(toolbox))
    assert 30 <= here[0].min() < here[0].max() <= 39
    random.random()
    assert np.array_equal(asked(made(pickle.loads(pickle.dumps(toolbox)))), here)


def stateful():
    strategy = cma.Strategy([40.0, 40.0, 128.0], 20.0)
    return toolbox_of(generate=(lambda: strategy.generate(Point),), update=(lambda told: strategy.update(told),))


class Timid(OwnLoop):
    def minimize(self, f, bounds, x0):
        for step in range(6):
            f(x0 + 1e-8 * step)


@pytest.mark.parametrize(
    ("optimizer", "reason"),
    [
        (toolbox_of(evaluate=(sum,)), "pass what evaluate computes as the objective"),
        (toolbox_of(crossover=(tools.cxOnePoint,)), "Nothing calls the toolbox's crossover"),
        (toolbox_of(generate=(list,)), "both generate and update"),
        (toolbox_of(select=(tools.selRoulette,)), "selTournament"),
        (toolbox_of(individual=(Point,), select=(tools.selRoulette,)), "selTournament"),
        (Deap(toolbox=toolbox_of(mutate=(lambda one: (one,),)), eta=9), "eta has no effect"),
        (Deap(toolbox=toolbox_of(mutate=(lambda one: (one,),)), crossover=0), "cannot move on integers"),
        (stateful(), "not in a closure"),
        (Timid, "cannot move on integers"),
        (GA().setup(get_problem("sphere")), "set up for another problem"),
    ],
)
def test_an_object_that_would_be_ignored_in_part_or_cannot_move_is_refused(optimizer, reason):
    with pytest.raises(FewpixError, match=reason):
        toys.attacker(optimizer, space=PixelSpace(), budget=100)


@pytest.mark.parametrize("name", ["L-BFGS-B", "SLSQP", "TNC", "trust-constr", "BFGS", "CG", "basinhopping"])
def test_scipys_gradient_methods_climb_to_a_planted_optimum(name):
    optimizer = made(f"scipy(algorithm={name},samples=1)")
    candidates = np.concatenate(asked(optimizer, 150, starts=[[[60, 22, 200]]], spots=_SPOTS[:1]))
    assert (candidates[1:4, 0] - [60, 22, 200]).tolist() == np.eye(3).tolist()
    assert np.abs(candidates[:, 0] - [70, 12, 255]).max(axis=1).min() <= 3


@pytest.mark.parametrize("count", [3, 5])
def test_a_batch_of_columns_is_refused_even_if_the_library_swallows_errors(count):
    class Columns(OwnLoop):
        def minimize(self, f, bounds, x0):
            try:
                f(np.tile([[1], [2], [200]], count))
            except ValueError:
                f(x0 + 1)

    with pytest.raises(FewpixError, match=r"call f\(x.T\)"):
        asked(Columns())


@pytest.mark.parametrize("pixels", [1, 6])
def test_the_first_step_of_nevergrads_cma_is_the_spread(pixels):
    start = [[[42, 42, 128]] * pixels]
    generation = asked(made("nevergrad-cma(spread=0.1,samples=1,batch=200)"), 201, pixels, start)[1]
    assert generation.std(axis=(0, 1)) == pytest.approx([8.4, 8.4, 25.6], rel=0.15)


def test_sa_moo_leaves_as_few_pixels_unchanged_as_its_authors_do():
    values = np.concatenate(asked(made("sa-moo(population=2000)"), 2000))[:, 0, 2]
    assert (values == 255).mean() == pytest.approx((1 - 0.3**3) / 2, abs=0.03)  # unchanged is black on this frame
