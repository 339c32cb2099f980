"""The one spelling of each token, bin and cross. Its hash is the key of a weight.

Each kernel writes into `text`, and returns where the spelling ends.
"""

import math

import numpy as np

from penchant import limits
from penchant.model.compiled import Bytes, Floats, kernel, step
from penchant.model.json_text import read_number
from penchant.model.rows import BOOLEAN, FLOAT, INTEGER, TEXT, as_float
from penchant.model.words import copy_bytes

MISFIT = -1  # A value that only Python can spell, or refuse.

_TRUE = np.frombuffer(b"true", np.uint8)
_FALSE = np.frombuffer(b"false", np.uint8)
_ROOT_TWO_MANTISSA = int(np.float64(math.sqrt(2)).view(np.int64)) & (2**52 - 1)
_ZERO, _POINT, _PLUS, _MINUS, _STAR, _BACKSLASH, _H, _Q = b"0.+-*\\hq"


def token_text(value: bool | float | str) -> str:
    """As `write_token` spells it, and also the fractions that it leaves."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        if value.isascii() and value.lower() in ("true", "false"):
            return value.lower()
        whole, point, fraction = value.partition(".")
        digits = whole.removeprefix("-")
        is_integer = digits.isascii() and digits.isdigit() and set(fraction) == {"0"}
        return whole if point and is_integer else value
    return str(int(value)) if value == int(value) else repr(value)


@step
def write_integer(text: Bytes, at: int, value: int) -> int:
    """In decimal."""
    if value < 0:
        text[at] = _MINUS
        at += 1
    rest, ten = np.uint64(-value if value < 0 else value), np.uint64(10)
    end, higher = at + 1, rest // ten
    while higher:
        end, higher = end + 1, higher // ten
    for place in range(end - 1, at - 1, -1):
        text[np.uint64(place)] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return end


@step
def _without_zero_fraction(data: Bytes, start: int, end: int) -> int:
    """Where `7.0` ends as `7`: that is how tables with gaps spell their integers."""
    point = end - 1
    while point > start and data[np.uint64(point)] == _ZERO:
        point -= 1
    if point <= start or point == end - 1 or data[np.uint64(point)] != _POINT:
        return end
    for at in range(start + (data[start] == _MINUS and point > start + 1), point):
        if not _ZERO <= data[at] <= _ZERO + 9:
            return end
    return point


@step
def _spells(data: Bytes, at: int, length: int, word: Bytes) -> bool:
    """In any letter case, as Python and spreadsheets write their booleans."""
    matched = 0
    while length == len(word) and matched < length and data[at + matched] | 0x20 == word[matched]:
        matched += 1
    return matched == len(word)


@step
def write_token(data: Bytes, at: int, sort: int, payload: int, text: Bytes, start: int) -> int:
    """Spell a packed scalar at `start`, or return MISFIT."""
    if sort == TEXT and (_spells(data, at, payload, _TRUE) or _spells(data, at, payload, _FALSE)):
        sort, payload = BOOLEAN, payload == len(_TRUE)
    if sort == TEXT and payload <= limits.TOKEN_BYTES:
        return copy_bytes(data, at, _without_zero_fraction(data, at, at + payload), text, start)
    if sort == BOOLEAN:
        word = _TRUE if payload else _FALSE
        return copy_bytes(word, 0, len(word), text, start)
    if sort == FLOAT:
        number = as_float(sort, payload)
        if not abs(number) < 2.0**63 or number != math.floor(number):
            return MISFIT
        payload = int(number)
    elif sort != INTEGER:
        return MISFIT
    return write_integer(text, start, payload)


@kernel
def read_text_as_number(
    data: Bytes, at: int, length: int, spare: Bytes, start: int
) -> tuple[int, int]:
    """The sort and payload of the JSON number that packed text spells, or else its own."""
    if length > limits.TOKEN_BYTES:
        return TEXT, length
    end = copy_bytes(data, at, _without_zero_fraction(data, at, at + length), spare, start)
    spare[end] = 0
    after, is_integer, payload = read_number(spare, start)
    if after != end:
        return TEXT, length
    return INTEGER if is_integer else FLOAT, payload


@step
def is_long_integer(text: Bytes, start: int, end: int) -> bool:
    """Whether it has more digits than `read_text_as_number` takes."""
    start += text[start] == _MINUS
    for at in range(start, end):
        if not _ZERO <= text[at] <= _ZERO + 9:
            return False
    return bool(end - start > 18 and text[start] != _ZERO)


@step
def write_interval(edges: Floats, number: float, text: Bytes, at: int) -> int:
    """`q3` is above three edges."""
    above = 0
    for edge in edges:
        above += number > edge
    text[at] = _Q
    return write_integer(text, at + 1, above)


@step
def write_half_octave(number: float, text: Bytes, at: int) -> int:
    """`+h9` is in [2^4.5, 2^5), `-h9` mirrors it, and `0` is zero."""
    if number == 0:
        return write_integer(text, at, 0)
    bits = np.float64(abs(number)).view(np.int64).item()
    upper_half = (bits & (2**52 - 1)) >= _ROOT_TWO_MANTISSA
    text[at], text[at + 1] = (_PLUS if number > 0 else _MINUS), _H
    return write_integer(text, at + 2, 2 * ((bits >> 52) - 1023) + upper_half)


@step
def is_bin(text: Bytes, start: int, end: int) -> bool:
    """Whether a number's token is one of its bins, and not an integer or text that it took."""
    if end - start < 2:
        return bool(end > start and text[start] == _ZERO)
    if text[start] == _Q:
        return bool(_ZERO <= text[start + 1] <= _ZERO + 9)
    return bool(text[start] in (_PLUS, _MINUS) and text[start + 1] == _H)


@step
def write_member(text: Bytes, start: int, end: int, at: int) -> int:
    """Copy a token of a cross and a `*`, escaped so that no two crosses are spelled alike."""
    for byte in text[start:end]:
        if byte in (_STAR, _BACKSLASH):
            text[at] = _BACKSLASH
            at += 1
        text[at] = byte
        at += 1
    text[at] = _STAR
    return at + 1
