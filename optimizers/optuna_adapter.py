"""Any of Optuna's samplers, in a study of its own for each search.

TPE and GP fit their model to the starts, and NSGA-II and NSGA-III take them into the first generation. CMA-ES begins at
the best one, unless it is given `x0` or `source_trials`. The random, QMC, grid and brute-force samplers do not learn,
and QMC follows the run's seed only with `scramble=True`. A row or column that a region fixes is no parameter.
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fewpix import FewpixError, PixelSpace
from fewpix.plugin import Floats, Ints, Loss, OwnLoop, check_choice, gene_bounds, import_object, reseeded_copy, unknown

try:
    import cmaes  # noqa: F401  # Optuna would import it at its first query, which is timed
    import optuna
except ModuleNotFoundError as error:
    raise FewpixError("Optuna's samplers need an extra: pip install -e '.[optuna]' in fewpix's folder.") from error
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import (
    BaseGASampler,
    BaseSampler,
    CmaEsSampler,
    GridSampler,
    PartialFixedSampler,
    QMCSampler,
    TPESampler,
)
from optuna.samplers._lazy_random_state import LazyRandomState
from optuna.search_space import IntersectionSearchSpace
from optuna.trial import FrozenTrial

# The presets import Optuna through this module, which explains a missing extra.
__all__ = ["BaseSampler", "CmaEsSampler", "Optuna", "finished_trials", "with_sampler"]


class Optuna(OwnLoop):
    """Any sampler of Optuna, on the integers row0, column0, value0, row1 and so on. Starts are finished trials.

    Args:
        sampler: the name of a class in `optuna.samplers`, `module:name`, a class, or a sampler that has not been used.
            Every search gets a fresh one, seeded by the run. CMA-ES sees the first objective, and the others see all.
        samples: uniform candidates tried first. Starts count among them.
        patience: it is restarted after this many of its queries in a row were repeats; 0 for never.
        parameters: the sampler's own.
    """

    def __init__(
        self, sampler: object = "TPESampler", *, samples: int = 0, patience: int = 30, **parameters: object
    ) -> None:
        self.samples, self.patience, self.parameters = samples, patience, parameters
        self.check_sizes(parameters)
        self.sampler: Any = _find(sampler) if isinstance(sampler, str) else sampler
        if inspect.isclass(self.sampler) and issubclass(self.sampler, BaseSampler):
            _check_parameters(self.sampler, parameters)
        elif not isinstance(self.sampler, BaseSampler):
            raise FewpixError(f"{sampler!r} is no sampler of Optuna. Pass one such as TPESampler, without a study.")
        elif parameters:
            raise FewpixError(
                "An Optuna sampler that is configured already takes no further hyper-parameters. Pass its class."
            )
        self.needs_rehearsal = self.sampler is not TPESampler or bool(parameters)
        kind = self.sampler if inspect.isclass(self.sampler) else type(self.sampler)
        if issubclass(kind, BaseGASampler | GridSampler | PartialFixedSampler):
            self.revision = 2  # in 1 these took no notice of the starts, or of the run's seed

    def ask(self) -> Ints:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)  # it logs every study and trial
        try:
            return super().ask()
        finally:
            optuna.logging.set_verbosity(verbosity)

    def new_sampler(self, f: Loss) -> BaseSampler:
        """Return a sampler that shares no state with any other, and whose random numbers follow from the search's."""
        rng = f.problem.rng

        def renewed(part: object) -> object:
            if isinstance(part, IntersectionSearchSpace) and part._study_id is not None:
                raise FewpixError("This sampler has been used in a study, which it remembers. Pass a new one.")
            return LazyRandomState(int(rng.integers(2**32))) if isinstance(part, LazyRandomState) else None

        sampler = self.sampler
        if inspect.isclass(sampler):
            seed = {"seed": int(rng.integers(2**32))} if "seed" in inspect.signature(sampler).parameters else {}
            sampler = sampler(**self.parameters, **seed)
        sampler = reseeded_copy(sampler, rng, renewed)
        inner = _innermost(sampler)
        if isinstance(inner, QMCSampler):
            inner._seed = int(rng.integers(2**32))
        elif isinstance(inner, GridSampler):  # it has drawn the order of its grid already
            inner._all_grids = [inner._all_grids[i] for i in rng.permutation(len(inner._all_grids))]
        return sampler

    def minimize(self, f: Loss, bounds: Floats, x0: Floats) -> None:
        space, sampler = f.problem.space, self.new_sampler(f)
        genes, objectives = distributions(space), f.problem.objectives
        inner = _innermost(sampler)
        if isinstance(inner, CmaEsSampler):
            objectives = 1
            # It takes no notice of finished trials, and would begin with every pixel at the centre.
            if len(f.first) and inner._x0 is None and inner._source_trials is None:
                inner._x0 = dict(zip(genes, x0.tolist(), strict=True))
        trials = finished_trials(space, zip(f.first.candidates, f.first.all_values[:, :objectives], strict=True))
        if isinstance(inner, BaseGASampler):  # it breeds only from trials that belong to a generation
            for trial in trials:
                trial.system_attrs[inner._get_generation_key()] = 0
        study = optuna.create_study(study_name="fewpix", sampler=sampler, directions=["maximize"] * objectives)
        study.add_trials(trials)

        def values(trial: optuna.Trial) -> Sequence[float]:
            vector = [
                gene.low if gene.single() else trial.suggest_int(name, gene.low, gene.high)
                for name, gene in genes.items()
            ]
            return f.query(space.round(vector)).all_values[0, :objectives].tolist()

        study.optimize(values)


