"""Getting a table's chunks to the executors."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
from pyspark import RDD, StorageLevel
from pyspark.sql import SparkSession

from penchant.errors import Invalid
from penchant.tables.formats.nesting import Field, fields_of, flattened, name_fields
from penchant.tables.formats.parquet import CELLS_PER_READ
from penchant.tables.formats.vectors import vectors_in
from penchant.tables.source import Chunk, Places, Source
from penchant.training.spark.pieces import SparkPieces

_CHUNKS_PER_PARTITION = 12
_FILE, _ROW = "__penchant_file", "__penchant_row"

SparkReader = Callable[[Source, Sequence[str]], SparkPieces[Chunk]]


def read_on_spark(
    spark: SparkSession, source: Source, columns: Sequence[str]
) -> SparkPieces[Chunk]:
    """Executors read Parquet themselves. Text has to be read in order, which the driver does."""
    if isinstance(source, RemoteParquet):
        return SparkPieces(source.on_executors(columns))
    context, reads = spark.sparkContext, source.reads(columns)
    cores = context.defaultParallelism
    if source.reads_lazily:
        jobs = list(reads)
        rounds = -(-len(jobs) // (cores * _CHUNKS_PER_PARTITION))
        rdd = context.parallelize(jobs, max(min(cores * rounds, len(jobs)), 1))
    else:
        groups = iter(lambda: list(itertools.islice(reads, cores * _CHUNKS_PER_PARTITION)), [])
        parts = [context.parallelize(jobs, min(cores, len(jobs))) for jobs in groups]
        rdd = context.union(parts) if parts else context.parallelize([], 1)
    return SparkPieces[Any](rdd).map(operator.call)


class RemoteParquet(Source):
    """Parquet wherever Spark can reach it. Rows come to Python as Arrow, and are kept so."""

    unit = "row"

    def __init__(self, spark: SparkSession, url: str) -> None:
        super().__init__(url)
        log = spark.sparkContext._jvm.org.apache.hadoop.fs.Path(url, "_delta_log")  # type: ignore[union-attr]
        if log.getFileSystem(spark.sparkContext._jsc.hadoopConfiguration()).exists(log):
            raise Invalid(f"{url} is a Delta table; give it as a path, or leave out --spark")
        self._table = spark.read.option("mergeSchema", "true").parquet(url)
        empty = cast(pl.DataFrame, pl.from_arrow(self._table.limit(0).toArrow()))
        self._fields = name_fields(dict(fields_of(empty.schema)), self)
        self.types = dict(flattened(empty.lazy(), self._fields).collect_schema())
        self._set_columns(self.types)
        if vectors := vectors_in(self):
            raise Invalid(
                f"{url} has the vector {vectors[0]!r}; give it as a path, or leave out --spark"
            )
        self._chunks: RDD[Any] | None = None

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        return iter(self.on_executors(columns).toLocalIterator())

    def on_executors(self, columns: Sequence[str]) -> RDD[Chunk]:
        if self._chunks is None:
            place = f"_metadata.file_path AS {_FILE}", f"_metadata.row_index AS {_ROW}"
            schema = "file string, row long, frame binary"
            packed = self._table.selectExpr("*", *place).mapInArrow(_pack, schema)
            # Spark takes the largest files first; the split needs the rows in their own order.
            count = packed.rdd.getNumPartitions()
            ordered = packed.persist(StorageLevel.DISK_ONLY).repartitionByRange(
                max(count, 1), "file", "row"
            )
            stored = ordered.sortWithinPartitions("file", "row").persist(StorageLevel.DISK_ONLY)
            self._chunks = stored.rdd
        return self._chunks.map(partial(_unpack, {name: self._fields[name] for name in columns}))


def _pack(batches: Iterator[Any]) -> Iterator[Any]:
    """Runs of rows from one file, each as one record."""
    import pyarrow as pa

    def record(frames: list[pl.DataFrame]) -> Any:
        frame = pl.concat(frames)
        data = frame.drop(_FILE, _ROW).write_ipc(None, compression="lz4").getvalue()
        return pa.record_batch(
            {"file": [frame[0, _FILE]], "row": [frame[0, _ROW]], "frame": [data]}
        )

    held: list[pl.DataFrame] = []
    for batch in batches:
        whole = cast(pl.DataFrame, pl.from_arrow(batch))
        runs = (pl.col(_ROW) - pl.int_range(pl.len())).alias("run")
        for _, frame in whole.group_by(_FILE, runs, maintain_order=True):
            if held and not _can_take(held, frame):
                yield record(held)
                held = []
            held.append(frame.select(pl.selectors.by_name(whole.columns)))
    if held:
        yield record(held)


def _can_take(held: list[pl.DataFrame], frame: pl.DataFrame) -> bool:
    """Whether `frame` goes on where the held rows end, and there is room for more."""
    last = held[-1]
    follows = (frame[0, _FILE], frame[0, _ROW]) == (last[-1, _FILE], last[-1, _ROW] + 1)
    return follows and sum(one.height for one in held) * frame.width <= CELLS_PER_READ


def _unpack(columns: dict[str, list[Field]], record: Any) -> Chunk:
    frame = flattened(pl.read_ipc(bytes(record.frame)).lazy(), columns).collect()
    return Chunk(frame, Places(record.file, "row", np.arange(frame.height) + record.row + 1))
