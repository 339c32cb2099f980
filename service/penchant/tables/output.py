"""Writes a table a frame at a time. The file appears whole, or not at all."""

import contextlib
import gzip
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
from polars.io.plugins import register_io_source

from penchant.errors import Invalid
from penchant.saving import whole_or_nothing

_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# What a spreadsheet would run. Ids such as -17 or -Xk_3 can run nothing, and must keep matching.
_FORMULA = r"^([=@\t\r]|[+-].*[^\w.-])"


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse a path that cannot be written, before any long work."""
    _format_of(path)
    if path.is_dir():
        raise Invalid(f"--out: {path} is a folder")
    if not path.parent.is_dir():
        raise Invalid(f"--out: there is no folder {path.parent}")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise Invalid(f"--out: {path} is being read; name another file")


def write_table(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """The frames, of which there is at least one, share a schema."""
    kind = _format_of(path)
    with _opened(path) as file:
        if kind == "parquet":
            _write_parquet(file, iter(frames))
            return
        for number, frame in enumerate(frames):
            if kind == "json":
                frame.write_ndjson(file)
            else:
                separator = "," if kind == "csv" else "\t"
                _as_inert(frame).write_csv(file, include_header=not number, separator=separator)


def _format_of(path: Path) -> str:
    kind = _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind is None or (kind == "parquet" and path.suffix.lower() == ".gz"):
        raise Invalid(f"--out: {path} must end in .parquet, or in .csv, .tsv or .jsonl (and .gz)")
    return kind


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with whole_or_nothing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile(path.stem, "wb", 1, file, mtime=0) as zipped:
                yield cast(IO[bytes], zipped)
        else:
            yield file


def _as_inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps text that looks like a formula as text in a spreadsheet."""
    for name, dtype in frame.schema.items():
        if dtype.is_nested():
            raise Invalid(f"column {name!r} holds lists; write .parquet or .jsonl")
    frame = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    headers = pl.Series(frame.columns).str.replace(_FORMULA, "'$1")
    return frame.rename(dict(zip(frame.columns, headers, strict=True)))


def _write_parquet(file: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    failures: list[BaseException] = []  # polars would wrap them in errors of its own.

    def supply(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield from itertools.chain([first], frames)
        except Exception as error:
            failures.append(error)

    rows = max(2**22 // first.width, 1000)
    register_io_source(supply, schema=first.schema).sink_parquet(file, row_group_size=rows)
    if failures:
        raise failures[0]
