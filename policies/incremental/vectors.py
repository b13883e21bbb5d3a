"""The kernel's inner loops, written as LLVM vector code.

Numba's own vectoriser keeps running sums in memory and stops at 256 bits. Generic LLVM vectors become whatever
the machine has (AVX-512, AVX2, NEON), and each lane does the same arithmetic in the same order at any width.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from fewpix.plugin import compiled

LANES = 16
TILE = 4  # candidates that can share each load of a dense layer's weights
AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

# Nothing in the kernel allocates, so reference counting (_nrt) is off: it would cost more than the arithmetic.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy"}
INNER: Any = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # wrappers are slow to compile
step: Any = njit(forceinline=True, **INNER)
entry_point: Any = compiled(**_OPTIONS)
index = np.uint64  # an unsigned index spares numba's test for a negative one

_INT, _VECTOR = ir.IntType(64), ir.VectorType(ir.FloatType(), LANES)
_ZERO = _VECTOR(None)


def _primitive(result: Any, emit: Callable[..., Any]) -> Any:
    """A function for jitted code. `emit` gets the builder and the arguments: int64s, float32s, and array pointers."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        def lowered(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            return context.cast(builder, value, kind, types.float32 if isinstance(kind, types.Float) else types.int64)

        return emit(builder, *map(lowered, signature.args[0], cgutils.unpack_tuple(builder, packed[0])))

    @intrinsic
    def primitive(typing: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    return primitive


def _at(builder: Any, array: Any, *offsets: Any) -> Any:
    """The address of a place in an array."""
    for offset in offsets:
        array = builder.gep(array, [_INT(offset) if isinstance(offset, int) else offset])
    return array


def _load(builder: Any, *place: Any) -> Any:
    return builder.load(builder.bitcast(_at(builder, *place), _VECTOR.as_pointer()), align=4)


def _store(builder: Any, vector: Any, *place: Any) -> None:
    builder.store(vector, builder.bitcast(_at(builder, *place), _VECTOR.as_pointer()), align=4)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_ZERO, value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _multiply_add(builder: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32"), arguments)


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), _INT)


def _lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@contextmanager
def _each_bit(builder: Any, bits: Any) -> Iterator[tuple[Any, Any]]:
    """A loop over the rows whose bits are set. A row's factor has the row's own number."""
    left = cgutils.alloca_once_value(builder, bits)
    with cgutils.for_range(builder, builder.ctpop(bits)):
        now = builder.load(left)
        builder.store(builder.and_(now, builder.sub(now, _INT(1))), left)
        row = _lowest_bit(builder, now)
        yield row, row


@contextmanager
def _each_listed(tile: int, builder: Any, rows: Any, first: Any, last: Any) -> Iterator[tuple[Any, Any]]:
    """A loop over `rows[first:last]`. Each has a tile's factors, side by side."""
    with cgutils.for_range_slice(builder, first, last, _INT(1)) as (k, _):
        yield builder.zext(builder.load(_at(builder, rows, k)), _INT), builder.mul(k, _INT(tile))


def _products(builder: Any, rows: Any, width: int, tile: int, weights: Any, step: Any, factors: Any) -> list[list[Any]]:
    """Sum factor times weights over a loop of rows. Returns `width` sums, as vectors, for each candidate of a tile."""
    offsets = range(0, width, LANES)
    totals = [[cgutils.alloca_once_value(builder, _ZERO) for _ in offsets] for _ in range(tile)]
    with rows as (row, k):
        vectors = [_splat(builder, builder.load(_at(builder, factors, k, t))) for t in range(tile)]
        for i, offset in enumerate(offsets):
            vector = _load(builder, weights, builder.mul(row, step), offset)
            for factor, total in zip(vectors, totals, strict=True):
                builder.store(_multiply_add(builder, factor, vector, builder.load(total[i])), total[i])
    return [[builder.load(total) for total in candidate] for candidate in totals]


def _adder(each_row: Callable[..., Any], width: int, tile: int) -> Any:
    def emit(builder: Any, *arguments: Any) -> None:
        sums, at, slot, weights, base, step, factors, start, *rows = arguments
        weights, factors = _at(builder, weights, base), _at(builder, factors, start)
        for t, vectors in enumerate(_products(builder, each_row(builder, *rows), width, tile, weights, step, factors)):
            for i, vector in enumerate(vectors):
                place = sums, builder.mul(slot, _INT(t)), at, i * LANES
                _store(builder, builder.fadd(_load(builder, *place), vector), *place)

    return _primitive(types.void, emit)


def bit_adder(width: int) -> Any:
    """`add(sums, at, 0, weights, base, step, factors, start, bits)`, with its sums in registers.

    For each set bit k: `sums[at:][:width] += factors[start + k] * weights[base + step * k:][:width]`.
    """
    return _adder(_each_bit, width, 1)


def list_adder(width: int, tile: int) -> Any:
    """`add(sums, at, slot, weights, base, step, factors, 0, rows, first, last)`: the same for `rows[first:last]`.

    So many candidates, `slot` apart in `sums`, share each load of weights.
    """
    return _adder(partial(_each_listed, tile), width, tile)


