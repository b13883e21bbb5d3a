"""What a white-box attacker sees of a policy beyond its answers: gradients with respect to the frame."""

import numpy as np
import torch

from ..arrays import Floats, Frames, Ints
from ..devices import full_precision
from ..errors import FewpixError, one_line
from ..policy import Differentiable, Policy, State
from ..space import PixelSpace


def differentiable(policy: Policy, who: str) -> Differentiable:
    """The policy if gradients reach its input. Otherwise a FewpixError says why `who` cannot have them."""
    refusal = f"{who} needs gradients, and {policy.info.name} ({policy.info.format}) gives none"
    if not isinstance(policy, Differentiable):
        raise FewpixError(f"{refusal}. Load it as a checkpoint or a torch module, with no filter in front of it.")
    frame = np.zeros(policy.info.input_shape, np.uint8)
    try:
        _backward(policy, frame, policy.next_state(frame, None), np.ones(policy.info.actions))
    except (RuntimeError, TypeError) as error:
        raise FewpixError(f"{refusal} ({one_line(error)}). Remove no_grad, detach and numpy from forward.") from None
    return policy


def gradient(
    policy: Differentiable, space: PixelSpace, frame: Frames, state: State | None, weights: Floats, pixels: Ints
) -> Floats:
    """`Problem.gradient` for one frame, and for the state that a recurrent policy has before it."""
    painted = space.edits(frame, pixels[None]).apply(frame)[0]
    return _backward(policy, painted, state, weights)


def _backward(policy: Differentiable, frame: Frames, state: State | None, weights: Floats) -> Floats:
    with torch.inference_mode(False), torch.enable_grad(), full_precision(policy.device):
        inputs = (torch.tensor(frame[None], device=policy.device) / 255).requires_grad_()
        logits = policy.logits(inputs) if state is None else policy.logits(inputs, state)
        (slopes,) = torch.autograd.grad(logits.log_softmax(dim=1)[0], inputs, torch.tensor(weights).to(logits))
    return np.nan_to_num(slopes[0].double().cpu().numpy(), posinf=0, neginf=0) / 255
