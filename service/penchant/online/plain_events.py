"""The learner's fast way through entries that hold only plain, valid labelled events.

Making Python objects of an event costs more than learning it, so a kernel reads
the JSON into arrays. An entry that is anything else, or wrong in any way, is left to
`feedback.decode_feedback`, which defines what is right.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.log.interface import Entry
from penchant.model.compiled import Bytes, Integers, Keys, long_kernel, step
from penchant.model.hashing import key_of, keys_of, xxh64
from penchant.model.json_rows import (
    FIRST_ROW,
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
    FLOAT,
    INTEGER,
    TEXT,
    Rows,
    as_float,
    read_item,
)
from penchant.model.spelling import write_integer
from penchant.model.table import MISSING, Lookup, Table, find
from penchant.model.words import copy_bytes
from penchant.online.examples import Batch, Example

ID_SEED = 2  # Of the keys of events' ids.

_ID, _FEATURES, _LABELS = (np.uint64(key_of(name)) for name in ("id", "features", "labels"))
_ZERO = ord("0")
_SHORTEST_EVENT = len('{"features":{},"labels":{"a":1}}')


class _Room(NamedTuple):
    """For the events of some entries. What lies past the last row and id is room to work in."""

    packed: Bytes
    packed_offsets: Integers
    ids: Bytes
    id_offsets: Integers
    id_keys: Keys
    labels: Bytes
    name_slots: Keys


@step
def _read_label(text: Bytes, at: int, work: Bytes, spare: int) -> tuple[int, bool]:
    digit = byte_at(text, at) - _ZERO
    if 0 <= digit <= 1 and byte_at(text, at + 1) in (COMMA, CLOSE_MAP):
        return at + 1, digit == 1
    at, _ = pack_scalar(text, at, work, spare)
    sort, payload, _ = read_item(work, spare)
    label = as_float(sort, payload)
    is_label = sort in (BOOLEAN, INTEGER, FLOAT) and label in (0.0, 1.0)
    return skip_space(text, at) if is_label else give_up(text), label == 1


@step
def _read_labels(
    text: Bytes, at: int, categories: Lookup, softmax: bool, room: _Room, event: int
) -> int:
    labels, spare, sign = room.labels[event], room.id_offsets[event + 1], OPEN_MAP
    for category in range(len(labels)):
        labels[category] = 0 if softmax else UNLABELLED
    while sign == OPEN_MAP or byte_at(text, at) != CLOSE_MAP:
        at, _, key = pack_name(text, past(text, at, sign), room.ids, spare)
        at, label = _read_label(text, at, room.ids, spare)
        category = find(categories, key)
        if at == give_up(text) or category == MISSING:
            return give_up(text)
        labels[np.uint64(category)], sign = label, COMMA
    return give_up(text) if softmax and labels.sum() != 1 else at + 1


@step
def _read_id(text: Bytes, at: int, room: _Room, event: int) -> int:
    start = end = room.id_offsets[event]
    at, _ = pack_scalar(text, at, room.packed, room.packed_offsets[event + 1])
    sort, payload, own = read_item(room.packed, room.packed_offsets[event + 1])
    if sort == INTEGER:
        end = write_integer(room.ids, start, payload)
    elif sort == TEXT and 0 < payload <= limits.ID_LENGTH:
        end = copy_bytes(room.packed, own, own + payload, room.ids, start)
    elif sort != ABSENT:
        return give_up(text)
    room.id_offsets[event + 1] = end
    room.id_keys[event] = xxh64(room.ids, start, end, np.uint64(ID_SEED))
    return at


@step
def _read_event(
    text: Bytes, at: int, categories: Lookup, softmax: bool, room: _Room, event: int
) -> int:
    start = room.packed_offsets[event + 1] = room.packed_offsets[event]
    room.id_offsets[event + 1] = room.id_offsets[event]
    sign, has_labels = OPEN_MAP, False
    while sign == OPEN_MAP or byte_at(text, at) != CLOSE_MAP:
        at, _, key = pack_name(text, past(text, at, sign), room.ids, room.id_offsets[event + 1])
        if key == _FEATURES and room.packed_offsets[event + 1] == start:
            at, end = pack_features(text, at, room.packed, start, room.name_slots, FIRST_ROW + at)
            room.packed_offsets[event + 1] = end
        elif key == _LABELS:
            at, has_labels = _read_labels(text, at, categories, softmax, room, event), True
        elif key == _ID:
            at = _read_id(text, at, room, event)
        else:
            return give_up(text)
        at, sign = skip_space(text, at), COMMA
    is_whole = has_labels and room.packed_offsets[event + 1] > start
    return skip_space(text, at + 1) if is_whole else give_up(text)


@long_kernel
def _read_entries(
    text: Bytes, lengths: Integers, categories: Lookup, softmax: bool, room: _Room, counts: Integers
) -> None:
    """Count the events of each entry in `text`, where a NUL follows each."""
    events, end = 0, -1
    for entry, length in enumerate(lengths):
        at, end, count = skip_space(text, end + 1), end + 1 + length, 0
        is_array = byte_at(text, at) == OPEN_LIST
        at += is_array
        while True:
            at, count = _read_event(text, at, categories, softmax, room, events + count), count + 1
            if not is_array or byte_at(text, at) != COMMA:
                break
            at += 1
        at = past(text, at, CLOSE_LIST) if is_array else at
        counts[entry] = count if at == end and count <= limits.ARRAY_ITEMS else 0
        events += counts[entry]


class _Examples(Sequence[Example]):
    """Events as arrays, which become objects only if somebody asks."""

    def __init__(self, room: _Room, stamps: Integers) -> None:
        size, self._stamps = len(stamps), stamps
        offsets, self._id_offsets = room.packed_offsets[: size + 1], room.id_offsets[: size + 1]
        self._packed = room.packed[: offsets[-1]].tobytes()
        self._ids = room.ids[: self._id_offsets[-1]].tobytes()
        self.rows = Rows(np.frombuffer(self._packed, np.uint8), offsets)
        self.labels = room.labels[:size]

    def __len__(self) -> int:
        return len(self._stamps)

    def __iter__(self) -> Iterator[Example]:
        yield from self[:]

    def __getitem__(self, some: Any) -> Any:
        if not isinstance(some, slice):
            return self[some : some + 1 or None][0]

        def pieces(whole: bytes, offsets: Integers) -> Iterator[bytes]:
            starts, ends = offsets[:-1][some].tolist(), offsets[1:][some].tolist()
            return map(whole.__getitem__, map(slice, starts, ends, strict=False))

        features = pieces(self._packed, self.rows.offsets)
        labels = self.labels[some].view(f"V{self.labels.shape[1]}").ravel().tolist()
        ids = [id_.decode() or None for id_ in pieces(self._ids, self._id_offsets)]
        return list(map(Example, self._stamps[some].tolist(), features, labels, ids, strict=False))


class Found(NamedTuple):
    batch: Batch
    counts: Integers  # Of each entry's events; 0 where it is not plain.
    id_keys: Keys  # This and the next are for the events that have an id.
    id_stamps: Integers


class PlainEvents:
    def __init__(self, categories: tuple[str, ...], softmax: bool) -> None:
        self._categories, self._softmax = categories, softmax
        self._columns = Table(0, named=False)
        self._columns.put(keys_of(categories), np.empty((len(categories), 0)))
        self._spare = np.empty((2, 0), np.uint8)  # Kept: fresh pages cost more than filling them.

    def read(self, entries: Sequence[Entry]) -> Found:
        contents = list(map(itemgetter(1), entries))
        text, counts = b"\0".join([*contents, ENDING]), np.zeros(len(entries), np.int64)
        room = self._room(len(text))
        if is_utf8(text):
            lengths = np.fromiter(map(len, contents), np.int64, len(entries))
            given = np.frombuffer(text, np.uint8), lengths, self._columns.lookup, self._softmax
            _read_entries(*given, room, counts)
        stamps = np.array([position[0] for position, _ in entries], np.int64).repeat(counts)
        examples = _Examples(room, stamps)
        named = np.flatnonzero(np.diff(room.id_offsets[: len(stamps) + 1]))
        batch = Batch(self._categories, examples, examples.rows, examples.labels)
        return Found(batch, counts, room.id_keys[named], stamps[named])

    def _room(self, text_bytes: int) -> _Room:
        if self._spare.shape[1] < PACKED_BYTES_PER_BYTE * text_bytes:
            self._spare = np.empty((2, PACKED_BYTES_PER_BYTE * text_bytes), np.uint8)
        events = text_bytes // _SHORTEST_EVENT + 1
        packed_offsets, id_offsets = np.empty((2, events + 1), np.int64)
        packed_offsets[0] = id_offsets[0] = 0
        return _Room(
            packed=self._spare[0],
            packed_offsets=packed_offsets,
            ids=self._spare[1],
            id_offsets=id_offsets,
            id_keys=np.empty(events, np.uint64),
            labels=np.empty((events, len(self._categories)), np.uint8),
            name_slots=np.zeros(NAME_SLOTS, np.uint64),
        )
