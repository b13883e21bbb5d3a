"""Any of nevergrad's optimizers, through its ask-and-tell interface.

Some of them run SciPy or another library in a thread, which they never end. Within an adapter's `ask`, a greenlet
stands in for each such thread. It takes turns with the search, so that the seed decides the result.

The best of the samples becomes the initial point, and is not charged twice. The (1+1) family is told the samples
instead, and skips its initial point; the DE and PSO families and the presets are told them too. `spread` is also the
first step of the CMA family, but a CMA-ES inside a portfolio keeps nevergrad's 0.3 or 0.15 of it.
"""

import functools
import importlib
import inspect
import queue
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import cast

import numpy as np
from greenlet import getcurrent, greenlet

from fewpix import Evaluations, FewpixError, Problem
from fewpix.plugin import Adapter, Floats, Ints, PrivateRandom, Steps, check_number, gene_bounds, one_line, unknown

# nevergrad draws some of its settings as it is imported. SciPy comes first, to keep the global generator.
importlib.import_module("scipy.stats")
with PrivateRandom(0), warnings.catch_warnings(action="ignore"):
    import nevergrad as ng
    from nevergrad.optimization import recaster
    from nevergrad.optimization.base import ConfiguredOptimizer, Optimizer
    from nevergrad.optimization.recaster import _MessagingThread

_FREE_ASKS = 100  # an optimizer that asks for its initial point this often in a row has nothing else to ask
_ADAPTER_PARAMETERS = ("algorithm", "samples", "batch", "spread", "patience")
_SET_HERE = {"self", "parametrization", "budget", "num_workers"}
_ASKING = threading.local()  # its `adapter` is the one whose `ask` this thread is in

Maker = Callable[..., Optimizer]


class Nevergrad(Adapter):
    """Any optimizer of nevergrad, on an integer array. With several objectives it is told them all.

    Args:
        algorithm: a name in its registry, a family such as DifferentialEvolution, a class or a configured optimizer.
        samples: uniform candidates tried first, since it would begin with every pixel at the centre.
        batch: candidates asked at a time, nevergrad's `num_workers`.
        spread: the scale of mutations, as a share of each range. nevergrad's own 1/6 hardly reaches the edges.
        patience: it is restarted after this many of its queries in a row were repeats; 0 for never.
        parameters: the algorithm's own.
    """

    def __init__(
        self,
        algorithm: object,
        *,
        samples: int = 10,
        batch: int = 1,
        spread: float = 0.5,
        patience: int = 30,
        **parameters: object,
    ) -> None:
        self.samples, self.batch, self.spread, self.patience = samples, batch, spread, patience
        check_number("samples", samples, 1, 100_000, whole=True)
        check_number("batch", batch, 1, 10_000, whole=True)
        check_number("spread", spread, 0.001, 1)
        self.check_sizes(parameters)
        with PrivateRandom(0), warnings.catch_warnings(action="ignore"):
            self.maker = _configure(_find(algorithm), parameters)
        if batch > 1 and getattr(getattr(self.maker, "func", self.maker), "no_parallelization", False):
            raise FewpixError(f"nevergrad's {algorithm} asks for one candidate at a time, so batch must be 1.")
        # The (1+1) family goes on from the best that it was told, and redraws genes around the initial point.
        # Most others sample around the initial point and take little notice of what they did not ask for.
        self.recentre = not isinstance(self.maker, ng.families.ParametrizedOnePlusOne)
        # A chain of optimizers counts asks and tells apart, and loses its place if it is told more than it asked.
        populations = ng.families.DifferentialEvolution | ng.families.ConfPSO
        self.tell_samples = not self.recentre or isinstance(self.maker, populations)
        choosers = ng.optimizers.CMA, ng.optimizers.MetaCMA  # on integers, both choose plain CMA-ES
        self.is_cma = (
            isinstance(self.maker, ng.families.ParametrizedCMA) or getattr(self.maker, "func", None) in choosers
        )
        if self.is_cma:
            self.revision = 2  # in 1 its first step was 0.3 or 0.15 of `spread`

    def ask(self) -> Ints:
        _ASKING.adapter = self
        try:
            return super().ask()
        finally:
            _ASKING.adapter = None

    def attempt(self, problem: Problem, first: Evaluations) -> Steps:
        started: list[_StandIn] = []
        self._stand_ins = started
        try:
            yield from self._ask_and_tell(problem, first)
        finally:
            while started:
                started.pop(0).unwind()

    def _ask_and_tell(self, problem: Problem, first: Evaluations) -> Steps:
        space, best = problem.space, first.best(1)
        low, high = gene_bounds(space)
        lower, upper = low - 0.499, high + 0.499  # so that rounding gives the ends their full share
        centre = best.candidates.ravel().astype(float) if self.recentre else (lower + upper) / 2
        sigma = (upper - low) * self.spread
        if self.is_cma:
            sigma /= 0.3 if len(low) < 18 else 0.15  # nevergrad multiplies CMA's step by this on a bounded array
        array = ng.p.Array(init=centre, lower=lower, upper=upper)
        array.set_mutation(sigma=sigma).set_integer_casting()
        array.random_state = np.random.RandomState(problem.rng.integers(2**32))
        optimizer = self.maker(array, budget=problem.budget, num_workers=self.batch)
        if problem.objectives > 1:  # its differential evolution then fails on more points than its population holds
            first = first.best(getattr(optimizer, "llambda", len(first)))
        for point, loss in zip(first.candidates.astype(float), _losses(first), strict=True):
            if self.tell_samples:
                with suppress(ng.errors.TellNotAskedNotSupportedError):
                    optimizer.tell(array.spawn_child(new_value=point.ravel()), loss)
        while True:
            asked: list[ng.p.Parameter] = []
            for _ in range(self.batch + _FREE_ASKS):
                candidate = optimizer.ask()
                if not _is_initial(candidate, array):
                    asked.append(candidate)
                elif self.recentre:  # it is the best sample, whose value is known
                    optimizer.tell(candidate, _losses(best)[0])
                if len(asked) == self.batch:
                    break
            else:
                return
            told = yield space.round(np.nan_to_num([candidate.value for candidate in asked]))
            for candidate, loss in zip(asked, _losses(told), strict=True):
                optimizer.tell(candidate, loss)


