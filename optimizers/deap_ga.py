"""DEAP's (mu + lambda) evolution strategy, composed from its own operators or from a user's toolbox.

The preset is `varOr` with two-point crossover, followed by `selBest`. A toolbox sees all of several objectives. One
with `generate` and `update` takes no notice of starts.
"""

import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from deap import algorithms, base, tools

from fewpix import Evaluations, FewpixError, Problem
from fewpix.plugin import (
    Floats,
    Ints,
    PrivateRandom,
    Steps,
    Stepwise,
    check_choice,
    check_number,
    gene_bounds,
    import_object,
    reseeded_copy,
)

_MU_PLUS_LAMBDA = ("individual", "population", "mate", "mutate", "select")
_GENERATE_UPDATE = ("generate", "update")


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
            `individual`, `population`, `mate`, `mutate` and `select` it has are used. With `generate` and `update`,
            those two run instead. Every search gets a fresh copy. An individual is 3n numbers.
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
        self._selection_checked = False
        if self.toolbox is not None:
            self.revision = 3  # 2 ignored parts of a toolbox

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.integers(2**63)))  # not Adapter's seed: stored rows use this one

    def ask(self) -> Ints:
        with self._random:
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        custom = {} if self.toolbox is None else self._custom(problem, problem.rng)
        toolbox = self._toolbox(problem, custom)
        if "generate" in custom:
            while True:
                generation = toolbox.generate()
                told = yield _candidates(problem, generation)
                toolbox.update(_scored(generation, told.all_values))
        if "select" in custom and not self._selection_checked:
            with PrivateRandom(0):  # and another copy, so that the check leaves no trace in the search
                _check_selection(self._toolbox(problem, self._custom(problem, np.random.default_rng(0))))
            self._selection_checked = True

        size = max(self.offspring, len(starts))
        survivors = toolbox.population(n=size) if _takes_size(toolbox.population) else toolbox.population()
        survivors += [toolbox.clone(survivors[0]) for _ in range(len(starts) - len(survivors))]
        told = starts
        if others := survivors[len(starts) :]:
            has_genes = "individual" in custom or "population" in custom
            first = _candidates(problem, others) if has_genes else problem.space.sample(problem.rng, len(others))
            told = Evaluations.join([starts, (yield first)])
        survivors = _evaluated(survivors, told)
        while True:
            survivors = toolbox.select(survivors, min(self.population, len(survivors)))
            # Every child is a crossover or a mutant, so DEAP's own loop would evaluate them all, changed or not.
            children = algorithms.varOr(survivors, toolbox, self.offspring, self.crossover, 1 - self.crossover)
            survivors += _evaluated(children, (yield _candidates(problem, children)))

    def _toolbox(self, problem: Problem, custom: dict[str, Any]) -> base.Toolbox:
        low, high = (ends.tolist() for ends in gene_bounds(problem.space))
        chance = min(1, self.genes / len(high))
        toolbox = base.Toolbox()
        toolbox.register("individual", _Individual, high, problem.objectives if custom else 1)
        toolbox.register("population", tools.initRepeat, list, custom.get("individual", toolbox.individual))
        toolbox.register("clone", lambda individual: _Individual(individual, 1))
        toolbox.register("select", tools.selBest)
        toolbox.register("mate", tools.cxTwoPoint)
        if self.mutation == "uniform":
            toolbox.register("mutate", tools.mutUniformInt, low=low, up=high, indpb=chance)
        else:
            up = [max(top, bottom + 1) for bottom, top in zip(low, high, strict=True)]
            toolbox.register("mutate", tools.mutPolynomialBounded, eta=self.eta, low=low, up=up, indpb=chance)
        vars(toolbox).update(custom)
        return toolbox

    def _custom(self, problem: Problem, rng: np.random.Generator) -> dict[str, Any]:
        """Return a fresh copy of the user's operators, by name. Refuse whatever would have no effect."""
        toolbox = self.toolbox(problem.space) if callable(self.toolbox) else self.toolbox
        if not isinstance(toolbox, base.Toolbox):
            raise FewpixError(f"toolbox must be a DEAP Toolbox or a function that returns one, not {toolbox!r}.")
        operators = vars(toolbox)
        _check_operators(operators)
        replaced = ["mutation", "eta", "genes"] if operators.keys() & {"mutate", "generate"} else []
        if "generate" in operators:
            replaced += ["population", "offspring", "crossover"]
        for name in replaced:
            if getattr(self, name) != getattr(Deap, name):
                raise FewpixError(f"deap's {name} has no effect beside this toolbox's operators. Leave it out.")
        return reseeded_copy(operators, rng)


