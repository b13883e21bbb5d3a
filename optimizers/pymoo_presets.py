"""pymoo's algorithms that have names of their own. They are known to work here, and are never restarted."""

from abc import abstractmethod
from dataclasses import dataclass

from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.core.repair import Repair
from pymoo.core.termination import NoTermination
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Loss, Steps, check_choice, check_number

from .pymoo_adapter import OntoSpace, Pymoo, PymooLoop


@dataclass
class _Preset(PymooLoop):
    """A pymoo preset, whose first population consists of the starts and uniform samples."""

    population: int = 10

    patience = 0
    needs_rehearsal = False

    def __post_init__(self) -> None:
        check_number("population", self.population, 4, 10_000, whole=True)
        self.samples = self.population

    @abstractmethod
    def configured(self, first: Floats, repair: Repair) -> Algorithm:
        """Make the pymoo algorithm, with the vectors `first` as its first population."""

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        return super().run(problem, starts.best(self.population))

    def build(self, f: Loss) -> tuple[Algorithm, int]:
        first = f.first.candidates.reshape(self.population, -1).astype(float)
        algorithm = self.configured(first, OntoSpace(f.problem.space))
        algorithm.termination = NoTermination()
        return algorithm, 1

    def begin(self, population: Population, first: Evaluations) -> Evaluations:
        return first

    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> None:
        super().minimize(f, bounds, x0)
        while True:  # duplicate elimination has run out of new points
            f.query(f.problem.space.sample(f.problem.rng, self.population))


@dataclass
class PymooGA(_Preset):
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

    def configured(self, first: Floats, repair: Repair) -> Algorithm:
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
class PymooDE(_Preset):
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

    def configured(self, first: Floats, repair: Repair) -> Algorithm:
        variant = f"DE/{self.base}/1/bin"
        return DE(self.population, sampling=first, variant=variant, CR=self.crossover, F=self.weight, repair=repair)


@dataclass
class PymooPSO(_Preset):
    """pymoo's adaptive particle swarm. Particles move freely and are rounded only to be evaluated."""

    def configured(self, first: Floats, repair: Repair) -> Algorithm:
        return PSO(pop_size=self.population, sampling=first)


def pymoo(algorithm: object = None, **parameters: object) -> PymooLoop:
    """Any `algorithm` of pymoo, with its own parameters. Without one, its GA set up for integers."""
    if algorithm is not None:
        return Pymoo(algorithm, **parameters)  # type: ignore[arg-type]
    for name in parameters:
        check_choice("pymoo hyper-parameter", name, ("algorithm", "population", "eta", "genes"))
    return PymooGA(**parameters)  # type: ignore[arg-type]
