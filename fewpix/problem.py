"""The black box: all that optimizers and initializers are ever shown, and the protocol that optimizers follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .arrays import Bools, Floats, Frames, Ints
from .errors import FewpixError
from .objectives import Objective
from .space import PixelSpace

Differentiate = Callable[[Floats, Ints], Floats]


def no_gradient(weights: Floats, pixels: Ints) -> Floats:
    """What a black-box component has in place of `Problem.gradient`."""
    raise FewpixError("Only an optimizer with the attribute `needs_gradients = True` may take gradients.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """One frame to attack (Eq. 7). It never holds the policy.

    Attributes:
        frame: uint8 `[C, H, W]`, read-only.
        clean: the frame's action probabilities `[A]`. With action feedback, all probabilities are 0 or 1.
        budget: the most queries that the search may make, starts included. An initializer may see 0, and its first
            start is then painted unseen.
        rng: the only source of randomness that keeps a run reproducible.
        step: the frame's number in its episode.
        objectives: m, how many values the objective gives each candidate.
        feedback: what a query shows: "probabilities", or only the "action".
        gradient: for a white-box optimizer, `gradient(weights, pixels)` is the gradient `[C, H, W]`, per grey level,
            of the log-probabilities times `weights` `[A]`, on the frame painted with any number of pixels `[k, 3]`.
            Each call costs a query. The budget's last query is kept for a candidate, so such a call gives zeros.
    """

    frame: Frames
    clean: Floats
    space: PixelSpace
    objective: Objective
    budget: int
    rng: np.random.Generator
    step: int = 0
    objectives: int = 1
    feedback: str = "probabilities"
    gradient: Differentiate = no_gradient


@dataclass(frozen=True, eq=False, slots=True)
class Evaluations:
    """Queries and their answers, in the order asked.

    Attributes:
        candidates: `[B, n, 3]`.
        values: the objective's `[B]`; higher is better. With several objectives, the first one's.
        probabilities: the policy's `[B, A]`.
        success: `[B]`.
        further_values: with m objectives, the values of the others, `[B, m - 1]`.
    """

    candidates: Ints
    values: Floats
    probabilities: Floats
    success: Bools
    further_values: Floats | None = None

    @property
    def all_values(self) -> Floats:
        """The values of all m objectives, `[B, m]`."""
        if self.further_values is None:
            return self.values[:, None]
        return np.column_stack([self.values, self.further_values])

    @staticmethod
    def join(batches: "Sequence[Evaluations]") -> "Evaluations":
        """A copy of one or more batches, as one."""
        further = [batch.further_values for batch in batches if batch.further_values is not None]
        return Evaluations(
            np.concatenate([batch.candidates for batch in batches]),
            np.concatenate([batch.values for batch in batches]),
            np.concatenate([batch.probabilities for batch in batches]),
            np.concatenate([batch.success for batch in batches]),
            np.concatenate(further) if further else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Bools | list[int]) -> "Evaluations":
        """The rows picked by a slice, a mask or an array of indices."""
        further = None if self.further_values is None else self.further_values[rows]
        return Evaluations(
            self.candidates[rows], self.values[rows], self.probabilities[rows], self.success[rows], further
        )

    def best(self, count: int) -> "Evaluations":
        """The `count` highest values, best first."""
        return self[np.argsort(-self.values, kind="stable")[:count]]


class Optimizer(Protocol):
    """A search method. One instance lives for one episode, so it may remember earlier frames.

    If it has a method `close()`, that is called after every search, however the search ended.
    """

    def start(self, problem: Problem, starts: Evaluations) -> None:
        """Begin on a new frame. `starts` are the initializer's candidates, evaluated already; there may be none."""

    def ask(self) -> Ints:
        """One or more candidates `[B, n, 3]`. Each costs a query. With none, the optimizer gives up on the frame."""

    def tell(self, evaluations: Evaluations) -> None:
        """Receive the evaluations of the last `ask`. A search's last batch may be cut short.

        It is not called after an empty `ask`, nor with a budget of 0.
        """
