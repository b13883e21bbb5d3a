"""Wrappers that give every module one signature: `module(frames)`, or `module(frames, state)` if it is recurrent.

The agents of Stable-Baselines3, Tianshou and CleanRL are recognised by their classes, which are never imported.
"""

import inspect
import io
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fewpix import FewpixError
from fewpix.plugin import one_line

from ..checks import CONTINUOUS, OutOfScope
from ..facts import Facts
from ..functions import USUAL_INPUT

Memory = Tensor | Sequence[Tensor] | None  # a state as a module takes and gives it

_RECURRENT_CALL = (
    "It is recurrent, so its forward must take (frames, state) and return (outputs, state), "
    "where a state is a tensor or a tuple of tensors"
)
Foreign = Any  # an object of one of those libraries

_SB3 = {"stable_baselines3", "sb3_contrib"}


class Arranged(nn.Module):
    """A module with its input laid out as it expects. It can be pickled even if it is TorchScript."""

    def __init__(self, module: nn.Module, channels_last: bool, newest_first: bool) -> None:
        super().__init__()
        self.module, self.channels_last, self.newest_first = module, channels_last, newest_first

    def forward(self, frames: Tensor, *state: Memory) -> object:
        frames = frames.flip(1) if self.newest_first else frames
        outputs = self.module(frames.permute(0, 2, 3, 1) if self.channels_last else frames, *state)
        is_tianshous = isinstance(outputs, tuple) and len(outputs) == 2 and outputs[1] is None  # (outputs, no state)
        return outputs[0] if is_tianshous and not state else outputs

    def __reduce__(self) -> tuple[object, ...]:
        if not isinstance(self.module, torch.jit.ScriptModule):
            return Arranged, (self.module, self.channels_last, self.newest_first)
        torch.jit.save(self.module, saved := io.BytesIO())
        return _from_script, (saved.getvalue(), self.channels_last, self.newest_first)


def _from_script(saved: bytes, channels_last: bool, newest_first: bool) -> Arranged:
    return Arranged(torch.jit.load(io.BytesIO(saved)), channels_last, newest_first)


def is_recurrent(module: nn.Module) -> bool:
    """Whether it holds one of torch's recurrent layers, or its forward cannot do without a second argument."""
    kinds = {getattr(part, "original_name", "") for part in module.modules()}  # as TorchScript keeps them
    if kinds & {"GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"}:
        return True
    if any(isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in module.modules()):
        return True
    if isinstance(module, torch.jit.ScriptModule):
        return False
    parameters = inspect.signature(module.forward).parameters.values()
    return sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


