"""Checks on a policy's outputs and recurrent state, so that a fault is caught before it reaches a result."""

import functools
import re
from collections.abc import Callable, Iterable

import numpy as np

from fewpix import FewpixError, Policy
from fewpix.plugin import Atari, Floats, Frames, Start, State, one_line, safe_log

from .facts import GIVE_SCALE

CONTINUOUS = "Its actions are not discrete, so it has no action probabilities to attack."
FLAT = 0.1  # less than any zoo agent varies over real frames, and more than any does if it is scaled twice
_FRAMES, _APART = 8, 24
_REPEATS = 32  # calls in which to catch a function that is only sometimes random


class OutOfScope(FewpixError):
    """The agent does not map images to discrete actions, so no other way of loading it would help."""


def check_discrete(names: Iterable[str]) -> None:
    """Refuse a network whose tensors are named as those of a Gaussian or deterministic continuous policy."""
    if any(re.search(r"(^|\.)(actor_|dist\.)?log_?std(\.|$)|^actor\.mu\.|^fc_logstd\.", name) for name in names):
        raise OutOfScope(CONTINUOUS)


def noise_frames(count: int, shape: tuple[int, int, int]) -> Frames:
    """Uniformly random uint8 frames `[count, C, H, W]`, from a fixed seed."""
    return np.random.default_rng(0).integers(0, 256, (count, *shape), dtype=np.uint8)


def real_frames(game: str | None, shape: tuple[int, int, int]) -> Frames:
    """A few frames of random play, stretched to a shape. They are of Space Invaders if the game is not known."""
    frames = _random_play(game or "SpaceInvaders")
    for axis, size in enumerate(shape, start=1):
        frames = frames.take(np.arange(size) * frames.shape[axis] // size, axis=axis)
    return frames


@functools.cache
def _random_play(game: str) -> Frames:
    atari, rng, frames = Atari(game=game), np.random.default_rng(0), []
    with atari.make(Start()) as episode:
        episode.reset(seed=0)
        for _ in range(_FRAMES):
            action = int(rng.integers(len(atari.action_names)))
            frames.append([episode.step(action)[0] for _ in range(_APART)][-1])
    return np.array(frames)


def variation(policy: Policy) -> float:
    """The most that an action's log-probability, less the mean of all, varies over real frames."""
    frames = real_frames(policy.game, policy.info.input_shape)
    scores = safe_log(np.array([policy.bind(frame).clean for frame in frames]))
    return float(np.ptp(scores - scores.mean(axis=1, keepdims=True), axis=0).max())


def check_scale(policy: Policy) -> Policy:
    """Return the policy, unless its scale was assumed and its outputs give reason to doubt that."""
    if policy.info.assumed.get("scale", 1) < 1 and variation(policy) < FLAT:
        raise FewpixError(
            f"Its outputs hardly depend on real frames in 0..1, so it is untrained or takes 0..255. {GIVE_SCALE}"
        )
    return policy


def check_probabilities(outputs: Floats) -> None:
    """Refuse rows that are not probabilities. Rounding passes, and NaN is left for the softmax to name."""
    if (outputs < 0).any() or (np.abs(outputs.sum(axis=-1) - 1) > 1e-2).any():
        raise FewpixError("Its outputs are not probabilities: they are negative or do not sum to 1. Are they logits?")


def count_actions(
    function: Callable[[Frames], Floats], shape: tuple[int, int, int], outputs: str, game: str | None
) -> int:
    """Return a function's number of actions, after testing it for wrong shapes, NaNs and outputs that vary."""
    frames = noise_frames(3, shape)
    try:
        first, alone = function(frames), function(frames[1:2])
    except Exception as error:
        raise FewpixError(
            f"It failed on a batch of frames {list(frames.shape)}: {one_line(error)} "
            "(input_shape, channels_last and scale describe its input)."
        ) from error
    if first.ndim != 2 or len(first) != len(frames) or alone.shape != (1, first.shape[1]):
        raise FewpixError(
            f"It must return [batch, actions], but gave {list(first.shape)} for 3 frames and {list(alone.shape)} for 1."
        )
    if not np.isfinite(first.max(axis=1)).all():
        raise FewpixError("It gave NaN or infinite outputs.")
    # Noise can saturate a network, and so hide randomness that shows in play.
    _check_repeats(function, frames if game is None else np.concatenate([frames, real_frames(game, shape)]))
    # Many dueling networks subtract the whole batch's mean advantage, which shifts all actions alike.
    shifts = (0.0, first[1].max() - alone[0].max())
    if not any(np.allclose(first[1], alone[0] + shift, rtol=1e-2, atol=1e-3) for shift in shifts):
        raise FewpixError("Its output for a frame depends on the rest of the batch. Put batch norm in eval mode.")
    if outputs == "probabilities":
        check_probabilities(first)
    elif first.min() >= 0 and np.allclose(first.sum(axis=1), 1, atol=1e-3):
        raise FewpixError(f"Its outputs sum to 1, so they are not {outputs}. Give outputs=probabilities.")
    return first.shape[1]


def _check_repeats(function: Callable[[Frames], Floats], frames: Frames) -> None:
    first = function(frames).copy()  # a function may return the same array each time
    if not all(np.allclose(first, function(frames), rtol=1e-6, atol=1e-7, equal_nan=True) for _ in range(_REPEATS)):
        raise FewpixError("Its outputs vary between calls. Turn off dropout, noise, sampling and recurrent state.")


def check_state(state: State | None, size: int) -> State | None:
    """Validate a recurrent state and return a float32 copy, so that the caller cannot change an oracle's state."""
    if state is None:
        return None
    if size == 0:
        raise FewpixError("This policy is not recurrent, so it takes no state.")
    copied = np.array(state, np.float32)
    if copied.shape != (size,) or not np.isfinite(copied).all():
        raise FewpixError(f"The state must be {size} finite numbers, as next_state gives them, or None.")
    return copied
