"""Tries every algorithm of nevergrad and pymoo, alone and in fewpix, and ranks those that run.

python -m benchmarks.registries

Each trial has a process of its own and a limit on its CPU time. Outcomes are kept in runs/registries.jsonl, so that an
interrupted benchmark goes on where it was. Delete that file after changing an adapter.

A few run only outside fewpix for reasons of their own. `RF1MetaModel` and `RF1MetaModelD` fail with NumPy 2.4 on the
trial problem, one nevergrad name ends with a space, pymoo's `BGA` works on bits, and its `PINSGA2` is interactive.
"""

import contextlib
import functools
import importlib
import io
import json
import multiprocessing
import resource
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np
import pandas as pd
import pymoo.optimize
from pymoo.core.problem import Problem as PymooProblem
from pymoo.util.ref_dirs import get_reference_directions
from scipy.stats import gmean

import fewpix
from fewpix.adapters.dry_run import rehearse
from fewpix.components.component import Component
from fewpix.errors import one_line
from fewpix.objectives import Discrepancy
from fewpix.plugin import Floats
from fewpix.search import search
from fewpix_optimizers.nevergrad_adapter import ng
from fewpix_optimizers.pymoo_adapter import algorithms

from .common import TUNING, load, selected_frames, show

Outcome = dict[str, object]

KEPT = Path("runs/registries.jsonl")
SPACE = fewpix.PixelSpace(pixels=4)
HIGH = np.tile(SPACE.high, SPACE.pixels)
BRIEF = {"nevergrad": 200, "pymoo": 400}  # queries; pymoo's populations are of 100
FINALISTS = 25
YARDSTICKS = ("random", "random-extreme", "ga", "deap", "pymoo", "nevergrad", "sparse-rs", "scipy")
NEEDED: dict[str, dict[str, object]] = {
    "RNSGA2": {"ref_points": [[0, 0]]},
    "RNSGA3": {"ref_points": [[0.1, 0.1]], "pop_per_ref_point": 20},
}


def bowls(vectors: Floats, objectives: int) -> Floats:
    """Losses `[B, m]` for vectors `[B, 3n]`."""
    apart = vectors[:, None] / HIGH - np.random.default_rng(0).random((objectives, len(HIGH)))
    return (apart**2 - 0.01 * np.cos(40 * apart)).sum(axis=2)


class _Bowls(PymooProblem):
    def _evaluate(self, vectors: Floats, out: dict[str, Floats], *_: object, **__: object) -> None:
        out["F"] = bowls(np.rint(vectors.astype(float)), self.n_obj)


def nevergrad_alone(name: str) -> Outcome:
    array = ng.p.Array(shape=HIGH.shape, lower=np.zeros(len(HIGH)), upper=HIGH).set_integer_casting()
    array.random_state = np.random.RandomState(0)
    optimizer = ng.optimizers.registry[name](array, budget=BRIEF["nevergrad"])
    for _ in range(BRIEF["nevergrad"]):
        candidate = optimizer.ask()
        optimizer.tell(candidate, float(bowls(candidate.value[None], 1)[0, 0]))
    return {}


def pymoo_alone(kind: type, objectives: int) -> Outcome:
    needed = {
        name: np.array(value) if isinstance(value, list) else value
        for name, value in NEEDED.get(kind.__name__, {}).items()
    }
    if kind.__name__ in ("CTAEA", "MOEAD", "ParallelMOEAD", "NSDER", "NSGA3", "RVEA", "UNSGA3"):
        needed["ref_dirs"] = get_reference_directions("das-dennis", 2, n_partitions=19)
    problem = _Bowls(n_var=len(HIGH), n_obj=objectives, xl=0, xu=HIGH)
    pymoo.optimize.minimize(problem, kind(**needed), ("n_eval", BRIEF["pymoo"]), seed=1)
    return {}


def in_fewpix(spec: str, budget: int, objectives: int) -> Outcome:
    recipe: Component[fewpix.Optimizer] = Component.of("optimizer", spec)
    recipe.make()
    rehearse(recipe, SPACE, budget, objectives, flat=False)
    return {}


def race(spec: str, oracles: list[list[fewpix.Oracle]], most_queries: float = np.inf) -> Outcome:
    """Queries and successes per policy. Every algorithm has the same seed on the same frame."""
    recipe: Component[fewpix.Optimizer] = Component.of("optimizer", spec)
    queries, successes = [0] * len(oracles), [0] * len(oracles)
    for policy, frames in enumerate(oracles):
        for place, oracle in enumerate(frames):
            rng = np.random.default_rng([1, len(frames), policy, place])
            problem = fewpix.Problem(
                frame=oracle.frame, clean=oracle.clean, space=SPACE, objective=Discrepancy(), budget=400, rng=rng
            )
            result = search(oracle, problem, recipe.make())
            queries[policy] += result.queries
            successes[policy] += result.success
            if sum(queries) > most_queries:
                return {"error": "slower than random search", "refused": False}
    return {"queries": queries, "successes": successes}


