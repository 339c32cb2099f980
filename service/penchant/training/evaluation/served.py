"""What an archive says was served for its rows, before their labels were known."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.model.compiled import Flags, Floats
from penchant.tables.source import Source
from penchant.training.dataset import Dataset
from penchant.training.fitting.splitting import Split
from penchant.training.streaming.pieces import Pieces
from penchant.training.streaming.scoring import measured_rows

_LINE, _PROBABILITY = "line", "probabilities."


class Served(NamedTuple):
    is_traffic: Flags  # Whether any line served the row.
    probabilities: Floats  # Those of one line, with NaN where it gave none.


def served_columns(source: Source) -> list[str]:
    fields = source.event_fields - source.event_features
    columns = sorted(name for name in fields if name.startswith(_PROBABILITY))
    return [_LINE, *columns] if columns and _LINE in fields else []


def served(
    pieces: Pieces[Dataset], split: Split, share: float, line: str, categories: Sequence[str]
) -> Served:
    """For the rows that `score` takes, from pieces that were read with `served_columns`."""
    parts = pieces.map(partial(_served, split, share, line, categories))
    return Served(*map(np.concatenate, zip(*parts, strict=True)))


def _served(
    split: Split, share: float, line: str, categories: Sequence[str], piece: Dataset
) -> Served:
    rows, extras = measured_rows(split, share, piece), piece.table.extras
    probabilities = np.full((len(rows), len(categories)), np.nan)
    lines = extras.get_column(_LINE, default=pl.repeat(None, piece.table.size, eager=True))
    lines = lines.gather(rows).cast(pl.String)
    for at, name in enumerate(categories):
        if (cells := extras.get_column(_PROBABILITY + name, default=None)) is not None:
            probabilities[:, at] = cells.gather(rows).cast(pl.Float64, strict=False).to_numpy()
    probabilities[lines.ne_missing(line).to_numpy()] = np.nan
    return Served(lines.is_not_null().to_numpy(), probabilities)
