"""Array types, the check of users' frames, and shared operations on action probabilities."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import FewpixError

Frames = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

_TINY = np.finfo(np.float64).tiny


def newest_screen(frame: Frames, colour: bool) -> Frames:
    """The newest screen of a stack `[C, H, W]`, as an RGB image `[H, W, 3]`."""
    return np.ascontiguousarray(np.moveaxis(frame[[-3, -2, -1] if colour else [-1, -1, -1]], 0, -1))


def safe_log(probabilities: Floats) -> Floats:
    """Log-probabilities that stay finite when the policy is saturated."""
    return np.log(np.maximum(probabilities, _TINY))


def softmax(scores: NDArray[np.floating]) -> Floats:
    """Float64 probabilities along the last axis. (SciPy's costs more than a query on small batches.)"""
    weights = np.exp(scores.astype(np.float64) - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def check_frames(frames: ArrayLike, shape: tuple[int, int, int], *, batched: bool) -> Frames:
    """The frames as contiguous uint8, or an error that names the mistake. The input is never written to."""
    array = np.asarray(frames.cpu() if hasattr(frames, "cpu") else frames)  # a tensor may be on a GPU
    frame_shape = array.shape[1:] if batched else array.shape
    if frame_shape != shape:
        wanted = ", ".join(map(str, ("batch", *shape) if batched else shape))
        hint = _shape_hint(array.shape, shape)
        raise FewpixError(f"Expected frames of shape [{wanted}], not {list(array.shape)}.{hint}")
    if array.dtype.kind not in "iu":
        scaled = array.dtype.kind == "f" and array.max(initial=0) <= 1
        fix = "These look scaled to 0..1: pass (frames * 255).round()" if scaled else "Pass frames.round()"
        raise FewpixError(f"Frames must be uint8 in 0..255, not {array.dtype}. {fix}.astype('uint8').")
    if array.dtype != np.uint8 and array.size and not 0 <= array.min() <= array.max() <= 255:
        raise FewpixError(f"Frames must lie in 0..255, but these run from {array.min()} to {array.max()}.")
    return np.ascontiguousarray(array, dtype=np.uint8)


def _shape_hint(given: tuple[int, ...], shape: tuple[int, int, int]) -> str:
    if given == shape:
        return " The batch axis is missing: pass frame[None]."
    if given[-3:] == shape:
        return " There is a batch axis too many: index or squeeze it."
    if given[-3:] == (*shape[1:], shape[0]):
        return " These are channels-last: pass np.moveaxis(frames, -1, -3)."
    if (210, 160) in (given[-2:], given[-3:-1]):
        return " These are raw Atari screens: fewpix.play_frames(policy) gives preprocessed frames."
    return ""
