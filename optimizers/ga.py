"""Algorithm 1 of Qu et al., "Minimalistic Attacks". docs/reference/optimizers.md lists the choices left open there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, FewpixError, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, check_number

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
        space, elites = problem.space, self.elites
        starts = starts.best(self.population)
        genes, values = space.to_unit(starts.candidates), starts.values
        if len(starts) < self.population:  # line 7
            fresh = problem.rng.random((self.population - len(starts), 3 * space.pixels))
            told = yield space.from_unit(fresh)
            genes, values = np.concatenate([genes, fresh]), np.concatenate([values, told.values])
        for parents, noise in self._variations(problem):
            order = (-values).argsort(kind="stable")
            genes = genes.take(order, axis=0).take(parents)  # lines 10 and 12: elites, crossovers, mutants-to-be
            genes += noise  # line 13
            np.minimum(np.maximum(genes, 0, out=genes), 1, out=genes)
            told = yield space.from_unit(genes[elites:])
            values = np.concatenate([values[order[:elites]], told.values])

    def _variations(self, problem: Problem) -> Iterator[tuple[Ints, Floats]]:
        """Per generation: where in the ranked, flattened population each new gene comes from, and its noise.

        The j-th crossover joins the head of the j-th best to the tail of any other. The j-th mutant is the j-th best.
        """
        rng, size, length = problem.rng, self.population, 3 * problem.space.pixels
        crossovers = (size - self.elites) // 2
        mutants = size - self.elites - crossovers
        crossed = slice(self.elites, self.elites + crossovers)
        ranks = np.concatenate([np.arange(count) for count in (self.elites, crossovers, mutants)])[:, None]
        shape, gene = (_DRAWN_AT_ONCE, crossovers, 1), np.arange(length)
        while True:
            parents = np.tile(ranks, (_DRAWN_AT_ONCE, 1, length))
            partners = (ranks[crossed] + rng.integers(1, size, shape)) % size
            parents[:, crossed] = np.where(gene < rng.integers(1, length, shape), ranks[crossed], partners)
            noise = np.zeros(parents.shape)
            noise[:, -mutants:] = rng.normal(0, self.step, (_DRAWN_AT_ONCE, mutants, length))
            yield from zip(parents * length + gene, noise, strict=True)