def with_toolbox(algorithm: base.Toolbox, **parameters: object) -> Deap:
    """Make the optimizer for a DEAP toolbox that the user passes in place of an optimizer."""
    if algorithm.__module__.startswith("deap.") and not isinstance(algorithm, base.Toolbox):
        raise FewpixError(
            "Of DEAP's objects, only a Toolbox() is an optimizer, since fewpix runs the loop. Register operators in "
            "one, or a strategy's generate and update."
        )
    return Deap(toolbox=algorithm, **parameters)  # type: ignore[arg-type]


def _takes_size(population: Any) -> bool:
    size = inspect.signature(population).parameters.get("n")
    return size is not None and size.default is size.empty


def _check_operators(operators: dict[str, Any]) -> None:
    """Refuse a toolbox with an operator that neither the loop nor another operator calls."""
    if "evaluate" in operators or getattr(operators.get("map"), "func", map) is not map:
        raise FewpixError(
            "fewpix evaluates candidates itself, so a toolbox's own evaluate or map would be ignored. Unregister it, "
            "and pass what evaluate computes as the objective."
        )
    if ("generate" in operators) != ("update" in operators):
        raise FewpixError("A toolbox needs both generate and update, or neither. Register the missing one.")
    loop = _GENERATE_UPDATE if "generate" in operators else _MU_PLUS_LAMBDA
    used = {"clone", "map", *loop} & operators.keys()
    while unused := operators.keys() - used:
        parts = [part for name in used for part in _parts(operators[name])]
        names = {part for part in parts if isinstance(part, str)}
        called = {name for name in unused if name in names or any(part is operators[name] for part in parts)}
        if not called:
            raise FewpixError(
                f"Nothing calls the toolbox's {min(unused)}: the loop uses {', '.join(loop)}. Register it under one of "
                "those names, pass it to one of them as an argument, or unregister it."
            )
        used |= called


def _parts(operator: object) -> Iterator[object]:
    """Yield an operator, its arguments, what it decorates, and the names in its code."""
    yield operator
    if isinstance(operator, functools.partial):
        yield from _parts([operator.func, *operator.args, *operator.keywords.values()])
    elif isinstance(operator, list | tuple):
        for item in operator:
            yield from _parts(item)
    elif inspect.iscode(operator):
        yield from operator.co_names
        yield from _parts([constant for constant in operator.co_consts if inspect.iscode(constant)])
    elif inspect.isfunction(operator):
        yield from _parts(operator.__code__)
        enclosed = inspect.getclosurevars(operator).nonlocals.values()
        yield from _parts([function.__code__ for function in enclosed if inspect.isfunction(function)])


def _check_selection(toolbox: base.Toolbox) -> None:
    """Refuse a selection that loses individuals or prefers worse ones, for values of either sign."""
    example = (toolbox.population(n=1) if _takes_size(toolbox.population) else toolbox.population())[0]
    for best in (-1, 12):
        values = np.tile(best - np.arange(12.0)[:, None], len(example.fitness.weights))
        ranked = _scored([toolbox.clone(example) for _ in values], values)
        ranks = {individual.fitness.values: rank for rank, individual in enumerate(ranked)}
        chosen = [ranks[individual.fitness.values] for _ in range(50) for individual in toolbox.select(ranked[:], 4)]
        if len(chosen) < 200 or np.mean(chosen) > 6.5:  # by chance, the mean rank is 5.5 with a deviation of 0.25
            raise FewpixError(
                "The toolbox's select loses individuals or prefers worse ones. Roulette selection does so unless "
                "fitness is positive and maximised, and objectives take either sign. Use selTournament or selBest."
            )


def _candidates(problem: Problem, individuals: list[_Individual]) -> Ints:
    genes = 3 * problem.space.pixels
    if any(len(individual) != genes for individual in individuals):
        raise FewpixError(f"An individual needs {genes} genes here: each pixel's row, column and value.")
    return problem.space.round(np.nan_to_num(np.array(individuals, float)))


def _scored(individuals: list[_Individual], values: Floats) -> list[_Individual]:
    """Give the individuals these objective values `[B, m]` as their fitness, with the signs of their weights."""
    for individual, row in zip(individuals, values.tolist(), strict=True):
        weights = individual.fitness.weights
        if len(weights) > len(row):
            raise FewpixError(f"An individual may have at most {len(row)} weights here, one for each objective.")
        individual.fitness.values = [
            value if weight > 0 else -value for value, weight in zip(row, weights, strict=False)
        ]
    return individuals


def _evaluated(individuals: list[_Individual], told: Evaluations) -> list[_Individual]:
    """Give the individuals the genes that were evaluated, and their fitness."""
    for individual, genes in zip(individuals, told.candidates.reshape(len(told), -1).tolist(), strict=True):
        if len(individual) != len(genes):
            raise FewpixError(f"An individual needs {len(genes)} genes here: each pixel's row, column and value.")
        for place, gene in enumerate(genes):
            individual[place] = gene
    return _scored(individuals, told.all_values)
