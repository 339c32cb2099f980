"""Several bytes at a time, for kernels. In a word, the first byte is the lowest."""

from collections.abc import Callable
from typing import Any, SupportsInt

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from penchant.model.compiled import Bytes, step

WORD = 8
_LONG = ir.IntType(64)
_EACH_BYTE, _TOP_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, bits: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(bits).as_pointer())


def _reader(bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, bits)
        return builder.zext(builder.load(address, align=1), _LONG)

    return intrinsic(lambda _, data, at: (types.uint64(data, types.int64), emit))


def _writer(bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, bits)
        builder.store(builder.trunc(arguments[2], ir.IntType(bits)), address, align=1)

    return intrinsic(lambda _, data, at, word: (types.void(data, types.int64, types.uint64), emit))


def _of_word(result: Any, apply: Callable[[Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return apply(builder, arguments[0])

    return intrinsic(lambda _, word: (result(types.uint64), emit))


read_word: Callable[[Bytes, int], np.uint64] = _reader(64)
read_half: Callable[[Bytes, int], np.uint64] = _reader(32)
write_word: Callable[[Bytes, int, SupportsInt], None] = _writer(64)
write_half: Callable[[Bytes, int, SupportsInt], None] = _writer(32)
reversed_bytes: Callable[[SupportsInt], int] = _of_word(types.int64, ir.IRBuilder.bswap)
_trailing_zeros: Callable[[np.uint64], int] = _of_word(
    types.int64, lambda builder, word: builder.cttz(word, ir.IntType(1)(0))
)


@step
def copy_bytes(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Copy `source[start:end]` to `target` at `at`, and return where the copy ends."""
    length = end - start
    if length >= WORD:  # The last piece overlaps the one before it.
        done = 0
        while done + WORD < length:
            write_word(target, at + done, read_word(source, start + done))
            done += WORD
        write_word(target, at + length - WORD, read_word(source, end - WORD))
    elif length >= WORD // 2:
        write_half(target, at, read_half(source, start))
        write_half(target, at + length - WORD // 2, read_half(source, end - WORD // 2))
    elif length:
        for byte in (0, length >> 1, length - 1):
            target[np.uint64(at + byte)] = source[np.uint64(start + byte)]
    return at + length


@step
def bytes_below(word: np.uint64, limit: int) -> np.uint64:
    """Marks the first byte that is below `limit`, at most 128, and perhaps later ones."""
    return (word - _EACH_BYTE * np.uint64(limit)) & ~word & _TOP_BITS


@step
def bytes_equal(word: np.uint64, byte: int) -> np.uint64:
    return bytes_below(word ^ (_EACH_BYTE * np.uint64(byte)), 1)


@step
def first_marked(marks: np.uint64) -> int:
    """The place of the first marked byte, or WORD."""
    return _trailing_zeros(marks) >> 3


@step
def leading_digits(word: np.uint64) -> tuple[int, int]:
    """How many digits a word begins with, and the number that they spell."""
    word ^= _EACH_BYTE * np.uint64(0x30)
    count = first_marked(((word + _EACH_BYTE * np.uint64(128 - 10)) | word) & _TOP_BITS)
    word = word << np.uint64(64 - 8 * count) if count else np.uint64(0)
    # Neighbours merge, into pairs, fours and the eight.
    word = (word * np.uint64(10) + (word >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    word = (word * np.uint64(10_000) + (word >> np.uint64(32))) & np.uint64(0xFFFFFFFF)
    return count, np.int64(word).item()
