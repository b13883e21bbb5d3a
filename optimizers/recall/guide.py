"""The model at work on one episode: it learns from answers, and says which pixels to try next."""

import functools

import numpy as np
from numpy.typing import NDArray

from fewpix import Problem
from fewpix.plugin import Floats, Ints, rate_actions

from . import features, model, tuning

_SHORTLIST = 256  # options that are ranked in full; the rest are ranked by strength alone, now and then
_FRAMES_PER_SHORTLIST = 4
_QUERIES_PER_SHORTLIST = 16


class Guide:
    """Its size depends on the frame's size and the number of actions, never on the episode's length."""

    def __init__(self, problem: Problem, scores: Floats) -> None:
        _, height, self._width = problem.space.shape
        self._strength = features.prior(tuning.STRENGTH, height, self._width, 1)
        self._direction = features.prior(tuning.DIRECTION, height, self._width, len(scores))
        self._model = (*self._strength[:2], *self._direction[:2])
        self._unit = scores.std() + 1e-9  # so that DQN's tiny differences and PPO's large ones look alike
        self._shortlist, self._frames = np.empty(0, np.int64), 0
        self._luck = problem.rng.normal(0, tuning.LUCK, 4 * height * self._width).astype(np.float32)
        self.barred = np.zeros(2 * height * self._width, bool)

    def begin(self, problem: Problem) -> None:
        """Turn to a new frame."""
        for belief in (self._strength, self._direction):
            model.drift(belief.weights, belief.learnt, belief.variance, belief.persistence)
        self._contrast = problem.space.contrast(problem.frame).astype(np.float32).ravel()
        self._rng, self._pixels, self._utility = problem.rng, problem.space.pixels, _utility(problem)
        self._frames, self._answers = self._frames + 1, 0
        self._stale_at = 0 if self._frames % _FRAMES_PER_SHORTLIST == 1 else 3
        self.barred[:] = False

    def options(self, pixels: Ints) -> Ints:
        """The options nearest to pixels `[..., 3]`."""
        options = np.empty(pixels.size // 3, np.int64)
        model.to_options(np.ascontiguousarray(pixels).reshape(-1, 3), self._width, options)
        return options.reshape(pixels.shape[:-1])

    def learn(self, pixels: Ints, effects: Floats) -> None:
        """Adding the pixels `[B, k, 3]` changed the scores by `effects` `[B, A]`."""
        self._answers += len(pixels)
        learnt = self._strength.learnt, self._direction.learnt
        model.learn(
            self._model,
            learnt,
            self._contrast,
            self.options(pixels),
            effects / self._unit,
            tuning.FLOOR,
            tuning.NOISES,
        )

    def suggest(self, scores: Floats, count: int, *, together: bool = False, cautious: bool = False) -> Ints:
        """`[count, 3]` extreme pixels that are not barred, to add to a frame with these scores."""
        if self._answers >= self._stale_at:
            self._draw_shortlist()
        optimism = tuning.OPENING_OPTIMISM if cautious else tuning.OPTIMISM
        context = self._model, self._contrast, self.barred, self._some_luck()
        chosen = model.choose(*context, self._shortlist, scores, self._utility, count, together, optimism, tuning.DOUBT)
        if len(chosen) < count:  # nothing promising is left
            chosen = np.concatenate([chosen, self._rng.integers(0, len(self.barred), count - len(chosen))])
        return _pixels(len(self.barred), self._width).take(chosen, axis=0)

    def weakest_first(self, candidate: Ints, scores: Floats) -> list[int]:
        """The places of a candidate's pixels, by what the model expects each to contribute."""
        options, nothing = self.options(candidate), np.zeros_like(self.barred)
        context = self._model, self._contrast, nothing, np.zeros(len(options), np.float32)
        ranked = model.choose(*context, options, scores, self._utility, len(options), True, 0.0, 0.0)
        standing = {option: place for place, option in enumerate(ranked[::-1].tolist())}
        return sorted(range(len(options)), key=lambda i: standing.get(options[i], -1))

    def progress(self, clean: Floats, scores: Floats) -> float:
        """How much of the way from the clean scores to the nearest of the most useful actions these have come."""
        wanted = self._utility > 0.99
        before, now = (own[~wanted].max() - own[wanted].max() for own in (clean, scores))
        return 1 - now / max(before, 1e-9)

    def _some_luck(self) -> NDArray[np.float32]:
        return self._luck[int(self._rng.random() * len(self.barred)) :]

    def _draw_shortlist(self) -> None:
        """The strongest open options. Barred ones that were on it stay: the next frame may want them."""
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
def _pixels(options: int, width: int) -> Ints:
    """The pixel of each option, `[options, 3]`."""
    return np.ascontiguousarray(np.indices((options // (2 * width), width, 2)).reshape(3, -1).T * [1, 1, 255])


def _utility(problem: Problem) -> Floats:
    """What the objective would give for each action, from 0 for the clean one to 1 for the best."""
    values, action = rate_actions(problem.objective, problem.clean)[1], problem.clean.argmax()
    gains = np.maximum(values - values[action], 0)
    return gains / gains.max() if gains.any() else (np.arange(len(gains)) != action) * 1.0
