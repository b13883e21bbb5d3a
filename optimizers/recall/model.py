"""A model of every action's response to every pixel: `contrast x exp(strength) x direction`.

Strength is a number and direction a vector over actions. Each is a sum of a few shared weights, and each weight
has a mean and a variance that a diagonal Kalman filter updates with every answer and lets drift between frames.
`model` is the strength belief's weights and slots, then the direction belief's.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from fewpix import plugin

compiled = plugin.compiled(error_model="numpy")
inlined = njit(inline="always")

_FAINT = 0.3  # an option with less than this share of its opposite's contrast is not worth a query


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
def to_options(pixels: Any, width: int) -> Any:
    """The options nearest to pixels `[k, 3]`."""
    return 2 * (pixels[:, 0] * width + pixels[:, 1]) + (pixels[:, 2] >> 7)


@compiled
def to_pixels(options: Any, width: int) -> Any:
    """The pixels `[k, 3]` of options."""
    return np.stack(((options >> 1) // width, (options >> 1) % width, 255 * (options & 1)), axis=1)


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
def promise(model: Any, contrast: Any, barred: Any, luck: Any, optimism: float) -> tuple[Any, Any]:
    """The options still worth a query, and an optimistic size for each one's effect."""
    options, sizes, count = np.empty(len(contrast), np.int64), np.empty(len(contrast), np.float32), 0
    for option in range(len(contrast)):
        if contrast[option] > _FAINT * contrast[option ^ 1] and not barred[option]:
            mean, variance = _strength(model[0], model[1], option)
            hope = mean + (np.float32(optimism) + luck[option]) * math.sqrt(variance)
            options[count], sizes[count] = option, contrast[option] * math.exp(hope)
            count += 1
    return options[:count], sizes[:count]


@compiled
def _aims(scores: Any, utility: Any) -> tuple[Any, Any]:
    """For each action: its strongest less useful rival, and its utility over the gap to that rival."""
    rival, worth = np.zeros(len(scores), np.int64), np.zeros(len(scores))
    for action in range(len(scores)):
        top = -np.inf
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
    progress = np.full((len(scores) if together else 1, len(options)), -np.inf)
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
                progress[action * together, i] = max(progress[action * together, i], gain)
    picks = np.zeros(min(count, open_options), np.int64)
    best, chosen = -np.inf, picks[:0]
    for row in progress:
        total = 0.0
        for k in range(len(picks)):
            i = row.argmax()
            picks[k], total = options[i], total + row[i]
            row[i] = -np.inf
        if total > best:
            best, chosen = total, picks.copy()
    return chosen


@compiled
def learn(
    model: Any, learnt: Any, contrast: Any, options: Any, effects: Any, floor: float, noises: tuple[float, float]
) -> None:
    """Update from queries: together, the options in row b changed the scores by `effects[b]`.

    The pixels of one query share the credit by their predicted sizes. One that a later pixel covers gets none.
    """
    strength, strength_slots, direction, direction_slots = model
    heading, shares = np.empty(1 + effects.shape[1], np.float32), np.empty(options.shape[1])
    for b, row in enumerate(options):
        miss = effects[b] - effects[b].mean()
        size = math.sqrt((miss**2).sum()) + floor
        for i, option in enumerate(row):
            shares[i] = contrast[option] * math.exp(_strength(strength, strength_slots, option)[0])
            for later in row[i + 1 :]:
                shares[i] *= later >> 1 != option >> 1
        predicted = math.sqrt((shares**2).sum())
        if predicted == 0:
            continue
        shares /= predicted

        surprise, spread = math.log(size / predicted), noises[0]
        for i, option in enumerate(row):
            spread += shares[i] ** 4 * _strength(strength, strength_slots, option)[1]
        for i, option in enumerate(row):
            for slot in strength_slots[option]:
                _note(learnt[0], slot)
                gain = strength[slot, 0] * shares[i] ** 2 / spread
                strength[slot, 1] += gain * surprise
                strength[slot, 0] *= 1 - gain * shares[i] ** 2

        miss /= size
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
