"""Last layers that give a distribution of returns for each action: C51, Rainbow and quantile networks."""

from collections.abc import Mapping

import numpy as np

from fewpix import FewpixError
from fewpix.plugin import check_number

from . import operations as ops
from .facts import Facts
from .graph import Node, Weights

MAX_ATOMS = 10_000
GIVE_DISTRIBUTION = "Give --assume support=LOW,HIGH,ATOMS for C51, or quantiles=N for a quantile network"
_SUPPORT_NAMES = {"atoms", "support", "supports", "z", "z_atoms"}


def stored_supports(tensors: Mapping[str, Weights]) -> dict[str, Weights]:
    """Those of a network's tensors that are named as C51's support, and rise as one does."""
    return {
        name: tensor.ravel()
        for name, tensor in tensors.items()
        if name.rpartition(".")[2].strip("_") in _SUPPORT_NAMES
        and 1 < tensor.size == max(tensor.shape)
        and (np.diff(tensor.ravel()) > 0).all()
    }


def given_support(stored: Mapping[str, Weights], facts: Facts) -> Weights | None:
    """C51's support: the user's, or else the one that is stored with the weights, or else the format's, or None."""
    if stored and not facts.given("support"):
        return next(iter(stored.values()))
    return _support(facts) if facts.has("support") else None


def given_quantiles(facts: Facts) -> int:
    """The number of quantiles for each action."""
    return facts.integers("quantiles", 1, 1, MAX_ATOMS)[0]


def action_values(outputs: Node, value: Node | None, stored: Mapping[str, Weights], facts: Facts) -> Node:
    """Reduce a last layer to one score for each action, if it gives a distribution for each.

    Args:
        value: the outputs of a dueling value stream, if it has several.
        stored: what `stored_supports` found.
    """
    if facts.given("quantiles"):  # their mean is linear, so a value stream shifts all actions alike
        return mean_of_quantiles(outputs, given_quantiles(facts), actions_first=True)
    support = given_support(stored, facts)
    if support is None:
        if value is not None:
            raise FewpixError(
                f"Its value stream has {value.size} outputs, so it is distributional. {GIVE_DISTRIBUTION}."
            )
        if outputs.size > 51 and (outputs.size % 51 == 0 or outputs.size % 200 == 0):
            raise FewpixError(
                f"Its {outputs.size} outputs look like a distribution for each action. {GIVE_DISTRIBUTION} "
                "(quantiles=1 if each is an action)."
            )
        return outputs
    if value is not None and value.size != len(support):
        raise FewpixError(f"Its value stream has {value.size} outputs, but there are {len(support)} atoms.")
    if outputs.size % len(support):
        raise FewpixError(f"Its {outputs.size} outputs are not {len(support)} atoms for each action.")
    logits = ops.reshape(outputs, -1, len(support))
    if value is not None:
        logits = ops.combine("subtract", ops.combine("add", value, logits), ops.along(logits, "mean", [-2]))
    return ops.along(ops.affine(ops.along(logits, "softmax", [-1]), support), "sum", [-1])


def _support(facts: Facts) -> Weights:
    given = facts.listed("support")
    if len(given) != 3:
        raise FewpixError(f"support must be the lowest atom, the highest, and their number, not {given!r}.")
    check_number("The lowest atom", given[0], -1e9, 1e9)
    check_number("The highest atom", given[1], given[0], 1e9)
    check_number("The number of atoms", given[2], 2, MAX_ATOMS, whole=True)
    return np.linspace(given[0], given[1], given[2]).astype(np.float32)


def mean_of_quantiles(outputs: Node, quantiles: int, *, actions_first: bool) -> Node:
    """Average each action's quantiles."""
    if outputs.size % quantiles:
        raise FewpixError(f"Its {outputs.size} outputs are not {quantiles} quantiles for each action.")
    if actions_first:
        return ops.along(ops.reshape(outputs, -1, quantiles), "mean", [-1])
    return ops.along(ops.reshape(outputs, quantiles, -1), "mean", [-2])
