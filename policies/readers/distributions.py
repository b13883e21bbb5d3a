"""Last layers that give a distribution of returns for each action: C51, Rainbow and quantile networks."""

import numpy as np

from fewpix import FewpixError
from fewpix.plugin import check_number

from .. import operations as ops
from ..checks import GIVE_DISTRIBUTION
from ..facts import Facts
from ..graph import Node, Weights
from .saved import Saved

MAX_ATOMS = 10_000
_SUPPORT_NAMES = {"atoms", "support", "supports", "z", "z_atoms"}


def take_support(saved: Saved) -> tuple[Saved, Weights | None]:
    """Split off C51's support. Returns the network without that tensor, and the tensor or None."""
    names = [
        name
        for name, tensor in saved.tensors.items()
        if name.rpartition(".")[2].strip("_") in _SUPPORT_NAMES
        and 1 < tensor.size == max(tensor.shape)
        and (np.diff(tensor.ravel()) > 0).all()
    ]
    return saved.only(lambda name: name not in names), saved.tensors[names[0]].ravel() if names else None


def given_support(stored: Weights | None, facts: Facts) -> Weights | None:
    """C51's support: the user's, or else the one that is stored with the weights, or else the format's, or None."""
    return _support(facts) if facts.given("support") or (stored is None and facts.has("support")) else stored


def given_quantiles(facts: Facts) -> int:
    """The number of quantiles for each action."""
    return facts.integers("quantiles", 1, 1, MAX_ATOMS)[0]


def action_values(outputs: Node, value: Node | None, support: Weights | None, facts: Facts) -> Node:
    """Reduce a last layer to one score for each action, if it gives a distribution for each.

    Args:
        value: the outputs of a dueling value stream, if it has several.
    """
    if facts.given("quantiles"):  # their mean is linear, so a value stream shifts all actions alike
        return mean_of_quantiles(outputs, given_quantiles(facts), actions_first=True)
    support = given_support(support, facts)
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
