"""Networks that are no chain, known by the names and shapes of all their tensors: the IMPALA-CNN and PQN.

Each function gives the node of the actions' scores and the name of their layer, or None if anything does not match.
"""

import re

from .. import operations as ops
from ..facts import Facts
from ..graph import Node, SizeMismatch, Weights
from .saved import Saved, parent, words

# A stage's first convolution: CleanRL's, pfrl's and RLlib's names, and those of train-procgen-pytorch.
_STAGE = re.compile(r"(.*\D)(\d+)\.conv")
_BLOCKS = (
    ("res_block0.conv0", "res_block0.conv1", "res_block1.conv0", "res_block1.conv1"),
    ("res1.conv1", "res1.conv2", "res2.conv1", "res2.conv2"),
)
_PLAIN_MODULES = {"relu", "maxpool", "pool", "flatten"}  # without tensors, and what the layout assumes anyway
_THREE_BY_THREE = ops.Window((3, 3), padding=(1, 1, 1, 1))
_PQN_LAYERS = ("0", "1", "3", "4", "6", "7", "10", "11", "13")


def _layers(saved: Saved) -> list[str] | None:
    """The modules with tensors, if each has just a weight and a bias and the file does not contradict a layout."""
    names = list(dict.fromkeys(map(parent, saved.tensors)))
    is_plain = saved.tensors.keys() == {f"{name}.{key}" for name in names for key in ("weight", "bias")}
    leaves = saved.modules.keys() - {parent(name) for name in saved.modules} - set(names)
    is_usual = all(words(name.rpartition(".")[2]) - {"max"} <= _PLAIN_MODULES for name in leaves)
    return names if is_plain and is_usual and not saved.is_whole else None


def _weights(saved: Saved, name: str) -> tuple[Weights, Weights]:
    return saved.tensors[f"{name}.weight"], saved.tensors[f"{name}.bias"]


def impala(saved: Saved, facts: Facts) -> tuple[Node, str] | None:
    """Stages of a convolution, max pooling and two residual blocks; then ReLU, a dense layer, ReLU and the actions."""
    names = _layers(saved) or []
    firsts = sorted(filter(None, map(_STAGE.fullmatch, names)), key=lambda match: int(match[2]))
    stages = [parent(match[0]) for match in firsts]
    shapes = {name: saved.tensors[f"{name}.weight"].shape for name in names}
    dense = [name for name in names if len(shapes[name]) == 2]
    convolutions = {name for name in names if shapes[name][2:] == (3, 3)}
    fitting = [b for b in _BLOCKS if convolutions == {f"{stage}.{name}" for stage in stages for name in ("conv", *b)}]
    if not stages or not fitting or len(dense) != 2 or len(names) != len(convolutions) + 2:
        return None
    hidden, last = sorted(dense, key=lambda name: shapes[name][1], reverse=True)
    numbers = [int(match[2]) - int(firsts[0][2]) for match in firsts]
    in_sequence = firsts[0][1] == f"{parent(hidden)}." and hidden.rpartition(".")[2].isdigit()
    if numbers != list(range(len(stages))) or (in_sequence and hidden != f"{firsts[0][1]}{len(stages) + 2}"):
        return None  # it has more or fewer modules than Flatten and ReLU
    facts.format, facts.conventions["topology"] = "IMPALA-CNN", "impala"
    is_procgen = shapes[hidden][1] == shapes[f"{stages[-1]}.conv"][0] * (64 >> len(stages)) ** 2
    x = ops.frame(
        facts.input_shape((shapes[f"{stages[0]}.conv"][1], *[64 if is_procgen else 84] * 2)), facts.newest_first()
    )
    activation, pooling = str(facts.get("activation", "relu")), _THREE_BY_THREE._replace(stride=(2, 2))

    def convolved(x: Node, name: str) -> Node:
        return ops.conv(x, *_weights(saved, name), _THREE_BY_THREE)

    for stage in stages:
        x = ops.pool(convolved(x, f"{stage}.conv"), "max", pooling, pooling.after(x.shape))
        for block in (fitting[0][:2], fitting[0][2:]):
            inner = x
            for name in block:
                inner = convolved(ops.activation(inner, activation), f"{stage}.{name}")
            x = ops.combine("add", x, inner)
    for name in (hidden, last):
        x = ops.dense(ops.reshape(ops.activation(x, activation), -1), *_weights(saved, name))
    return x, last


def pqn(saved: Saved, facts: Facts) -> tuple[Node, str] | None:
    """The Nature network in one sequence, with LayerNorm over each hidden layer's whole output, before its ReLU."""
    names = _layers(saved) or []
    prefix = names[0].removesuffix("0") if names else ""
    if names != [prefix + number for number in _PQN_LAYERS]:
        return None
    shapes = [saved.tensors[f"{name}.weight"].shape for name in names]
    if list(map(len, shapes)) != [4, 3, 4, 3, 4, 3, 2, 1, 2] or [shape[2] for shape in shapes[:6:2]] != [8, 4, 3]:
        return None
    facts.format, facts.conventions["topology"], facts.assumed["layer_norm_eps"] = "PQN", "pqn", 1e-5
    x = ops.frame(facts.input_shape((shapes[0][1], 84, 84)), facts.newest_first())
    for layer, norm, stride in zip(names[:-1:2], names[1::2], (4, 2, 1, None), strict=True):
        weight, bias = _weights(saved, layer)
        if stride is None:
            x = ops.dense(ops.reshape(x, -1), weight, bias)
        else:
            x = ops.conv(x, weight, bias, ops.Window(weight.shape[2:], (stride, stride)))
        if x.shape != saved.tensors[f"{norm}.weight"].shape:
            raise SizeMismatch(f"The layer '{norm}' does not fit the output of '{x}'")
        x = ops.activation(ops.normalise(x, x.size, 1e-5, *_weights(saved, norm)), str(facts.get("activation", "relu")))
    return ops.dense(x, *_weights(saved, names[-1])), names[-1]
