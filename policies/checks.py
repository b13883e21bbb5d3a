"""Checks on a policy's outputs and recurrent state, so that a fault is caught before it reaches a result."""

import functools
import warnings
from collections.abc import Callable

import numpy as np

from fewpix import FewpixError, Policy
from fewpix.errors import one_line
from fewpix.games.atari import Atari
from fewpix.games.base import Start
from fewpix.plugin import Floats, Frames, State, safe_log

FLAT = 0.1  # less than any zoo agent varies over real frames, and more than any does if it is scaled twice
_FRAMES, _APART = 8, 24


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


def warn_of_doubtful_input(policy: Policy) -> None:
    """Warn where an assumption about the input is likely to be wrong."""
    info = policy.info
    if info.assumed.get("scale", 1) < 1 and variation(policy) < FLAT:
        warnings.warn(
            f"The outputs of {info.name} hardly depend on real frames, which it is given in 0..1. "
            "If it takes 0..255, give --assume scale=1 (scale=1 in Python).",
            stacklevel=2,
        )
    if info.game is not None and info.assumed.get("colour") is False and info.input_shape[0] in (3, 12):
        warnings.warn(
            f"{info.name} takes {info.input_shape[0]} channels, and will be shown as many grey screens. "
            "If it takes colour, give --assume colour=true; colour=false confirms grey.",
            stacklevel=2,
        )


def check_probabilities(outputs: Floats) -> None:
    """Refuse rows that are not probabilities. Rounding passes, and NaN is left for the softmax to name."""
    if (outputs < 0).any() or (np.abs(outputs.sum(axis=-1) - 1) > 1e-2).any():
        raise FewpixError("Its outputs are not probabilities: they are negative or do not sum to 1. Are they logits?")


def count_actions(function: Callable[[Frames], Floats], shape: tuple[int, int, int], outputs: str) -> int:
    """Return a function's number of actions, after testing it for wrong shapes, NaNs and outputs that vary."""
    frames = noise_frames(3, shape)
    try:
        first, again, alone = function(frames), function(frames), function(frames[1:2])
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
    if not np.allclose(first, again, rtol=1e-6, atol=1e-7):
        raise FewpixError("Its outputs vary between calls. Turn off dropout, noise, sampling and recurrent state.")
    # Many dueling networks subtract the whole batch's mean advantage, which shifts all actions alike.
    shifts = (0.0, first[1].max() - alone[0].max())
    if not any(np.allclose(first[1], alone[0] + shift, rtol=1e-2, atol=1e-3) for shift in shifts):
        raise FewpixError("Its output for a frame depends on the rest of the batch. Put batch norm in eval mode.")
    if outputs == "probabilities":
        check_probabilities(first)
    elif first.min() >= 0 and np.allclose(first.sum(axis=1), 1, atol=1e-3):
        raise FewpixError(f"Its outputs sum to 1, so they are not {outputs}. Give outputs=probabilities.")
    return first.shape[1]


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
