"""Recall's search under probability feedback: replay earlier successes, then improve one pixel at a time.

Once per frame and without a query, it finds the wanted actions by evaluating the objective as if each were certain. A
wanted action has a gap to its strongest rival, and the 256 strongest options are ranked by the share of it that they
are predicted to close. The prediction is optimistic where it is uncertain, to encourage exploration.

1. The first six queries alternate between the model's best guess and earlier winners against the same action,
   preferring recent ones with similar clean probabilities.
2. With one pixel, it then tries options in rank order.
3. With more, it replaces one pixel of the best candidate at a time, weakest first. Until 30% of the gap is closed, it
   also tries entirely new candidates.
"""

import functools
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fewpix import Evaluations, PixelSpace, Problem
from fewpix.plugin import Floats, Ints, Steps, Stepwise, rate_actions, safe_log

from . import model, tuning
from .winners import Winners

_SHORTLIST = 256  # options that are ranked in full; the rest are ranked by strength alone, now and then
_FRAMES_PER_SHORTLIST = 4
_QUERIES_PER_SHORTLIST = 16
_QUERIES_PER_WIDENING = 12  # batches widen as a search drags on, which trades a little foresight for time
_WIDEST_BATCH = 12


class Guide:
    """Learns from an episode's queries and suggests pixels. Its memory use does not grow with the episode's length."""

    def __init__(self, problem: Problem, scores: Floats) -> None:
        self._space = problem.space
        _, height, self._width = problem.space.shape
        self._extremes = len(problem.space.extremes)
        self._option_pixels, self._allowed = _lay_out(problem.space)
        grid = height, self._width, self._extremes
        self._strength = model.prior(tuning.STRENGTH, grid, 1)
        self._direction = model.prior(tuning.DIRECTION, grid, len(scores))
        self._model = (*self._strength[:2], *self._direction[:2])
        self._unit = scores.std() + 1e-9  # so that DQN's tiny differences and PPO's large ones look alike
        self._shortlist = np.empty(0, np.int64)
        self._frames = 0
        self._luck = problem.rng.normal(0, tuning.LUCK, 2 * len(self._option_pixels)).astype(np.float32)
        self.barred = np.zeros(len(self._option_pixels), bool)

    def begin(self, problem: Problem) -> None:
        """Start on a new frame, letting the model's weights drift towards their prior."""
        for belief in (self._strength, self._direction):
            model.drift(belief.weights, belief.learnt, belief.variance, belief.persistence)
        self._contrast = problem.space.contrast(problem.frame).astype(np.float32).ravel()
        self._rng = problem.rng
        self._pixels = problem.space.pixels
        self._utility = _utility(problem)
        self._frames, self._answers = self._frames + 1, 0
        self._stale_at = 0 if self._frames % _FRAMES_PER_SHORTLIST == 1 else 3
        self.barred[:] = False

    def options(self, pixels: Ints) -> Ints:
        """The options nearest to pixels `[..., 3]`."""
        options = np.empty(pixels.size // 3, np.int64)
        listed = np.ascontiguousarray(pixels).reshape(-1, 3)
        model.to_options(listed, self._width, self._extremes, self._space.nearest_extreme, options)
        return options.reshape(pixels.shape[:-1])

    def bar_positions(self, options: Ints) -> None:
        """Bar every value at the positions of these options."""
        self.barred.reshape(-1, self._extremes)[options // self._extremes] = True

    def learn(self, pixels: Ints, effects: Floats) -> None:
        """Update the model: adding the pixels `[B, k, 3]` changed the scores by `effects` `[B, A]`."""
        self._answers += len(pixels)
        learnt = self._strength.learnt, self._direction.learnt
        model.learn(
            self._model,
            learnt,
            self._contrast,
            self._extremes,
            self.options(pixels),
            effects / self._unit,
            tuning.FLOOR,
            tuning.NOISES,
        )

    def suggest(self, scores: Floats, count: int, *, together: bool = False, cautious: bool = False) -> Ints:
        """Suggest `[count, 3]` extreme pixels that are not barred, to add to a frame with these scores."""
        if self._answers >= self._stale_at:
            self._draw_shortlist()
        optimism = tuning.OPENING_OPTIMISM if cautious else tuning.OPTIMISM
        context = self._model, self._contrast, self.barred, self._some_luck()
        chosen = model.choose(*context, self._shortlist, scores, self._utility, count, together, optimism, tuning.DOUBT)
        if len(chosen) < count:  # nothing promising is left
            drawn = self._rng.integers(0, len(self._allowed), count - len(chosen))
            chosen = np.concatenate([chosen, self._allowed[drawn]])
        return self._option_pixels.take(chosen, axis=0)

    def weakest_first(self, candidate: Ints, scores: Floats) -> list[int]:
        """The places of a candidate's pixels, by what the model expects each to contribute."""
        options, nothing = self.options(candidate), np.zeros_like(self.barred)
        context = self._model, self._contrast, nothing, np.zeros(len(options), np.float32)
        ranked = model.choose(*context, options, scores, self._utility, len(options), True, 0.0, 0.0)
        standing = {option: place for place, option in enumerate(ranked[::-1].tolist())}
        return sorted(range(len(options)), key=lambda i: standing.get(options[i], -1))

    def progress(self, clean: Floats, scores: Floats) -> float:
        """Return the share of the clean margin against the most useful actions that these scores have closed."""
        wanted = self._utility > 0.99
        before, now = (values[~wanted].max() - values[wanted].max() for values in (clean, scores))
        return 1 - now / max(before, 1e-9)

    def _some_luck(self) -> NDArray[np.float32]:
        return self._luck[int(self._rng.random() * len(self.barred)) :]

    def _draw_shortlist(self) -> None:
        """Shortlist the strongest options that are not barred. Barred ones already listed stay, for the next frame."""
        context = self._model, self._contrast, self.barred, self._some_luck()
        options, sizes = np.empty(len(self.barred), np.int64), np.empty(len(self.barred), np.float32)
        count = model.promise(*context, tuning.SHORTLIST_OPTIMISM, options, sizes)
        options, sizes = options[:count], sizes[:count]
        length = max(_SHORTLIST, 4 * self._pixels)
        if len(options) > length:
            options = options[np.argpartition(sizes, -length)[-length:]]
        self._shortlist = np.concatenate([self._shortlist[self.barred[self._shortlist]][:length], np.sort(options)])
        self._stale_at = self._answers + min(_QUERIES_PER_SHORTLIST, max(3, self._answers))


@functools.lru_cache(maxsize=8)
def _lay_out(space: PixelSpace) -> tuple[Ints, Ints]:
    """The pixel of each option, `[options, 3]`, and the options that are allowed. The others never have contrast."""
    rows, columns, extreme = np.indices((*space.shape[1:], len(space.extremes))).reshape(3, -1)
    return np.column_stack([rows, columns, space.extremes[extreme]]), np.flatnonzero(space.allowed[rows, columns])


def _utility(problem: Problem) -> Floats:
    """What the objective would give for each action, from 0 for the clean one to 1 for the best."""
    values, action = rate_actions(problem.objective, problem.clean)[1], problem.clean.argmax()
    gains = np.maximum(values - values[action], 0)
    return gains / gains.max() if gains.any() else (np.arange(len(gains)) != action) * 1.0


class Guided(Stepwise):
    """Recall's model-guided search. The keyword arguments are the attributes of `Recall`."""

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
        scores = self._scores(told.probabilities)
        kept, before = self._lesson
        best = told.values.argmax()
        self._queries += len(told)
        if before is not None:
            self._guide.learn(told.candidates[:, kept:], scores - before)
        if told.values[best] > self._best_value:
            self._best_value, self._best, self._best_scores = told.values[best], told.candidates[best], scores[best]
        if not self._won and np.count_nonzero(told.success):
            self._won = True
            self._winners.add(self._clean, told.candidates[told.success.argmax()])

    def _suggest(self, scores: Floats, count: int, **how: bool) -> Ints:
        """Suggest pixels `[count, 3]`: the model's choice, or random ones without `ranking`."""
        if self.ranking:
            pixels = self._guide.suggest(scores, count, **how)
        else:
            pixels = self._space.sample(self._rng, count, extreme=True)[:, 0]
        if not self.extreme and self._space.values == "any":
            nearest = self._space.nearest_extreme
            shades = nearest.argsort(kind="stable").reshape(len(self._space.extremes), -1)  # each has as many
            pixels[:, 2] = shades[nearest[pixels[:, 2]], self._rng.integers(0, shades.shape[1], count)]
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
        """Yield a frame's first queries, alternating the successes of similar frames with the model's best guesses."""
        replays = islice(self._winners.nearest(self._clean), tuning.REPLAYS if self.replay else 0)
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
        """Yield a batch of candidates whose pixels are all new. With n pixels each, they explore n times faster."""
        pixels = self._space.pixels
        self._lesson = (0, self._clean)
        new = self._suggest(self._clean, self._batch() * pixels)
        self._guide.barred[self._guide.options(new)] = True
        yield new.reshape(pixels, -1, 3).transpose(1, 0, 2)

    def _replace(self, place: int, bases: dict[bytes, tuple[Floats, list[int]]]) -> Steps:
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
        guide.barred[done] = True
        guide.bar_positions(options)
        self._lesson = (len(base), scores)
        until = self._queries + tuning.TRIALS + self._queries // _QUERIES_PER_WIDENING
        while self._queries < until:
            candidates = np.empty((self._batch(), len(best), 3), np.int64)
            candidates[:, :-1], candidates[:, -1] = base, self._suggest(scores, len(candidates))
            new = guide.options(candidates[:, -1])
            guide.barred[new] = True
            done += new.tolist()
            yield candidates


def _key(options: Ints) -> bytes:
    return np.sort(options).tobytes()
