"""Reads an event log into the compact frame that `windows` takes."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from penchant.errors import Invalid
from penchant.locations import Location
from penchant.tables.cells import NULLS, as_names
from penchant.tables.formats import open_table
from penchant.tables.source import Chunk, Source, fold, listing, lookalikes
from penchant.tables.times import STAND_IN_YEAR, Calendar, TimeReader
from penchant.training.history.silences import by_day, ends_of, merged
from penchant.training.history.windows import Plan, history_frames

_NO_USER = (*NULLS, "NA", "None")  # As R and Python write it. A category may have these names.


class EventColumns(NamedTuple):
    user: str
    time: str
    category: str
    action: str | None = None


class EventLog(NamedTuple):
    """A log that has been read, as far as planning needs it, and the way to its rows."""

    counts: pl.DataFrame  # `len` events for each category and, if there are any, action.
    days: pl.DataFrame  # As `by_day` has them, in order.
    calendar: Calendar  # With the order of day and month that the log turned out to have.
    anonymous: int  # Events that were left out for having no user.
    frames: Callable[[Plan, Sequence[int], bool], Iterator[pl.DataFrame]]  # As `history_frames`.


class EventReader:
    """Turns chunks into events, in any process: a time, and text for each other role."""

    def __init__(
        self, source: Source, asked: EventColumns, calendar: Calendar, groups: dict[str, str] | None
    ) -> None:
        self.roles = {
            role: source.column(name, f"--{role}") for role, name in asked._asdict().items() if name
        }
        self.time = self.roles.pop("time")
        self.columns = list(dict.fromkeys([self.time, *self.roles.values()]))
        self._times, self._groups = TimeReader(source, self.time, calendar), groups
        self.notes = source.notes

    @property
    def calendar(self) -> Calendar:
        return self._times.calendar

    def events(self, chunk: Chunk) -> tuple[pl.DataFrame, pl.DataType]:
        """Also the type that the file gives its users."""
        frame, places = chunk
        names = {
            role: as_names(frame.get_column(column), _NO_USER if role == "user" else NULLS)
            for role, column in self.roles.items()
        }
        if self._groups is not None:
            names["category"] = names["category"].str.normalize("NFC")
            names["category"] = names["category"].replace_strict(self._groups, default=None)
        if "action" in names:
            places.refuse(
                frame[self.roles["action"]], names["action"].is_null(), "is not an action"
            )
        times = self._times.read(frame[self.time], places)
        return pl.DataFrame(names | {"time": times}), frame.schema[self.roles["user"]]

    def check(self, source: Source, days: pl.DataFrame, anonymous: int) -> None:
        """`days` are those of the events that have a user."""
        if days.is_empty() and anonymous:
            raise Invalid(f"--user: column {self.roles['user']!r} is empty")
        if days.is_empty():
            raise Invalid(f"{source.path} has no events")
        _check_year(source, self.time, ends_of(days), self.calendar)

    def refuse_stray(self, source: Source, stray: datetime, others: pl.Series) -> None:
        """Reads the log again, to name the line."""
        for frame, places in source.chunks([self.time]):
            places.refuse(
                cells := frame.to_series(),
                self._times.read(cells, places) == stray,
                f"is {stray:%Y-%m-%d}, far from the other events, which run from "
                f"{others.dt.date().min()!s} to {others.dt.date().max()!s}; mend it, or pass "
                "--silences skip to leave such events out, or --silences keep if they are right",
            )

    def spellings(self, counts: pl.DataFrame) -> dict[str, dict[str, str]]:
        """For each role, the one spelling that stands for others, such as `buy` for `BUY`.

        Categories are often ids, in which letter case counts, so there only accents are merged.
        """
        merged: dict[str, dict[str, str]] = {}
        for role in counts.drop("len").columns:
            for alike in lookalikes(counts.get_column(role).drop_nulls().unique().sort()):
                chosen = [unicodedata.normalize("NFC", name) for name in alike]
                if role != "category":
                    last = {fold(name): name for name in sorted(chosen)}
                    chosen = [last[fold(name)] for name in chosen]
                merged.setdefault(role, {}).update(zip(alike, chosen, strict=True))
                fate = "kept apart" if len(set(chosen)) > 1 else f"read as {chosen[0]!r}"
                self.notes.append(f"--{role}: {listing(alike)} are spelled alike, and were {fate}.")
        return merged


def read_events(source: Source, reader: EventReader, show: Callable[[float], None]) -> EventLog:
    dtypes = {role: pl.Categorical(pl.Categories.random()) for role in reader.roles}
    parts, user_types = [], set()
    for chunk in source.chunks(reader.columns):
        events, user_type = reader.events(chunk)
        parts.append(events.with_columns(events[role].cast(dtypes[role]) for role in dtypes))
        user_types.add(user_type)
        show(source.fraction)
    if not parts:
        raise Invalid(f"{source.path} has no events")
    everything = pl.concat(parts)
    events = with_users_as_read(everything.drop_nulls("user"), user_types)
    events = respelled(events, reader.spellings(counted(events)))
    days, anonymous = merged([by_day(events.get_column("time"))]), everything.height - events.height
    reader.check(source, days, anonymous)
    frames = partial(history_frames, events)
    return EventLog(counted(events), days, reader.calendar, anonymous, frames)


def respelled(events: pl.DataFrame, spellings: dict[str, dict[str, str]]) -> pl.DataFrame:
    return events.with_columns(
        pl.col(role).cast(pl.String).replace(names).cast(events.schema[role])
        for role, names in spellings.items()
    )


def counted(events: pl.DataFrame) -> pl.DataFrame:
    roles = [role for role in ("category", "action") if role in events]
    counts = events.group_by(roles).len()
    return counts.with_columns(pl.col(roles).cast(pl.String), pl.col("len").cast(pl.Int64))


def with_users_as_read(events: pl.DataFrame, user_types: set[pl.DataType]) -> pl.DataFrame:
    """Users stay integers if the whole file has them so."""
    if len(user_types) == 1 and (dtype := next(iter(user_types))).is_integer():
        return events.with_columns(pl.col("user").cast(pl.String).cast(dtype))
    return events


def read_groups(path: Location) -> dict[str, str]:
    """A table of two columns: a category as the log has it, and the group that it joins."""
    source = open_table(path)
    if len(source.columns) != 2:
        raise Invalid(
            f"--groups: {path} needs two columns, a category and its group, "
            f"not {listing(source.columns)}"
        )
    groups: dict[str, str] = {}
    for frame, places in source.chunks(source.columns):
        for row, (category, group) in enumerate(
            zip(*(as_names(cells, NULLS) for cells in frame), strict=True)
        ):
            category = category and unicodedata.normalize("NFC", category)
            if category and group and groups.setdefault(category, group) != group:
                raise Invalid(f"{places.of(row)}: {category!r} is already in {groups[category]!r}")
    if not groups:
        raise Invalid(f"--groups: {path} has no rows below its header")
    return groups


def _check_year(source: Source, column: str, times: pl.Series, calendar: Calendar) -> None:
    """Without years, a December and a January may be weeks or a year apart."""
    ends = pl.Series([times.min(), times.max()])
    spans_the_year = (ends.dt.year() == STAND_IN_YEAR).all() and list(ends.dt.month()) == [1, 12]
    if calendar.year is None and spans_the_year:
        first = next(source.cells(column)).head(1).cast(pl.String)
        if first.str.contains(r"^\w+\W+\w+( \d+:.*)?$").all():
            raise Invalid(
                f"column {column!r} has dates in December and January but no years; "
                "add the years, or pass --year if they all lie in one"
            )
