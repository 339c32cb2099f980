"""The learner's fast way through entries that hold only plain, valid labelled events.

Decoding an event's features into Python objects costs more than learning it, so a kernel rewrites
the JSON as the MessagePack of `Example`s. An entry that is anything else, or wrong in any way, is
left to `feedback.decode_feedback`, which defines what is right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from penchant import limits
from penchant.log.interface import Entry
from penchant.model.compiled import Bytes, Integers, Keys, long_kernel, step
from penchant.model.hashing import key_of, keys_of
from penchant.model.json_rows import (
    NAME_SLOTS,
    PACKED_BYTES_PER_BYTE,
    pack_features,
    pack_name,
    pack_scalar,
)
from penchant.model.json_text import (
    CLOSE_LIST,
    CLOSE_MAP,
    COMMA,
    ENDING,
    OPEN_LIST,
    OPEN_MAP,
    byte_at,
    give_up,
    is_utf8,
    past,
    skip_space,
)
from penchant.model.learning import UNLABELLED
from penchant.model.rows import (
    ABSENT,
    BOOLEAN,
    BYTES_TAG,
    FLOAT,
    INTEGER,
    INTEGER_TAG,
    LIST_TAG,
    MAP_TAG,
    TEXT,
    TEXT_TAG,
    as_float,
    read_item,
    write_item,
    write_text,
)
from penchant.model.spelling import write_integer
from penchant.model.table import MISSING, Lookup, Table, find
from penchant.online.examples import Example

_ID, _FEATURES, _LABELS = (np.uint64(key_of(name)) for name in ("id", "features", "labels"))
_STAMP = np.frombuffer(b"stamp", np.uint8)
_ZERO = ord("0")
_SHORTEST_EVENT = len('{"features":{},"labels":{"a":1}}')
_decode = msgspec.msgpack.Decoder(list[list[Example]]).decode


class _Reading(NamedTuple):
    categories: Lookup
    softmax: bool
    k: int
    out: Bytes
    name_slots: Keys


@step
def _read_label(text: Bytes, at: int, out: Bytes, spare: int) -> tuple[int, bool]:
    digit = byte_at(text, at) - _ZERO
    if 0 <= digit <= 1 and byte_at(text, at + 1) in (COMMA, CLOSE_MAP):
        return at + 1, digit == 1
    at, _ = pack_scalar(text, at, out, spare)
    sort, payload, _ = read_item(out, spare)
    label = as_float(sort, payload)
    is_label = sort in (BOOLEAN, INTEGER, FLOAT) and label in (0.0, 1.0)
    return skip_space(text, at) if is_label else give_up(text), label == 1


@step
def _pack_labels(text: Bytes, at: int, reading: _Reading, header: int) -> tuple[int, int]:
    out, sign = reading.out, OPEN_MAP
    start = write_item(out, header, BYTES_TAG, reading.k)
    end = start + reading.k  # What lies past it is room to work in.
    for place in range(start, end):
        out[np.uint64(place)] = 0 if reading.softmax else UNLABELLED
    while sign == OPEN_MAP or byte_at(text, at) != CLOSE_MAP:
        at, _, key = pack_name(text, past(text, at, sign), out, end)
        at, label = _read_label(text, at, out, end)
        category = find(reading.categories, key)
        if at == give_up(text) or category == MISSING:
            return give_up(text), end
        out[np.uint64(start + category)], sign = label, COMMA
    return give_up(text) if reading.softmax and out[start:end].sum() != 1 else at + 1, end


@step
def _pack_id(text: Bytes, at: int, out: Bytes, header: int) -> tuple[int, int]:
    at, end = pack_scalar(text, at, out, header)
    sort, payload, _ = read_item(out, header)
    if sort == INTEGER:
        start = write_item(out, header, TEXT_TAG, 0)
        end = write_integer(out, start, payload)
        write_item(out, header, TEXT_TAG, end - start)
    elif sort != ABSENT and not (sort == TEXT and 0 < payload <= limits.ID_LENGTH):
        at = give_up(text)
    return at, end


@step
def _pack_event(
    text: Bytes, at: int, stamp: int, reading: _Reading, header: int
) -> tuple[int, int]:
    out, sign, fields = reading.out, OPEN_MAP, 1
    to = write_text(out, write_item(out, header, MAP_TAG, 0), _STAMP, 0, len(_STAMP))
    to = write_item(out, to, INTEGER_TAG, stamp)
    has_features = has_labels = has_id = False
    while sign == OPEN_MAP or byte_at(text, at) != CLOSE_MAP:
        at, value, key = pack_name(text, past(text, at, sign), out, to)
        if key == _FEATURES and not has_features:
            start, has_features = write_item(out, value, BYTES_TAG, 0), True
            at, to = pack_features(text, at, out, start, reading.name_slots, at + 2)
            write_item(out, value, BYTES_TAG, to - start)
        elif key == _LABELS and not has_labels:
            (at, to), has_labels = _pack_labels(text, at, reading, value), True
        elif key == _ID and not has_id:
            (at, to), has_id = _pack_id(text, at, out, value), True
        else:
            return give_up(text), to
        at, sign, fields = skip_space(text, at), COMMA, fields + 1
    write_item(out, header, MAP_TAG, fields)
    return skip_space(text, at + 1) if has_features and has_labels else give_up(text), to


@long_kernel
def _pack_entries(text: Bytes, ends: Integers, stamps: Integers, reading: _Reading) -> int:
    """A list of events for each entry, which ends in a NUL at its place in `ends`."""
    to = write_item(reading.out, 0, LIST_TAG, len(ends))
    for entry in range(len(ends)):
        at, header, events = skip_space(text, ends[entry - 1] + 1 if entry else 0), to, 0
        to = first = write_item(reading.out, header, LIST_TAG, 0)
        is_array = byte_at(text, at) == OPEN_LIST
        at += is_array
        while True:
            (at, to), events = _pack_event(text, at, stamps[entry], reading, to), events + 1
            if not is_array or byte_at(text, at) != COMMA:
                break
            at += 1
        at = past(text, at, CLOSE_LIST) if is_array else at
        if at == ends[entry] and events <= limits.ARRAY_ITEMS:
            write_item(reading.out, header, LIST_TAG, events)
        else:
            to = first
    return to


class PlainEvents:
    def __init__(self, categories: Sequence[str], softmax: bool) -> None:
        self._softmax = softmax
        self._categories = Table(0, named=False)
        self._categories.put(keys_of(categories), np.empty((len(categories), 0)))
        self._out = np.empty(0, np.uint8)  # Kept, since fresh pages cost more than filling them.

    def read(self, entries: Sequence[Entry]) -> list[list[Example]]:
        """Each entry's examples: none where it is not plain."""
        contents = [data for _, data in entries]
        text = b"\0".join([*contents, ENDING])
        if not is_utf8(text):
            return [[] for _ in entries]
        ends = np.fromiter(map(len, contents), np.int64, len(entries))
        stamps = np.array([position[0] for position, _ in entries], np.int64)
        k = len(self._categories)
        room = PACKED_BYTES_PER_BYTE * len(text) + (len(text) // _SHORTEST_EVENT + 1) * k
        if len(self._out) < room:
            self._out = np.empty(room, np.uint8)
        slots = np.zeros(NAME_SLOTS, np.uint64)
        reading = _Reading(self._categories.lookup, self._softmax, k, self._out, slots)
        size = _pack_entries(
            np.frombuffer(text, np.uint8), (ends + 1).cumsum() - 1, stamps, reading
        )
        return _decode(self._out[:size].data)
