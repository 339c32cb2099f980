"""A model's probabilities for each row of a file."""

from collections.abc import Iterator, Sequence

import polars as pl

from penchant.errors import Invalid
from penchant.model.model import Scorer
from penchant.model.rows import Rows
from penchant.tables.batch import Batch
from penchant.tables.cells import as_names
from penchant.tables.examples import Examples
from penchant.tables.source import Chunk
from penchant.training.read_ahead import read_ahead
from penchant.training.streaming.pieces import Reader


def score_frames(model: Scorer, examples: Examples, keep: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The extra columns in `keep` that the file has, and then one for each category."""
    as_text = not examples.source.has_fixed_types  # The output needs one type a column.
    for batch, rows in read_ahead((batch, batch.rows()) for batch in examples.batches()):
        yield _scored(model, keep, as_text, batch, rows)


def score_pieces(
    model: Scorer, examples: Examples, keep: Sequence[str], read: Reader
) -> Iterator[pl.DataFrame]:
    """The same frames, scored wherever `read` puts the pieces."""
    as_text = not examples.source.has_fixed_types
    examples.settle()

    def score(chunk: Chunk) -> pl.DataFrame:
        batch = examples.batch(chunk)
        return _scored(model, keep, as_text, batch, batch.rows())

    return iter(read(examples.source, examples.columns).map(score))


def _scored(
    model: Scorer, keep: Sequence[str], as_text: bool, batch: Batch, rows: Rows
) -> pl.DataFrame:
    kept = [batch.extras.get_column(name) for name in keep if name in batch.extras]
    if as_text:
        kept = [as_names(cells) for cells in kept]
    for cells in kept:
        if cells.name in model.categories:
            raise Invalid(f"the column {cells.name!r} has the name of a category; rename it")
    try:
        probabilities = model.predict(rows)
    except Invalid as error:
        raise batch.locate(error) from None
    return pl.DataFrame([*kept, *map(pl.Series, model.categories, probabilities.T, strict=False)])
