"""JSON Lines of flat rows or of labelled events, whose labels become `label_*` columns."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.spelling import token_text
from penchant.training.tables.source import LONGEST_ROW, Chunk, Places, Source

BLOCK_BYTES = 4 * 2**20
_CELLS = 2**22  # In a chunk, so that rows with few of many names still fit in memory.
_DTYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names: dict[str, Any] = {}
        for rows, _ in self._rows(10_000):
            for row in rows:
                names.update(row)
        self._set_columns(names)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for rows, places in self._rows(_CELLS // len(columns) + 1):
            cells = [_column(name, [row.get(name) for row in rows], places) for name in columns]
            yield Chunk(pl.DataFrame(cells), places)

    def _rows(self, most: int) -> Iterator[tuple[list[dict[str, Any]], Places]]:
        first, rest = 1, b""
        for block in itertools.chain(self._blocks(BLOCK_BYTES), [b"\n"]):
            *lines, rest = (rest + block).split(b"\n")
            numbers = [number for number, line in enumerate(lines, first) if line.strip()]
            for start in range(0, len(numbers), most):
                part = numbers[start : start + most]
                rows = [self._row(lines[number - first], number) for number in part]
                yield rows, Places(str(self.path), "line", np.array(part))
            first += len(lines)
            if len(rest) > LONGEST_ROW:
                raise Invalid(f"{self.path}, line {first}: the row is over {LONGEST_ROW:,} bytes")

    def _row(self, line: bytes, number: int) -> dict[str, Any]:
        try:
            row = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Invalid(
                f"{self.path}, line {number}: each line must be one JSON object ({error})"
            ) from None
        features = row.get("features")
        if not isinstance(features, dict):
            return row
        labels = row.get("labels") or {}
        if not isinstance(labels, dict):
            raise Invalid(f"{self.path}, line {number}: `labels` must map categories to 0 or 1")
        self.event_features.update(features)
        beside = {name: row[name] for name in row if name not in ("features", "labels")}
        self.event_fields.update(beside)
        return beside | features | {f"label_{name}": label for name, label in labels.items()}


def _column(name: str, values: list[Any], places: Places) -> pl.Series:
    """A column of the values' own type or, where they have several, of their text."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(name, values, pl.Null)
    if types <= {int, float}:
        exact = 2**63 if types == {int} else 2**53
        if int not in types or all(abs(value) < exact for value in values if type(value) is int):
            return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)
    elif types in ({str}, {bool}):
        return pl.Series(name, values, _DTYPES[types.pop()])

    def text(value: Any, row: int) -> str | None:
        if isinstance(value, list | dict):
            raise Invalid(
                f"{places.of(row)}, column {name!r}: "
                "a value must be a number, text, a boolean or a flat list of tokens"
            )
        return value if value is None or isinstance(value, str) else token_text(value)

    if list not in types:
        return pl.Series(name, [text(value, row) for row, value in enumerate(values)], pl.String)
    lists = [
        [text(item, row) for item in (value if isinstance(value, list) else [value])]
        for row, value in enumerate(values)
    ]
    return pl.Series(name, lists, pl.List(pl.String))
