"""The encoding kernel: a packed row becomes terms, each a weight's key with its value x.

It takes only values that already fit their feature's kind. On any other it gives up, and
`Encoder.conform` converts the value or says what is wrong with it.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant import limits
from penchant.model.compiled import (
    Bytes,
    Floats,
    Indices,
    Integers,
    Keys,
    folded_kernel,
    kernel,
    step,
)
from penchant.model.hashing import NO_SEED, xxh64
from penchant.model.rows import ABSENT, BOOLEAN, FLOAT, INTEGER, LIST, TEXT, as_float, read_item
from penchant.model.table import MISSING, Lookup, find
from penchant.model.walking import READING, Walk, descend, read_inputs
from penchant.model.words import copy_bytes

# The columns of the feature table. Its row 0, with key 0, stands for the intercept.
KIND, RAW, CLIP, BINS, FIRST_EDGE, LAST_EDGE, COUNT, CENTRE, SCALE = range(9)
FEATURE_COLUMNS = 9
UNSEEN, NUMBER, TOKEN, IGNORED, CROSS = range(5)  # In KIND. Leaves count as a cross.
NO_BINS, HALF_OCTAVES, EDGES = range(3)  # In BINS.

MISFIT, TOO_MANY_TERMS = -1, -2  # What `encode` returns instead of a count.
Z_LIMIT = 5.0

_TRUE = np.frombuffer(b"true", np.uint8)
_FALSE = np.frombuffer(b"false", np.uint8)
_ROOT_TWO_MANTISSA = int(np.float64(math.sqrt(2)).view(np.int64)) & (2**52 - 1)
_ZERO, _POINT, _PLUS, _MINUS, _STAR, _BACKSLASH, _H, _Q = b"0.+-*\\hq"
_TEXT_SLACK = 8 * limits.TOKEN_BYTES  # Room for the term that crosses the limit.


class Layout(NamedTuple):
    """An encoder as arrays."""

    features: Lookup
    edges: Floats
    crosses: Indices  # A cross's row in `features`, then those of its members, or MISSING.
    forest: Walk


class Terms(NamedTuple):
    """Room for one row's terms. Term 0 is the intercept."""

    keys: Keys
    values: Floats
    numbers: Floats  # A number's value before scaling.
    sources: Indices  # A token's row in the feature table, or ~row for a number's own term.
    text_offsets: Indices
    text: Bytes  # Each token's spelling.
    first_term: Indices  # By feature row; stale unless that term's source agrees.
    rows: Indices  # In the weight table, once they are looked up.
    readings: NDArray[Any]  # Of the forest's inputs.


class _Scratch(threading.local):
    def __init__(self) -> None:
        room = limits.TERMS_PER_ROW + 2
        self.terms = Terms(
            keys=np.zeros(room, np.uint64),
            values=np.zeros(room),
            numbers=np.zeros(room),
            sources=np.zeros(room, np.int32),
            text_offsets=np.zeros(room + 1, np.int32),
            text=np.zeros(limits.TEXT_BYTES_PER_ROW + _TEXT_SLACK, np.uint8),
            first_term=np.zeros(4 * limits.FEATURES_PER_MODEL, np.int32),
            rows=np.zeros(room, np.int32),
            readings=np.zeros(room, READING),
        )


scratch = _Scratch()


@step
def write_integer(text: Bytes, at: int, value: int) -> int:
    """Spell `value` in decimal at `at`, and return where it ends."""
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
def _write_token(data: Bytes, at: int, sort: int, payload: int, text: Bytes, start: int) -> int:
    """Spell a scalar as a token at `start`, and return where it ends, or MISFIT."""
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


