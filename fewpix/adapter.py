"""What every adapter of a toolkit needs: first samples, restarts, and random numbers of its own."""

import re
import warnings
from abc import abstractmethod
from collections.abc import Generator, Mapping
from contextlib import closing
from numbers import Real

from .arrays import Ints
from .errors import FewpixError, check_number
from .private_random import PrivateRandom
from .problem import Evaluations, Problem
from .stepwise import Steps, Stepwise

_RESTART_SAMPLES = 10
_LARGEST_SIZE = 10_000
_SIZES = re.compile(r"pop|size|offspring|elite|mutants|points|samples|^n$|^ns$|^n_|^num|^mu$|lambda|^iters$", re.I)


class Adapter(Stepwise):
    """Runs an algorithm that may converge, draw from the global generators, or fail on this kind of problem.

    Attributes:
        samples: uniform candidates tried before the algorithm begins. Starts count among them.
        patience: the algorithm is restarted after this many of its queries in a row were repeats; 0 for never.
        needs_rehearsal: try it on a made-up problem first, and refuse it if that fails.
    """

    samples: int = 10
    patience: int = 30
    needs_rehearsal = True

    @abstractmethod
    def attempt(self, problem: Problem, first: Evaluations) -> Steps:
        """Run the algorithm once, until it has converged. `first` are the starts and the samples."""

    def check_sizes(self, parameters: Mapping[str, object]) -> None:
        """Refuse `samples`, `patience` or a toolkit's own size that is far beyond any use."""
        check_number("samples", self.samples, 0, 100_000, whole=True)
        check_number("patience", self.patience, 0, 1_000_000, whole=True)
        for name, value in parameters.items():
            if _SIZES.search(name) and isinstance(value, Real) and not isinstance(value, bool):
                check_number(name, value, -_LARGEST_SIZE, _LARGEST_SIZE)

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._random = PrivateRandom(int(problem.rng.spawn(1)[0].integers(2**63)))

    def ask(self) -> Ints:
        with self._random, warnings.catch_warnings(action="ignore"):  # toolkits warn about their own choices
            return super().ask()

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        first = starts
        if len(starts) < self.samples:
            first = Evaluations.join([starts, (yield problem.space.sample(problem.rng, self.samples - len(starts)))])
        if not (yield from self._until_stalled(self.attempt(problem, first))):
            raise FewpixError(f"The optimizer {type(self).__name__} stopped without proposing a candidate.")
        while True:
            first = yield problem.space.sample(problem.rng, max(self.samples, _RESTART_SAMPLES))
            yield from self._until_stalled(self.attempt(problem, first))

    def _until_stalled(self, steps: Steps) -> Generator[Ints, Evaluations, bool]:
        """Pass an attempt's batches on, and return whether there were any. Repeats are counted, never held back."""
        seen: set[bytes] = set()
        repeats = 0
        with closing(steps):
            candidates = next(steps, None)
            while candidates is not None:
                told = yield candidates
                for candidate in told.candidates:
                    repeats = repeats + 1 if candidate.tobytes() in seen else 0
                    seen.add(candidate.tobytes())
                if self.patience and repeats >= self.patience:
                    break
                try:
                    candidates = steps.send(told)
                except StopIteration:
                    break
        return bool(seen)
