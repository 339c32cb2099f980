"""The encoding kernel: a packed row becomes terms, each a weight's key with its value x.

It gives up on a value that it cannot spell, or that a declared number must refuse. Then
`Encoder.conform` converts the value or says what is wrong with it.
"""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant import limits
from penchant.model.columns import (
    BINS,
    CENTRE,
    CLIP,
    CROSS,
    DECLARED,
    EDGES,
    FIRST_EDGE,
    INFERRED,
    KIND,
    LAST_EDGE,
    NO_BINS,
    NUMBER,
    ORIGIN,
    RAW,
    SCALE,
    TOKEN,
    UNSEEN,
)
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
from penchant.model.lanes import prefetch
from penchant.model.rows import ABSENT, FLOAT, INTEGER, LIST, TEXT, as_float, read_item
from penchant.model.spelling import (
    MISFIT,
    is_long_integer,
    read_text_as_number,
    write_half_octave,
    write_integer,
    write_interval,
    write_member,
    write_token,
)
from penchant.model.table import MISSING, Lookup, find
from penchant.model.walking import READING, Walk, descend, read_inputs

MOST_TERMS = limits.TERMS_PER_ROW + 3  # With those of the value that crosses the limit.
TOO_MANY_TERMS = -2  # This or MISFIT is what `encode` returns instead of a count.
Z_LIMIT = 5.0
IDS, SURPRISES = range(2)  # In `Terms.tally`.

_OWN_BINS = 3  # An integer up to this has a half-octave to itself, so it needs no other token.
_LARGEST_QUANTITY = 10**15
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
    slots: Keys  # The address and the mask of that table's slots.
    readings: NDArray[Any]  # Of the forest's inputs.
    ids: Indices  # The terms that are the tokens of an undeclared feature's integers.
    tally: Integers  # How many of those there are, and how many values were of the other kind.


def _new_terms() -> Terms:
    room = MOST_TERMS
    return Terms(
        keys=np.zeros(room, np.uint64),
        values=np.zeros(room),
        numbers=np.zeros(room),
        sources=np.zeros(room, np.int32),
        text_offsets=np.zeros(room + 1, np.int32),
        text=np.zeros(limits.TEXT_BYTES_PER_ROW + _TEXT_SLACK, np.uint8),
        first_term=np.zeros(4 * limits.FEATURES_PER_MODEL, np.int32),
        rows=np.zeros(room, np.int32),
        slots=np.zeros(2, np.uint64),
        readings=np.zeros(room, READING),
        ids=np.zeros(room, np.int32),
        tally=np.zeros(2, np.int64),
    )


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.terms, self.more_terms = _new_terms(), _new_terms()


scratch = _Scratch()


@step
def aim_at(weights: Lookup, terms: Terms) -> None:
    """From now on, start to fetch a token's slot as soon as its key is known. It is only a hint."""
    terms.slots[0], terms.slots[1] = weights.slots.ctypes.data, len(weights.slots) - 1


@step
def _write_bin(layout: Layout, feature: int, number: float, text: Bytes, at: int) -> int:
    settings = layout.features.data[feature]
    if settings[BINS] == EDGES:
        edges = layout.edges[int(settings[FIRST_EDGE]) : int(settings[LAST_EDGE])]
        return write_interval(edges, number, text, at)
    return write_half_octave(number, text, at)


@step
def _add_token(layout: Layout, terms: Terms, term: int, feature: int, text_end: int) -> None:
    at, own = np.uint64(term), np.uint64(feature)
    start = terms.text_offsets[at]
    terms.keys[at] = key = xxh64(terms.text, start, text_end, layout.features.keys[own])
    prefetch(terms.slots[0] + np.uint64(4) * (key & terms.slots[1]))
    terms.values[at] = 1.0
    terms.sources[at] = feature
    terms.text_offsets[np.uint64(term + 1)] = text_end


@step
def is_quantity(sort: int, payload: int) -> bool:
    """Whether a packed value is a number, and not so long an integer that it must be an id."""
    return sort == FLOAT or (sort == INTEGER and -_LARGEST_QUANTITY < payload < _LARGEST_QUANTITY)


@step
def value_of(settings: Floats, number: float) -> float:
    """A number's x: itself if it is raw, and else its z-score."""
    if settings[RAW]:
        return number
    z: float = (number - settings[CENTRE]) / settings[SCALE] if settings[SCALE] > 0 else 0.0
    limit = Z_LIMIT if settings[CLIP] else limits.LARGEST_NUMBER
    return min(max(z, -limit), limit)


@step
def _note_id(terms: Terms, term: int) -> None:
    terms.ids[np.uint64(terms.tally[IDS])] = term
    terms.tally[IDS] += 1


