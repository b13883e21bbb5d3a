"""Stable-Baselines3 archives: PPO, A2C, DQN and QR-DQN. Their pickled (`:serialized:`) fields are never decoded."""

import json
import re
import zipfile
from dataclasses import replace
from typing import Any

from fewpix import FewpixError

from ..dense import ACTIVATION_MODULES
from ..facts import Facts
from ..network import Layer, Network
from .assemble import RECURRENT, assemble, not_an_image_policy
from .state_dict import Tensors, named_layers
from .torch_files import read_torch_file


def read_sb3(archive: zipfile.ZipFile, facts: Facts) -> Network:
    """The network that chooses actions."""
    data = json.loads(archive.read("data"))
    tensors = read_torch_file(archive.read("policy.pth"), facts)
    options = data.get("policy_kwargs") or {}
    if any("lstm" in name for name in tensors):
        raise FewpixError(RECURRENT)
    owner = next((name for name in ("q_net", "quantile_net") if f"{name}.{name}.0.weight" in tensors), None)
    facts.format = "Stable-Baselines3 " + {"q_net": "DQN", "quantile_net": "QR-DQN", None: "PPO/A2C"}[owner]
    facts.stated["outputs"] = "q-values" if owner else "logits"
    facts.conventions["first_stack"] = "zeros"
    _read_spaces(data, options, facts)
    if owner:
        trunk, head = _under(tensors, f"{owner}.features_extractor."), _under(tensors, f"{owner}.{owner}.")
    else:
        trunk = _under(tensors, "pi_features_extractor.") or _under(tensors, "features_extractor.")
        head = _under(tensors, "mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net.")
    if not trunk:
        raise FewpixError("It has no convolutions (an MlpPolicy). Load it with SB3 and name it as py:module:name.")
    if "NatureCNN" in str(options.get("features_extractor_class", "NatureCNN")):
        facts.stated |= {"strides": (4, 2, 1), "padding": (0, 0, 0), "activation": "relu"}
    hidden = [replace(layer, activation=_activation(options, "ReLU" if owner else "Tanh")) for layer in head[:-1]]
    last = head[-1]
    if owner == "quantile_net":  # the mean over quantiles is linear, so it folds into the layer
        actions = _numbers(data["action_space"]["n"])[-1]
        weight, bias = last.weight.reshape(-1, actions, last.weight.shape[1]), last.bias.reshape(-1, actions)
        last = Layer(weight.mean(axis=0), bias.mean(axis=0))
    return assemble([*trunk, *hidden, last], facts)


def _under(tensors: Tensors, *prefixes: str) -> list[Layer]:
    chosen = {name: tensor for prefix in prefixes for name, tensor in tensors.items() if name.startswith(prefix)}
    return list(named_layers(chosen).values())


def _numbers(value: Any) -> list[int]:
    """The integers in a field that SB3 may have written as a number, a list or the text of either."""
    return [int(number) for number in re.findall(r"\d+", str(value))]


def _read_spaces(data: dict[str, Any], options: dict[str, Any], facts: Facts) -> None:
    space = data["observation_space"]
    shape = _numbers(space.get("_shape", space.get("shape")))
    if len(shape) == 1:
        raise not_an_image_policy(facts, shape[0])
    if len(shape) != 3:
        raise FewpixError("Its observations are not a single image.")
    if "discrete.Discrete" not in data["action_space"].get(":type:", "discrete.Discrete"):
        raise FewpixError("Its actions are not discrete, so it has no action probabilities to attack.")
    facts.stated["input_shape"] = shape
    if space.get("dtype", "uint8") == "uint8":
        facts.stated["scale"] = 1 if str(options.get("normalize_images")) == "False" else 1 / 255
    else:  # a wrapper made floats of the frames, and only their upper bound tells how it scaled them
        facts.conventions["scale"] = 1 / 255 if _numbers(space.get("high"))[:1] == [1] else 1


def _activation(options: dict[str, Any], default: str) -> str:
    wanted = re.findall(r"\w+", str(options.get("activation_fn", default)))[-1]
    for name, kind in ACTIVATION_MODULES.items():
        if kind.__name__ == wanted:
            return name
    raise FewpixError(f"Its net_arch layers use {wanted}. Load it with SB3 and name it as py:module:name.")
