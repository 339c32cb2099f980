"""What the user's flags say about how a table is written. Importing it loads no library."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class ReadOptions(NamedTuple):
    columns: Sequence[str] = ()  # For a file with no header.
    lists: Mapping[str, str | None] = {}  # Each column's separator, where one was given.
    time_format: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # A point or a comma.
    quotes: bool | None = None  # Whether a quote can enclose a cell.
