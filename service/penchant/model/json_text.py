"""Kernels that read JSON's punctuation, strings and numbers.

The text must end in ENDING. A kernel that gives up returns the place of that, where every other
stops, so that a caller has to look only once.
"""

import numpy as np
from numba import types
from numba.extending import intrinsic

from penchant.model.compiled import Bytes, kernel, step
from penchant.model.words import (
    WORD,
    bytes_below,
    bytes_equal,
    first_marked,
    leading_digits,
    read_word,
)

ENDING = bytes(2 * WORD)
QUOTE, COMMA, COLON, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST = b'",:{}[]'
_SPACE, _BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO, _A, _E, _U = b" \\-+.0aeu"
_WHITESPACE = tuple(b" \n\r\t")
_ENDS_RUN = np.isin(np.arange(256), [*range(_SPACE), QUOTE, _BACKSLASH])
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_POWERS_OF_TEN = 10 ** np.arange(19)
_EXACT_POWERS = np.array([float(10**power) for power in range(21)])
_TOO_LONG = -1
_strtod = types.ExternalFunction("strtod", types.float64(types.voidptr, types.intp))
_fused_multiply_add = intrinsic(  # a·b + c, rounded once.
    lambda _, a, b, c: (a(a, b, c), lambda _, builder, __, arguments: builder.fma(*arguments))
)


def is_utf8(text: bytes) -> bool:
    """The kernels do not look."""
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


@step
def byte_at(text: Bytes, at: int) -> int:
    return np.int64(text[np.uint64(at)]).item()


@step
def give_up(text: Bytes) -> int:
    return len(text) - 2 * WORD


@step
def skip_space(text: Bytes, at: int) -> int:
    while byte_at(text, at) <= _SPACE and byte_at(text, at) in _WHITESPACE:
        at += 1
    return at


@step
def past(text: Bytes, at: int, sign: int) -> int:
    """Past a sign of punctuation that must come next, and the space around it."""
    at = skip_space(text, at)
    return skip_space(text, at + 1) if byte_at(text, at) == sign else give_up(text)


@step
def past_word(text: Bytes, at: int, word: Bytes) -> int:
    for place in range(len(word)):
        if byte_at(text, at + place) != word[place]:
            return give_up(text)
    return at + len(word)


@step
def end_of_run(text: Bytes, at: int) -> int:
    """Within a string, the first quote, backslash or control character."""
    while True:
        word = read_word(text, at)
        marks = bytes_equal(word, QUOTE) | bytes_equal(word, _BACKSLASH) | bytes_below(word, _SPACE)
        if marks:
            return at + first_marked(marks)
        at += WORD


@step
def end_of_familiar_run(text: Bytes, at: int) -> int:
    """The same, for a name. The processor foresees these branches, and so need not wait."""
    while not _ENDS_RUN[text[np.uint64(at)]]:
        at += 1
    return at


@step
def _code_unit(text: Bytes, at: int) -> int:
    """The value of the `\\u00e9` at `at`, or -1."""
    if byte_at(text, at) != _BACKSLASH or byte_at(text, at + 1) != _U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        digit, letter = byte_at(text, place) - _ZERO, (byte_at(text, place) | 0x20) - _A
        if not (0 <= digit < 10 or 0 <= letter < 6):
            return -1
        unit = 16 * unit + (digit if digit < 10 else 10 + letter)
    return unit


@step
def _write_utf8(out: Bytes, to: int, code: int) -> int:
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    out[to] = (0, 0xC0, 0xE0, 0xF0)[more] | (code >> (6 * more))
    for byte in range(1, more + 1):
        out[to + byte] = 0x80 | ((code >> (6 * (more - byte))) & 0x3F)
    return to + 1 + more


@kernel
def unescape(text: Bytes, at: int, out: Bytes, to: int) -> tuple[int, int]:
    """Write the rest of a string as UTF-8. Returns the places after its quote, and in `out`."""
    while byte_at(text, at) != QUOTE:
        byte, meant = byte_at(text, at), _ESCAPED[byte_at(text, at + 1)]
        if byte < _SPACE:
            return give_up(text), to
        if byte != _BACKSLASH:
            out[to], at, to = byte, at + 1, to + 1
        elif meant:
            out[to], at, to = meant, at + 2, to + 1
        else:
            code, at = _code_unit(text, at), at + 6
            low = _code_unit(text, at) if 0xD800 <= code < 0xDC00 else 0
            if 0xDC00 <= low < 0xE000:
                code, at = 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00, at + 6
            if code < 0 or 0xD800 <= code < 0xE000:
                return give_up(text), to
            to = _write_utf8(out, to, code)
    return at + 1, to


@step
def _digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits at `at`, of which there must be one, to `value`, up to 18 in all."""
    start, count = at, WORD
    while count == WORD:
        count, more = leading_digits(read_word(text, at))
        fits = 0 <= value < _POWERS_OF_TEN[np.uint64(18 - count)]
        value, at = (
            value * _POWERS_OF_TEN[np.uint64(count)] + more if fits else _TOO_LONG,
            at + count,
        )
    return at if at > start else give_up(text), value


@step
def _quotient(whole: int, power: float) -> float:
    """whole / power, rounded once, even where `whole` has more digits than a float."""
    rounded = float(whole)
    rough = rounded / power
    if whole <= 2**53:
        return rough
    remainder: float = _fused_multiply_add(-rough, power, rounded) + (whole - int(rounded))
    return rough + remainder / power


@step
def read_number(text: Bytes, start: int) -> tuple[int, bool, int]:
    """Where it ends, whether it is an integer, and its value or else its float's bits."""
    negative = byte_at(text, start) == _MINUS
    at, whole = _digits(text, start + negative, 0)
    if at > start + negative + 1 and byte_at(text, start + negative) == _ZERO:
        return give_up(text), True, 0
    decimals = 0
    if byte_at(text, at) == _POINT:
        end, whole = _digits(text, at + 1, whole)
        at, decimals = end, end - at - 1
    has_exponent = byte_at(text, at) | 0x20 == _E
    if has_exponent:
        at, _ = _digits(text, at + 1 + (byte_at(text, at + 1) in (_MINUS, _PLUS)), 0)
    if at == give_up(text) or not (decimals or has_exponent):
        return at if whole != _TOO_LONG else give_up(text), True, -whole if negative else whole
    if has_exponent or whole == _TOO_LONG or decimals >= len(_EXACT_POWERS):
        number = _strtod(text[start:].ctypes.data, 0)
    else:
        number = _quotient(whole, _EXACT_POWERS[np.uint64(decimals)]) * (-1.0 if negative else 1.0)
    bits = np.float64(number).view(np.int64).item()
    return at if np.isfinite(number) else give_up(text), False, bits
