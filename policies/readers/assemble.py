"""From a policy's weights, in order, to a Network."""

from dataclasses import replace

from fewpix import FewpixError

from ..facts import Facts
from ..network import Layer, Network, Weights

_USUAL_STRIDES = {(8, 4, 3): (4, 2, 1), (8, 4): (4, 2)}  # by kernel sizes: the Nature and the 2013 networks

RECURRENT = "It is recurrent. fewpix attacks policies that depend on the current frames alone."


def not_an_image_policy(facts: Facts, inputs: int) -> FewpixError:
    """The refusal for a network without convolutions."""
    return FewpixError(f"It is a {facts.format} policy that takes a vector of {inputs} numbers, not images.")


def assemble(
    layers: list[Layer], facts: Facts, *, atoms: Weights | None = None, flattened_channels_last: bool = False
) -> Network:
    """Add what weights alone do not say: strides, padding, the input's size and scale, and activations.

    A layer whose activation is "" gets the one that `facts` gives; the last layer gets none.
    """
    convolutions = [layer for layer in layers if layer.is_convolution]
    if not convolutions:
        raise not_an_image_policy(facts, layers[0].weight.shape[1])
    count = len(convolutions)
    kernels = tuple(layer.weight.shape[2] for layer in convolutions)
    strides = facts.integers("strides", count, 1, _USUAL_STRIDES.get(kernels))
    padding = facts.integers("padding", count, 0, (0,) * count)
    layers = [
        replace(layer, stride=(stride, stride), padding=(pad, pad))
        for layer, stride, pad in zip(convolutions, strides, padding, strict=True)
    ] + layers[count:]
    layers = [
        replace(layer, activation=layer.activation or facts.get("activation", "relu")) for layer in layers[:-1]
    ] + [replace(layers[-1], activation="identity")]
    if flattened_channels_last:
        weight = layers[count].weight
        by_position = weight.reshape(len(weight), -1, len(convolutions[-1].weight))
        layers[count] = replace(layers[count], weight=by_position.transpose(0, 2, 1).reshape(weight.shape))
    shape = facts.input_shape((convolutions[0].weight.shape[1], 84, 84))
    return Network(shape, tuple(layers), facts.scale(), atoms)
