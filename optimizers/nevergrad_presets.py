"""nevergrad's optimizers that have names of their own. They are known to work here. Only CMA-ES is restarted."""

import importlib
from dataclasses import dataclass, make_dataclass
from typing import Any, ClassVar

from fewpix.plugin import check_choice, check_number

from .nevergrad_adapter import Nevergrad


@dataclass
class _Preset(Nevergrad):
    samples: int = 10
    batch: int = 1
    spread: float = 0.5

    algorithm: ClassVar[str]
    patience = 0
    needs_rehearsal = False

    def __post_init__(self) -> None:
        parameters: dict[str, Any] = {"samples": self.samples, "batch": self.batch, "spread": self.spread}
        if hasattr(self, "population"):
            check_number("population", self.population, 4, 10_000, whole=True)
            parameters["popsize"] = self.population
        super().__init__(self.algorithm, patience=self.patience, **parameters)
        self.tell_samples = True
        self.recentre = self.algorithm == "CMA"  # the others start from the samples that they are told
        if self.recentre:
            importlib.import_module("cma")  # nevergrad would do so at its first ask, which is timed


def _preset(name: str, algorithm: str, *, revision: int = 1, **defaults: float) -> type[_Preset]:
    """Make a preset's dataclass. Its name and the order of its fields are part of the seed of its instances."""
    fields = [(key, type(value), value) for key, value in defaults.items()]
    doc = f"nevergrad's {algorithm}."
    namespace = {"algorithm": algorithm, "revision": revision, "__doc__": doc, "__module__": __name__}
    return make_dataclass(name, fields, bases=(_Preset,), namespace=namespace)


# Revision 1 of these five spent a query on nevergrad's initial point.
Discrete = _preset("Discrete", "DiscreteOnePlusOne", revision=2)
"""nevergrad's DiscreteOnePlusOne: a (1+1) method that resamples each variable with probability 1/d."""
Portfolio = _preset("Portfolio", "PortfolioDiscreteOnePlusOne", revision=2)
"""nevergrad's PortfolioDiscreteOnePlusOne: a (1+1) method with a random mutation rate."""
Lengler = _preset("Lengler", "DiscreteLenglerOnePlusOne", revision=2)
"""nevergrad's DiscreteLenglerOnePlusOne: a (1+1) method whose mutation rate falls with time."""
FastGA = _preset("FastGA", "DoubleFastGADiscreteOnePlusOne", revision=2)
"""nevergrad's DoubleFastGADiscreteOnePlusOne: a (1+1) method with a heavy-tailed mutation rate."""
NGOpt = _preset("NGOpt", "NGOpt", revision=2, batch=10)
"""nevergrad's NGOpt, which chooses a method from the problem's size, type and budget."""
CMA = _preset("CMA", "CMA", revision=2, batch=10, spread=0.15, patience=10)
"""nevergrad's CMA-ES, restarted when it stalls."""
# nevergrad's populations default to 30 or 40, which leaves few generations in a budget of 400.
DE = _preset("DE", "DifferentialEvolution", batch=10, population=20)
"""nevergrad's differential evolution."""
TwoPointsDE = _preset("TwoPointsDE", "TwoPointsDE", batch=10, population=20)
"""nevergrad's differential evolution with two-point crossover."""
PSO = _preset("PSO", "ConfPSO", batch=10, population=20)
"""nevergrad's particle swarm, ConfPSO."""


def nevergrad(algorithm: object = None, **parameters: object) -> Nevergrad:
    """Any `algorithm` of nevergrad, with its own parameters. Without one, DiscreteLenglerOnePlusOne."""
    if algorithm is not None:
        return Nevergrad(algorithm, **parameters)  # type: ignore[arg-type]
    for name in parameters:
        check_choice("nevergrad hyper-parameter", name, ("algorithm", "samples", "batch", "spread"))
    return Lengler(**parameters)  # type: ignore[arg-type]
