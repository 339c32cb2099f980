"""Whether a new version is worse than the live one, on rows that neither has learned.

A trained version has learned its whole file in the end, so it would win unfairly on any of those
rows. Its manifest therefore records what it learned, and how it did before it saw the last part.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import xxhash
from msgspec import Struct
from msgspec.structs import replace

from penchant.model.compiled import Flags, Integers
from penchant.model.model import Scorer
from penchant.registry.records import Manifest
from penchant.registry.registry import Registry
from penchant.training.dataset import Dataset
from penchant.training.evaluation.fingerprint import Fingerprint
from penchant.training.evaluation.measures import Predictions
from penchant.training.evaluation.sample import Sample

_NOISE = 1.001  # Two solvers of one objective can differ by less than this.
_FILES_REMEMBERED = 16
_MOST = 0.5  # Fewer copies may be the same users, with the same features, clicking as before.


class Learned(Struct, frozen=True, kw_only=True):
    """The rows that a version learned from one file."""

    rows: int
    fingerprint: Fingerprint = Fingerprint()
    sample: Sample = Sample()
    until: int | None  # Their latest time.
    clock: str | None = None  # The column of that time, where it is a plain number.
    held_out: str  # A checksum of which rows were held out, and of their weights.
    held_out_rows: int
    log_losses: dict[str, float]  # On those rows, before they were learned.
    earlier: tuple[Learned, ...] = ()  # The files that it had learned before, newest first.

    @property
    def files(self) -> tuple[Learned, ...]:
        return (replace(self, earlier=()), *self.earlier)[:_FILES_REMEMBERED]


class Overlap(NamedTuple):
    """What a version has learned of a table, as far as can be told."""

    rows: int = 0  # So many from its start.
    until: int | None = None
    whole: Learned | None = None  # The record of exactly these rows, if it has losses.
    mostly: bool = False  # Most of the rows, though nothing tells which.

    def covers(self, places: Integers, times: pl.Series | None) -> Flags:
        known = (places < self.rows) | self.mostly
        if self.until is not None and times is not None:
            known |= times.to_physical().to_numpy() <= self.until
        return known

    def flattery(self, rows: str) -> str:
        return (
            f"{'Most' if self.mostly else rows} of these rows are, or are as old as, rows that it "
            "was trained on, so the figures flatter it."
        )


class Verdict(NamedTuple):
    live_version: int
    rows: int
    log_loss: float | None  # Means over the categories that both have.
    live_log_loss: float | None
    is_fair: bool  # Whether both are for the same rows, before they were learned.
    is_scored: bool  # Whether the live one's is from scoring the rows, and not from its record.
    is_flattered: bool = False  # Whether its own is for rows that it had learned.

    @property
    def objection(self) -> str | None:
        if self.is_flattered:
            return (
                "it has learned these rows, so they cannot show how it compares with live version "
                f"{self.live_version}; `evaluate --promote` on newer rows would settle it"
            )
        if self.log_loss is None or self.live_log_loss is None:
            return f"it has no held-out labels in common with live version {self.live_version}"
        if self.log_loss <= _NOISE * self.live_log_loss:
            return None
        losses = f"a log loss of {self.log_loss:.5g} against {self.live_log_loss:.5g}"
        if self.is_fair:
            return (
                f"it is worse than live version {self.live_version}, with {losses} "
                f"on {self.rows:,} held-out rows"
            )
        return (
            f"no fair comparison with live version {self.live_version} is possible, since none of "
            f"these rows is known to be new to both, and the nearest figures give it {losses}; "
            "`evaluate --promote` on newer rows would settle it"
        )


def record(data: Dataset, held_out: Flags, predictions: Predictions) -> Learned:
    return Learned(
        rows=data.table.size,
        fingerprint=Fingerprint.of(data.table, predictions.categories),
        sample=Sample.of(data.table, predictions.categories),
        until=latest(data.times, data.weights > 0),
        clock=clock_of(data.times),
        held_out=xxhash.xxh3_64_hexdigest((held_out * data.weights).tobytes()),
        held_out_rows=predictions.rows,
        log_losses=predictions.log_losses(),
    )


def latest(times: pl.Series | None, learned: Flags | slice = slice(None)) -> int | None:
    """Rows that still wait for their labels are new to a version when they come again."""
    stamps = () if times is None else times.to_physical().to_numpy()[learned]
    return int(np.max(stamps)) if len(stamps) else None


def clock_of(times: pl.Series | None) -> str | None:
    return times.name if times is not None and times.dtype.is_integer() else None


def learned_by(manifest: Manifest) -> Learned | None:
    learned: Learned | None = msgspec.convert(manifest.details.get("learned"), Learned | None)
    return learned


def overlap(
    learned: Learned | None,
    size: int,
    clock: str | None,
    is_timed: bool,
    start: Callable[[int], Fingerprint],
    sample: Callable[[tuple[str, ...]], Sample],
) -> Overlap:
    """With a table of `size` rows.

    `start` gives the fingerprint of its first so many, and `sample` a sample of some features.
    """
    files, start, sample = learned.files if learned else (), cache(start), cache(sample)
    same = [
        one for one in files if one.rows <= size and one.fingerprint.has_rows_of(start(one.rows))
    ]
    dated = [one for one in files if is_timed and one.until is not None and one.clock == clock]
    others = [one.sample for one in files if one not in same and one not in dated]
    copied = sum(sample(one.features).share_from(one) for one in others if one.hashes)
    whole = next((one for one in same if one.rows == size and one.log_losses), None)
    until = max((one.until for one in dated if one.until is not None), default=None)
    return Overlap(max((one.rows for one in same), default=0), until, whole, copied > _MOST)


def overlap_with(learned: Learned | None, data: Dataset, ours: Predictions) -> Overlap:
    """`ours` are predictions for all of the table's categories."""
    start = partial(Fingerprint.of, data.table, ours.categories)
    sample = partial(Sample.of, data.table, ours.categories)
    is_timed = data.times is not None
    return overlap(learned, data.table.size, clock_of(data.times), is_timed, start, sample)


