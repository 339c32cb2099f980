"""JSON objects: one on each line, one after another, or in an array.

A first pass finds every field and its type. Where each line is an object and each field keeps a
type that polars has, polars then reads the file. Otherwise Python's `json` does.
"""

import io
import itertools
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.cells import common_type, from_values
from penchant.tables.formats.nesting import Field, flattened, name_fields
from penchant.tables.formats.sparse import MOST_DENSE_COLUMNS, rows_per_chunk
from penchant.tables.formats.text import LONGEST_ROW, TextFile
from penchant.tables.labels import is_label
from penchant.tables.source import Chunk, Places, Source

Row = dict[str, Any]
Gathered = dict[Field, tuple[list[int], list[Any]]]  # The rows that have a field, and its values.

_INTEGER = Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)]
_SCALAR: Any = str | _INTEGER | bool | None  # Not floats, which polars spells unlike a request.
_PYTHON_TYPES: dict[pl.DataType, Any] = {
    pl.Null(): None,
    pl.Boolean(): bool | None,
    pl.Int64(): _INTEGER | None,
    pl.Float64(): Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)] | float | None,
    pl.String(): str | None,
    pl.List(pl.String): list[_SCALAR] | None,
}
_NAN = re.compile(rb'NaN(?<=[^\\ :,\[{]": NaN)')  # After a name, so never inside text.
_BETWEEN, _BETWEEN_ITEMS = re.compile(r"\s*"), re.compile(r"[\s,]*")
_SURVEYED_ROWS = 500
_decode_row = msgspec.json.Decoder(Row).decode


class JsonObjects(Source):
    def __init__(self, text: TextFile) -> None:
        super().__init__(text.name)
        self._text, self.notes = text, text.notes
        self._types: dict[Field, pl.DataType] = {}
        self._with_numbers: set[Field] = set()
        self._flat: set[str] = set()  # The names in rows that are not labelled events.
        self._rows = self._values = 0
        self._is_regular = self._survey_lines()
        if not self._is_regular:
            self._rows = self._values = 0
            for rows, places in self._objects(_SURVEYED_ROWS):
                self._survey(rows, places)
        if self._rows == 1 and _is_whole_table(next(_numbered_objects(text))[0]):
            raise Invalid(f"{self.path} is one JSON object; save it with an object for each row")
        self._fields = name_fields(self._types, self)
        self._set_columns(self._fields)
        self.event_fields -= {name for name in self.columns if name.split(".")[0] in self._flat}
        for name, fields in self._fields.items():
            self.types[name] = common_type(self._types[field] for field in fields)
            if self._with_numbers.intersection(fields):
                self.untyped.add(name)
        self._is_regular &= len(self._fields) == len(self._types)
        self.has_fixed_types = self._is_regular
        self.is_sparse = self._has_many_fields()

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        fields = {name: self._fields[name] for name in columns}
        if self._is_regular:
            schema = _schema({field: self._types[field] for [field] in fields.values()})
            for block, first, size in self._blocks():
                rows = pl.read_ndjson(block, schema=schema)
                at = np.arange(size)
                if rows.height < size:  # polars passes over blank lines.
                    at = np.flatnonzero([bool(line.strip()) for line in block.split(b"\n")])
                yield Chunk(flattened(rows.lazy(), fields).collect(), self._places(first + at))
            return
        most = rows_per_chunk(len(columns), self._values / self._rows if self.is_sparse else 1e9)
        for objects, places in self._objects(most):
            found = _gathered(objects)
            given = [name for name in columns if any(field in found for field in fields[name])]
            cells = {
                name: _column(name, [found[one] for one in fields[name] if one in found], places)
                for name in (given if self.is_sparse else columns)
            }
            yield Chunk(pl.DataFrame(cells or None, height=len(objects)), places)

    def _blocks(self) -> Iterator[tuple[bytes, int, int]]:
        """Whole lines, the number of the first, and how many they are."""
        first = 1
        for block in map(str.encode, self._text.blocks()):
            self.fraction = self._text.fraction
            size = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) + 1
            if block and not block.isspace():
                yield _NAN.sub(b"null", block), first, size
            first += size

    def _survey_lines(self) -> bool:
        """Whether the file is regular. Only lines that have something new are looked at closely."""
        if self._text.head.lstrip().startswith("["):
            return False
        check = msgspec.json.Decoder(_struct({})).decode
        try:
            for block, _, _ in self._blocks():
                lines = itertools.filterfalse(bytes.isspace, io.BytesIO(block))
                while some := list(itertools.islice(lines, _SURVEYED_ROWS)):
                    try:
                        deque(map(check, some), 0)  # Twice as fast as keeping the rows.
                    except msgspec.ValidationError:
                        self._survey(
                            list(map(_decode_row, some)), self._places(np.ones(len(some), int))
                        )
                        if self._has_many_fields():
                            return False
                        check = msgspec.json.Decoder(_struct(self._python_types())).decode
                        deque(map(check, some), 0)
        except ValueError, msgspec.DecodeError, Invalid, RecursionError:
            return False  # The reading of irregular files finds any fault again, with its line.
        return True

    def _has_many_fields(self) -> bool:
        return len(self._types) > max(MOST_DENSE_COLUMNS, 4 * self._values / self._rows)

    def _python_types(self) -> dict[Field, Any]:
        mixed = {field for field in self._with_numbers if self._types[field] == pl.String}
        return {
            field: _SCALAR if field in mixed else _PYTHON_TYPES.get(dtype)
            for field, dtype in self._types.items()
        }

    def _survey(self, rows: list[Row], places: Places) -> None:
        self._rows += len(rows)
        for field, (at, values) in _gathered(rows).items():
            self._values += len(values)
            if {int, float, bool} & set(map(type, values)):
                self._with_numbers.add(field)
            try:
                dtype = from_values("", values, places).dtype
            except Invalid:  # Reading will refuse it, unless the column is not needed.
                dtype = pl.List(pl.String)
            self._types[field] = common_type([dtype, self._types.get(field, dtype)])
            if field == ("labels",):
                for row in itertools.compress(at, values):
                    if type(rows[row].get("features")) is dict:
                        raise Invalid(f"{places.of(row)}: `labels` must map categories to 0 or 1")
        self._flat.update(*(row for row in rows if type(row.get("features")) is not dict))

    def _objects(self, most: int) -> Iterator[tuple[list[Row], Places]]:
        numbered = _numbered_objects(self._text)
        while some := list(itertools.islice(numbered, most)):
            self.fraction = self._text.fraction
            yield [row for row, _ in some], self._places(np.array([line for _, line in some]))


