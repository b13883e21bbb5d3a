"""Checkpoints of Stable-Baselines3 and Stable-Baselines 2. An archive's pickled fields are never unpickled.

Version 3: PPO, A2C, RecurrentPPO, DQN and QR-DQN. Version 2: DQN, PPO2, A2C and ACKTR with the standard CnnPolicy.
Both get `first_stack=zeros`, which is how their frame stacks begin.
"""

import io
import json
import math
import re
import zipfile
from dataclasses import replace

import numpy as np

from fewpix import FewpixError
from fewpix.plugin import Atari

from ..checks import CONTINUOUS, OutOfScope, check_discrete
from ..facts import Facts
from ..graph import Graph, Weights, activation_of
from ..returns import given_quantiles, mean_of_quantiles
from .assemble import Assembly, not_an_image_policy
from .path import find_path
from .saved import Saved
from .stages import Layer, Mark, Part, Stage, check_no_residual_names, stages_of
from .torch_files import LEGACY_MAGIC, read_torch_archive, read_torch_legacy
from .unpacking import Inert, Loaded, as_array, open_archive

_ACTOR = ("lstm_actor.", "mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net.")
_ASIDE = r"(vf_)?features_extractor|(mlp_extractor\.)?value_net|(lstm_)?critic|\w+_target"
_NATURE_CNN = "stable_baselines3.common.torch_layers.NatureCNN'"


def is_sb3(saved: Saved) -> bool:
    """Whether the tensors have the names of an SB3 policy."""
    heads = {"action_net.weight", "q_net.q_net.0.weight", "quantile_net.quantile_net.0.weight"}
    return bool(heads & saved.tensors.keys()) and any("features_extractor." in name for name in saved.tensors)


def read_sb3_archive(archive: zipfile.ZipFile, facts: Facts) -> Graph:
    """Read the `.zip` that SB3's `model.save` writes."""
    content = archive.read("policy.pth")
    if LEGACY_MAGIC in content[:32]:
        saved = read_torch_legacy(content, facts)
    else:
        saved = read_torch_archive(open_archive(content), facts)
    check_discrete(saved.tensors)
    return read_sb3(saved.unwrapped(), json.loads(archive.read("data")), facts)


def read_sb3(saved: Saved, data: Loaded, facts: Facts) -> Graph:
    """Read the network of an SB3 policy that chooses actions. `data` is the archive's description, or empty."""
    options = data.get("policy_kwargs") or {}
    owner = next((name for name in ("q_net", "quantile_net") if f"{name}.{name}.0.weight" in saved.tensors), None)
    recurrent = any(name.startswith("lstm_actor.") for name in saved.tensors)
    kinds = {"q_net": "DQN", "quantile_net": "QR-DQN", None: "RecurrentPPO" if recurrent else "PPO/A2C"}
    facts.format = f"Stable-Baselines3 {kinds[owner]}"
    facts.stated["outputs"] = "q-values" if owner else "logits"
    facts.conventions["first_stack"] = "zeros"
    if data:
        _read_spaces(data, options, facts)
    heads = _ACTOR if owner is None else (f"{owner}.{owner}.",)
    extractor = "features_extractor." if owner is None else f"{owner}.features_extractor."
    if owner is None and any(name.startswith("pi_features_extractor.") for name in saved.tensors):
        extractor = "pi_features_extractor."
    for name in saved.tensors:
        if not name.startswith((extractor, *heads)) and not re.match(rf"({_ASIDE})\.", name):
            raise FewpixError(f"Its tensor '{name}' is no part of SB3's own policies.")
    standard = data.get("policy_class", {}).get("__module__", "sb3_contrib").startswith(("stable_baselines3", "sb3_c"))
    trunk, loose = _trunk(saved, extractor, options if data and standard else None, facts)
    head = [stage for prefix in heads for stage in _under(saved, prefix, facts)[0]]
    for stage in head:
        stage.before, stage.after, stage.sequence = [], [], None
        stage.is_wired = standard
        if stage is not head[-1] and not stage.is_recurrent:
            stage.after = [_activation(options, "ReLU" if owner else "Tanh") if standard else Mark.UNKNOWN]
            stage.unsure = not standard  # a policy class of the user's own builds these layers as it likes
            if not data:
                facts.assumed["net_arch_activation"] = stage.after[0]
    assembly = Assembly(trunk + head, loose, saved, facts)
    scores = assembly.outputs
    if owner == "quantile_net":
        scores = mean_of_quantiles(scores, _quantiles(scores.size, data, facts), actions_first=False)
    return assembly.graph(scores)


def _under(saved: Saved, prefix: str, facts: Facts) -> tuple[list[Stage], list[Part]]:
    selected = saved.only(lambda name: name.startswith(prefix))
    return stages_of(selected, facts) if selected.tensors else ([], [])


def _trunk(saved: Saved, prefix: str, options: Loaded, facts: Facts) -> tuple[list[Stage], list[Part]]:
    """Read an SB3 policy's feature extractor. `options` is None if the file cannot be trusted to name it."""
    stages, loose = _under(saved, prefix, facts)
    if not stages:
        raise FewpixError("It has no convolutions (an MlpPolicy).")
    named = "" if options is None else str(options.get("features_extractor_class", _NATURE_CNN))
    if _NATURE_CNN in named:
        facts.stated |= {"strides": (4, 2, 1), "padding": (0, 0, 0), "activation": "relu"}
        for stage in stages:
            stage.is_wired = True
        return stages, loose
    check_no_residual_names(saved.only(lambda name: name.startswith(prefix)))
    if any(not stage.is_convolution for stage in stages):
        stages = find_path(stages, ordered=saved.ordered, branched=False)
    usual = [stage.name.removeprefix(prefix) for stage in stages] == ["cnn.0", "cnn.2", "cnn.4", "linear.0"]
    has_activation = any(isinstance(step, str | Mark) for step in stages[-1].after)
    stages[-1].unsure = not has_activation and not (usual and not saved.modules) and not stages[-1].is_convolution
    stages[-1].unsure |= bool(named)  # the archive does not show the forward of the user's own extractor
    return stages, loose