@step
def _write_bin(layout: Layout, feature: int, number: float, text: Bytes, at: int) -> int:
    """`q3` is above three edges, `+h9` is in [2^4.5, 2^5), `-h9` mirrors it, and `0` is zero."""
    settings = layout.features.data[feature]
    if settings[BINS] == EDGES:
        above = 0
        for edge in layout.edges[int(settings[FIRST_EDGE]) : int(settings[LAST_EDGE])]:
            above += number > edge
        text[at] = _Q
        return write_integer(text, at + 1, above)
    if number == 0:
        return write_integer(text, at, 0)
    bits = np.float64(abs(number)).view(np.int64).item()
    upper_half = (bits & (2**52 - 1)) >= _ROOT_TWO_MANTISSA
    text[at], text[at + 1] = (_PLUS if number > 0 else _MINUS), _H
    return write_integer(text, at + 2, 2 * ((bits >> 52) - 1023) + upper_half)


@step
def _add_token(layout: Layout, terms: Terms, term: int, feature: int, text_end: int) -> None:
    start = terms.text_offsets[term]
    terms.keys[term] = xxh64(terms.text, start, text_end, layout.features.keys[feature])
    terms.values[term] = 1.0
    terms.sources[term] = feature
    terms.text_offsets[term + 1] = text_end


@step
def _add_number(layout: Layout, terms: Terms, term: int, feature: int, number: float) -> None:
    settings = layout.features.data[feature]
    value = number
    if not settings[RAW]:
        value = (number - settings[CENTRE]) / settings[SCALE] if settings[SCALE] > 0 else 0.0
        limit = Z_LIMIT if settings[CLIP] else limits.LARGEST_NUMBER
        value = min(max(value, -limit), limit)
    terms.keys[term] = layout.features.keys[feature]
    terms.values[term] = value
    terms.numbers[term] = number
    terms.sources[term] = ~feature
    terms.text_offsets[term + 1] = terms.text_offsets[term]


@step
def _is_full(terms: Terms, count: int) -> bool:
    return count > limits.TERMS_PER_ROW or terms.text_offsets[count] > limits.TEXT_BYTES_PER_ROW


@step
def tokens_of(terms: Terms, count: int, feature: int) -> tuple[int, int]:
    """The range of terms that holds a feature's tokens."""
    start = end = np.int64(terms.first_term[feature]).item()
    while end < count and terms.sources[end] == feature:
        end += 1
    return start, end


@step
def _write_member(terms: Terms, term: int, at: int) -> int:
    """Copy a token's text and a `*`, escaped so that no two crosses are spelled alike."""
    for byte in terms.text[terms.text_offsets[term] : terms.text_offsets[term + 1]]:
        if byte in (_STAR, _BACKSLASH):
            terms.text[at] = _BACKSLASH
            at += 1
        terms.text[at] = byte
        at += 1
    terms.text[at] = _STAR
    return at + 1


@step
def _add_crosses(layout: Layout, terms: Terms, kept: int, count: int) -> int:
    for cross in layout.crosses:
        first, first_end = tokens_of(terms, count, cross[1])
        second, second_end = tokens_of(terms, count, cross[2])
        third, third_end = (0, 1) if cross[3] == MISSING else tokens_of(terms, count, cross[3])
        if max(first_end, second_end, third_end) <= kept:
            continue  # It is among the kept terms already.
        for one in range(first, first_end):
            for other in range(second, second_end):
                for last in range(third, third_end):
                    at = _write_member(terms, one, terms.text_offsets[count])
                    at = _write_member(terms, other, at)
                    if cross[3] != MISSING:
                        at = _write_member(terms, last, at)
                    _add_token(layout, terms, count, cross[0], at - 1)
                    count += 1
                    if _is_full(terms, count):
                        return TOO_MANY_TERMS
    return count


