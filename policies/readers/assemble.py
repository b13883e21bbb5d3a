"""Builds a Network from the stages on a policy's path, adding the strides and padding that weights do not record."""

import itertools
from dataclasses import replace

from fewpix import FewpixError
from fewpix.plugin import check_choice, check_number

from ..chain import Affine, Chain, NotAChain
from ..facts import GIVE_SCALE, Facts
from ..network import Layer, Network, SizeMismatch
from .gaps import fill_gaps, read_gap
from .saved import OWN_CODE, Saved
from .stages import MAX_PADDING, MAX_STRIDE, Between, Mark, Part, Stage

_USUAL_STRIDES = {(8, 4, 3): (4, 2, 1), (8, 4): (4, 2)}  # by kernel sizes: the Nature and the 2013 networks
_DEEPEST_CHAIN = 5  # a network with more convolutions nearly always has skip connections


def not_an_image_policy(facts: Facts, inputs: int) -> FewpixError:
    """Make the error for a network without convolutions."""
    return FewpixError(f"It is a {facts.format} policy that takes a vector of {inputs} numbers, not images.")


def assemble(path: list[Stage], loose: list[Part], saved: Saved, facts: Facts) -> Network:
    """Build a Network, adding what weights lack: strides, padding, the input's size and scale, and activations.

    Args:
        loose: modules without tensors whose place is not known.
    """
    convolutions = [part for stage in path for part in stage.parts if isinstance(part, Layer) and part.is_convolution]
    if not convolutions:
        raise not_an_image_policy(facts, path[0].inputs)
    if pooling := [name for name in [*(part.name for part in loose), *saved.code] if "pool" in name.lower()]:
        raise FewpixError(f"It pools ({pooling[0]}), and the file does not say where. {OWN_CODE}")
    shape = facts.input_shape((path[0].inputs, 84, 84))
    gaps = [read_gap(stage, following, path, saved) for stage, following in itertools.pairwise(path)]
    stated = saved.is_whole
    crowded = [stage for stage, gap in zip(path, gaps, strict=False) if gap.crowded]
    if crowded:
        check_choice("value of unnamed", facts.get("unnamed", "dropout"), ("dropout",))
    may_pool = any(stage.is_convolution for stage in crowded) and not facts.given("unnamed")
    convolutions = _with_geometry(convolutions, shape, facts, stated=stated, may_pool=may_pool)
    standard = "strides" in facts.assumed or _has_dqn_geometry(convolutions)
    after = [*fill_gaps(path, gaps, loose, saved, facts, standard=standard), _ending(path[-1], facts)]
    chain = _extended(Chain(), _beginning(path[0], facts))
    for i, stage in enumerate(path):
        for part in convolutions[i : i + 1] or stage.parts:
            chain = chain.then(part)
        chain = _extended(chain, after[i])
    try:
        network = chain.network(shape, facts.scale())
    except SizeMismatch as error:
        raise FewpixError(f"{error} {_advice(len(convolutions), stated=stated, may_pool=may_pool)}") from None
    if may_pool:
        raise FewpixError(_advice(len(convolutions), stated=stated, may_pool=True))
    if facts.newest_first():
        first = replace(network.layers[0], weight=network.layers[0].weight[:, ::-1].copy())
        network = replace(network, layers=(first, *network.layers[1:]))
    return network


def _has_dqn_geometry(convolutions: list[Layer]) -> bool:
    """Whether the first kernel and all the strides are those of a standard network."""
    strides = tuple(layer.stride[0] for layer in convolutions)
    return convolutions[0].weight.shape[2] == 8 and strides in _USUAL_STRIDES.values()


def _extended(chain: Chain, steps: list[Between]) -> Chain:
    for step in steps:
        if isinstance(step, Mark):
            raise NotAChain(f"It has {step.value} where none can be. {OWN_CODE}")
        chain = chain.then(step)
    return chain


