"""What each module of a saved network is, judged by its class if that is known and else by its tensors."""

import re
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from fewpix import FewpixError

from ..activations import activation_of
from ..chain import Affine, NotAChain
from ..facts import Facts
from ..network import Cell, Layer
from .saved import OWN_CODE, Module, Saved, Tensors, parent, words

MAX_STRIDE = MAX_PADDING = 256
_NO_EFFECT = r"Identity|(Alpha)?Dropout\w*|Flatten\w*|\w+Loss|Sequential|Module(List|Dict)"
_RESHAPES = {"View", "Reshape"}  # as people call their own Flatten
_NOISE = {"sigma", "sig", "epsilon", "eps", "noise"}
_COUNTERS = {"num_batches_tracked", "step", "steps", "epsilon", "log_alpha", "epoch"}
_MOST_MISSING = 8


class Mark(Enum):
    """A module without tensors that is no known activation."""

    UNKNOWN = "a module that the file does not name"
    SOFTMAX = "a softmax"
    LOG_SOFTMAX = "a log-softmax"


Recurrent = tuple[Layer | Cell, ...]  # for each of a recurrent module's layers: the input's share, then the Cell
Step = Layer | Recurrent | Affine | str | Mark


@dataclass(frozen=True, eq=False)
class Part:
    """One module that does something.

    Attributes:
        sequence: the outermost of the nested `nn.Sequential`s that it is directly in, if any. Their order is known.
    """

    name: str
    step: Step
    sequence: str | None


def parts_of(saved: Saved, facts: Facts) -> list[Part]:
    """The modules in the order of definition. Anything that cannot be accounted for is refused."""
    owned: dict[str, Tensors] = {}
    for name, tensor in saved.tensors.items():
        if name.rpartition(".")[2] not in _COUNTERS or tensor.size > 1:
            owned.setdefault(parent(name), {})[name.rpartition(".")[2]] = tensor
    names = list(saved.modules) or _with_gaps(list(owned))
    containers = {parent(name) for name in names if name}
    parts = []
    for name in names:
        module = saved.modules.get(name, Module())
        _check_hooks(name, module)
        step = None
        if name in owned:
            step = _from_tensors(name, owned[name], module, facts)
        elif name not in containers:
            step = _from_class(module, facts)
        if step is not None:
            parts.append(Part(name, step, _sequence(name, saved)))
    return parts


def _with_gaps(owners: list[str]) -> list[str]:
    """With the modules that the numbering skips: between `net.0` and `net.2` there is a `net.1`."""
    taken = {".".join(name.split(".")[:end]) for name in owners for end in range(name.count(".") + 2)}
    names: dict[str, None] = {}
    for owner in owners:
        for number in re.finditer(r"(?:^|(?<=\.))\d+(?=\.|$)", owner):
            for earlier in range(max(0, int(number[0]) - _MOST_MISSING), int(number[0])):
                if (name := f"{owner[: number.start()]}{earlier}") not in taken:
                    names[name] = None
        names[owner] = None
    return list(names)


def _sequence(name: str, saved: Saved) -> str | None:
    sequence = None
    while name:
        holder = saved.modules.get(parent(name), Module())
        numbered = name.rpartition(".")[2].isdigit()
        if not (holder.kind == "Sequential" if holder.is_torchs else numbered):
            break
        name = sequence = parent(name)
    return sequence


def _check_hooks(name: str, module: Module) -> None:
    for key in ("_forward_hooks", "_forward_pre_hooks"):
        for hook in module.settings.get(key, {}).values():
            owner = next(iter(getattr(hook, "arguments", ())), None)
            if not getattr(owner, "origin", "").endswith("KFACOptimizer"):  # whose hooks only watch
                raise FewpixError(f"Its module '{name}' has a hook, which may change what it computes. {OWN_CODE}")


def _from_class(module: Module, facts: Facts) -> Step | None:
    """What a module without tensors does; None if nothing."""
    if not module.origin:
        return Mark.UNKNOWN
    if re.fullmatch(_NO_EFFECT, module.kind) or (module.kind in _RESHAPES and not module.is_torchs):
        return None
    if module.is_torchs:
        if module.kind in ("Softmax", "LogSoftmax") and module.settings.get("dim") in (1, -1, None):
            return Mark.SOFTMAX if module.kind == "Softmax" else Mark.LOG_SOFTMAX
        if activation := activation_of(module.kind, module.settings):
            return activation
    elif facts.given("activation"):
        return Mark.UNKNOWN
    raise NotAChain(f"It has a {module.kind} layer, whose work fewpix cannot tell from the file. {OWN_CODE}")


