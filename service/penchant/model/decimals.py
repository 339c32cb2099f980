"""A kernel that writes a float as JSON, in the fewest digits that read back as the same float.

The digits are found by Giulietti's Schubfach method, and laid out as msgspec would.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from penchant.model.compiled import Bytes, step
from penchant.model.spelling import write_integer
from penchant.model.words import WORD, first_marked, reversed_bytes, write_word

FLOAT_BYTES = 25  # The most that `write_float` touches.

_DIGITS, _LEAST_POWER = 17, -292
_ZERO, _POINT, _MINUS, _E = b"0.-e"
_NULL, _FRACTION, _ZEROS = (
    int.from_bytes(one, "little") for one in (b"null", b"0.000000", b"0" * 8)
)


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 10^power, rounded up, as two words."""
    top: int = 10 ** max(power, 0)
    bottom: int = 10 ** max(-power, 0)
    shift = 127 - math.floor(power * math.log2(10))
    return divmod(-(-(top << max(shift, 0)) // (bottom << max(-shift, 0))), 2**64)


def _emit_scaled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    wide, word = ir.IntType(128), ir.IntType(64)
    high, low, factor = (builder.zext(one, wide) for one in arguments)
    product = builder.add(
        builder.mul(high, factor), builder.lshr(builder.mul(low, factor), wide(64))
    )
    is_inexact = builder.icmp_unsigned(">", builder.trunc(product, word), word(1))
    whole = builder.trunc(builder.lshr(product, wide(64)), word)
    return builder.or_(whole, builder.zext(is_inexact, word))


_POWERS = np.array([_leading_bits(power) for power in range(_LEAST_POWER, 325)], np.uint64)
_scaled: Callable[[np.uint64, np.uint64, int], int] = intrinsic(
    lambda _, high, low, factor: (types.int64(high, low, types.int64), _emit_scaled)
)
"""(high·2^64 + low)·factor / 2^128, made odd if it is not whole, so that it compares exactly."""


@step
def _shortest(bits: int) -> tuple[int, int]:
    """A positive float as digits·10^power. The digits may end in zeros."""
    exponent, fraction = bits >> 52, bits & (2**52 - 1)
    mantissa, twos = (fraction + 2**52, exponent - 1075) if exponent else (fraction, -1074)
    is_lopsided = fraction == 0 and exponent > 1  # The float below is nearer than the one above.
    power = (twos * 1262611 - is_lopsided * 524031) >> 22  # ⌊log10 of the span that rounds to it⌋
    shift = twos + ((-power * 1741647) >> 19) + 1  # The middle term is ⌊log2 10^-power⌋.
    row = np.uint64(-power - _LEAST_POWER)
    high, low = _POWERS[row, 0], _POWERS[row, 1]
    # In quarters of 10^power: the float, and the least and the most that read back as it.
    exact = _scaled(high, low, (4 * mantissa) << shift)
    least = _scaled(high, low, (4 * mantissa - 2 + is_lopsided) << shift) + (mantissa & 1)
    most = _scaled(high, low, (4 * mantissa + 2) << shift) - (mantissa & 1)
    rounder = most // 40 * 10  # At most one multiple of ten lies between them.
    nearest = max((exact + 1 + (exact >> 2 & 1)) >> 2, (least + 3) >> 2)
    return rounder if 4 * rounder >= least else nearest, power


@step
def _write_eight(out: Bytes, at: int, number: int) -> int:
    """Eight digits. Returns how many zeros they end in."""
    # The number splits into fours, pairs and digits, side by side in one word.
    word = number + (number * 109951163 >> 40) * (2**32 - 10_000)
    word += (word * 5243 >> 19 & 0x7F0000007F) * (2**16 - 100)
    word += (word * 103 >> 10 & 0xF000F000F000F) * (2**8 - 10)
    write_word(out, at, reversed_bytes(word) + _ZEROS)
    return first_marked(np.uint64(word))


@step
def _write_digits(out: Bytes, at: int, digits: int) -> int:
    """All 17 of them. Returns where they end without their last zeros."""
    first, high = digits // 10**16, digits // 10**8
    out[np.uint64(at)] = _ZERO + first
    earlier = _write_eight(out, at + 1, high - first * 10**8)
    zeros = _write_eight(out, at + 1 + WORD, digits - high * 10**8)
    return at + _DIGITS - (zeros + earlier if zeros == WORD else zeros)


@step
def write_float(out: Bytes, at: int, value: float) -> int:
    """Returns where it ends. One that is not finite is `null`."""
    if not math.isfinite(value):
        write_word(out, at, _NULL)
        return at + 4
    bits = np.float64(value).view(np.int64).item()
    out[np.uint64(at)] = _MINUS
    at += bits < 0
    write_word(out, at, _FRACTION)
    if value == 0:
        return at + 3
    digits, power = _shortest(bits & (2**63 - 1))
    while digits < 10 ** (_DIGITS - 2):  # Only the tiniest floats.
        digits, power = digits * 10, power - 1
    is_short = digits < 10 ** (_DIGITS - 1)
    digits, point = digits * (1 + 9 * is_short), power + _DIGITS - is_short
    if -5 < point <= 0:
        return _write_digits(out, at + 2 - point, digits)
    end, is_plain = _write_digits(out, at + 1, digits), 0 < point < _DIGITS
    whole_end = at + (point if is_plain else 1)
    for place in range(at, whole_end):
        out[place] = out[place + 1]
    out[whole_end] = _POINT
    if is_plain:
        return max(end, whole_end + 2)
    end -= end == whole_end + 1  # 1e30, not 1.e30.
    out[end] = _E
    return write_integer(out, end + 1, point - 1)
