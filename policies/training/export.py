"""An agent's file, which `load_policy` reads without assuming anything."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from fewpix import FewpixError, Preprocessing
from fewpix.plugin import one_line

from .network import make_network


def export(
    network: nn.Sequential,
    path: Path,
    *,
    game: str,
    shape: tuple[int, int, int],
    preprocessing: Preprocessing,
    outputs: str,
    origin: Mapping[str, object],
    half: bool = False,
) -> None:
    """Write a network with the layers of `make_network`.

    Args:
        origin: how it was made, for the metadata.
        half: store the hidden dense layer, which is 93% of the weights, in half precision.
    """
    described = {
        **asdict(preprocessing),
        "game": game,
        **origin,
        "outputs": outputs,
        "activation": "relu",
        "strides": (4, 2, 1),
        "padding": (0, 0, 0),
        "input_shape": shape,
        "scale": 1 / 255,
    }
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    if half:
        tensors["7.weight"] = tensors["7.weight"].to(torch.float16)
    save_file(tensors, path, metadata={"fewpix": json.dumps(described)})


def read_agent(path: Path, shape: tuple[int, int, int], actions: int) -> nn.Sequential:
    """The network that `export` wrote."""
    network = make_network(shape, actions)
    try:
        network.load_state_dict(load_file(path))
    except Exception as error:  # safetensors and torch each have their own errors
        raise FewpixError(f"{path} is no agent of this trainer with {actions} actions ({one_line(error)}).") from error
    return network
