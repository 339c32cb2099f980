"""What every format offers: named columns, read in chunks that know where they came from."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from penchant.errors import Invalid, suggestion
from penchant.model.compiled import Integers
from penchant.model.spec import Feature
from penchant.tables.options import ReadOptions

ROWS_PER_FILE = 2**40  # Among several files, a row's number is its file's times this, plus its own.


class Places(NamedTuple):
    """Where each row of a chunk is in its file, counted as an editor counts."""

    file: str
    unit: str
    numbers: Integers
    parts: Sequence[tuple[str, str]] = ()  # Of several files, the name and unit of each.

    def of(self, row: int) -> str:
        part, number = divmod(int(self.numbers[row]), ROWS_PER_FILE)
        file, unit = self.parts[part] if self.parts else (self.file, self.unit)
        return f"{file}, {unit} {number}"

    def refuse(self, cells: pl.Series, bad: pl.Series, reason: str) -> None:
        """Raise for the first of `cells` that is `bad`, if any is."""
        if bad.any():
            raise Invalid(f"{self.cell(cells, bad.arg_true()[0])} {reason}")

    def cell(self, cells: pl.Series, row: int) -> str:
        """The start of a message about one cell."""
        [value] = cells.slice(row, 1).to_list()
        shown = "an empty cell" if value is None else repr(value)[:80]
        return f"{self.of(row)}, column {cells.name!r}: {shown}"


class Chunk(NamedTuple):
    frame: pl.DataFrame
    places: Places


class Source(ABC):
    """A table. `path` names it in messages, and `fraction` is how much of it has been read."""

    columns: list[str]
    unit = "line"
    options = ReadOptions()
    has_fixed_types = True  # Whether a column has the same type in every chunk.
    keeps_blank_rows = False  # In CSV: those with all their separators, except at the file's end.
    reads_lazily = False  # Whether the jobs of `reads` do the reading.
    is_sparse = False  # Rows have few of many columns, and a chunk only those with a value.
    omits_zeros = False  # As libsvm does.
    is_archive = False  # Its events are as the service met them.
    lists_labels = False  # A row names its positive categories, so the others are 0.
    target: str | None = None  # The column of labels, in a format that has a place for them.
    weight: str | None = None  # Likewise.
    time: str | None = None  # The column of times, for which an archive's `as_of` stands in.

    def __init__(self, path: str) -> None:
        self.path = path
        self.fraction = 0.0
        self.notes: list[str] = []
        self.types: dict[str, pl.DataType] = {}  # Of the columns, where they are fixed.
        self.untyped: set[str] = set()  # The columns in which the text "7" may be the number 7.
        self.aliases: dict[str, str] = {}  # Other names that a column answers to.
        self.stated: dict[str, Feature] = {}  # The kinds that the format itself gives.
        # Labelled events say what is a feature, whatever its name, and what only rides along.
        self.event_features: set[str] = set()
        self.event_fields: set[str] = set()

    @property
    def name(self) -> str:
        """`path` without its folders."""
        return re.sub(r"[^,]*/(?=[^,])", " ", self.path).strip(" /")

    @abstractmethod
    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """These columns, a few megabytes at a time. No chunk is empty."""

    def reads(self, columns: Sequence[str]) -> Iterator[Callable[[], Chunk]]:
        """A job that gives each chunk. A format that can, leaves the reading to the job."""
        return (partial(Chunk, *chunk) for chunk in self.chunks(columns))

    def expect(self, types: Mapping[str, pl.DataType]) -> None:  # noqa: B027
        """These columns of text are read as numbers, so a chunk may have them parsed already."""

    def cells(self, column: str) -> Iterator[pl.Series]:
        """One column, for a look ahead that leaves `fraction` as it was."""
        before = self.fraction
        for frame, _ in self.chunks([column]):
            self.fraction = before
            yield from frame

    def find(self, name: str) -> str | None:
        return find_name(name, self.columns) or self.aliases.get(name)

    def column(self, name: str, flag: str) -> str:
        """The column that the user means by `name`."""
        found = self.find(name)
        if found is None:
            raise Invalid(f"{flag}: {self.path} has no column {name!r}{hint(name, self.columns)}")
        return found

    def _places(self, numbers: Integers) -> Places:
        return Places(self.path, self.unit, numbers)

    def _set_columns(self, names: Iterable[str]) -> None:
        """Columns without a name, such as the row numbers that pandas writes, are left out."""
        self.columns = [
            name for name in names if not re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name)
        ]
        if not self.columns:
            raise Invalid(f"{self.path} has no named columns")
        for name, uses in Counter(self.columns).items():
            if uses > 1:
                raise Invalid(f"{self.path} has {uses} columns named {name!r}")


def find_name(name: str, known: Sequence[str]) -> str | None:
    """`name` itself, or else the only one that `fold` makes the same."""
    if name in known:
        return name
    alike = [other for other in known if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def fold(name: str) -> str:
    """Without letter case, with `_` for a space, and with each accent and its letter as one."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Each group of names that differ only in case, spaces, a final period or Unicode form."""
    groups: dict[str, list[str]] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".")
        groups.setdefault(fold(plain), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def hint(name: str, known: Sequence[str]) -> str:
    """The end of a message about an unknown name: the nearest one, or else those there are."""
    return suggestion(name, known) or f"; it has {listing(known)}"
