"""Stable-Baselines 2 files, `.pkl` and `.zip`: DQN, PPO2, A2C and ACKTR with the standard CnnPolicy."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np

from fewpix import FewpixError

from ..facts import Facts
from ..network import Layer, Network, Weights
from .archives import open_archive
from .assemble import assemble, not_an_image_policy
from .pickles import Inert, Loaded, as_array
from .saved import Saved
from .stages import Stage


def sb2_arrays(loaded: Loaded) -> list[Weights] | None:
    """The arrays of a pickled `(data, parameters)`: a list before version 2.6 and a dict since. None if it is not."""
    match loaded:
        case (dict(), list() | dict() as parameters) if parameters:
            named = parameters if isinstance(parameters, dict) else {}
            recorded = list(named.values()) or parameters
            is_numpy = all(isinstance(item, Inert) and item.origin.startswith("numpy") for item in recorded)
            if is_numpy and not any(str(name).endswith(".weight") for name in named):
                return [as_array(item, {}) for item in recorded]
    return None


def read_sb2_archive(archive: zipfile.ZipFile, facts: Facts) -> Network:
    """An archive of `data`, `parameter_list` and `parameters`."""
    content = archive.read("parameters")
    open_archive(content)
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        return read_sb2([stored[name].astype(np.float32) for name in json.loads(archive.read("parameter_list"))], facts)


def read_sb2(arrays: list[Weights], facts: Facts) -> Network:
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
        raise FewpixError("It is a recurrent Stable-Baselines 2 policy, whose LSTM fewpix does not read.")
    standard = _is_last_layer(heads) if dqn else len(heads) == 6 and heads[0].shape[1] == 1
    if not standard:
        raise FewpixError("Its layers are not those of the standard CnnPolicy. Export it to ONNX instead.")
    chosen = arrays[:trunk] + (heads[:2] if dqn else heads[2:4])
    layers = [
        Layer(weight.transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.T, bias.ravel(), "identity")
        for weight, bias in zip(chosen[::2], chosen[1::2], strict=True)
    ]
    first_dense = trunk // 2 - 1  # TensorFlow flattens channels last
    weight = layers[first_dense].weight
    by_position = weight.reshape(len(weight), -1, layers[first_dense - 1].outputs)
    layers[first_dense] = replace(layers[first_dense], weight=by_position.transpose(0, 2, 1).reshape(weight.shape))
    return assemble([Stage(f"layer {i}", (layer,)) for i, layer in enumerate(layers)], [], Saved({}), facts)


def _is_last_layer(heads: list[Weights]) -> bool:
    """Whether what follows the first head is the value stream or the target network, not more of the head."""
    return len(heads) == 2 or heads[2].ndim != 2 or len(heads[2]) == len(heads[0]) != heads[0].shape[1]
