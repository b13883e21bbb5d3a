"""A live `nn.Sequential` of plain layers, as a Network."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from fewpix import PolicyInfo

from ..dense import ACTIVATION_MODULES
from ..network import Layer, Network

_ACTIVATIONS = {kind: name for name, kind in ACTIVATION_MODULES.items()}


def as_network(module: nn.Module, info: PolicyInfo, scale: float) -> Network | None:
    """The same function as a Network, or None if any part is something that the kernel lacks."""
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules()):
        return None
    layers: list[Layer] = []
    flat = False
    for part in _parts(module):
        kind = type(part)  # exactly: a subclass may compute anything
        if kind in (nn.Identity, nn.Dropout):
            continue
        if kind is nn.Flatten and (part.start_dim, part.end_dim) == (1, -1):
            flat = True
        elif (kind is nn.Linear and flat) or (kind is nn.Conv2d and is_plain_convolution(vars(part))):
            bias = np.zeros(len(part.weight), np.float32) if part.bias is None else part.bias.numpy()
            geometry = {} if kind is nn.Linear else {"stride": part.stride, "padding": part.padding}
            layers.append(Layer(part.weight.numpy(), bias, "identity", **geometry))
        elif kind in _ACTIVATIONS and has_default_slope(vars(part)) and layers and layers[-1].activation == "identity":
            layers[-1] = replace(layers[-1], activation=_ACTIVATIONS[kind])
        else:
            return None
    if not layers or not layers[0].is_convolution or layers[-1].is_convolution or layers[-1].activation != "identity":
        return None
    return Network(info.input_shape, tuple(layers), scale)


def is_plain_convolution(attributes: dict[str, Any]) -> bool:
    """Whether a Conv2d with these attributes has no dilation or groups, and pads with a number of zeros."""
    plain = {"dilation": (1, 1), "groups": 1, "padding_mode": "zeros"}
    return all(attributes.get(key, value) == value for key, value in plain.items()) and not isinstance(
        attributes.get("padding"), str
    )


def has_default_slope(attributes: dict[str, Any]) -> bool:
    """Whether an ELU or LeakyReLU with these attributes is the one that the kernel computes."""
    return attributes.get("alpha", 1) == 1 and attributes.get("negative_slope", 0.01) == 0.01


def _parts(module: nn.Module) -> Iterator[Any]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _parts(part)
    else:
        yield module
