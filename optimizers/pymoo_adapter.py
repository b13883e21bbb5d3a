"""Any of pymoo's algorithms. Some of them evaluate points between an ask and a tell, so each runs its own loop.

Genetic algorithms get a rounding repair and, unless `ref_dirs` is given, about twenty even reference directions. The
default population of 100 leaves only four generations in 400 queries.
"""

import copy
import importlib
import inspect
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import pymoo.algorithms
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.algorithms.soo.nonconvex.de import DE, Variant
from pymoo.config import Config
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.repair import Repair
from pymoo.functions import FunctionLoader
from pymoo.util.ref_dirs import get_reference_directions

from fewpix import Evaluations, FewpixError, PixelSpace
from fewpix.plugin import Floats, Loss, OwnLoop, gene_bounds, unknown

Config.warnings["not_compiled"] = False  # it would be printed to stdout, among the results
FunctionLoader.get_instance()  # loads compiled code, which the first search would otherwise be charged for

_PARTITIONS = {1: 1, 2: 19, 3: 5, 4: 3}  # about twenty reference directions, by the number of objectives


class OntoSpace(Repair):
    """A repair operator that rounds vectors, so that duplicate elimination compares the candidates to be evaluated."""

    def __init__(self, space: PixelSpace) -> None:
        super().__init__()
        self.space = space

    def _do(self, problem: PymooProblem, vectors: Floats, **_: object) -> Floats:
        return self.space.round(vectors).reshape(vectors.shape).astype(float)


class _Box(PymooProblem):
    """The space as pymoo's problem, with the first few of the objectives."""

    def __init__(self, f: Loss, objectives: int) -> None:
        low, high = gene_bounds(f.problem.space)
        super().__init__(n_var=len(high), n_obj=objectives, xl=low, xu=np.maximum(high, low + 1))
        self._f = f

    def __deepcopy__(self, _: object) -> "_Box":
        return self  # an algorithm that copies itself still searches this frame

    def _evaluate(self, vectors: Floats, out: dict[str, Floats], *_: object, **__: object) -> None:
        told = self._f.query(self._f.problem.space.round(np.nan_to_num(vectors.astype(float))))
        out["F"] = -told.all_values[:, : self.n_obj]


class PymooLoop(OwnLoop):
    """Runs a pymoo algorithm until it terminates. Starts in its first population are not evaluated again."""

    @abstractmethod
    def build(self, f: Loss) -> tuple[Algorithm, int]:
        """Return a new pymoo algorithm, and the number of objectives that it optimises."""

    def begin(self, population: Population, first: Evaluations) -> Evaluations:
        """Put the best starts into the first population, unless that is one chosen point. Return those put in."""
        placed = first.best(len(population) if len(population) > 1 else 0)
        for individual, candidate in zip(population, placed.candidates, strict=False):
            individual.X = candidate.ravel().astype(float)
        return placed

    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> None:
        algorithm, objectives = self.build(f)
        box = _Box(f, objectives)
        ending = algorithm.termination or ("n_eval", f.problem.budget)
        algorithm.setup(box, seed=int(f.problem.rng.integers(2**31)), termination=ending)
        if (population := algorithm.infill()) is not None:
            placed = self.begin(population, f.first)
            known = {
                tuple(c.ravel()): -v[:objectives] for c, v in zip(placed.candidates, placed.all_values, strict=True)
            }
            for individual in population:
                if tuple(individual.X) in known:
                    individual.F = known[tuple(individual.X)]
                    individual.evaluated.update("FGH")
            algorithm.evaluator.eval(box, population, algorithm=algorithm)
        algorithm.advance(infills=population)
        while algorithm.has_next():
            algorithm.next()


