"""The kernel's inner loops, written as LLVM vector code.

Numba's own vectoriser keeps running sums in memory and stops at 256 bits. Generic LLVM vectors become whatever
the machine has (AVX-512, AVX2, NEON), and each lane does the same arithmetic in the same order at any width.
Numba's disk cache notices edits only to the file of an entry point: delete `__pycache__` after changing any other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

LANES = 16
TILE = 4  # candidates that can share each load of a dense layer's weights
AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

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


def _emit_difference(builder: Any, floor: Any, clean: Any, unit: Any, shift: Any, at: Any, out: Any, to: Any) -> Any:
    floor, before = _splat(builder, floor), _load(builder, clean, unit)
    after = builder.fadd(before, _load(builder, shift, at))
    old, new = (builder.select(builder.fcmp_ordered(">", x, floor), x, floor) for x in (before, after))
    _store(builder, _ZERO, shift, at)
    _store(builder, builder.fsub(new, old), out, to)
    return _bits(builder, builder.fcmp_ordered("!=", new, old))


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
# difference(floor, clean, unit, shift, at, out, to): write max(clean + shift, floor) - max(clean, floor) to `out`,
# zero `shift`, and return a bit for each difference that is not zero.
difference = _primitive(types.int64, _emit_difference)

# tilt(shift, offsets, slopes, gates, unit, offset, slope): add `shift` times a line to the units' lines, and then
# multiply `shift` by their gates.
tilt = _primitive(types.void, _emit_tilt)

# misfits(offsets, slopes, gates, unit, place): a bit for each unit whose gate disagrees with its line's sign there.
misfits = _primitive(types.int64, _emit_misfits)

count_bits = _primitive(types.int64, lambda builder, bits: builder.ctpop(bits))
lowest_bit = _primitive(types.int64, _lowest_bit)