@kernel
def add_leaves(walk: Walk, terms: Terms, count: int) -> int:
    """A token for each tree, after all of a row's other terms. Returns the new count."""
    end = count + walk.trees
    if end > limits.TERMS_PER_ROW:
        return TOO_MANY_TERMS
    read_inputs(walk, terms.keys, terms.sources, terms.numbers, count, terms.readings)
    descend(walk, terms.readings, terms.sources[count:end])
    for term in range(count, end):
        leaf = np.int64(terms.sources[term]).item()
        terms.keys[term], terms.values[term] = walk.nodes[leaf]["key"], 1.0
        terms.sources[term] = walk.source
        terms.text_offsets[term + 1] = write_integer(terms.text, terms.text_offsets[term], leaf)
    return TOO_MANY_TERMS if _is_full(terms, end) else end


@folded_kernel
def extend(layout: Layout, data: Bytes, at: int, terms: Terms, kept: int) -> tuple[int, int]:
    """As `begin`, after the first `kept` terms, whose features the row must not name again."""
    count, unknown = kept, 0
    _, names, at = read_item(data, at)
    if names > limits.TERMS_PER_ROW:
        return TOO_MANY_TERMS, 0
    for _ in range(names):
        sort, length, at = read_item(data, at)
        if sort != TEXT or length > limits.NAME_BYTES:
            return MISFIT, 0
        feature = find(layout.features, xxh64(data, at, at + length, NO_SEED))
        kind = UNSEEN if feature == MISSING else int(layout.features.data[feature, KIND])
        if feature != MISSING:
            terms.first_term[feature] = count
        sort, payload, at = read_item(data, at + length)
        is_list = sort == LIST
        if is_list and kind == NUMBER:
            return MISFIT, 0
        unknown += kind == UNSEEN and sort != ABSENT
        for _ in range(payload if is_list else 1):
            if is_list:
                sort, payload, at = read_item(data, at)
            start, at = at, at + payload if sort == TEXT else at
            if sort == ABSENT:
                continue
            if sort > TEXT or (sort == FLOAT and not math.isfinite(as_float(sort, payload))):
                return MISFIT, 0
            if kind == TOKEN:
                end = _write_token(
                    data, start, sort, payload, terms.text, terms.text_offsets[count]
                )
                if end == MISFIT:
                    return MISFIT, 0
                _add_token(layout, terms, count, feature, end)
                count += 1
            elif kind == NUMBER and sort != TEXT:
                number = as_float(sort, payload)
                number = min(max(number, -limits.LARGEST_NUMBER), limits.LARGEST_NUMBER)
                if layout.features.data[feature, BINS] != NO_BINS:
                    end = _write_bin(layout, feature, number, terms.text, terms.text_offsets[count])
                    _add_token(layout, terms, count, feature, end)
                    count += 1
                _add_number(layout, terms, count, feature, number)
                count += 1
            elif kind in (NUMBER, CROSS) or (sort == TEXT and payload > limits.TOKEN_BYTES):
                return MISFIT, 0
            if _is_full(terms, count):
                return TOO_MANY_TERMS, 0
    return _add_crosses(layout, terms, kept, count), unknown


@step
def begin(layout: Layout, data: Bytes, at: int, terms: Terms) -> tuple[int, int]:
    """As `encode`, but without the leaves, so that more features can follow."""
    terms.keys[0], terms.values[0], terms.sources[0] = 0, 1.0, ~0
    return extend(layout, data, at, terms, np.int64(1).item())


@folded_kernel
def encode(layout: Layout, data: Bytes, at: int, terms: Terms) -> tuple[int, int]:
    """Fill `terms` from the row at `at`. Returns their count, and that of unknown names."""
    count, unknown = begin(layout, data, at, terms)
    if layout.forest.trees and count > 0:
        count = add_leaves(layout.forest, terms, count)
    return count, unknown


@kernel
def first_misfit(layout: Layout, data: Bytes, offsets: Integers, start: int, terms: Terms) -> int:
    """The first row from `start` on that `encode` gives up on, or the number of rows."""
    for row in range(start, len(offsets) - 1):
        if encode(layout, data, offsets[row], terms)[0] < 0:
            return row
    return len(offsets) - 1
