"""Teaches a model a file's rows in order, and measures it on each before it learns it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from penchant import limits
from penchant.errors import Invalid
from penchant.model.compiled import Flags, Floats
from penchant.model.learning import UNLABELLED
from penchant.model.model import Model
from penchant.model.quality import Measures, Quality
from penchant.model.rows import Rows
from penchant.model.spec import Feature
from penchant.tables.batch import Batch
from penchant.tables.examples import Examples
from penchant.training.dataset import row_weights
from penchant.training.evaluation.learned import Learned, Trail
from penchant.training.read_ahead import read_ahead

_AUC_BINS = 2**15


class Replayed(NamedTuple):
    rows: int
    unlabelled: int  # Rows that were passed over.
    measures: dict[str, Measures]
    learned: Learned
    notes: list[str]


def _refuse_weights(batch: Batch, column: str, labelled: Flags) -> None:
    """Learned without their weights, sampled negatives would inflate every probability."""
    uneven = pl.Series(labelled & (row_weights(batch, column) != 1))
    reason = "is a weight, but replay counts each row once; use train, or --drop the column"
    batch.places.refuse(batch.extras.get_column(column), uneven, reason)


def _to_declare(examples: Examples, names: list[str]) -> dict[str, Feature]:
    """An archive's plain numbers stay undeclared, so the model meets them as the service did."""
    met = examples.source.stated if examples.source.is_archive else {}
    features = {name: examples.features[name] for name in names}
    return {
        name: one for name, one in features.items() if one is not met.get(name) or not one.strict
    }


def replay(
    model: Model, examples: Examples, before: Learned | None, show: Callable[[float], None]
) -> Replayed:
    """`examples` must have the model's categories. New columns become features of the model.

    `before` is what the model has learned from files already.
    """
    categories = len(model.categories)
    quality = Quality(categories, min(_AUC_BINS, 2**22 // categories))
    known = set(model.encoder.features())
    learned = unlabelled = 0
    trail = Trail(model.categories, examples.times, before)

    def labelled() -> Iterator[tuple[int, Batch, Rows, list[str]]]:
        for whole in examples.batches():
            chosen = (whole.labels != UNLABELLED).any(axis=1)
            if column := examples.choices.weight:
                _refuse_weights(whole, column, chosen)
            batch, names = whole.only(chosen), whole.features.columns
            trail.add(batch, rows := batch.rows(), names)
            yield whole.size, batch, rows, names

    def predicted() -> Iterator[tuple[int, Batch, Floats]]:
        for size, batch, rows, names in read_ahead(labelled()):
            if new := [name for name in names if name not in known]:
                known.update(new)
                if len(known) > limits.FEATURES_PER_MODEL:
                    raise Invalid(f"a model has at most {limits.FEATURES_PER_MODEL:,} features")
                model.encoder.declare(_to_declare(examples, new))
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
    return Replayed(learned, unlabelled, measures, *trail.record())
