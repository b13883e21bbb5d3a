"""Reads a module into a graph, by following one frame through it, operation by operation.

It watches what torch really runs, so it sees through any `forward`, hooks and TorchScript. An operation that is not
listed here matters only if the module's outputs depend on it.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fewpix import FewpixError

from .. import operations as ops
from ..graph import ACTIVATION_CLASSES, FUNCTIONS, Graph, Node, Unsupported, activation_of

Arguments = dict[str, Any]  # of one operation, by the names in its schema, with nodes and arrays for its tensors
_MOVES = {
    *("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "repeat", "tile"),
    *("permute", "transpose", "t", "movedim", "select", "slice", "narrow", "flip", "index", "index_select"),
    *("cat", "concat", "stack", "split", "split_with_sizes", "chunk", "unbind", "view_as", "reshape_as", "expand_as"),
}
_COPIES = {"clone", "contiguous", "detach", "alias", "to", "_to_copy", "type_as"}
_DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout"}
_CONVOLUTIONS = {"conv2d", "convolution", "_convolution", "_convolution_mode"}
_POOLS = {"max_pool2d", "avg_pool2d", "adaptive_max_pool2d", "adaptive_avg_pool2d"}
_DECISIONS = {"item", "is_nonzero", "_local_scalar_dense", "equal", "allclose"}
_SHAPE_ONLY = {"new_zeros", "zeros_like", "new_ones", "ones_like"}
_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "maximum": "maximum",
    "minimum": "minimum",
}


class Trace(TorchDispatchMode):
    """One forward pass on a frame `[1, C, H, W]` and, if the module is recurrent, a state `[1, S]`.

    Attributes:
        input_gain: the least factor by which the module is seen to multiply its input.
    """

    def __init__(self, module: nn.Module, frame: Tensor, state: Tensor | None) -> None:
        super().__init__()
        self.input_gain = 1.0
        self._fault: FewpixError | None = None
        # What each tensor that depends on the input holds. The tensor is kept so that its id is not reused.
        self._known: dict[int, tuple[Tensor, Node | FewpixError]] = {}
        with torch.inference_mode():  # here torch reports whole operations such as gru_cell, not their parts
            inputs = [frame.clone()] if state is None else [frame.clone(), state.clone()]
            for name, tensor in zip(("frame", "state"), inputs, strict=False):
                self._keep(tensor, ops.source(name, tensor.shape[1:]))
            try:
                with self, _Exports(self._note_export):
                    self._outputs = list(_tensors(module(*inputs)))
            except Exception as error:  # if it cannot run at all, `count_actions` says why
                self._fault = Unsupported(f"code that fails when it is watched ({type(error).__name__})")

    def graph(self, scale: float, *, gives_probabilities: bool) -> Graph:
        """The module's graph. Raises Unsupported if it has none."""
        if self._fault is not None:
            raise self._fault
        outputs, *state = (ops.as_node(self._operand(tensor)) for tensor in self._outputs)
        scores = ops.scores(outputs, are_probabilities=gives_probabilities)
        return Graph(scores, ops.reshape(state[0], -1) if state else None, scale)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it imports it, which takes more than a second

    def _note_export(self, tensor: Tensor) -> None:
        if id(tensor) in self._known:
            self._fault = Unsupported("values that leave torch for NumPy or Python")

    def _keep(self, tensor: Tensor, holds: Node | FewpixError) -> None:
        self._known[id(tensor)] = tensor, holds

    def _operand(self, item: Any) -> Any:
        """An argument, with a node for each tensor that depends on the input and an array for each other one."""
        if isinstance(item, list | tuple):
            return [self._operand(inner) for inner in item]
        if not isinstance(item, Tensor):
            return item
        if id(item) not in self._known:
            return item.detach().numpy().astype(np.float32)
        holds = self._known[id(item)][1]
        if isinstance(holds, FewpixError):
            raise holds
        return holds

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: Sequence[object] = (), kwargs: Mapping[str, object] | None = None
    ) -> object:
        result = func(*args, **(kwargs or {}))
        schema, name = func._schema, func._schema.name.removeprefix("aten::").removesuffix("_")
        given = {argument.name: argument.default_value for argument in schema.arguments}
        given |= dict(zip(given, args, strict=False)) | dict(kwargs or {})
        if name in _SHAPE_ONLY or not any(id(tensor) in self._known for tensor in _tensors(list(given.values()))):
            return result
        if name in _DECISIONS:
            self._fault = Unsupported("a branch that depends on the frame")
        results = list(_tensors(result))
        unknown: FewpixError = Unsupported(f"the operation '{name}'")
        try:
            nodes = self._follow(func, name, given, results) if results else []
        except FewpixError as reason:
            nodes, unknown = [], reason
        if schema.is_mutable:  # other views of the same memory have changed too
            address = next(_tensors(results or args)).untyped_storage().data_ptr()
            for tensor in [*_tensors(args[0]), *(tensor for tensor, _ in self._known.values())]:
                if tensor.untyped_storage().data_ptr() == address:
                    self._keep(tensor, Unsupported(f"the operation '{name}_' on memory that another tensor shares"))
        for i, tensor in enumerate(results):
            self._keep(tensor, nodes[i] if i < len(nodes) else unknown)
        self.input_gain = min([self.input_gain, *map(ops.input_gain, nodes)])
        return result

    def _follow(self, func: OpOverload, name: str, given: Arguments, results: list[Tensor]) -> list[Node]:
        """The nodes of an operation's first results. There are none if it is not known."""
        operands = {key: self._operand(value) for key, value in given.items()}
        first, *rest = operands.values()
        shape = results[0].shape
        if not results[0].is_floating_point() or results[0].element_size() < 4:
            return []
        if name in _BINARY and given.get("alpha", 1) == 1 and given.get("rounding_mode") is None:
            return [ops.combine(_BINARY[name], first, operands["other"])]
        if name in _COPIES or (name in _DROPOUTS and not given["train"]):
            return [ops.as_node(first)]
        if name in ("gru_cell", "lstm_cell", "gru", "lstm"):
            return _recurrent(operands)
        if any(isinstance(item, Node) for item in _flat(rest)) and not name.endswith("_as"):
            return []
        if name in _MOVES:
            return _moved(func, first, list(given.values()))
        node = _layer(name, first, operands, shape) or _arithmetic(name, first, operands, given)
        return [] if node is None else [node]


