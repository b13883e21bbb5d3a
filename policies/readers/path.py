"""Finds the one path from frames to actions among a saved network's layers."""

import itertools
import re

from fewpix import FewpixError

from .saved import NotAChain, Saved, words
from .stages import Stage

POLICY_HEADS = {"actor", "dist", "pi", "policy", "logits", "pol"}
_COPIES = {"target", "old", "tgt"}
_CRITICS = {"critic", "vf", "qf"}
_VALUES = {"value", "val", "v"}
_ACTIONS = {"action", "q", "adv", "advantage"}
_EARLY = {"features", "feature", "encoder", "trunk", "base", "body", "backbone", "cnn", "main", "shared", "preprocess"}
_LATE = POLICY_HEADS | _ACTIONS | {"head", "out", "output", "last"}


def split_branches(saved: Saved) -> tuple[Saved, Saved]:
    """Split the layers by name into the policy's path and a dueling value stream. Drop critics and target networks."""
    shared = set.intersection(*map(words, saved.tensors))  # words in every name tell nothing

    def branch(name: str) -> str:
        name_words = words(re.sub("actor_?critic", "", name, flags=re.IGNORECASE)) - shared
        if name_words & _COPIES or (name_words & _CRITICS and not name_words & _ACTIONS):
            return "aside"
        return "value" if name_words & _VALUES and not name_words & _ACTIONS else "path"

    return saved.only(lambda name: branch(name) == "path"), saved.only(lambda name: branch(name) == "value")


def _stem(stage: Stage) -> str:
    return re.sub(r"\d+", "", stage.name) if stage.sequence is None else stage.sequence


def _rank(stage: Stage) -> int:
    """A stage's position according to its name: 0 early, 2 late, 1 if the name does not say."""
    name_words = words(stage.name)
    return 0 if name_words & _EARLY else 2 if name_words & _LATE else 1


def find_path(stages: list[Stage], *, ordered: bool, branched: bool) -> list[Stage]:
    """Order the stages from frames to actions: convolutions first, then the other layers, matched by their sizes.

    Args:
        ordered: the stages are in the order of definition.
        branched: a critic or value stream was left out, so a layer with a neutral name may belong to that.
    """
    convolutions = [stage for stage in stages if stage.is_convolution]
    dense = _without_value_stream([stage for stage in stages if not stage.is_convolution])
    if not dense and len(convolutions) < 3:
        raise NotAChain("It holds no layer that gives a score for each action.")
    if not ordered or branched or len(convolutions) + len(dense) < len(stages):
        _check_distinct(dense if ordered else convolutions + dense)
    if not ordered:
        convolutions.sort(key=_rank)
        dense.sort(key=_rank)
    convolutions.sort(key=lambda stage: "logits" in words(stage.name))  # RLlib defines that one first
    return convolutions + (dense if _is_chained(dense) else _chained(dense))


def _without_value_stream(dense: list[Stage]) -> list[Stage]:
    """Leave out heads with a single output, and the layers named like them that run beside the actions' own."""
    for head in [stage for stage in dense if stage.outputs == 1]:
        stream = [stage for stage in dense if _stem(stage) == _stem(head)]
        others = [stage for stage in dense if stage not in stream and stage.outputs > 1]
        left_out = stream if any(_runs_beside(stream[0], other) for other in others) else [head]
        dense = [stage for stage in dense if stage not in left_out]
    return dense


def _runs_beside(first: Stage, other: Stage) -> bool:
    """Whether a stream's first layer reads the same features as another layer, and does not feed it."""
    if first.inputs != other.inputs:
        return False
    if first.outputs != other.inputs:
        return True
    return first.outputs == other.outputs  # it could feed the other, but two layers of one size are a pair of streams


def _check_distinct(stages: list[Stage]) -> None:
    for one, other in itertools.combinations(stages, 2):
        swappable = one.inputs == one.outputs == other.inputs == other.outputs
        alike = (one.is_convolution, _rank(one)) == (other.is_convolution, _rank(other))
        if swappable and alike and _stem(one) != _stem(other):
            raise FewpixError(f"It does not say how '{one.name}' and '{other.name}' are connected.")


def _is_chained(stages: list[Stage]) -> bool:
    return all(one.outputs == other.inputs for one, other in itertools.pairwise(stages))


def _chained(stages: list[Stage]) -> list[Stage]:
    """Order dense layers so that their sizes match. Those that keep the size go first, in the order given."""
    left, path = list(stages), []
    made = {stage.outputs for stage in stages}
    size = next((stage.inputs for stage in stages if stage.inputs not in made), stages[0].inputs)
    while fitting := [stage for stage in left if stage.inputs == size]:
        onwards = [stage for stage in fitting if stage.outputs != size]
        if len(onwards) > 1:
            left = onwards[1:]
            break
        path.append(next((stage for stage in fitting if stage.outputs == size), fitting[0]))
        left.remove(path[-1])
        size = path[-1].outputs
    if left:
        raise FewpixError(f"Its layers do not form one path from frames to actions ('{left[0].name}' is left over).")
    return path
