"""Eight floats at a time, and a hint to the cache, for kernels.

numba vectorises a loop only behind checks that cost more than a row of 18 weights does. With
these, a kernel keeps eight categories' sums in registers while it walks over the terms. Each
lane is rounded as a lone float would be.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, SupportsInt

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from penchant.model.compiled import Floats, step

WIDTH = 8


class Lanes(Protocol):
    def __add__(self, other: "Lanes") -> "Lanes": ...
    def __sub__(self, other: "Lanes") -> "Lanes": ...
    def __mul__(self, other: "Lanes") -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
register_model(_LanesType)(lambda types_, own: models.PrimitiveModel(types_, own, _VECTOR))


def _repeated(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, WIDTH)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `matrix[row, column]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, arguments[1:3])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _load(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        places = ir.VectorType(_LONG, WIDTH)(list(range(WIDTH)))
        mask = builder.icmp_signed("<", places, _repeated(builder, arguments[3]))
        name = f"llvm.masked.load.v{WIDTH}f64.p0"
        return _call(builder, name, _VECTOR, address, _INT(8), mask, _VECTOR(None))

    return _LANES(matrix, types.int64, types.int64, types.int64), emit


def _store(_: Any, matrix: Any, row: Any, column: Any, count: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # A branch for each count: on some processors a masked store is several times slower.
        address = _address(context, builder, signature, arguments)
        ways = [builder.append_basic_block() for _ in range(WIDTH)]
        done, choice = builder.append_basic_block(), builder.switch(arguments[3], ways[-1])
        for count, way in enumerate(ways, 1):
            choice.add_case(count, way)
            builder.position_at_end(way)
            places = ir.VectorType(_INT, count)(list(range(count)))
            leading = builder.shuffle_vector(arguments[4], arguments[4], places)
            builder.store(leading, builder.bitcast(address, leading.type.as_pointer()), align=8)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(matrix, types.int64, types.int64, types.int64, lanes), emit


def _repeat(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, arguments: _repeated(builder, arguments[0])


def _prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        hint = _INT(0), _INT(2), _INT(1)  # To read, into the second-level cache, as data.
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hint)

    return types.void(types.int64), emit


def _pairwise(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, one: Any, other: Any) -> Any:
        return _LANES(one, other), lambda _, builder, __, arguments: combine(builder, *arguments)

    return intrinsic(typed)


def _choice(relation: str) -> Any:
    return _pairwise(lambda build, a, b: build.select(build.fcmp_ordered(relation, a, b), a, b))


def _define(operation: Callable[..., Any], combine: Callable[[Any, Any, Any], Any]) -> None:
    apply = _pairwise(combine)
    overload(operation, jit_options={"forceinline": True})(
        lambda one, other: (
            (lambda one, other: apply(one, other)) if one == other == _LANES else None
        )
    )


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)

load: Callable[[Floats, int, int, int], Lanes] = intrinsic(_load)
"""`matrix[row, column:][:count]`, with zeros after it. Nothing past `count` is touched."""
store: Callable[[Floats, int, int, int, Lanes], None] = intrinsic(_store)
"""The opposite, for a `count` of at least 1."""
repeat: Callable[[float], Lanes] = intrinsic(_repeat)
least: Callable[[Lanes, Lanes], Lanes] = _choice("<")
greatest: Callable[[Lanes, Lanes], Lanes] = _choice(">")
prefetch: Callable[[SupportsInt], None] = intrinsic(_prefetch)
"""Ask for the memory at an address without waiting for it. Any address is safe.

It goes to the second-level cache, which can wait for many more lines at once than the first.
"""


@step
def fetch(matrix: Floats, row: int, column: int) -> None:
    """`prefetch` for an element, which need not exist."""
    prefetch(np.int64(matrix.ctypes.data) + row * matrix.strides[0] + 8 * column)