class _Exports(TorchFunctionMode):
    """Reports each tensor whose values are read out of torch, where code can branch on them or alter them unseen."""

    def __init__(self, report: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> object:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr):
            self._report(args[0])
        return func(*args, **(kwargs or {}))


def _flat(item: object) -> Iterator[Any]:
    if isinstance(item, list | tuple):
        for inner in item:
            yield from _flat(inner)
    else:
        yield item


def _tensors(item: object) -> Iterator[Tensor]:
    return (inner for inner in _flat(item) if isinstance(inner, Tensor))


def _moved(func: OpOverload, sources: Any, arguments: list[Any]) -> list[Node]:
    """Find where an operation puts each element, by running it on their indices."""
    tensors = list(_tensors(arguments[0]))
    whole = ops.join(sources) if isinstance(sources, list) else ops.as_node(sources)
    pieces = torch.arange(whole.size).split([tensor.numel() for tensor in tensors])
    indices = [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]
    named = dict(zip((argument.name for argument in func._schema.arguments), arguments, strict=True))
    keywords = {argument.name: named.pop(argument.name) for argument in func._schema.arguments if argument.kwarg_only}
    moved = func(indices if isinstance(sources, list) else indices[0], *list(named.values())[1:], **keywords)
    return [ops.take(whole, ops.trimmed(index.numpy().copy())) for index in _tensors(moved)]


def _pair(numbers: Sequence[int]) -> tuple[int, int]:
    return numbers[0], numbers[-1]