def _is_whole_table(row: Row) -> bool:
    """Whether it holds the rows in a list, or has a list or numbered values for each column."""
    lists = [one for one in row.values() if type(one) is list]
    has_rows = any(type(item) in (dict, list) for one in lists for item in one)
    are_numbered = bool(row) and all(type(one) is dict and "0" in one for one in row.values())
    return are_numbered or len(lists) == len(row) > 1 or (has_rows and not any(map(is_label, row)))


def _numbered_objects(file: TextFile) -> Iterator[tuple[Row, int]]:
    """Each object with its first line, however long the array that holds it."""
    decode, pieces = json.JSONDecoder().raw_decode, file.pieces()
    text, at, line, in_array = "", 0, 1, False
    is_array = file.head.lstrip().startswith("[")
    while True:
        start = (_BETWEEN_ITEMS if in_array else _BETWEEN).match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count(file.line_end, at, start), start
        if is_array and text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            row, end = decode(text, at)
        except (ValueError, RecursionError) as error:
            if len(text) - at < LONGEST_ROW and (more := next(pieces, None)) is not None:
                text, at = text[at:] + more, 0
                continue
            if at == len(text) and not in_array:
                return
            row, end = getattr(error, "msg", "too long or too deep"), at
        if type(row) is not dict:
            cause = f" ({row})" if end == at else ""
            what = "item" if in_array else "line"
            raise Invalid(f"{file.name}, line {line}: each {what} must be one JSON object{cause}")
        yield row, line
        line, at = line + text.count(file.line_end, at, end), end


def _gathered(rows: Sequence[Row], numbers: Sequence[int] | None = None) -> Gathered:
    by_name: dict[str, tuple[list[int], list[Any]]] = {}
    for number, row in zip(numbers or range(len(rows)), rows, strict=True):
        for name, value in row.items():
            at, values = by_name.get(name) or by_name.setdefault(name, ([], []))
            at.append(number)
            values.append(value)
    found: Gathered = {}
    for name, (at, values) in by_name.items():
        if dict in map(type, values):
            nested = [type(value) is dict for value in values]
            inner = _gathered(
                [*itertools.compress(values, nested)], [*itertools.compress(at, nested)]
            )
            found |= {(name, *field): cells for field, cells in inner.items()}
            values = [None if type(value) is dict else value for value in values]
            if values.count(None) == len(values):
                continue
        found[name,] = at, values
    return found


def _column(name: str, parts: list[tuple[list[int], list[Any]]], places: Places) -> pl.Series:
    """Of several fields that give a row a value, the first counts."""
    cells: list[Any] = [None] * len(places.numbers)
    for rows, values in reversed(parts):
        for row, value in zip(rows, values, strict=True):
            cells[row] = value
    column = from_values(name, cells, places)
    if column.dtype == pl.Float64:
        places.refuse(column, column.is_infinite(), "is out of range; write null for a gap")
        return column.fill_nan(None)
    return column


def _nested(leaves: Mapping[Field, Any], join: Any) -> dict[str, Any]:
    """Each outer name's own type, or `join` of the fields below it."""
    below: dict[str, dict[Field, Any]] = {}
    for (name, *rest), leaf in leaves.items():
        below.setdefault(name, {})[tuple(rest)] = leaf
    return {
        name: inner[()] if [*inner] == [()] else join({k: v for k, v in inner.items() if k})
        for name, inner in below.items()
    }


def _schema(types: Mapping[Field, pl.DataType]) -> dict[str, Any]:
    return _nested(types, lambda inner: pl.Struct(_schema(inner)))


def _struct(types: Mapping[Field, Any]) -> Any:
    """A type that msgspec accepts only from an object with these fields, or fewer."""
    own = _nested(types, lambda inner: _struct(inner) | None)
    names = {f"field{at}": name for at, name in enumerate(own)}
    fields = [(field, own[name], None) for field, name in names.items()]
    return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
