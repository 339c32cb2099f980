"""A growing table of named rows of floats, found by 64-bit key, that remembers what changed.

Rows stay in the order of their arrival, so nothing that follows depends on the hash slots.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from penchant.model.compiled import (
    Bytes,
    Flags,
    Floats,
    Indices,
    Integers,
    Keys,
    Tensors,
    kernel,
    long_kernel,
    plain,
    step,
)
from penchant.model.lanes import fetch, prefetch
from penchant.model.words import copy_bytes
from penchant.pacing import slices, zeros

MISSING = -1
_FINDING_BYTES = 128  # Finding a row takes about as long as copying these.


class Lookup(NamedTuple):
    """What a kernel needs to read a table."""

    slots: Indices  # Open addressing, at most half full: a row number, or MISSING.
    keys: Keys
    data: Floats


class Ledger(NamedTuple):
    """What it needs besides to write one."""

    size: Integers  # One element.
    changed: Flags
    name_offsets: Integers
    names: Bytes


@step
def _slot(lookup: Lookup, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(lookup.slots) - 1)
    slot = key & mask
    while lookup.slots[slot] != MISSING and lookup.keys[np.uint32(lookup.slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@step
def find(lookup: Lookup, key: np.uint64) -> int:
    """The row of `key`, or MISSING."""
    return np.int64(lookup.slots[_slot(lookup, key)]).item()


@step
def find_each(lookup: Lookup, keys: Keys, start: int, end: int, rows: Indices) -> None:
    """As `find`, for a range of keys.

    Most keys lie in their first slot. With no branch on that, the cache misses overlap.
    """
    mask = np.uint64(len(lookup.slots) - 1)
    for at in range(np.uint64(start), np.uint64(end)):
        rows[at] = row = lookup.slots[keys[at] & mask]
        prefetch(np.int64(lookup.keys.ctypes.data) + 8 * row)
    for at in range(np.uint64(start), np.uint64(end)):
        row = rows[at]
        if row != MISSING and lookup.keys[np.uint32(row)] != keys[at]:
            rows[at] = find(lookup, keys[at])


@step
def fetch_rows(data: Floats, rows: Indices, start: int, end: int) -> None:
    """Start to fetch each cache line of a range of `rows`."""
    for at in range(np.uint64(start), np.uint64(end)):
        for column in range(0, min(data.shape[1] + 7, 512), 8):
            fetch(data, rows[at], column)


@step
def append(
    lookup: Lookup, ledger: Ledger, key: np.uint64, text: Bytes, start: int, end: int
) -> int:
    """Add a row of zeros named `text[start:end]`. The caller has made room."""
    row = np.int64(ledger.size[0]).item()
    ledger.size[0] += 1
    lookup.slots[_slot(lookup, key)] = row
    lookup.keys[row] = key
    ledger.name_offsets[row + 1] = copy_bytes(
        text, start, end, ledger.names, ledger.name_offsets[row]
    )
    return row


@long_kernel
def _index(lookup: Lookup, start: int, end: int) -> None:
    for row in range(start, end):
        lookup.slots[_slot(lookup, lookup.keys[row])] = row


@kernel
def _find_all(lookup: Lookup, keys: Keys, rows: Integers) -> None:
    for at in range(len(keys)):
        rows[at] = find(lookup, keys[at])


@long_kernel
def _put_all(
    lookup: Lookup, ledger: Ledger, keys: Keys, data: Floats, offsets: Integers, names: Bytes
) -> None:
    for at in range(len(keys)):
        row = find(lookup, keys[at])
        if row == MISSING:
            row = append(lookup, ledger, keys[at], names, offsets[at], offsets[at + 1])
        for column in range(min(data.shape[1], lookup.data.shape[1])):
            lookup.data[row, column] = data[at, column]
        ledger.changed[row] = True


@long_kernel
def _gather_names(ledger: Ledger, rows: Integers, offsets: Integers, names: Bytes) -> None:
    for at, row in enumerate(rows):
        start, end = ledger.name_offsets[row], ledger.name_offsets[row + 1]
        copy_bytes(ledger.names, start, end, names, offsets[at])


class Table:
    """`width` floats a row. A table that is not `named` drops the names that it is given."""

    lookup: Lookup
    ledger: Ledger

    def __init__(self, width: int, named: bool = True) -> None:
        self.width = width
        self.named = named
        self._removed: list[Keys] = []
        self._allocate(rows=64, name_bytes=1024)

    def __len__(self) -> int:
        return int(self.ledger.size[0])

    @property
    def keys(self) -> Keys:
        return self.lookup.keys[: len(self)]

    @property
    def data(self) -> Floats:
        return self.lookup.data[: len(self)]

    def name(self, row: int) -> str:
        start, end = self.ledger.name_offsets[row : row + 2]
        return self.ledger.names[start:end].tobytes().decode()

    def row(self, key: int) -> int:
        return int(self.rows(np.array([key], np.uint64))[0])

    def rows(self, keys: Keys) -> Integers:
        """The row of each key, or MISSING."""
        rows = np.empty(len(keys), np.int64)
        for some in slices(len(keys), _FINDING_BYTES):
            _find_all(self.lookup, plain(keys[some], np.uint64), rows[some])
        return rows

    def put(self, keys: Sequence[int] | Keys, data: Floats, names: Sequence[str] = ()) -> None:
        """Set the leading columns of these rows, adding the rows that are new."""
        encoded = [name.encode() for name in names]
        offsets = np.zeros(len(keys) + 1, np.int64)
        offsets[1 : len(encoded) + 1] = np.cumsum([len(name) for name in encoded])
        text = np.frombuffer(b"".join(encoded), np.uint8)
        self._put(np.asarray(keys, np.uint64), data, offsets, text)

    def remove(self, unwanted: Flags) -> None:
        """Drop the flagged rows; the others move up."""
        self._removed.append(self.keys[unwanted])
        self._rebuild(np.flatnonzero(~unwanted), len(self.lookup.keys), len(self.ledger.names))

    def reserve(self, rows: int, name_bytes: int) -> None:
        """Make room for this many more."""
        rows += len(self)
        name_bytes += int(self.ledger.name_offsets[len(self)])
        if name_bytes > len(self.ledger.names):
            names = np.zeros(2 * name_bytes, np.uint8)
            names[: len(self.ledger.names)] = self.ledger.names
            self.ledger = self.ledger._replace(names=names)
        if rows > len(self.lookup.keys):
            self._rebuild(np.arange(len(self)), rows + rows // 2, len(self.ledger.names))

    def insert_columns(self, before: Sequence[int], values: Sequence[float]) -> None:
        data = np.ascontiguousarray(np.insert(self.lookup.data, before, values, axis=1))
        data[len(self) :] = 0
        self.width = data.shape[1]
        self.lookup = self.lookup._replace(data=data)

    def snapshot(self) -> Tensors:
        """Every row, in the form that `apply` takes."""
        offsets = self.ledger.name_offsets[: len(self) + 1]
        return {
            "keys": self.keys,
            "data": self.data,
            "name_offsets": offsets,
            "names": self.ledger.names[: offsets[-1]],
            "removed": np.empty(0, np.uint64),
        }

    def take_changes(self) -> Tensors:
        """The rows written and the keys removed since the last call."""
        changes = self._gather(np.flatnonzero(self.ledger.changed[: len(self)]))
        changes["removed"] = np.concatenate([np.empty(0, np.uint64), *self._removed])
        self.forget_changes()
        return changes

    def forget_changes(self) -> None:
        self.ledger.changed[: len(self)] = False
        self._removed.clear()

    def apply(self, changes: Tensors) -> None:
        """Take on another table's snapshot or changes."""
        if len(changes["removed"]):
            rows, unwanted = self.rows(changes["removed"]), np.zeros(len(self), np.bool_)
            unwanted[rows[rows != MISSING]] = True
            self.remove(unwanted)
        self._put(changes["keys"], changes["data"], changes["name_offsets"], changes["names"])

    def _put(self, keys: Keys, data: Floats, offsets: Integers, names: Bytes) -> None:
        if not self.named:
            offsets, names = np.zeros(len(offsets), np.int64), names[:0]
        new = len(keys)
        if len(self) and len(self) + new > len(self.lookup.keys):
            new = int(np.count_nonzero(self.rows(keys) == MISSING))
        self.reserve(new, len(names))
        offsets, names = plain(offsets, np.int64), plain(names, np.uint8)
        for some in self._slices(len(keys)):
            rows = plain(keys[some], np.uint64), plain(data[some], np.float64)
            _put_all(self.lookup, self.ledger, *rows, offsets[some.start :], names)

    def _slices(self, rows: int) -> Iterator[slice]:
        return slices(rows, 8 * self.width + _FINDING_BYTES)

    def _gather(self, rows: Integers) -> Tensors:
        offsets = np.zeros(len(rows) + 1, np.int64)
        own = self.ledger.name_offsets
        np.cumsum(own[rows + 1] - own[rows], out=offsets[1:])
        names = np.empty(offsets[-1], np.uint8)
        _gather_names(self.ledger, rows, offsets, names)
        data = self.lookup.data.take(rows, axis=0)
        return {"keys": self.keys[rows], "data": data, "name_offsets": offsets, "names": names}

    def _allocate(self, rows: int, name_bytes: int) -> None:
        slots = zeros((1 << (2 * rows - 1).bit_length(),), np.int32)
        slots[:] = MISSING
        self.lookup = Lookup(slots, zeros((rows,), np.uint64), zeros((rows, self.width), float))
        self.ledger = Ledger(
            size=np.zeros(1, np.int64),
            changed=np.zeros(rows, np.bool_),
            name_offsets=zeros((rows + 1,), np.int64),
            names=np.zeros(name_bytes, np.uint8),
        )

    def _rebuild(self, kept: Integers, rows: int, name_bytes: int) -> None:
        old, old_ledger, size = self.lookup, self.ledger, len(kept)
        self._allocate(rows, name_bytes)
        self.ledger.size[0] = size
        offsets, old_offsets = self.ledger.name_offsets, old_ledger.name_offsets
        for some in self._slices(size):
            own = kept[some]
            self.ledger.changed[some] = old_ledger.changed[own]
            self.lookup.keys[some] = old.keys[own]
            old.data.take(own, axis=0, out=self.lookup.data[some], mode="clip")
            lengths = old_offsets[own + 1] - old_offsets[own]
            offsets[1:][some] = offsets[some.start] + lengths.cumsum()
            _gather_names(old_ledger, own, offsets[some], self.ledger.names)
            _index(self.lookup, some.start, some.stop)