def _layer(name: str, x: Node, given: Arguments, shape: Sequence[int]) -> Node | None:
    """The node of one of torch.nn's layers, whose result has this shape."""
    weight, bias = given.get("weight"), given.get("bias")
    if name in _CONVOLUTIONS:
        if given.get("transposed") or given["groups"] != 1 or set(given["dilation"]) != {1} or len(shape) > 4:
            raise Unsupported("a dilated, grouped or transposed convolution")
        window, padding = ops.Window(given["weight"].shape[2:], _pair(given["stride"])), given["padding"]
        if padding == "same":
            window = window.same(x.shape)
        elif padding != "valid":
            window = window._replace(padding=_pair(padding) * 2)
        return ops.conv(x, given["weight"], bias, window) if len(window.kernel) == 2 else None
    if name == "linear":
        return ops.dense(x, given["weight"], bias)
    if name == "matmul" and given["other"].ndim == 2:
        return ops.dense(x, given["other"].T, None)
    if name in _POOLS and set(given.get("dilation", [1])) == {1} and not given.get("divisor_override"):
        kind, size = "max" if "max" in name else "mean", _pair(shape[-2:])
        if "adaptive" in name:
            return ops.pool(x, kind, None, size)
        kernel = _pair(given["kernel_size"])
        window = ops.Window(kernel, _pair(given["stride"] or kernel), _pair(given["padding"]) * 2)
        return ops.pool(x, kind, window, size, counts_padding=given.get("count_include_pad", False))
    if name in ("pad", "constant_pad_nd") and given.get("mode", "constant") == "constant" and not given["value"]:
        return ops.pad(x, tuple(given["pad"][i] for i in (2, 0, 3, 1))) if len(given["pad"]) == 4 else None
    by_channel = (-1, *[1] * (len(shape) - 2))
    if name == "batch_norm" and not given["training"]:
        gain, offset = ops.batch_norm(given["running_mean"], given["running_var"], given["eps"], weight, bias)
        return ops.affine(x, gain.reshape(by_channel), offset.reshape(by_channel))
    if name == "layer_norm":
        return ops.normalise(x, math.prod(given["normalized_shape"]), given["eps"], weight, bias)
    if name == "group_norm":
        weight, bias = (None if part is None else part.reshape(by_channel) for part in (weight, bias))
        return ops.normalise(x, math.prod(shape[1:]) // given["num_groups"], given["eps"], weight, bias)
    return None


def _arithmetic(name: str, x: Node, given: Arguments, tensors: Arguments) -> Node | None:
    """The node of a function of one tensor, perhaps with constants. `tensors` has the arguments as torch got them."""
    if name in ACTIVATION_CLASSES:
        plain = given.get("scale", 1) == given.get("input_scale", 1) == 1
        activation = activation_of(ACTIVATION_CLASSES[name], given)
        return ops.function(x, activation) if plain and activation else None
    if name in FUNCTIONS:
        return ops.function(x, name)
    if name in ("neg", "rsub") and given.get("alpha", 1) == 1:
        return ops.combine("subtract", given.get("other", 0), x)
    if name in ("pow", "rsqrt") and isinstance(x, Node):
        return ops.combine("pow", x, given.get("exponent", -0.5))
    if name in ("clamp", "clamp_min", "clamp_max"):
        x = x if given.get("min") is None else ops.combine("maximum", x, given["min"])
        return x if given.get("max") is None else ops.combine("minimum", x, given["max"])
    if name in ("softmax", "log_softmax", "sum", "mean", "amax", "max"):
        rank, axes = tensors["self"].ndim, given.get("dim")
        axes = range(rank) if axes in (None, []) else np.atleast_1d(axes).tolist()
        keep = "softmax" in name or given.get("keepdim", False)
        return ops.along(x, "amax" if name == "max" else name, [axis % rank - rank for axis in axes], keep=keep)
    return None


def _recurrent(given: Arguments) -> list[Node]:
    """The results of a recurrent cell, or of one step of a recurrent module."""
    x = ops.as_node(given["input"])
    state = [ops.as_node(part) for part in _flat(given["hx"])]
    if "w_ih" in given:
        return ops.cell(x, state, [given[key] for key in ("w_ih", "w_hh", "b_ih", "b_hh")])
    weights, each, count = given["params"], 4 if given["has_biases"] else 2, given["num_layers"]
    if given["bidirectional"] or given["train"] or len(weights) != each * count:
        raise Unsupported("a bidirectional or projected recurrent layer")
    after = []
    for i in range(count):
        own = [ops.take(part, ops.places(part.shape).reshape(count, -1)[i]) for part in state]
        after.append(ops.cell(x, own, [*weights[each * i :][:each], None, None][:4]))
        x = after[-1][0]
    return [x, *(ops.reshape(ops.join(parts), *state[0].shape) for parts in zip(*after, strict=True))]
