"""Reads state dicts and whole modules, and applies the conventions of the library that their layer names indicate.

- CleanRL: `order=max-resize-grey`.
- Tianshou: `scale=1`.
- RLlib's `VisionNetwork`: `padding=same` except in the last convolution.
- Kaixhin's Rainbow: `support=-10,10,ATOMS`, `order=grey-resize-max`, `interpolation=linear` and `first_stack=zeros`.
- SA-DQN: `transpose=true`, `action_set=first`, and a `crop` of 10 for Pong, 20 for RoadRunner, and 0 for Freeway and
  BankHeist.
"""

import re

from fewpix import FewpixError
from fewpix.plugin import check_choice

from ..facts import Facts
from ..graph import Graph
from ..returns import action_values, stored_supports
from . import layouts
from .assemble import Assembly, advising
from .path import POLICY_HEADS, find_path, split_branches
from .saved import Module, Saved, Tensors, parent, words
from .stages import Stage, check_no_residual_names, stages_of

_SA_DQN_CROPS = {"Pong": 10, "RoadRunner": 20, "Freeway": 0, "BankHeist": 0}
_SA_DQN_DUELING = ["cnn.0", "cnn.2", "cnn.4", "advantage.0", "advantage.2"]
_SA_DQN_FILE = r"-(natural|pgd|convex)\b.*\.model$"
_NUMBERED = ["0", "2", "4", "7", "9"]


def read_saved(whole: Saved, facts: Facts) -> Graph:
    """Read the network from frames to actions. Critics, target networks and copies of a shared trunk are left out."""
    supports = stored_supports(whole.tensors)
    whole = _with_own_biases(whole).only(lambda name: name not in supports)
    saved, value_stream = split_branches(whole)
    if graph := _by_layout(saved, value_stream, supports, facts):
        return graph
    check_no_residual_names(saved)
    stages, loose = stages_of(saved, facts)
    if not stages:
        raise FewpixError("It holds no layer that gives a score for each action.")
    path = find_path(stages, ordered=saved.ordered, branched=len(saved.tensors) < len(whole.tensors))
    _check_ends_in_actions(path[-1], whole)
    recognise(path, whole, facts, distributional=bool(supports))
    value_path = _value_path(path, value_stream, facts)
    assembly = Assembly(path, loose, saved, facts)
    value = assembly.follow(value_path) if value_path else None
    return assembly.graph(action_values(assembly.outputs, value, supports, facts))


def _by_layout(saved: Saved, value_stream: Saved, supports: Tensors, facts: Facts) -> Graph | None:
    """The graph of a known layout, if one matches. A value stream may only shift all actions alike."""
    if value_stream.tensors and all(len(tensor) > 1 for tensor in value_stream.tensors.values()):
        return None
    with advising("Give its --assume input_shape=CHANNELS,HEIGHT,WIDTH."):
        found = layouts.impala(saved, facts) or layouts.pqn(saved, facts)
    if found is None:
        return None
    outputs, last = found
    check_choice("topology of this network", facts.get("topology"), (facts.conventions["topology"],))
    facts.conventions["outputs"] = "logits" if words(last) & POLICY_HEADS else "q-values"
    if last == "actor" and any(name.startswith("network.") for name in saved.tensors):
        facts.conventions["order"] = "max-resize-grey"  # CleanRL's names, with which the live agent gets this too
    return Graph(action_values(outputs, None, supports, facts), None, facts.scale())


def _check_ends_in_actions(last: Stage, whole: Saved) -> None:
    """Refuse a path whose last layer feeds a single unit: that layer is hidden, and the unit was taken for a critic."""
    if words(last.name.rpartition(".")[2]) & POLICY_HEADS:
        return
    for name, tensor in whole.tensors.items():
        if tensor.shape == (1, last.outputs) and parent(name) != last.name:
            raise FewpixError(
                f"It ends in the single unit '{parent(name)}', not in a score for each action. If that chooses "
                "between two actions, wrap it to give both probabilities."
            )


def _with_own_biases(saved: Saved) -> Saved:
    """Move biases back into their layers. ACKTR keeps each in a separate module, just after the layer."""
    tensors: Tensors = {}
    moved, previous = set(), ""
    for name, tensor in saved.tensors.items():
        alone = name.endswith(".bias") and f"{parent(name)}.weight" not in saved.tensors
        lacking = previous.endswith(".weight") and f"{parent(previous)}.bias" not in saved.tensors
        if saved.ordered and alone and lacking and tensor.shape == (len(tensors[previous]), 1):
            moved.add(parent(name))
            name, tensor = f"{parent(previous)}.bias", tensor.ravel()
        tensors[name] = tensor
        previous = name
    modules = {name: module for name, module in saved.modules.items() if name not in moved}
    return Saved(tensors, modules, saved.ordered, saved.code)


def _value_path(path: list[Stage], stream: Saved, facts: Facts) -> list[Stage] | None:
    """The path through a distributional value stream, or None. A scalar value shifts all actions alike."""
    matrices = [tensor for tensor in stream.tensors.values() if tensor.ndim > 1]
    if not matrices or any(len(matrix) == 1 for matrix in matrices) or words(path[-1].name) & POLICY_HEADS:
        return None
    stages = find_path(stages_of(stream, facts)[0], ordered=stream.ordered, branched=False)
    fork = len(path) - len(stages)
    if fork < 1 or path[fork].inputs != stages[0].inputs or stages[-1].outputs >= path[-1].outputs:
        raise FewpixError(f"Its layer '{stages[-1].name}' is named as a value, but has several outputs.")
    return path[:fork] + stages


