"""Eight floats at a time, and a hint to the cache, for kernels.

numba vectorises a loop only behind checks that cost more than a row of 18 weights does. With
these, a kernel keeps eight categories' sums in registers while it walks over the terms. Each
lane is rounded as a lone float would be.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol, SupportsInt

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from penchant.model.compiled import Floats, step

WIDTH = 8


class Lanes(Protocol):
    def __add__(self, other: Lanes) -> Lanes: ...
    def __sub__(self, other: Lanes) -> Lanes: ...
    def __mul__(self, other: Lanes) -> Lanes: ...


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
register_model(_LanesType)(lambda types_, own: models.PrimitiveModel(types_, own, _VECTOR))


def _repeated(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, WIDTH)(None))


def _each_count(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[Any]:
    """Branch on `count`, and give each branch a pointer to so many floats at `matrix[row, column]`.

    A mask would need no branch, but most processors are slow with one, or lack it.
    """
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address = cgutils.get_item_pointer(context, builder, signature.args[0], array, arguments[1:3])
    ways = [builder.append_basic_block() for _ in range(WIDTH)]
    done, choice = builder.append_basic_block(), builder.switch(arguments[3], ways[-1])
    for count, way in enumerate(ways, 1):
        choice.add_case(count, way)
        builder.position_at_end(way)
        yield builder.bitcast(address, ir.VectorType(ir.DoubleType(), count).as_pointer())
        builder.branch(done)
    builder.position_at_end(done)


def _resized(builder: Any, vector: Any, count: int) -> Any:
    """Cut short, or filled up with zeros."""
    places = ir.VectorType(_INT, count)([min(at, vector.type.count) for at in range(count)])
    return builder.shuffle_vector(vector, vector.type(None), places)


def _load(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = cgutils.alloca_once(builder, _VECTOR)
        for pointer in _each_count(context, builder, signature, arguments):
            builder.store(_resized(builder, builder.load(pointer, align=8), WIDTH), lanes)
        return builder.load(lanes)

    return _LANES(matrix, types.int64, types.int64, types.int64), emit


def _store(_: Any, matrix: Any, row: Any, column: Any, count: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for pointer in _each_count(context, builder, signature, arguments):
            kept = _resized(builder, arguments[4], pointer.type.pointee.count)
            builder.store(kept, pointer, align=8)

    return types.void(matrix, types.int64, types.int64, types.int64, lanes), emit


def _repeat(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, arguments: _repeated(builder, arguments[0])


def _prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        hint = _INT(0), _INT(2), _INT(1)  # To read, into the second-level cache, as data.
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        ask = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(ask, [pointer, *hint])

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
"""`matrix[row, column:][:count]`, with zeros after it. `count` is at least 1."""
store: Callable[[Floats, int, int, int, Lanes], None] = intrinsic(_store)
"""The opposite. Neither touches anything past `count`."""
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