class FlatState(nn.Module):
    """A recurrent module that takes one flat state `[1, S]` or None for a whole batch, and gives states `[B, S]`.

    The layout of the module's own state is found by calling it on `sample`, a batch of two frames.
    """

    def __init__(self, module: nn.Module, sample: Tensor) -> None:
        super().__init__()
        self.module = module
        self.takes_none = True
        try:
            try:
                _, one = module(sample[:1], None)
                _, two = module(sample, None)
            except (TypeError, RuntimeError, AttributeError):
                self.takes_none = False
                _, one = module(sample[:1], _zeros(module, 1))
                _, two = module(sample, _zeros(module, 2))
            self.is_single = isinstance(one, Tensor)
            self.shapes = [part.shape for part in _parts(one)]
            self.axes = [
                [a != b for a, b in zip(shape, part.shape, strict=True)].index(True)
                for shape, part in zip(self.shapes, _parts(two), strict=True)
            ]
        except Exception as error:
            raise FewpixError(f"{_RECURRENT_CALL} ({one_line(error)}).") from error
        self.size = sum(map(math.prod, self.shapes))
        is_layered = set(self.axes) == {1} and len(set(self.shapes)) == 1  # as the state of nn.LSTM is
        self.layers = (
            self.shapes[0][0] if is_layered else 1
        )  # the flat state goes layer by layer, as a checkpoint's does

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        for part in self.modules():
            if isinstance(part, nn.RNNBase):
                part.flatten_parameters()  # pickling scatters them, and cuDNN would gather them for every query

    def forward(self, frames: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        memory: Memory = None
        if state is not None or not self.takes_none:
            flat = frames.new_zeros(self.size) if state is None else state[0]
            sizes = [math.prod(shape) // self.layers for shape in self.shapes]
            pieces = zip(flat.view(self.layers, -1).split(sizes, dim=1), self.shapes, self.axes, strict=True)
            parts = tuple(torch.cat([piece.reshape(shape)] * len(frames), axis) for piece, shape, axis in pieces)
            memory = parts[0] if self.is_single else parts
        outputs, after = self.module(frames, memory)
        rows = [part.movedim(axis, 0) for part, axis in zip(_parts(after), self.axes, strict=True)]
        return outputs, torch.cat([row.reshape(len(frames), self.layers, -1) for row in rows], dim=2).flatten(1)


def _parts(state: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [state] if isinstance(state, Tensor) else state


def _zeros(module: nn.Module, batch: int) -> Memory:
    """The initial, zero state of a module's single recurrent layer."""
    (layer,) = (part for part in module.modules() if isinstance(part, nn.RNNBase | nn.RNNCellBase))
    shape = (layer.num_layers, batch) if isinstance(layer, nn.RNNBase) else (batch,)
    zeros = torch.zeros(*shape, layer.hidden_size)
    return (zeros, zeros.clone()) if isinstance(layer, nn.LSTM | nn.LSTMCell) else zeros


def _packages(item: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(item).__mro__}


def acting_part(module: Foreign, facts: Facts) -> nn.Module:
    """The part of a library's agent that scores actions. Any other module is returned as it is."""
    if _packages(module) & _SB3:
        return _from_sb3(module, facts)
    lacks_forward = inspect.getattr_static(module, "forward", None) is nn.Module.forward
    if any("tianshou" in _packages(part) for part in module.modules()):
        facts.format, facts.conventions["scale"] = "Tianshou module", 1
        if hasattr(module, "learn") or hasattr(module, "map_action"):
            raise FewpixError("It is a Tianshou policy, which takes a Batch. Pass its actor or its model.")
    elif hasattr(module, "network") and lacks_forward:
        return _from_cleanrl(module, facts)
    return module


def _from_cleanrl(agent: Foreign, facts: Facts) -> nn.Module:
    """Wrap one of CleanRL's PPO or C51 agents, which have no forward method."""
    facts.format = "CleanRL module"
    facts.conventions |= {"scale": 1, "outputs": "logits", "order": "max-resize-grey"}
    if first := next((part for part in agent.network.modules() if isinstance(part, nn.Conv2d)), None):
        facts.conventions["input_shape"] = (first.in_channels, *USUAL_INPUT[1:])
    if not hasattr(agent, "actor") and not hasattr(agent, "atoms"):
        raise FewpixError("It has no forward method, and neither the actor nor the atoms of CleanRL's agents.")
    return _CleanRlRecurrent(agent) if hasattr(agent, "lstm") else _CleanRl(agent)


class _CleanRl(nn.Module):
    def __init__(self, agent: Foreign) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, frames: Tensor) -> Tensor:
        if hasattr(self.agent, "get_action_and_value") and hasattr(self.agent, "actor"):
            return _actors_output(self.agent, frames)
        features = self.agent.network(frames / 255)
        return (
            self.agent.actor(features)
            if hasattr(self.agent, "actor")
            else features.unflatten(1, (-1, len(self.agent.atoms)))
        )


class _Acted(Exception):
    """Carries the actor's output out of the agent's own method, before that samples an action."""


def _actors_output(agent: Foreign, *arguments: object) -> Tensor:
    """The logits that `get_action_and_value` computes, however it scales and arranges the frames."""

    def stop(actor: nn.Module, inputs: object, output: Tensor) -> None:
        raise _Acted(output)

    try:
        with agent.actor.register_forward_hook(stop):
            agent.get_action_and_value(*arguments)
    except _Acted as acted:
        return acted.args[0]
    raise FewpixError("Its get_action_and_value does not call its actor.")


class _CleanRlRecurrent(nn.Module):
    def __init__(self, agent: Foreign) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, frames: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        hidden, state = self.agent.lstm(self.agent.network(frames / 255)[None], state)
        return self.agent.actor(hidden[0]), state


def _from_sb3(module: Foreign, facts: Facts) -> nn.Module:
    if not hasattr(module, "observation_space"):  # an extractor, which gets frames that are scaled already
        return module
    if not hasattr(module.action_space, "n"):
        raise OutOfScope(CONTINUOUS)
    if len(module.observation_space.shape or ()) != 3:
        raise OutOfScope("Its observations are not a single image.")
    facts.format, facts.stated["input_shape"] = "Stable-Baselines3 module", module.observation_space.shape
    facts.conventions["first_stack"] = "zeros"
    if module.observation_space.dtype == "uint8":
        facts.stated["scale"] = 1
    else:
        facts.conventions["scale"] = float(module.observation_space.high.max()) / 255
    if hasattr(module, "action_net"):
        facts.stated["outputs"] = "logits"
        return _Sb3Recurrent(module) if hasattr(module, "lstm_actor") else _Sb3Actor(module)
    facts.stated["outputs"] = "q-values"
    for name in ("q_net", "quantile_net"):
        if hasattr(module, f"{name}_target"):
            module = getattr(module, name)
    return _MeanQuantile(module) if hasattr(module, "n_quantiles") else module


class _Sb3Actor(nn.Module):
    def __init__(self, policy: Foreign) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, frames: Tensor) -> Tensor:
        return _sb3_logits(self.policy, _sb3_features(self.policy, frames))


class _Sb3Recurrent(nn.Module):
    def __init__(self, policy: Foreign) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, frames: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        hidden, state = self.policy.lstm_actor(_sb3_features(self.policy, frames)[None], state)
        return _sb3_logits(self.policy, hidden[0]), state


def _sb3_features(policy: Foreign, frames: Tensor) -> Tensor:
    features = policy.extract_features(frames)
    return features[0] if isinstance(features, tuple) else features  # the actor's, then the critic's


def _sb3_logits(policy: Foreign, features: Tensor) -> Tensor:
    return policy.action_net(policy.mlp_extractor.forward_actor(features))


class _MeanQuantile(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames).mean(dim=1)
