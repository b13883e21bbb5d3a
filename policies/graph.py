"""A network as a graph: what every reader produces, and what the kernel and torch both run.

A node's value is an array for one frame. Evaluators put a batch axis in front of it, so nothing in a graph can mix the
frames of a batch. Axes are counted from the end. operations.py makes the nodes.
"""

import math
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewpix import FewpixError
from fewpix.plugin import check_choice, check_number

ACTIVATION_CLASSES = {  # of torch.nn
    "relu": "ReLU",
    "identity": "Identity",
    "tanh": "Tanh",
    "elu": "ELU",
    "leaky_relu": "LeakyReLU",
    "selu": "SELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "mish": "Mish",
}
ACTIVATIONS = tuple(ACTIVATION_CLASSES)  # that the option `activation` can name
CURVES = (*ACTIVATIONS, "sigmoid", "erf")  # the functions of one number that the kernel has
FUNCTIONS = (*CURVES, "exp", "log", "sqrt", "abs")
SLOPES = {"elu": 1.0, "leaky_relu": 0.01}  # torch's defaults
Weights = NDArray[np.float32]
Shape = tuple[int, ...]


class Unsupported(FewpixError):
    """A model has an operation that a graph cannot express. The message is a noun phrase that names it."""


class SizeMismatch(FewpixError):
    """A layer does not fit what comes before it."""


def parse_activation(text: str) -> tuple[str, float]:
    """Split an activation such as `leaky_relu(0.2)` into its name and its negative slope, which is 0 if it has none."""
    sloped = re.fullmatch(r"(elu|leaky_relu)\((-?\d*\.?\d+(?:e[-+]?\d+)?)\)", text)
    if sloped is None:
        check_choice("activation", text, ACTIVATIONS)
        return text, SLOPES.get(text, 0.0)
    check_number(f"The slope of {sloped[1]}", float(sloped[2]), -100, 100)
    return sloped[1], float(sloped[2])


def activation_of(kind: str, settings: Mapping[str, object]) -> str | None:
    """The activation that a class of torch.nn computes with these attributes; None if it is none of ACTIVATIONS."""
    name = next((name for name, known in ACTIVATION_CLASSES.items() if known == kind), None)
    if name is None or settings.get("approximate", "none") != "none":
        return None
    slope = settings.get("negative_slope", settings.get("alpha"))
    if name not in SLOPES or slope in (None, SLOPES[name]):
        return name
    return f"{name}({slope})"


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation, and the shape of its result.

    Attributes:
        attributes: its weights and settings, which are the keywords of the function that evaluates `op`.
        label: how it is listed among the network's layers; empty if it is not listed.
    """

    op: str
    inputs: tuple["Node", ...]
    shape: Shape
    attributes: dict[str, Any] = field(default_factory=dict)
    label: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return self.label or self.op


def ordered(outputs: Iterable[Node], given: Container[Node] = ()) -> list[Node]:
    """The nodes that the outputs need, each after its inputs. The inputs of `given` nodes are not needed."""
    done: dict[Node, None] = {}
    waiting = list(outputs)[::-1]
    while waiting:
        node = waiting[-1]
        missing = [] if node in given else [source for source in node.inputs if source not in done]
        if missing:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def downstream(nodes: Iterable[Node], sources: Container[Node]) -> set[Node]:
    """Those of the ordered nodes that are sources, or depend on one."""
    found: set[Node] = set()
    for node in nodes:
        if node in sources or found.intersection(node.inputs):
            found.add(node)
    return found


class Graph:
    """A policy's network. The softmax of its scores is the policy.

    Attributes:
        nodes: all of them, each after its inputs. They begin at one "frame" and, if it is recurrent, one "state".
        outputs: the scores `[A]` and, if it is recurrent, the next state `[S]`.
        scale: what pixel values in 0..255 are multiplied by to give the frame.
    """

    def __init__(self, scores: Node, state: Node | None, scale: float) -> None:
        outputs: tuple[Node, ...] = (scores,) if state is None else (scores, state)
        self.nodes = tuple(ordered(outputs))  # first, so that pickle never recurses along the whole network
        self.outputs, self.scale = outputs, scale
        if not any(node.op == "frame" for node in ordered([scores])):
            raise Unsupported("outputs that do not come from the frame through torch's operations")

    @property
    def frame(self) -> Node:
        return next(node for node in self.nodes if node.op == "frame")

    @property
    def actions(self) -> int:
        return self.outputs[0].size

    @property
    def state_size(self) -> int:
        """The length of the state; 0 unless the network is recurrent."""
        return sum(node.size for node in self.outputs[1:])

    @property
    def layers(self) -> tuple[str, ...]:
        """A description of each layer that the frame passes through, with the activation that follows it."""
        listed: dict[Node, str] = {}
        last: dict[Node, Node] = {}  # the layer whose outputs a node holds, at most scaled or moved
        for node in filter(downstream(self.nodes, [self.frame]).__contains__, self.nodes):
            if node.op in FUNCTIONS and (before := last.get(node.inputs[0])):
                listed[before] += f" {node}"
            elif node.op in ("affine", "take", "reshape") and node.inputs[0] in last:
                last[node] = last[node.inputs[0]]
            elif node.label and node.op not in FUNCTIONS:
                listed[node], last[node] = node.label, node
        return tuple(listed.values())
