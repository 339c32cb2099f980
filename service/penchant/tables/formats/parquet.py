"""A Parquet file."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.formats.nesting import fields_of, flattened, name_fields
from penchant.tables.source import Chunk, Places, Source

CELLS = 2**21  # In a chunk.
CELLS_PER_READ = 2**23  # More, since each read opens its file anew.


class Parquet(Source):
    unit = "row"
    reads_lazily = True

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name)
        with _reading(name):
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self._size = self._scan.select(pl.len()).collect().item()
            self._fields = name_fields(dict(fields_of(self._scan.collect_schema())), self)
            self.types = dict(flattened(self._scan, self._fields).collect_schema())
            if self.event_features:
                self.is_archive = "penchant" in pl.read_parquet_metadata(path.absolute())
        self._set_columns(self.types)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        done, most = 0, CELLS // len(columns) + 1
        with _reading(self.path):
            rows = self._rows(columns)
            # Starting the streaming engine costs more than reading a small file.
            small = self._size <= min(most, 2**16)
            for frame in [rows.collect()] if small else rows.collect_batches(chunk_size=most):
                numbers = np.arange(done + 1, done + 1 + frame.height)
                done += frame.height
                if frame.height:
                    self.fraction = done / self._size
                    yield Chunk(frame, self._places(numbers))

    def reads(self, columns: Sequence[str]) -> Iterator[Callable[[], Chunk]]:
        rows, most = self._rows(columns), CELLS_PER_READ // max(len(columns), 16) + 1
        for start in range(0, self._size, most):
            yield partial(_read, rows.slice(start, most), self.path, start)

    def _rows(self, columns: Sequence[str]) -> pl.LazyFrame:
        return flattened(self._scan, {name: self._fields[name] for name in columns})


def _read(rows: pl.LazyFrame, path: str, before: int) -> Chunk:
    with _reading(path):
        frame = rows.collect()
    return Chunk(frame, Places(path, "row", np.arange(frame.height) + before + 1))


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"{path} cannot be read as Parquet: {cause}") from None
