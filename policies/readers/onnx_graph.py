"""Reads an ONNX model into a graph, for a batch of one frame.

onnxruntime evaluates the operations on constants and shapes, and shows where those that move elements put them.
"""

import math
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import helper, numpy_helper

from fewpix import FewpixError

from .. import operations as ops
from ..graph import FUNCTIONS, Graph, Node, Shape, Unsupported
from .unpacking import SIZE_LIMIT, Loaded

_MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Split", "Expand", "Tile"}
_BINARY = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Pow": "pow"}
_BINARY |= {"Max": "maximum", "Min": "minimum"}
_ALONG = {
    "ReduceMean": "mean",
    "ReduceSum": "sum",
    "ReduceMax": "amax",
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
}
_POOLS = {"MaxPool": "max", "AveragePool": "mean", "GlobalMaxPool": "max", "GlobalAveragePool": "mean"}
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def session(content: bytes) -> Loaded:
    """An onnxruntime session for a serialised model, which is silent and has one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class OnnxGraph:
    """The nodes that a model computes from its input, as far as they can be read.

    Attributes:
        input_gain: the least factor by which the model is seen to multiply its input.
    """

    def __init__(self, model: Loaded, port: str, shape: Shape, *, channels_last: bool, newest_first: bool) -> None:
        self.input_gain = 1.0
        self._model = model = onnx.inliner.inline_local_functions(model) if model.functions else model
        index = ops.places(shape).transpose(1, 2, 0) if channels_last else ops.places(shape)
        self._values: dict[str, Any] = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer
        }
        self._values |= {"": None, port: ops.take(ops.frame(shape, newest_first), index)}
        self._ranks = {port: 4}  # of what depends on the frame, since a node may lack the leading axes
        for node in model.graph.node:  # ONNX keeps them in the order in which they run
            try:
                found = self._follow(node, [self._value(name) for name in node.input])
            except FewpixError as reason:
                found = [reason] * len(node.output)
            except Exception:  # an unusual use of a known operation, which onnxruntime will run
                found = []
            unknown = Unsupported(f"the operation '{node.op_type}'")
            self._values.update(dict.fromkeys(filter(None, node.output), unknown))
            self._values.update(zip(node.output, found, strict=False))
            if found and isinstance(found[0], Node):
                self.input_gain = min(self.input_gain, ops.input_gain(found[0]))

    def graph(self, scale: float, *, gives_probabilities: bool) -> Graph:
        """The graph of the model's first output. Raises Unsupported if it has none."""
        outputs = ops.as_node(self._value(self._model.graph.output[0].name))
        return Graph(ops.scores(outputs, are_probabilities=gives_probabilities), None, scale)

    def _value(self, name: str) -> Any:
        if isinstance(self._values[name], FewpixError):
            raise self._values[name]
        return self._values[name]

    def _run(self, node: Loaded, inputs: list[Any]) -> list[Any]:
        """Evaluate one operation on arrays."""
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        constants = [numpy_helper.from_array(value, name) for name, value in given.items()]
        graph = helper.make_graph(
            [node], "one", [], list(map(helper.make_empty_tensor_value_info, node.output)), constants
        )
        model = helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=max(4, self._model.ir_version)
        )
        results = session(model.SerializeToString()).run(None, {})
        if sum(result.nbytes for result in results) > SIZE_LIMIT:
            raise Unsupported("a tensor that is too large")
        return results

    def _follow(self, node: Loaded, inputs: list[Any]) -> list[Any]:
        """The first results of an operation: nodes or arrays. There are none if it is not known."""
        kind, varying = node.op_type, [isinstance(value, Node) for value in inputs]
        if node.domain not in ("", "ai.onnx") or kind.startswith("Random"):
            return []
        if not any(varying):
            return self._run(node, inputs)
        ranks = [self._ranks[name] if name in self._ranks else np.ndim(self._values[name]) for name in node.input]
        indices, start = list(inputs), 0
        for i, value in enumerate(inputs):
            if varying[i] or kind == "Concat":
                shape = (*[1] * ranks[i], *value.shape)[len(value.shape) :]
                indices[i], start = (start + ops.places(shape)).astype(np.float64), start + value.size
        if kind in ("Shape", "Size") or (kind == "CastLike" and not varying[0]):
            return self._run(node, indices)
        if kind == "Concat" or (kind in _MOVES and not any(varying[1:])):
            whole, moved = ops.join(inputs) if kind == "Concat" else inputs[0], self._run(node, indices)
            self._ranks |= {name: index.ndim for name, index in zip(node.output, moved, strict=True)}
            return [ops.take(whole, ops.trimmed(index.astype(np.int64))) for index in moved]
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        self._ranks[node.output[0]] = max(ranks) if kind in _BINARY else ranks[0]
        if kind in _BINARY and len(inputs) == 2:
            return [ops.combine(_BINARY[kind], *inputs)]
        if kind in ("Identity", "Dropout", "CastLike") or (kind == "Cast" and given["to"] in _FLOATS):
            return inputs[:1]
        if any(varying[1:]):
            return []
        x, *constants = inputs
        if kind in _ALONG:
            axes = given.get("axes", constants[0] if constants else None)
            axes = [given.get("axis", -1)] if "Softmax" in kind else range(ranks[0]) if axes is None else axes
            keep = bool(given.get("keepdims", 1))
            self._ranks[node.output[0]] -= 0 if keep else len(axes)
            return [ops.along(x, _ALONG[kind], [int(axis) % ranks[0] - ranks[0] for axis in axes], keep=keep)]
        weights = [None if value is None else value.astype(np.float32) for value in [*constants, *[None] * 4]]
        found = _layer(kind, x, indices[0].shape, weights, given) or _function(kind, x, weights, given)
        return [] if found is None else [found]


