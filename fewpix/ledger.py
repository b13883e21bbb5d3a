"""The account of one search: it evaluates candidates, charges for them, and keeps the best."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import pareto
from .arrays import Ints
from .compiling import clock, compiled
from .errors import FewpixError
from .informed import answer
from .objectives import checked
from .policy import Oracle
from .problem import Evaluations, Problem

_BYTES_PER_DIGEST = 2**20
_BATCHES_PER_FRONT = 256  # dominated candidates are dropped this often, which keeps memory flat


class Ledger:
    """Batches are small, so it counts in plain Python."""

    def __init__(self, oracle: Oracle, problem: Problem, early_stop: bool) -> None:
        self.oracle, self.problem, self.early_stop = oracle, problem, early_stop
        self.spent, self.first_success, self.finished, self.policy_seconds = 0, 0, False, 0.0
        self.improved_at: list[int] = []
        self.improved_to: list[float] = []
        self.best = (False, -math.inf)  # success, then value: the order in which candidates rank
        self._asked, self._fingerprints = bytearray(), bytearray()
        self._contenders: list[Evaluations] = []

    def charge(self, asked: ArrayLike, asker: object) -> Evaluations:
        """The evaluations that the asker may see. `asker` is an optimizer, or words for whoever else it is."""
        problem = self.problem
        try:
            candidates = problem.space.check(asked)
        except ValueError as error:
            who = asker if isinstance(asker, str) else f"The optimizer {type(asker).__name__}"
            raise FewpixError(f"{who} proposed bad candidates. {error}") from None
        if self.spent + len(candidates) > problem.budget:
            candidates = candidates[: problem.budget - self.spent]
        if len(self._asked) > _BYTES_PER_DIGEST:
            self._digest()
        self._asked += candidates.tobytes()
        began = clock()
        probabilities = self.oracle.answer(problem.space, candidates)
        self.policy_seconds += clock() - began
        probabilities.setflags(False)  # type: ignore[call-arg]  # read-only; by keyword it is three times slower
        values, success = checked(answer(problem.objective, problem.clean, probabilities, candidates), len(candidates))
        if values.ndim == 1:
            batch = Evaluations(candidates, values, probabilities, success)
        else:
            batch = Evaluations(candidates, values[:, 0], probabilities, success, values[:, 1:])
            self._contend(batch)
        verdicts, numbers = success.tolist(), batch.values.tolist()
        if self.improved_to and max(numbers) <= self.improved_to[-1] and True not in verdicts:  # as most batches are
            self.spent += len(numbers)
            self.finished = self.spent == problem.budget
            return batch
        for row, outcome in enumerate(zip(verdicts, numbers, strict=True)):
            self.spent += 1
            if not self.improved_to or outcome[1] > self.improved_to[-1]:
                self.improved_at.append(self.spent)
                self.improved_to.append(outcome[1])
            if outcome > self.best:
                self.best, self.candidate, self.seen = outcome, candidates[row].copy(), probabilities[row].copy()
            if outcome[0] and not self.first_success:
                self.first_success = self.spent
                if self.early_stop:
                    self.finished = True
                    # A copy, so that not even a view's base shows the rest of the batch.
                    return batch if row + 1 == len(values) else batch[np.arange(row + 1)]
        self.finished = self.spent == problem.budget
        return batch

    def distinct(self) -> int:
        """How many of the charged candidates were different."""
        if self.spent == 1:
            return 1
        self._digest()
        charged = memoryview(self._fingerprints).cast("Q")[: self.spent]
        return len(set(charged) if self.spent < 100_000 else np.unique(charged))  # a set is quicker, but larger

    def front(self) -> Evaluations | None:
        """The Pareto front of all that was charged; None with one objective."""
        return pareto.front(Evaluations.join(self._contenders)) if self._contenders else None

    def _digest(self) -> None:
        """Candidates are fingerprinted many batches at a time, since a call costs as much as a tenth of a query."""
        candidates = np.frombuffer(self._asked, np.int64).reshape(-1, self.problem.space.pixels, 3)
        self._fingerprints += _fingerprints(candidates).tobytes()
        self._asked = bytearray()

    def _contend(self, batch: Evaluations) -> None:
        self._contenders.append(Evaluations.join([batch]))  # a copy, which the optimizer cannot rewrite
        if len(self._contenders) == _BATCHES_PER_FRONT:
            self._contenders = [pareto.front(Evaluations.join(self._contenders))]


@compiled()
def _fingerprints(candidates: Ints) -> NDArray[np.uint64]:
    """64 bits per candidate, whatever the order of its pixels: the sum of a SplitMix64 hash of each."""
    sums = np.zeros(len(candidates), np.uint64)
    for b in range(len(candidates)):
        for i in range(candidates.shape[1]):
            row, column, value = candidates[b, i, 0], candidates[b, i, 1], candidates[b, i, 2]
            bits = np.uint64((row << 36) + (column << 8) + value + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            sums[b] += bits ^ (bits >> np.uint64(31))
    return sums