def with_sampler(algorithm: object, **parameters: Any) -> Optuna:
    """Make the optimizer for an Optuna sampler, or its class, that the user passes in place of an optimizer."""
    return Optuna(algorithm, **parameters)


def distributions(space: PixelSpace) -> dict[str, IntDistribution]:
    """Return the space as Optuna's parameters, in the order of a flattened candidate."""
    names = [f"{gene}{pixel}" for pixel in range(space.pixels) for gene in ("row", "column", "value")]
    bounds = np.column_stack(gene_bounds(space)).tolist()
    return {name: IntDistribution(low, high) for name, (low, high) in zip(names, bounds, strict=True)}


def finished_trials(space: PixelSpace, scored: Iterable[tuple[Ints, Floats]]) -> list[FrozenTrial]:
    """Return a complete trial for each pair of a candidate `[n, 3]` and its values `[m]`."""
    genes = distributions(space)
    # Samplers leave out a gene that has one value, and CMA-ES then refuses source trials that hold it.
    free: dict[str, BaseDistribution] = {name: gene for name, gene in genes.items() if not gene.single()}
    return [
        optuna.create_trial(
            params={name: gene for name, gene in zip(genes, candidate.ravel().tolist(), strict=True) if name in free},
            distributions=free,
            values=values.tolist(),
        )
        for candidate, values in scored
    ]


def _innermost(sampler: BaseSampler) -> BaseSampler:
    """The sampler that does the search, which may be wrapped in one that fixes some parameters."""
    return _innermost(sampler._base_sampler) if isinstance(sampler, PartialFixedSampler) else sampler


def _find(name: str) -> object:
    if ":" in name:
        return import_object(name)
    known = [known for known in optuna.samplers.__all__ if known.endswith("Sampler") and not known.startswith("Base")]
    for candidate in known:
        if candidate.lower() == name.lower():
            return getattr(optuna.samplers, candidate)
    raise unknown("Optuna sampler", name, known)


def _check_parameters(kind: type, parameters: Mapping[str, object]) -> None:
    if "seed" in parameters:
        raise FewpixError("Optuna's seed cannot be chosen here: every search gets its own. Set the run's seed.")
    accepted = inspect.signature(kind).parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in parameters:
            check_choice(f"{kind.__name__} hyper-parameter", name, ["samples", "patience", *accepted])
