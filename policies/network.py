"""The one description of a network that every reader produces and both oracles run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewpix import FewpixError
from fewpix.plugin import check_choice

Weights = NDArray[np.float32]

ACTIVATIONS = ("relu", "identity", "tanh", "elu", "leaky_relu")  # all map 0 to 0, which the kernel relies on


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution (weight `[out, in, rows, columns]`) or a dense layer (`[out, in]`), then an activation.

    A dense layer after a convolution reads its input flattened channels first, as in torch.
    """

    weight: Weights
    bias: Weights
    activation: str = "relu"
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    @property
    def is_convolution(self) -> bool:
        return self.weight.ndim == 4

    def __str__(self) -> str:
        size = f"dense {len(self.weight)}"
        if self.is_convolution:
            rows, columns = self.weight.shape[2:]
            stride = self.stride[0] if len(set(self.stride)) == 1 else self.stride
            size = f"conv {len(self.weight)}x{rows}x{columns}/{stride}"
            size += f" pad {self.padding}" if any(self.padding) else ""
        return size if self.activation == "identity" else f"{size} {self.activation}"


@dataclass(frozen=True, eq=False)
class Network:
    """Convolutions, then dense layers. The softmax of its scores is the policy.

    A dueling network needs only its advantage stream, because the softmax ignores what is added to all actions.

    Attributes:
        scale: what a pixel value in 0..255 is multiplied by.
        atoms: for C51, the support. The last layer is `[actions, atoms]` and the score its expectation.
    """

    input_shape: tuple[int, int, int]
    layers: tuple[Layer, ...]
    scale: float = 1 / 255
    atoms: Weights | None = None

    def __post_init__(self) -> None:
        if self.layers[-1].is_convolution or self.layers[-1].activation != "identity":
            raise FewpixError("The network does not end in a plain dense layer, so it is not a policy.")
        for layer, (channels, height, width) in zip(self.layers, self.shapes, strict=False):
            check_choice("activation", layer.activation, ACTIVATIONS)
            given = channels if layer.is_convolution else channels * height * width
            if layer.weight.shape[1] != given or min(height, width) < 1:
                raise FewpixError(
                    f"The layer '{layer}' takes {layer.weight.shape[1]} inputs but gets {given} from frames of "
                    f"shape {list(self.input_shape)}. Set them right with --assume strides=, padding= or input_shape=."
                )
            if not (np.isfinite(layer.weight).all() and np.isfinite(layer.bias).all()):
                raise FewpixError(f"The layer '{layer}' holds NaN or infinite weights: training diverged.")

    @cached_property
    def shapes(self) -> list[tuple[int, int, int]]:
        """`(channels, height, width)` of the input, and after each layer."""
        shapes = [self.input_shape]
        for layer in self.layers:
            height, width = 1, 1
            if layer.is_convolution:
                axes = zip(shapes[-1][1:], layer.weight.shape[2:], layer.stride, layer.padding, strict=True)
                height, width = ((size + 2 * pad - kernel) // stride + 1 for size, kernel, stride, pad in axes)
            shapes.append((len(layer.weight), height, width))
        return shapes

    @property
    def actions(self) -> int:
        return len(self.layers[-1].weight) // (1 if self.atoms is None else len(self.atoms))

    @property
    def multiply_adds(self) -> int:
        """The arithmetic of one dense forward pass."""
        outputs = zip(self.layers, self.shapes[1:], strict=True)
        return sum(layer.weight.size * height * width for layer, (_, height, width) in outputs)