def _numbers(value: object) -> list[int]:
    """The integers in a field that SB3 may have written as a number, a list or the text of either."""
    return [int(number) for number in re.findall(r"\d+", str(value))]


def _read_spaces(data: Loaded, options: Loaded, facts: Facts) -> None:
    space = data["observation_space"]
    shape = _numbers(space.get("_shape", space.get("shape")))
    if len(shape) == 1:
        raise not_an_image_policy(facts, shape[0])
    if len(shape) != 3:
        raise FewpixError("Its observations are not a single image.")
    if "discrete.Discrete" not in data["action_space"].get(":type:", "discrete.Discrete"):
        raise OutOfScope(CONTINUOUS)
    facts.stated["input_shape"] = shape
    low, high = (re.search(r"-?(inf|[\d.]+)", str(space.get(key, usual))) for key, usual in (("low", 0), ("high", 255)))
    bounds = (float(low[0]), float(high[0])) if low and high else (-math.inf, math.inf)
    if space.get("dtype", "uint8") == "uint8" and bounds == (0, 255):
        facts.stated["scale"] = 1 if str(options.get("normalize_images")) == "False" else 1 / 255
    elif bounds in ((0, 1), (0, 255)) and space.get("dtype") != "uint8":
        facts.conventions["scale"] = bounds[1] / 255  # a wrapper made floats of the frames, and this is how, it seems
    elif not facts.given("scale"):
        raise FewpixError(f"Its observations lie in {bounds}, so a wrapper changed them in an unknown way.")


def _activation(options: Loaded, default: str) -> str:
    given = str(options.get("activation_fn", f"<class 'torch.nn.{default}'>"))
    kind = re.fullmatch(r"<class 'torch\.nn\.(?:\w+\.)*(\w+)'>", given)
    if kind is None or (activation := activation_of(kind[1], {})) is None:
        raise FewpixError(f"Its net_arch layers use {kind[1] if kind else given}.")
    return activation


def _quantiles(outputs: int, data: Loaded, facts: Facts) -> int:
    if data:
        facts.stated["quantiles"] = outputs // _numbers(data["action_space"]["n"])[-1]
    elif facts.game is not None and outputs == 200 * len(Atari(game=facts.game).action_names):
        facts.conventions["quantiles"] = 200
    return given_quantiles(facts)


def sb2_arrays(loaded: Loaded) -> list[Weights] | None:
    """The arrays of an SB2 pickle `(data, parameters)`, or None. Parameters are a list before 2.6, and then a dict."""
    match loaded:
        case (dict(), list() | dict() as parameters) if parameters:
            named = parameters if isinstance(parameters, dict) else {}
            recorded = list(named.values()) or parameters
            is_numpy = all(isinstance(item, Inert) and item.origin.startswith("numpy") for item in recorded)
            if is_numpy and not any(str(name).endswith(".weight") for name in named):
                return [as_array(item, {}) for item in recorded]
    return None


def read_sb2_archive(archive: zipfile.ZipFile, facts: Facts) -> Graph:
    """Read a Stable-Baselines 2 archive of `data`, `parameter_list` and `parameters`."""
    content = archive.read("parameters")
    open_archive(content)
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        return read_sb2([stored[name].astype(np.float32) for name in json.loads(archive.read("parameter_list"))], facts)


def read_sb2(arrays: list[Weights], facts: Facts) -> Graph:
    """Read a Stable-Baselines 2 policy from pairs of weight and bias: convolutions, the dense layer, then the heads.

    DQN leads with its exploration rate, and its first head is the advantage. The others have value, policy, Q.
    """
    dqn = arrays[0].ndim == 0
    facts.format = "Stable-Baselines 2 " + ("DQN" if dqn else "PPO2/A2C/ACKTR")
    facts.stated["outputs"] = "q-values" if dqn else "logits"
    facts.conventions["first_stack"] = "zeros"
    arrays = arrays[1:] if dqn else arrays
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
        Layer(weight.transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.T, bias.ravel())
        for weight, bias in zip(chosen[::2], chosen[1::2], strict=True)
    ]
    first_dense = trunk // 2 - 1  # TensorFlow flattens channels last
    weight = layers[first_dense].weight
    by_position = weight.reshape(len(weight), -1, layers[first_dense - 1].outputs)
    layers[first_dense] = replace(layers[first_dense], weight=by_position.transpose(0, 2, 1).reshape(weight.shape))
    assembly = Assembly([Stage(f"layer {i}", layer) for i, layer in enumerate(layers)], [], Saved({}), facts)
    return assembly.graph(assembly.outputs)


def _is_last_layer(heads: list[Weights]) -> bool:
    """Whether what follows the first head is the value stream or the target network, not more of the head."""
    return len(heads) == 2 or heads[2].ndim != 2 or len(heads[2]) == len(heads[0]) != heads[0].shape[1]
