"""Pieces as the records of an RDD. Spark makes again those that a lost executor held."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from pyspark import RDD, StorageLevel

from penchant.errors import PenchantError
from penchant.training.streaming.pieces import Pieces

_JOINED_AT_ONCE = 32  # Past this many partitions, executors join results before the driver does.


class SparkPieces[Piece](Pieces[Piece]):
    """A fault in the input travels in place of its piece, so that Spark does not try it again."""

    def __init__(self, rdd: RDD[Any], stored: RDD[Any] | None = None) -> None:
        self.rdd, self._stored = rdd, stored

    def map[Made](self, work: Callable[[Piece], Made]) -> SparkPieces[Made]:
        return SparkPieces(self.rdd.map(partial(_unless_faulty, work)))

    def __iter__(self) -> Iterator[Piece]:
        if self.rdd.getNumPartitions() <= self.rdd.context.defaultParallelism:
            yield from map(_checked, self.rdd.collect())
            return
        # All executors work at once, and the driver still takes one partition at a time.
        stored = self.rdd.map(lambda piece: piece).persist(StorageLevel.DISK_ONLY)
        try:
            stored.count()
            yield from map(_checked, stored.toLocalIterator(prefetchPartitions=True))
        finally:
            stored.unpersist()

    def kept[Made](self, note: Callable[[Piece], Made]) -> tuple[Pieces[Piece], Iterator[Made]]:
        self.rdd.persist(StorageLevel.MEMORY_AND_DISK)
        return SparkPieces(self.rdd, self.rdd), iter(self.map(note))

    def reduce(self, join: Callable[[Any, Any], Any]) -> Piece:
        join = partial(_unless_faulty, join)
        is_few = self.rdd.getNumPartitions() <= _JOINED_AT_ONCE
        joined: Piece = _checked(self.rdd.reduce(join) if is_few else self.rdd.treeReduce(join))
        return joined

    def by_part[Made](self, work: Callable[[int, Iterable[Piece]], Made]) -> list[Made]:
        parts = self.rdd.mapPartitionsWithIndex(lambda part, pieces: [work(part, list(pieces))])
        return parts.collect()

    def drop(self) -> None:
        if self._stored:
            self._stored.unpersist()


def _unless_faulty(work: Callable[..., Any], *pieces: Any) -> Any:
    try:
        return work(*map(_checked, pieces))
    except PenchantError as error:
        return error


def _checked(piece: Any) -> Any:
    if isinstance(piece, PenchantError):
        raise piece
    return piece