@step
def _add_number(
    layout: Layout, terms: Terms, term: int, feature: int, sort: int, payload: int
) -> int:
    """Its bin, its token if it may be an id, and its own term. Returns the next term."""
    own = np.uint64(feature)
    settings = layout.features.data[own]
    number = min(max(as_float(sort, payload), -limits.LARGEST_NUMBER), limits.LARGEST_NUMBER)
    is_id = False
    if settings[ORIGIN] == INFERRED and number == np.floor(number):
        is_id = _OWN_BINS < abs(number) < _LARGEST_QUANTITY
        if sort == INTEGER and not is_quantity(sort, payload):
            end = write_integer(terms.text, terms.text_offsets[term], payload)
            _add_token(layout, terms, term, feature, end)
            _note_id(terms, term)
            return term + 1
    if settings[BINS] != NO_BINS:
        end = _write_bin(layout, feature, number, terms.text, terms.text_offsets[np.uint64(term)])
        _add_token(layout, terms, term, feature, end)
        term += 1
    if is_id:
        end = write_integer(terms.text, terms.text_offsets[np.uint64(term)], int(number))
        _add_token(layout, terms, term, feature, end)
        _note_id(terms, term)
        term += 1
    at = np.uint64(term)
    terms.keys[at] = layout.features.keys[own]
    terms.values[at] = value_of(settings, number)
    terms.numbers[at] = number
    terms.sources[at] = ~feature
    terms.text_offsets[np.uint64(term + 1)] = terms.text_offsets[at]
    return term + 1


@step
def _other_kind(
    layout: Layout, terms: Terms, term: int, feature: int, sort: int, payload: int, end: int
) -> int:
    """Where the token ends of text that a number got, or of a number that a token got.

    `end` is what `write_token` made of it.
    """
    origin, start = layout.features.data[np.uint64(feature), ORIGIN], terms.text_offsets[term]
    if sort != TEXT:
        if origin != INFERRED:
            return end
        terms.tally[SURPRISES] += is_quantity(sort, payload)
        if end == MISFIT:  # A fraction has its bin, as it will once the kind has followed.
            return write_half_octave(as_float(sort, payload), terms.text, start)
        _note_id(terms, term)
        return end
    if origin == DECLARED:
        return MISFIT
    if is_long_integer(terms.text, start, end):
        if origin != INFERRED:
            return MISFIT  # It is a number, which Python can read.
        _note_id(terms, term)
    terms.tally[SURPRISES] += 1
    return end


@step
def _is_full(terms: Terms, count: int) -> bool:
    return (
        count > limits.TERMS_PER_ROW
        or terms.text_offsets[np.uint64(count)] > limits.TEXT_BYTES_PER_ROW
    )


@step
def tokens_of(terms: Terms, count: int, feature: int) -> tuple[int, int]:
    """The range of terms that holds a feature's tokens."""
    start = end = np.int64(terms.first_term[feature]).item()
    while end < count and terms.sources[end] == feature:
        end += 1
    return start, end


@step
def _write_member(terms: Terms, term: int, at: int) -> int:
    return write_member(terms.text, terms.text_offsets[term], terms.text_offsets[term + 1], at)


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
    terms.tally[IDS] = terms.tally[SURPRISES] = 0
    _, names, at = read_item(data, at)
    if names > limits.TERMS_PER_ROW:
        return TOO_MANY_TERMS, 0
    for _ in range(names):
        sort, length, at = read_item(data, at)
        if sort != TEXT or length > limits.NAME_BYTES:
            return MISFIT, 0
        feature = find(layout.features, xxh64(data, at, at + length, NO_SEED))
        kind = UNSEEN if feature == MISSING else int(layout.features.data[np.uint64(feature), KIND])
        if feature != MISSING:
            terms.first_term[np.uint64(feature)] = count
        sort, payload, at = read_item(data, at + length)
        is_list = sort == LIST
        if is_list and kind == NUMBER:
            if layout.features.data[feature, ORIGIN] == DECLARED:
                return MISFIT, 0
            terms.tally[SURPRISES] += 1
            kind = TOKEN
        unknown += kind == UNSEEN and sort != ABSENT
        for _ in range(payload if is_list else 1):
            if is_list:
                sort, payload, at = read_item(data, at)
            start, at = at, at + payload if sort == TEXT else at
            if sort == ABSENT:
                continue
            if sort > TEXT or (sort == FLOAT and not math.isfinite(as_float(sort, payload))):
                return MISFIT, 0
            text_end = terms.text_offsets[np.uint64(count)]
            if kind == NUMBER and sort == TEXT:
                sort, payload = read_text_as_number(data, start, payload, terms.text, text_end)
            if kind == NUMBER and sort != TEXT:
                count = _add_number(layout, terms, count, feature, sort, payload)
            elif kind in (TOKEN, NUMBER):
                end = write_token(data, start, sort, payload, terms.text, text_end)
                if kind == NUMBER or (sort in (INTEGER, FLOAT) and not is_list):
                    end = _other_kind(layout, terms, count, feature, sort, payload, end)
                if end == MISFIT:
                    return MISFIT, 0
                _add_token(layout, terms, count, feature, end)
                count += 1
            elif kind == CROSS or (sort == TEXT and payload > limits.TOKEN_BYTES):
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
