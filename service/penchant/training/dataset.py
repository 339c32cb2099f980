"""A table or a piece of one, for `train` and `evaluate`: its examples, weights and times."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats, Integers
from penchant.model.learning import UNLABELLED
from penchant.model.model import Scorer
from penchant.model.spec import Feature
from penchant.tables.batch import Batch, join_batches
from penchant.tables.cells import as_numbers
from penchant.tables.examples import Examples
from penchant.tables.source import listing
from penchant.training.evaluation.learned import stamps_of
from penchant.training.parallel import in_parallel

_WEIGHT_RANGE = (1e-12, 1e12)
_ROWS_AT_ONCE = 8192


Key = tuple[str, int]


class Dataset(NamedTuple):
    """Only the rows that count, with a label and a weight above 0, so the rest change nothing."""

    table: Batch
    weights: Floats
    times: pl.Series | None  # In UTC or, for plain numbers, integers in their order.
    key: Key = ("", 0)  # What tells a piece from the others, wherever it is read.
    skipped: int = 0

    @classmethod
    def of(cls, examples: Examples, table: Batch) -> Dataset:
        weights = row_weights(table, examples.choices.weight)
        key = table.places.file, int(table.places.numbers[0])
        skipped = table.size - int(np.count_nonzero(weights))
        return cls(table, weights, examples.times(table), key, skipped).only(weights > 0)

    @property
    def stamps(self) -> Integers | None:
        return stamps_of(self.times)

    def only(self, rows: Flags) -> Dataset:
        times = None if self.times is None else self.times.filter(pl.Series(rows))
        return self._replace(table=self.table.only(rows), weights=self.weights[rows], times=times)


def numbers_in(cells: pl.Series) -> pl.Series:
    """A number that is not strict may hold text, which is a token and counts as a gap here."""
    if cells.dtype.is_nested():
        raise Invalid(f"{cells.name!r} is a number, but has lists; name it in --tokens or --drop")
    if cells.dtype != pl.String:
        return cells
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def predict_table(scorer: Scorer, table: Batch, rows: Integers) -> Floats:
    """Probabilities for these rows, a piece at a time on every core."""

    def predict(piece: Integers) -> Floats:
        batch = table._replace(
            features=_taken(table.features, piece),
            labels=table.labels[piece],
            places=table.places._replace(numbers=table.places.numbers[piece]),
        )
        try:
            return scorer.predict(batch.rows())
        except Invalid as error:
            raise batch.locate(error) from None

    pieces = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
    return np.concatenate(list(in_parallel(predict, pieces)))


def _taken(features: pl.DataFrame, rows: Integers) -> pl.DataFrame:
    if len(rows) and (np.diff(rows) == 1).all():  # A slice copies nothing.
        return features.slice(rows[0], len(rows))
    return features[rows] if features.width else features


def check_features(scorer: Scorer, given: Collection[str], table: str | Path) -> None:
    """A table that lacks them all is surely the wrong table."""
    wanted = list(used_features(scorer))
    if wanted and not any(name in given for name in wanted):
        raise Invalid(f"{table} has none of the model's features: {listing(wanted)}")


def missing_features(scorer: Scorer, examples: Examples) -> list[str]:
    """Those of the model or of the file that no row gave a value. Ask after the reading."""
    names = dict.fromkeys([*used_features(scorer), *examples.names.values()])
    return [name for name in names if name not in examples.valued]


def reading_notes(scorer: Scorer, examples: Examples) -> list[str]:
    missing = missing_features(scorer, examples)
    return examples.notes + [f"No value was read for {listing(missing)}."] * bool(missing)


def used_features(scorer: Scorer) -> dict[str, Feature]:
    return {name: one for name, one in scorer.encoder.features().items() if one.kind != "ignored"}


def read_dataset(examples: Examples, show: Callable[[float], None]) -> Dataset:
    def batches() -> Iterator[Batch]:
        for batch in examples.batches():
            show(examples.source.fraction)
            yield batch

    return Dataset.of(examples, join_batches(batches()))


def row_weights(table: Batch, column: str | None) -> Floats:
    """A row without a label weighs nothing."""
    is_labelled: Floats = (table.labels != UNLABELLED).any(axis=1).astype(np.float64)
    if not column:
        return is_labelled
    cells = table.extras.get_column(column)
    weights = as_numbers(cells, table.places)
    usable = ((weights == 0) | weights.is_between(*_WEIGHT_RANGE)).fill_null(False)
    reason = "is not a weight; use 0, or a number from {:g} to {:g}".format(*_WEIGHT_RANGE)
    table.places.refuse(cells, ~usable, reason)
    return np.where(is_labelled, weights.to_numpy(), 0.0)
