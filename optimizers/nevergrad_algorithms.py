"""A tested allow-list of nevergrad's optimizers. Others in its registry crash on integers or leave threads behind."""

import importlib
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.stats  # noqa: F401  (now, so that its distributions keep the global generator)

from fewpix import Evaluations, Problem
from fewpix.plugin import Ints, PrivateRandom, Steps, Stepwise, check_number

with PrivateRandom(0), warnings.catch_warnings(action="ignore"):  # it draws some of its settings as it is imported
    import nevergrad as ng


@dataclass
class _Nevergrad(Stepwise):
    """
    Attributes:
        samples: uniform candidates tried first, since nevergrad would begin with every pixel at the centre.
            Starts count among them.
        batch: candidates asked at a time, nevergrad's `num_workers`.
        spread: the scale of mutations, as a share of each range. nevergrad's own 1/6 hardly reaches the edges.
    """

    samples: int = 10
    batch: int = 1
    spread: float = 0.5

    name: ClassVar[str]
    recentre: ClassVar[bool] = False  # for methods that sample around the initial point and ignore told ones

    def __post_init__(self) -> None:
        check_number("samples", self.samples, 1, 100_000, whole=True)
        check_number("batch", self.batch, 1, 10_000, whole=True)
        check_number("spread", self.spread, 0.001, 1)

    def family(self) -> Any:
        """The optimizer's class."""
        return ng.optimizers.registry[self.name]

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.spawn(1)[0].integers(2**63)))

    def ask(self) -> Ints:
        with self._random, warnings.catch_warnings(action="ignore"):
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space, told = problem.space, [starts]
        if len(starts) < self.samples:
            told.append((yield space.sample(problem.rng, self.samples - len(starts))))
        points = np.concatenate([batch.candidates for batch in told]).reshape(-1, 3 * space.pixels).astype(float)
        values = np.concatenate([batch.values for batch in told])

        high = np.tile(space.high, space.pixels) + 0.499  # so that rounding gives the ends their full share
        centre = points[values.argmax()] if self.recentre else (high - 0.499) / 2
        array = ng.p.Array(init=centre, lower=np.full_like(high, -0.499), upper=high)
        array.set_mutation(sigma=high * self.spread).set_integer_casting()
        array.random_state = np.random.RandomState(problem.rng.integers(2**32))
        optimizer = self.family()(array, budget=problem.budget, num_workers=self.batch)
        asked = [array.spawn_child(new_value=point) for point in points]
        while True:
            for candidate, value in zip(asked, values.tolist(), strict=True):
                optimizer.tell(candidate, -value)
            asked = []
            while len(asked) < self.batch:
                candidate = optimizer.ask()
                initial = (
                    candidate.parents_uids == [array.uid] and not candidate.get_standardized_data(reference=array).any()
                )
                if not initial:
                    asked.append(candidate)
            values = (yield space.round([candidate.value for candidate in asked])).values


class _OnePlusOne(_Nevergrad):
    revision = 2  # 1 spent a query on nevergrad's initial point


class Discrete(_OnePlusOne):
    """nevergrad's DiscreteOnePlusOne."""

    name = "DiscreteOnePlusOne"


class Portfolio(_OnePlusOne):
    """nevergrad's PortfolioDiscreteOnePlusOne."""

    name = "PortfolioDiscreteOnePlusOne"


class Lengler(_OnePlusOne):
    """nevergrad's DiscreteLenglerOnePlusOne."""

    name = "DiscreteLenglerOnePlusOne"


class FastGA(_OnePlusOne):
    """nevergrad's DoubleFastGADiscreteOnePlusOne."""

    name = "DoubleFastGADiscreteOnePlusOne"


class Nevergrad(Lengler):
    """nevergrad's best discrete optimizer on these problems, DiscreteLenglerOnePlusOne."""


@dataclass
class NGOpt(_Nevergrad):
    """nevergrad's NGOpt, which picks an optimizer from the problem's size and budget."""

    batch: int = 10
    name = "NGOpt"
    revision = 2


@dataclass
class CMA(_Nevergrad):
    """nevergrad's CMA-ES, centred on the best of the first candidates."""

    batch: int = 10
    spread: float = 0.25
    name = "CMA"
    recentre = True

    def __post_init__(self) -> None:
        super().__post_init__()
        importlib.import_module("cma")  # nevergrad would do so at its first ask, on the clock


@dataclass
class _Population(_Nevergrad):
    """nevergrad's populations default to 30 or 40, which a budget of 400 leaves few generations."""

    batch: int = 10
    population: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("population", self.population, 4, 10_000, whole=True)


class DE(_Population):
    """nevergrad's differential evolution."""

    def family(self) -> Any:
        return ng.families.DifferentialEvolution(popsize=self.population)


class TwoPointsDE(_Population):
    """nevergrad's differential evolution with two-point crossover."""

    def family(self) -> Any:
        return ng.families.DifferentialEvolution(popsize=self.population, crossover="twopoints")


class PSO(_Population):
    """nevergrad's particle swarm."""

    def family(self) -> Any:
        return ng.families.ConfPSO(popsize=self.population)
