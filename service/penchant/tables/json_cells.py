"""Turns lines of JSON objects into one JSON array for each column, without reading any value.

polars would give a column one type, and so round integers among floats. A Python object for each
value is slow. The text must be valid JSON already, so the kernels check nothing.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from penchant.model.compiled import Bytes, Indices, Keys, kernel, long_kernel, step
from penchant.model.hashing import xxh64
from penchant.model.json_text import (
    CLOSE_LIST,
    CLOSE_MAP,
    COLON,
    COMMA,
    ENDING,
    OPEN_LIST,
    OPEN_MAP,
    QUOTE,
    byte_at,
    give_up,
    past_word,
    skip_space,
)
from penchant.model.words import copy_bytes

# Where a name stands: in a flat row, or in one of the parts of a labelled event. The names
# `features` and `labels` themselves are OPENED, or UNMAPPED_LABELS if the labels are no object.
FLAT, BESIDE, FEATURE, LABEL, UNMAPPED_LABELS, OPENED = range(6)

# What a column holds, as bits. An ODD value is an object, or a number that a float may not hold.
TEXT, BOOLEAN, INTEGER, FRACTION, ODD, LIST = (1 << bit for bit in range(6))
ITEMS = 6  # The shift that turns those into what its lists hold.

# A cell. _NAME is where its name starts in the text, until it becomes its place among the names.
_ROW, _START, _END, _NAME, _NAME_END, _PART = range(6)
_EXACT_DIGITS, _LONGEST_FRACTION = 15, 32
_BACKSLASH, _MINUS, _POINT, _NINE = b"\\-.9"
_ENDS_WORD = np.isin(np.arange(256), list(b",]} \t\r\n"))
_LOWER_CASE = 0x20
_NULL, _FEATURES, _LABELS = (
    np.frombuffer(word, np.uint8) for word in (b"null", b'"features"', b'"labels"')
)


class Name(NamedTuple):
    part: int
    text: str


class Cells:
    """The values in some lines. `names` are in the order of first use."""

    def __init__(self, lines: list[bytes]) -> None:
        self._rows, text = len(lines), b"\n".join([*lines, ENDING])
        self._text = np.frombuffer(text, np.uint8)
        most = int(np.count_nonzero(self._text == COLON))
        cells, names = np.empty((most, 6), np.int32), np.empty((most, 3), np.int32)
        slots, keys = np.zeros(2 << most.bit_length(), np.int32), np.empty(most, np.uint64)
        cell_count, name_count = _find_cells(self._text, cells, names, slots, keys)
        self._cells = cells[:cell_count]
        self.names = [
            Name(part, msgspec.json.decode(text[start:end]))
            for part, start, end in names[:name_count].tolist()
        ]

    def arrays(self, columns: Mapping[Name, int], width: int) -> Iterator[tuple[bytes, int]]:
        """For each of `width` columns, a JSON array with a value for each line, and what it holds.

        Where a line gives a column twice, the later value counts.
        """
        spans = np.zeros((width, self._rows, 2), np.int32)
        _place(self._cells, np.array([columns.get(one, -1) for one in self.names], np.int32), spans)
        out = np.empty(len(self._text) + len("null,") * self._rows + 1, np.uint8)
        for column in spans:
            size, holds = _write_array(self._text, column, out)
            yield out[:size].tobytes(), holds


@step
def _string_end(text: Bytes, at: int) -> int:
    at += 1
    while byte_at(text, at) != QUOTE:
        at += 2 if byte_at(text, at) == _BACKSLASH else 1
    return at + 1


@step
def _value_end(text: Bytes, at: int) -> int:
    if byte_at(text, at) == QUOTE:
        return _string_end(text, at)
    if byte_at(text, at) not in (OPEN_MAP, OPEN_LIST):
        while not _ENDS_WORD[byte_at(text, at)]:
            at += 1
        return at
    depth, at = 1, at + 1
    while depth:
        byte = byte_at(text, at)
        if byte | _LOWER_CASE == OPEN_MAP:  # Each brace is its bracket's lower case.
            depth += 1
        elif byte | _LOWER_CASE == CLOSE_MAP:
            depth -= 1
        at = _string_end(text, at) if byte == QUOTE else at + 1
    return at


@step
def _next_item(text: Bytes, end: int) -> int:
    """Where the item after the one that ends here starts, or else the closing sign."""
    at = skip_space(text, end)
    return skip_space(text, at + 1) if byte_at(text, at) == COMMA else at


@kernel
def _add_members(
    text: Bytes, at: int, row: int, part: int, cells: Indices, count: int
) -> tuple[int, int]:
    """Append a cell for each member of the object at `at`. Returns its end, and the new count."""
    at = skip_space(text, at + 1)
    while byte_at(text, at) != CLOSE_MAP:
        name_end = _string_end(text, at)
        start = skip_space(text, skip_space(text, name_end) + 1)
        end = _value_end(text, start)
        cell = cells[np.uint64(count)]
        cell[_ROW], cell[_START], cell[_END] = row, start, end
        cell[_NAME], cell[_NAME_END], cell[_PART] = at, name_end, part
        at, count = _next_item(text, end), count + 1
    return at + 1, count


@step
def _is_named(text: Bytes, cell: Indices, name: Bytes) -> bool:
    same_size = cell[_NAME_END] - cell[_NAME] == len(name)
    return bool(same_size and past_word(text, cell[_NAME], name) != give_up(text))


@step
def _open_event(text: Bytes, row: int, cells: Indices, first: int, count: int) -> int:
    """If the row from cell `first` on is a labelled event, append its features and its labels."""
    features = labels = -1
    for place in range(first, count):
        if _is_named(text, cells[place], _FEATURES):
            features = place
    if features < 0 or text[cells[features, _START]] != OPEN_MAP:
        return count
    for place in range(first, count):
        is_labels = _is_named(text, cells[place], _LABELS)
        labels = place if is_labels else labels
        is_part = is_labels or _is_named(text, cells[place], _FEATURES)
        cells[place, _PART] = OPENED if is_part else BESIDE
    _, count = _add_members(text, cells[features, _START], row, FEATURE, cells, count)
    if labels >= 0 and text[cells[labels, _START]] == OPEN_MAP:
        _, count = _add_members(text, cells[labels, _START], row, LABEL, cells, count)
    elif labels >= 0:
        cells[labels, _PART] = UNMAPPED_LABELS
    return count


@long_kernel
def _find_cells(
    text: Bytes, cells: Indices, names: Indices, slots: Indices, keys: Keys
) -> tuple[int, int]:
    """Fill `cells`, and `names` with each one's part and span. Returns how many there are of each.

    `slots` is a hash table of the names' places, counted from 1, and `keys` has their hashes.
    """
    at, row, count, name_count = skip_space(text, 0), 0, 0, 0
    last_slot = len(slots) - 1
    while at < give_up(text):
        first = count
        at, count = _add_members(text, at, row, FLAT, cells, count)
        count = _open_event(text, row, cells, first, count)
        for cell in cells[first:count]:
            key = xxh64(text, cell[_NAME], cell[_NAME_END], np.uint64(cell[_PART]))
            slot = np.int64(key).item() & last_slot
            while slots[slot] and keys[slots[slot] - 1] != key:
                slot = (slot + 1) & last_slot
            if not slots[slot]:
                name = names[name_count]
                name[0], name[1], name[2] = cell[_PART], cell[_NAME], cell[_NAME_END]
                keys[name_count] = key
                slots[slot] = name_count = name_count + 1
            cell[_NAME] = slots[slot] - 1
        at, row = skip_space(text, at), row + 1
    return count, name_count


@long_kernel
def _place(cells: Indices, columns: Indices, spans: Indices) -> None:
    for cell in cells:
        column, row = columns[cell[_NAME]], cell[_ROW]
        if column >= 0:
            spans[column, row, 0] = cell[_START]
            spans[column, row, 1] = cell[_END]


@step
def _sort_of(text: Bytes, start: int, end: int) -> int:
    first = byte_at(text, start)
    if first == QUOTE:
        return TEXT
    if first in (OPEN_MAP, OPEN_LIST):
        return ODD
    if first > _NINE:
        return 0 if first == _NULL[0] else BOOLEAN
    sort = INTEGER
    for at in range(start, end):
        if byte_at(text, at) > _NINE and byte_at(text, at + 1) != _MINUS:  # A positive exponent.
            return ODD
        if byte_at(text, at) > _NINE or byte_at(text, at) == _POINT:
            sort = FRACTION
    return sort if end - start <= (_EXACT_DIGITS if sort == INTEGER else _LONGEST_FRACTION) else ODD


@step
def _sort_of_list(text: Bytes, start: int) -> int:
    items, at = 0, skip_space(text, start + 1)
    while byte_at(text, at) != CLOSE_LIST:
        end = _value_end(text, at)
        items |= _sort_of(text, at, end)
        at = _next_item(text, end)
    return LIST | items << ITEMS


@step
def _append(out: Bytes, size: int, text: Bytes, start: int, end: int) -> int:
    size = copy_bytes(text, start, end, out, size)
    out[np.uint64(size)] = COMMA
    return size + 1


@long_kernel
def _write_array(text: Bytes, spans: Indices, out: Bytes) -> tuple[int, int]:
    """Returns its size, and what it holds. An empty span is a null."""
    size, holds = 1, 0
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        if start == end:
            size = _append(out, size, _NULL, 0, len(_NULL))
        else:
            size = _append(out, size, text, start, end)
            is_list = text[start] == OPEN_LIST
            holds |= _sort_of_list(text, start) if is_list else _sort_of(text, start, end)
    out[0], out[size - 1] = OPEN_LIST, CLOSE_LIST
    return size, holds
