"""A policy from a live torch module: on the fast path if it is a Network, and otherwise dense."""

import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fewpix import FewpixError, Policy
from fewpix.plugin import Floats, Frames, safe_log

from ..checks import count_actions, noise_frames, real_frames
from ..dense import TorchPolicy
from ..facts import Facts
from ..functions import USUAL_INPUT
from ..network_policy import NetworkPolicy
from .tracing import Trace, trace
from .wrappers import Arranged, FlatState, acting_part, is_recurrent


def from_module(source: nn.Module, facts: Facts, *, sha256: str | None = None) -> Policy:
    """Make a policy from a copy of a torch module, in eval mode."""
    acting = acting_part(_frozen_copy(source), facts)
    shape = facts.input_shape(USUAL_INPUT)
    module: nn.Module = Arranged(acting, facts.flag("channels_last"), facts.newest_first())
    sample = torch.tensor(noise_frames(2, shape)) / 255
    if is_recurrent(acting):
        module = FlatState(module, sample)
    state_size = module.size if isinstance(module, FlatState) else 0
    traced = _try_tracing(module, sample[:1], state_size)
    facts.note_input_gain(traced.input_gain)
    scale, outputs = facts.scale(), facts.outputs()

    def call(frames: Frames) -> Floats:
        with torch.no_grad():
            given = module(torch.tensor(frames).float().div_(1 / scale))
        return np.asarray(given[0] if state_size else given, np.float64)

    info = facts.info(shape, count_actions(call, shape, outputs, facts.game), sha256=sha256)
    dense = TorchPolicy(info, module, scale, state_size=state_size, gives_probabilities=outputs == "probabilities")
    return _as_network(dense, traced) or dense


def _frozen_copy(module: nn.Module) -> nn.Module:
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    # An SB3 policy keeps its last distribution, whose tensors cannot be copied if they have a gradient.
    left_out = {id(part.action_dist): None for part in module.modules() if hasattr(part, "action_dist")}
    with torch.no_grad():  # or the copy of a TorchScript module would pass gradients on to the user's own weights
        module = copy.deepcopy(module, left_out).cpu().float()
    with suppress(NotImplementedError):  # a module of torch.export keeps the mode that it was exported in
        module.eval()
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    return module


def _try_tracing(module: nn.Module, frame: torch.Tensor, state_size: int) -> Trace:
    try:
        return trace(module, frame, torch.zeros(1, state_size) if state_size else None)
    except Exception:  # it runs dense, and if it cannot run at all, `count_actions` says why
        return Trace(None, False, 1.0)


def _as_network(dense: TorchPolicy, traced: Trace) -> NetworkPolicy | None:
    """The traced Network, if it answers as the module does: a trace sees only one path through the code."""
    if traced.chain is None or traced.gives_probabilities != dense.gives_probabilities:
        return None
    shape = dense.info.input_shape
    try:
        network = traced.chain.network(shape, dense.scale)
    except FewpixError:
        return None
    if network.state_size != dense.state_size:
        return None
    fast = NetworkPolicy(replace(dense.info, layers=tuple(map(str, network.parts))), network)
    frames = np.concatenate([real_frames(dense.game, shape), noise_frames(2, shape)])
    theirs, ours = _answers(dense, frames), _answers(fast.dense, frames)
    # Probabilities hide a difference between saturated policies, and their logarithms do not.
    visible = theirs > 1e-30
    expected, found = safe_log(theirs[visible]), safe_log(ours[visible])
    same = np.abs(theirs - ours).max() <= 1e-4 and np.abs(expected - found).max() <= 1e-4 * np.abs(expected).max()
    return fast if same else None


def _answers(policy: Policy, frames: Frames) -> Floats:
    """A policy's probabilities `[B, A]` when it is shown the frames one after another."""
    if not policy.recurrent:
        return policy(frames)
    state, answers = None, []
    for frame in frames:
        answers.append(policy.bind(frame, state=state).clean)
        state = policy.next_state(frame, state)
    return np.array(answers)
