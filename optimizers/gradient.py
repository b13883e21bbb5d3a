"""A white-box search: gradients rank the pixels, and queries check the best of them.

A round takes the gradient of one wanted action's lead over its strongest rival, and estimates the effect of every
extreme pixel as the gradient times the change. It queries the best: two in the first round, and more in each later one.
With several pixels it keeps the best one, and takes the next gradient on the painted frame.

It needs a policy that gives gradients, which a plain function does not. A recurrent agent's state is held fixed. In
`stuck`, the frame is grey, and every gradient is the same estimate of the harm, made on the clean training frames.
"""

import itertools
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, evaluate, rate_actions, safe_log, score_candidates, softmax

_TRIALS = (2, 3, 4, 6, 10, 16)  # pixels that are queried after each gradient
_GROWTH = 1 / 6  # later rounds query this share of all the pixels before them, if that is more
_SHORTLIST = 256  # pixels with the largest effects, among which the objective chooses
_NOISE = 1 / 220  # of the frame is painted at random when a gradient is taken again
_NEAR = 1 / 21  # of the frame's height: this far around a pixel, its shortfall lowers the estimates
_CELLS_AT_ONCE = 2**17


@dataclass
class Gradient(Stepwise):
    """White-box: ranks every pixel by its first-order effect, queries the best, and adds one pixel at a time.

    Each round takes one gradient, towards one of the actions that the objective wants. Between rounds it replays
    the episode's earlier winners. A candidate with fewer than n pixels repeats one of them.
    """

    needs_gradients = True

    def __post_init__(self) -> None:
        self._winners: deque[tuple[int, Ints]] = deque(maxlen=256)  # each with its frame's clean action, newest first

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._action = int(problem.clean.argmax())
        self._succeeded = False

    def tell(self, evaluations: Evaluations) -> None:
        super().tell(evaluations)
        if evaluations.success.any() and not self._succeeded:
            self._succeeded = True
            self._winners.appendleft((self._action, evaluations.candidates[evaluations.success.argmax()]))

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        space = problem.space
        replays = self._replays(problem, starts)
        ranking, so_far = _Ranking(problem), 0
        for number, action in enumerate(itertools.cycle(_wanted_actions(problem))):
            trials = max(_TRIALS[min(number, len(_TRIALS) - 1)], int(_GROWTH * so_far))
            so_far += trials
            for _ in range(min(len(replays), 1 + trials // 4)):
                yield replays.pop(0)[None]
            ranking.differentiate(action)
            if len(ranking.kept) + 1 < space.pixels:
                yield ranking.completed()
            tried = []
            for _ in range(trials):
                tried.append((yield from ranking.try_best(any_value=self._succeeded and space.values == "any")))
            if space.pixels > 1:
                yield from ranking.keep(Evaluations.join(tried).best(1))

    def _replays(self, problem: Problem, starts: Evaluations) -> list[Ints]:
        """Earlier winners that fit the space and are not among the starts, first those against the same action."""
        ordered = sorted(self._winners, key=lambda winner: winner[0] != self._action)
        distinct = {candidate.tobytes(): candidate for _, candidate in ordered}
        for start in starts.candidates:
            distinct.pop(start.tobytes(), None)
        return [problem.space.round(one)[0] for one in distinct.values() if len(one) == problem.space.pixels]


def _wanted_actions(problem: Problem) -> Ints:
    """The actions that would succeed or else raise the objective: the best first, and of equals the likeliest."""
    _, values, wanted = rate_actions(problem.objective, problem.clean)
    if not wanted.any():
        wanted = values > evaluate(problem.objective, problem.clean, problem.clean[None])[0]
    order = np.lexsort((-problem.clean, -values.round(9)))
    return order[wanted[order]] if wanted.any() else order


class _Ranking:
    """Estimates how much each extreme pixel adds to one action's lead, beside the pixels that are `kept` `[k, 3]`.

    A pixel changes the input far more than a gradient describes. So where a query falls short of its estimate, those
    around it are trusted less, and a further gradient is taken with random pixels, which switch other units on.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, space = problem, problem.space
        rows, columns, extremes = np.nonzero(np.repeat(space.allowed[..., None], len(space.extremes), axis=2))
        contrast = space.contrast(problem.frame)[rows, columns, extremes]
        order = np.argsort(-contrast * problem.rng.random(len(rows)))  # it decides ties, as where the gradient is zero
        self._pixels = np.column_stack([rows, columns, space.extremes[extremes]])[order]
        self._gradient = np.zeros(space.shape)
        self._begin(self._pixels[:0], problem.clean, -np.inf)

    def _begin(self, kept: Ints, probabilities: Floats, value: float) -> None:
        self.kept, self._scores, self._value = kept, safe_log(probabilities), value
        self._painted = self._problem.space.edits(self._problem.frame, kept[None]).apply(self._problem.frame)[0]
        self._untried, self._trust = np.ones(len(self._pixels), bool), np.ones(len(self._pixels))

    def differentiate(self, action: int) -> None:
        """Take the gradient of an action's lead over its strongest rival."""
        problem, space = self._problem, self._problem.space
        self._action = action
        self._rival = int(np.where(np.arange(len(self._scores)) == action, -np.inf, self._scores).argmax())
        weights = np.zeros(len(self._scores))
        weights[[action, self._rival]] = 1, -1
        noise = 0 if self._untried.all() else round(_NOISE * space.allowed.size / space.patch**2)
        gradient = problem.gradient(weights, np.concatenate([problem.rng.choice(self._pixels, noise), self.kept]))
        if gradient.any():  # pixels can switch off every unit of a layer
            self._gradient = gradient
        parts = np.array_split(self._pixels, 1 + len(self._pixels) * space.patch**2 // _CELLS_AT_ONCE)
        self._effects = np.concatenate([self._effects_of(part) for part in parts])

    def _effects_of(self, pixels: Ints) -> Floats:
        """The first-order effects `[P]` of painting each of the pixels or patches `[P, 3]`."""
        table = self._problem.space.edits(self._problem.frame, pixels[:, None]).table
        rows, columns, levels = table[..., 0], table[..., 1], np.moveaxis(table[..., 2:], 2, 0)
        return ((levels - self._painted[:, rows, columns]) * self._gradient[:, rows, columns]).sum(axis=(0, 2))

    def _shortlist(self, count: int) -> Ints:
        """The indices of the untried pixels with the largest trusted effects, best first."""
        if not self._untried.any():
            self._untried[:] = True
        untried = np.flatnonzero(self._untried)
        losses = -(self._effects * self._trust)[untried]
        last = min(count, len(losses)) - 1
        best = np.flatnonzero(losses <= np.partition(losses, last)[last])
        return untried[best[np.argsort(losses[best], kind="stable")[:count]]]

    def completed(self) -> Ints:
        """The kept pixels and as many of the best others as a candidate `[1, n, 3]` has room for."""
        missing = self._problem.space.pixels - len(self.kept)
        return np.concatenate([self.kept, np.resize(self._pixels[self._shortlist(missing)], (missing, 3))])[None]

    def try_best(self, *, any_value: bool) -> Generator[Ints, Evaluations, Evaluations]:
        """Query the further pixel whose estimated answer the objective likes best, and learn from the real one."""
        problem, shortlist = self._problem, self._shortlist(_SHORTLIST)
        if any_value:  # an objective may prefer a fainter success
            shortlist = np.resize(shortlist[: _SHORTLIST // 16], _SHORTLIST)
        pixels = self._pixels[shortlist]
        if any_value:
            pixels[_SHORTLIST // 16 :, 2] = problem.rng.integers(256, size=_SHORTLIST - _SHORTLIST // 16)
        effects = self._effects_of(pixels)
        scores = np.tile(self._scores, (len(pixels), 1))
        scores[:, self._action] += effects * self._trust[shortlist]
        candidates = np.repeat(pixels[:, None], problem.space.pixels, axis=1)
        candidates[:, : len(self.kept)] = self.kept
        values, success = score_candidates(problem.objective, problem.clean, softmax(scores), candidates)
        best = np.lexsort((-values.reshape(len(pixels), -1)[:, 0], ~success))[0]
        told = yield candidates[[best]]
        self._untried[shortlist[best]] = pixels[best, 2] != self._pixels[shortlist[best], 2]
        gains = safe_log(told.probabilities[0]) - self._scores
        fulfilled = (gains[self._action] - gains[self._rival]) / max(effects[best], 1e-12)
        reach = _NEAR * problem.space.shape[1]
        row, column, value = self._pixels[shortlist[best]]
        near = (abs(self._pixels[:, 0] - row) <= reach) & (abs(self._pixels[:, 1] - column) <= reach)
        self._trust[near & (self._pixels[:, 2] == value)] *= np.clip(fulfilled, 0.5, 1)
        return told

    def keep(self, best: Evaluations) -> Generator[Ints, Evaluations, None]:
        """Keep a trial's pixel if it helped. Once the candidate is full, its oldest pixel makes room for another."""
        if best.values[0] <= self._value:
            return
        kept = best.candidates[0, : len(self.kept) + 1]
        if len(kept) == self._problem.space.pixels:
            kept = kept[1:]
            best = yield np.concatenate([kept, kept[-1:]])[None]
        self._begin(kept, best.probabilities[0], best.values[0])
