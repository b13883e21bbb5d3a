"""Named tensors: CleanRL, SA-DQN, pytorch-a2c-ppo-acktr, and plain state dicts of the usual Atari networks."""

import re

import numpy as np

from fewpix import FewpixError

from ..facts import Facts
from ..network import Layer, Network, Weights
from .assemble import RECURRENT, assemble

Tensors = dict[str, Weights]

_NOT_THE_POLICY = {"critic", "value", "val", "vf", "v", "target"}
_POLICY_HEADS = {"actor", "dist", "pi", "policy", "logits"}
_SA_DQN_CROPS = {"Pong": 10, "RoadRunner": 20, "Freeway": 0, "BankHeist": 0}


def read_state_dict(tensors: Tensors, facts: Facts) -> Network:
    """The path from frames to actions. Critics, value streams and target networks are left out."""
    if any(re.search("lstm|gru|rnn|weight_hh", name.lower()) for name in tensors):
        raise FewpixError(RECURRENT)
    tensors = {re.sub(r"^((module|_orig_mod)\.)+", "", name): tensor for name, tensor in tensors.items()}
    atoms = tensors.pop("atoms", None)
    wanted = {name: tensor for name, tensor in tensors.items() if not _is_side_branch(name)}
    if atoms is not None and len(wanted) < len(tensors):
        raise FewpixError("It is both dueling and distributional. Load it as a torch module: py:module:name.")
    layers = _in_order(named_layers(wanted))
    _recognise(layers, facts, distributional=atoms is not None)
    return assemble(list(layers.values()), facts, atoms=atoms)


def named_layers(tensors: Tensors) -> dict[str, Layer]:
    """Weights paired with their biases, by layer name. Any other tensor means a layer that fewpix lacks."""
    layers = {}
    for key, tensor in tensors.items():
        name, _, part = key.rpartition(".")
        if part == "weight" and tensor.ndim in (2, 4):
            layers[name] = Layer(tensor, tensors.get(f"{name}.bias", np.zeros(len(tensor), np.float32)), "")
        elif part != "bias" or f"{name}.weight" not in tensors:
            raise FewpixError(
                f"Its tensor '{key}' belongs to neither a convolution nor a dense layer. "
                "Build the network in your own code and name it as py:module:name."
            )
    return layers


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def _is_side_branch(name: str) -> bool:
    words = _words(name)
    return "target" in words or bool(words & _NOT_THE_POLICY and not words & {"action", "q"})


def _in_order(layers: dict[str, Layer]) -> dict[str, Layer]:
    """Convolutions first, then the dense layers chained by their sizes. Ties go by the order given."""
    ordered = {name: layer for name, layer in layers.items() if layer.is_convolution}
    dense = {name: layer for name, layer in layers.items() if not layer.is_convolution and len(layer.weight) > 1}
    if not dense:
        raise FewpixError("It holds no layer that gives a score for each action.")
    made = {len(layer.weight) for layer in dense.values()}
    inputs = [layer.weight.shape[1] for layer in dense.values()]
    size = next((size for size in inputs if size not in made), inputs[0])
    while fitting := [name for name, layer in dense.items() if layer.weight.shape[1] == size]:
        name = next((name for name in fitting if len(dense[name].weight) == size), fitting[0])
        ordered[name] = dense.pop(name)
        size = len(ordered[name].weight)
    if dense:
        raise FewpixError(
            f"Its layers do not form one path from frames to actions ('{next(iter(dense))}' is left over). "
            "Build the network in your own code and name it as py:module:name."
        )
    return ordered


def _recognise(layers: dict[str, Layer], facts: Facts, *, distributional: bool) -> None:
    """Name the format by its layer names, and set its conventions."""
    names = [name.removeprefix("features.") for name in layers]
    facts.conventions["outputs"] = "logits" if _words(names[-1]) & _POLICY_HEADS else "q-values"
    one_frame = next(iter(layers.values())).weight.shape[1] == 1
    if names[:4] == ["network.0", "network.2", "network.4", "network.7"]:
        facts.format = "CleanRL " + ("PPO" if names[-1] == "actor" else "C51" if distributional else "DQN")
        facts.conventions["order"] = "max-resize-grey"
    elif one_frame and names in (list("02479"), ["cnn.0", "cnn.2", "cnn.4", "advantage.0", "advantage.2"]):
        facts.format = "SA-DQN"
        facts.conventions |= {"transpose": True, "action_set": "first"}
        if facts.game is not None:
            facts.conventions["crop"] = _SA_DQN_CROPS.get(facts.game)
    elif names[-1] == "dist.linear":
        facts.format = "pytorch-a2c-ppo-acktr"
