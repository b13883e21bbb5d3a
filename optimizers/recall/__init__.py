"""fewpix's own optimizer.

model.py learns each pixel's effect, guided.py searches with it, and blind.py searches under hard-label feedback, where
only the switch `replay` applies. Memory is constant: the model's weights and the last 256 winners. Both are dropped
when the search space changes in anything but its amplitude.
"""

from dataclasses import asdict, dataclass, replace

from fewpix import Evaluations, Problem
from fewpix.plugin import Ints, Stepwise, check_flag

from .blind import Blind
from .guided import Guided

__all__ = ["Recall"]


@dataclass
class Recall:
    """Learns each action's response to each pixel from every query, and carries that across frames.

    The switches are for ablation. `forget` on the experiment takes away all memory.

    Attributes:
        extreme: paint the space's extreme values, rather than any value near them.
        ranking: try the pixels that the model ranks highest, rather than random ones.
        log: model log-probabilities, rather than probabilities.
        replay: open with earlier winners.
    """

    extreme: bool = True
    ranking: bool = True
    log: bool = True
    replay: bool = True

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_flag(name, value)
        self._made_for: object = None

    def start(self, problem: Problem, starts: Evaluations) -> None:
        space = problem.space
        if space.amplitude is not None:  # it only scales the contrast, so what was learnt under another still holds
            space = replace(space, amplitude=None)
        wanted = space, len(problem.clean), problem.feedback
        if self._made_for != wanted:
            self._made_for = wanted
            blind = problem.feedback == "action"
            self._search: Stepwise = Blind(problem, self.replay) if blind else Guided(problem, **asdict(self))
        self._search.start(problem, starts)

    def ask(self) -> Ints:
        return self._search.ask()

    def tell(self, evaluations: Evaluations) -> None:
        self._search.tell(evaluations)

    def close(self) -> None:
        if self._made_for is not None:
            self._search.close()
