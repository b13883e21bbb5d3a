"""nevergrad's optimizers that have names of their own. They are known to work here, and are never restarted."""

import importlib
from dataclasses import dataclass
from typing import ClassVar

from fewpix.plugin import check_choice, check_number

from .nevergrad_adapter import Nevergrad


@dataclass
class _Preset(Nevergrad):
    samples: int = 10
    batch: int = 1
    spread: float = 0.5

    algorithm: ClassVar[str]
    needs_rehearsal = False

    def __post_init__(self) -> None:
        settings = {"samples": self.samples, "batch": self.batch, "spread": self.spread, "patience": 0}
        super().__init__(self.algorithm, **settings, **self.parameters())  # type: ignore[arg-type]
        self.recentre, self.tell_samples = self.algorithm == "CMA", True

    def parameters(self) -> dict[str, object]:
        """The algorithm's own."""
        return {}


class _OnePlusOne(_Preset):
    revision = 2  # 1 spent a query on nevergrad's initial point


class Discrete(_OnePlusOne):
    """nevergrad's DiscreteOnePlusOne."""

    algorithm = "DiscreteOnePlusOne"


class Portfolio(_OnePlusOne):
    """nevergrad's PortfolioDiscreteOnePlusOne."""

    algorithm = "PortfolioDiscreteOnePlusOne"


class Lengler(_OnePlusOne):
    """nevergrad's DiscreteLenglerOnePlusOne."""

    algorithm = "DiscreteLenglerOnePlusOne"


class FastGA(_OnePlusOne):
    """nevergrad's DoubleFastGADiscreteOnePlusOne."""

    algorithm = "DoubleFastGADiscreteOnePlusOne"


@dataclass
class NGOpt(_OnePlusOne):
    """nevergrad's NGOpt, which picks an optimizer from the problem's size and budget."""

    batch: int = 10
    algorithm = "NGOpt"


@dataclass
class CMA(_Preset):
    """nevergrad's CMA-ES, centred on the best of the first candidates."""

    batch: int = 10
    spread: float = 0.25
    algorithm = "CMA"

    def __post_init__(self) -> None:
        super().__post_init__()
        importlib.import_module("cma")  # nevergrad would do so at its first ask, on the clock


@dataclass
class _Population(_Preset):
    """nevergrad's populations default to 30 or 40, which a budget of 400 leaves few generations."""

    batch: int = 10
    population: int = 20

    def parameters(self) -> dict[str, object]:
        check_number("population", self.population, 4, 10_000, whole=True)
        return {"popsize": self.population}


class DE(_Population):
    """nevergrad's differential evolution."""

    algorithm = "DifferentialEvolution"


class TwoPointsDE(_Population):
    """nevergrad's differential evolution with two-point crossover."""

    algorithm = "TwoPointsDE"


class PSO(_Population):
    """nevergrad's particle swarm."""

    algorithm = "ConfPSO"


def nevergrad(algorithm: object = None, **parameters: object) -> Nevergrad:
    """Any `algorithm` of nevergrad, with its own parameters. Without one, DiscreteLenglerOnePlusOne."""
    if algorithm is not None:
        return Nevergrad(algorithm, **parameters)  # type: ignore[arg-type]
    for name in parameters:
        check_choice("nevergrad hyper-parameter", name, ("algorithm", "samples", "batch", "spread"))
    return Lengler(**parameters)  # type: ignore[arg-type]