def recognise(path: list[Stage], saved: Saved, facts: Facts, *, distributional: bool) -> None:
    """Detect the training library from the layer names, and record its format and conventions in `facts`."""
    names = [stage.name for stage in path]
    facts.conventions["outputs"] = "logits" if words(names[-1]) & POLICY_HEADS else "q-values"
    if names[:4] == ["network.0", "network.2", "network.4", "network.7"]:
        facts.format = "CleanRL " + ("PPO" if names[-1] == "actor" else "C51" if distributional else "DQN")
        facts.conventions["order"] = "max-resize-grey"
    elif any(re.search(r"(^|\.)(model_old|actor\.preprocess)\.", name) for name in saved.tensors):
        facts.format, facts.conventions["scale"] = "Tianshou", 1
    elif names[0].startswith("_convs.0._model."):
        _rllib(path, facts)
    elif names[-2:] == ["fc_h_a", "fc_z_a"] and "fc_z_v.bias_mu" in saved.tensors:
        _rainbow(path, len(saved.tensors["fc_z_v.bias_mu"]), facts)
    elif names[-1] == "dist.linear" or (
        names[-1] == "actor_linear" and saved.modules.get("", Module()).kind == "CNNPolicy"
    ):
        facts.format = "pytorch-a2c-ppo-acktr"
    elif _is_radial(path):
        _radial(facts)
    elif _is_sa_dqn(path, facts):
        _sa_dqn(path, facts)


def _is_radial(path: list[Stage]) -> bool:
    names = [stage.name.removeprefix("model.").removeprefix("features.") for stage in path]
    return names in (_NUMBERED, _SA_DQN_DUELING) and path[0].inputs == 1 and path[3].inputs == path[2].outputs * 6 * 6


def _radial(facts: Facts) -> None:
    facts.format, facts.conventions["input_shape"] = "RADIAL", (1, 80, 80)
    if not (facts.given("screen") or facts.given("crop")):
        raise FewpixError(
            "It takes one 80x80 frame, as RADIAL's agents do, and no option expresses how those are cropped. "
            "Give the function that made its frames: --assume screen=module:name."
        )


def _is_sa_dqn(path: list[Stage], facts: Facts) -> bool:
    """Whether the network is SA-DQN's. With stacked frames, only a layer prefix or the file name reveals that."""
    names = [stage.name.removeprefix("features.") for stage in path]
    if (
        names not in (_NUMBERED, _SA_DQN_DUELING)
        or path[3].inputs != path[2].outputs * 7 * 7
        or facts.format != "state dict"
    ):
        return False
    if path[0].inputs == 1 or re.search(_SA_DQN_FILE, facts.file_name):
        return True
    return (names == _SA_DQN_DUELING or path[0].name == "features.0") and facts.game in (None, *_SA_DQN_CROPS)


def _sa_dqn(path: list[Stage], facts: Facts) -> None:
    facts.format = "SA-DQN"
    facts.conventions |= {"transpose": True, "action_set": "first"}
    if facts.game is None:
        return
    facts.conventions["crop"] = _SA_DQN_CROPS.get(facts.game)
    if path[0].inputs == 1 or re.search(_SA_DQN_FILE, facts.file_name) or facts.given("screen"):
        return
    if not facts.given("crop") or (facts.get("crop") is None and not facts.given("transpose")):
        raise FewpixError(
            "It has SA-DQN's layer names, but stacks frames as other agents do. If its frames were cropped and "
            f"transposed as SA-DQN's are, give --assume crop={_SA_DQN_CROPS[facts.game]}. "
            "Otherwise give --assume crop=none --assume transpose=false."
        )


def _rllib(path: list[Stage], facts: Facts) -> None:
    """Apply RLlib's conventions: TensorFlow's padding, except in the last convolution, which covers its whole input."""
    facts.format = "RLlib"
    if not path[-1].name.startswith("_logits."):
        raise FewpixError("It is an RLlib network with more than the usual convolutions and logits.")
    for stage in path:
        stage.before, stage.after, stage.sequence = [], [], None
    kernels = tuple(stage.layer.weight.shape[2] for stage in path if stage.is_convolution)
    padded = len(path) - 2
    facts.conventions["padding"] = ("same",) * padded + (0,) * (len(kernels) - padded)
    facts.conventions["scale"] = None  # its wrappers have scaled frames in different ways over the years
    if kernels[:3] == (8, 4, 11):
        facts.conventions["strides"] = (4, 2, 1, 1)[: len(kernels)]


def _rainbow(path: list[Stage], atoms: int, facts: Facts) -> None:
    facts.format = "Kaixhin's Rainbow"
    facts.conventions |= {
        "support": (-10, 10, atoms),
        "activation": "relu",
        "order": "grey-resize-max",
        "interpolation": "linear",
        "first_stack": "zeros",
    }
    if [stage.layer.weight.shape[2] for stage in path if stage.is_convolution] == [5, 5]:
        facts.conventions["strides"] = (5, 5)
