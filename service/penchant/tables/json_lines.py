"""JSON Lines of flat rows or of labelled events, whose labels become `label_*` columns."""

import itertools
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables import json_cells
from penchant.tables.cells import from_values
from penchant.tables.json_cells import (
    BOOLEAN,
    FRACTION,
    INTEGER,
    ITEMS,
    LIST,
    TEXT,
    Cells,
    Name,
)
from penchant.tables.labels import PREFIX
from penchant.tables.source import LONGEST_ROW, Chunk, Places, Source

BLOCK_BYTES = 4 * 2**20
_CELLS = 2**22  # In a chunk, so that rows with few of many names still fit in memory.
_PLAIN_COLUMNS: dict[int, pl.DataType] = {  # Those that polars reads without loss.
    TEXT: pl.String(),
    BOOLEAN: pl.Boolean(),
    INTEGER: pl.Int64(),
    FRACTION: pl.Float64(),
    FRACTION | INTEGER: pl.Float64(),
    LIST | TEXT << ITEMS: pl.List(pl.String),
    LIST | INTEGER << ITEMS: pl.List(pl.Int64),
}
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STRING_OR_PYTHONISM = re.compile(rb'"(?:[^"\\]|\\.)*"|NaN|Infinity')
_AS_JSON = {b"NaN": b"null", b"Infinity": b"1e999"}


class _Unread(msgspec.Struct):
    """Any object. Decoding one checks its syntax, and builds none of its values."""


_check_syntax = msgspec.json.Decoder(_Unread).decode
_decode_row = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines(Source):
    has_fixed_types = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names: dict[Name, None] = {}
        for lines, places in self._lines(BLOCK_BYTES):
            cells = _cells(lines, places)
            _check_labels(cells, places)
            names |= dict.fromkeys(cells.names)
        self.event_features.update(text for part, text in names if part == json_cells.FEATURE)
        self.event_fields.update(text for part, text in names if part == json_cells.BESIDE)
        self._column_of = {
            name: PREFIX + name.text if name.part == json_cells.LABEL else name.text
            for name in names
            if name.part not in (json_cells.OPENED, json_cells.UNMAPPED_LABELS)
        }
        self._set_columns(dict.fromkeys(self._column_of.values()))

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        order = {column: place for place, column in enumerate(columns)}
        wanted = {name: order[one] for name, one in self._column_of.items() if one in order}
        for lines, places in self._lines(_CELLS // len(columns) + 1):
            arrays = list(_cells(lines, places).arrays(wanted, len(columns)))
            has_numbers = [holds & (INTEGER | FRACTION) for _, holds in arrays]
            self.untyped.update(itertools.compress(columns, has_numbers))
            try:
                frame = _frame(columns, arrays, places)
            except _FAULTS:  # A number too large for any float.
                _refuse_first_fault(lines, places)
                raise
            yield Chunk(frame, places)

    def _lines(self, most: int) -> Iterator[tuple[list[bytes], Places]]:
        """Those that are not blank, up to `most` at a time."""
        first, rest = 1, b""
        for block in itertools.chain(self._blocks(BLOCK_BYTES), [b"\n"]):
            lines = block.split(b"\n")
            lines[0] = rest + lines[0]
            rest, lines = lines.pop(), list(map(bytes.strip, lines))
            numbers = first + np.flatnonzero(np.fromiter(map(len, lines), np.int64, len(lines)))
            first, lines = first + len(lines), list(filter(None, lines))
            for start in range(0, len(lines), most):
                part = slice(start, start + most)
                yield lines[part], Places(str(self.path), "line", numbers[part])
            if len(rest) > LONGEST_ROW:
                raise Invalid(f"{self.path}, line {first}: the row is over {LONGEST_ROW:,} bytes")


def _cells(lines: list[bytes], places: Places) -> Cells:
    try:
        deque(map(_check_syntax, map(bytes.decode, lines)), maxlen=0)
    except _FAULTS:
        lines = list(map(_as_json, lines))
        _refuse_first_fault(lines, places)
    return Cells(lines)


def _as_json(line: bytes) -> bytes:
    """Python's `json` writes words that are not JSON: NaN for a gap, and Infinity."""
    if not any(word in line for word in _AS_JSON):
        return line
    return _STRING_OR_PYTHONISM.sub(lambda found: _AS_JSON.get(found[0], found[0]), line)


def _refuse_first_fault(lines: list[bytes], places: Places) -> None:
    for row, line in enumerate(lines):
        try:
            _decode_row(line)
        except _FAULTS as error:
            reason = f"each line must be one JSON object ({error})"
            if "out of range" in reason:
                reason = "a number is infinite or out of range; write null for a gap"
            raise Invalid(f"{places.of(row)}: {reason}") from None


def _check_labels(cells: Cells, places: Places) -> None:
    """An event's labels are an object, or else something empty such as null."""
    if (unmapped := Name(json_cells.UNMAPPED_LABELS, "labels")) in cells.names:
        [(array, _)] = cells.arrays({unmapped: 0}, 1)
        for row, labels in enumerate(json.loads(array)):  # It takes any number, even 1e999.
            if labels:
                raise Invalid(f"{places.of(row)}: `labels` must map categories to 0 or 1")


def _frame(
    names: Sequence[str], arrays: Iterable[tuple[bytes, int]], places: Places
) -> pl.DataFrame:
    """Plain columns of one type are decoded together, since a call costs as much as many values."""
    columns: dict[str, pl.Series] = {}
    plain: dict[pl.DataType, dict[str, bytes]] = {}
    for name, (array, holds) in zip(names, arrays, strict=True):
        if dtype := _PLAIN_COLUMNS.get(holds):
            plain.setdefault(dtype, {})[name] = array
        else:
            columns[name] = from_values(name, msgspec.json.decode(array), places)
    for dtype, alike in plain.items():
        decoded = pl.Series(list(alike.values())).cast(pl.String).str.json_decode(pl.List(dtype))
        if dtype.is_nested():
            decoded = decoded.cast(pl.List(pl.List(pl.String)))
        columns |= zip(alike, decoded, strict=True)
    return pl.DataFrame({name: columns[name] for name in names})
