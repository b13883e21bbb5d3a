"""Groups a saved network's modules into stages: a layer with weights, and what stands before and after it."""

import re
from dataclasses import dataclass, field

from fewpix import FewpixError

from ..chain import Affine
from ..facts import Facts
from ..network import Layer
from .parts import Mark, Part, Recurrent, parts_of
from .saved import OWN_CODE, Saved, is_under, parent, words

Between = Affine | str | Mark


@dataclass(eq=False)
class Stage:
    """A convolution, a dense layer or a recurrent module.

    Attributes:
        parts: the layer, or a recurrent module's layers and cells.
        sequence: the `nn.Sequential` that it is in, if any.
        unsure: what follows it is a guess that only the user may make.
    """

    name: str
    parts: Recurrent
    sequence: str | None = None
    before: list[Between] = field(default_factory=list)
    after: list[Between] = field(default_factory=list)
    unsure: bool = False

    @property
    def inputs(self) -> int:
        return self.parts[0].weight.shape[1]

    @property
    def outputs(self) -> int:
        return self.parts[-1].outputs

    @property
    def is_convolution(self) -> bool:
        return self.parts[0].weight.ndim == 4

    @property
    def is_recurrent(self) -> bool:
        return len(self.parts) > 1


def stages_of(saved: Saved, facts: Facts) -> tuple[list[Stage], list[Part]]:
    """The stages in the order of definition, and the modules without tensors whose place the file does not give."""
    parts = _without_copies(parts_of(saved, facts))
    stages = {
        part: Stage(part.name, (part.step,) if isinstance(part.step, Layer) else part.step, part.sequence)
        for part in parts
        if isinstance(part.step, Layer | tuple)
    }
    loose = []
    for i, part in enumerate(parts):
        if isinstance(part.step, Layer | tuple):
            continue
        own = [] if part.sequence is None else [other for other in stages if is_under(other.name, part.sequence)]
        if earlier := [other for other in parts[:i] if other in own]:
            stages[earlier[-1]].after.append(part.step)
        elif own:
            stages[own[0]].before.append(part.step)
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
    """A trunk that several heads share is saved once under each. A layer that a sequence repeats is no such copy."""
    kept: list[Part] = []
    copied: set[str] = set()
    for part in parts:
        if not any(_is_copy(part, other) for other in kept):
            kept.append(part)
        elif part.sequence is not None:
            copied.add(part.sequence)
    return [part for part in kept if part.sequence not in copied or isinstance(part.step, Layer | tuple)]


def _is_copy(part: Part, other: Part) -> bool:
    same_place = _digits(part.name) == _digits(other.name) and part.name.split(".")[-1] == other.name.split(".")[-1]
    return same_place and _numbers(part) != [] and _numbers(part) == _numbers(other)


def _numbers(part: Part) -> list[bytes]:
    if isinstance(part.step, Affine):
        return [part.step.gain.tobytes(), part.step.offset.tobytes()]
    if isinstance(part.step, str | Mark):
        return []
    return [layer.weight.tobytes() for layer in (part.step if isinstance(part.step, tuple) else [part.step])]


def _owners(norms: list[Part], parts: list[Part], saved: Saved) -> list[Part]:
    """The layer that each batch normalisation follows: the one with its number, or the one defined just before."""
    by_number, by_order = [], []
    for norm in norms:
        assert isinstance(norm.step, Affine)
        size = len(norm.step.gain)
        fitting = [part for part in parts if isinstance(part.step, Layer) and part.step.outputs == size]
        numbered = [part for part in fitting if _digits(part.name) == _digits(norm.name)]
        if len(numbered) > 1:
            numbered = [part for part in numbered if parent(part.name) == parent(norm.name) != ""]
        by_number += numbered if len(numbered) == 1 else []
        previous = parts[: parts.index(norm)][-1:]
        by_order += [part for part in previous if saved.ordered and part in fitting]
        if previous and isinstance(previous[0].step, str | Mark) and previous[0].sequence is None:
            raise FewpixError(f"It does not say whether '{norm.name}' comes before or after its activation. {OWN_CODE}")
    readings = [owners for owners in (by_order, by_number) if len(set(owners)) == len(norms)]
    if not readings or readings[0] != readings[-1]:
        raise FewpixError(f"It does not say which layer '{norms[0].name}' normalises. {OWN_CODE}")
    return readings[0]


def check_no_skips(stages: list[Stage], saved: Saved) -> None:
    """Refuse a block whose output could be added to its input: the file would look the same either way."""
    for block in {parent(stage.name) for stage in stages} | set(saved.modules):
        inside = [stage for stage in stages if is_under(stage.name, block)]
        if not inside or inside[0] is stages[0] or any(stage.is_recurrent for stage in inside):
            continue
        module = saved.modules.get(block)
        named = f"{block} {module.kind if module else ''}"
        says_so = re.search(r"resid|res_?(block|net|layer)", named.lower()) or words(block) & {
            "res",
            "shortcut",
            "skip",
        }
        fits = inside[0].inputs == inside[-1].outputs
        if module is not None and module.origin:
            could_be = fits and not module.is_torchs and all(map(_keeps_size, inside))
        else:
            own_forward = any(stage.sequence is None or is_under(stage.sequence, block) for stage in inside)
            odd = all(stage.is_convolution and stage.parts[0].weight.shape[2] % 2 for stage in inside)
            could_be = fits and own_forward and odd and len(inside) > 1
        if says_so or could_be:
            raise FewpixError(f"Its block '{block}' looks residual, and a file does not show a skip. {OWN_CODE}")


def _keeps_size(stage: Stage) -> bool:
    layer = stage.parts[0]
    return isinstance(layer, Layer) and (not layer.is_convolution or layer.shape_after((1, 99, 99))[1:] == (99, 99))
