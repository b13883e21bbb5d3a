"""Named tensors and whole modules: those of the usual Atari networks, whichever library trained them."""

from fewpix import FewpixError

from ..facts import Facts
from ..network import Network
from .assemble import assemble
from .conventions import recognise
from .distributions import take_support, with_scores
from .path import POLICY_HEADS, find_path, split_branches
from .saved import OWN_CODE, Saved, Tensors, parent, words
from .stages import Stage, check_no_skips, stages_of


def read_saved(whole: Saved, facts: Facts) -> Network:
    """The path from frames to actions. Critics, target networks and copies of a shared trunk are left out."""
    whole, support = take_support(_with_own_biases(whole))
    saved, value_stream = split_branches(whole)
    stages, loose = stages_of(saved, facts)
    if not stages:
        raise FewpixError("It holds no layer that gives a score for each action.")
    check_no_skips(stages, saved)
    path = find_path(stages, ordered=saved.ordered, branched=len(saved.tensors) < len(whole.tensors))
    recognise(path, whole, facts, distributional=support is not None)
    network = assemble(path, loose, saved, facts)
    value_path = _value_path(path, value_stream, facts)
    value = assemble(value_path, loose, saved, facts) if value_path else None
    return with_scores(network, value, support, facts)


def _with_own_biases(saved: Saved) -> Saved:
    """ACKTR keeps each layer's bias in a module of its own, just after the layer. Give it back to the layer."""
    tensors: Tensors = {}
    moved, previous = set(), ""
    for name, tensor in saved.tensors.items():
        alone = name.endswith(".bias") and f"{parent(name)}.weight" not in saved.tensors
        lacking = previous.endswith(".weight") and f"{parent(previous)}.bias" not in saved.tensors
        if saved.ordered and alone and lacking and tensor.shape == (len(tensors[previous]), 1):
            moved.add(parent(name))
            name, tensor = f"{parent(previous)}.bias", tensor.ravel()
        tensors[name], previous = tensor, name
    modules = {name: module for name, module in saved.modules.items() if name not in moved}
    return Saved(tensors, modules, saved.ordered, saved.code)


def _value_path(path: list[Stage], stream: Saved, facts: Facts) -> list[Stage] | None:
    """The path through a value stream that matters. One with a single output shifts all actions alike."""
    matrices = [tensor for tensor in stream.tensors.values() if tensor.ndim > 1]
    if not matrices or any(len(matrix) == 1 for matrix in matrices) or words(path[-1].name) & POLICY_HEADS:
        return None
    stages = find_path(stages_of(stream, facts)[0], ordered=stream.ordered, branched=False)
    fork = len(path) - len(stages)
    if fork < 1 or path[fork].inputs != stages[0].inputs or stages[-1].outputs >= path[-1].outputs:
        raise FewpixError(f"Its layer '{stages[-1].name}' is named as a value, but has several outputs. {OWN_CODE}")
    return path[:fork] + stages
