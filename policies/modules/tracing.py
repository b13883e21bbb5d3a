"""Follows one frame through a module, operation by operation, to see whether the module is a Chain.

It watches what torch really runs, so it sees through any `forward`, hooks and TorchScript. Whatever depends on the
frame through an operation that is not listed here is unknown, and a module whose outputs are unknown runs dense.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from ..chain import Affine, Chain, NotAChain
from ..network import ACTIVATION_CLASSES, Cell, Layer, Weights, activation_of

Arguments = Mapping[str, Any]  # of one operation, by the names in its schema
_RESHAPES = {"view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"}
_MOVES = _RESHAPES | {"permute", "transpose", "t", "movedim", "select", "slice", "narrow", "flip"}
_COPIES = {"clone", "contiguous", "detach", "alias", "to", "_to_copy", "type_as"}
_JOINS = {"cat", "stack", "split", "split_with_sizes", "chunk", "unbind"}
_DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout"}
_CONVOLUTIONS = {"conv2d", "convolution", "_convolution", "_convolution_mode"}
_DECISIONS = {"item", "is_nonzero", "_local_scalar_dense", "equal", "allclose"}
_SHAPE_ONLY = {"new_zeros", "zeros_like"}

# What else a tensor that depends on the input can hold.
_UNKNOWN, _MEMORY, _UNIFORM = "unknown", "the recurrent state, untouched", "one number, repeated"


@dataclass(frozen=True, eq=False)
class Units:
    """A tensor, for a batch of one frame, whose elements are outputs of a chain.

    Attributes:
        shape: `(channels, height, width)` of the chain's output.
        index: shaped like the tensor: which of those outputs each element is.
        padding: zeros put around it for the next convolution: left, right, top, bottom.
        form: "exact"; "shifted" by the same amount everywhere; or "probabilities", after a softmax.
    """

    chain: Chain
    shape: tuple[int, int, int]
    index: Tensor
    padding: tuple[int, ...] = (0, 0, 0, 0)
    form: str = "exact"

    @classmethod
    def of(cls, chain: Chain, shape: tuple[int, int, int], like: Tensor) -> "Units":
        """Make the Units that hold all of a chain's outputs, in order."""
        if like.numel() != math.prod(shape):
            raise NotAChain("Its batch is not the frames.")
        return cls(chain, shape, torch.arange(like.numel()).view(like.shape))

    def exact(self) -> "Units":
        """Return these units, or raise NotAChain if no layer or activation can follow them."""
        if self.form != "exact" or any(self.padding):
            raise NotAChain("Only the end of a network may be shifted, and only a convolution padded.")
        return self

    def activated(self, activation: str) -> "Units":
        return replace(self, chain=self.exact().chain.then(activation))

    def scaled(self, gain: Tensor | float, offset: Tensor | float) -> "Units":
        """Apply `gain * x + offset`, with constants that broadcast to the tensor."""
        gains, offsets = (torch.as_tensor(x, dtype=torch.float64) for x in (gain, offset))
        if gains.numel() == offsets.numel() == 1 and self.form == "shifted":
            return replace(self, chain=self.chain.then(Affine.of(gains.numpy(), offsets.numpy())))
        affine = Affine.of(self.exact()._by_unit(gains)).then(Affine.of(offset=self._by_unit(offsets)))
        return replace(self, chain=self.chain.then(affine))

    def _by_unit(self, values: Tensor) -> np.ndarray:
        """Reduce a constant to one number, one per channel, or one per unit."""
        if values.numel() == 1:
            return values.numpy().ravel()
        spread = _scatter(values.expand(self.index.shape).numpy().reshape(1, -1), self.index, math.prod(self.shape))
        by_channel = spread.reshape(self.shape[0], -1)
        return by_channel[:, 0] if (by_channel == by_channel[:, :1]).all() else spread[0]

    def normalised(self, given: Arguments) -> "Units":
        """Apply batch normalisation in eval mode."""
        if given["training"]:
            raise NotAChain("It normalises by the batch.")
        weight, bias = given["weight"], given["bias"]
        learnt = Affine.of(1.0 if weight is None else _array(weight), 0.0 if bias is None else _array(bias))
        affine = Affine.of_batch_norm(_array(given["running_mean"]), _array(given["running_var"]), given["eps"], learnt)
        along = (-1, *[1] * (self.index.ndim - 2))
        return self.scaled(torch.tensor(affine.gain).view(along), torch.tensor(affine.offset).view(along))

    def padded(self, given: Arguments) -> "Units":
        sides = tuple(given["pad"])
        if len(sides) != 4 or min(sides) < 0 or given.get("mode", "constant") != "constant" or given["value"]:
            raise NotAChain("It pads with something other than zeros.")
        return replace(self.exact(), padding=sides)

    def convolved(self, given: Arguments, result: Tensor) -> "Units":
        channels, height, width = self.shape
        if self.form != "exact" or given.get("transposed") or given["groups"] != 1 or set(given["dilation"]) != {1}:
            raise NotAChain("It has a dilated, grouped or transposed convolution.")
        first = self.index[0, :, :1, :1]
        if not torch.equal(self.index[0], first + torch.arange(height * width).view(height, width)):
            raise NotAChain("It moves pixels about.")
        weight = _scatter(_array(given["weight"]), first // (height * width), channels)
        top, left, bottom, right = _padding(given["padding"], weight.shape[2:])
        left, right, top, bottom = np.add(self.padding, (left, right, top, bottom)).tolist()
        stride, overhang = (given["stride"][0], given["stride"][-1]), (bottom - top, right - left)
        if min(overhang) < 0:
            raise NotAChain("It pads more before than after.")
        layer = Layer(weight, _bias(given["bias"], weight), "identity", stride, (top, left), overhang)
        return Units.of(self.chain.then(layer), layer.shape_after(self.shape), result)

    def through_dense(self, weight: Tensor, bias: Tensor | None) -> Chain:
        """The chain with a dense layer that reads this tensor."""
        if self.index.numel() != weight.shape[1]:
            raise NotAChain("It applies a dense layer to part of its input at a time.")
        full = _scatter(_array(weight), self.index, math.prod(self.shape))
        return self.exact().chain.then(Layer(full, _bias(bias, full), "identity"))

    def through_cells(self, layers: list[list[Tensor | None]], result: Tensor) -> "Units":
        """Apply recurrent layers, each given as its input weights, its state weights, and their two biases."""
        units = self
        for from_input, from_state, input_bias, state_bias in layers:
            if from_input is None or from_state is None or len(from_state) // from_state.shape[1] not in (3, 4):
                raise NotAChain("Its recurrent layer is neither a GRU nor an LSTM.")
            cell = Cell(_array(from_state), _bias(state_bias, _array(from_state)))
            units = Units.of(units.through_dense(from_input, input_bias).then(cell), (cell.outputs, 1, 1), result)
        return units

    def scores(self) -> Chain:
        """The chain whose outputs are this tensor's elements, in its order."""
        last = self.chain.parts[-1] if self.chain.parts else None
        rows = self.index.numpy().ravel()
        if not isinstance(last, Layer) or self.shape[1:] != (1, 1) or any(self.padding):
            raise NotAChain("It does not end in a dense layer.")
        chosen = replace(last, weight=last.weight[rows], bias=last.bias[rows])
        return replace(self.chain, parts=(*self.chain.parts[:-1], chosen))


def _array(tensor: Tensor) -> Weights:
    return tensor.detach().numpy().astype(np.float32)


def _bias(bias: Tensor | None, weight: Weights) -> Weights:
    return np.zeros(len(weight), np.float32) if bias is None else _array(bias)


def _scatter(values: np.ndarray, index: Tensor, size: int) -> np.ndarray:
    """The values with their second axis moved to these places of `size`, and zeros elsewhere."""
    places = index.numpy().ravel()
    if len(np.unique(places)) < len(places):
        raise NotAChain("It reads a unit twice.")
    full = np.zeros((len(values), size, *values.shape[2:]), values.dtype)
    full[:, places] = values
    return full


def _padding(padding: str | list[int], kernel: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Convert a convolution's padding argument to (top, left, bottom, right)."""
    if padding == "same":
        return (kernel[0] - 1) // 2, (kernel[1] - 1) // 2, kernel[0] // 2, kernel[1] // 2
    if isinstance(padding, str):
        return 0, 0, 0, 0
    return padding[0], padding[-1], padding[0], padding[-1]


@dataclass(frozen=True)
class Trace:
    """The result of tracing one forward pass.

    Attributes:
        chain: from the module's input to scores with the same softmax as its outputs; None if there is none.
        gives_probabilities: the module itself applies that softmax.
        input_gain: what it multiplies its input by before its first convolution.
    """

    chain: Chain | None
    gives_probabilities: bool
    input_gain: float


def trace(module: nn.Module, frame: Tensor, state: Tensor | None = None) -> Trace:
    """Run a module on one frame `[1, C, H, W]` and, if it is recurrent, a state."""
    with torch.inference_mode():  # here torch reports whole operations such as gru_cell, not their parts
        frame = frame.clone()
        tracer = _Tracer(frame, state)
        with tracer:
            outputs, after = (module(frame), None) if state is None else module(frame, state)
        units = tracer.held(outputs)
        if isinstance(units, Units) and not tracer.decides and (after is None or tracer.is_memory(after)):
            try:
                return Trace(units.scores(), units.form == "probabilities", tracer.input_gain)
            except NotAChain:
                pass
    return Trace(None, False, tracer.input_gain)


def _tensors(item: object) -> Iterator[Tensor]:
    if isinstance(item, Tensor):
        yield item
    elif isinstance(item, list | tuple):
        for inner in item:
            yield from _tensors(inner)


class _Tracer(TorchDispatchMode):
    """Records what each tensor that depends on the input holds. Any other tensor is a constant."""

    def __init__(self, frame: Tensor, state: Tensor | None) -> None:
        super().__init__()
        self.decides = False
        self.input_gain = 1.0
        self._known: dict[int, tuple[Tensor, Units | str]] = {}  # the tensor is kept so that its id is not reused
        self._keep(frame, Units.of(Chain(), (frame.shape[1], frame.shape[2], frame.shape[3]), frame))
        if state is not None:
            self._keep(state, _MEMORY)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it imports it, which takes more than a second

    def _keep(self, tensor: Tensor, holds: Units | str) -> None:
        self._known[id(tensor)] = tensor, holds

    def held(self, item: object) -> Units | str | None:
        return self._known[id(item)][1] if id(item) in self._known else None

    def is_memory(self, tensor: Tensor) -> bool:
        holds = self.held(tensor)
        if not isinstance(holds, Units):
            return holds == _MEMORY
        last = holds.chain.parts[-1] if holds.chain.parts else None
        return isinstance(last, Cell) and last.activation == "identity" and holds.chain.pending is None

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: Sequence[object] = (), kwargs: Mapping[str, object] | None = None
    ) -> object:
        result = func(*args, **(kwargs or {}))
        schema, name = func._schema, func._schema.name.removeprefix("aten::").removesuffix("_")
        given = {argument.name: argument.default_value for argument in schema.arguments}
        given |= dict(zip(given, args, strict=False)) | dict(kwargs or {})
        varying = [tensor for tensor in _tensors(list(given.values())) if id(tensor) in self._known]
        if not varying or name in _SHAPE_ONLY:
            return result
        self.decides |= name in _DECISIONS
        results = list(_tensors(result))
        if not results:
            return result
        try:
            holds = self._follow(func, name, given, varying, results[0])
        except (NotAChain, RuntimeError, IndexError):  # the latter from shapes that no chain has
            holds = _UNKNOWN
        if schema.is_mutable:  # other views of the same memory have changed too
            address = results[0].untyped_storage().data_ptr()
            for tensor in [*_tensors(args[0]), *(tensor for tensor, _ in self._known.values())]:
                if tensor.untyped_storage().data_ptr() == address:
                    self._keep(tensor, _UNKNOWN)
        self._keep(results[0], holds)
        for tensor in results[1:]:  # the other pieces of a state, or a recurrent layer's next state
            self._keep(tensor, _UNKNOWN if holds == _UNKNOWN else _MEMORY)
        return result

    def _follow(
        self, func: OpOverload, name: str, given: Arguments, varying: list[Tensor], result: Tensor
    ) -> Units | str:
        """What the first result of an operation holds."""
        first = next(iter(given.values()))
        units = self.held(first)
        if name in ("add", "sub", "mul", "div"):
            return self._arithmetic(name, given, result)
        if name in ("expand", "expand_as", "repeat") and first.numel() == 1:
            return _UNIFORM
        if name in _JOINS or (name in _MOVES | _COPIES and units == _MEMORY):
            return _MEMORY if all(map(self.is_memory, varying)) else _UNKNOWN
        if not isinstance(units, Units) or not result.is_floating_point() or result.element_size() < 4:
            return _UNKNOWN
        if name in ("gru_cell", "lstm_cell", "gru", "lstm"):
            state = list(_tensors(given.get("hx")))
            if len(varying) != 1 + len(state) or any(self.held(part) != _MEMORY for part in state):
                return _UNKNOWN
            return units.through_cells(_cell_weights(given), result)
        if name in _COPIES or (name in _DROPOUTS and not given["train"]):
            return units
        if len(varying) > 1:
            return _UNKNOWN
        if name in _CONVOLUTIONS and not units.chain.parts and units.chain.pending is not None:
            self.input_gain = float(np.abs(units.chain.pending.gain).max())
        if name in _MOVES and not any(units.padding):
            index = units.index.clone(memory_format=torch.contiguous_format)
            return replace(units, index=func(index, *list(given.values())[1:]))
        return _apply(name, units, given, result)

    def _arithmetic(self, name: str, given: Arguments, result: Tensor) -> Units | str:
        tensor, other = given["self"], given["other"]
        if name in ("add", "mul") and (self.held(tensor) is None or self._is_uniform(tensor)):
            tensor, other = other, tensor
        units = self.held(tensor)
        plain = given.get("alpha", 1) == 1 and given.get("rounding_mode") is None
        if not isinstance(units, Units) or not plain or units.index.shape != result.shape:
            return _UNKNOWN
        if self.held(other) is not None:  # a dueling network's value, or its mean advantage
            harmless = name in ("add", "sub") and self._is_uniform(other) and units.form != "probabilities"
            return replace(units, form="shifted") if harmless else _UNKNOWN
        constant = torch.as_tensor(other, dtype=torch.float64).detach()
        if name in ("add", "sub"):
            return units.scaled(1.0, constant if name == "add" else -constant)
        return units.scaled(constant if name == "mul" else 1 / constant, 0.0)

    def _is_uniform(self, tensor: Tensor) -> bool:
        return tensor.numel() == 1 or self.held(tensor) == _UNIFORM


def _apply(name: str, units: Units, given: Arguments, result: Tensor) -> Units | str:
    """Apply an operation whose operands are these units and constants."""
    if name in _CONVOLUTIONS:
        return units.convolved(given, result)
    if name == "linear":
        return Units.of(units.through_dense(given["weight"], given["bias"]), (result.numel(), 1, 1), result)
    if name == "matmul" and given["other"].ndim == 2:
        return Units.of(units.through_dense(given["other"].T, None), (result.numel(), 1, 1), result)
    if name == "batch_norm":
        return units.normalised(given)
    if name in ("pad", "constant_pad_nd"):
        return units.padded(given)
    if name in ACTIVATION_CLASSES and given.get("scale", 1) == given.get("input_scale", 1) == 1:
        activation = activation_of(ACTIVATION_CLASSES[name], given)
        return _UNKNOWN if activation is None else units.activated(activation)
    if name in ("softmax", "log_softmax") and result.shape[given["dim"]] == result.numel():
        if units.form != "probabilities":
            return replace(units, form="probabilities" if name == "softmax" else "shifted")
    elif name == "log" and units.form == "probabilities":
        return replace(units, form="shifted")
    return _UNKNOWN


def _cell_weights(given: Arguments) -> list[list[Tensor | None]]:
    if "w_ih" in given:
        return [[given["w_ih"], given["w_hh"], given["b_ih"], given["b_hh"]]]
    weights, each = list(given["params"]), 4 if given["has_biases"] else 2
    if given["bidirectional"] or given["train"] or len(weights) != each * given["num_layers"]:
        raise NotAChain("Its recurrent layer is bidirectional or projected.")
    return [[*weights[i : i + each], None, None][:4] for i in range(0, len(weights), each)]
