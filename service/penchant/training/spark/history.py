"""`history` on Spark. Each executor gets all the events of a range of users."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from penchant.tables.source import Source
from penchant.tables.times import UTC_TIME
from penchant.training.history.events import (
    EventLog,
    EventReader,
    counted,
    respelled,
    with_users_as_read,
)
from penchant.training.history.silences import by_day, merged
from penchant.training.history.windows import Plan, history_frames
from penchant.training.spark.pieces import SparkPieces
from penchant.training.spark.reading import SparkReader

_EVENTS_PER_RANGE = 5_000_000
_USERS_SHOWN = 64  # By each piece, to find ranges of about equal size.
_MOMENTS_PER_PARTITION = 32

Place = tuple[int, int]  # A frame's moment and range as one number, and its turn among those.


class _Note(NamedTuple):
    counts: pl.DataFrame
    days: pl.DataFrame
    anonymous: int
    user_type: pl.DataType
    users: pl.Series


def spread_events(source: Source, reader: EventReader, read: SparkReader) -> EventLog:
    pieces = read(source, reader.columns).map(reader.events)
    notes = list(pieces.kept(_note)[1])
    days = merged([by_day(pl.Series("time", dtype=UTC_TIME)), *(note.days for note in notes)])
    anonymous = sum(note.anonymous for note in notes)
    reader.check(source, days, anonymous)
    counts = pl.concat(note.counts for note in notes)
    spellings = reader.spellings(counts)
    counts = respelled(counts, spellings)
    cores = pieces.rdd.context.defaultParallelism
    ranges = max(cores, int(counts["len"].sum()) // _EVENTS_PER_RANGE)
    users = pl.concat(note.users for note in notes).sort()
    firsts = users.gather([len(users) * at // ranges for at in range(1, ranges)])
    user_types = {note.user_type for note in notes}

    def frames(plan: Plan, moments: Sequence[int], labelled: bool) -> Iterator[pl.DataFrame]:
        plan.features()  # It refuses names that clash, before any work.
        alike = pieces.map(lambda piece: (respelled(piece[0], spellings), piece[1]))
        by_range = alike.rdd.flatMap(partial(_by_range, firsts)).partitionBy(ranges, int)
        tally = partial(_tally, user_types, ranges, plan, moments, labelled)
        partitions = ranges * -(-len(moments) // _MOMENTS_PER_PARTITION)
        ordered = by_range.mapPartitionsWithIndex(tally).repartitionAndSortWithinPartitions(
            partitions, lambda place: place[0] * partitions // (len(moments) * ranges)
        )
        return iter(SparkPieces[pl.DataFrame](ordered.values()))

    return EventLog(counts, days, reader.calendar, anonymous, frames)


def _note(piece: tuple[pl.DataFrame, pl.DataType]) -> _Note:
    events = piece[0].drop_nulls("user")
    days = by_day(events.get_column("time"))
    users = events.get_column("user").gather_every(events.height // _USERS_SHOWN + 1)
    return _Note(counted(events), days, piece[0].height - events.height, piece[1], users)


def _by_range(
    firsts: pl.Series, piece: tuple[pl.DataFrame, pl.DataType]
) -> Iterator[tuple[int, pl.DataFrame]]:
    events = piece[0].drop_nulls("user")
    ranges = firsts.search_sorted(events.get_column("user"), side="right").alias("range")
    for (place,), own in events.with_columns(ranges).group_by("range"):
        yield place, own.drop("range")


def _tally(
    user_types: set[pl.DataType],
    ranges: int,
    plan: Plan,
    moments: Sequence[int],
    labelled: bool,
    place: int,
    pieces: Iterable[tuple[int, pl.DataFrame]],
) -> Iterator[tuple[Place, pl.DataFrame]]:
    if parts := [events for _, events in pieces]:
        events = with_users_as_read(pl.concat(parts), user_types)
        instants = list(map(plan.instant_of, moments))
        for turn, frame in enumerate(history_frames(events, plan, moments, labelled)):
            moment = instants.index(frame["as_of"].dt.epoch("us")[0])
            yield (moment * ranges + place, turn), frame
