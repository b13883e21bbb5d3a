"""A model of every action's response to every pixel: `contrast x exp(strength) x direction`.

An option is a position of the frame with one of the space's E extreme values, numbered `E * position + extreme`. E is a
power of two, and `option ^ 1` has the opposite value. Each feature splits the options into groups that share one
weight, so that a query about one pixel also informs its neighbours, and the pixels that a strided network treats alike.

Strength is a number and direction a vector over actions. Each is a sum of a few shared weights, and each weight
has a mean and a variance that a diagonal Kalman filter updates with every answer and lets drift between frames.
`model` is the strength belief's weights and slots, then the direction belief's.

An option's effect is the change in the log-probabilities, less their mean change, and its contrast is its distance from
the clean pixel or patch. The groups are squares of side 4 to 16, short rows and columns, single options, and positions
equal modulo 4. Some weights decay within a few frames, to follow moving objects, and most over hundreds.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fewpix import plugin
from fewpix.plugin import Ints

Singles = NDArray[np.float32]
compiled = plugin.compiled(error_model="numpy")
inlined = njit(inline="always")
_NO_WRAPPERS: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # they are slow to compile
inner = njit(error_model="numpy", **_NO_WRAPPERS)

_FAINT = 0.3  # an option with less than this share of its opposite's contrast is not worth a query


class Feature(NamedTuple):
    """A grouping of options: by cells of `rows x columns` (0: the whole axis), and by position modulo `period`."""

    rows: int
    columns: int
    variance: float  # of a weight, before any answer
    persistence: float  # the correlation of a weight from one attacked frame to the next
    by_value: bool = True
    period: int = 1
    offset: int = 0


class Belief(NamedTuple):
    """An independent Gaussian belief about every weight of the model."""

    weights: Singles  # [weights, 1 + size]: the variance, then the mean
    slots: NDArray[np.uint32]  # [options, features]: each option's weights
    learnt: NDArray[np.int32]  # how many weights have left their prior, a list of them, then a flag for every weight
    variance: Singles  # per weight, as in Feature
    persistence: Singles


def prior(features: tuple[Feature, ...], grid: tuple[int, int, int], size: int) -> Belief:
    """Return the belief before any query about the options `(H, W, E)`, with weights of `size` numbers each."""
    slots, variance, persistence = _lay_out(features, grid)
    weights = np.zeros((len(variance), 1 + size), np.float32)
    weights[:, 0] = variance
    return Belief(weights, slots, np.zeros(1 + 2 * len(weights), np.int32), variance, persistence)


@functools.lru_cache(maxsize=8)
def _lay_out(features: tuple[Feature, ...], grid: tuple[int, int, int]) -> tuple[NDArray[np.uint32], Singles, Singles]:
    """Number every feature's groups, one feature after another."""
    row, column, extreme = np.indices(grid).reshape(3, -1)
    slots: list[Ints] = []
    counts: list[int] = []
    for feature in features:
        keys = [extreme * feature.by_value, row % feature.period, column % feature.period]
        keys += [(at + feature.offset) // cell for at, cell in ((row, feature.rows), (column, feature.columns)) if cell]
        sizes = [key.max() + 1 for key in keys]
        slots.append(sum(counts) + np.ravel_multi_index(keys, sizes))
        counts.append(int(np.prod(sizes)))
    variance = np.array([feature.variance for feature in features], np.float32).repeat(counts)
    persistence = np.array([feature.persistence for feature in features], np.float32).repeat(counts)
    return np.stack(slots, axis=1).astype(np.uint32), variance, persistence


@compiled
def drift(weights: Any, learnt: Any, variance: Any, persistence: Any) -> None:
    """Move every weight that has learnt something one frame's worth back towards its prior."""
    for w in learnt[1 : 1 + learnt[0]]:
        if weights[w, 0] < variance[w]:
            keep = persistence[w]
            weights[w, 0] = variance[w] - keep * keep * (variance[w] - weights[w, 0])
            for k in range(1, weights.shape[1]):
                weights[w, k] *= keep


@compiled
def to_options(pixels: Any, width: int, extremes: int, nearest_extreme: Any, options: Any) -> None:
    """Write the options nearest to pixels `[k, 3]`."""
    for i in range(len(pixels)):
        options[i] = extremes * (pixels[i, 0] * width + pixels[i, 1]) + nearest_extreme[pixels[i, 2]]


@inlined
def _note(learnt: Any, slot: int) -> None:
    size = len(learnt) // 2
    if not learnt[1 + size + slot]:
        learnt[0] += 1
        learnt[learnt[0]], learnt[1 + size + slot] = slot, 1


@inlined
def _strength(weights: Any, slots: Any, option: int) -> tuple[Any, Any]:
    mean = variance = np.float32(0)
    for f in range(slots.shape[1]):
        variance += weights[slots[option, f], 0]
        mean += weights[slots[option, f], 1]
    return mean, variance


@inlined
def _direction(weights: Any, slots: Any, option: int, out: Any) -> None:
    """Write the variance, then the mean vector."""
    for k in range(len(out)):
        total = np.float32(0)
        for f in range(slots.shape[1]):
            total += weights[slots[option, f], k]
        out[k] = total


@compiled
def promise(model: Any, contrast: Any, barred: Any, luck: Any, optimism: float, options: Any, sizes: Any) -> int:
    """Write the options still worth a query, and an optimistic size for each one's effect. Returns their count."""
    count = 0
    for option in range(len(contrast)):
        if contrast[option] > _FAINT * contrast[option ^ 1] and not barred[option]:
            mean, variance = _strength(model[0], model[1], option)
            hope = mean + (np.float32(optimism) + luck[option]) * math.sqrt(variance)
            options[count], sizes[count] = option, contrast[option] * math.exp(hope)
            count += 1
    return count


@inner
def _aims(scores: Any, utility: Any) -> tuple[Any, Any]:
    """For each action: its strongest less useful rival, and its utility over the gap to that rival."""
    rival, worth = np.empty(len(scores), np.int64), np.empty(len(scores), np.float64)
    for action in range(len(scores)):
        top, rival[action] = -np.inf, 0
        for other in range(len(scores)):
            if utility[other] < utility[action] - 0.01 and scores[other] > top:
                top, rival[action] = scores[other], other
        worth[action] = utility[action] / (abs(top - scores[action]) + 1e-9)
    return rival, worth


@compiled
def choose(
    model: Any,
    contrast: Any,
    barred: Any,
    luck: Any,
    options: Any,
    scores: Any,
    utility: Any,
    count: int,
    together: bool,
    optimism: float,
    doubt: float,
) -> Any:
    """Up to `count` options, best first, by their optimistic progress from `scores` towards a useful action.

    `together`, they all serve one action, as the pixels of one candidate; otherwise each serves its own best.
    """
    rival, worth = _aims(scores, utility)
    aims, length = len(scores) if together else 1, len(options)
    progress = np.empty(aims * length, np.float64)  # by aim, then by option
    for i in range(len(progress)):
        progress[i] = -np.inf
    heading, open_options = np.empty(1 + len(scores), np.float32), 0
    for i, option in enumerate(options):
        if barred[option] or contrast[option] == 0:
            continue
        open_options += 1
        mean, variance = _strength(model[0], model[1], option)
        size = contrast[option] * math.exp(mean + (optimism + luck[i]) * math.sqrt(variance))
        _direction(model[2], model[3], option, heading)
        slack = doubt * math.sqrt(heading[0])
        for action in range(len(scores)):
            if worth[action] > 0:
                gain = worth[action] * size * (heading[1 + action] - heading[1 + rival[action]] + slack)
                at = action * together * length + i
                progress[at] = max(progress[at], gain)
    count, best, chosen = min(count, open_options), -np.inf, -1
    picks = np.empty(aims * count, np.int64)
    for aim in range(aims):
        total, row = 0.0, progress[aim * length : (aim + 1) * length]
        for k in range(count):
            top = 0
            for i in range(length):
                top = i if row[i] > row[top] else top
            picks[aim * count + k], total = options[top], total + row[top]
            row[top] = -np.inf
        if total > best:
            best, chosen = total, aim
    return picks[:0] if chosen < 0 else picks[chosen * count : (chosen + 1) * count]


@inner
def _norm(vector: Any) -> float:
    total = 0.0
    for value in vector:
        total += value * value
    return math.sqrt(total)


@inner
def _divide(vector: Any, by: float) -> None:
    for i in range(len(vector)):
        vector[i] /= by


@compiled
def learn(
    model: Any,
    learnt: Any,
    contrast: Any,
    extremes: int,
    options: Any,
    effects: Any,
    floor: float,
    noises: tuple[float, float],
) -> None:
    """Update from queries: together, the options in row b changed the scores by `effects[b]`.

    The pixels of one query share the credit by their predicted sizes. One that a later pixel covers gets none.
    """
    strength, strength_slots, direction, direction_slots = model
    heading, shares = np.empty(1 + effects.shape[1], np.float32), np.empty(options.shape[1], np.float64)
    miss = np.empty(effects.shape[1], np.float64)
    for b, row in enumerate(options):
        total = 0.0
        for action in range(len(miss)):
            total += effects[b, action]
        for action in range(len(miss)):
            miss[action] = effects[b, action] - total / len(miss)
        size = _norm(miss) + floor
        for i, option in enumerate(row):
            shares[i] = contrast[option] * math.exp(_strength(strength, strength_slots, option)[0])
            for later in row[i + 1 :]:
                shares[i] *= (later ^ option) >= extremes  # their positions differ
        predicted = _norm(shares)
        if predicted == 0:
            continue
        _divide(shares, predicted)

        surprise, spread = math.log(size / predicted), noises[0]
        for i, option in enumerate(row):
            spread += shares[i] ** 4 * _strength(strength, strength_slots, option)[1]
        for i, option in enumerate(row):
            for slot in strength_slots[option]:
                _note(learnt[0], slot)
                gain = strength[slot, 0] * shares[i] ** 2 / spread
                strength[slot, 1] += gain * surprise
                strength[slot, 0] *= 1 - gain * shares[i] ** 2

        _divide(miss, size)
        spread = noises[1]
        for i, option in enumerate(row):
            _direction(direction, direction_slots, option, heading)
            spread += shares[i] ** 2 * heading[0]
            for action in range(len(miss)):
                miss[action] -= shares[i] * heading[1 + action]
        for i, option in enumerate(row):
            for slot in direction_slots[option]:
                _note(learnt[1], slot)
                gain = direction[slot, 0] * shares[i] / spread
                for action in range(len(miss)):
                    direction[slot, 1 + action] += gain * miss[action]
                direction[slot, 0] *= 1 - gain * shares[i]
