"""Knows a table that is mostly made of another's rows, by a sample of each one's positive labels.

A positive label is hashed with its category and its row's features, and the smallest hashes are
kept. So one that two tables share is in both samples or in neither, wherever it stands.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from penchant.model.compiled import Bytes, Integers, Keys, long_kernel
from penchant.model.hashing import keys_of, xxh64
from penchant.model.rows import Rows
from penchant.tables.batch import Batch
from penchant.tables.packing import pack_frame
from penchant.training.parallel import in_parallel

_HASHES = 1024
_COPIES = 3  # Enough to tell those that occur once or twice from the rest.
_FALSE_ALARMS = 0.002
_ROWS_AT_ONCE = 16_384


class Sample(Struct, frozen=True, omit_defaults=True):
    features: tuple[str, ...] = ()  # Those that were hashed, in their order.
    hashes: bytes = b""  # Ascending, and repeated as in the table.
    places: bytes = b""  # The row of each.
    rows: int = 0

    @classmethod
    def of(
        cls, table: Batch, categories: Sequence[str], features: Sequence[str] | None = None
    ) -> Sample:
        """With `features`, it can be compared with a sample that has those."""
        names = tuple(table.features.columns if features is None else features)
        given = set(table.features.columns)
        frame = table.features[[name for name in names if name in given]]

        def of_part(start: int) -> Sample:
            labels = table.labels[start : start + _ROWS_AT_ONCE]
            clicked = (labels == 1).any(axis=1)
            part = frame.slice(start, _ROWS_AT_ONCE).filter(clicked) if frame.width else frame
            rows = pack_frame(part, int(clicked.sum()))
            found = cls.of_rows(rows, names, labels[clicked], categories)
            places = np.flatnonzero(clicked)[found._arrays()[1]]
            return replace(found, places=places.tobytes(), rows=len(labels))

        starts = range(0, table.size, _ROWS_AT_ONCE)
        return reduce(cls.joined, in_parallel(of_part, starts), cls(names))

    @classmethod
    def of_rows(
        cls, rows: Rows, features: Sequence[str], labels: Bytes, categories: Sequence[str]
    ) -> Sample:
        """The rows must be packed as `pack_frame` does it."""
        places, columns = np.divmod(np.flatnonzero(labels == 1), len(categories))
        hashes = np.empty(rows.size, np.uint64)
        _hash_rows(rows.data, rows.offsets, hashes)
        hashes = hashes[places] ^ keys_of(categories)[columns]
        return cls(tuple(features), *_smallest(hashes, places), rows.size)

    def joined(self, later: Sample) -> Sample:
        (ours, here), (theirs, there) = self._arrays(), later._arrays()
        smallest = _smallest(np.append(ours, theirs), np.append(here, there + self.rows))
        features = tuple(dict.fromkeys(self.features + later.features))
        return Sample(features, *smallest, self.rows + later.rows)

    def between(self, start: int, end: int) -> Sample:
        """The hashes that come from these rows."""
        hashes, places = self._arrays()
        return Sample(self.features, hashes[(start <= places) & (places < end)].tobytes())

    def without_places(self) -> Sample:
        return Sample(self.features, self.hashes)

    def share_from(self, learned: Sample) -> float:
        """The share of this table that is copied from `learned`, or 0 if chance can explain it.

        Rows with few features recur without being copies. So only two sorts count: those that
        `learned` has once, and those that it lacks. A copy is never of the second. For a new row
        the odds are 2·N₂ to N₁, where `learned` has Nₖ hashes k times (Good and Turing).
        """
        ours = np.unique(np.frombuffer(self.hashes, "<u8"))
        theirs, copies = np.unique(np.frombuffer(learned.hashes, "<u8"), return_counts=True)
        if len(theirs) == _HASHES:
            ours = ours[ours <= theirs[-1]]
        found = int(np.isin(ours, theirs[copies == 1]).sum())
        lacking = int(np.isin(ours, theirs, invert=True).sum())
        recurring = 2 * np.count_nonzero(copies == 2) + 1
        return _beyond(float(recurring / (recurring + np.sum(copies == 1))), found, lacking)

    def _arrays(self) -> tuple[Keys, Integers]:
        return np.frombuffer(self.hashes, "<u8"), np.frombuffer(self.places, np.int64)


def _beyond(chance: float, hits: int, misses: int) -> float:
    """The share of tries that hit for another reason, if Chernoff's bound rules out luck."""
    share = hits / max(hits + misses, 1)
    if share <= chance:
        return 0.0
    surprise = hits * math.log(share / chance)
    surprise += misses and misses * math.log((1 - share) / (1 - chance))
    return (share - chance) / (1 - chance) if math.exp(-surprise) < _FALSE_ALARMS else 0.0


def _smallest(hashes: Keys, places: Integers) -> tuple[bytes, bytes]:
    """The smallest distinct hashes, a few copies of each, and their places."""
    distinct, _ = np.unique(hashes, return_counts=True)
    kept = np.flatnonzero(hashes <= distinct[:_HASHES].max(initial=0))
    kept = kept[np.argsort(hashes[kept], kind="stable")]
    copy = np.arange(len(kept)) - np.searchsorted(hashes[kept], hashes[kept])
    kept = kept[copy < _COPIES]
    return hashes[kept].astype("<u8").tobytes(), places[kept].astype(np.int64).tobytes()


@long_kernel
def _hash_rows(data: Bytes, offsets: Integers, out: Keys) -> None:
    for row in range(len(out)):
        out[row] = xxh64(data, offsets[row], offsets[row + 1], np.uint64(0))
