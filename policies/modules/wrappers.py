"""Wrappers that give every module one signature: `module(frames)`, or `module(frames, state)` if it is recurrent.

The agents of Stable-Baselines3, Tianshou and CleanRL are recognised by their classes, which are never imported.
"""

import inspect
import io
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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
    """A module with its input laid out as it expects. It can be pickled even if it is TorchScript.

    Attributes:
        names_gpu: its code sends tensors to a GPU, as `x.to(self.device)` does. On the processor that is overruled.
    """

    def __init__(self, module: nn.Module, channels_last: bool, newest_first: bool, names_gpu: bool = False) -> None:
        super().__init__()
        self.module, self.channels_last, self.newest_first = module, channels_last, newest_first
        self.names_gpu = names_gpu

    def forward(self, frames: Tensor, *state: Memory) -> object:
        frames = frames.flip(1) if self.newest_first else frames
        outputs = self._call(frames.permute(0, 2, 3, 1) if self.channels_last else frames, *state)
        is_tianshous = isinstance(outputs, tuple) and len(outputs) == 2 and outputs[1] is None  # (outputs, no state)
        return outputs[0] if is_tianshous and not state else outputs

    def _call(self, frames: Tensor, *state: Memory) -> Any:
        if not frames.is_cpu:
            return self.module(frames, *state)
        if not self.names_gpu:
            with suppress(RuntimeError, AssertionError):  # an error with another cause is raised again below
                return self.module(frames, *state)
        with _OnProcessor():
            outputs = self.module(frames, *state)
        self.names_gpu = True
        return outputs

    def __reduce__(self) -> tuple[object, ...]:
        if not isinstance(self.module, torch.jit.ScriptModule):
            arguments = self.module, self.channels_last, self.newest_first  # a stored run knows a module by these
            return Arranged, (*arguments, True) if self.names_gpu else arguments
        torch.jit.save(self.module, saved := io.BytesIO())
        return _from_script, (saved.getvalue(), self.channels_last, self.newest_first)


def _from_script(saved: bytes, channels_last: bool, newest_first: bool) -> Arranged:
    return Arranged(torch.jit.load(io.BytesIO(saved)), channels_last, newest_first)


class _OnProcessor(TorchFunctionMode):
    """Makes or leaves on the processor every tensor that code asks to have on a GPU."""

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> object:
        if func is Tensor.cuda:
            return args[0]
        return func(*map(_without_gpu, args), **{key: _without_gpu(value) for key, value in (kwargs or {}).items()})


def _without_gpu(argument: object) -> object:
    return "cpu" if isinstance(argument, str | torch.device) and str(argument).startswith("cuda") else argument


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
        self.layers = self.shapes[0][0] if is_layered else 1  # the flat state goes layer by layer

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


class _Acting(nn.Module):
    """A library's agent, and the function that scores its actions, given the agent, the frames and any state."""

    def __init__(self, agent: Foreign, score: Callable[..., object]) -> None:
        super().__init__()
        self.agent, self.score = agent, score

    def forward(self, frames: Tensor, *state: Memory) -> object:
        return self.score(self.agent, frames, *state)


def _from_cleanrl(agent: Foreign, facts: Facts) -> nn.Module:
    """Wrap one of CleanRL's PPO or C51 agents, which have no forward method."""
    facts.format = "CleanRL module"
    facts.conventions |= {"scale": 1, "outputs": "logits", "order": "max-resize-grey"}
    if first := next((part for part in agent.network.modules() if isinstance(part, nn.Conv2d)), None):
        facts.conventions["input_shape"] = (first.in_channels, *USUAL_INPUT[1:])
    if not hasattr(agent, "actor") and not hasattr(agent, "atoms"):
        raise FewpixError("It has no forward method, and neither the actor nor the atoms of CleanRL's agents.")
    return _Acting(agent, _cleanrl_recurrent if hasattr(agent, "lstm") else _cleanrl)


def _cleanrl(agent: Foreign, frames: Tensor) -> Tensor:
    if hasattr(agent, "get_action_and_value"):
        return _own_logits(agent, frames)
    features = agent.network(frames / 255)
    return agent.actor(features) if hasattr(agent, "actor") else features.unflatten(1, (-1, len(agent.atoms)))


def _cleanrl_recurrent(agent: Foreign, frames: Tensor, state: Memory) -> tuple[Tensor, Memory]:
    if not hasattr(agent, "get_action_and_value"):
        hidden, state = agent.lstm(agent.network(frames / 255)[None], state)
        return agent.actor(hidden[0]), state
    states, done = [], frames.new_zeros(len(frames))
    with agent.lstm.register_forward_hook(lambda lstm, inputs, outputs: states.append(outputs[1])):
        return _own_logits(agent, frames, state, done), states[-1]


def _own_logits(agent: Foreign, *arguments: object) -> Tensor:
    """The logits that `get_action_and_value` samples from, however it scales the frames and the actor's outputs."""
    try:
        with _UntilSampling():
            agent.get_action_and_value(*arguments)
    except _Logits as found:
        return found.args[0]
    raise FewpixError("Its get_action_and_value samples from no Categorical. Give it a forward method.")


class _Logits(Exception):
    """Carries the logits out of an agent's own method."""


class _UntilSampling(TorchFunctionMode):
    """Stops where torch's Categorical normalises its logits or, if it was given probabilities, samples from them."""

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> object:
        if func is Tensor.logsumexp:
            raise _Logits(args[0])
        if func in (torch.multinomial, Tensor.multinomial):
            raise _Logits(args[0].log())
        return func(*args, **(kwargs or {}))


def _from_sb3(module: Foreign, facts: Facts) -> nn.Module:
    if not hasattr(module, "observation_space"):  # an extractor, which gets frames that are scaled already
        return module
    if type(module.action_space).__name__ != "Discrete":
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
        return _Acting(module, _sb3_actor)
    facts.stated["outputs"] = "q-values"
    for name in ("q_net", "quantile_net"):
        if hasattr(module, f"{name}_target"):
            module = getattr(module, name)
    return _Acting(module, _sb3_quantiles) if hasattr(module, "n_quantiles") else module


def _sb3_actor(policy: Foreign, frames: Tensor, state: Memory = None) -> Tensor | tuple[Tensor, Memory]:
    features = policy.extract_features(frames)
    if isinstance(features, tuple):  # the actor's, then the critic's
        features = features[0]
    if not hasattr(policy, "lstm_actor"):
        return policy.action_net(policy.mlp_extractor.forward_actor(features))
    hidden, state = policy.lstm_actor(features[None], state)
    return policy.action_net(policy.mlp_extractor.forward_actor(hidden[0])), state


def _sb3_quantiles(network: nn.Module, frames: Tensor) -> Tensor:
    return network(frames).mean(dim=1)
