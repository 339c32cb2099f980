"""How each column of features is read, which is decided once for the whole table."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.model import Scorer
from penchant.model.spec import Feature, Kind
from penchant.model.spelling import token_text
from penchant.tables import lists
from penchant.tables.batch import stack
from penchant.tables.cells import (
    GAPS,
    as_numbers,
    as_numbers_or_tokens,
    as_tokens,
    decimal_mark,
    is_gap,
)
from penchant.tables.kinds import has_fractions_or_gaps, infer_kind
from penchant.tables.source import Chunk, Places, Source, lookalikes

SAMPLE_ROWS = 20_000
_MOST_WORDS = 500  # A column with more holds ids, in which letter case counts.
# Accents, and their like in kana and hangul.
_DECOMPOSED = "[\u0300-\u036f\u3099\u309a\u1161-\u11c2]"


class ColumnReader:
    """`cure` ends a message about a cell that is no number."""

    def __init__(self, source: Source, cure: str) -> None:
        self._source, self._cure = source, cure
        self.valued: set[str] = set()
        self.notes: dict[tuple[str, str], str] = {}  # By column and subject.
        self._given_mark = source.options.decimal
        self._marks: dict[str, str | None] = {}  # None where the whole column leaves it open.
        self._numbers: list[str] = []  # The columns of text that hold numbers.
        asked = source.options.lists
        self._asked = {source.column(name, "--lists"): asked[name] for name in asked}
        self.expected: dict[str, pl.DataType] = {}  # For `Source.expect`.
        self._separators: dict[str, str | None] = {}  # Of lists; None for those in brackets.

    def __getstate__(self) -> dict[str, object]:
        """Another process cannot look ahead in the file, so that is done first."""
        self._find_marks(self._numbers)
        return {**vars(self), "_source": None}

    def settle(
        self,
        first: Iterable[Chunk],
        known: Mapping[str, Feature | None],
        names: Mapping[str, str],
        model: Scorer | None,
    ) -> dict[str, Feature]:
        """The features of the columns that were not `known`, but for those that stay empty.

        `first` has the table's chunks, of which only the first rows are taken.
        """
        found: dict[str, Feature] = {}
        for cells, places in self._samples(first, known):
            column, feature = cells.name, known[cells.name]
            if feature is None:
                kind = "token" if column in self._asked else self._kind_of(cells)
                if kind is None:
                    continue
                feature = found[column] = Feature(kind)
            if feature.kind == "token" and cells.dtype == pl.String:
                self._settle_list(cells, places, names[column], model)
            if feature.kind == "token":
                self._note_odd_tokens(cells, places)
            elif feature.kind == "number" and _are_gaps(cells):
                continue
            if feature.kind == "number" and cells.dtype == pl.String:
                self._numbers.append(column)
                if mark := decimal_mark(cells):
                    self._marks[column] = mark
                if feature.strict:  # Without a decimal point, only integers read one way.
                    has_point = (self._given_mark or mark) == "."
                    self.expected[column] = pl.Float64() if has_point else pl.Int64()
            self.valued.add(column)
        return {column: found[column] for column in known if column in found}

    def read(self, cells: pl.Series, kind: Kind, places: Places, strict: bool = True) -> pl.Series:
        if kind == "number":
            mark = self._mark_of(cells, places) if cells.dtype == pl.String else None
            if not strict:
                return as_numbers_or_tokens(cells, places, mark)
            return as_numbers(cells, places, self._cure, mark)
        if cells.name in self._separators and not cells.dtype.is_nested():
            return lists.split(as_tokens(cells), self._separators[cells.name], places)
        return as_tokens(cells)

    def check_accents(self, features: pl.DataFrame, places: Places) -> None:
        """Composing them would part the file from requests, and from what models have stored."""
        text = [cells for cells in features if cells.dtype == pl.String]
        if text and (every := pl.concat(text)).str.len_bytes().sum() > every.str.len_chars().sum():
            for cells in text:
                for row in cells.str.contains(_DECOMPOSED).arg_true().head(1):
                    if cells[row] != cells[row : row + 1].str.normalize("NFC")[0]:
                        self.notes.setdefault(
                            (cells.name, "accents"),
                            f"{places.cell(cells, row)} has its accents apart from their letters "
                            "(NFD), so it is another token than the usual spelling (NFC).",
                        )

    def _samples(
        self, first: Iterable[Chunk], columns: Mapping[str, object]
    ) -> Iterator[tuple[pl.Series, Places]]:
        """Each column's values in the first rows, and in each later chunk until it is `valued`."""
        source, rows = self._source, 0
        held: dict[str, list[tuple[pl.Series, Places]]] = {}
        for frame, places in first:
            for cells, own in _values(Chunk(frame[: SAMPLE_ROWS - rows], places)):
                held.setdefault(cells.name, []).append((cells, own))
            if (rows := rows + frame.height) > SAMPLE_ROWS:
                break
        if not rows:
            raise Invalid(f"{source.path} has no rows")
        for column in (name for name in columns if name in held):
            parts, where = zip(*held.pop(column), strict=True)
            numbers = np.concatenate([one.numbers for one in where])
            is_numeric = all(part.dtype.is_numeric() for part in parts)
            cells = stack([part.cast(pl.Float64) if is_numeric else part for part in parts])
            yield cells, where[0]._replace(numbers=numbers)
        pending = [column for column in columns if column not in self.valued]
        for frame, places in source.chunks(pending) if pending and rows > SAMPLE_ROWS else ():
            yield from _values(Chunk(frame.drop(self.valued & set(frame.columns)), places))
            if self.valued.issuperset(pending):
                break

    def _kind_of(self, cells: pl.Series) -> Kind | None:
        """Where the format marks digits as text, that may or may not have been meant."""
        kind, column = infer_kind(cells), cells.name
        if kind != "number" or cells.dtype != pl.String or column in self._source.untyped:
            return kind
        if column in self._source.event_features:  # To the service, text is a token.
            return "token"
        kind, other = ("number", "token") if has_fractions_or_gaps(cells) else ("token", "number")
        self.notes[column, "kind"] = (
            f"Column {column!r} holds numbers stored as text, which were read as {kind}s; "
            f"--{other}s changes that."
        )
        return kind

    def _settle_list(
        self, cells: pl.Series, places: Places, name: str, model: Scorer | None
    ) -> None:
        column = cells.name
        if column in self._asked:
            self._separators[column] = self._asked[column] or lists.separator_in(cells) or "|"
        elif column in self._source.event_features:  # It is as a request had it.
            return
        elif lists.are_bracketed(cells):
            self._separators[column] = None
        elif separator := lists.separator_in(cells):
            if model and (known := lists.known_by(model, name, cells, separator)):
                if known == "parts":
                    self._separators[column] = separator
            elif (row := lists.likely_list(cells, separator)) is not None:
                self.notes[column, "lists"] = (
                    f"{places.cell(cells, row)} was read as one token; "
                    f"if it is a list, pass --lists {column}."
                )

    def _note_odd_tokens(self, cells: pl.Series, places: Places) -> None:
        """Tokens stay as they are written, as a request's do, so these can only be pointed out."""
        column, first = cells.name, cells.head(1)
        if column in self._separators:
            first = lists.split(as_tokens(first), self._separators[column], places)
        if first.dtype.is_nested():
            if any(re.fullmatch(r"-?\d+\.\d+(e.*)?", one or "") for one in as_tokens(first)[0]):
                self.notes[column, "vector"] = (
                    f"{places.cell(cells, 0)} was read as a list of tokens; "
                    "if it is a vector, give each of its numbers a column."
                )
        elif cells.dtype == pl.String and cells.head(2 * _MOST_WORDS).n_unique() <= _MOST_WORDS:
            words = cells.unique(maintain_order=True).head(_MOST_WORDS)
            for usual, other, *_ in lookalikes(words):
                if token_text(usual) != token_text(other):
                    self.notes[column, "spelling"] = (
                        f"{places.cell(cells, cells.index_of(other) or 0)} is another token "
                        f"than {usual!r}; if they mean the same, spell them alike."
                    )
                    break

    def _mark_of(self, cells: pl.Series, places: Places) -> str | None:
        """With nothing to show otherwise, `1.250` has a decimal point, and `1,250` is refused."""
        column = cells.name
        if self._given_mark:
            return self._given_mark
        if column not in self._marks and cells.str.contains("[.,]").any():
            if self._source is None:  # A column of weights, in another process.
                return decimal_mark(cells)
            self._find_marks([column])
        if self._marks.get(column, "") is None:
            dotted = cells.str.contains(".", literal=True)
            advice = (
                "may have a decimal point or a mark of thousands; pass --decimal . or --decimal ,"
            )
            if "," in self._marks.values():
                places.refuse(cells, dotted, f"{advice} (other columns have decimal commas)")
            if getattr(self._source, "separator", "") == ";" and "." not in self._marks.values():
                for row in dotted.arg_true().head(1):
                    note = "was read with a decimal point; --decimal , changes that."
                    self.notes.setdefault((column, "mark"), f"{places.cell(cells, row)} {note}")
        return self._marks.get(column)

    def _find_marks(self, needed: list[str]) -> None:
        """Read on until each of these columns shows its mark, and note the others' on the way."""
        if self._given_mark or self._marks.keys() >= set(needed):
            return
        columns = [
            name for name in dict.fromkeys(needed + self._numbers) if name not in self._marks
        ]
        before = self._source.fraction
        for frame, _ in self._source.chunks(columns):
            self._source.fraction = before
            for cells in frame.select(pl.col(pl.String)):
                if cells.name not in self._marks and (mark := decimal_mark(cells)):
                    self._marks[cells.name] = mark
            if self._marks.keys() >= set(needed):
                return
        self._marks = dict.fromkeys(columns) | self._marks


def _values(chunk: Chunk) -> Iterator[tuple[pl.Series, Places]]:
    """Each column that has any, without its nulls."""
    frame, places = chunk
    for cells in frame if frame.height else ():
        if not cells.has_nulls():
            yield cells, places._replace(numbers=places.numbers[: len(cells)])
        elif cells.null_count() < len(cells):
            rows = np.flatnonzero(cells.is_not_null().to_numpy())
            yield cells.drop_nulls(), places._replace(numbers=places.numbers[rows])


def _are_gaps(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return cells[0].strip().lower() in GAPS and is_gap(cells).all()
    return cells.dtype.is_float() and cells.is_nan().all()
