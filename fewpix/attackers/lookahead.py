"""The trigger of an attacker who has a simulator: attack only where a wrong action really costs something.

Once one wrong action proves costly, every action is tried. The shortest burst that works is used, as late as possible.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import check_number
from ..objectives import directions
from ..triggers import Fork, LowEntropy, Moment


@dataclass
class LookAhead(LowEntropy):
    """Attack when a wrong action would cost a life or a point that the clean policy keeps.

    Attributes:
        threshold: it looks only at frames whose entropy is below this.
        horizon: the steps for which a fork follows the policy after the wrong action.
        burst: the most steps in a row for which the wrong action is held.
        tries: how many wrong directions of the joystick are tried, the least likely first. Once one of them costs
            something, every action is tried.
    """

    horizon: int = 14
    burst: int = 1
    tries: int = 2

    names_actions = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("horizon", self.horizon, 0, 1000, whole=True)
        check_number("burst", self.burst, 1, 100, whole=True)
        check_number("tries", self.tries, 1, 100, whole=True)
        self._unfinished = False  # a burst has begun or is near, so the next frame is looked at whatever its entropy

    @property
    def revision(self) -> int:
        return super().revision + 2

    def name_actions(self, names: Sequence[str]) -> None:
        self._directions = directions(names)

    def __call__(self, probabilities: Floats, *, moment: Moment) -> set[int]:  # type: ignore[override]
        """The actions that cost something, when held for the fewest steps with which any does."""
        unfinished, self._unfinished = self._unfinished, False
        if not super().__call__(probabilities) and not unfinished:
            return set()
        worst = max(self._setbacks(moment, action, self.burst) for action in self._unlikely(probabilities))
        if not worst or worst <= (clean := self._setbacks(moment, None, self.burst)):
            return set()
        wrong = set(range(len(probabilities))) - {int(probabilities.argmax())}
        for held in range(1, self.burst + 1):
            if costly := {action for action in wrong if self._setbacks(moment, action, held) > clean}:
                self._unfinished = held > 1
                can_wait = held > 1 and any(self._setbacks(moment, aim, held, 1) > clean for aim in sorted(costly))
                return set() if can_wait else costly
        return set()

    def _unlikely(self, probabilities: Floats) -> list[int]:
        """The least likely action of each of the least likely directions. The button counts if nothing else differs."""
        greedy = int(probabilities.argmax())
        first: dict[int, int] = {}
        wrong = [action for action in np.argsort(probabilities, kind="stable").tolist() if action != greedy]
        for action in wrong:
            if self._directions[action] != self._directions[greedy]:
                first.setdefault(int(self._directions[action]), action)
        return (list(first.values()) or wrong)[: self.tries]

    def _setbacks(self, moment: Moment, action: int | None, held: int, wait: int = 0) -> int:
        """The lives and points lost in a fork that takes the action on the steps from `wait` up to `held`."""
        steps = range(self.burst + self.horizon)
        return setbacks(moment.fork(), [action if wait <= step < held else None for step in steps])


def setbacks(fork: Fork, actions: Sequence[int | None]) -> int:
    """Take these actions, with None for the policy's own, and count the steps that cost a life or a point."""
    count = 0
    for action in actions:
        score, lives = fork.score, fork.lives
        fork.step(action)
        count += fork.score < score or fork.lives < lives
    return count
