"""Algorithm 1 of Qu et al., "Minimalistic Attacks".

Where the paper leaves choices open, this does the following:

- Genes are clipped to 0..1, and the step applies on that scale, as in the authors' code. Every integer gets an equal
  share.
- The two best individuals are elites and are not re-evaluated, so a generation costs eight queries.
- The j-th of four crossovers joins the head of the j-th best to the tail of any other individual, at a random cut.
- The j-th mutant is the j-th best with noise on every gene.
- Starts replace random members of the first population.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, FewpixError, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, check_number, compiled

_DRAWN_AT_ONCE = 16  # generations: numpy's cost per call is that of a query


@dataclass
class GeneticAlgorithm(Stepwise):
    """The genetic algorithm of Qu et al.: two elites, four one-point crossovers and four Gaussian mutants.

    Attributes:
        population: lambda.
        selection: beta, the share kept as elites. Half of the rest are crossovers, half mutants.
        step: gamma, the standard deviation of a mutation, on genes scaled to 0..1.
    """

    population: int = 10
    selection: float = 0.2
    step: float = 0.1

    def __post_init__(self) -> None:
        check_number("population", self.population, 2, 10_000, whole=True)
        check_number("selection", self.selection, 0, 1)
        check_number("step", self.step, 0, 1000)
        if self.elites == self.population:
            raise FewpixError("selection is so high that every individual is an elite and none has children.")

    @property
    def elites(self) -> int:
        return round(self.population * self.selection)

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        """Lines 7 to 17. An individual is a candidate's 3n genes in 0..1, and a `yield` evaluates individuals."""
        space = problem.space

        # Initialize the population with lambda random individuals. The best starts take the first places.
        starts = starts.best(self.population)
        population, values = space.to_unit(starts.candidates), starts.values
        if len(starts) < self.population:
            fresh = problem.rng.random((self.population - len(starts), 3 * space.pixels))
            told = yield space.from_unit(fresh)
            population, values = np.concatenate([population, fresh]), np.concatenate([values, told.values])

        # Repeat until the search has spent its budget. It also keeps the best candidate, which is returned.
        elites = self.elites
        for partners, cuts, noise in self._draws(problem.rng, 3 * space.pixels):
            order = (-values).argsort(kind="stable")
            population = _next_population(population.take(order, axis=0), elites, partners, cuts, noise)
            told = yield space.from_unit(population[elites:])  # evaluate: the elites' values are known
            values = np.concatenate([values[order[:elites]], told.values])

    def _draws(self, rng: np.random.Generator, genes: int) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Each generation's random numbers: every crossover's partner and cut, and every mutant's gamma * epsilon."""
        crossovers = (self.population - self.elites) // 2
        mutants = self.population - self.elites - crossovers
        while True:
            offsets = rng.integers(1, self.population, (_DRAWN_AT_ONCE, crossovers))
            partners = (np.arange(crossovers) + offsets) % self.population  # for the j-th best, any other rank
            cuts = rng.integers(1, genes, (_DRAWN_AT_ONCE, crossovers))
            noise = rng.normal(0, self.step, (_DRAWN_AT_ONCE, mutants, genes))
            yield from zip(partners, cuts, noise, strict=True)


@compiled()
def _next_population(ranked: Floats, elites: int, partners: Ints, cuts: Ints, noise: Floats) -> Floats:
    """The paper's pop', given pop `[lambda, 3n]` with the best first: the elites, the crossovers and the mutants."""
    new = ranked.copy()  # line 10: the top lambda * beta individuals keep their places
    for j in range(len(partners)):
        _crossover(ranked[j], ranked[partners[j]], cuts[j], new[elites + j])  # line 12
    for j in range(len(noise)):
        _mutation(ranked[j], noise[j], new[elites + len(partners) + j])  # line 13
    return new


@compiled()
def _crossover(first: Floats, second: Floats, cut: int, child: Floats) -> None:
    """One-point crossover: the child gets the first parent's genes before the cut, and the second's from there on."""
    for gene in range(len(child)):
        child[gene] = first[gene] if gene < cut else second[gene]


@compiled()
def _mutation(parent: Floats, noise: Floats, child: Floats) -> None:
    """The child is the parent plus the noise, clipped to 0..1."""
    for gene in range(len(child)):
        child[gene] = min(max(parent[gene] + noise[gene], 0.0), 1.0)
