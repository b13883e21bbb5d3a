"""A graph as a torch module, for whole frames, gradients and accelerators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .graph import FUNCTIONS, SLOPES, Graph, Node, Shape
from .operations import Sides, Window


def _pad(x: Tensor, sides: Sides, value: float = 0.0) -> Tensor:
    top, left, bottom, right = sides
    return functional.pad(x, (left, right, top, bottom), value=value)


def _conv(x: Tensor, weight: Tensor, bias: Tensor, window: Window) -> Tensor:
    top, left, bottom, right = window.padding
    if (top, left) != (bottom, right):
        return functional.conv2d(_pad(x, (top, left, bottom, right)), weight, bias, window.stride)
    return functional.conv2d(x, weight, bias, window.stride, (top, left))


def _pool(is_max: bool, x: Tensor, window: Window | None, rows: Tensor, columns: Tensor) -> Tensor:
    size = len(rows), len(columns)
    if window is None:
        if is_max:
            return functional.adaptive_max_pool2d(x, size)
        return functional.adaptive_avg_pool2d(x, size) * (rows.diff() * columns.diff().T)
    kernel, stride, (top, left, bottom, right) = window
    pool = functional.max_pool2d if is_max else partial(functional.avg_pool2d, divisor_override=1)
    is_plain = (top, left) == (bottom, right) and 2 * top <= kernel[0] and 2 * left <= kernel[1]
    if is_plain and (pooled := pool(x, kernel, stride, (top, left))).shape[2:] == size:
        return pooled
    x = _pad(x, (top, left, bottom + stride[0], right + stride[1]), -np.inf if is_max else 0)
    return pool(x, kernel, stride)[:, :, : size[0], : size[1]]


def _join(*parts: Tensor) -> Tensor:
    return torch.cat([part.expand(max(map(len, parts)), -1) for part in parts], dim=1)


def _function(name: str, x: Tensor, slope: float) -> Tensor:
    function = getattr(torch, name, None) or getattr(functional, name)
    return function(x, slope) if name in SLOPES else function(x)


def _reduce(name: str, x: Tensor, axis: Shape) -> Tensor:
    return getattr(torch, name)(x, axis, keepdim=True)


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **{name: partial(_function, name) for name in FUNCTIONS},
    **{name: getattr(torch, name) for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "pow")},
    **{name: partial(_reduce, name) for name in ("sum", "mean", "amax")},
    "conv": _conv,
    "dense": functional.linear,
    "max_pool": partial(_pool, True),
    "sum_pool": partial(_pool, False),
    "pad": _pad,
    "constant": lambda value: value,
    "reshape": lambda x, shape: x.reshape(-1, *shape),
    "take": lambda x, index: x.flatten(1)[:, index].contiguous(),
    "affine": lambda x, gain, offset: torch.addcmul(offset, x, gain),
    "join": _join,
    "normalise": lambda x, eps: functional.layer_norm(x, x.shape[-1:], eps=eps),
    "softmax": lambda x, axis: x.softmax(axis[0]),
    "log_softmax": lambda x, axis: x.log_softmax(axis[0]),
}


class _Step(nn.Module):
    """One node. Its arrays are buffers, so that they move with the module."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.op = node.op
        self.settings: dict[str, Any] = {"shape": node.shape} if node.op == "reshape" else {}
        for key, value in node.attributes.items():
            if isinstance(value, np.ndarray):
                self.register_buffer(key, torch.tensor(value))
            else:
                self.settings[key] = value
        if node.op == "conv":
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, *inputs: Tensor) -> Tensor:
        return _OPERATIONS[self.op](*inputs, **self._buffers, **self.settings)


class GraphModule(nn.Module):
    """From frames, already scaled, to scores `[B, A]`. A recurrent one also takes and gives a state."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        nodes = [node for node in graph.nodes if node.op not in ("frame", "state")]
        keys = {node: node.op for node in graph.nodes} | {node: str(i) for i, node in enumerate(nodes)}
        last_reader = {source: node for node in nodes for source in node.inputs if source not in graph.outputs}
        self.steps = nn.ModuleDict({keys[node]: _Step(node) for node in nodes})
        self.inputs = {keys[node]: [keys[source] for source in node.inputs] for node in nodes}
        self.spent = {keys[node]: {keys[x] for x in node.inputs if last_reader.get(x) is node} for node in nodes}
        self.outputs, self.state_size = [keys[node] for node in graph.outputs], graph.state_size

    def forward(self, frames: Tensor, state: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
        values = {"frame": frames.contiguous(memory_format=torch.channels_last)}
        if self.state_size:
            values["state"] = frames.new_zeros(1, self.state_size) if state is None else state
        for key, step in self.steps.items():
            values[key] = step.forward(*[values[source] for source in self.inputs[key]])
            for source in self.spent[key]:
                del values[source]
        return tuple(values[key] for key in self.outputs) if self.state_size else values[self.outputs[0]]
