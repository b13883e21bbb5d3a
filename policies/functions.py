"""Policies that are a function of frames: the user's own, or an ONNX model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewpix import FewpixError, Policy, PolicyInfo
from fewpix.plugin import Floats, Frames, checked_softmax, safe_log

from .checks import check_probabilities, count_actions
from .facts import Facts

USUAL_INPUT = (4, 84, 84)
SEVERAL_OUTPUTS = "It returns several things. Wrap it to return only the [batch, actions] array."


class FunctionPolicy(Policy):
    """A function from uint8 frames `[B, C, H, W]` to outputs `[B, A]`, which are checked on every call."""

    def __init__(self, info: PolicyInfo, function: Callable[[Frames], Floats]) -> None:
        super().__init__(info)
        self.function = function

    def forward(self, frames: Frames) -> Floats:
        outputs = self.function(frames)
        if outputs.shape != (len(frames), self.info.actions):
            raise FewpixError(f"{self.info.name} gave shape {list(outputs.shape)} for {len(frames)} frames.")
        if self.info.outputs != "probabilities":
            return checked_softmax(outputs)
        check_probabilities(outputs)
        return checked_softmax(safe_log(outputs))


@dataclass(frozen=True)
class _Adapted:
    """Calls a function on a copy of the frames in its own layout: uint8 if `scale` is 1, otherwise scaled float32."""

    function: Callable[[np.ndarray], object]
    scale: float
    channels_last: bool
    newest_first: bool

    def __call__(self, frames: Frames) -> Floats:
        inputs = frames[:, ::-1] if self.newest_first else frames
        inputs = inputs.transpose(0, 2, 3, 1) if self.channels_last else inputs
        outputs = self.function(inputs.copy() if self.scale == 1 else inputs / np.float32(1 / self.scale))
        if isinstance(outputs, tuple | dict):
            raise FewpixError(SEVERAL_OUTPUTS)
        return np.asarray(outputs.detach().cpu() if hasattr(outputs, "detach") else outputs, dtype=np.float64)


def from_function(
    function: Callable[[np.ndarray], object], facts: Facts, *, scale: float = 1, sha256: str | None = None
) -> Policy:
    """Make a policy from a function of frames, after checking its outputs on a few test frames."""
    shape = facts.input_shape(USUAL_INPUT)
    adapted = _Adapted(function, facts.scale(scale), facts.flag("channels_last"), facts.newest_first())
    actions = count_actions(adapted, shape, facts.outputs(), facts.game)
    return FunctionPolicy(facts.info(shape, actions, sha256=sha256), adapted)
