"""What a traced tensor holds, in terms of a Chain, and what each of torch's operations makes of that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..chain import Affine, Chain, NotAChain
from ..network import Cell, Layer, Weights

Arguments = Mapping[str, Any]  # of one operation, by the names in its schema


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
        """All of a chain's outputs, in order."""
        if like.numel() != math.prod(shape):
            raise NotAChain("Its batch is not the frames.")
        return cls(chain, shape, torch.arange(like.numel()).view(like.shape))

    def exact(self) -> "Units":
        """Itself, if a layer or an activation can follow."""
        if self.form != "exact" or any(self.padding):
            raise NotAChain("Only the end of a network may be shifted, and only a convolution padded.")
        return self

    def activated(self, activation: str) -> "Units":
        return replace(self, chain=self.exact().chain.then(activation))

    def scaled(self, gain: Tensor | float, offset: Tensor | float) -> "Units":
        """After `gain * x + offset`, with constants that broadcast to the tensor."""
        gains, offsets = (torch.as_tensor(x, dtype=torch.float64) for x in (gain, offset))
        if gains.numel() == offsets.numel() == 1 and self.form == "shifted":
            return replace(self, chain=self.chain.then(Affine.of(gains.numpy(), offsets.numpy())))
        affine = Affine.of(*_same_length(self.exact()._by_unit(gains), self._by_unit(offsets)))
        return replace(self, chain=self.chain.then(affine))

    def _by_unit(self, values: Tensor) -> np.ndarray:
        """A constant as one number, one per channel, or one per unit."""
        if values.numel() == 1:
            return values.numpy().ravel()
        spread = _scatter(values.expand(self.index.shape).numpy().reshape(1, -1), self.index, math.prod(self.shape))
        by_channel = spread.reshape(self.shape[0], -1)
        return by_channel[:, 0] if (by_channel == by_channel[:, :1]).all() else spread[0]

    def normalised(self, given: Arguments) -> "Units":
        """After batch normalisation."""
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
        """After recurrent layers: for each, the input's and the state's weights, and then their biases."""
        units = self
        for from_input, from_state, input_bias, state_bias in layers:
            if from_input is None or from_state is None or len(from_state) // from_state.shape[1] not in (3, 4):
                raise NotAChain("Its recurrent layer is neither a GRU nor an LSTM.")
            cell = Cell(_array(from_state), _bias(state_bias, _array(from_state)))
            units = Units.of(units.through_dense(from_input, input_bias).then(cell), (cell.outputs, 1, 1), result)
        return units

    def scores(self) -> Chain:
        """The chain whose outputs are this tensor's elements, in its order."""
        last, rows = self.chain.parts[-1] if self.chain.parts else None, self.index.numpy().ravel()
        if not isinstance(last, Layer) or self.shape[1:] != (1, 1) or any(self.padding):
            raise NotAChain("It does not end in a dense layer.")
        chosen = replace(last, weight=last.weight[rows], bias=last.bias[rows])
        return replace(self.chain, parts=(*self.chain.parts[:-1], chosen))


def _array(tensor: Tensor) -> Weights:
    return tensor.detach().numpy().astype(np.float32)


def _bias(bias: Tensor | None, weight: Weights) -> Weights:
    return np.zeros(len(weight), np.float32) if bias is None else _array(bias)


def _same_length(gain: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = max(len(gain), len(offset))
    return gain.repeat(size // len(gain)), offset.repeat(size // len(offset))


def _scatter(values: np.ndarray, index: Tensor, size: int) -> np.ndarray:
    """The values with their second axis moved to these places of `size`, and zeros elsewhere."""
    places = index.numpy().ravel()
    if len(np.unique(places)) < len(places):
        raise NotAChain("It reads a unit twice.")
    full = np.zeros((len(values), size, *values.shape[2:]), values.dtype)
    full[:, places] = values
    return full


def _padding(padding: str | list[int], kernel: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Top, left, bottom and right."""
    if padding == "same":
        return (kernel[0] - 1) // 2, (kernel[1] - 1) // 2, kernel[0] // 2, kernel[1] // 2
    if isinstance(padding, str):
        return 0, 0, 0, 0
    return padding[0], padding[-1], padding[0], padding[-1]
