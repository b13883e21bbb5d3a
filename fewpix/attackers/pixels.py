"""The few-pixel search over an episode: an optimizer, an initializer, and what they remember."""

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import softmax
from ..compiling import clock
from ..components.component import Component
from ..errors import FewpixError, one_line
from ..informed import declared, inform
from ..initializers import HISTORY, Initializer, PastSearch
from ..moment import Moment
from ..objectives import checked
from ..policy import Oracle
from ..problem import Optimizer, Problem
from ..search import SearchResult, search
from ..space import PixelSpace
from .feedback import check_feedback, gate, seen_with
from .rehearsal import rehearse
from .rules import SearchRules


class PixelAttacker:
    """An Attacker whose results carry candidates of `space`.

    Attributes:
        starts_rng: the initializer's random numbers, if it is not to draw on `rng` as the optimizer does.
    """

    def __init__(
        self,
        rules: SearchRules,
        space: PixelSpace,
        optimizer: Component[Optimizer],
        init: Component[Initializer],
        rng: np.random.Generator,
    ) -> None:
        self.rules, self.space, self.rng = rules, space, rng
        self.starts_rng: np.random.Generator | None = None
        self.history: deque[PastSearch] = deque(maxlen=HISTORY)
        self._recipe, self._optimizer = optimizer, optimizer.make()
        self._initializer, self._objective = init.make(), rules.checked_objective(space)
        check_feedback(rules.feedback, "optimizer", optimizer.label, self._optimizer)
        check_feedback(rules.feedback, "initializer", init.label, self._initializer)
        if declared(self._optimizer, "needs_rehearsal"):
            rehearse(optimizer, space, rules.budget, self._count_objectives(), flat=rules.feedback == "action")

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        result = self.search(oracle, moment)
        if result.candidate is not None:
            candidate = result.candidate.copy()
            candidate.setflags(write=False)
            self.history.append(
                PastSearch(
                    step=moment.step,
                    frame=oracle.frame,
                    clean=seen_with(self.rules.feedback, moment.probabilities),
                    candidate=candidate,
                    value=result.value,
                    success=result.success,
                )
            )
        return result

    def search(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Search without adding to the history. The result has the true probabilities, whatever the search saw."""
        if self.rules.feedback == "probabilities":
            return self._search(oracle, moment)
        result = self._search(*gate(self.rules.feedback, oracle, moment))
        after = oracle.clean if result.candidate is None else oracle.answer(self.space, result.candidate[None])[0]
        return replace(result, clean=moment.probabilities, probabilities=after)

    def _search(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """The initializer's time counts as the optimizer's."""
        rules, began = self.rules, clock()
        problem = Problem(
            frame=oracle.frame,
            clean=moment.probabilities,
            space=self.space,
            objective=inform(self._objective, self.space, oracle.frame),
            budget=rules.budget,
            rng=self.rng,
            step=moment.step,
        )
        if rules.forget:
            self._optimizer = self._recipe.make()
        starts = self._starts(problem)
        preparation = clock() - began
        return search(oracle, problem, self._optimizer, starts, early_stop=rules.early_stop, preparation=preparation)

    def twin(self, rng: np.random.Generator) -> "PixelAttacker":
        """A copy that knows what this attacker knows, and leaves no trace in it."""
        twin = copy.copy(self)
        twin.rng, twin.starts_rng, twin.history = rng, None, self.history.copy()
        try:
            twin._optimizer, twin._initializer = copy.deepcopy((self._optimizer, self._initializer))
        except Exception as error:
            raise FewpixError(
                "--train-episodes and --probes copy the optimizer and the initializer between searches, which failed "
                f"({one_line(error)}). Release whatever cannot be copied in a method close()."
            ) from error
        return twin

    def probe(self, oracle: Oracle, moment: Moment, rng: np.random.Generator) -> SearchResult:
        """A twin's search over the whole budget."""
        twin = self.twin(rng)
        twin.rules = replace(self.rules, early_stop=False)
        return twin.search(oracle, moment)

    def objective_names(self) -> list[str]:
        """One for each value that the objective gives a candidate."""
        names, count = declared(self._objective, "names"), self._count_objectives()
        if isinstance(names, tuple | list) and len(names) == count:
            return [str(name) for name in names]
        return [f"objective {number}" for number in range(1, count + 1)]

    def _count_objectives(self) -> int:
        clean = softmax(np.arange(len(self.rules.action_names) or 2, dtype=np.float64))
        objective = inform(self._objective, self.space, np.zeros(self.space.shape, np.uint8))
        return checked(objective(clean, clean[None]), 1)[0].size

    def _starts(self, problem: Problem) -> Sequence[ArrayLike]:
        count = self.rules.starts
        if self.starts_rng is not None:
            problem = replace(problem, rng=self.starts_rng)
        proposed: object = self._initializer(problem, tuple(self.history), count) if count else []
        if not hasattr(proposed, "__len__"):
            raise FewpixError(f"An initializer must return candidates or an empty list, not {type(proposed).__name__}.")
        return cast("Sequence[ArrayLike]", proposed)[:count]