def _is_initial(candidate: ng.p.Parameter, array: ng.p.Array) -> bool:
    return candidate.parents_uids == [array.uid] and not candidate.get_standardized_data(reference=array).any()


def _losses(told: Evaluations) -> list[float] | list[Floats]:
    return (-told.values).tolist() if told.further_values is None else list(-told.all_values)


def _find(algorithm: object) -> object:
    if not isinstance(algorithm, str):
        return algorithm
    known = {name: family for name, family in vars(ng.families).items() if inspect.isclass(family)}
    known |= dict(ng.optimizers.registry)
    alike = [name for name in known if name.lower() == algorithm.lower()]
    if algorithm not in known and len(alike) != 1:
        raise unknown("nevergrad algorithm", algorithm, known)
    return known[algorithm if algorithm in known else alike[0]]


def _configure(algorithm: object, parameters: Mapping[str, object]) -> Maker:
    """Return a callable that makes the optimizer from an array, a budget and a number of workers."""
    if isinstance(algorithm, Optimizer):
        raise FewpixError("This nevergrad optimizer has a space and a budget already. Pass its class or its family.")
    if isinstance(algorithm, ConfiguredOptimizer) and not parameters:
        return algorithm
    kind = algorithm if inspect.isclass(algorithm) else type(algorithm)
    if not issubclass(kind, Optimizer | ConfiguredOptimizer):
        raise FewpixError(f"{algorithm!r} is no optimizer of nevergrad. Pass one such as ng.optimizers.NGOpt.")
    accepted = [name for name in inspect.signature(kind).parameters if name not in _SET_HERE]
    for name in parameters:
        if name not in accepted:
            raise unknown("nevergrad hyper-parameter", name, [*_ADAPTER_PARAMETERS, *accepted])
    if issubclass(kind, Optimizer):
        return functools.partial(kind, **parameters)
    settings = algorithm.config() if isinstance(algorithm, ConfiguredOptimizer) else {}
    family = cast("Callable[..., Maker]", kind)
    try:
        return family(**settings | dict(parameters))
    except Exception as error:
        raise FewpixError(f"nevergrad refuses these settings of {kind.__name__}: {one_line(error)}") from error


class _Losses:
    """Replaces nevergrad's queue of losses. Putting one runs the loop until it proposes its next point."""

    def __init__(self, loop: greenlet) -> None:
        self.loop = loop

    def get(self) -> object:
        return self.loop.parent.switch() if self.loop.parent else None

    def put(self, loss: object) -> None:
        if not self.loop.dead:
            self.loop.parent = getcurrent()
            self.loop.switch(loss)


class _Questions(queue.SimpleQueue[object]):
    """Replaces nevergrad's queue of points. No other thread can fill it, so it raises an error instead of waiting."""

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if self.empty():
            raise FewpixError(
                "nevergrad asked one of its sequential methods for a second point before answering the first. "
                "Set batch=1, or choose another algorithm."
            )
        return super().get()


class _StandIn(_MessagingThread):
    def __init__(self, caller: Callable[..., object], *arguments: object, **options: object) -> None:
        super().__init__(caller, *arguments, **options)
        self.loop = greenlet(self.run)
        self.messages_ask, self.messages_tell = _Questions(), _Losses(self.loop)

    def start(self) -> None:
        self.loop.switch()

    def is_alive(self) -> bool:
        return not self.loop.dead

    def stop(self) -> None:
        """Do nothing, since the garbage collector may call this at any time. `unwind` stops the loop."""

    def unwind(self) -> None:
        while not self.loop.dead:
            self.loop.parent = getcurrent()
            self.loop.throw()


def _new_thread(caller: Callable[..., object], *arguments: object, **options: object) -> _MessagingThread:
    """Make a greenlet stand-in for an adapter, and a real thread for any other use of nevergrad in this process."""
    if (adapter := getattr(_ASKING, "adapter", None)) is None:
        return _MessagingThread(caller, *arguments, **options)
    adapter._stand_ins.append(_StandIn(caller, *arguments, **options))
    return adapter._stand_ins[-1]


vars(recaster)["_MessagingThread"] = _new_thread
