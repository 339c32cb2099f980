"""Teaches a model a file's rows in order, and measures it on each before it learns it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats
from penchant.model.learning import UNLABELLED
from penchant.model.model import Model
from penchant.model.quality import Measures, Quality
from penchant.model.rows import Rows
from penchant.tables.batch import Batch, stack
from penchant.tables.examples import TIME, Examples
from penchant.tables.source import Places
from penchant.tables.times import as_times_or_order
from penchant.training.dataset import row_weights
from penchant.training.evaluation import gate
from penchant.training.evaluation.fingerprint import Fingerprint
from penchant.training.evaluation.sample import Sample
from penchant.training.read_ahead import read_ahead

_AUC_BINS = 2**15
_TIME_STRIDE = 64  # Reading every time would slow it.


class Replayed(NamedTuple):
    rows: int
    unlabelled: int  # Rows that were passed over.
    measures: dict[str, Measures]
    learned: gate.Learned
    notes: list[str]


class _Trail:
    """What the rows leave behind, so that they are known again, and whether they were known."""

    def __init__(self, categories: tuple[str, ...], time: str, before: gate.Learned | None) -> None:
        self._categories, self._time, self._before = categories, time, before
        self._earlier = before.files if before else ()
        self._whole, self._sample = Fingerprint(), Sample()
        self._starts: dict[int, Fingerprint] = {}  # As long as each file that was learned before.
        self._times: list[pl.Series] = []

    def add(self, batch: Batch, labelled: Batch, rows: Rows, features: list[str]) -> None:
        for size in {file.rows for file in self._earlier}:
            if 0 < (wanted := size - self._whole.rows) <= batch.size:
                self._starts[size] = self._whole.then(
                    Fingerprint.of(batch, self._categories, wanted)
                )
        self._whole = self._whole.then(Fingerprint.of(batch, self._categories))
        sample = Sample.of_rows(rows, features, batch.labels, self._categories)
        self._sample = self._sample.joined(sample)
        if (cells := labelled.extras.get_column(self._time, default=None)) is not None:
            self._times.append(cells.gather(np.arange(labelled.size - 1, -1, -_TIME_STRIDE)))

    def record(self, rows: int, measures: dict[str, Measures]) -> tuple[gate.Learned, list[str]]:
        """Also a note if the model knew some of the rows, whose losses then prove nothing."""
        size, times = self._whole.rows, self._sampled_times()
        clock, start = gate.clock_of(times), self._starts.__getitem__
        known = gate.overlap(
            self._before, size, clock, times is not None, start, lambda _: self._sample
        )
        notes = [known.flattery(f"{known.rows:,}")] if known.rows or known.mostly else []
        if (
            not notes
            and times is not None
            and (old := known.covers(np.arange(len(times)), times)).any()
        ):
            notes = [known.flattery(f"About {old.mean() * rows:,.0f}")]
        losses = {name: one.log_loss for name, one in measures.items() if one.log_loss is not None}
        learned = gate.Learned(
            rows=size,
            fingerprint=self._whole,
            sample=self._sample,
            until=gate.latest(times),
            clock=clock,
            held_out="each row, until it was learned",
            held_out_rows=rows,
            log_losses={} if notes else losses,
            earlier=self._earlier,
        )
        return learned, notes

    def _sampled_times(self) -> pl.Series | None:
        with contextlib.suppress(Invalid):  # Learning needs no times, so bad ones cannot stop it.
            if self._times and len(cells := stack(self._times).drop_nulls()):
                return as_times_or_order(cells, Places("", "", np.arange(len(cells))))
        return None


def _refuse_weights(batch: Batch, column: str, labelled: Flags) -> None:
    """Learned without their weights, sampled negatives would inflate every probability."""
    uneven = pl.Series(labelled & (row_weights(batch, column) != 1))
    reason = "is a weight, but replay counts each row once; use train, or --drop the column"
    batch.places.refuse(batch.extras.get_column(column), uneven, reason)


def replay(
    model: Model, examples: Examples, before: gate.Learned | None, show: Callable[[float], None]
) -> Replayed:
    """`examples` must have the model's categories. New columns become features of the model.

    `before` is what the model has learned from files already.
    """
    categories = len(model.categories)
    quality = Quality(categories, min(_AUC_BINS, 2**22 // categories))
    known = set(model.encoder.features())
    learned = unlabelled = 0
    trail = _Trail(model.categories, examples.choices.time or TIME, before)

    def labelled() -> Iterator[tuple[int, Batch, Rows, list[str]]]:
        for whole in examples.batches():
            rows = whole.rows()
            chosen = (whole.labels != UNLABELLED).any(axis=1)
            if column := examples.choices.weight:
                _refuse_weights(whole, column, chosen)
            names = whole.features.columns
            trail.add(whole, batch := whole.only(chosen), rows, names)
            yield whole.size, batch, rows.only(chosen), names

    def predicted() -> Iterator[tuple[int, Batch, Floats]]:
        for size, batch, rows, names in read_ahead(labelled()):
            if new := [name for name in names if name not in known]:
                known.update(new)
                if len(known) > limits.FEATURES_PER_MODEL:
                    raise Invalid(f"a model has at most {limits.FEATURES_PER_MODEL:,} features")
                model.encoder.declare({name: examples.features[name] for name in new})
            predictions, refused = model.learn(rows, batch.labels)
            for row, error in refused.items():
                raise batch.locate(error.within(row))
            yield size, batch, predictions

    # Reading, learning and measuring each have a thread.
    for size, batch, predictions in read_ahead(predicted()):
        quality.add(predictions, batch.labels)
        learned += batch.size
        unlabelled += size - batch.size
        show(examples.source.fraction)
    if not learned:
        raise Invalid(f"{examples.source.path} has no labelled rows")
    measures = dict(zip(model.categories, quality.measures(), strict=True))
    return Replayed(learned, unlabelled, measures, *trail.record(learned, measures))
