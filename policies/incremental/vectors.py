"""The kernel's inner loops, written as LLVM vector code.

Numba's own vectoriser keeps running sums in memory and stops at 256 bits. Generic LLVM vectors become whatever
the machine has (AVX-512, AVX2, NEON), and each lane does the same arithmetic in the same order at any width.
Numba's disk cache notices edits to kernel.py only: touch that file after changing this one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

LANES = 16
AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

_INT, _INDEX = ir.IntType(64), ir.IntType(32)
_VECTOR, _INDICES, _MASK = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), _INDEX, ir.IntType(1)))


def _primitive(result: Any, emit: Callable[..., Any]) -> Any:
    """A function for jitted code. `emit` gets the builder and the arguments: int64s, and arrays as pointers."""

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
        ]
        return emit(builder, *arguments)

    @intrinsic
    def primitive(typing: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    return primitive


def _at(builder: Any, array: Any, *offsets: Any, kind: Any = _VECTOR) -> Any:
    """The address of a vector in an array."""
    for offset in offsets:
        array = builder.gep(array, [_INT(offset) if isinstance(offset, int) else offset])
    return builder.bitcast(array, kind.as_pointer())


def _splat(builder: Any, value: Any, kind: Any = _VECTOR) -> Any:
    first = builder.insert_element(kind(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def row_adder(width: int, tile: int = 1) -> Any:
    """`add(sums, at, weights, base, step, rows, factors, first, last, slot)`, with its sums in registers.

    For k in first..last: `sums[at:][:width] += factors[k] * weights[base + step * rows[k]:][:width]`.
    With a `tile`, that many candidates, `slot` apart in `sums` and `factors`, share each load of weights.
    """

    def emit(builder: Any, *arguments: Any) -> None:
        sums, at, weights, base, step, rows, factors, first, last, slot = arguments
        slots, offsets = [builder.mul(slot, _INT(t)) for t in range(tile)], range(0, width, LANES)
        totals = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in offsets] for _ in slots]
        with cgutils.for_range_slice(builder, first, last, _INT(1)) as (k, _):
            row = builder.mul(builder.zext(builder.load(builder.gep(rows, [k])), _INT), step)
            loaded = [builder.load(_at(builder, weights, base, row, offset), align=4) for offset in offsets]
            for own, start in zip(totals, slots, strict=True):
                factor = _splat(builder, builder.load(builder.gep(factors, [builder.add(start, k)])))
                for total, vector in zip(own, loaded, strict=True):
                    builder.store(_call(builder, "llvm.fmuladd.v16f32", factor, vector, builder.load(total)), total)
        for own, start in zip(totals, slots, strict=True):
            for total, offset in zip(own, offsets, strict=True):
                target = _at(builder, sums, start, at, offset)
                builder.store(builder.fadd(builder.load(target, align=4), builder.load(total)), target, align=4)

    return _primitive(types.void, emit)


def _emit_relu_difference(builder: Any, clean: Any, unit: Any, shift: Any, at: Any, out: Any, to: Any) -> Any:
    zero, shifts = _VECTOR(None), _at(builder, shift, at)
    before = builder.load(_at(builder, clean, unit), align=4)
    after = builder.fadd(before, builder.load(shifts, align=4))
    old, new = (builder.select(builder.fcmp_ordered(">", x, zero), x, zero) for x in (before, after))
    builder.store(zero, shifts, align=4)
    builder.store(builder.fsub(new, old), _at(builder, out, to), align=4)
    return builder.zext(builder.bitcast(builder.fcmp_ordered("!=", new, old), ir.IntType(LANES)), _INT)


def _emit_pack(builder: Any, source: Any, at: Any, bits: Any, out: Any, to: Any) -> None:
    """`source` may be an array of floats to pack, or a number from which to count the lanes."""
    is_array = isinstance(source.type, ir.PointerType)
    if not AVX512:  # without a compress instruction, visiting the few set bits is fastest
        left, place = cgutils.alloca_once_value(builder, bits), cgutils.alloca_once_value(builder, to)
        with cgutils.for_range(builder, builder.ctpop(bits)):
            now, here = builder.load(left), builder.load(place)
            lane = builder.add(at, builder.cttz(now, ir.IntType(1)(1)))
            value = (
                builder.load(builder.gep(source, [lane]))
                if is_array
                else builder.trunc(builder.add(source, lane), _INDEX)
            )
            builder.store(value, builder.gep(out, [here]))
            builder.store(builder.and_(now, builder.sub(now, _INT(1))), left)
            builder.store(builder.add(here, _INT(1)), place)
        return
    if is_array:
        vector, name = builder.load(_at(builder, source, at), align=4), "v16f32"
    else:
        first = _splat(builder, builder.trunc(builder.add(source, at), _INDEX), _INDICES)
        vector, name = builder.add(first, _INDICES(list(range(LANES)))), "v16i32"
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), _MASK)
    packed = _call(builder, f"llvm.x86.avx512.mask.compress.{name}", vector, vector, mask)
    builder.store(packed, _at(builder, out, to, kind=vector.type), align=4)


# relu_difference(clean, unit, shift, at, out, to): for 16 units, write relu(clean + shift) - relu(clean) to `out`,
# zero `shift`, and return a bit for each difference that is not zero.
relu_difference = _primitive(types.int64, _emit_relu_difference)

# pack(source, at, bits, out, to): of 16 lanes from `at` on, copy those whose bit is set to `out[to:]`, side by side.
# It may write junk to the rest of those 16 places.
pack = _primitive(types.void, _emit_pack)

count_bits = _primitive(types.int64, lambda builder, bits: builder.ctpop(bits))
