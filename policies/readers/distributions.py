"""Last layers that give a distribution of returns for each action: C51, Rainbow and quantile networks."""

from dataclasses import replace

import numpy as np

from fewpix import FewpixError
from fewpix.plugin import check_number

from ..facts import Facts
from ..network import Layer, Network, Weights
from .saved import OWN_CODE, Saved

MAX_ATOMS = 10_000
_SUPPORT_NAMES = {"atoms", "support", "supports", "z", "z_atoms"}
_FIX = "Give --assume support=LOW,HIGH,ATOMS for C51, or quantiles=N for a quantile network"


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


def with_scores(network: Network, value: Network | None, support: Weights | None, facts: Facts) -> Network:
    """Reduce a distributional head, if the network has one, to one score for each action.

    Args:
        value: the same trunk with a value stream of several outputs, if there is one.
    """
    if facts.given("quantiles"):  # their mean is linear, so a value stream shifts all actions alike
        return mean_of_quantiles(network, facts.integers("quantiles", 1, 1, MAX_ATOMS)[0], actions_first=True)
    if facts.given("support") or (support is None and facts.has("support")):
        support = _support(facts)
    if support is None:
        if value is not None:
            raise FewpixError(f"Its value stream has {value.actions} outputs, so it is distributional. {_FIX}.")
        if network.actions > 51 and (network.actions % 51 == 0 or network.actions % 200 == 0):
            raise FewpixError(
                f"Its {network.actions} outputs look like a distribution for each action. {_FIX} "
                "(quantiles=1 if each is an action)."
            )
        return network
    if value is not None:
        if value.actions != len(support) or network.actions % len(support):
            raise FewpixError(f"Its value stream has {value.actions} outputs, but there are {len(support)} atoms.")
        network = _dueling(network, value)
    return replace(network, atoms=support)


def _support(facts: Facts) -> Weights:
    given = facts.listed("support")
    if len(given) != 3:
        raise FewpixError(f"support must be the lowest atom, the highest, and their number, not {given!r}.")
    check_number("The lowest atom", given[0], -1e9, 1e9)
    check_number("The highest atom", given[1], given[0], 1e9)
    check_number("The number of atoms", given[2], 2, MAX_ATOMS, whole=True)
    return np.linspace(given[0], given[1], given[2]).astype(np.float32)


def mean_of_quantiles(network: Network, quantiles: int, *, actions_first: bool) -> Network:
    """Average each action's quantiles. The mean is linear, so it folds into the last layer."""
    last = network.parts[-1]
    if last.outputs % quantiles:
        raise FewpixError(f"Its {last.outputs} outputs are not {quantiles} quantiles for each action.")
    shape, axis = ((-1, quantiles), 1) if actions_first else ((quantiles, -1), 0)
    weight = last.weight.reshape(*shape, last.weight.shape[1]).mean(axis=axis)
    mean = Layer(weight, last.bias.reshape(shape).mean(axis=axis), "identity")
    if network.tail:
        return replace(network, tail=(*network.tail[:-1], mean))
    return replace(network, layers=(*network.layers[:-1], mean))


def _dueling(advantage: Network, value: Network) -> Network:
    """Join the dueling streams in one chain, whose last layer gives `value + advantage - mean advantage`."""
    if advantage.tail or len(advantage.layers) != len(value.layers):
        raise FewpixError(f"It is dueling and distributional, with streams that cannot be joined. {OWN_CODE}")
    layers, apart = [], False
    for one, other in zip(advantage.layers, value.layers, strict=True):
        if not apart and np.array_equal(one.weight, other.weight):
            layers.append(one)
            continue
        if one.activation != other.activation or one.is_convolution:
            raise FewpixError(f"It is dueling and distributional, with streams that cannot be joined. {OWN_CODE}")
        first, second = one.weight, other.weight
        if apart:  # each stream reads only its own half of the layer before
            first, second = np.pad(first, ((0, 0), (0, second.shape[1]))), np.pad(second, ((0, 0), (first.shape[1], 0)))
        layers.append(Layer(np.concatenate([first, second]), np.concatenate([one.bias, other.bias]), one.activation))
        apart = True
    last, atoms = layers.pop(), value.actions
    return replace(advantage, layers=(*layers, Layer(_join(last.weight, atoms), _join(last.bias, atoms), "identity")))


def _join(rows: Weights, atoms: int) -> Weights:
    by_action = rows[:-atoms].reshape(-1, atoms, *rows.shape[1:])
    return (rows[-atoms:] + by_action - by_action.mean(axis=0)).reshape(-1, *rows.shape[1:])
