"""Splits a graph into the trunk, which the kernel runs, and the head, which is whatever follows.

A move or a ReLU is no layer of the trunk: it only changes how the next layer reads the one before.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewpix.plugin import Ints

from ..graph import CURVES, Graph, Node, Shape, Unsupported, Weights, downstream, ordered
from ..operations import Window, grouped, places, unmoved

_NEVER_IN_HEAD = ("conv", "max_pool", "sum_pool", "pad")


@dataclass(frozen=True, eq=False)
class Layer:
    """Units `[C, H, W]` that the kernel keeps: the frame, or an operation on all the units of its sources."""

    op: str
    sources: tuple["View", ...]
    shape: Shape
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def is_flat(self) -> bool:
        """Whether it is a dense layer or comes after one. The others are maps."""
        return self.op == "dense" or (self.shape[1:] == (1, 1) and any(v.layer.is_flat for v in self.sources[:1]))

    @property
    def is_bridge(self) -> bool:
        """Whether it is a dense layer that reads a map."""
        return self.op == "dense" and not self.sources[0].layer.is_flat


@dataclass(frozen=True, eq=False)
class View:
    """Where the trunk has a node's value: at these flat indices of a layer, perhaps after a ReLU."""

    layer: Layer
    index: Ints
    relu: bool = False


class Trunk:
    """The part of a graph that the kernel runs. Raises Unsupported if that leaves a convolution or pooling out.

    Attributes:
        layers: the frame, the maps, the bridges and the other flat layers, each after its sources.
        results: the nodes that the head reads, or that are outputs of the graph.
    """

    def __init__(self, graph: Graph) -> None:
        self._frame = Layer("frame", (), graph.frame.shape)
        self.layers = [self._frame]
        self._copy: Layer | None = None
        views = {graph.frame: View(self._frame, places(graph.frame.shape))}
        for node in graph.nodes:
            sources = [views[source] for source in node.inputs if source in views]
            if sources and len(sources) == len(node.inputs) and (view := self._view(node, *sources)):
                views[node] = view
        head = ordered(graph.outputs, views)
        varying = downstream(head, views)
        if left_out := [node for node in head if node.op in _NEVER_IN_HEAD and node not in views]:
            before = [node for node in ordered(left_out[:1], views) if node not in views]
            first = next((node for node in before if node in varying), left_out[0])
            raise Unsupported(describe(first) + ("" if first is left_out[0] else f", and '{left_out[0]}' follows it"))
        if not any(node.op == "conv" for node in views):
            raise Unsupported("a network without convolutions")
        self.results = {node: self._of_units(views[node]) for node in head if node in views}
        self.layers.sort(key=lambda layer: (layer.is_flat, layer.is_flat and not layer.is_bridge))

    def _add(self, op: str, sources: tuple[View, ...], shape: Shape, **attributes: Any) -> Layer:
        self.layers.append(Layer(op, sources, shape, attributes))
        return self.layers[-1]

    def _of_units(self, view: View) -> View:
        """Only a convolution can read the frame, so anything else gets a copy that one has made."""
        if view.layer is not self._frame:
            return view
        if self._copy is None:
            weight = np.eye(self._frame.shape[0], dtype=np.float32)[:, :, None, None]
            bias, window = np.zeros(len(weight), np.float32), Window((1, 1))
            self._copy = self._add("conv", (view,), self._frame.shape, weight=weight, bias=bias, window=window)
        return replace(view, layer=self._copy)

    def _view(self, node: Node, view: View, *others: View) -> View | None:
        """Add what the kernel needs to compute this node. Returns None if it cannot."""
        if node.op in ("take", "reshape"):
            return replace(view, index=view.index.ravel()[unmoved(node)[1]])
        if node.op == "relu":
            return replace(view, relu=True)
        if node.op in ("conv", "dense"):
            return self._weighted(node, view)
        if node.op in ("max_pool", "sum_pool"):
            if (channels := _channels(view)) is None:
                return None
            shape = (view.layer.shape[0], *node.shape[1:])
            return View(self._add(node.op, (self._of_units(view),), shape, **node.attributes), places(shape)[channels])
        attributes = _elementwise(node, view, *others)
        if attributes is None:
            return None
        sources = tuple(map(self._of_units, (view, *others)))
        return View(self._add(node.op, sources, view.layer.shape, **attributes), view.index)

    def _weighted(self, node: Node, view: View) -> View | None:
        weight, bias, window = (node.attributes.get(key) for key in ("weight", "bias", "window"))
        assert weight is not None
        reads_all = view.index.size == weight[0].size and node.size == len(weight)
        if window is not None:  # a convolution that reduces a whole map to one position is dense, as RLlib's last are
            reads_all &= not any(window.padding) and (view.layer.is_flat or window.kernel != (1, 1))
        if reads_all and view.layer is not self._frame:
            bridges = [layer.sources[0] for layer in self.layers if layer.is_bridge and not view.layer.is_flat]
            if any((other.layer, other.relu) != (view.layer, view.relu) for other in bridges):
                return None  # all bridges share one list of changed inputs
            full = _scattered(weight.reshape(len(weight), -1), view.index.ravel(), math.prod(view.layer.shape))
            return View(self._add("dense", (view,), (len(weight), 1, 1), weight=full, bias=bias), places(node.shape))
        if window is None or (channels := _channels(view)) is None:
            return None
        full = _scattered(weight, channels, view.layer.shape[0])
        return View(self._add("conv", (view,), node.shape, weight=full, bias=bias, window=window), places(node.shape))


def describe(node: Node) -> str:
    """Name a node, and the nearest layer before it."""
    earlier = [other for other in ordered(node.inputs) if "weight" in other.attributes]
    return f"'{node}' after '{earlier[-1]}'" if earlier else f"'{node}' on the frame"


def _channels(view: View) -> Ints | None:
    """Which channels of a map a view `[C, H, W]` holds; None unless it holds them whole and in their own shape."""
    _, height, width = view.layer.shape
    channels = view.index[:, 0, 0] // (height * width)
    is_whole = np.array_equal(view.index, places(view.layer.shape)[channels])
    return channels if is_whole and not view.layer.is_flat else None


def _scattered(weight: Weights, index: Ints, size: int) -> Weights:
    """Weights for all of a layer's channels or units, given those for the ones at these indices."""
    if np.array_equal(index, np.arange(size)):
        return weight
    full = np.zeros((size, len(weight), *weight.shape[2:]), np.float32)
    np.add.at(full, index, weight.swapaxes(0, 1))
    return full.swapaxes(0, 1)


def _elementwise(node: Node, view: View, *others: View) -> dict[str, Any] | None:
    """The attributes of a layer that computes this node and is shaped like its source; None if there is none."""
    layer, size = view.layer, math.prod(view.layer.shape)
    if node.op in CURVES:
        return node.attributes
    if node.op == "add":
        other = others[0]
        alike = (layer.shape, layer.is_flat) == (other.layer.shape, other.layer.is_flat)
        return {} if alike and np.array_equal(view.index, other.index) else None
    if node.op == "affine":
        gain, offset = (grouped(node.attributes[key], view.index, size) for key in ("gain", "offset"))
        return None if gain is None or offset is None else {"gain": gain, "offset": offset}
    if node.op == "normalise":
        runs = np.sort(view.index, axis=1)
        by_position = places(layer.shape).reshape(layer.shape[0], -1).T
        if np.array_equal(runs, by_position[runs[:, 0] % len(by_position)]):
            return node.attributes | {"whole": False}
        if np.array_equal(runs, places((1, size))):
            return node.attributes | {"whole": True, "node": node}
    return None
