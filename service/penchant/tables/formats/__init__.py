"""Opens a table by what its files hold, whatever their names."""

import os
import re
from collections.abc import Sequence
from functools import reduce

from penchant.errors import Invalid
from penchant.locations import Location
from penchant.tables.formats.delimited import Delimited
from penchant.tables.formats.folders import File, files_at
from penchant.tables.formats.json_objects import JsonObjects
from penchant.tables.formats.parquet import Parquet
from penchant.tables.formats.text import TextFile
from penchant.tables.formats.union import Union
from penchant.tables.formats.vectors import Vectors, vectors_in
from penchant.tables.formats.wabbit import Wabbit, sniff
from penchant.tables.options import ReadOptions
from penchant.tables.source import Source

_UNREAD = {
    b"PK\x03\x04": "a zip file or a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1\0": "an Arrow file",
    b"Obj\x01": "an Avro file",
    b"SQLite format 3\0": "an SQLite database",
}


def open_table(
    locations: Location | Sequence[Location], options: ReadOptions | None = None
) -> Source:
    """Files, folders and globs, here or on S3, as one table with their rows in that order."""
    options = options or ReadOptions()
    given = [locations] if isinstance(locations, str | os.PathLike) else locations
    notes: list[str] = []
    found = [file for location in given for file in files_at(location, len(given) == 1, notes)]
    files = {file.path.resolve(): file for file in found}.values()
    opened = [(part, file.partition) for file in files if (part := _open(file, options))]
    path = ", ".join(map(str, given[:3])) + f" and {len(given) - 3} more" * (len(given) > 3)
    if not opened:
        raise Invalid(f"{path} is empty")
    if options.columns and not any(isinstance(part, Delimited) for part, _ in opened):
        raise Invalid(f"--columns is for CSV without a header, but {path} names its own columns")
    if options.quotes is not None and not any(isinstance(part, Delimited) for part, _ in opened):
        raise Invalid(f"--quotes and --no-quotes are for CSV, which {path} is not")
    if options.encoding and all(isinstance(part, Parquet) for part, _ in opened):
        raise Invalid(f"--encoding is for text, but {path} is Parquet")
    parts = [reduce(Vectors, vectors_in(part), part) for part, _ in opened]
    partitions = [partition for _, partition in opened]
    source = Union(path, parts, partitions) if parts[1:] or partitions[0] else parts[0]
    source.options = options
    source.notes += notes
    return source


def _open(file: File, options: ReadOptions) -> Source | None:
    """None for an empty file, as Spark leaves among its parts."""
    with file.path.open("rb") as stored:
        magic = stored.read(16)
    if magic.startswith(b"PAR1") and b"\x15" in magic[:8]:
        return Parquet(file.name, file.path)
    for sign, kind in _UNREAD.items():
        if magic.startswith(sign):
            raise Invalid(f"{file.name} is {kind}; save the table as CSV or Parquet")
    text = TextFile(file.name, file.path, options.encoding)
    if re.fullmatch(r"\s*(\[\s*\]\s*)?", text.head):
        return None
    if "\0" in text.head:
        list(text.pieces())  # It refuses this, with the line.
    if re.match(r"\s*(\{|\[\s*[{[])", text.head):
        return JsonObjects(text)
    if not options.columns and (dialect := sniff(text.head)):
        return Wabbit(text, is_libsvm=dialect == "libsvm")
    table = Delimited(text, options)
    if table.columns[0].startswith('{"'):
        raise Invalid(f"{file.name}, line 1: each line must be one JSON object, with no text above")
    return table
