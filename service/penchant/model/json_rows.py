"""Kernels that turn plain JSON features into a packed row, without a Python object for each.

Plain means flat, with no repeated name and no integer of over 18 digits. They give up on anything
else, in the way of `json_text`.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from penchant.model.compiled import Bytes, Keys, entry_point, kernel, step
from penchant.model.hashing import NO_SEED, xxh64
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
    end_of_familiar_run,
    end_of_run,
    give_up,
    is_utf8,
    past,
    past_word,
    read_number,
    skip_space,
    unescape,
)
from penchant.model.rows import (
    BYTES_TAG,
    FALSE_TAG,
    FLOAT_TAG,
    INTEGER_TAG,
    LIST_TAG,
    MAP_TAG,
    NIL_TAG,
    TEXT_TAG,
    write_item,
    write_text,
)

PACKED_BYTES_PER_BYTE = 5  # The worst case is a list of single digits.
NAME_SLOTS = 8192  # Four for each name of the widest row that is plain.
_SHARED, FIRST_ROW = 1, 2  # No later row may repeat a name of the one numbered _SHARED.

_TRUE, _FALSE, _NULL = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null"))
_NINE = ord("9")
_decode_rows = msgspec.msgpack.Decoder(list[bytes]).decode


@step
def _pack_escaped(text: Bytes, at: int, packed: Bytes, header: int) -> tuple[int, int, int]:
    start = write_item(packed, header, TEXT_TAG, 0)
    at, end = unescape(text, at + 1, packed, start)
    write_item(packed, header, TEXT_TAG, end - start)
    return at, start, end


@step
def pack_name(text: Bytes, at: int, packed: Bytes, to: int) -> tuple[int, int, np.uint64]:
    """Returns the place of its value in `text`, the place after it in `packed`, and its key."""
    if byte_at(text, at) != QUOTE:
        return give_up(text), to, NO_SEED
    end = end_of_familiar_run(text, at + 1)
    if byte_at(text, end) == QUOTE:
        key = xxh64(text, at + 1, end, NO_SEED)
        return past(text, end + 1, COLON), write_text(packed, to, text, at + 1, end), key
    at, start, to = _pack_escaped(text, at, packed, to)
    return past(text, at, COLON), to, xxh64(packed, start, to, NO_SEED)


@step
def pack_scalar(text: Bytes, at: int, packed: Bytes, to: int) -> tuple[int, int]:
    """Returns the places after it in `text` and in `packed`."""
    first = byte_at(text, at)
    if first == QUOTE:
        end = end_of_run(text, at + 1)
        if byte_at(text, end) == QUOTE:
            return end + 1, write_text(packed, to, text, at + 1, end)
        at, _, to = _pack_escaped(text, at, packed, to)
        return at, to
    if first <= _NINE:
        at, is_integer, payload = read_number(text, at)
        tag = FLOAT_TAG if not is_integer else payload if 0 <= payload < 128 else INTEGER_TAG
        return at, write_item(packed, to, tag, payload)
    if first == _NULL[0]:
        return past_word(text, at, _NULL), write_item(packed, to, NIL_TAG, 0)
    is_true = first == _TRUE[0]
    at = past_word(text, at, _TRUE if is_true else _FALSE)
    return at, write_item(packed, to, FALSE_TAG + is_true, 0)


@step
def _pack_list(text: Bytes, at: int, packed: Bytes, header: int) -> tuple[int, int]:
    at, to, items = skip_space(text, at + 1), write_item(packed, header, LIST_TAG, 0), 0
    while byte_at(text, at) != CLOSE_LIST:
        at, to = pack_scalar(text, past(text, at, COMMA) if items else at, packed, to)
        at, items = skip_space(text, at), items + 1
        if at == give_up(text):
            return at, to
    write_item(packed, header, LIST_TAG, items)
    return at + 1, to


@step
def _is_new(slots: Keys, row: int, key: np.uint64) -> bool:
    """A set of the row's names that needs no clearing: a slot holds its row in its high half."""
    half, mask = np.uint64(32), np.uint64(len(slots) - 1)
    own, slot = (np.uint64(row) << half) | (key >> half), key & mask
    while slots[slot] >> half in (np.uint64(row), np.uint64(_SHARED)):
        if slots[slot] << half == own << half:
            return False
        slot = (slot + np.uint64(1)) & mask
    slots[slot] = own
    return True


@kernel
def pack_features(
    text: Bytes, at: int, packed: Bytes, header: int, slots: Keys, row: int
) -> tuple[int, int]:
    """Pack the object at `at` to `header`, and return the places after both.

    `slots` starts as zeros, a power of two of them. `row` is new at each call, from FIRST_ROW on.
    """
    at, to, names = past(text, at, OPEN_MAP), write_item(packed, header, MAP_TAG, 0), 0
    while byte_at(text, at) != CLOSE_MAP:
        at, to, key = pack_name(text, past(text, at, COMMA) if names else at, packed, to)
        names += 1
        if at == give_up(text) or names >= len(slots) // 4 or not _is_new(slots, row, key):
            return give_up(text), to
        if byte_at(text, at) == OPEN_LIST:
            at, to = _pack_list(text, at, packed, to)
        else:
            at, to = pack_scalar(text, at, packed, to)
        at = skip_space(text, at)
    write_item(packed, header, MAP_TAG, names)
    return at + 1, to


@kernel
def _pack_each(text: Bytes, count: int, first_row: int, packed: Bytes, slots: Keys) -> int:
    """A list of the rows of `count` objects, each of which ends in a NUL."""
    at, to = 0, write_item(packed, 0, LIST_TAG, count)
    for row in range(first_row, first_row + count):
        start = write_item(packed, to, BYTES_TAG, 0)
        after, end = pack_features(text, at, packed, start, slots, row)
        if after == give_up(text):
            after, end = at, start
        while byte_at(text, after):
            after += 1
        write_item(packed, to, BYTES_TAG, end - start)
        at, to = after + 1, end
    return to


def pack_plain(objects: Sequence[Any], first_is_shared: bool = False) -> list[bytes]:
    """The packed row of each text of valid JSON, or no bytes where it is not plain.

    If the first is shared, another that repeats one of its names does not count as plain.
    """
    text = b"\0".join([*objects, ENDING])
    if not is_utf8(text):
        return [b""] * len(objects)
    packed = np.empty(PACKED_BYTES_PER_BYTE * len(text), np.uint8)
    slots = np.zeros(min(2 ** (len(text).bit_length() - 1), NAME_SLOTS), np.uint64)
    first_row = _SHARED if first_is_shared else FIRST_ROW
    arguments = np.frombuffer(text, np.uint8), len(objects), first_row, packed, slots
    return _decode_rows(packed[: _pack_each_directly(*arguments)].data)


_pack_each_directly = entry_point(_pack_each)
