"""The ids that were seen lately, as hashes in a few tables that are dropped whole as they age."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant.model.compiled import Bytes, Flags, Floats, Keys, kernel
from penchant.model.table import MISSING, Ledger, Lookup, Table, append, find

_SIGHTING = np.dtype([("key", "<u8"), ("stamp", "<f8")])
_GENERATIONS = 4  # To a horizon.
_NO_NAME = np.empty(0, np.uint8)


@kernel
def _sight(
    lookup: Lookup,
    ledger: Ledger,
    remember: bool,
    keys: Keys,
    stamps: Floats,
    horizon: int,
    repeated: Flags,
    no_name: Bytes,
) -> None:
    for at in range(len(keys)):
        row = find(lookup, keys[at])
        if row != MISSING and stamps[at] - lookup.data[row, 0] <= horizon:
            repeated[at] = True
        elif remember and not repeated[at]:
            if row == MISSING:
                row = append(lookup, ledger, keys[at], no_name, 0, 0)
            lookup.data[row, 0] = stamps[at]


class SeenIds:
    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._tables: list[Table] = []
        self._spans: list[list[float]] = []  # Each table's first and last stamp.
        self._news: list[bytes] = []

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def repeated(self, keys: Keys, stamps: ArrayLike) -> Flags:
        """Which of these ids' keys were seen within the horizon before."""
        sightings = np.empty(len(keys), _SIGHTING)
        sightings["key"], sightings["stamp"] = keys, stamps
        repeated = self._add(sightings, known_new=False)
        self._news.append(sightings.compress(~repeated).tobytes())
        return repeated

    def forget(self, now: int) -> None:
        while self._spans and now - self._spans[0][1] > self.horizon:
            del self._tables[0], self._spans[0]

    def take_news(self) -> bytes:
        news, self._news = b"".join(self._news), []
        return news

    def restore(self, news: bytes) -> None:
        self._add(np.frombuffer(news, _SIGHTING), known_new=True)

    def _add(self, sightings: NDArray[np.void], known_new: bool) -> Flags:
        keys, stamps = sightings["key"].copy(), sightings["stamp"].copy()
        repeated = np.zeros(len(keys), np.bool_)
        if not len(keys):
            return repeated
        if not self._spans or stamps[0] - self._spans[-1][0] > self.horizon / _GENERATIONS:
            self._tables.append(Table(1, named=False))
            self._spans.append([stamps[0], stamps[0]])
        newest = self._tables[-1]
        newest.reserve(len(keys), 0)
        self._spans[-1][1] = max(self._spans[-1][1], stamps.max())
        for table in [newest] if known_new else self._tables:
            place = table.lookup, table.ledger, table is newest
            _sight(*place, keys, stamps, self.horizon, repeated, _NO_NAME)
        return repeated
