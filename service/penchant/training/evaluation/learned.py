"""The record of which rows a version has learned, and how much of another table they cover.

Times tell, where both tables have them. Otherwise a sample of hashed rows does.
"""

import contextlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Integers
from penchant.model.rows import Rows
from penchant.registry.records import Manifest
from penchant.tables.batch import Batch
from penchant.training.evaluation.sample import Sample

_FILES_REMEMBERED = 16
_MOST = 0.5  # Fewer copies may be the same users, with the same features, clicking as before.
_TIME_STRIDE = 64  # Reading every time would slow `replay`.


class Learned(Struct, frozen=True, kw_only=True):
    """The labelled rows of one table."""

    rows: int
    sample: Sample = Sample()
    until: int | None  # Their latest time.
    clock: str | None = None  # The column of that time, where it is a plain number.
    partly_labelled: float = 1.0  # The share of the rows that lack some category's label.
    held_out: str = ""  # A checksum of the held-out rows' labels and weights.
    held_out_rows: int = 0
    log_losses: dict[str, float] = {}  # On those rows, before they were learned.
    earlier: tuple[Learned, ...] = ()  # The tables that it had learned before, newest first.

    @property
    def files(self) -> tuple[Learned, ...]:
        return (replace(self, earlier=()), *self.earlier)[:_FILES_REMEMBERED]


class Outline(NamedTuple):
    """What can be compared of a table with the record of another."""

    rows: int
    until: int | None
    clock: str | None
    sample: Callable[[tuple[str, ...]], Sample]  # Hashed with these features.

    def record(self, features: Sequence[str]) -> Learned:
        sample = self.sample(tuple(features)).without_places()
        return Learned(rows=self.rows, sample=sample, until=self.until, clock=self.clock)


class Overlap(NamedTuple):
    """What a version has learned of a table, as far as can be told."""

    rows: int = 0  # So many from its start.
    until: int | None = None
    mostly: bool = False  # Most of the rows, though nothing tells which.
    has_newest: bool = False  # Whether the table reaches as far as the version's last one did.

    def covers(self, places: Integers, stamps: Integers | None) -> Flags:
        known = (places < self.rows) | self.mostly
        if self.until is not None and stamps is not None:
            known |= stamps <= self.until
        return known

    def flattery(self, rows: str) -> str:
        return (
            f"{'Most' if self.mostly else rows} of these rows are, or are as old as, rows that it "
            "was trained on, so the figures flatter it."
        )


def learned_by(manifest: Manifest) -> Learned | None:
    learned: Learned | None = msgspec.convert(manifest.details.get("learned"), Learned | None)
    return learned


def stamps_of(times: pl.Series | None) -> Integers | None:
    return None if times is None else times.to_physical().to_numpy()


def latest(times: pl.Series | None) -> int | None:
    return int(times.to_physical().to_numpy().max()) if times is not None and len(times) else None


def clock_of(times: pl.Series | None) -> str | None:
    return times.name if times is not None and times.dtype.is_integer() else None


def overlap(learned: Learned | None, table: Outline) -> Overlap:
    files, sample = learned.files if learned else (), cache(table.sample)
    ends, undated = {}, {}
    for age, file in enumerate(files):
        if table.until is not None and file.until is not None and file.clock == table.clock:
            ends[age] = file.until
        elif file.sample.hashes:
            undated[age] = file
    starts = {
        age: file.rows for age, file in undated.items() if _starts_with(file, table.rows, sample)
    }
    rows = max(starts.values(), default=0)
    copied = sum(
        sample(file.sample.features).between(rows, table.rows).share_from(file.sample)
        for file in undated.values()
    )
    has_newest = 0 in starts or (0 in ends and ends[0] <= (table.until or 0))
    return Overlap(rows, max(ends.values(), default=None), copied > _MOST, has_newest)


def _starts_with(file: Learned, rows: int, sample: Callable[[tuple[str, ...]], Sample]) -> bool:
    """Whether a table's first rows are those of the `file`, in any order."""
    if file.rows > rows:
        return False
    ours = sample(file.sample.features)
    is_same = file.rows == rows and ours.hashes == file.sample.hashes
    return is_same or ours.between(0, file.rows).share_from(file.sample) > _MOST


class Trail:
    """Makes the record of rows that are seen only once, as in `replay`.

    `times` reads a batch's times, and `before` is what the model has learned already.
    """

    def __init__(
        self,
        categories: Sequence[str],
        times: Callable[[Batch], pl.Series | None],
        before: Learned | None,
    ) -> None:
        self._categories, self._read_times, self._before = categories, times, before
        self._sample = Sample()
        self._times: list[pl.Series] = []

    def add(self, labelled: Batch, rows: Rows, features: Sequence[str]) -> None:
        """`rows` are the batch's, packed with these `features`."""
        sample = Sample.of_rows(rows, features, labelled.labels, self._categories)
        self._sample = self._sample.joined(sample)
        few = labelled.only(np.arange(labelled.size)[::-1] % _TIME_STRIDE == 0)
        with contextlib.suppress(Invalid):  # Learning needs no times, so bad ones cannot stop it.
            if few.size and (times := self._read_times(few)) is not None:
                self._times.append(times)

    def record(self) -> tuple[Learned, list[str]]:
        """Also a note if the model knew some of the rows."""
        times = pl.concat(self._times) if self._times else None
        table = Outline(self._sample.rows, latest(times), clock_of(times), lambda _: self._sample)
        known, notes = overlap(self._before, table), []
        if known.rows or known.mostly:
            notes = [known.flattery(f"{known.rows:,}")]
        elif times is not None:
            old = known.covers(np.arange(len(times)), stamps_of(times)).mean()
            notes = [known.flattery(f"About {old * table.rows:,.0f}")] if old else []
        earlier = self._before.files if self._before else ()
        return replace(table.record(self._sample.features), earlier=earlier), notes