def _beginning(first: Stage, facts: Facts) -> list[Between]:
    if Mark.UNKNOWN in first.before and not facts.given("scale"):
        raise FewpixError(
            "It has a module before its first layer that the file does not name. If that only scales the frames, say "
            f"what the layer gets. {GIVE_SCALE} Otherwise load it as py:module:name."
        )
    return [step for step in first.before if step is not Mark.UNKNOWN]


def _ending(last: Stage, facts: Facts) -> list[Between]:
    """The steps after the last layer, without a final softmax: fewpix applies its own to the same scores."""
    steps = list(last.after)
    final = steps.pop() if steps and isinstance(steps[-1], Mark) else None
    if final is Mark.UNKNOWN:
        if not facts.given("outputs"):
            raise FewpixError(
                "It ends in a module that the file does not name. Give --outputs probabilities if that is a softmax, "
                "or --outputs logits if it is a log-softmax (outputs= in Python). Otherwise load it as py:module:name."
            )
        facts.assumed["last_module"] = "softmax"
    elif final is not None:
        facts.stated["outputs"] = "probabilities" if final is Mark.SOFTMAX else "logits"
    if not all(isinstance(step, Affine) for step in steps):
        raise NotAChain(f"It does not end in a plain dense layer or a softmax. {OWN_CODE}")
    return steps


def _with_geometry(
    layers: list[Layer], shape: tuple[int, int, int], facts: Facts, *, stated: bool, may_pool: bool
) -> list[Layer]:
    """The convolutions with their strides and padding.

    Args:
        stated: they have those of the file already.
        may_pool: the file shows modules between them that it does not name.
    """
    count = len(layers)
    if facts.given("strides") or not stated:
        usual = _USUAL_STRIDES.get(tuple(layer.weight.shape[2] for layer in layers))
        if not facts.has("strides") and usual is None:
            raise FewpixError(f"It does not say its strides. {_advice(count, stated=False, may_pool=may_pool)}")
        strides = facts.integers("strides", count, 1, MAX_STRIDE, usual)
        if may_pool and strides != usual:
            raise FewpixError(_advice(count, stated=False, may_pool=True))
        layers = [replace(layer, stride=(stride, stride)) for layer, stride in zip(layers, strides, strict=True)]
    if facts.given("padding") or not stated:
        padding = facts.listed("padding", (0,) * count)
        if len(padding) != count:
            raise FewpixError(f"padding must list {count} numbers, not {facts.get('padding')!r}.")
        for i, pad in enumerate(padding):
            layers[i] = _padded(layers[i], pad, shape)
            shape = layers[i].shape_after(shape)
    return layers


def _padded(layer: Layer, pad: int | str, shape: tuple[int, int, int]) -> Layer:
    if pad != "same":
        size = int(pad) if isinstance(pad, str) and pad.isdecimal() and len(pad) < 9 else pad
        check_number("padding", size, 0, MAX_PADDING, whole=True)
        return replace(layer, padding=(int(size), int(size)), overhang=(0, 0))
    # TensorFlow's rule: an output for every stride of the input, and the odd row or column last.
    axes = zip(shape[1:], layer.weight.shape[2:], layer.stride, strict=True)
    rows, columns = (max(kernel - 1 - (size - 1) % stride, 0) for size, kernel, stride in axes)
    return replace(layer, padding=(rows // 2, columns // 2), overhang=(rows % 2, columns % 2))


def _advice(count: int, *, stated: bool, may_pool: bool) -> str:
    """Advice for layer sizes that are unknown or do not fit. It names no option that would load another network."""
    if may_pool:
        return (
            "It has unnamed modules among its convolutions that may pool, and strides cannot stand for that. "
            "If they are dropout, give --assume unnamed=dropout. Otherwise load it as py:module:name."
        )
    if stated:
        return "Give its --assume input_shape=CHANNELS,HEIGHT,WIDTH. If its forward pools, load it as py:module:name."
    if count > _DEEPEST_CHAIN:
        return f"So deep a network is likely to have skip connections, which a file does not show. {OWN_CODE}"
    return (
        "Look at its source. If it is a plain chain of layers, give --assume strides=, and padding=, input_shape= and "
        "activation= where they are unusual. If it pools or has skip connections, load it as py:module:name."
    )
