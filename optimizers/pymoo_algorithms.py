"""pymoo's GA, differential evolution and particle swarm, through its ask-and-tell interface."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.config import Config
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.repair import Repair
from pymoo.core.termination import NoTermination
from pymoo.functions import FunctionLoader
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM

from fewpix import Evaluations, PixelSpace, Problem
from fewpix.plugin import Steps, Stepwise, check_choice, check_number

Config.warnings["not_compiled"] = False  # it would be printed to stdout, among the results
FunctionLoader.get_instance()  # loads compiled code, which the first search would otherwise be charged for


class _OntoSpace(Repair):
    """Rounds, so that duplicate elimination compares what will really be asked."""

    def __init__(self, space: PixelSpace) -> None:
        super().__init__()
        self.space = space

    def _do(self, problem: Any, vectors: Any, **_: Any) -> Any:
        return self.space.round(vectors).reshape(vectors.shape).astype(float)


@dataclass
class _Pymoo(Stepwise):
    population: int = 10

    def __post_init__(self) -> None:
        check_number("population", self.population, 4, 10_000, whole=True)

    @abstractmethod
    def algorithm(self, first: Any, repair: Repair) -> Any:
        """The pymoo algorithm, with `first` as its whole first population."""

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space, rng = problem.space, problem.rng
        # pymoo does not pad a short first population, so it is completed and evaluated here.
        told = [starts.best(self.population)]
        if len(starts) < self.population:
            told.append((yield space.sample(rng, self.population - len(starts))))
        first = np.concatenate([batch.candidates for batch in told]).reshape(self.population, -1).astype(float)
        known = dict(zip(map(tuple, first), np.concatenate([batch.values for batch in told]), strict=True))

        algorithm = self.algorithm(first, _OntoSpace(space))
        box = PymooProblem(n_var=first.shape[1], n_obj=1, xl=0, xu=np.tile(np.maximum(space.high, 1), space.pixels))
        algorithm.setup(box, seed=int(rng.integers(2**31)), termination=NoTermination())
        individuals = algorithm.ask()
        values = np.array([known[tuple(vector)] for vector in individuals.get("X")])
        while True:
            individuals.set("F", -values[:, None])
            algorithm.tell(infills=individuals)
            individuals = algorithm.ask()
            if individuals is None:  # duplicate elimination has run out of new points
                break
            values = (yield space.round(individuals.get("X"))).values
        while True:
            yield space.sample(rng, self.population)


@dataclass
class PymooGA(_Pymoo):
    """pymoo's GA as its documentation sets it up for integers: SBX, polynomial mutation, no duplicates.

    Attributes:
        eta: the crowding of both operators; larger keeps children closer to their parents.
        genes: how many genes a mutation changes on average.
    """

    population: int = 5
    eta: float = 3.0
    genes: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("eta", self.eta, 0, 1000)
        check_number("genes", self.genes, 0.1, 100_000)

    def algorithm(self, first: Any, repair: Repair) -> Any:
        chance = min(1, self.genes / first.shape[1])
        return GA(
            pop_size=self.population,
            sampling=first,
            crossover=SBX(prob=1.0, eta=self.eta, vtype=float),
            mutation=PM(prob=1.0, prob_var=chance, eta=self.eta, vtype=float),
            repair=repair,
            eliminate_duplicates=True,
        )


@dataclass
class PymooDE(_Pymoo):
    """pymoo's differential evolution.

    Attributes:
        base: the vector that differences are added to, "best" or "rand".
        crossover: CR, the chance of taking a gene from the mutant.
        weight: F, the scale of differences.
    """

    base: str = "best"
    crossover: float = 0.7
    weight: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("base", self.base, ("best", "rand"))
        check_number("crossover", self.crossover, 0, 1)
        check_number("weight", self.weight, 0, 2)

    def algorithm(self, first: Any, repair: Repair) -> Any:
        variant = f"DE/{self.base}/1/bin"
        return DE(self.population, sampling=first, variant=variant, CR=self.crossover, F=self.weight, repair=repair)


@dataclass
class PymooPSO(_Pymoo):
    """pymoo's adaptive particle swarm. Particles move freely and are rounded only to be evaluated."""

    def algorithm(self, first: Any, repair: Repair) -> Any:
        return PSO(pop_size=self.population, sampling=first)