def _from_tensors(name: str, tensors: Tensors, module: Module, facts: Facts) -> Step:
    plain = _without_noise(tensors)
    weight = plain.get("weight")
    known = not module.origin or module.is_torchs
    step: Step | None = None
    if {"running_mean", "running_var"} <= tensors.keys() <= {"running_mean", "running_var", "weight", "bias"}:
        if known and (not module.origin or "BatchNorm" in module.kind):
            step = _batch_norm(tensors, module, facts)
    elif all(re.fullmatch(r"(weight|bias)_(ih|hh)(_l\d+)?", key) for key in tensors):
        step = _recurrent(tensors) if known else None
    elif weight is not None and weight.ndim in (2, 4) and plain.keys() <= {"weight", "bias"}:
        is_noisy = plain.keys() != tensors.keys()
        if is_noisy or not module.origin or (module.is_torchs and module.kind in ("Conv2d", "Linear")):
            layer = Layer(weight, plain.get("bias", np.zeros(len(weight), np.float32)), "identity")
            step = _with_geometry(layer, module) if layer.is_convolution and "stride" in module.settings else layer
    if step is not None:
        return step
    what = f"module '{name}' ({module.kind})" if module.origin else f"tensor '{f'{name}.{min(tensors)}'.lstrip('.')}'"
    raise NotAChain(
        f"Its {what} is no part of a plain convolution, dense layer, batch normalisation, GRU or LSTM. {OWN_CODE}"
    )


def _without_noise(tensors: Tensors) -> Tensors:
    """A noisy layer as it is in eval mode: its means."""
    if not any(words(key) & {"sigma", "sig"} for key in tensors):
        return tensors
    means = {}
    for key, tensor in tensors.items():
        own = words(key) - {"mu"}
        if own in ({"weight"}, {"w"}):
            means["weight"] = tensor
        elif own in ({"bias"}, {"b"}):
            means["bias"] = tensor
        elif not own & _NOISE:
            means[key] = tensor
    return means


def _batch_norm(tensors: Tensors, module: Module, facts: Facts) -> Affine:
    eps = module.settings.get("eps")
    if eps is None:
        eps = facts.assumed["batch_norm_eps"] = 1e-5
    learnt = Affine.of(tensors.get("weight", 1.0), tensors.get("bias", 0.0))
    return Affine.of_batch_norm(tensors["running_mean"], tensors["running_var"], float(eps), learnt)


def _recurrent(tensors: Tensors) -> Recurrent | None:
    parts: list[Layer | Cell] = []
    count = sum(key.startswith("weight_ih") for key in tensors)
    for suffix in [""] if "weight_ih" in tensors else [f"_l{i}" for i in range(count)]:
        weight = tensors[f"weight_hh{suffix}"]
        if len(weight) not in (3 * weight.shape[1], 4 * weight.shape[1]):
            return None
        zeros = np.zeros(len(weight), np.float32)
        parts.append(Layer(tensors[f"weight_ih{suffix}"], tensors.get(f"bias_ih{suffix}", zeros), "identity"))
        parts.append(Cell(weight, tensors.get(f"bias_hh{suffix}", zeros)))
    return tuple(parts)


def _with_geometry(layer: Layer, module: Module) -> Layer:
    given = module.settings
    stride, padding, overhang = tuple(given["stride"]), given["padding"], (0, 0)
    if isinstance(padding, str):
        rows, columns = layer.weight.shape[2:] if padding == "same" else (1, 1)
        padding, overhang = ((rows - 1) // 2, (columns - 1) // 2), (1 - rows % 2, 1 - columns % 2)
    plain = tuple(given["dilation"]) == (1, 1) and given["groups"] == 1
    if not plain or (given.get("padding_mode", "zeros") != "zeros" and any((*padding, *overhang))):
        raise NotAChain(f"It has a dilated or grouped convolution, or one that pads with other than zeros. {OWN_CODE}")
    if not all(type(n) is int and low <= n <= MAX_STRIDE for low, pair in ((1, stride), (0, padding)) for n in pair):
        raise FewpixError(f"It has a convolution whose stride or padding is past the limit of {MAX_STRIDE}.")
    return replace(layer, stride=(stride[0], stride[-1]), padding=(padding[0], padding[-1]), overhang=overhang)
