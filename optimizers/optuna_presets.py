"""Optuna's CMA-ES with margin, cold and warm-started."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from fewpix import Evaluations, PixelSpace, Problem
from fewpix.plugin import Floats, Ints, Loss, check_number

from .optuna_adapter import BaseSampler, CmaEsSampler, Optuna, finished_trials

_FEWEST_SOURCES = 10  # WS-CMA-ES fits the best tenth, which must not be empty


@dataclass
class MarginCMA(Optuna):
    """Optuna's CMA-ES with margin (Hamano et al.), which keeps integer variables moving. It begins at the best sample.

    Attributes:
        population: the candidates of a generation.
        spread: the first step, as a share of each range.
        samples: uniform candidates tried first. Starts count among them.
        patience: it is restarted after this many of its queries in a row were repeats; 0 for never.
    """

    population: int = 10
    spread: float = 0.25
    samples: int = 10
    patience: int = 10

    def __post_init__(self) -> None:
        check_number("population", self.population, 4, 10_000, whole=True)
        check_number("spread", self.spread, 0.001, 1)
        settings = {"with_margin": True, "popsize": self.population, "sigma0": self.spread}
        super().__init__(CmaEsSampler, samples=self.samples, patience=self.patience, **settings)
        self.needs_rehearsal = False


class _WarmSampler(CmaEsSampler):
    """Takes its parameters from its source trials. Optuna would spend a uniform query on finding out what they are."""

    def infer_relative_search_space(self, study: object, trial: object) -> dict[str, Any]:
        return dict(sorted((self._source_trials or [])[0].distributions.items()))


@dataclass
class WarmCMA(MarginCMA):
    """WS-CMA-ES (Nomura et al.): CMA-ES with margin from a Gaussian fitted to the best tenth of its earlier queries.

    The source task is its earlier searches in the episode, with this search's starts. While those are fewer than ten
    queries, and after a restart, it begins as `optuna-cma` does.

    Attributes:
        memory: how many of the latest scored queries it keeps.
    """

    memory: int = 1000

    revision = 2  # without starts, 1 spent its first query uniformly

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("memory", self.memory, _FEWEST_SOURCES, 100_000, whole=True)
        self._scored: deque[tuple[Ints, Floats]] = deque(maxlen=self.memory)
        self._space: PixelSpace | None = None
        self._cold_samples = self.samples

    def start(self, problem: Problem, starts: Evaluations) -> None:
        if problem.space != self._space:
            self._scored.clear()
        self._space = problem.space
        self._warm = len(self._scored) >= _FEWEST_SOURCES
        self.samples = 0 if self._warm else self._cold_samples
        self._remember(starts)
        super().start(problem, starts)

    def tell(self, evaluations: Evaluations) -> None:
        self._remember(evaluations)
        super().tell(evaluations)

    def _remember(self, told: Evaluations) -> None:
        self._scored.extend(zip(told.candidates.copy(), told.values[:, None].copy(), strict=True))

    def new_sampler(self, f: Loss) -> BaseSampler:
        if not self._warm:
            return super().new_sampler(f)
        self._warm = False
        self.samples = self._cold_samples
        return _WarmSampler(
            source_trials=finished_trials(f.problem.space, self._scored),
            with_margin=True,
            popsize=self.population,
            n_startup_trials=0,
            seed=int(f.problem.rng.integers(2**32)),
        )
