"""Integer arithmetic that stays narrow inside kernels.

Numba widens every integer sum and product to 64 bits, and LLVM often fails to narrow them again, which fits four
values in a vector in place of sixteen. These operations wrap round in the stated width.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _dot_in(lane: types.Integer) -> Any:
    @intrinsic
    def dot(_: Any, weights: Any, values: Any) -> Any:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            left, right = (
                [context.cast(builder, builder.extract_value(packed, i), kind, lane) for i, kind in enumerate(kinds)]
                for packed, kinds in zip(arguments, signature.args, strict=True)
            )
            return functools.reduce(builder.add, map(builder.mul, left, right))

        return lane(weights, values), build

    return dot


dot16, dot32 = _dot_in(types.int16), _dot_in(types.int32)
"""`dot16((1, -2, 1), (a, b, c))` is a − 2b + c."""


def _high(_: Any, a: Any, b: Any) -> Any:
    """The upper half of an unsigned 16-bit product, a·b / 65536."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        # Written as a wide product and a shift, LLVM would keep a chain of these in 32-bit lanes.
        lane, scale = ir.IntType(16), ir.IntType(32)(16)
        kind = ir.FunctionType(lane, [lane, lane, scale.type])
        return builder.call(builder.module.declare_intrinsic("llvm.umul.fix", [lane], kind), [*arguments, scale])

    return types.uint16(types.uint16, types.uint16), build


high: Any = intrinsic(_high)


def _copy_bytes(_: Any, source: Any, start: Any, target: Any, at: Any, count: Any) -> Any:
    """`target[at : at + count] = source[start : start + count]`, unchecked. A loop's set-up outlasts a short row."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        read, written = (
            builder.gep(context.make_array(signature.args[i])(context, builder, arguments[i]).data, [arguments[i + 1]])
            for i in (0, 2)
        )
        memcpy = builder.module.declare_intrinsic("llvm.memcpy", [written.type, read.type, arguments[4].type])
        builder.call(memcpy, [written, read, arguments[4], ir.IntType(1)(0)])  # The last says that it is not volatile.

    return types.void(source, types.intp, target, types.intp, types.intp), build


copy_bytes: Any = intrinsic(_copy_bytes)
