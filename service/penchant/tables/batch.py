"""Some rows of a table, read as examples, and how several such batches become one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Bytes, Flags
from penchant.model.rows import Rows
from penchant.tables.cells import as_tokens, common_type
from penchant.tables.packing import pack_frame
from penchant.tables.source import Places


class Batch(NamedTuple):
    features: pl.DataFrame  # Float64 for numbers; String, or lists of it, for tokens.
    labels: Bytes  # A column for each category: 0, 1 or UNLABELLED.
    extras: pl.DataFrame  # The reserved and the kept columns, as the file has them.
    places: Places

    @property
    def size(self) -> int:
        return len(self.labels)

    def rows(self) -> Rows:
        return pack_frame(self.features, self.size)

    def only(self, chosen: Flags) -> Batch:
        if chosen.all():
            return self
        features, extras = (
            frame.filter(chosen) if frame.width else frame for frame in (self.features, self.extras)
        )
        places = self.places._replace(numbers=self.places.numbers[chosen])
        return Batch(features, self.labels[chosen], extras, places)

    def locate(self, error: Invalid) -> Invalid:
        """An error from `Scorer.predict`, with its place in the file."""
        return Invalid(f"{self.places.of(int(error.field[0]))}: {error}")


def join_batches(batches: Iterable[Batch]) -> Batch:
    parts = list(batches)

    def join(frames: list[pl.DataFrame]) -> pl.DataFrame:
        columns = []
        for name in dict.fromkeys(name for frame in frames for name in frame.columns):
            cells = [
                frame.get_column(name) if name in frame else _nulls(name, part.size)
                for frame, part in zip(frames, parts, strict=True)
            ]
            columns.append(stack(cells))
        return pl.DataFrame(columns)

    return Batch(
        join([part.features for part in parts]),
        np.concatenate([part.labels for part in parts]),
        join([part.extras for part in parts]),
        parts[0].places._replace(numbers=np.concatenate([part.places.numbers for part in parts])),
    )


def stack(parts: Sequence[pl.Series]) -> pl.Series:
    """One column from its chunks, whose types may differ in JSON and between files."""
    dtype = common_type(part.dtype for part in parts)
    if all(part.dtype in (dtype, pl.Null) for part in parts) or dtype.is_numeric():
        return pl.concat([part.cast(dtype) for part in parts])
    texts = [as_tokens(part) for part in parts]
    return pl.concat(
        [part if part.dtype == dtype else part.reshape((-1, 1)).arr.to_list() for part in texts]
    )


def _nulls(name: str, size: int) -> pl.Series:
    return pl.Series(name, dtype=pl.Null).extend_constant(None, size)