def _work(trial: Callable[[], Outcome], parent: Connection, seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    warnings.simplefilter("ignore")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            parent.send(trial())
    except Exception as error:
        parent.send({"error": one_line(error), "refused": isinstance(error, fewpix.FewpixError)})


class Trials:
    def __init__(self) -> None:
        KEPT.parent.mkdir(exist_ok=True)
        lines = KEPT.read_text().splitlines() if KEPT.exists() else []
        self.outcomes = {(line["stage"], line["spec"]): line for line in map(json.loads, lines)}

    def run(self, stage: str, spec: str, seconds: int, trial: Callable[[], Outcome]) -> Outcome:
        if (stage, spec) not in self.outcomes:
            receiver, sender = multiprocessing.Pipe(duplex=False)
            process = multiprocessing.get_context("fork").Process(target=_work, args=(trial, sender, seconds))
            process.start()
            wait([receiver, process.sentinel], timeout=10 * seconds)
            outcome = receiver.recv() if receiver.poll() else {"error": f"not done in {seconds} s of CPU"}
            process.kill()
            process.join()
            self.outcomes[stage, spec] = {"stage": stage, "spec": spec} | outcome
            with KEPT.open("a") as kept:
                print(json.dumps(self.outcomes[stage, spec]), file=kept)
        return self.outcomes[stage, spec]


def coverage(trials: Trials) -> pd.DataFrame:
    """A row per algorithm: whether it runs in its own toolkit, and here."""
    entrants: list[tuple[str, str, int, Callable[[], Outcome]]] = []
    for kind in algorithms():
        objectives = 2 if ".moo." in kind.__module__ else 1
        settings = "".join(f",{name}={value}" for name, value in NEEDED.get(kind.__name__, {}).items())
        entrants.append(
            ("pymoo", kind.__name__ + settings, objectives, functools.partial(pymoo_alone, kind, objectives))
        )
    entrants += [("nevergrad", name, 1, functools.partial(nevergrad_alone, name)) for name in ng.optimizers.registry]
    rows = []
    for toolkit, name, objectives, alone in entrants:
        spec = f"{toolkit}(algorithm={name})"
        own = trials.run("alone", spec, 15, alone)
        here = trials.run("here", spec, 30, functools.partial(in_fewpix, spec, BRIEF[toolkit], objectives))
        rows.append(
            {
                "spec": spec,
                "toolkit": toolkit,
                "objectives": objectives,
                "alone": "error" not in own,
                "here": "error" not in here,
                "both": "error" not in own and "error" not in here,
                "refused": here.get("refused", False),
                "reason": here.get("error"),
            }
        )
    return pd.DataFrame(rows)


def ranking(
    trials: Trials, stage: str, specs: list[str], oracles: list[list[fewpix.Oracle]], seconds: int
) -> pd.DataFrame:
    """ERT per game, and its geometric mean over the policies. A policy with no success counts one.

    In the heats, an algorithm drops out once it has spent more queries than random search needs for all frames.
    """
    rows, most = {}, np.sum(np.array(race("random", oracles)["queries"])) if stage == "heat" else np.inf
    for spec in specs:
        outcome = trials.run(stage, spec, seconds, functools.partial(race, spec, oracles, most))
        if "error" not in outcome:
            successes = np.array(outcome["successes"])
            ert = pd.Series(
                np.array(outcome["queries"]) / np.maximum(successes, 1),
                [n.split("-")[0] for n in TUNING[: len(oracles)]],
            )[[bool(frames) for frames in oracles]]
            rows[spec] = {
                "ERT": gmean(ert),
                **ert.groupby(level=0).agg(gmean),
                "flipped": successes.sum() / sum(map(len, oracles)),
            }
    print(f"{stage}: {len(rows)} of {len(specs)} finished")
    return pd.DataFrame.from_dict(rows, orient="index").sort_values("ERT", kind="stable")


def _flippable(oracles: list[fewpix.Oracle]) -> list[fewpix.Oracle]:
    """A frame that hardly anyone flips takes most of the time, and tells no two algorithms apart."""
    return [oracle for oracle in oracles if race("random-extreme", [[oracle]])["successes"] == [1]]


def main() -> None:
    for module in ("cma", "sklearn.neural_network", "sklearn.linear_model", "fewpix_optimizers.pymoo_presets"):
        importlib.import_module(module)  # once, rather than in every trial
    policies = [load(name) for name in TUNING if name != "pong-ddqn"]
    oracles = [[policy.bind(frame) for frame in selected_frames(policy, 24)] for policy in policies]
    race("random", [oracles[0][:1]])  # compiles
    trials = Trials()
    tried = coverage(trials)
    counts = tried.assign(all=1).groupby(["toolkit", "objectives"])[["all", "alone", "here", "both", "refused"]].sum()
    show("Algorithms that run", counts)
    show("They run alone, and not here", tried[tried.alone & ~tried.here].set_index("spec")[["reason"]])
    show("Neither run nor refused", tried[~tried.here & ~tried.refused].set_index("spec")[["reason"]])
    runners = tried[tried.here & (tried.objectives == 1)].spec.tolist()
    heats = ranking(trials, "heat", runners, [_flippable(frames[3::8]) for frames in oracles], 8)
    finalists = heats.drop_duplicates().index[:FINALISTS]  # many names make the very same searches
    others = [[oracle for place, oracle in enumerate(frames) if place % 8 != 3] for frames in oracles]
    show("The final", ranking(trials, "final", [*finalists, *YARDSTICKS], others, 60))


if __name__ == "__main__":
    main()
