"""Knows a table's rows again in any order, under other flags, and with other labels read.

Each column has a sum of its own, and two tables are compared on the columns that both have.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import Struct, field

from penchant.model.hashing import key_of
from penchant.tables.batch import Batch

_FEATURES = 4  # Enough to tell tables apart; all of them would slow the reading.
_MODULUS = 2**53  # Any reader of JSON keeps these exact.
_LOWER_CASE = 0x20


class Fingerprint(Struct, frozen=True):
    rows: int = 0
    features: dict[str, int] = field(default_factory=dict)
    positives: dict[str, int] = field(default_factory=dict)  # Of the categories that have any.
    places: dict[str, int] = field(default_factory=dict)  # The sum of those rows' numbers.

    @classmethod
    def of(cls, table: Batch, categories: Sequence[str], most: int | None = None) -> Fingerprint:
        """Of the table, or of its first `most` rows."""
        labels = table.labels[:most]
        chosen = summed_features(table.features.columns)
        features = dict(_summed(table.features.get_column(name)[:most]) for name in chosen)
        rows, columns = np.divmod(np.flatnonzero(labels == 1), len(categories))
        counts, sums = np.bincount(columns), np.bincount(columns, rows)
        found = {categories[at]: at for at in np.flatnonzero(counts).tolist()}
        positives = {name: int(counts[at]) for name, at in found.items()}
        places = {name: int(sums[at]) % _MODULUS for name, at in found.items()}
        return cls(len(labels), features, positives, places)

    def then(self, later: Fingerprint) -> Fingerprint:
        """Of these rows and the `later` ones."""
        moved = {name: at + self.rows * later.positives[name] for name, at in later.places.items()}
        return Fingerprint(
            self.rows + later.rows,
            _added(self.features, later.features),
            _added(self.positives, later.positives),
            _added(self.places, moved),
        )

    def has_rows_of(self, other: Fingerprint) -> bool:
        """The same labels in the same order are enough, since features may be worked out anew.

        Unless that order is a pattern, which every balanced or sorted extract would share.
        """
        if self.rows != other.rows or _agree(self.positives, other.positives) is False:
            return False
        is_ordered_alike = self.has_order_of(other) and not self._is_patterned()
        return is_ordered_alike or bool(_agree(self.features, other.features))

    def has_order_of(self, other: Fingerprint) -> bool:
        return bool(_agree(self.places, other.places))

    def _is_patterned(self) -> bool:
        """Positives in one block, or at even steps, have a mean place that is whole or a half."""
        return all(2 * self.places[name] % count == 0 for name, count in self.positives.items())


def summed_features(names: Iterable[str]) -> list[str]:
    return sorted(names, key=key_of)[:_FEATURES]


def _summed(cells: pl.Series) -> tuple[str, int]:
    """The sum of a number's bits, or of a token's bytes."""
    if cells.dtype == pl.Float64:
        bits = cells.drop_nulls().to_numpy().view(np.uint64)
        return f"number {cells.name}", int((bits >> 11).sum()) % _MODULUS
    tokens = cells.explode(empty_as_null=False) if cells.dtype.is_nested() else cells
    text = np.frombuffer(tokens.str.join("").cast(pl.Binary).item(), np.uint8)
    return f"token {cells.name}", int((text | _LOWER_CASE).sum()) % _MODULUS


def _added(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {name: (one.get(name, 0) + other.get(name, 0)) % _MODULUS for name in {**one, **other}}


def _agree(one: Mapping[str, int], other: Mapping[str, int]) -> bool | None:
    """None where they have no column in common."""
    shared = one.keys() & other.keys()
    return all(one[name] == other[name] for name in shared) if shared else None
