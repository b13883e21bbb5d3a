"""Builds a Network step by step. Batch normalisation and other scalings are folded into the layers around them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fewpix import FewpixError
from fewpix.plugin import Floats

from .network import Cell, Layer, Network


class NotAChain(FewpixError):
    """The model has an operation that a Network cannot express."""


@dataclass(frozen=True, eq=False)
class Affine:
    """The map `gain * x + offset`. Each array has one number, one per channel, or one per flattened unit."""

    gain: Floats
    offset: Floats

    @classmethod
    def of(cls, gain: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> "Affine":
        gains, offsets = np.broadcast_arrays(np.ravel(gain), np.ravel(offset))
        return cls(gains.astype(np.float64), offsets.astype(np.float64))

    @classmethod
    def of_batch_norm(cls, mean: ArrayLike, variance: ArrayLike, eps: float, then: "Affine") -> "Affine":
        """The map that batch normalisation applies in eval mode; `then` is its learnt weight and bias."""
        gain = 1 / np.sqrt(np.asarray(variance, np.float64) + eps)
        return cls.of(gain, -gain * np.asarray(mean)).then(then)

    def spread(self, size: int) -> "Affine":
        """Expand the map to `size` inputs, in which each channel's inputs are contiguous."""
        if size % len(self.gain):
            raise NotAChain(f"It normalises {len(self.gain)} channels where there are {size}.")
        return Affine(self.gain.repeat(size // len(self.gain)), self.offset.repeat(size // len(self.gain)))

    def then(self, other: "Affine") -> "Affine":
        size = max(len(self.gain), len(other.gain))
        first, second = self.spread(size), other.spread(size)
        return Affine(first.gain * second.gain, first.offset * second.gain + second.offset)


@dataclass(frozen=True, eq=False)
class Chain:
    """A Network under construction.

    Attributes:
        gain: what the input is multiplied by before the first of them.
        pending: a scaling after the last of them, which waits for the next layer to take it in.
    """

    parts: tuple[Layer | Cell, ...] = ()
    gain: float = 1.0
    pending: Affine | None = None

    def then(self, step: Layer | Cell | Affine | str) -> "Chain":
        """The chain with one more step. A string is an activation, and layers come without theirs."""
        if isinstance(step, str):
            return self._activated(step)
        if isinstance(step, Affine):
            return self._scaled(step)
        if isinstance(step, Layer) and step.is_convolution and any(part.weight.ndim == 2 for part in self.parts):
            raise NotAChain("It has a convolution after a dense layer.")
        if self.pending is None or isinstance(step, Cell):
            return replace(self, parts=(*self.parts, step))
        affine, gain = self.pending, self.gain
        if not self.parts and np.ptp(affine.gain) == 0 and affine.gain[0] > 0:
            affine, gain = Affine.of(1.0, affine.offset), float(affine.gain[0])
        return Chain((*self.parts, _after(affine, step)), gain)

    def _activated(self, activation: str) -> "Chain":
        if activation == "identity":
            return self
        if self.parts and self.pending is None:
            last = self.parts[-1]
            if last.activation == "identity" or last.activation == activation == "relu":
                return replace(self, parts=(*self.parts[:-1], replace(last, activation=activation)))
        raise NotAChain(f"It applies {activation} to something other than a layer's output.")

    def _scaled(self, affine: Affine) -> "Chain":
        last = self.parts[-1] if self.parts else None
        if self.pending is not None:
            return replace(self, pending=self.pending.then(affine))
        if not isinstance(last, Layer) or last.activation != "identity" or len(affine.gain) not in (1, last.outputs):
            return replace(self, pending=affine)
        weight = (last.weight.T * affine.gain).T.astype(np.float32)
        bias = (last.bias * affine.gain + affine.offset).astype(np.float32)
        return replace(self, parts=(*self.parts[:-1], replace(last, weight=weight, bias=bias)))

    def network(self, input_shape: tuple[int, int, int], scale: float) -> Network:
        """The finished Network, for a chain whose input was pixel values times `scale`."""
        count = next((i for i, part in enumerate(self.parts) if isinstance(part, Cell)), len(self.parts))
        layers = tuple(part for part in self.parts[:count] if isinstance(part, Layer))
        if self.pending is not None or not layers or not layers[0].is_convolution:
            raise NotAChain("It does not lead from a convolution to a plain dense layer.")
        if layers[-1].is_convolution:
            layers = _whole_convolutions_as_dense(layers, input_shape)
        return Network(input_shape, layers, scale * self.gain, tail=self.parts[count:])


def _after(affine: Affine, layer: Layer) -> Layer:
    """Fold a scaling of a layer's inputs into its weights and bias."""
    if affine.offset.any() and any(layer.padding + layer.overhang):
        raise NotAChain("It shifts the inputs of a padded convolution, which no bias can stand for.")
    inputs = layer.weight.shape[1]
    affine, weight = affine.spread(inputs), layer.weight.reshape(layer.outputs, inputs, -1)
    bias = layer.bias + weight.sum(axis=2, dtype=np.float64) @ affine.offset
    scaled = (weight * affine.gain[:, None]).reshape(layer.weight.shape)
    return replace(layer, weight=scaled.astype(np.float32), bias=bias.astype(np.float32))


def _whole_convolutions_as_dense(layers: tuple[Layer, ...], shape: tuple[int, int, int]) -> tuple[Layer, ...]:
    """Convert convolutions that cover their whole input into dense layers. RLlib's networks end in two of them."""
    converted = [layers[0]]
    for layer in layers[1:]:
        shape = converted[-1].shape_after(shape)
        if layer.weight.shape[1:] == shape and not any(layer.padding + layer.overhang):
            layer = Layer(layer.weight.reshape(layer.outputs, -1), layer.bias, layer.activation)
        converted.append(layer)
    return tuple(converted)
