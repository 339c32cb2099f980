"""Scoring a pandas or polars frame, or a numpy array, as a file's rows would be scored."""

from typing import Any

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.model import Scorer
from penchant.tables.batch import Batch
from penchant.tables.cells import as_numbers, as_numbers_or_tokens, as_tokens, from_values
from penchant.tables.source import Places, find_name
from penchant.training.dataset import check_features, predict_table, used_features


def columns_of(frame: Any) -> dict[str, Any]:
    """Each column by name. An array's are x0, x1 and so on, as in scikit-learn."""
    if hasattr(frame, "columns"):
        return {str(name): frame[name] for name in frame.columns}
    if not isinstance(frame, np.ndarray) or frame.ndim != 2:
        raise Invalid("give a data frame or a dense array, with a row for each example")
    return {f"x{at}": column for at, column in enumerate(frame.T)}


def _places(size: int) -> Places:
    return Places("the frame", "row", np.arange(size))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return list(value if {str, int} >= set(map(type, value)) else map(_plain, value))
    return value


def as_series(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(name, np.asarray(cells))
    if getattr(cells.dtype, "storage", None) == "pyarrow":  # pandas's text, which polars shares.
        return pl.Series(name, cells)
    if hasattr(cells, "notna"):  # pandas spells a gap in several ways.
        cells = cells.astype(object).where(cells.notna(), None)
    values = cells.tolist()
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 or types & {list, tuple, set, np.ndarray}:  # polars would guess by the first.
        return from_values(name, _plain(values), _places(len(values)))
    return pl.Series(name, values, strict=False)


def predict_frame(scorer: Scorer, frame: Any) -> Floats:
    given, size = columns_of(frame), frame.shape[0]
    places, columns = _places(size), []
    known = scorer.encoder.features()
    spare = [column for column in given if column not in known]
    for name, feature in used_features(scorer).items():
        column = name if name in given else find_name(name, spare)
        if column is not None:
            cells = as_series(name, given[column]).alias(name)
            read = as_numbers if feature.strict else as_numbers_or_tokens
            columns.append(read(cells, places) if feature.kind == "number" else as_tokens(cells))
    check_features(scorer, {cells.name for cells in columns}, "the frame")
    table = Batch(pl.DataFrame(columns), np.empty((size, 0), np.uint8), pl.DataFrame(), places)
    return predict_table(scorer, table, np.arange(size))
