"""The caps on a model's tables, and which rows go when one is full.

A full table drops an eighth of itself, so that it is rarely rebuilt. One example can displace at
most another eighth; whatever of it does not fit then goes unlearned.
"""

from typing import NamedTuple

import numpy as np

from penchant.model.compiled import Flags, Floats, step
from penchant.model.learning import BOOKKEEPING_COLUMNS, LAST_USE, USES
from penchant.model.table import Ledger, Lookup, Table

TEXT_BYTES_PER_TERM = 12  # Tokens that are longer on average take the room of further rows.
_EVICTED_SHARE = 8
_INDEX_BYTES = 16  # A row's key, and the offset of its name.


class Cap(NamedTuple):
    """The most that a table may hold, and the marks that it must be above to evict anything."""

    rows: int
    size: int  # In bytes, with the names.
    low_rows: int
    low_size: int
    row_size: int

    @classmethod
    def of(cls, width: int, rows: int, size: int, pinned: tuple[int, int] = (0, 0)) -> Cap:
        """`pinned` are rows and bytes that are never evicted, and come on top."""
        low_rows, low_size = rows - rows // _EVICTED_SHARE, size - size // _EVICTED_SHARE
        more_rows, more_size = pinned
        ends = rows + more_rows, size + more_size, low_rows + more_rows, low_size + more_size
        return cls(*ends, row_size(width))


def row_size(width: int) -> int:
    return 8 * width + _INDEX_BYTES


def weight_cap(max_weights: int, categories: int) -> Cap:
    width = 2 * categories + BOOKKEEPING_COLUMNS
    rows = max(max_weights // categories, _EVICTED_SHARE)
    return Cap.of(width, rows, rows * (row_size(width) + TEXT_BYTES_PER_TERM))


def sizes(table: Table) -> Floats:
    """The bytes of each row, with its name."""
    return np.diff(table.ledger.name_offsets[: len(table) + 1]) + float(row_size(table.width))


def rows_needed(weights: Table) -> int:
    """The least cap on its rows under which a weight table fits, text and all."""
    allowed = row_size(weights.width) + TEXT_BYTES_PER_TERM
    return max(len(weights), -(-int(sizes(weights).sum()) // allowed))


@step
def _exceeds(ledger: Ledger, cap: Cap, rows: int, text: int, most_rows: int, most: int) -> bool:
    held = ledger.size[0]
    size = (held + rows) * cap.row_size + ledger.name_offsets[held] + text
    return bool(held + rows > most_rows or size > most)


@step
def fits(ledger: Ledger, cap: Cap, rows: int, text: int) -> bool:
    """Whether the cap allows so many more rows, with so many bytes of names."""
    return not _exceeds(ledger, cap, rows, text, cap.rows, cap.size)


@step
def must_evict(ledger: Ledger, cap: Cap, rows: int, text: int) -> bool:
    return not fits(ledger, cap, rows, text) and _exceeds(
        ledger, cap, 0, 0, cap.low_rows, cap.low_size
    )


@step
def must_grow(lookup: Lookup, ledger: Ledger, rows: int, text: int) -> bool:
    held = ledger.size[0]
    return bool(
        held + rows > len(lookup.keys) or ledger.name_offsets[held] + text > len(ledger.names)
    )


def worth_of(weights: Floats, max_rows: int) -> Floats:
    """Rows used most and last are worth most: twice the uses equals `max_rows` examples of age."""
    doublings = np.frexp(weights[:, USES])[1]
    worth: Floats = weights[:, LAST_USE] + max_rows * doublings.astype(np.float64)
    worth[0] = np.inf
    return worth


def unwanted(table: Table, cap: Cap, worth: Floats, rows: int) -> Flags:
    """The rows of least worth, which leave the table under its low marks with `rows` to come."""
    order = np.argsort(-worth, kind="stable")
    most = cap.low_rows - min(rows, cap.rows - cap.low_rows)
    fitting = int(np.searchsorted(sizes(table)[order].cumsum(), cap.low_size, "right"))
    flags: Flags = worth < np.inf
    flags[order[: min(most, fitting)]] = False
    return flags
