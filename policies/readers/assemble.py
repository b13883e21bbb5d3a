"""From the stages on a policy's path to a Network."""

import warnings
from dataclasses import replace

from fewpix import FewpixError

from ..chain import Affine, Chain, NotAChain
from ..facts import Facts
from ..network import Layer, Network, SizeMismatch
from .gaps import fill_gaps, read_gaps
from .geometry import advice, warn_of_unnamed_modules, with_geometry
from .parts import Mark, Part
from .saved import OWN_CODE, Saved
from .stages import Between, Stage


def not_an_image_policy(facts: Facts, inputs: int) -> FewpixError:
    """The refusal for a network without convolutions."""
    return FewpixError(f"It is a {facts.format} policy that takes a vector of {inputs} numbers, not images.")


def assemble(path: list[Stage], loose: list[Part], saved: Saved, facts: Facts) -> Network:
    """Add what weights alone do not say: strides, padding, the input's size and scale, and activations.

    Args:
        loose: modules without tensors whose place is not known.
    """
    convolutions = [part for stage in path for part in stage.parts if isinstance(part, Layer) and part.is_convolution]
    if not convolutions:
        raise not_an_image_policy(facts, path[0].inputs)
    if pooling := [name for name in [*(part.name for part in loose), *saved.code] if "pool" in name.lower()]:
        raise FewpixError(f"It pools ({pooling[0]}), and the file does not say where. {OWN_CODE}")
    shape = facts.input_shape((path[0].inputs, 84, 84))
    gaps = read_gaps(path, saved)
    stated, may_pool = saved.is_whole, any(gap.crowded for gap in gaps)
    convolutions = with_geometry(convolutions, shape, facts, stated=stated, may_pool=may_pool)
    after = [*fill_gaps(path, gaps, loose, saved, facts), _ending(path[-1], facts)]
    chain = _extended(Chain(), _beginning(path[0], facts))
    for i, stage in enumerate(path):
        for part in convolutions[i : i + 1] or stage.parts:
            chain = chain.then(part)
        chain = _extended(chain, after[i])
    try:
        network = chain.network(shape, facts.scale())
    except SizeMismatch as error:
        raise FewpixError(f"{error} {advice(len(convolutions), stated=stated, may_pool=may_pool)}") from None
    if may_pool:
        warn_of_unnamed_modules(facts)
    if facts.newest_first():
        first = replace(network.layers[0], weight=network.layers[0].weight[:, ::-1].copy())
        network = replace(network, layers=(first, *network.layers[1:]))
    return network


def _extended(chain: Chain, steps: list[Between]) -> Chain:
    for step in steps:
        if isinstance(step, Mark):
            raise NotAChain(f"It has {step.value} where none can be. {OWN_CODE}")
        chain = chain.then(step)
    return chain


def _beginning(first: Stage, facts: Facts) -> list[Between]:
    if Mark.UNKNOWN in first.before and not facts.given("scale"):
        warnings.warn(
            f"{facts.name} has a module before its first layer that the file does not name. That layer will get "
            "frames in 0..1. Give --assume scale= to confirm or change that.",
            stacklevel=2,
        )
    return [step for step in first.before if step is not Mark.UNKNOWN]


def _ending(last: Stage, facts: Facts) -> list[Between]:
    """What follows the last layer, less a final softmax: fewpix applies its own to the same scores."""
    steps = list(last.after)
    final = steps.pop() if steps and isinstance(steps[-1], Mark) else None
    if final is Mark.UNKNOWN:
        facts.assumed["last_module"], facts.conventions["outputs"] = "softmax", "probabilities"
    elif final is not None:
        facts.stated["outputs"] = "probabilities" if final is Mark.SOFTMAX else "logits"
    if not all(isinstance(step, Affine) for step in steps):
        raise NotAChain(f"It does not end in a plain dense layer or a softmax. {OWN_CODE}")
    return steps