class Pymoo(PymooLoop):
    """Any algorithm of pymoo. Its single-objective ones see the first objective, and the others see all.

    Args:
        algorithm: the name of a class such as NSGA2, the class, or a configured algorithm.
        patience: it is restarted after this many of its queries in a row were repeats; 0 for never.
        parameters: the algorithm's own. `population` stands for `pop_size`.
    """

    samples = 0

    def __init__(self, algorithm: object, *, patience: int = 30, **parameters: object) -> None:
        if "population" in parameters:
            parameters["pop_size"] = parameters.pop("population")
        self.patience, self.parameters = patience, parameters
        self.check_sizes(parameters)
        self.algorithm = _find(algorithm) if isinstance(algorithm, str) else algorithm
        self.kind = self.algorithm if inspect.isclass(self.algorithm) else type(self.algorithm)
        if not issubclass(self.kind, Algorithm):
            label = getattr(algorithm, "__name__", self.kind.__name__)
            raise FewpixError(
                f"{label} is no algorithm of pymoo. Pass one such as GA(pop_size=10), with any operators in it."
            )
        if parameters and self.algorithm is not self.kind:
            raise FewpixError(
                "A pymoo algorithm that is configured already takes no further hyper-parameters. Pass its class."
            )
        if self.algorithm is self.kind:
            self._check_parameters()
        elif cast("Algorithm", algorithm).problem is not None:
            raise FewpixError(f"This {self.kind.__name__} has been set up for another problem already. Pass a new one.")
        automated = parameters.get("automated_dm", getattr(algorithm, "automated_dm", None))
        if self.kind.__name__ == "PINSGA2" and not automated:
            raise FewpixError("pymoo's PINSGA2 asks a person to rank its solutions. Give it an automated_dm.")

    def _check_parameters(self) -> None:
        """Refuse unknown and missing hyper-parameters. pymoo would silently ignore a misspelt one."""
        if "seed" in self.parameters:
            raise FewpixError("pymoo's seed cannot be chosen here: every search gets its own. Set the run's seed.")
        makers = [*self.kind.__mro__[:-1], *([Variant] if issubclass(self.kind, DE) else [])]
        listed = [parameter for maker in makers for parameter in inspect.signature(maker).parameters.values()]
        accepted = {parameter.name for parameter in listed if parameter.kind != parameter.VAR_KEYWORD}
        if unexpected := self.parameters.keys() - accepted:
            raise unknown(f"{self.kind.__name__} hyper-parameter", min(unexpected), sorted(accepted | {"patience"}))
        for name, parameter in inspect.signature(self.kind).parameters.items():
            required = parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
            if required and name not in (*self.parameters, "ref_dirs"):
                raise FewpixError(f"pymoo's {self.kind.__name__} needs the hyper-parameter {name}. Add {name}=VALUE.")

    def build(self, f: Loss) -> tuple[Algorithm, int]:
        homes = {base.__module__.removeprefix("pymoo.algorithms.").partition(".")[0] for base in self.kind.__mro__}
        objectives = 1 if "soo" in homes and "moo" not in homes else f.problem.objectives
        if self.algorithm is not self.kind:
            return copy.deepcopy(self.algorithm), objectives
        parameters = copy.deepcopy(self.parameters)
        for name in parameters.keys() & {"ref_dirs", "ref_points", "weights", "x0"}:
            parameters[name] = np.array(parameters[name], float)
        if "ref_dirs" in inspect.signature(self.kind).parameters and "ref_dirs" not in parameters:
            partitions = _PARTITIONS.get(objectives, 2)
            parameters["ref_dirs"] = get_reference_directions("das-dennis", objectives, n_partitions=partitions)
        if issubclass(self.kind, GeneticAlgorithm):
            parameters.setdefault("repair", OntoSpace(f.problem.space))
        # pymoo's default operators are shared by all instances, and some of them remember.
        return copy.deepcopy(self.kind(**parameters)), objectives


def algorithms(containing: str = "") -> Iterator[type[Algorithm]]:
    """Yield the algorithms of pymoo's importable modules whose source contains this text. pymoo has no registry."""
    root = Path(pymoo.algorithms.__file__).parent
    for path in sorted([*root.glob("soo/**/*.py"), *root.glob("moo/*.py")]):
        if containing.lower() in path.read_text(encoding="utf-8").lower():
            name = ".".join(["pymoo.algorithms", *path.relative_to(root).with_suffix("").parts])
            try:
                classes = inspect.getmembers(importlib.import_module(name), inspect.isclass)
            except Exception:  # it needs a package that is not installed
                continue
            yield from (kind for _, kind in classes if issubclass(kind, Algorithm) and kind.__module__ == name)


def _find(name: str) -> type[Algorithm]:
    for kind in algorithms(containing=f"class {name}("):
        if kind.__name__.lower() == name.lower():
            return kind
    raise unknown("pymoo algorithm", name, [kind.__name__ for kind in algorithms()])
