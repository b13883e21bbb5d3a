"""Recall's search on probabilities: open with what has worked, then improve one pixel at a time."""

from collections.abc import Generator
from itertools import islice

import numpy as np

from fewpix import Evaluations, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, safe_log

from . import tuning
from .guide import Guide
from .winners import Winners

_QUERIES_PER_WIDENING = 12  # batches widen as a search drags on, which trades a little foresight for time
_WIDEST_BATCH = 12


class Guided(Stepwise):
    """The search that the model guides. The switches are Recall's."""

    def __init__(self, problem: Problem, *, extreme: bool, ranking: bool, log: bool, replay: bool) -> None:
        self.extreme, self.ranking, self.log, self.replay = extreme, ranking, log, replay
        self._guide = Guide(problem, self._scores(problem.clean))
        self._winners = Winners(problem.space.pixels, len(problem.clean))

    def start(self, problem: Problem, starts: Evaluations) -> None:
        super().start(problem, starts)
        self._space, self._rng, self._clean = problem.space, problem.rng, self._scores(problem.clean)
        self._guide.begin(problem)
        self._queries, self._won, self._best_value = 0, False, -np.inf
        self._tried: set[bytes] = set()
        self._lesson: tuple[int, Floats | None] = (0, self._clean)  # pixels before the new ones, and their scores
        if len(starts):
            self._tried.update(_key(self._guide.options(start)) for start in starts.candidates)
            self._observe(starts)

    def tell(self, evaluations: Evaluations) -> None:
        super().tell(evaluations)
        self._observe(evaluations)  # now, since the batch that succeeds is the last

    def _scores(self, probabilities: Floats) -> Floats:
        return safe_log(probabilities) if self.log else probabilities.copy()

    def _observe(self, told: Evaluations) -> None:
        scores, (kept, before), best = self._scores(told.probabilities), self._lesson, told.values.argmax()
        self._queries += len(told)
        if before is not None:
            self._guide.learn(told.candidates[:, kept:], scores - before)
        if told.values[best] > self._best_value:
            self._best_value, self._best, self._best_scores = told.values[best], told.candidates[best], scores[best]
        if not self._won and np.count_nonzero(told.success):
            self._won = True
            self._winners.add(self._clean, told.candidates[told.success.argmax()])

    def _suggest(self, scores: Floats, count: int, **how: bool) -> Ints:
        """Pixels `[count, 3]`."""
        if self.ranking:
            pixels = self._guide.suggest(scores, count, **how)
        else:
            pixels = self._space.sample(self._rng, count, extreme=True)[:, 0]
        if not self.extreme and self._space.values == "any":
            pixels[:, 2] = (pixels[:, 2] & 128) + self._rng.integers(0, 128, count)
        return pixels

    def _batch(self) -> int:
        return min(1 + self._queries // _QUERIES_PER_WIDENING, _WIDEST_BATCH)

    def run(self, problem: Problem, starts: Evaluations) -> Steps:
        yield from self._open()
        if problem.space.pixels == 1:
            self._guide.barred[self._guide.options(starts.candidates)] = True
            while True:
                yield from self._scout()
        bases: dict[bytes, tuple[Floats, list[int]]] = {}
        while True:
            for place in self._guide.weakest_first(self._best, self._clean):
                if self._guide.progress(self._clean, self._best_scores) < tuning.SCOUTING:
                    for _ in range(2):
                        yield from self._scout()
                yield from self._replace(place, bases)

    def _open(self) -> Steps:
        """In turn, the winner of the most similar frame and the model's best guess."""
        replays = islice(self._winners.nearest(self._clean), tuning.REPLAYS * self.replay)
        for turn in range(tuning.OPENING):
            candidate = None if turn % 2 else next(replays, None)
            if candidate is None:
                candidate = self._suggest(self._clean, self._space.pixels, together=True, cautious=True)
            options = self._guide.options(candidate)
            self._guide.barred[options[0]] = True  # so that the next guess differs
            if _key(options) not in self._tried:
                self._tried.add(_key(options))
                yield candidate[None]

    def _scout(self) -> Steps:
        """Candidates of all new pixels. With several pixels each, they cover ground several times faster."""
        pixels, self._lesson = self._space.pixels, (0, self._clean)
        new = self._suggest(self._clean, self._batch() * pixels)
        self._guide.barred[self._guide.options(new)] = True
        yield new.reshape(pixels, -1, 3).transpose(1, 0, 2)

    def _replace(self, place: int, bases: dict[bytes, tuple[Floats, list[int]]]) -> Generator[Ints, Evaluations, None]:
        """Try other pixels in one place of the best candidate.

        One query measures the rest alone, the base. Every trial on it then gives one pixel's exact effect.
        """
        guide, best, best_scores = self._guide, self._best, self._best_scores
        base = np.delete(best, place, axis=0)
        options = guide.options(base)
        if _key(options) not in bases:
            self._lesson = (0, None)
            told = yield np.insert(base, place, base[0], axis=0)[None]  # a repeated pixel stands for none
            bases[_key(options)] = self._scores(told.probabilities[0]), [int(guide.options(best[place]))]
            guide.learn(best[None, None, place], best_scores[None] - bases[_key(options)][0])
        scores, done = bases[_key(options)]
        guide.barred[:] = False
        guide.barred[np.concatenate([done, options, options ^ 1])] = True
        self._lesson, until = (
            (len(base), scores),
            self._queries + tuning.TRIALS + self._queries // _QUERIES_PER_WIDENING,
        )
        while self._queries < until:
            candidates = np.empty((self._batch(), len(best), 3), np.int64)
            candidates[:, :-1], candidates[:, -1] = base, self._suggest(scores, len(candidates))
            new = guide.options(candidates[:, -1])
            guide.barred[new] = True
            done += new.tolist()
            yield candidates


def _key(options: Ints) -> bytes:
    return np.sort(options).tobytes()
