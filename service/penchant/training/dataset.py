"""A file read whole, for `train` and `evaluate`: its examples, and each row's weight and time."""

from collections.abc import Callable, Collection, Iterator, Sequence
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
from penchant.tables.examples import TIME, Choices, Examples
from penchant.tables.formats import open_table
from penchant.tables.source import listing
from penchant.tables.times import as_times_or_order
from penchant.training.evaluation.measures import Predictions
from penchant.training.inheritance import with_labels, with_weight_and_time
from penchant.training.parallel import in_parallel

_WEIGHT_RANGE = (1e-12, 1e12)
_ROWS_AT_ONCE = 8192


class Dataset(NamedTuple):
    table: Batch
    weights: Floats
    times: pl.Series | None  # In UTC or, for plain numbers, integers in their order.

    def predictions(self, scorer: Scorer, rows: Flags, categories: tuple[str, ...]) -> Predictions:
        """What a model says of these rows, for those of the file's `categories` that it has."""
        table, chosen = self.table, np.flatnonzero(rows)
        probabilities = predict_table(scorer, table, chosen)
        shared = [name for name in categories if name in scorer.categories]
        return Predictions(
            shared,
            probabilities[:, [scorer.categories.index(name) for name in shared]],
            table.labels[chosen][:, [categories.index(name) for name in shared]],
            self.weights[chosen],
        )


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


def examples_for(
    path: Path, asked: Choices, remembered: Choices, scorers: Sequence[Scorer]
) -> tuple[Examples, list[str]]:
    """A file as the first of `scorers` reads it, with the columns that the others need too.

    Unless asked otherwise, its labels, weights and times are found as they were in training.
    The notes say so.
    """
    model, source = scorers[0], open_table(path)
    features: dict[str, Feature] = {}
    for scorer in reversed(scorers):
        features |= used_features(scorer)
    asked = with_labels(asked, remembered, source, model.categories)
    asked, notes = with_weight_and_time(asked, remembered, source)
    examples = Examples(
        source, asked, features, model.categories, softmax=model.spec.softmax, only_declared=True
    )
    check_features(model, examples.features, path)
    return examples, notes


def read_dataset(examples: Examples, show: Callable[[float], None]) -> Dataset:
    def batches() -> Iterator[Batch]:
        for batch in examples.batches():
            show(examples.source.fraction)
            yield batch

    table = join_batches(batches())
    weights = row_weights(table, examples.choices.weight)
    if not weights.any():
        raise Invalid(f"{examples.source.path} has no row with a label and a weight above 0")
    stamps = table.extras.get_column(examples.choices.time or TIME, default=None)
    return Dataset(
        table, weights, None if stamps is None else as_times_or_order(stamps, table.places)
    )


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
