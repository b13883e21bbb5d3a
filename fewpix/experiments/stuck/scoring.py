"""Scores a candidate on many frames at once, and shows that to an optimizer as one black box with two actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ... import hooks
from ...arrays import Bools, Floats, Frames, Ints, safe_log, softmax
from ...components.component import Component
from ...errors import FewpixError
from ...objectives import EXTRAS, Objective, check_keywords, check_values, evaluate, on_frame, score_candidates
from ...policy import Differentiable, Oracle, State
from ...space import PixelSpace

_SHARPNESS = 10


def second_action(clean: Floats, perturbed: Floats) -> tuple[Floats, Bools]:
    """The objective that an optimizer maximises on `ManyFrames`. It has no point of success."""
    return perturbed[:, 1], np.zeros(len(perturbed), bool)


class ManyFrames(ABC):
    """Answers a candidate with `[1 - p, p]`, where p rises with the candidate's score over all the frames.

    Attributes:
        candidates, scores: all that it has been asked, and their scores, by batch.
    """

    clean: Floats

    def __init__(self, oracles: Sequence[Oracle]) -> None:
        self.frame, self._oracles = oracles[0].frame, oracles
        self.candidates: list[Ints] = []
        self.scores: list[Floats] = []

    def answer(self, space: PixelSpace, candidates: Ints) -> Floats:
        scores, p = self._score(space, candidates)
        self.candidates.append(candidates.copy())
        self.scores.append(scores)
        return np.column_stack([1 - p, p])

    @abstractmethod
    def _score(self, space: PixelSpace, candidates: Ints) -> tuple[Floats, Floats]:
        """The candidates' scores `[B]`, and their p."""

    @abstractmethod
    def _share(self, index: int, scores: Floats) -> Floats:
        """One frame's part `[B]` of the mean gain over clean play, given perturbed log-probabilities `[B, A]`."""

    def slopes(self, policy: Differentiable, space: PixelSpace, states: Sequence[State | None], grey: Frames) -> Floats:
        """The slopes `[C, H, W]` from a grey frame to the gain of each position's best extreme.

        A regret's own gradient is nearly zero, since clean frames have the least. So the gain is estimated from
        the first-order effects of each pixel on the actions, which takes a gradient for each frame and action.
        """
        from ...attackers.gradients import gradient  # it imports torch

        single = replace(space, pixels=1, patch=1, region=None)
        everywhere = np.array([np.insert(single.positions, 2, extreme, axis=1) for extreme in space.extremes])
        gains = np.zeros(everywhere[..., 0].size)
        for index, (oracle, state) in enumerate(zip(self._oracles, states, strict=True)):
            frame, actions = oracle.frame, np.eye(len(oracle.clean))
            by_action = [gradient(policy, single, frame, state, action, everywhere[0, :0]) for action in actions]
            changes = single.edits(frame, everywhere).apply(frame) - frame.astype(np.float64)
            effects = np.einsum("kchw,achw->khwa", changes, by_action).reshape(len(gains), -1)
            gains += self._share(index, safe_log(oracle.clean) + effects)
        maps = gains.reshape(len(everywhere), 1, *space.shape[1:])
        changes = single.edits(grey, everywhere).apply(grey) - grey.astype(np.float64)
        towards = np.take_along_axis(changes, maps.argmax(axis=0)[None], axis=0)[0]
        return maps.max(axis=0) * towards / np.square(towards).sum(axis=0)


class Regret(ManyFrames):
    """The default score: the harm that a candidate does, which is also its p.

    An action's regret is how far its clean log-probability lies below the best one's, in units of the policy's mean
    range. So Q-values and logits come out alike. The regrets are weighted by the perturbed probabilities, which are
    sharpened towards the greedy choice, and their mean r gives the harm r / (1 + r).
    """

    def __init__(self, oracles: Sequence[Oracle]) -> None:
        super().__init__(oracles)
        scores = safe_log(np.array([oracle.clean for oracle in oracles]))
        self._range = float(np.ptp(scores, axis=1).mean()) or 1.0
        self._regrets = (scores.max(axis=1, keepdims=True) - scores) / self._range
        self.clean = np.array([1.0, 0.0])

    def _score(self, space: PixelSpace, candidates: Ints) -> tuple[Floats, Floats]:
        mean = np.zeros(len(candidates))
        for index, oracle in enumerate(self._oracles):
            mean += self._share(index, safe_log(oracle.answer(space, candidates)))
        harms = mean / (1 + mean)
        return harms, harms

    def _share(self, index: int, scores: Floats) -> Floats:
        sharpened = softmax(_SHARPNESS / self._range * scores)
        return (sharpened * self._regrets[index]).sum(axis=1) / len(self._oracles)


class MeanValue(ManyFrames):
    """The score is an objective's mean value. Its gain g over the unpainted frames gives p = (1 + g / (1 + |g|)) / 2.

    The objective's verdicts are not used.
    """

    def __init__(
        self, oracles: Sequence[Oracle], steps: Sequence[int], objective: Objective, space: PixelSpace
    ) -> None:
        super().__init__(oracles)
        self._objectives = [on_frame(objective, space, o.frame, step) for o, step in zip(oracles, steps, strict=True)]
        self._unpainted = [self._value(index, oracle.clean[None])[0] for index, oracle in enumerate(oracles)]
        self.clean = np.array([0.5, 0.5])

    def _score(self, space: PixelSpace, candidates: Ints) -> tuple[Floats, Floats]:
        mean = np.zeros(len(candidates))
        for oracle, objective in zip(self._oracles, self._objectives, strict=True):
            values, _ = score_candidates(objective, oracle.clean, oracle.answer(space, candidates), candidates)
            mean += values / len(self._oracles)
        gain = mean - np.mean(self._unpainted)
        return mean, (1 + gain / (1 + np.abs(gain))) / 2

    def _share(self, index: int, scores: Floats) -> Floats:
        return (self._value(index, softmax(scores)) - self._unpainted[index]) / len(self._oracles)

    def _value(self, index: int, probabilities: Floats) -> Floats:
        return evaluate(self._objectives[index], self._oracles[index].clean, probabilities)[0]


def one_valued(given: object, action_names: Sequence[str], space: PixelSpace) -> Objective:
    """A new objective that has been told the actions' names. One with several values is refused."""
    recipe = Component[Objective].of("objective", given)
    objective = recipe.make()
    hooks.name_actions(objective)(action_names)
    check_keywords("objective", objective, EXTRAS)
    clean = softmax(np.arange(len(action_names), dtype=np.float64))
    on_blank = on_frame(objective, space, np.zeros(space.shape, np.uint8))
    if check_values(on_blank(clean, clean[None]), 1)[0].size > 1:
        raise FewpixError(f"stuck maximises one mean, but the objective {recipe.label} has several values.")
    return objective
