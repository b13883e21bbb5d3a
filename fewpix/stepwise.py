"""A base for methods that read best as one loop: `evaluations = yield candidates`."""

from abc import ABC, abstractmethod
from collections.abc import Generator

from .arrays import Ints
from .problem import Evaluations, Problem

Steps = Generator[Ints, Evaluations, None]


class Stepwise(ABC):
    """Turns `run` into start, ask and tell.

    The loop advances only when asked. So it never sees a search's last, partial batch, and a toolkit is not even
    set up for a frame on which a start succeeds.
    """

    @abstractmethod
    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        """Yield candidates and receive their evaluations, without end."""

    def start(self, problem: Problem, starts: Evaluations) -> None:
        self._steps = self.run(problem, starts)
        self._told: Evaluations | None = None

    def ask(self) -> Ints:
        return next(self._steps) if self._told is None else self._steps.send(self._told)

    def tell(self, evaluations: Evaluations) -> None:
        self._told = evaluations

    def close(self) -> None:
        """End the loop, which runs its `finally` blocks."""
        if (steps := vars(self).pop("_steps", None)) is not None:
            steps.close()

    def __getstate__(self) -> dict[str, object]:
        """A copy starts between searches: a running generator cannot be copied."""
        return {name: value for name, value in vars(self).items() if name not in ("_steps", "_told")}
