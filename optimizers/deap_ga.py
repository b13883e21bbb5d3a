"""DEAP's (mu + lambda) evolution strategy, composed from its own operators or from a user's toolbox."""

import functools
from dataclasses import dataclass, field

from deap import algorithms, base, tools

from fewpix import Evaluations, FewpixError, Problem
from fewpix.components.registry import import_object
from fewpix.plugin import Ints, PrivateRandom, Steps, Stepwise, check_choice, check_number


@functools.cache
def _fitness(objectives: int) -> type[base.Fitness]:
    return type("Fitness", (base.Fitness,), {"weights": (1.0,) * objectives})


class _Individual(list[int]):
    """A flat list, since DEAP's crossovers corrupt arrays. Made without `creator`, whose classes are global."""

    def __init__(self, genes: list[int], objectives: int) -> None:
        super().__init__(genes)
        self.fitness = _fitness(objectives)()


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
        toolbox: your own, or a function from the PixelSpace to one, or `module:name` of either. Whichever of
            `individual`, `mate`, `mutate` and `select` it has are used. An individual is 3n numbers.
    """

    population: int = 3
    offspring: int = 10
    crossover: float = 0.2
    mutation: str = "polynomial"
    eta: float = 3.0
    genes: float = 2.0
    toolbox: object = field(default=None, repr=False)

    revision = 2  # 1 skipped every candidate that it had seen before, which DEAP does not

    def __post_init__(self) -> None:
        check_number("population", self.population, 2, 100_000, whole=True)
        check_number("offspring", self.offspring, 2, 100_000, whole=True)
        check_number("crossover", self.crossover, 0, 1)
        check_choice("mutation", self.mutation, ("uniform", "polynomial"))
        check_number("eta", self.eta, 0, 1000)
        check_number("genes", self.genes, 0.1, 100_000)
        if isinstance(self.toolbox, str):
            self.toolbox = import_object(self.toolbox)
        self.needs_rehearsal = self.toolbox is not None

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.integers(2**63)))  # not Adapter's seed: stored rows use this one

    def ask(self) -> Ints:
        with self._random:
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space = problem.space
        toolbox = self._toolbox(problem)
        told = starts
        if len(starts) < self.offspring:
            told = Evaluations.join([starts, (yield space.sample(problem.rng, self.offspring - len(starts)))])
        survivors = _evaluated([toolbox.individual() for _ in range(len(told))], told)
        while True:
            survivors = toolbox.select(survivors, min(self.population, len(survivors)))
            # Every child is a crossover or a mutant, so DEAP's own loop would evaluate them all, changed or not.
            children = algorithms.varOr(survivors, toolbox, self.offspring, self.crossover, 1 - self.crossover)
            survivors += _evaluated(children, (yield space.round(children)))

    def _toolbox(self, problem: Problem) -> base.Toolbox:
        high = problem.space.high.tolist() * problem.space.pixels
        chance = min(1, self.genes / len(high))
        toolbox = base.Toolbox()
        toolbox.register("individual", _Individual, high, 1 if self.toolbox is None else problem.objectives)
        toolbox.register("clone", lambda individual: _Individual(individual, 1))
        toolbox.register("select", tools.selBest)
        toolbox.register("mate", tools.cxTwoPoint)
        if self.mutation == "uniform":
            toolbox.register("mutate", tools.mutUniformInt, low=0, up=high, indpb=chance)
        else:
            up = [max(top, 1) for top in high]
            toolbox.register("mutate", tools.mutPolynomialBounded, eta=self.eta, low=0, up=up, indpb=chance)
        if self.toolbox is not None:
            custom = self.toolbox(problem.space) if callable(self.toolbox) else self.toolbox
            if not isinstance(custom, base.Toolbox):
                raise FewpixError(f"toolbox must be a DEAP Toolbox or a function that returns one, not {custom!r}.")
            vars(toolbox).update(vars(custom))
        return toolbox


def with_toolbox(algorithm: base.Toolbox, **parameters: object) -> Deap:
    """Make the optimizer for a DEAP toolbox that the user passes in place of an optimizer."""
    return Deap(toolbox=algorithm, **parameters)  # type: ignore[arg-type]


def _evaluated(individuals: list[_Individual], told: Evaluations) -> list[_Individual]:
    """Give the individuals the genes that were evaluated, and fitness values with the signs of their weights."""
    candidates = told.candidates.reshape(len(told), -1).tolist()
    for individual, genes, values in zip(individuals, candidates, told.all_values.tolist(), strict=True):
        weights = individual.fitness.weights
        if len(individual) != len(genes) or len(weights) > len(values):
            raise FewpixError(f"An individual needs {len(genes)} genes and at most {len(values)} weights here.")
        for place, gene in enumerate(genes):
            individual[place] = gene
        individual.fitness.values = [
            value if weight > 0 else -value for value, weight in zip(values, weights, strict=False)
        ]
    return individuals
