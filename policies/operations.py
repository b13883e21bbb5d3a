"""The functions that make a graph's nodes. They fold scalings into the layers beside them, and merge moves.

Leading axes of length one mean nothing, so a value traced with a batch of one frame can be passed as it is.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fewpix import FewpixError
from fewpix.plugin import Ints

from .graph import SLOPES, Node, Shape, SizeMismatch, Unsupported, Weights, parse_activation

Operand = Node | ArrayLike  # an array or a number is a constant
Sides = tuple[int, int, int, int]  # top, left, bottom, right
_CHANNEL_AXIS = {"conv": -3, "dense": -1}


class Window(NamedTuple):
    """How a convolution or a pooling moves over the last two axes."""

    kernel: Shape
    stride: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)  # top, left, bottom, right

    def spans(self, axis: int, size: int) -> Ints:
        """For each output along the rows (0) or columns (1), its first input and the one after its last, unclipped."""
        last = size + self.padding[2 + axis] - self.kernel[axis]
        first = np.arange(-self.padding[axis], last + 1, self.stride[axis])
        return np.column_stack([first, first + self.kernel[axis]])

    def after(self, shape: Shape, *, rounded_up: bool = False) -> tuple[int, int]:
        """The height and width of the output for such an input. If `rounded_up`, a last window may overhang."""
        counts = []
        for axis, size in enumerate(shape[-2:]):
            firsts = self.spans(axis, size + rounded_up * (self.stride[axis] - 1))[:, 0]
            counts.append(int((firsts < size).sum()) if rounded_up else len(firsts))
        return counts[0], counts[1]

    def same(self, shape: Shape) -> "Window":
        """This window with TensorFlow's padding: an output for every stride, and the odd row or column last."""
        axes = zip(shape[-2:], self.kernel, self.stride, strict=True)
        rows, columns = (max(kernel - 1 - (size - 1) % stride, 0) for size, kernel, stride in axes)
        return self._replace(padding=(rows // 2, columns // 2, rows - rows // 2, columns - columns // 2))

    def __str__(self) -> str:
        top, left, bottom, right = self.padding
        text = f"{self.kernel[0]}x{self.kernel[1]}/{self.stride[0] if len(set(self.stride)) == 1 else self.stride}"
        text += f" pad {top, left}" if top or left else ""
        return text + (f" + {bottom - top, right - left}" if (top, left) != (bottom, right) else "")


def source(op: str, shape: Sequence[int]) -> Node:
    """One of a graph's inputs: its "frame" `[C, H, W]` or its "state" `[S]`."""
    return Node(op, (), tuple(shape))


def frame(shape: Shape, newest_first: bool) -> Node:
    """A graph's frame, with its channels in the order that the network expects."""
    return take(source("frame", shape), places(shape)[:: -1 if newest_first else 1])


def as_node(x: Operand) -> Node:
    """A node as it is, or a constant as a node."""
    if isinstance(x, Node):
        return x
    value = np.array(x, np.float32, ndmin=1)
    return Node("constant", (), value.shape, {"value": value[None]})


def places(shape: Shape) -> Ints:
    """The flat index of each element of an array of this shape."""
    return np.arange(math.prod(shape)).reshape(shape)


def trimmed(index: Ints) -> Ints:
    """An array without its leading axes of length one, but with at least one axis."""
    while index.ndim > 1 and len(index) == 1:
        index = index[0]
    return np.atleast_1d(index)


def unmoved(x: Node) -> tuple[Node, Ints]:
    """The node whose elements this one only rearranges, or else itself, and the flat index of each element there."""
    if x.op in ("take", "reshape"):
        return x.inputs[0], x.attributes.get("index", places(x.shape))
    return x, places(x.shape)


def take(x: Node, index: Ints) -> Node:
    """The elements of x at these flat indices. It stands for every slice, transposition, flip and repetition."""
    if x.op == "affine":  # scalings go last, where the next layer can take them in
        gain, offset = (np.broadcast_to(x.attributes[key], x.shape).ravel()[index] for key in ("gain", "offset"))
        return affine(take(x.inputs[0], index), gain, offset)
    x, before = unmoved(x)
    index = before.ravel()[index]
    if index.size != x.size or not np.array_equal(index, places(index.shape)):
        return Node("take", (x,), index.shape, {"index": index})
    return x if index.shape == x.shape else Node("reshape", (x,), index.shape)


def reshape(x: Node, *shape: int) -> Node:
    """The same elements in another shape, of which one length may be -1."""
    return x if shape == x.shape else take(x, places(x.shape).reshape(shape))


def _with_axes(x: Node, count: int) -> Node:
    """The same value with so many axes, by adding or removing leading ones."""
    if math.prod(x.shape[:-count]) != 1:
        raise Unsupported("a layer that is applied to several images at once")
    return reshape(x, *((1,) * count + x.shape)[-count:])


def join(parts: Sequence[Operand]) -> Node:
    """The elements of all the parts, in one row."""
    nodes = tuple(reshape(as_node(part), -1) for part in parts)
    return nodes[0] if len(nodes) == 1 else Node("join", nodes, (sum(node.size for node in nodes),))


def grouped(values: ArrayLike, groups: Ints, count: int) -> Weights | None:
    """The one value that the elements of each group share, or None if they differ. A group without elements gets 0."""
    shared = np.zeros(count, np.float32)
    shared[groups] = values
    return shared if (shared[groups] == values).all() else None


def _by_channel(gain: Weights, offset: Weights, index: Ints, shape: Shape, axis: int) -> list[Weights]:
    """The gain and offset of each channel, given those of some elements. Empty if they vary within a channel."""
    channels = np.unravel_index(index, shape)[axis]
    gains, offsets = grouped(gain, channels, shape[axis]), grouped(offset, channels, shape[axis])
    return [] if gains is None or offsets is None else [gains, offsets]


def affine(x: Node, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Node:
    """`gain * x + offset`, with constants that broadcast to the shape of x."""
    gains, offsets = np.array(gain, np.float32), np.array(offset, np.float32)
    x = reshape(x, *np.broadcast_shapes(x.shape, gains.shape, offsets.shape))
    if x.op == "affine":
        return affine(x.inputs[0], x.attributes["gain"] * gains, x.attributes["offset"] * gains + offsets)
    layer, index = unmoved(x)
    if layer.op in _CHANNEL_AXIS and (
        found := _by_channel(gains, offsets, index, layer.shape, _CHANNEL_AXIS[layer.op])
    ):
        weight, bias = (layer.attributes["weight"].T * found[0]).T, layer.attributes["bias"] * found[0] + found[1]
        return take(replace(layer, attributes=layer.attributes | {"weight": weight, "bias": bias}), index)
    return Node("affine", (x,), x.shape, {"gain": gains, "offset": offsets})


def input_gain(x: Node) -> float:
    """If x is most of the frame, scaled, the largest factor by which it was multiplied. Otherwise 1."""
    if x.op == "affine" and (frame := unmoved(x.inputs[0])[0]).op == "frame" and 2 * x.size > frame.size:
        return float(np.abs(x.attributes["gain"]).max()) or 1.0
    return 1.0


def batch_norm(
    mean: Weights, variance: Weights, eps: float, weight: Weights | None, bias: Weights | None
) -> tuple[Weights, Weights]:
    """The gain and offset that batch normalisation applies to each channel in eval mode."""
    gain = (1 if weight is None else weight) / np.sqrt(variance.astype(np.float64) + eps)
    return gain.astype(np.float32), ((0 if bias is None else bias) - gain * mean).astype(np.float32)


def _layer(op: str, x: Node, weight: Weights, bias: Weights | None, window: Window | None = None) -> Node:
    axis, label = _CHANNEL_AXIS[op], f"{op} {len(weight)}{f'x{window}' if window else ''}"
    shape = (len(weight), *window.after(x.shape)) if window else (*x.shape[:-1], len(weight))
    bias = np.zeros(len(weight), np.float32) if bias is None else bias
    if weight.shape[1] != x.shape[axis]:
        raise SizeMismatch(f"The layer '{label}' takes {weight.shape[1]} inputs but gets {x.shape[axis]}")
    if min(shape) < 1:
        raise SizeMismatch(f"The layer '{label}' has no room")
    if bias.shape != (len(weight),):
        raise FewpixError(f"The layer '{label}' has a bias of shape {list(bias.shape)}.")
    if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
        raise FewpixError(f"The layer '{label}' holds NaN or infinite weights: training diverged.")
    if x.op == "affine" and not (window and any(window.padding) and x.attributes["offset"].any()):
        found = _by_channel(x.attributes["gain"], x.attributes["offset"], places(x.shape), x.shape, axis)
        if found:
            by_input = weight.reshape(len(weight), x.shape[axis], -1)
            bias = (bias + np.einsum("oik,i->o", by_input, found[1], dtype=np.float64)).astype(np.float32)
            x, weight = x.inputs[0], (by_input * found[0][:, None]).reshape(weight.shape)
    return Node(op, (x,), shape, {"weight": weight, "bias": bias} | ({"window": window} if window else {}), label)


def dense(x: Node, weight: Weights, bias: Weights | None) -> Node:
    """A dense layer, with weights `[out, in]`, along the last axis."""
    return _layer("dense", reshape(x, -1) if x.size == x.shape[-1] else x, weight, bias)


def conv(x: Node, weight: Weights, bias: Weights | None, window: Window) -> Node:
    """A convolution, with weights `[out, in, rows, columns]`."""
    if x.op == "pad":
        window = window._replace(padding=tuple(np.add(window.padding, x.attributes["sides"]).tolist()))
        x = x.inputs[0]
    return _layer("conv", _with_axes(x, 3), weight, bias, window)


def pad(x: Node, sides: Sides) -> Node:
    """Zeros around the last two axes."""
    if min(sides) < 0:
        raise Unsupported("negative padding")
    x = _with_axes(x, 3)
    return Node("pad", (x,), (x.shape[0], *Window((1, 1), padding=sides).after(x.shape)), {"sides": sides})


def pool(x: Node, kind: str, window: Window | None, size: Shape, *, counts_padding: bool = False) -> Node:
    """Pooling by the "max" or the "mean", to a height and width. With no window it is adaptive, as in torch."""
    x, spans, divisors = _with_axes(x, 3), [], []
    for axis, (before, after) in enumerate(zip(x.shape[1:], size, strict=True)):
        if window is None:
            edges = np.arange(after + 1) * before
            counted = np.column_stack([edges[:-1] // after, -(-edges[1:] // after)])
        else:  # a size that was rounded up has a last window that hangs over the padding
            counted = window.spans(axis, before + window.stride[axis])[:after].clip(
                max=before + window.padding[2 + axis]
            )
        spans.append(counted.clip(0, before))
        divisors.append(np.diff(counted if counts_padding else spans[-1]).ravel())
    if min(np.diff(span).min() for span in spans) < 1:
        raise Unsupported("pooling over padding alone")
    label = f"{kind} pool {window or f'to {size[0]}x{size[1]}'}"
    attributes = {"window": window, "rows": spans[0], "columns": spans[1]}
    pooled = Node("max_pool" if kind == "max" else "sum_pool", (x,), (x.shape[0], *size), attributes, label)
    return pooled if kind == "max" else affine(pooled, 1 / np.outer(*divisors))


def normalise(x: Node, size: int, eps: float, weight: Weights | None, bias: Weights | None) -> Node:
    """Layer or group normalisation: each run of `size` elements gets mean 0 and variance 1, and is then scaled."""
    rows = reshape(x, -1, size)
    x = reshape(Node("normalise", (rows,), rows.shape, {"eps": eps}, f"layer norm {size}"), *x.shape)
    return x if weight is None else affine(x, weight, 0 if bias is None else bias)


def function(x: Node, name: str) -> Node:
    """Apply one of FUNCTIONS to each element. An activation may have a slope, as in `leaky_relu(0.2)`."""
    op, slope = parse_activation(name) if name.startswith(tuple(SLOPES)) else (name, 0.0)
    return x if op == "identity" else Node(op, (x,), x.shape, {"slope": slope}, name)


def activation(x: Node, name: str) -> Node:
    """Apply an activation that the user may have named, and refuse a name that is none."""
    parse_activation(name)
    return function(x, name)


def combine(op: str, first: Operand, second: Operand) -> Node:
    """Apply "add", "subtract", "multiply", "divide", "maximum", "minimum" or "pow", with broadcasting."""
    a, b = as_node(first), as_node(second)
    if a.op == "constant" and op == "subtract":
        return combine("add", affine(b, -1), a)
    if op in ("add", "multiply", "maximum") and a.op in ("constant", "sigmoid") and b.op != "constant":
        a, b = b, a
    shape = np.broadcast_shapes(a.shape, b.shape)
    if b.op == "constant" and math.prod(shape) == a.size:
        value = b.attributes["value"][0].astype(np.float64)
        value = value.reshape(value.shape[-len(a.shape) :])
        if op in ("add", "subtract"):
            return affine(a, offset=value if op == "add" else -value)
        if op == "multiply" or (op == "divide" and value.all()):
            return affine(a, value if op == "multiply" else 1 / value)
        if op == "pow" and (value == 2).all():
            return combine("multiply", a, a)
        if op == "maximum" and not value.any():
            return function(a, "relu")
    if op == "multiply" and b.op == "sigmoid" and b.inputs == (a,):  # as ONNX spells it
        return function(a, "silu")
    if op == "divide" and (normalised := _spelt_out_norm(a, b)):
        return normalised
    label = "add" if op == "add" and a.shape == b.shape and len(shape) == 3 else ""
    return Node(op, (_with_axes(a, len(shape)), _with_axes(b, len(shape))), shape, label=label)


def _spelt_out_norm(centred: Node, deviation: Node) -> Node | None:
    """The node of `centred / deviation`, if that is layer normalisation along the last axis, as Flax exports it."""
    match centred, deviation:
        case Node("subtract", (x, mean)), Node("sqrt", (Node("affine", (variance,), attributes=added),)):
            variance = variance.inputs[0] if variance.op == "relu" else variance
        case _:
            return None
    if variance.op == "subtract":  # the mean of the squares, less the square of the mean
        is_variance = _squared(_averaged(variance.inputs[0])) is x and _squared(variance.inputs[1]) is mean
    else:
        is_variance = _squared(_averaged(variance)) is centred
    if is_variance and _averaged(mean) is x and (added["gain"] == 1).all() and added["offset"].size == 1:
        return normalise(x, x.shape[-1], added["offset"].item(), None, None)
    return None


def _averaged(x: Node) -> Node | None:
    """The node of which this is the mean along the last axis, if any."""
    return x.inputs[0] if x.op == "mean" and x.attributes["axis"] == (-1,) else None


def _squared(x: Node | None) -> Node | None:
    """The node of which this is the square, if any."""
    return x.inputs[0] if x is not None and x.op == "multiply" and x.inputs[0] is x.inputs[1] else None


def along(x: Node, op: str, axes: Sequence[int], *, keep: bool = False) -> Node:
    """Apply "softmax" or "log_softmax" along one axis, or "sum", "mean" or "amax" along any, which it may `keep`."""
    x, axis = _with_axes(x, max(len(x.shape), -min(axes))), tuple(axes)
    if op.endswith("softmax"):
        return Node(op, (x,), x.shape, {"axis": axis})
    kept, shape = places(x.shape).max(axis, keepdims=True).shape, places(x.shape).max(axis, keepdims=keep).shape or (1,)
    layer, index = unmoved(x)
    if op == "mean" and layer.op == "dense" and len(layer.shape) == 1:  # the mean of quantiles is a smaller layer
        weight = layer.attributes["weight"][index].mean(axis=tuple(a - 1 for a in axis))
        bias = layer.attributes["bias"][index].mean(axis=axis).reshape(-1)
        return reshape(dense(layer.inputs[0], weight.reshape(len(bias), -1), bias), *shape)
    return reshape(Node(op, (x,), kept, {"axis": axis}), *shape)


def cell(x: Node, state: Sequence[Node], weights: Sequence[Weights | None]) -> list[Node]:
    """The next state of a GRU, `[hidden]`, or of an LSTM, `[hidden, values]`.

    Args:
        weights: in torch's order: those of the input, those of the hidden state, and the two biases.
    """
    from_input, from_state, input_bias, state_bias = weights
    assert from_input is not None
    assert from_state is not None
    given, recalled = dense(x, from_input, input_bias), dense(state[0], from_state, state_bias)
    if given.shape != recalled.shape or len(given.shape) != 1:
        raise Unsupported("a recurrent layer that takes several steps at once")
    total, gates = combine("add", given, recalled), places(given.shape).reshape(-1, state[0].size)

    def gate(number: int, name: str = "sigmoid") -> Node:
        return function(take(total, gates[number]), name)

    if len(state) == 2:
        values = combine("add", combine("multiply", gate(1), state[1]), combine("multiply", gate(0), gate(2, "tanh")))
        hidden = combine("multiply", gate(3), function(values, "tanh"))
        return [replace(hidden, label=f"lstm {hidden.size}"), values]
    new = combine("add", take(given, gates[2]), combine("multiply", gate(0), take(recalled, gates[2])))
    new = function(new, "tanh")
    hidden = combine("add", new, combine("multiply", gate(1), combine("subtract", state[0], new)))
    return [replace(hidden, label=f"gru {hidden.size}")]


def scores(outputs: Node, *, are_probabilities: bool = False) -> Node:
    """Scores `[A]` for a network's outputs, without what the softmax ignores, such as a dueling network's value."""
    x, index = unmoved(outputs)
    is_softmax = x.op.endswith("softmax") and math.prod(x.shape[a] for a in x.attributes["axis"]) == x.size
    inner = None
    if are_probabilities:
        if not (is_softmax and x.op == "softmax" and index.size == x.size):
            raise Unsupported("probabilities that do not come straight from a softmax")
        inner = x.inputs[0]
    elif is_softmax and x.op == "log_softmax":
        inner = x.inputs[0]
    elif x.op in ("add", "subtract"):
        varying = [bool(np.ptp(unmoved(part)[1])) for part in x.inputs]
        if varying == [True, False] or (varying == [False, True] and x.op == "add"):
            part = x.inputs[varying.index(True)]
            inner = take(part, np.broadcast_to(places(part.shape), x.shape))
    return reshape(outputs, -1) if inner is None else scores(take(inner, index))