def term_adder(width: int) -> Any:
    """`add(out, at, biases, unit, weights, base, step, factors, rows, ends, terms, first, last)`: returns `width`.

    Sets `out[at:][:width]` to the sum of `terms[first:last]` and `biases[unit:]`. A term is two numbers: where a list
    of rows begins, which is also where `ends` has its end, and where its weights lie after `base`.
    """

    def emit(builder: Any, *arguments: Any) -> Any:
        out, at, biases, unit, weights, base, step, factors, rows, ends, terms, first, last = arguments
        totals = [cgutils.alloca_once_value(builder, _ZERO) for _ in range(0, width, LANES)]
        with cgutils.for_range_slice(builder, first, last, _INT(1)) as (k, _):
            begin, offset = (builder.zext(builder.load(_at(builder, terms, k, k, i)), _INT) for i in range(2))
            listed = _each_listed(1, builder, rows, begin, builder.zext(builder.load(_at(builder, ends, begin)), _INT))
            (vectors,) = _products(builder, listed, width, 1, _at(builder, weights, base, offset), step, factors)
            for total, vector in zip(totals, vectors, strict=True):
                builder.store(builder.fadd(builder.load(total), vector), total)
        for i, total in enumerate(totals):
            _store(
                builder, builder.fadd(builder.load(total), _load(builder, biases, unit, i * LANES)), out, at, i * LANES
            )
        return _INT(width)

    return _primitive(types.int64, emit)


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


def _emit_difference(builder: Any, *arguments: Any) -> Any:
    floor, keep, clean, unit, shift, at, out, to = arguments
    floor, before, moved = _splat(builder, floor), _load(builder, clean, unit), _load(builder, shift, at)
    old, new = _larger(builder, before, floor), _larger(builder, builder.fadd(before, moved), floor)
    _store(builder, builder.select(builder.icmp_signed("!=", keep, _INT(0)), moved, _ZERO), shift, at)
    _store(builder, builder.fsub(new, old), out, to)
    return _bits(builder, builder.fcmp_ordered("!=", new, old))


def _emit_pool(is_max: bool, builder: Any, *arguments: Any) -> None:
    out, to, add, floor, clean, shift, slot, first, rows, row_step, columns, step = arguments
    floor, earlier = _splat(builder, floor), _load(builder, out, to)
    start = floor if is_max else builder.select(builder.icmp_signed("!=", add, _INT(0)), earlier, _ZERO)
    total = cgutils.alloca_once_value(builder, start)
    with cgutils.for_range(builder, rows) as row, cgutils.for_range(builder, columns) as column:
        place = first, builder.mul(row.index, row_step), builder.mul(column.index, step)
        value = builder.fadd(_load(builder, clean, *place), _load(builder, shift, slot, *place))
        if is_max:
            builder.store(_larger(builder, value, builder.load(total)), total)
        else:
            builder.store(builder.fadd(builder.load(total), _larger(builder, value, floor)), total)
    _store(builder, builder.load(total), out, to)


def _emit_subtract(builder: Any, values: Any, at: Any, clean: Any, unit: Any) -> Any:
    new, old = _load(builder, values, at), _load(builder, clean, unit)
    _store(builder, builder.fsub(new, old), values, at)
    return _bits(builder, builder.fcmp_unordered("!=", new, old))


def _emit_tilt(builder: Any, shift: Any, offsets: Any, slopes: Any, gates: Any, unit: Any, *line: Any) -> None:
    response = _load(builder, shift, unit)
    for array, factor in zip((offsets, slopes), line, strict=True):
        moved = _multiply_add(builder, _splat(builder, factor), response, _load(builder, array, unit))
        _store(builder, moved, array, unit)
    _store(builder, builder.fmul(response, _load(builder, gates, unit)), shift, unit)


def _emit_misfits(builder: Any, offsets: Any, slopes: Any, gates: Any, unit: Any, place: Any) -> Any:
    value = _multiply_add(builder, _splat(builder, place), _load(builder, slopes, unit), _load(builder, offsets, unit))
    positive, is_open = (builder.fcmp_ordered(">", x, _ZERO) for x in (value, _load(builder, gates, unit)))
    return _bits(builder, builder.xor(positive, is_open))


# Each of these works on 16 units.
# difference(floor, keep, clean, unit, shift, at, out, to): write max(clean + shift, floor) - max(clean, floor) to
# `out`, zero `shift` unless `keep`, and return a bit for each difference that is not zero.
difference = _primitive(types.int64, _emit_difference)

# pool(out, to, add, floor, clean, shift, slot, first, rows, row_step, columns, step): write the maximum or the sum of
# max(clean + shift, floor) over a rectangle to `out`. With `add`, a sum begins at what is there.
pool_max, pool_sum = (_primitive(types.void, partial(_emit_pool, is_max)) for is_max in (True, False))

# subtract(values, at, clean, unit): subtract `clean` from `values`, and return a bit for each that is then not zero.
subtract = _primitive(types.int64, _emit_subtract)

# zero(values, at)
zero = _primitive(types.void, lambda builder, values, at: _store(builder, _ZERO, values, at))

# tilt(shift, offsets, slopes, gates, unit, offset, slope): add `shift` times a line to the units' lines, and then
# multiply `shift` by their gates.
tilt = _primitive(types.void, _emit_tilt)

# misfits(offsets, slopes, gates, unit, place): a bit for each unit whose gate disagrees with its line's sign there.
misfits = _primitive(types.int64, _emit_misfits)

count_bits = _primitive(types.int64, lambda builder, bits: builder.ctpop(bits))
lowest_bit = _primitive(types.int64, _lowest_bit)
