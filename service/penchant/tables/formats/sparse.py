"""Tables whose rows each have a few of many columns."""

import math

import numpy as np
import polars as pl

from penchant.model.spec import Feature

MOST_DENSE_COLUMNS = 1000
SPARSE_NUMBER = Feature("number", raw=True, bins=False)  # Absent, it counts exactly as 0 does.
_CELLS = 2**21  # In a chunk.


def rows_per_chunk(columns: int, values_per_row: float) -> int:
    """A chunk has all the columns at most, and at most one for each of its values."""
    return int(max(_CELLS / max(columns, 1), math.sqrt(_CELLS / max(values_per_row, 1)), 1))


def spread(entries: pl.DataFrame, height: int) -> list[pl.Series]:
    """A column for each `name`, with each `value` in its `row`, and nulls in the others."""
    names = entries["name"].unique(maintain_order=True)
    values = entries["value"].extend_constant(None, 1)
    picks = np.full((len(names), height), entries.height, np.uint32)
    columns = entries["name"].cast(pl.Enum(names)).to_physical().to_numpy()
    picks[columns, entries["row"].to_numpy()] = np.arange(entries.height)
    cells = values.gather(picks.ravel())
    return [cells.slice(at * height, height).alias(name) for at, name in enumerate(names)]