def _window(shape: Shape, kernel: Shape, given: dict[str, Any]) -> ops.Window:
    rule = given.get("auto_pad", b"NOTSET")
    if len(kernel) != 2 or given.get("group", 1) != 1 or set(given.get("dilations", [1])) != {1} or b"LOWER" in rule:
        raise Unsupported("a dilated, grouped or unusually padded layer")
    window = ops.Window(tuple(kernel), tuple(given.get("strides", (1, 1))), tuple(given.get("pads", (0, 0, 0, 0))))
    return window.same(shape) if rule == b"SAME_UPPER" else window


def _layer(kind: str, x: Node, shape: Shape, weights: list[Any], given: dict[str, Any]) -> Node | None:
    """The node of a layer, given its input's shape and its constant inputs."""
    weight, bias, *statistics = weights
    eps, by_channel = given.get("epsilon", 1e-5), (-1, *[1] * (len(shape) - 2))
    if kind == "Conv":
        return ops.conv(x, weight, bias, _window(shape, weight.shape[2:], given))
    if kind in ("Gemm", "MatMul") and weight.ndim == 2 and not given.get("transA"):
        product = ops.dense(x, np.float32(given.get("alpha", 1)) * (weight if given.get("transB") else weight.T), None)
        return product if bias is None else ops.combine("add", product, given.get("beta", 1) * bias)
    if kind in _POOLS:
        window = _window(shape, given.get("kernel_shape", shape[2:]), given)
        size = window.after(shape, rounded_up=bool(given.get("ceil_mode")))
        return ops.pool(x, _POOLS[kind], window, size, counts_padding=bool(given.get("count_include_pad")))
    if kind == "Pad" and given.get("mode", b"constant") == b"constant" and not bias and statistics[0] is None:
        before, after = np.array(given.get("pads", weight), int).reshape(2, 4).tolist()
        return None if any(before[:2] + after[:2]) else ops.pad(x, (*before[2:], *after[2:]))
    if kind == "BatchNormalization":
        gain, offset = ops.batch_norm(statistics[0], statistics[1], eps, weight, bias)
        return ops.affine(x, gain.reshape(by_channel), offset.reshape(by_channel))
    if kind == "LayerNormalization":
        return ops.normalise(x, math.prod(shape[given.get("axis", -1) :]), eps, weight, bias)
    if kind == "InstanceNormalization":
        return ops.normalise(x, math.prod(shape[2:]), eps, weight.reshape(by_channel), bias.reshape(by_channel))
    return None


def _function(kind: str, x: Node, constants: list[Any], given: dict[str, Any]) -> Node | None:
    if kind in ("Elu", "LeakyRelu"):
        name = "elu" if kind == "Elu" else "leaky_relu"
        return ops.function(x, f"{name}({given['alpha']:.7g})" if "alpha" in given else name)
    if kind.lower() in FUNCTIONS and given.get("approximate", b"none") == b"none":
        return ops.function(x, kind.lower())
    if kind == "Clip":
        low, high = given.get("min", constants[0]), given.get("max", constants[1])
        x = x if low is None else ops.combine("maximum", x, low)
        return x if high is None else ops.combine("minimum", x, high)
    if kind == "Neg":
        return ops.affine(x, -1)
    return ops.combine("pow", x, -1) if kind == "Reciprocal" else None
