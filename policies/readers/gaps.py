"""Determines the activations between layers, from the file where it records them and otherwise by convention."""

import re
from dataclasses import dataclass

from fewpix import FewpixError

from ..facts import Facts
from ..graph import ACTIVATIONS, parse_activation
from .saved import NotAChain, Saved, parent
from .stages import Affine, Between, Mark, Part, Stage

_OTHER_ACTIVATIONS = {"sigmoid", "softplus", "softsign", "hardtanh", "hardswish", "relu6", "prelu", "celu", "leakyrelu"}
_UNUSUAL_NAME = r"tanh|sigmoid|(?<!r)elu|lrelu|leaky|silu|swish|mish|softplus|softsign|relu6"


@dataclass
class Gap:
    """The steps after a hidden layer. `Mark.UNKNOWN` among them is an activation that the file does not name.

    Attributes:
        crowded: it has further unnamed modules, which may be dropout or, after a convolution, pooling.
        bare: the file shows activations elsewhere but none here, where `forward` may or may not apply one.
    """

    steps: list[Between]
    crowded: bool = False
    bare: bool = False


def read_gap(stage: Stage, following: Stage, path: list[Stage], saved: Saved) -> Gap:
    """The steps between two consecutive stages of the path, as far as the file records them."""
    steps = stage.after + following.before
    if Mark.SOFTMAX in steps or Mark.LOG_SOFTMAX in steps:
        raise NotAChain(f"It has a softmax after the hidden layer '{stage.name}'.")
    together = stage.sequence is not None and stage.sequence == following.sequence
    seen_whole = together and (bool(saved.modules) or parent(stage.name) == parent(following.name))
    unknown = [i for i, step in enumerate(steps) if step is Mark.UNKNOWN]
    flattens = stage.is_convolution and not following.is_convolution
    if flattens and not saved.is_whole and len(unknown) > (0 if seen_whole else 1):
        del steps[unknown.pop()]  # that one is the Flatten
    if any(isinstance(step, str) for step in steps) and not unknown:
        return Gap(steps)
    if unknown:
        if any(isinstance(step, Affine) for step in steps[unknown[0] : unknown[-1]]):
            raise FewpixError(f"It does not say on which side of the activation '{stage.name}' is normed.")
        kept = [step for i, step in enumerate(steps) if i not in unknown[1:]]
        return Gap(kept, crowded=len(unknown) > 1)
    # Numbered layers with nothing at all between them may be a ModuleList, whose activations are in `forward`.
    siblings = [other for other in path if stage.sequence is not None and other.sequence == stage.sequence]
    has_modules = any(not isinstance(step, Affine) for other in siblings for step in other.after)
    if stage.is_recurrent or (seen_whole and (saved.is_whole or has_modules)):
        return Gap(steps)
    lists_activations = any(not isinstance(step, Affine) for other in path for step in other.after)
    return Gap([*steps, Mark.UNKNOWN], bare=lists_activations and bool(saved.modules))


def fill_gaps(
    path: list[Stage], gaps: list[Gap], loose: list[Part], saved: Saved, facts: Facts, *, standard: bool
) -> list[list[Between]]:
    """The steps of each gap, with every activation named. ReLU is assumed only if the network is a `standard` one."""
    hidden = [i for i, stage in enumerate(path[:-1]) if not stage.is_recurrent]
    steps = [gap.steps for gap in gaps]
    each = f"activation={','.join(_named(steps[i]) for i in hidden)} with one name for each hidden layer"
    if not facts.given("activation"):
        for stage, gap in zip(path, gaps, strict=False):
            explained = facts.has("activation") or (stage.sequence is None and bool(loose))
            _check_sure(stage, each, bare=gap.bare and not explained)
        if not any(Mark.UNKNOWN in gap_steps for gap_steps in steps):
            return steps
        _check_loose(path, loose, saved, each)
        _set_usual(gaps, loose, saved, facts, each)
        if not standard and not facts.has("activation"):
            raise FewpixError(
                "It is not a standard DQN network, and does not name its activations. "
                f"Give --assume activation=relu or another name for all of them, or {each}."
            )
    names = [str(name) for name in facts.listed("activation", "relu")]
    for name in names:
        parse_activation(name)
    if len(names) == 1:
        stated = {step for gap_steps in steps for step in gap_steps if isinstance(step, str)}
        if not any(Mark.UNKNOWN in gap_steps for gap_steps in steps) and stated - {names[0]}:
            raise FewpixError(f"The file says that its activations are {', '.join(sorted(stated))}, not {names[0]}.")
        return [[names[0] if step is Mark.UNKNOWN else step for step in gap_steps] for gap_steps in steps]
    if len(names) != len(hidden):
        raise FewpixError(f"activation must be one name, or {len(hidden)} names: {each}.")
    for i, name in zip(hidden, names, strict=True):
        named: list[Between] = [step if isinstance(step, Affine) else name for step in steps[i]]
        steps[i] = named if name in named else [*named, name]
    return steps


def _named(steps: list[Between]) -> str:
    return "?" if Mark.UNKNOWN in steps else next((step for step in steps if isinstance(step, str)), "identity")


def _check_sure(stage: Stage, each: str, *, bare: bool) -> None:
    if stage.unsure:
        raise FewpixError(f"Its own code decides what follows '{stage.name}'. Give --assume {each}; identity is none.")
    if bare:
        raise FewpixError(
            f"The file shows no activation after '{stage.name}', but a forward method may apply one. "
            f"Give --assume {each}; identity is none."
        )


def _check_loose(path: list[Stage], loose: list[Part], saved: Saved, each: str) -> None:
    """Check activations outside any sequence. One need not serve every layer: `forward` may call relu elsewhere."""
    order, layers = list(saved.modules), [stage.name for stage in path]
    for part in loose:
        if part.step is Mark.UNKNOWN and re.search(_UNUSUAL_NAME, part.name.rpartition(".")[2].lower()):
            raise FewpixError(f"Its module '{part.name}' suggests an activation other than relu. Give --assume {each}.")
    activations = [part for part in loose if isinstance(part.step, str)]
    if len(activations) == 1 and activations[0].step != "relu":
        earlier = len(set(order[: order.index(activations[0].name)]) & set(layers))
        if 1 < earlier < len(layers):
            raise FewpixError(f"Its '{activations[0].name}' may serve one layer or all. Give --assume {each}.")


def _set_usual(gaps: list[Gap], loose: list[Part], saved: Saved, facts: Facts, each: str) -> None:
    """Set the default for unnamed activations to the single kind that the file mentions anywhere."""
    code = {word.lower().replace("_", "") for word in saved.code}
    kinds = {part.step for part in loose if isinstance(part.step, str)} | (code & set(ACTIVATIONS) - {"identity"})
    kinds = kinds or {step for gap in gaps for step in gap.steps if isinstance(step, str) and saved.is_whole}
    others = code & _OTHER_ACTIVATIONS - {"leakyrelu" for kind in kinds if kind.startswith("leaky")}
    if len(kinds) > 1 or others:
        raise FewpixError(
            f"It uses {', '.join(sorted(kinds | others))}, and does not say where or how. Give --assume {each}."
        )
    if kinds:
        facts.conventions["activation"] = kinds.pop()
