"""Opens a table by what it holds, whatever its name."""

import os
from pathlib import Path

from penchant.errors import Invalid
from penchant.tables.delimited import Delimited
from penchant.tables.json_lines import JsonLines
from penchant.tables.parquet import Parquet
from penchant.tables.source import Source, blocks

_HEAD_BYTES = 4 * 2**20


def open_table(location: str | os.PathLike[str]) -> Source:
    path = Path(location)
    if path.is_dir():
        return Parquet(path)
    if not path.is_file():
        problem = "is a pipe or device; save it as a file" if path.exists() else "does not exist"
        raise Invalid(f"{path} {problem}")
    head, _ = next(blocks(path, _HEAD_BYTES), (b"", 1))
    start = head[:4096].lstrip()
    if not head.strip():
        raise Invalid(f"{path} is empty")
    if head.startswith(b"PAR1") and b"\x15" in head[:8]:
        return Parquet(path)
    if head.startswith(b"PK\x03\x04"):
        raise Invalid(f"{path} is a zip file or a workbook; save the table as CSV or Parquet")
    if start.startswith((b"{", b"[{", b"[\n", b"[\r")):
        return JsonLines(path)
    table = Delimited(path, head)
    if table.columns[0].startswith('{"'):
        raise Invalid(f"{path}, line 1: each line must be one JSON object, with no text above them")
    return table
