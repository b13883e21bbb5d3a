"""The head: whatever follows the trunk, such as dueling streams, atoms, quantiles or recurrent cells, in NumPy.

Every sum runs in an order that the batch and the number of threads do not affect, which rules out BLAS.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fewpix.plugin import Floats, Ints, State

from ..graph import CURVES, Graph, Node, Shape, Weights, downstream, ordered
from .kernel import add_strip, add_vector
from .layout import STRIP, arrange_dense
from .local import apply_curve
from .vectors import LANES, entry_point, index

Values = dict[Node, Weights]  # each with a batch axis, of length 1 where the batch makes no difference
_ELEMENTS_AT_ONCE = 2**17  # of one node, so that a batch's values stay in the cache


def _curve(name: str, x: Weights, slope: float) -> Weights:
    x = x.copy()
    apply_curve(CURVES.index(name), slope, x.reshape(-1))
    return x


def _log_softmax(x: Weights, axis: Shape) -> Weights:
    x = x - x.max(axis, keepdims=True)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _softmax(x: Weights, axis: Shape) -> Weights:
    x = np.exp(x - x.max(axis, keepdims=True))
    return x / x.sum(axis, keepdims=True)


def _normalise(x: Weights, eps: float) -> Weights:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + np.float32(eps))


def _join(*parts: Weights) -> Weights:
    batch = max(map(len, parts))
    return np.concatenate([np.broadcast_to(part, (batch, part.shape[1])) for part in parts], axis=1)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_curve, name) for name in CURVES},
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    **{name: partial(getattr(np, name), keepdims=True) for name in ("sum", "mean", "amax")},
    **{name: lambda x, slope, name=name: getattr(np, name)(x) for name in ("tanh", "exp", "log", "sqrt", "abs")},
    "pow": np.power,
    "relu": lambda x, slope: np.maximum(x, 0),
    "sigmoid": lambda x, slope: 1 / (1 + np.exp(-x)),
    "constant": lambda value: value,
    "reshape": lambda x: x,
    "take": lambda x, index: x.reshape(len(x), -1).take(index, axis=1),
    "affine": lambda x, gain, offset: x * gain + offset,
    "join": _join,
    "normalise": _normalise,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}


@entry_point
def _add_products(inputs: Any, base: Any, weights: Any, rows: Any, factors: Any, sums: Any) -> None:
    """Add `(inputs - base) @ weights` to `sums`, skipping the zeros. `base` has the rows of one frame."""
    strips, _, _, width = weights.shape
    for r in range(len(inputs)):
        given, before, count = inputs[r], base[r % len(base)], index(0)
        for i in range(index(len(given))):
            change = given[i] - before[i]
            rows[count], factors[count] = i, change
            count += index(change != 0)
        for strip in range(strips):
            at, first = (r * strips + strip) * width, strip * (weights.size // strips)
            if width == STRIP:
                add_strip(sums, at, 0, weights, first, width, factors, 0, rows, 0, count)
            else:
                for i in range(0, width, LANES):
                    add_vector(sums, at + i, 0, weights, first + i, width, factors, 0, rows, 0, count)


class Head:
    """The nodes of a graph that come after the trunk's results.

    Args:
        given: for each node that the trunk gives, its elements' places among the results, and whether a ReLU follows.
    """

    def __init__(self, graph: Graph, given: dict[Node, tuple[Ints, bool]]) -> None:
        self._graph, self._given = graph, given
        self._nodes = ordered(graph.outputs, given)
        for_scores = ordered(graph.outputs[:1], given)
        self._varying = list(filter(downstream(for_scores, given).__contains__, for_scores))
        self._batch = max(1, _ELEMENTS_AT_ONCE // max(node.size for node in for_scores))
        dense = [node for node in self._nodes if node.op == "dense" and node not in given]
        self._weights = {node: arrange_dense(node.attributes["weight"], node.inputs[0].shape[-1:]) for node in dense}

    def clean(self, results: Floats, state: State | None) -> Values:
        """Every node's value, for the results `[1, R]` of the unperturbed frame."""
        state = np.zeros(self._graph.state_size, np.float32) if state is None else state
        values = {node: state[None] for node in self._nodes if node.op == "state"}
        return self._run([node for node in self._nodes if node not in values], results, values, None)

    def scores(self, results: Floats, clean: Values) -> Floats:
        """Scores `[B, A]` for the results `[B, R]` of candidates. `clean` has what the frame cannot affect."""
        scores = np.empty((len(results), self._graph.actions))
        for i in range(0, len(results), self._batch):
            values = self._run(self._varying, results[i : i + self._batch], dict(clean), clean)
            scores[i : i + self._batch] = values[self._graph.outputs[0]]
        return scores

    def _run(self, nodes: list[Node], results: Floats, values: Values, clean: Values | None) -> Values:
        units = results.astype(np.float32)
        with np.errstate(all="ignore"):  # the softmax refuses scores that are not finite
            for node in nodes:
                if node in self._given:
                    places, relu = self._given[node]
                    value = np.maximum(units, 0).take(places, axis=1) if relu else units.take(places, axis=1)
                elif node in self._weights:
                    value = self._dense(node, values[node.inputs[0]], clean)
                else:
                    value = _OPERATIONS[node.op](*(values[source] for source in node.inputs), **node.attributes)
                values[node] = np.ascontiguousarray(value).reshape(-1, *node.shape)
        return values

    def _dense(self, node: Node, x: Weights, clean: Values | None) -> Weights:
        """A dense layer. For candidates, only the inputs that differ from the clean frame's cost anything."""
        weights, size = self._weights[node], x.shape[-1]
        base = np.zeros(size, np.float32) if clean is None else clean[node.inputs[0]]
        sums = np.zeros((*x.shape[:-1], len(weights) * weights.shape[-1]), np.float32)
        outputs = sums[..., : node.shape[-1]]
        outputs[:] = node.attributes["bias"] if clean is None else clean[node]
        lists = np.empty(size, np.int32), np.empty(size, np.float32)
        _add_products(x.reshape(-1, size), base.reshape(-1, size), weights, *lists, sums.reshape(-1))
        return outputs
