"""The files that a path stands for: itself, a glob's matches, or the parts of a folder."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import polars as pl

from penchant.errors import Invalid
from penchant.locations import Location, fetched, is_remote
from penchant.tables.source import listing

_PARQUET = re.compile(r"[^.]*|.*\.(parquet|pq)", re.IGNORECASE)
_TEXT = re.compile(
    r"(?!readme)(part-[^.]*|.*\.(csv|tsv|txt|jsonl?|ndjson|vw|(lib)?svm))"
    r"(\.(gz|bz2|xz|zst|zip|snappy|lz4|deflate))?",
    re.IGNORECASE,
)
_DELTA_LOG = "_delta_log"
_OTHER_LOGS = {"Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}


class File(NamedTuple):
    name: str  # For messages.
    path: Path
    partition: dict[str, str | None]  # The columns that folders such as `day=2026-01-31` give.


def files_at(location: Location, is_alone: bool, notes: list[str]) -> list[File]:
    root = fetched(location)
    paths = [root] if root.exists() else _in_order(glob.glob(str(root), recursive=True))  # noqa: PTH207
    if not paths:
        raise Invalid(f"{location} does not exist")
    files = []
    for path in paths:
        if path != root and path.name[0] == "_":
            continue
        if path.is_dir() or path != root or not is_alone:
            _check_whole(path, location)
        if not path.is_dir() and not path.is_file():
            raise Invalid(f"{path} is a pipe or device; save it as a file")
        files += _parts(path, location, notes) if path.is_dir() else [(path, {})]
    # A copy from S3 goes by its object's name.
    bucket, key = re.findall(r"(\w+://[^/]*)/?(.*?)/*$|$", str(location))[0]
    copies = str(root).removesuffix(key).rstrip("/") if is_remote(location) else ""
    return [File(bucket + str(path).removeprefix(copies), path, values) for path, values in files]


def _in_order(paths: Iterable[Location]) -> list[Path]:
    """With day_2 before day_10."""
    return sorted(
        map(Path, paths),
        key=lambda path: [re.sub(r"\d+", lambda n: n[0].zfill(20), part) for part in path.parts],
    )


def _check_whole(path: Path, location: Location) -> None:
    """Tables with a log keep the files of rows that were deleted or updated."""
    if any((folder / _DELTA_LOG).is_dir() for folder in path.absolute().parents):
        raise Invalid(f"{location} is part of a Delta table; name the table's own folder")
    for kind, sign in _OTHER_LOGS.items():
        if any(path.glob(sign)) or any(path.parent.glob(sign)):
            raise Invalid(f"{location} is in an Apache {kind} table; export its rows as Parquet")


def _parts(folder: Path, name: Location, notes: list[str]) -> list[tuple[Path, dict[str, Any]]]:
    """Without markers such as _SUCCESS and .crc."""
    if (folder / _DELTA_LOG).is_dir():
        return _live_parts(folder, name)
    for inner in folder.rglob(_DELTA_LOG):
        raise Invalid(f"{name} holds the Delta table {inner.parent.name!r}; name that by itself")
    files = [
        file
        for file in _in_order(folder.rglob("*"))
        if not any(part[0] in "._" for part in file.relative_to(folder).parts) and file.is_file()
    ]
    parquet, text = (
        [one for one in files if kind.fullmatch(one.name)] for kind in (_PARQUET, _TEXT)
    )
    parts = parquet if any(file.suffix for file in parquet) else text or parquet
    if not parts:
        raise Invalid(f"{name} is a folder with no Parquet, CSV or JSON files")
    read = set(parts)
    if others := [one.name for one in files if one not in read and one.suffix != ".json"]:
        notes.append(f"Of the files in {name}, these were not read: {listing(others, 3)}.")
    return [(file, dict(_partition(file.relative_to(folder)))) for file in parts]


def _partition(file: Path) -> Iterator[tuple[str, str | None]]:
    for name, equals, value in (part.partition("=") for part in file.parts[:-1]):
        if equals:
            yield name, None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _live_parts(table: Path, name: Location) -> list[tuple[Path, dict[str, Any]]]:
    """The files that a Delta table's log has added and not removed, oldest first."""
    live: dict[str, dict[str, Any]] = {}
    settings: dict[str, str] = {}
    try:
        for action in _delta_actions(table / _DELTA_LOG):
            if added := action.get("add"):
                live[added["path"]] = added
            elif (removed := action.get("remove")) and not _is_replaced(removed, live):
                live.pop(removed["path"], None)
            elif about := action.get("metaData"):
                settings = _pairs(about.get("configuration"))
    except (ValueError, KeyError, pl.exceptions.PolarsError) as error:
        raise Invalid(f"{name} is a Delta table whose log cannot be read: {error}") from None
    for feature, is_used in {
        "deletion vectors": any(added.get("deletionVector") for added in live.values()),
        "column mapping": settings.get("delta.columnMapping.mode", "none") != "none",
        "files elsewhere": not all((table / unquote(path)).is_file() for path in live),
        "no rows": not live,
    }.items():
        if is_used:
            raise Invalid(f"{name} is a Delta table with {feature}; export its rows as Parquet")
    oldest = sorted(live.values(), key=lambda added: (added.get("modificationTime"), added["path"]))
    return [(table / unquote(one["path"]), _pairs(one.get("partitionValues"))) for one in oldest]


def _is_replaced(removed: dict[str, Any], live: dict[str, dict[str, Any]]) -> bool:
    """A commit may add a file with new deletion vectors before it removes the file as it was."""
    return bool(
        live.get(removed["path"], {}).get("deletionVector") != removed.get("deletionVector")
    )


def _delta_actions(log: Path) -> Iterator[dict[str, Any]]:
    """Those of the last checkpoint, and of each commit after it."""
    version = -1
    if (last := log / "_last_checkpoint").exists():
        version = msgspec.json.decode(last.read_bytes())["version"]
        parts = list(log.glob(f"{version:020}.checkpoint*.parquet"))
        actions = [row for part in parts for row in pl.read_parquet(part, glob=False).to_dicts()]
        if not actions or any(action.get("sidecar") for action in actions):
            raise ValueError(f"checkpoint {version} is missing, or of the second kind")
        yield from actions
    for commit in sorted(log.glob("[0-9]" * 20 + ".json")):
        if int(commit.stem) > version:
            if int(commit.stem) != (version := version + 1):
                raise ValueError(f"commit {version} is missing")
            yield from msgspec.json.Decoder(dict[str, Any]).decode_lines(commit.read_bytes())


def _pairs(mapping: Any) -> dict[str, Any]:
    """A map, which a Parquet checkpoint may give as a list."""
    is_list = isinstance(mapping, list)
    return {pair["key"]: pair["value"] for pair in mapping} if is_list else dict(mapping or {})
