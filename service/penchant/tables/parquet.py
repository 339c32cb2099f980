"""A Parquet file, or a folder of them as Spark and Hive write it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.source import Chunk, Places, Source

_CELLS = 2**21  # In a chunk.
CELLS_PER_READ = 2**23  # More, since each read opens its file anew.


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        files = [path] if path.is_file() else _parts(path)
        with _reading(str(path)):
            scans = [
                pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
                for file in files
            ]
            self._sizes = [scan.select(pl.len()).collect().item() for scan in scans]
            partitions = [_partition_values(file.relative_to(path)) for file in files]
            self.untyped.update(*partitions)
            flat = [
                flattened(scan.with_columns(**values), self)
                for values, scan in zip(partitions, scans, strict=True)
            ]
            self._scans = _with_lists_alike(flat)
            self._whole = pl.concat(self._scans, how="diagonal_relaxed", parallel=False)
            self._set_columns(self._whole.collect_schema().names())

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        done, size = 0, sum(self._sizes)
        with _reading(str(self.path)):
            wanted = self._whole.select(pl.selectors.by_name(columns))
            for frame in wanted.collect_batches(chunk_size=_CELLS // len(columns) + 1):
                numbers = np.arange(done + 1, done + 1 + frame.height)
                done += frame.height
                if frame.height:
                    self.fraction = done / size
                    yield Chunk(frame, Places(str(self.path), "row", numbers))

    def reads(self, columns: Sequence[str]) -> Iterator[Callable[[], Chunk]]:
        schema = self._whole.select(pl.selectors.by_name(columns)).collect_schema()
        done, most = 0, CELLS_PER_READ // max(len(columns), 16) + 1
        for scan, size in zip(self._scans, self._sizes, strict=True):
            for start in range(0, size, most):
                rows = scan.slice(start, most)
                yield partial(_read, rows, schema, str(self.path), done + start)
            done += size


def _read(rows: pl.LazyFrame, schema: pl.Schema, path: str, before: int) -> Chunk:
    """Some rows of one file, with the columns and types of the whole folder."""
    with _reading(path):
        own = rows.collect_schema()
        gaps = [pl.lit(None).alias(name) for name in schema if name not in own]
        frame = rows.with_columns(gaps).select(pl.selectors.by_name(schema.names())).collect()
        frame = frame if frame.schema == schema else frame.cast(schema)
    return Chunk(frame, Places(path, "row", np.arange(frame.height) + before + 1))


def flattened(scan: pl.LazyFrame, source: Source | None = None) -> pl.LazyFrame:
    """Labelled events, as the learner archives them, become flat rows. `source` takes note."""
    schema = scan.collect_schema()
    groups = {name: dtype for name, dtype in schema.items() if isinstance(dtype, pl.Struct)}
    if not groups.keys() & {"features", "labels"}:
        return scan
    columns = {name: pl.col(name) for name in schema if name not in groups}
    if source:
        source.event_fields.update(columns)
    for group, prefix in (("features", ""), ("labels", "label_")):
        for field in groups[group].fields if group in groups else ():
            columns[prefix + field.name] = pl.col(group).struct.field(field.name)
            if source and not prefix:
                source.event_features.add(field.name)
                if field.dtype.is_float():
                    source.event_numbers.add(field.name)
    return scan.select(column.alias(name) for name, column in columns.items())


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"{path} cannot be read as Parquet: {cause}") from None


def _with_lists_alike(scans: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """A column that holds lists in one file gets lists of one in the others."""
    schemas = [scan.collect_schema() for scan in scans]
    lists = {name for schema in schemas for name in schema if schema[name] == pl.List}
    return [
        scan.with_columns(
            pl.concat_list(name) for name in schema if name in lists and schema[name] != pl.List
        )
        for scan, schema in zip(scans, schemas, strict=True)
    ]


def _parts(folder: Path) -> list[Path]:
    """The data files, without markers such as _SUCCESS and .crc."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    parts = [file for file in files if file.suffix.lower() in (".parquet", ".pq", "")]
    if not parts:
        raise Invalid(f"{folder} is a folder with no Parquet files")
    return parts


def _partition_values(file: Path) -> dict[str, pl.Expr]:
    """The columns that folders such as `day=2026-01-31` stand for."""
    pairs = [part.partition("=") for part in file.parts[:-1] if "=" in part]
    return {
        name: pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value), pl.String)
        for name, _, value in pairs
    }
