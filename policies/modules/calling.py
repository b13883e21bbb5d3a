"""Wrappers that let every module be called alike: `module(frames)`, or `module(frames, state)` if it is recurrent."""

import inspect
import io
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewpix import FewpixError
from fewpix.plugin import one_line

from ..functions import SEVERAL_OUTPUTS

Memory = Tensor | Sequence[Tensor] | None  # a state as a module takes and gives it

_RECURRENT_CALL = (
    "It is recurrent, so its forward must take (frames, state) and return (outputs, state), "
    "where a state is a tensor or a tuple of tensors"
)


class Arranged(nn.Module):
    """A module with its input laid out as it expects. It can be pickled even if it is TorchScript."""

    def __init__(self, module: nn.Module, channels_last: bool, newest_first: bool) -> None:
        super().__init__()
        self.module, self.channels_last, self.newest_first = module, channels_last, newest_first

    def forward(self, frames: Tensor, *state: Memory) -> object:
        frames = frames.flip(1) if self.newest_first else frames
        outputs = self.module(frames.permute(0, 2, 3, 1) if self.channels_last else frames, *state)
        if state or isinstance(outputs, Tensor):
            return outputs
        if isinstance(outputs, tuple) and len(outputs) == 2 and outputs[1] is None:  # Tianshou's (outputs, no state)
            return outputs[0]
        raise FewpixError(SEVERAL_OUTPUTS)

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
        self.module, self.takes_none = module, True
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

    def forward(self, frames: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        own: Memory = None
        if state is not None or not self.takes_none:
            flat = frames.new_zeros(self.size) if state is None else state[0]
            pieces = zip(flat.split(list(map(math.prod, self.shapes))), self.shapes, self.axes, strict=True)
            parts = tuple(torch.cat([piece.view(shape)] * len(frames), axis) for piece, shape, axis in pieces)
            own = parts[0] if self.is_single else parts
        outputs, after = self.module(frames, own)
        rows = [part.movedim(axis, 0).flatten(1) for part, axis in zip(_parts(after), self.axes, strict=True)]
        return outputs, torch.cat(rows, dim=1)


def _parts(state: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [state] if isinstance(state, Tensor) else state


def _zeros(module: nn.Module, batch: int) -> Memory:
    """The first state of a module's one recurrent layer."""
    (layer,) = (part for part in module.modules() if isinstance(part, nn.RNNBase | nn.RNNCellBase))
    shape = (layer.num_layers, batch) if isinstance(layer, nn.RNNBase) else (batch,)
    zeros = torch.zeros(*shape, layer.hidden_size)
    return (zeros, zeros.clone()) if isinstance(layer, nn.LSTM | nn.LSTMCell) else zeros
