"""Writes a table a frame at a time. The file appears whole, or not at all."""

import contextlib
import glob
import gzip
import itertools
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
from polars.io.plugins import register_io_source

from penchant.errors import Invalid
from penchant.locations import Location, check_remote, is_remote, writing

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


def check_output(location: Location, *inputs: Location | None) -> None:
    """Refuse a path that cannot be written, before any long work."""
    _format_of(location)
    path, given = Path(location), [one for one in inputs if one]
    if is_remote(location):
        is_read = check_remote(location) in map(check_remote, filter(is_remote, given))
    elif path.is_dir():
        raise Invalid(f"--out: {path} is a folder")
    elif not path.parent.is_dir():
        raise Invalid(f"--out: there is no folder {path.parent}")
    else:
        files = [file for one in given for file in (one, *glob.glob(str(one)))]  # noqa: PTH207
        is_read = path.exists() and any(Path(one).exists() and path.samefile(one) for one in files)
    if is_read:
        raise Invalid(f"--out: {location} is being read; name another file")


def write_table(location: Location, frames: Iterable[pl.DataFrame]) -> None:
    """The frames, of which there is at least one, share a schema."""
    kind = _format_of(location)
    with _opened(location) as file:
        if kind == "parquet":
            _write_parquet(file, iter(frames))
            return
        for number, frame in enumerate(frames):
            if kind == "json":
                frame.write_ndjson(file)
            else:
                separator = "," if kind == "csv" else "\t"
                if not number:
                    names = pl.Series(frame.columns).str.replace(_FORMULA, "'$1")
                    frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
                _as_inert(frame).write_csv(file, include_header=not number, separator=separator)


def _format_of(location: Location) -> str:
    path = Path(location)
    kind = _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind is None or (kind == "parquet" and path.suffix.lower() == ".gz"):
        raise Invalid(
            f"--out: {location} must end in .parquet, or in .csv, .tsv or .jsonl (and .gz)"
        )
    return kind


@contextlib.contextmanager
def _opened(location: Location) -> Iterator[IO[bytes]]:
    path = Path(location)
    with writing(location) as file:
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
    return frame.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))


def _write_parquet(file: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    failures: list[BaseException] = []  # polars would wrap them in errors of its own.
    stopped = threading.Event()

    def supply(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            every = itertools.chain([first], frames)
            yield from itertools.takewhile(lambda _: not stopped.is_set(), every)
        except Exception as error:
            failures.append(error)

    rows = max(2**22 // first.width, 1000)
    sink = register_io_source(supply, schema=first.schema).sink_parquet
    # The main thread stays in Python, where signals reach it.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(lambda: sink(file, row_group_size=rows)).result()
        finally:
            stopped.set()
    if failures:
        raise failures[0]
