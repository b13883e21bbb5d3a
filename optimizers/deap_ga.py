"""DEAP's (mu + lambda) evolution strategy, composed from its own operators."""

from dataclasses import dataclass
from typing import Any

from deap import algorithms, base, tools

from fewpix import Evaluations, Problem
from fewpix.plugin import Ints, PrivateRandom, Steps, Stepwise, check_choice, check_number


class _Fitness(base.Fitness):
    weights = (1.0,)


class _Individual(list[int]):
    """A flat list, since DEAP's crossovers corrupt arrays. Made without `creator`, whose classes are global."""

    def __init__(self, genes: list[int]) -> None:
        super().__init__(genes)
        self.fitness = _Fitness()


@dataclass
class Deap(Stepwise):
    """DEAP's (mu + lambda) algorithm: two-point crossover or mutation, and the best survive.

    Attributes:
        population: mu, the survivors of each generation.
        offspring: lambda, the children of each, and the size of the first generation.
        crossover: the chance that a child is a crossover; the others are mutants.
        mutation: "uniform" redraws a gene, "polynomial" moves it.
        eta: the crowding of polynomial mutation; larger means smaller moves.
        genes: how many genes a mutation changes on average.
    """

    population: int = 3
    offspring: int = 10
    crossover: float = 0.2
    mutation: str = "polynomial"
    eta: float = 3.0
    genes: float = 2.0

    revision = 2  # 1 skipped every candidate that it had seen before, which DEAP does not

    def __post_init__(self) -> None:
        check_number("population", self.population, 2, 100_000, whole=True)
        check_number("offspring", self.offspring, 2, 100_000, whole=True)
        check_number("crossover", self.crossover, 0, 1)
        check_choice("mutation", self.mutation, ("uniform", "polynomial"))
        check_number("eta", self.eta, 0, 1000)
        check_number("genes", self.genes, 0.1, 100_000)

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.integers(2**63)))

    def ask(self) -> Ints:
        with self._random:
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space, toolbox = problem.space, self._toolbox(problem)
        survivors = _individuals(starts)
        if len(starts) < self.offspring:
            survivors += _individuals((yield space.sample(problem.rng, self.offspring - len(starts))))
        while True:
            survivors = tools.selBest(survivors, self.population)
            # Every child is a crossover or a mutant, so DEAP's own loop would evaluate them all, changed or not.
            children = algorithms.varOr(survivors, toolbox, self.offspring, self.crossover, 1 - self.crossover)
            survivors += _individuals((yield space.round(children)))

    def _toolbox(self, problem: Problem) -> Any:
        high = problem.space.high.tolist() * problem.space.pixels
        chance = min(1, self.genes / len(high))
        toolbox = base.Toolbox()
        toolbox.register("clone", _Individual)
        toolbox.register("mate", tools.cxTwoPoint)
        if self.mutation == "uniform":
            toolbox.register("mutate", tools.mutUniformInt, low=0, up=high, indpb=chance)
        else:
            up = [max(top, 1) for top in high]
            toolbox.register("mutate", tools.mutPolynomialBounded, eta=self.eta, low=0, up=up, indpb=chance)
        return toolbox


def _individuals(evaluations: Evaluations) -> list[_Individual]:
    individuals = [_Individual(candidate.ravel().tolist()) for candidate in evaluations.candidates]
    for individual, value in zip(individuals, evaluations.values.tolist(), strict=True):
        individual.fitness.values = (value,)
    return individuals
