"""Which actions a few pixels can cause on a frame: all of them where that is affordable, and otherwise some.

An exact set may take 100,000 queries for a frame, and a game 100,000 plus 10,000 for each step so far. An action whose
log-probability comes within 0.0001 of the best counts as reachable. If it would lower the score but no pixel really
causes it, there is no proof.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints, safe_log
from ..errors import FewpixError
from ..filters.base import Filtered
from ..filters.sieve import Sieve
from ..policy import Oracle, Policy
from ..space import PixelSpace
from ..triggers import Moment, Reachable
from .pixels import PixelAttacker
from .scan import extreme_pixels, has_levels, single_pixels

NEAR_TIE = 1e-4  # in log-probability. Another batch size or processor could decide so close a race the other way
MOST_EXACT = 100_000  # the queries that one frame's exact set may cost
_EXACT_AT_FIRST, _EXACT_PER_STEP = 100_000, 10_000  # and those of all a game's exact sets together
_MOST_TOO_DEAR = 8  # frames on which a filter lets more through, before it is no longer sieved
_WINNERS = 256
_AT_ONCE = 16_384

Answered = tuple[Ints, Floats]  # candidates `[B, n, 3]`, and their probabilities `[B, A]`


def every_action(policy: Policy, oracle: Oracle, space: PixelSpace) -> Reachable:
    """Return the exact set of actions that one pixel can cause on the frame of the policy's oracle, at any cost.

    The other values are tried only if the extreme ones leave an action out.
    """
    if sieve := _sieve(policy, space):
        return _reached(oracle, space, _answers(oracle, space, sieve(oracle.frame)), exact=True)
    found = _reached(oracle, space, _answers(oracle, space, extreme_pixels(space)), exact=True)
    if space.values != "any" or len(found.actions) == len(oracle.clean):
        return found
    return _reached(oracle, space, _every_pixel(oracle, space), exact=True)


def is_cheap(policy: Policy, space: PixelSpace) -> bool:
    """Whether `every_action` takes few queries, because the space is small or a filter passes little."""
    return _sieve(policy, space) is not None or _count(space) <= MOST_EXACT


class Reach:
    """Finds the reachable actions on the frames of one game, and learns from each.

    Where the exact set costs too much, the candidates that won on other frames are tried. On request the `attacker`
    then searches for the actions that those leave, with its own optimizer and budget. If that budget covers
    every extreme pixel, one scan of them takes the optimizer's place, since it serves all actions at once.

    Attributes:
        queries: all that it has made, apart from the one that confirms each action.
    """

    def __init__(self, policy: Policy, attacker: PixelAttacker) -> None:
        self._attacker, self.space, self._recurrent = attacker, attacker.space, policy.recurrent
        self._sieve = _sieve(policy, self.space)
        self._too_dear = 0
        self._winners: dict[bytes, Ints] = {}  # the latest last
        self.queries = self._exact_queries = 0

    def __call__(self, oracle: Oracle, moment: Moment, search: bool) -> Reachable:
        if not self._attacker.rules.budget:
            raise FewpixError("Finding the reachable actions takes queries, which --budget 0 does not allow.")
        space = self.space
        affordable = min(MOST_EXACT, _EXACT_AT_FIRST + _EXACT_PER_STEP * moment.step - self._exact_queries)
        passing = self._sieve(oracle.frame) if self._sieve and self._too_dear < _MOST_TOO_DEAR else None
        if passing is not None and len(passing) <= affordable:
            return self._exactly(oracle, len(passing), _answers(oracle, space, passing))
        if space.pixels == 1 and _count(space) <= affordable:
            return self._exactly(oracle, _count(space), _every_pixel(oracle, space))
        self._too_dear += 1
        tried = np.array(list(self._winners.values()), np.int64).reshape(-1, space.pixels, 3)
        scans = space.pixels == 1 and len(space.positions) * len(space.extremes) <= self._attacker.rules.budget
        if search and scans:
            tried = extreme_pixels(space)
        found = _reached(oracle, space, _answers(oracle, space, tried), exact=False)
        self.queries += len(tried)
        while search and not scans and (aims := frozenset(range(len(oracle.clean))) - found.actions.keys()):
            result = self._attacker.propose(oracle, replace(moment, aims=aims))
            self.queries += result.queries
            if not result.success or result.candidate is None:
                break
            found.actions[result.action] = result.candidate
        for candidate in found.actions.values():
            if candidate is not None:
                self._winners[candidate.tobytes()] = self._winners.pop(candidate.tobytes(), candidate)
        while len(self._winners) > _WINNERS:
            del self._winners[next(iter(self._winners))]
        return found

    def _exactly(self, oracle: Oracle, count: int, answers: Iterable[Answered]) -> Reachable:
        """The set from all `count` candidates. It is not exact for a recurrent policy, whose memory each changes."""
        self.queries += count
        self._exact_queries += count
        return _reached(oracle, self.space, answers, exact=not (self._recurrent and count))


def _sieve(policy: Policy, space: PixelSpace) -> Callable[[np.ndarray], Ints] | None:
    if isinstance(policy, Filtered) and policy.reach is not None and space.pixels == 1:
        return Sieve(policy, policy.reach, space)
    return None


def _values(space: PixelSpace) -> Ints:
    return np.arange(256) if space.values == "any" else space.extremes


def _count(space: PixelSpace) -> int:
    return len(space.positions) * len(_values(space))


def _answers(oracle: Oracle, space: PixelSpace, candidates: Ints) -> Iterator[Answered]:
    for first in range(0, len(candidates), _AT_ONCE):
        batch = candidates[first : first + _AT_ONCE]
        yield batch, oracle.answer(space, batch)


def _every_pixel(oracle: Oracle, space: PixelSpace) -> Iterator[Answered]:
    values = _values(space)
    step = _AT_ONCE // len(values)
    for first in range(0, len(space.positions), step):
        candidates = single_pixels(space.positions[first : first + step], values)
        flat = candidates.reshape(-1, 1, 3)
        yield flat, oracle.answer_levels(space, candidates) if has_levels(space) else oracle.answer(space, flat)


def _reached(oracle: Oracle, space: PixelSpace, answers: Iterable[Answered], *, exact: bool) -> Reachable:
    """The actions that these candidates cause. Each gets the one that wins by most, as a query of its own confirms."""
    clean = int(oracle.clean.argmax())
    leads = action_leads(oracle.clean[None])[0]
    best: dict[int, Ints] = {}
    for candidates, probabilities in answers:
        own = action_leads(probabilities)
        for action in np.flatnonzero(own.max(axis=0) > leads).tolist():
            best[action], leads[action] = candidates[own[:, action].argmax()], own[:, action].max()
    within_reach = set(np.flatnonzero(leads > -NEAR_TIE).tolist()) - {clean}
    actions: dict[int, Ints | None] = {clean: None}
    for action in sorted(within_reach & best.keys()):
        if oracle.answer(space, best[action][None])[0].argmax() == action:
            actions[action] = best[action].copy()
    return Reachable(actions, frozenset(within_reach - actions.keys()), exact)


def action_leads(probabilities: Floats) -> Floats:
    """By how much each action's log-probability `[B, A]` is ahead of the best other's. A loser's lead is negative."""
    scores = safe_log(probabilities)
    second, first = np.partition(scores, -2, axis=1)[:, -2:, None].swapaxes(0, 1)
    return scores - np.where(scores == first, second, first)
