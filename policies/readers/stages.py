"""Identifies a saved network's modules, and groups them into stages: a layer with the steps before and after it."""

import re
from dataclasses import dataclass, field
from enum import Enum

from fewpix import FewpixError

from ..facts import Facts
from ..graph import Weights, activation_of
from ..operations import Window, batch_norm
from .saved import Module, NotAChain, Saved, Tensors, is_under, parent, words

MAX_STRIDE = MAX_PADDING = 256
_NO_EFFECT = r"Identity|(Alpha)?Dropout\w*|Flatten\w*|\w+Loss|Sequential|Module(List|Dict)"
_RESHAPES = {"View", "Reshape"}  # as people call their own Flatten
_NOISE = {"sigma", "sig", "epsilon", "eps", "noise"}
_COUNTERS = {"num_batches_tracked", "step", "steps", "epsilon", "log_alpha", "epoch"}
_SKIP_WORDS = {"res", "shortcut", "skip"}
_MOST_MISSING = 8


class Mark(Enum):
    """A module without tensors that is no known activation."""

    UNKNOWN = "a module that the file does not name"
    SOFTMAX = "a softmax"
    LOG_SOFTMAX = "a log-softmax"


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution (weight `[out, in, rows, columns]`), a dense layer (`[out, in]`), or a GRU or LSTM.

    Attributes:
        weight, bias: those of a recurrent module are from its input to its first gates.
        window: a convolution's, if the file states it.
        cells: for each layer of a recurrent module, the weights that `operations.cell` takes.
    """

    weight: Weights
    bias: Weights | None
    window: Window | None = None
    cells: tuple[list[Weights | None], ...] = ()

    @property
    def outputs(self) -> int:
        recalling = self.cells[-1][1] if self.cells else None
        return len(self.weight) if recalling is None else recalling.shape[1]


@dataclass(frozen=True, eq=False)
class Affine:
    """Batch normalisation in eval mode: a gain and an offset for each channel."""

    gain: Weights
    offset: Weights


Step = Layer | Affine | str | Mark


@dataclass(frozen=True, eq=False)
class Part:
    """One module of a saved network that affects its outputs.

    Attributes:
        sequence: the outermost of the nested `nn.Sequential`s that it is directly in, if any. Their order is known.
    """

    name: str
    step: Step
    sequence: str | None


def _parts_of(saved: Saved, facts: Facts) -> list[Part]:
    """List the modules in the order of definition, and refuse any that cannot be identified."""
    owned: dict[str, Tensors] = {}
    for name, tensor in saved.tensors.items():
        if name.rpartition(".")[2] not in _COUNTERS or tensor.size > 1:
            owned.setdefault(parent(name), {})[name.rpartition(".")[2]] = tensor
    names = list(saved.modules) or _with_gaps(list(owned))
    containers = {parent(name) for name in names if name}
    parts = []
    for name in names:
        module = saved.modules.get(name, Module())
        for hook in module.hooks:
            owner = next(iter(getattr(hook, "arguments", ())), None)
            if not getattr(owner, "origin", "").endswith("KFACOptimizer"):  # whose hooks only watch
                raise FewpixError(f"Its module '{name}' has a hook, which may change what it computes.")
        step = None
        if name in owned:
            step = _from_tensors(name, owned[name], module, facts)
        elif name not in containers:
            step = _from_class(module, facts)
        if step is not None:
            parts.append(Part(name, step, _sequence(name, saved)))
    return parts


def _with_gaps(owners: list[str]) -> list[str]:
    """Add the module names that the numbering skips: between `net.0` and `net.2` there is a `net.1`."""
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


def _from_class(module: Module, facts: Facts) -> Step | None:
    """The step that a module without tensors performs, or None if it has no effect."""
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
    raise NotAChain(f"It has a {module.kind} layer, whose work fewpix cannot tell from the file.")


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
            is_stated = weight.ndim == 4 and "stride" in module.settings
            step = Layer(weight, plain.get("bias"), _window(weight, module) if is_stated else None)
    if step is not None:
        return step
    what = f"module '{name}' ({module.kind})" if module.origin else f"tensor '{f'{name}.{min(tensors)}'.lstrip('.')}'"
    raise NotAChain(f"Its {what} is no part of a plain convolution, dense layer, batch normalisation, GRU or LSTM.")


def _without_noise(tensors: Tensors) -> Tensors:
    """Keep only the mean weights of a noisy layer, which are all that it uses in eval mode."""
    if not any(words(key) & {"sigma", "sig"} for key in tensors):
        return tensors
    means = {}
    for key, tensor in tensors.items():
        key_words = words(key) - {"mu"}
        if key_words in ({"weight"}, {"w"}):
            means["weight"] = tensor
        elif key_words in ({"bias"}, {"b"}):
            means["bias"] = tensor
        elif not key_words & _NOISE:
            means[key] = tensor
    return means


def _batch_norm(tensors: Tensors, module: Module, facts: Facts) -> Affine:
    eps = module.settings.get("eps")
    if eps is None:
        eps = facts.assumed["batch_norm_eps"] = 1e-5
    mean, variance = tensors["running_mean"], tensors["running_var"]
    return Affine(*batch_norm(mean, variance, float(eps), tensors.get("weight"), tensors.get("bias")))


def _recurrent(tensors: Tensors) -> Layer | None:
    count = sum(key.startswith("weight_ih") for key in tensors)
    suffixes = [""] if "weight_ih" in tensors else [f"_l{i}" for i in range(count)]
    shapes = [tensors[f"weight_hh{suffix}"].shape for suffix in suffixes]
    if any(gates not in (3 * size, 4 * size) for gates, size in shapes):
        return None
    cells = [
        [tensors.get(key + suffix) for key in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")] for suffix in suffixes
    ]
    return Layer(tensors[f"weight_ih{suffixes[0]}"], None, cells=tuple(cells))


def _window(weight: Weights, module: Module) -> Window:
    given = module.settings
    stride, padding = tuple(given["stride"]), given["padding"]
    if not isinstance(padding, str):
        padding = (padding[0], padding[-1]) * 2
    elif padding == "same":
        padding = Window(weight.shape[2:]).same((1, 1)).padding
    else:
        padding = (0, 0, 0, 0)
    plain = tuple(given["dilation"]) == (1, 1) and given["groups"] == 1
    if not plain or (given.get("padding_mode", "zeros") != "zeros" and any(padding)):
        raise NotAChain("It has a dilated or grouped convolution, or one that pads with other than zeros.")
    if not all(type(n) is int and low <= n <= MAX_STRIDE for low, pair in ((1, stride), (0, padding)) for n in pair):
        raise FewpixError(f"It has a convolution whose stride or padding is past the limit of {MAX_STRIDE}.")
    return Window(weight.shape[2:], (stride[0], stride[-1]), padding)


Between = Affine | str | Mark


@dataclass(eq=False)
class Stage:
    """A convolution, a dense layer or a recurrent module.

    Attributes:
        sequence: the `nn.Sequential` that it is in, if any.
        unsure: what follows it is a guess that only the user may make.
        is_wired: its library's code is known to give it the stage before, and to add nothing to its output.
    """

    name: str
    layer: Layer
    sequence: str | None = None
    before: list[Between] = field(default_factory=list)
    after: list[Between] = field(default_factory=list)
    unsure: bool = False
    is_wired: bool = False

    @property
    def inputs(self) -> int:
        return self.layer.weight.shape[1]

    @property
    def outputs(self) -> int:
        return self.layer.outputs

    @property
    def is_convolution(self) -> bool:
        return self.layer.weight.ndim == 4

    @property
    def is_recurrent(self) -> bool:
        return bool(self.layer.cells)


def stages_of(saved: Saved, facts: Facts) -> tuple[list[Stage], list[Part]]:
    """The stages in the order of definition, and the modules without tensors whose place the file does not give."""
    parts = _without_copies(_parts_of(saved, facts))
    stages = {part: Stage(part.name, part.step, part.sequence) for part in parts if isinstance(part.step, Layer)}
    loose = []
    for i, part in enumerate(parts):
        if isinstance(part.step, Layer):
            continue
        siblings = [] if part.sequence is None else [other for other in stages if is_under(other.name, part.sequence)]
        if earlier := [other for other in parts[:i] if other in siblings]:
            stages[earlier[-1]].after.append(part.step)
        elif siblings:
            stages[siblings[0]].before.append(part.step)
        else:
            loose.append(part)
    norms = [part for part in loose if isinstance(part.step, Affine)]
    for norm, owner in zip(norms, _owners(norms, parts, saved), strict=True):
        assert isinstance(norm.step, Affine)
        stages[owner].after.append(norm.step)
        facts.assumed["batch_norm"] = "before-activation"
    return list(stages.values()), [part for part in loose if part not in norms]


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)


def _without_copies(parts: list[Part]) -> list[Part]:
    """Drop the copies of a shared trunk, which is saved once under each head. A layer that a sequence repeats stays."""
    kept: list[Part] = []
    copied: set[str] = set()
    for part in parts:
        if not any(_is_copy(part, other) for other in kept):
            kept.append(part)
        elif part.sequence is not None:
            copied.add(part.sequence)
    return [part for part in kept if part.sequence not in copied or isinstance(part.step, Layer)]


def _is_copy(part: Part, other: Part) -> bool:
    same_place = _digits(part.name) == _digits(other.name) and part.name.split(".")[-1] == other.name.split(".")[-1]
    return same_place and _numbers(part) != [] and _numbers(part) == _numbers(other)


def _numbers(part: Part) -> list[bytes]:
    if isinstance(part.step, Affine):
        return [part.step.gain.tobytes(), part.step.offset.tobytes()]
    if isinstance(part.step, str | Mark):
        return []
    return [part.step.weight.tobytes()]


def _owners(norms: list[Part], parts: list[Part], saved: Saved) -> list[Part]:
    """The layer that each batch normalisation follows: the one with its number, or the one defined just before."""
    by_number, by_order = [], []
    for norm in norms:
        assert isinstance(norm.step, Affine)
        size = len(norm.step.gain)
        fitting = [
            part for part in parts if isinstance(part.step, Layer) and not part.step.cells and part.step.outputs == size
        ]
        numbered = [part for part in fitting if _digits(part.name) == _digits(norm.name)]
        if len(numbered) > 1:
            numbered = [part for part in numbered if parent(part.name) == parent(norm.name) != ""]
        if len(numbered) == 1:
            by_number += numbered
        previous = parts[: parts.index(norm)][-1:]
        by_order += [part for part in previous if saved.ordered and part in fitting]
        if previous and isinstance(previous[0].step, str | Mark) and previous[0].sequence is None:
            raise FewpixError(f"It does not say whether '{norm.name}' comes before or after its activation.")
    readings = [owners for owners in (by_order, by_number) if len(set(owners)) == len(norms)]
    if not readings or readings[0] != readings[-1]:
        raise FewpixError(f"It does not say which layer '{norms[0].name}' normalises.")
    return readings[0]


def check_no_residual_names(saved: Saved) -> None:
    """Refuse a block that is named as a residual one, since the file does not show its skip connection."""
    for block in {parent(parent(name)) for name in saved.tensors} - {""}:
        named = f"{block} {saved.modules.get(block, Module()).kind}"
        if re.search(r"resid|res_?(block|net|layer)", named.lower()) or words(block) & _SKIP_WORDS:
            raise FewpixError(f"Its block '{block}' looks residual, and a file does not show a skip connection.")