def judge(
    models: Registry, name: str, data: Dataset, rows: Flags, ours: Predictions, own: Overlap
) -> Verdict:
    """Compare `ours`, the predictions for `rows`, with the live version's.

    `own` is what our version had learned of the table when it made them.
    """
    live = models.load(name, Scorer)
    other = overlap_with(learned_by(models.manifest(name, live.version)), data, ours)
    places = np.arange(data.table.size)
    seen = own.covers(places, data.times)[rows]
    unseen = ~(seen | other.covers(places, data.times)[rows])
    theirs = partial(data.predictions, live.model, rows, tuple(ours.categories))
    verdict = compare(live.version, ours, theirs, unseen, own.whole, other.whole)
    return verdict._replace(is_flattered=bool(seen.any() and not (unseen.any() or own.whole)))


def compare(
    live: int,
    ours: Predictions,
    theirs: Callable[[], Predictions],
    unseen: Flags,
    own: Learned | None,
    other: Learned | None,
) -> Verdict:
    """On the `unseen` rows. Without any, each version's record of the table stands in for it."""
    if unseen.any():
        rows, is_fair = int(unseen.sum()), True
        mine, rival = ours.only(unseen).log_losses(), theirs().only(unseen).log_losses()
    else:
        rows = own.held_out_rows if own else ours.rows
        is_fair = bool(
            own
            and other
            and own.held_out == other.held_out
            and own.fingerprint.has_order_of(other.fingerprint)
        )
        mine = own.log_losses if own else ours.log_losses()
        rival = other.log_losses if other else theirs().log_losses()
    pairs = [(loss, rival[name]) for name, loss in mine.items() if name in rival]
    loss, live_loss = np.mean(pairs, axis=0).tolist() if pairs else (None, None)
    return Verdict(live, rows, loss, live_loss, is_fair, is_scored=bool(unseen.any()) or not other)
