"""Spark's vector columns, dense or sparse, as a column of numbers for each place."""

from collections.abc import Iterator, Sequence

import polars as pl

from penchant.model.spec import Feature
from penchant.tables.formats.nesting import VECTOR_PARTS, is_vector
from penchant.tables.formats.sparse import (
    MOST_DENSE_COLUMNS,
    SPARSE_NUMBER,
    rows_per_chunk,
    spread,
)
from penchant.tables.source import Chunk, Source


def vectors_in(source: Source) -> list[str]:
    tags = [name for name in source.columns if name.endswith(".type")]
    starts = [
        name.removesuffix("type") for name in tags if source.types.get(name, pl.Null).is_integer()
    ]
    return [
        start[:-1]
        for start in starts
        if is_vector([name[len(start) :] for name in source.columns if name.startswith(start)])
    ]


class Vectors(Source):
    """The places of `features` are x0, x1 and so on, as in a model imported from MLlib."""

    def __init__(self, table: Source, vector: str) -> None:
        vars(self).update(vars(table), unit=table.unit)
        self._table, self._vector = table, vector
        self._parts = [f"{vector}.{part}" for part in VECTOR_PARTS]
        self._parts = [name for name in self._parts if name in table.columns]
        self._prefix = "x" if vector == "features" and "x0" not in table.columns else f"{vector}."
        used, size, rows, values = set[int](), 0, 0, 0
        for frame, _ in table.chunks(self._parts):
            entries = self._entries(frame)
            used.update(entries["place"].unique())
            rows, values = rows + frame.height, values + entries.height
            stated = frame.get_column(f"{vector}.size", default=pl.Series())
            size = max([size, *stated.drop_nulls().unique()])
        size, self._values_per_row = max(size, max(used, default=-1) + 1), values / max(rows, 1)
        self._omits_zeros = size > MOST_DENSE_COLUMNS and values < rows * size / 4
        self.is_sparse = table.is_sparse or self._omits_zeros
        own = [f"{self._prefix}{at}" for at in (sorted(used) if self._omits_zeros else range(size))]
        self._own = set(own)
        self.stated |= dict.fromkeys(own, SPARSE_NUMBER if self._omits_zeros else Feature("number"))
        self.types |= dict.fromkeys(own, pl.Float64())
        self._set_columns([*own, *(name for name in table.columns if name not in self._parts)])

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        own = [name for name in columns if name in self._own]
        others = [name for name in columns if name not in self._own]
        most = rows_per_chunk(len(own), self._values_per_row if self._omits_zeros else 1e9)
        for whole, places in self._table.chunks([*others, *self._parts] if own else others):
            self.fraction = self._table.fraction
            for at in range(0, whole.height, most):
                frame = whole.slice(at, most)
                found = {name: frame[name] for name in others if name in frame}
                if own:
                    found |= self._numbers(frame, own)
                cells = {name: found[name] for name in columns if name in found}
                numbers = places.numbers[at : at + most]
                yield Chunk(
                    pl.DataFrame(cells or None, height=frame.height),
                    places._replace(numbers=numbers),
                )

    def _numbers(self, frame: pl.DataFrame, names: list[str]) -> dict[str, pl.Series]:
        entries = self._entries(frame).with_columns(name=self._prefix + pl.col("place").cast(str))
        found = {cells.name: cells for cells in spread(entries, frame.height)}
        if self._omits_zeros:
            return found
        zeros = frame[f"{self._vector}.type"].cast(float) * 0  # Null where there is no vector.
        return {name: found[name].fill_null(zeros) if name in found else zeros for name in names}

    def _entries(self, frame: pl.DataFrame) -> pl.DataFrame:
        values = pl.col(f"{self._vector}.values").cast(pl.List(pl.Float64))
        places = pl.int_ranges(values.list.len())
        if (indices := f"{self._vector}.indices") in frame:
            places = pl.coalesce(pl.col(indices).cast(pl.List(pl.Int64)), places)
        entries = frame.select(row=pl.int_range(pl.len()), place=places, value=values)
        return entries.drop_nulls().explode("place", "value", empty_as_null=False)
