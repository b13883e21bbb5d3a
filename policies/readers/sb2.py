"""Stable-Baselines 2 files, `.pkl` and `.zip`: DQN, PPO2, A2C and ACKTR with the standard CnnPolicy."""

import io
import json
import pickle
import zipfile
from collections import OrderedDict
from typing import Any

import numpy as np

from fewpix import FewpixError

from ..facts import Facts
from ..network import Layer, Network, Weights
from .archives import open_archive
from .assemble import RECURRENT, assemble, not_an_image_policy
from .inert import Inert, no_weights, stand_in


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing, not even numpy: arrays are rebuilt afterwards from their recorded bytes."""

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self.named: list[str] = []

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        self.named.append(f"{module}.{name}")
        return stand_in(self.named[-1])


def read_sb2_pickle(content: bytes, facts: Facts) -> Network:
    """A pickled `(data, parameters)`; the parameters are a list before version 2.6 and a dict since."""
    unpickler = _InertUnpickler(content)
    match unpickler.load():
        case (dict(), list() | dict() as parameters) if parameters:
            recorded = parameters.values() if isinstance(parameters, dict) else parameters
            return _network([_array(item) for item in recorded], facts)
        case _:
            raise no_weights([name for name in unpickler.named if not name.startswith(("numpy", "_codecs"))])


def read_sb2_archive(archive: zipfile.ZipFile, facts: Facts) -> Network:
    """An archive of `data`, `parameter_list` and `parameters`."""
    content = archive.read("parameters")
    open_archive(content)
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        return _network([stored[name].astype(np.float32) for name in json.loads(archive.read("parameter_list"))], facts)


def _array(item: Inert) -> Weights:
    if item.origin.endswith(".scalar"):
        (dtype, data), shape, order = item.arguments, (), "C"
    elif item.origin.endswith("._frombuffer"):
        data, dtype, shape, order = item.arguments
    else:
        _, shape, dtype, fortran, data = item.state
        order = "F" if fortran else "C"
    if isinstance(data, Inert):  # protocol 2 spells bytes as _codecs.encode(text, "latin1")
        data = data.arguments[0].encode("latin1")
    flat = np.frombuffer(data, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
    return flat.reshape(shape, order="F" if order == "F" else "C").astype(np.float32)


def _network(arrays: list[Weights], facts: Facts) -> Network:
    """Arrays come as weight, bias: the convolutions, the dense layer, then the heads.

    DQN leads with its exploration rate, and its first head is the advantage. The others have value, policy, Q.
    """
    dqn = arrays[0].ndim == 0
    facts.format = "Stable-Baselines 2 " + ("DQN" if dqn else "PPO2/A2C/ACKTR")
    facts.stated["outputs"] = "q-values" if dqn else "logits"
    facts.conventions["first_stack"] = "zeros"
    arrays = arrays[dqn:]
    if arrays[0].ndim != 4:
        raise not_an_image_policy(facts, len(arrays[0]))
    trunk = 2 * next(i for i, weight in enumerate(arrays[::2]) if weight.ndim != 4) + 2
    heads = arrays[trunk:]
    if not dqn and heads[1].ndim == 2:  # an LSTM has two matrices in a row
        raise FewpixError(RECURRENT)
    standard = _is_last_layer(heads) if dqn else len(heads) == 6 and heads[0].shape[1] == 1
    if not standard:
        raise FewpixError("Its layers are not those of the standard CnnPolicy. Export it to ONNX instead.")
    chosen = arrays[:trunk] + (heads[:2] if dqn else heads[2:4])
    layers = [
        Layer(weight.transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.T, bias.ravel(), "")
        for weight, bias in zip(chosen[::2], chosen[1::2], strict=True)
    ]
    return assemble(layers, facts, flattened_channels_last=True)


def _is_last_layer(heads: list[Weights]) -> bool:
    """Whether what follows the first head is the value stream or the target network, not more of the head."""
    return len(heads) == 2 or heads[2].ndim != 2 or len(heads[2]) == len(heads[0]) != heads[0].shape[1]
