"""A policy from a live torch module: as a graph if it can be read into one, and otherwise as it is."""

import copy
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import nn

from fewpix import FewpixError, Policy
from fewpix.plugin import Floats, Frames

from ..checks import check_discrete, count_actions, noise_frames
from ..dense import TorchPolicy
from ..facts import Facts
from ..functions import USUAL_INPUT
from ..network_policy import as_graph
from .distributions import with_action_values
from .tracing import Trace
from .wrappers import Arranged, FlatState, acting_part, is_recurrent


def from_module(source: nn.Module, facts: Facts, *, sha256: str | None = None) -> Policy:
    """Make a policy from a copy of a torch module, in eval mode."""
    frozen = _frozen_copy(source)
    check_discrete(frozen.state_dict())
    acting = acting_part(frozen, facts)
    shape = facts.input_shape(USUAL_INPUT)
    module: nn.Module = Arranged(acting, facts.flag("channels_last"), facts.newest_first())
    sample = torch.tensor(noise_frames(2, shape)) / 255
    module = FlatState(module, sample) if is_recurrent(acting) else with_action_values(module, sample[:1], facts)
    state_size = module.size if isinstance(module, FlatState) else 0
    traced = Trace(module, sample[:1], torch.zeros(1, state_size) if state_size else None)
    facts.note_input_gain(traced.input_gain)
    scale, outputs = facts.scale(), facts.outputs()

    def call(frames: Frames) -> Floats:
        with torch.no_grad():
            given = module(torch.tensor(frames).float().div_(1 / scale))
        return np.asarray(given[0] if state_size else given, np.float64)

    info = facts.info(shape, count_actions(call, shape, outputs, facts.game), sha256=sha256)
    dense = TorchPolicy(info, module, scale, state_size=state_size, gives_probabilities=outputs == "probabilities")
    dense = _channels_last(dense) or dense
    return as_graph(dense, partial(traced.graph, scale, gives_probabilities=dense.gives_probabilities))


def _channels_last(policy: TorchPolicy) -> TorchPolicy | None:
    """A copy in the memory format in which convolutions are faster, unless its code fails on that, as `view` does."""
    frames, other = noise_frames(2, policy.info.input_shape), copy.copy(policy)
    with suppress(RuntimeError, FewpixError):
        other.module = copy.deepcopy(policy.module).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        other.channels_last = True
        if all(np.allclose(other(batch), policy(batch), rtol=1e-3, atol=1e-6) for batch in (frames, frames[:1])):
            return other
    return None


def _frozen_copy(module: nn.Module) -> nn.Module:
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    # An SB3 policy keeps its last distribution, whose tensors cannot be copied if they have a gradient.
    left_out = {id(part.action_dist): None for part in module.modules() if hasattr(part, "action_dist")}
    with torch.no_grad():  # or the copy of a TorchScript module would pass gradients on to the user's own weights
        module = copy.deepcopy(module, left_out).float()
        _register_tensors(module)
        module.cpu()
    with suppress(NotImplementedError):  # a module of torch.export keeps the mode that it was exported in
        module.eval()
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    return module


def _register_tensors(module: nn.Module) -> None:
    """Turn the plain attributes that are tensors on a GPU into buffers, so that they move with the module."""
    for part in module.modules():
        for name, value in list(vars(part).items()):
            if isinstance(value, torch.Tensor) and not value.is_cpu and not hasattr(type(part), name):
                delattr(part, name)
                part.register_buffer(name, value, persistent=False)
