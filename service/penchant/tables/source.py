"""What every file format offers: named columns, read in chunks that know where they came from."""

import gzip
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from penchant.errors import Invalid, suggestion
from penchant.model.compiled import Integers

LONGEST_ROW = 64 * 2**20  # Bytes.


class Places(NamedTuple):
    """Where each row of a chunk is in its file, counted as an editor counts."""

    file: str
    unit: str
    numbers: Integers

    def of(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.numbers[row]}"

    def refuse(self, cells: pl.Series, bad: pl.Series, reason: str) -> None:
        """Raise for the first of `cells` that is `bad`, if any is."""
        if bad.any():
            row = bad.arg_true()[0]
            cell = "an empty cell" if cells[row] is None else repr(cells.to_list()[row])[:80]
            raise Invalid(f"{self.of(row)}, column {cells.name!r}: {cell} {reason}")


class Chunk(NamedTuple):
    frame: pl.DataFrame
    places: Places


class Source(ABC):
    """A table in a file. `fraction` is how much of it the latest reading has covered."""

    columns: list[str]
    has_fixed_types = True  # Whether a column has the same type in every chunk.
    keeps_blank_rows = False  # In CSV: those with all their separators, except at the file's end.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fraction = 0.0
        # Labelled events say what is a feature, whatever its name, and what only rides along.
        self.event_features: set[str] = set()
        self.event_fields: set[str] = set()
        self.event_numbers: set[str] = set()
        self.untyped: set[str] = set()  # The columns in which the text "7" may be the number 7.

    @abstractmethod
    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """These columns, a few megabytes at a time. No chunk is empty."""

    def reads(self, columns: Sequence[str]) -> Iterator[Callable[[], Chunk]]:
        """A job that gives each chunk. A format that can, leaves the reading to the job."""
        return (partial(Chunk, *chunk) for chunk in self.chunks(columns))

    def find(self, name: str) -> str | None:
        return find_name(name, self.columns)

    def column(self, name: str, flag: str) -> str:
        """The column that the user means by `name`."""
        found = self.find(name)
        if found is None:
            raise Invalid(f"{flag}: {self.path} has no column {name!r}{hint(name, self.columns)}")
        return found

    def _blocks(self, size: int) -> Iterator[bytes]:
        for block, fraction in blocks(self.path, size):
            self.fraction = fraction
            yield block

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
    """`name` itself, or else the only one that differs in letter case or in spaces for `_`."""
    if name in known:
        return name
    alike = [other for other in known if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def fold(name: str) -> str:
    return name.casefold().replace(" ", "_")


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def hint(name: str, known: Sequence[str]) -> str:
    """The end of a message about an unknown name: the nearest one, or else those there are."""
    return suggestion(name, known) or f"; it has {listing(known)}"


def blocks(path: Path, size: int) -> Iterator[tuple[bytes, float]]:
    """A file's bytes, unzipped and without a byte-order mark, and the share of it read so far."""
    total = path.stat().st_size
    with path.open("rb") as stored:
        stream = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
        try:
            block = stream.read(size).removeprefix(b"\xef\xbb\xbf")
            while block:
                yield block, stored.tell() / total
                block = stream.read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Invalid(f"{path} is a damaged gzip file: {error}") from None
