"""The description of a network, with its layers and activations, that every reader produces and both oracles run."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewpix import FewpixError
from fewpix.plugin import check_choice, check_number

# Their classes in torch.nn. All map 0 to 0, which the kernel relies on.
ACTIVATION_CLASSES = {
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
ACTIVATIONS = tuple(ACTIVATION_CLASSES)
SLOPES = {"elu": 1.0, "leaky_relu": 0.01}  # torch's defaults
Weights = NDArray[np.float32]


def parse_activation(text: str) -> tuple[str, float]:
    """Split an activation such as `leaky_relu(0.2)` into its name and its negative slope, which is 0 if it has none."""
    sloped = re.fullmatch(r"(elu|leaky_relu)\((-?\d*\.?\d+(?:e[-+]?\d+)?)\)", text)
    if sloped is None:
        check_choice("activation", text, ACTIVATIONS)
        return text, SLOPES.get(text, 0.0)
    check_number(f"The slope of {sloped[1]}", float(sloped[2]), -100, 100)
    return sloped[1], float(sloped[2])


def activation_of(kind: str, settings: Mapping[str, object]) -> str | None:
    """The activation that a class of torch.nn computes with these attributes; None if the fast path lacks it."""
    name = next((name for name, known in ACTIVATION_CLASSES.items() if known == kind), None)
    if name is None or settings.get("approximate", "none") != "none":
        return None
    slope = settings.get("negative_slope", settings.get("alpha"))
    if name not in SLOPES or slope in (None, SLOPES[name]):
        return name
    return f"{name}({slope})"


class SizeMismatch(FewpixError):
    """A layer does not fit what comes before it. Whoever made the Network knows how to fix that."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution (weight `[out, in, rows, columns]`) or a dense layer (`[out, in]`), then an activation.

    A dense layer after a convolution reads its input flattened channels first, as in torch.

    Attributes:
        overhang: rows and columns of padding at the bottom and right, beyond `padding`.
    """

    weight: Weights
    bias: Weights
    activation: str = "relu"
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    overhang: tuple[int, int] = (0, 0)

    @property
    def is_convolution(self) -> bool:
        return self.weight.ndim == 4

    @property
    def outputs(self) -> int:
        return len(self.weight)

    def shape_after(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        """`(channels, height, width)` of its output, for an input of this shape."""
        if not self.is_convolution:
            return self.outputs, 1, 1
        axes = zip(shape[1:], self.weight.shape[2:], self.stride, self.padding, self.overhang, strict=True)
        height, width = ((size + 2 * pad + more - kernel) // stride + 1 for size, kernel, stride, pad, more in axes)
        return self.outputs, height, width

    def __str__(self) -> str:
        size = f"dense {len(self.weight)}"
        if self.is_convolution:
            rows, columns = self.weight.shape[2:]
            stride = self.stride[0] if len(set(self.stride)) == 1 else self.stride
            size = f"conv {len(self.weight)}x{rows}x{columns}/{stride}"
            size += f" pad {self.padding}" if any(self.padding) else ""
            size += f" + {self.overhang}" if any(self.overhang) else ""
        return size if self.activation == "identity" else f"{size} {self.activation}"


@dataclass(frozen=True, eq=False)
class Cell:
    """A GRU or LSTM cell, with gates in torch's order. The dense layer before it holds the input-to-gate weights.

    Attributes:
        weight, bias: from the previous output `[H]` to the gates: `[3H]` for a GRU, `[4H]` for an LSTM.
    """

    weight: Weights
    bias: Weights
    activation: str = "identity"

    @property
    def outputs(self) -> int:
        return self.weight.shape[1]

    @property
    def is_lstm(self) -> bool:
        return len(self.weight) == 4 * self.outputs

    @property
    def state_size(self) -> int:
        """The length of the cell's state: its hidden output, followed in an LSTM by its cell values."""
        return 2 * self.outputs if self.is_lstm else self.outputs

    def __str__(self) -> str:
        size = f"{'lstm' if self.is_lstm else 'gru'} {self.outputs}"
        return size if self.activation == "identity" else f"{size} {self.activation}"


@dataclass(frozen=True, eq=False)
class Network:
    """A network of convolutions and then dense layers. The softmax of its scores is the policy.

    A dueling network needs only its advantage stream, because the softmax ignores what is added to all actions.

    Attributes:
        scale: what a pixel value in 0..255 is multiplied by.
        atoms: for C51, the support. The last layer is `[actions, atoms]` and the score its expectation.
        tail: for a recurrent network, its first Cell and all that follows. `layers` then ends in that cell's gates.
    """

    input_shape: tuple[int, int, int]
    layers: tuple[Layer, ...]
    scale: float = 1 / 255
    atoms: Weights | None = None
    tail: tuple[Cell | Layer, ...] = ()

    def __post_init__(self) -> None:
        for last in (self.layers[-1], self.parts[-1]):
            if isinstance(last, Cell) or last.is_convolution or last.activation != "identity":
                raise FewpixError("The network does not end in a plain dense layer, so it is not a policy.")
        shape = self.input_shape
        for part in self.parts:
            parse_activation(part.activation)
            if isinstance(part, Cell):
                takes, gets, after = len(part.weight), shape[0], (part.outputs, 1, 1)
            else:
                takes, after = part.weight.shape[1], part.shape_after(shape)
                gets = shape[0] if part.is_convolution else math.prod(shape)
            if takes != gets or min(after) < 1:
                fault = f"takes {takes} inputs but gets {gets}" if takes != gets else "has no room"
                raise SizeMismatch(f"The layer '{part}' {fault} from frames of shape {list(self.input_shape)}.")
            if part.bias.shape != (len(part.weight),):
                raise FewpixError(f"The layer '{part}' has a bias of shape {list(part.bias.shape)}.")
            if not (np.isfinite(part.weight).all() and np.isfinite(part.bias).all()):
                raise FewpixError(f"The layer '{part}' holds NaN or infinite weights: training diverged.")
            shape = after
        if self.atoms is not None and shape[0] % len(self.atoms):
            raise FewpixError(f"Its {shape[0]} outputs are not {len(self.atoms)} atoms for each action.")

    @property
    def parts(self) -> tuple[Layer | Cell, ...]:
        return self.layers + self.tail

    @cached_property
    def shapes(self) -> list[tuple[int, int, int]]:
        """`(channels, height, width)` of the input, and after each of `layers`."""
        shapes = [self.input_shape]
        for layer in self.layers:
            shapes.append(layer.shape_after(shapes[-1]))
        return shapes

    @property
    def actions(self) -> int:
        return self.parts[-1].outputs // (1 if self.atoms is None else len(self.atoms))

    @property
    def state_size(self) -> int:
        """The total length of all the cells' states; 0 unless the network is recurrent."""
        return sum(part.state_size for part in self.tail if isinstance(part, Cell))

    @property
    def multiply_adds(self) -> int:
        """The number of multiply-adds in one dense forward pass."""
        outputs = zip(self.layers, self.shapes[1:], strict=True)
        return sum(layer.weight.size * height * width for layer, (_, height, width) in outputs) + sum(
            part.weight.size for part in self.tail
        )
