"""The few-pixel search over an episode: an optimizer, an initializer, and what they remember."""

import copy
import functools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .. import hooks
from ..adapters.dry_run import rehearse
from ..arrays import softmax
from ..compiling import clock
from ..components.component import Component
from ..errors import FewpixError, one_line
from ..initializers import HISTORY, Initializer, PastSearch
from ..objectives import check_values, on_frame, score_candidates
from ..policy import Differentiable, Oracle, Policy
from ..problem import Optimizer, Problem
from ..search import SearchResult, search, unperturbed
from ..space import PixelSpace
from ..threat import RANDOM_AGENT, SEVERAL_OBJECTIVES, check_exclusions
from ..triggers import Moment
from .feedback import check_feedback, limit_feedback, seen_with
from .rules import SearchRules, objective_at

_ROUNDING = 1e-4  # by which a probability can differ between batches


class PixelAttacker:
    """An Attacker whose results carry candidates of `space`.

    A `surrogate` is searched in the victim's place. A `random_victim` may answer the same frame differently each time.
    If `starts_rng` is set, the initializer draws on it, and not on `rng` as the optimizer does.
    A white-box optimizer needs the `white_box` policy that it searches, whose gradients nothing else can reach.
    With `keeps_details`, results keep their frame and their scored queries.
    """

    def __init__(
        self,
        rules: SearchRules,
        space: PixelSpace,
        optimizer: Component[Optimizer],
        init: Component[Initializer],
        rng: np.random.Generator,
        *,
        surrogate: Policy | None = None,
        random_victim: bool = False,
        white_box: Differentiable | None = None,
    ) -> None:
        self._surrogate, self._white_box = surrogate, white_box
        self._judges_again = surrogate is not None or random_victim
        self.rules, self.space, self.rng = rules, space, rng
        self.keeps_details = False
        self.starts_rng: np.random.Generator | None = None
        self.history: deque[PastSearch] = deque(maxlen=HISTORY)
        self._recipe, self._optimizer = optimizer, optimizer.make()
        self._initializer, self._objective = init.make(), rules.checked_objective(space)
        check_feedback(rules.feedback, "optimizer", optimizer.label, self._optimizer)
        check_feedback(rules.feedback, "initializer", init.label, self._initializer)
        if self._judges_again and self._count_objectives() > 1:
            check_exclusions({SEVERAL_OBJECTIVES, RANDOM_AGENT if surrogate is None else "--surrogate"})
        if hooks.needs_rehearsal(self._optimizer) and white_box is None:  # a made-up frame has no gradients
            rehearse(optimizer, space, rules.budget or 1, self._count_objectives(), flat=rules.feedback == "action")

    def __call__(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Attack the oracle's frame, and add to the history."""
        return self.judged(self.propose(oracle, moment), oracle, moment)

    def propose(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Search, and add to the history. The result is what the search itself saw, which is all that it may go by."""
        result = self._search(oracle, moment)
        if result.candidate is not None and not result.unseen:
            self.history.append(as_past(result))
        return result

    def search(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Search without adding to the history."""
        return self.judged(self._search(oracle, moment), oracle, moment)

    def judged(self, proposal: SearchResult, oracle: Oracle, moment: Moment) -> SearchResult:
        """The outcome of a proposal on the victim."""
        result = self._on_victim(proposal, oracle, moment)
        return result if self.keeps_details else replace(result, frame=None, evaluations=None)

    def _search(self, oracle: Oracle, moment: Moment) -> SearchResult:
        """Search the surrogate or the victim, with the feedback allowed. The initializer's time is the optimizer's."""
        if self._surrogate is not None:
            oracle = self._surrogate.bind(oracle.frame)
            untouched = oracle if np.array_equal(oracle.frame, moment.frame) else self._surrogate.bind(moment.frame)
            moment = replace(moment, probabilities=untouched.clean, state=None)
        rules = self.rules
        oracle, moment = limit_feedback(rules.feedback, oracle, moment)
        began = clock()
        problem = Problem(
            frame=oracle.frame,
            clean=moment.probabilities,
            space=self.space,
            objective=objective_at(moment, self._objective, self.space, oracle.frame),
            budget=rules.budget,
            rng=self.rng,
            step=moment.step,
            feedback=rules.feedback,
        )
        if rules.forget:
            self._optimizer = self._recipe.make()
        for_starts = problem if self.starts_rng is None else replace(problem, rng=self.starts_rng)
        proposed: object = self._initializer(for_starts, tuple(self.history), rules.starts) if rules.starts else []
        if not hasattr(proposed, "__len__"):
            raise FewpixError(f"An initializer must return candidates or an empty list, not {type(proposed).__name__}.")
        starts = cast("Sequence[ArrayLike]", proposed)[: rules.starts]
        if moment.hints:
            starts = [*moment.hints, *starts]
        preparation = clock() - began
        gradient = None
        if self._white_box is not None:
            from . import gradients  # it imports torch

            gradient = functools.partial(gradients.gradient, self._white_box, self.space, oracle.frame, moment.state)
        return search(
            oracle,
            problem,
            self._optimizer,
            starts,
            early_stop=rules.early_stop,
            preparation=preparation,
            gradient=gradient,
        )

    def _on_victim(self, result: SearchResult, oracle: Oracle, moment: Moment) -> SearchResult:
        """The result as the victim's fresh answer to the best candidate makes it, whatever the search saw.

        Every success is asked again, since a policy or a defence can be random without saying so.
        """
        judges_again = self._judges_again or result.unseen
        if self.rules.feedback == "probabilities" and not judges_again and not result.success:
            return result
        objective = objective_at(moment, self._objective, self.space, oracle.frame)
        if self._judges_again:
            untouched = unperturbed(objective, moment.probabilities, oracle.clean, moment.step)
            result = replace(result, already_met=untouched.already_met)  # a surrogate was searched all the same
            if result.candidate is None:
                result = replace(result, value=untouched.value)
        if result.candidate is None:
            return replace(result, clean=moment.probabilities, probabilities=oracle.clean)
        best = result.candidate[None]
        after = oracle.answer(self.space, best)
        seen = seen_with(self.rules.feedback, after[0])
        confirmed = seen.argmax() == result.action and np.abs(seen - result.probabilities).max() < _ROUNDING
        if confirmed and not judges_again:
            return replace(result, clean=moment.probabilities, probabilities=after[0])
        values, (met,) = score_candidates(objective, moment.probabilities, after, best)
        success = bool(met) and not result.already_met
        return replace(
            result,
            clean=moment.probabilities,
            probabilities=after[0],
            value=values.flat[0],
            success=success,
            first_success=result.queries if success else 0,  # the victim got the best of all of them
            success_seconds=result.seconds if success else math.nan,
            start_succeeded=result.start_succeeded and success,
        )

    def copy(self, rng: np.random.Generator, budget: int | None = None) -> "PixelAttacker":
        """A copy that knows what this attacker knows, and leaves no trace in it. It may have another `budget`."""
        copied = copy.copy(self)
        if budget is not None:
            copied.rules = replace(self.rules, budget=budget)
        copied.rng, copied.starts_rng, copied.history = rng, None, self.history.copy()
        try:
            parts = copy.deepcopy((self._optimizer, self._initializer, self._objective))
        except Exception as error:
            raise FewpixError(
                "--train-episodes and --probes copy the optimizer, initializer and objective between searches, "
                f"which failed ({one_line(error)}). Release whatever cannot be copied in a method close()."
            ) from error
        copied._optimizer, copied._initializer, copied._objective = parts
        return copied

    def probe(self, oracle: Oracle, moment: Moment, rng: np.random.Generator) -> SearchResult:
        """Search with the whole budget in a copy of this attacker, which leaves no trace in it."""
        copied = self.copy(rng)
        copied.rules = replace(self.rules, early_stop=False)
        return copied.search(oracle, moment)

    def objective_names(self) -> list[str]:
        """The name of each value that the objective gives a candidate."""
        names, count = hooks.names(self._objective), self._count_objectives()
        return list(map(str, names)) if len(names) == count else [f"objective {i + 1}" for i in range(count)]

    def _count_objectives(self) -> int:
        clean = softmax(np.arange(len(self.rules.action_names) or 2, dtype=np.float64))
        objective = on_frame(self._objective, self.space, np.zeros(self.space.shape, np.uint8))
        return check_values(objective(clean, clean[None]), 1)[0].size


def as_past(result: SearchResult) -> PastSearch:
    """A search as initializers see it later. The result must have its frame and a candidate."""
    if result.frame is None or result.candidate is None or result.unseen:
        raise FewpixError("A history is made of results of attack_frame that made queries, or of PastSearch objects.")
    candidate = result.candidate.copy()
    candidate.setflags(write=False)
    return PastSearch(
        step=result.step,
        frame=result.frame,
        clean=result.clean,
        candidate=candidate,
        value=result.value,
        success=result.success,
        evaluations=result.evaluations,
    )
