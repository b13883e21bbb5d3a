"""The kernel's two inner loops, written as LLVM vector code.

Numba's own vectoriser keeps running sums in memory and stops at 256 bits. Generic LLVM vectors become whatever
the machine has (AVX-512, AVX2, NEON), and every lane does the same arithmetic at any width.
Numba's disk cache notices edits to kernel.py only: touch that file after changing this one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(64)


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array replaced by the address of its first element."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _vector_at(builder: Any, array: Any, offset: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(array, [offset]), ir.VectorType(_FLOAT, width).as_pointer())


def row_adder(width: int) -> Any:
    """`add(sums, at, weights, base, rows, factors, first, last)`, which keeps `width` sums in registers.

    For k in first..last it does `sums[at:at + width] += factors[k] * weights[base + rows[k]:][:width]`.
    """
    vector = ir.VectorType(_FLOAT, width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, at, weights, base, rows, factors, first, last = _data(context, builder, signature, arguments)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{width}f32"
        )
        target, origin = _vector_at(builder, sums, at, width), builder.gep(weights, [base])
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range_slice(builder, first, last, _INT(1)) as (k, _):
            row = _vector_at(builder, origin, builder.load(builder.gep(rows, [k])), width)
            factor = builder.insert_element(vector(None), builder.load(builder.gep(factors, [k])), _INT(0))
            spread = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), width)(None))
            builder.store(builder.call(multiply_add, [spread, builder.load(row, align=4), builder.load(total)]), total)
        builder.store(builder.fadd(builder.load(target, align=4), builder.load(total)), target, align=4)

    @intrinsic
    def add(
        typing: Any,
        sums: Any,
        at: Any,
        weights: Any,
        base: Any,
        rows: Any,
        factors: Any,
        first: Any,
        last: Any,
    ) -> Any:
        return types.void(sums, at, weights, base, rows, factors, first, last), generate

    return add


def relu_differ(width: int) -> Any:
    """`differ(clean, shift, at, out)`, for `width` units from `at` on.

    It writes `relu(clean + shift) - relu(clean)` to `out`, zeroes `shift`, and returns a bit per non-zero.
    """
    zero = ir.VectorType(_FLOAT, width)(None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        clean, shift, at, out = _data(context, builder, signature, arguments)
        shifts = _vector_at(builder, shift, at, width)
        before = builder.load(_vector_at(builder, clean, at, width), align=4)
        after = builder.fadd(before, builder.load(shifts, align=4))
        old, new = (builder.select(builder.fcmp_ordered(">", x, zero), x, zero) for x in (before, after))
        builder.store(zero, shifts, align=4)
        builder.store(builder.fsub(new, old), _vector_at(builder, out, _INT(0), width), align=4)
        bits = builder.bitcast(builder.fcmp_ordered("!=", new, old), ir.IntType(width))
        return builder.zext(bits, _INT) if width < 64 else bits

    @intrinsic
    def differ(typing: Any, clean: Any, shift: Any, at: Any, out: Any) -> Any:
        return types.int64(clean, shift, at, out), generate

    return differ


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
