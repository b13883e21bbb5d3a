"""Strides and padding, which weights alone do not say."""

import warnings
from dataclasses import replace

from fewpix import FewpixError
from fewpix.plugin import check_number

from ..facts import Facts
from ..network import Layer
from .parts import MAX_PADDING, MAX_STRIDE
from .saved import OWN_CODE

_USUAL_STRIDES = {(8, 4, 3): (4, 2, 1), (8, 4): (4, 2)}  # by kernel sizes: the Nature and the 2013 networks
_DEEPEST_CHAIN = 5  # a network with more convolutions nearly always has skip connections


def with_geometry(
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
            raise FewpixError(f"It does not say its strides. {advice(count, stated=False, may_pool=may_pool)}")
        strides = facts.integers("strides", count, 1, MAX_STRIDE, usual)
        if may_pool and strides != usual:
            raise FewpixError(advice(count, stated=False, may_pool=True))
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


def advice(count: int, *, stated: bool, may_pool: bool) -> str:
    """What to do about sizes that are unknown or do not fit. It names no option that would load another network."""
    if may_pool:
        return f"It has modules between its convolutions that may pool, and strides cannot stand for that. {OWN_CODE}"
    if stated:
        return "Give its --assume input_shape=CHANNELS,HEIGHT,WIDTH. If its forward pools, load it as py:module:name."
    if count > _DEEPEST_CHAIN:
        return f"So deep a network is likely to have skip connections, which a file does not show. {OWN_CODE}"
    return (
        "Look at its source. If it is a plain chain of layers, give --assume strides=, and padding=, input_shape= and "
        "activation= where they are unusual. If it pools or has skip connections, load it as py:module:name."
    )


def warn_of_unnamed_modules(facts: Facts) -> None:
    """For a network that may pool, but whose sizes fit without."""
    warnings.warn(
        f"{facts.name} has modules among its convolutions that the file does not name. They are taken for dropout. "
        "If they are anything else, load it as py:module:name.",
        stacklevel=2,
    )
