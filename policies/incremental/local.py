"""The layers without weights: addition, pooling, scaling, normalisation, and activations other than ReLU.

They are not linear in a change, so each position that one reaches is computed again from its inputs. The clean pass
uses the same function, and so a position whose inputs are unchanged comes out exactly as it was.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from ..graph import CURVES
from .layout import ADD, AFFINE, CURVE, MAX_POOL, NORMALISE
from .vectors import INNER, LANES, entry_point, index, pool_max, pool_sum

TANH, ELU, LEAKY_RELU, SELU, GELU = map(CURVES.index, ("tanh", "elu", "leaky_relu", "selu", "gelu"))
SILU, MISH, SIGMOID, ERF = map(CURVES.index, ("silu", "mish", "sigmoid", "erf"))


@njit(**INNER)
def _curve(kind: int, slope: float, x: float) -> float:
    if kind == ELU and x < 0:
        return slope * math.expm1(x)
    if kind == LEAKY_RELU and x < 0:
        return slope * x
    if kind == TANH:
        return math.tanh(x)
    if kind == SELU:
        return 1.0507009873554805 * (x if x > 0 else 1.6732632423543772 * math.expm1(x))
    if kind == GELU:
        return 0.5 * x * math.erfc(-x / math.sqrt(2))
    if kind == SILU:
        return x / (1 + math.exp(-x))
    if kind == MISH:
        return x * math.tanh(math.log1p(math.exp(x)))
    if kind == SIGMOID:
        return 1 / (1 + math.exp(-x))
    return math.erf(x) if kind == ERF else x


@entry_point
def apply_curve(kind: int, slope: float, values: Any) -> None:
    """Apply one of CURVES, other than ReLU, to a flat array, in place."""
    for i in range(len(values)):
        values[i] = _curve(kind, slope, values[i])


@njit(fastmath={"reassoc"}, **INNER)  # in float64, the order of the sums is lost in rounding to float32
def _moments(values: Any, first: int, last: int) -> tuple[float, float]:
    total = squares = 0.0
    for unit in range(index(first), index(last)):
        value = np.float64(values[unit])
        total, squares = total + value, squares + value * value
    return total, squares


@njit(**INNER)
def _normalise(layer: Any, out: Any, first: int, positions: int) -> None:
    """Normalise so many positions together. The channels that only pad them are zero, and stay so."""
    total, squares = _moments(out, first, first + positions * layer.channels)
    mean = total / (positions * layer.real)
    variance = max(squares / (positions * layer.real) - mean * mean, 0.0)
    centre, gain = np.float32(mean), np.float32(1 / math.sqrt(variance + layer.constant))
    for at in range(first, first + positions * layer.channels, layer.channels):
        for unit in range(index(at), index(at + layer.real)):
            out[unit] = (out[unit] - centre) * gain


@njit(**INNER)
def recompute(network: Any, layer: Any, clean: Any, shift: Any, slot: int, listed: Any, count: int, out: Any) -> None:
    """Compute a layer from `clean + shift` at so many listed positions. `shift` and `out` are used from `slot` on."""
    layers, reach, weights = network
    source, other = layers[index(layer.source)], layers[index(layer.other)]
    kind, channels = layer.kind, layer.channels
    for t in range(count):
        position = listed[index(layer.places + t)]
        window, own = reach[index(layer.windows + position)], position * channels
        first, at = source.units + window.corner * channels, slot + layer.units + own
        rectangle = np.int64(window.rows), source.width * channels, np.int64(window.columns), channels
        for k in range(0, channels, LANES):
            if kind == MAX_POOL:
                pool_max(out, at + k, 0, layer.floor, clean, shift, slot, first + k, *rectangle)
            else:
                pool_sum(out, at + k, 0, layer.floor, clean, shift, slot, first + k, *rectangle)
            if kind == ADD:
                pool_sum(out, at + k, 1, layer.other_floor, clean, shift, slot, other.units + own + k, 1, 0, 1, 0)
        if kind == AFFINE:
            for k in range(channels):
                gain = index(layer.weights + own + k)
                offset = gain + index(layer.positions * channels)
                out[index(at + k)] = out[index(at + k)] * weights[gain] + weights[offset]
        elif kind == CURVE:
            for unit in range(index(at), index(at + layer.real)):
                out[unit] = _curve(layer.curve, layer.constant, out[unit])
        elif kind == NORMALISE and not layer.is_whole:
            _normalise(layer, out, at, np.int64(1))
    if layer.is_whole and count > 0:
        _normalise(layer, out, slot + layer.units, layer.positions)
