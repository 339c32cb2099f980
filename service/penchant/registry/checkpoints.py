"""A model's checkpoints: what a line had learned at some revision."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from penchant.errors import Conflict, Unreadable
from penchant.registry import folders, records
from penchant.registry.records import Manifest
from penchant.registry.store import Store

_STAMP = "%Y%m%dT%H%M%S.%fZ"
_OURS = re.compile(r"[^/]+/\d+-\d{8}T\d{6}\.\d{6}Z/[^/]+")
_ORPHANED_AFTER = timedelta(hours=1)
REACH = timedelta(days=14)  # Past this age, a line keeps one checkpoint.
# Up to each age, a line keeps the last checkpoint of each period.
_THINNING = (
    (timedelta(minutes=1), timedelta(seconds=2)),
    (timedelta(minutes=10), timedelta(minutes=2)),
    (timedelta(hours=1), timedelta(minutes=10)),
    (timedelta(days=1), timedelta(hours=2)),
    (REACH, timedelta(days=1)),
)
# The likeliest times to return to are those just before the release that ended a line.
_BEFORE_THE_END = (timedelta(seconds=5), timedelta(minutes=1))


class Checkpoint(NamedTuple):
    line: str
    revision: int
    created: datetime  # When the line reached this state, which may be before it was written.

    @property
    def path(self) -> str:
        return f"{self.line}/{self.revision:012d}-{self.created.strftime(_STAMP)}"

    @classmethod
    def at_path(cls, path: str) -> Checkpoint:
        line, folder = path.split("/")[:2]
        revision, stamp = folder.split("-")
        return cls(line, int(revision), datetime.fromisoformat(stamp))


class Checkpoints:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._root = f"{name}/checkpoints"

    def all(self) -> list[Checkpoint]:
        """By line, then by revision."""
        return _whole(self._files())

    def of_line(self, line: str) -> list[Checkpoint]:
        paths = (f"{line}/{path}" for path in self._store.files(f"{self._root}/{line}"))
        return _whole(filter(_OURS.fullmatch, paths))

    def folder(self, checkpoint: Checkpoint) -> str:
        return f"{self._root}/{checkpoint.path}"

    def save(self, checkpoint: Checkpoint, manifest: Manifest, content: bytes) -> None:
        with contextlib.suppress(Conflict):  # Two learners may both store a line that has ended.
            folders.write(self._store, self.folder(checkpoint), manifest, content)

    def fork(self, checkpoint: Checkpoint, line: str) -> None:
        """Make `checkpoint` the first state of a new line."""
        folder = self.folder(checkpoint)
        manifest = folders.read_manifest(self._store, folder)
        if (content := self._store.read(f"{folder}/{manifest.tensors}")) is None:
            raise Unreadable(f"{folder}/{manifest.tensors} is missing")
        self.save(checkpoint._replace(line=line), manifest, content)

    def thin(self, live_lines: list[str], moment: datetime | None = None) -> None:
        """Keep the last state of every line, and ever fewer of the older ones.

        The line that learned last counts as live: the caller may have been frozen while another
        took over.
        """
        moment, files = moment or records.now(), self._files()
        checkpoints = set(_whole(files))
        latest = max((found.created for found in checkpoints), default=None)
        kept: set[Checkpoint] = set()
        for place, (line, own) in enumerate(groupby(sorted(checkpoints), lambda one: one.line)):
            saved = list(own)
            is_live = line in live_lines or saved[-1].created == latest
            kept.update(saved[-2:] if is_live else saved[-1:], _by_age(saved, moment))
            if is_live or place == 0:
                kept.update(_by_doubling(saved, moment))
        for path in sorted(files, key=lambda path: not _is_manifest(path)):
            owner = Checkpoint.at_path(path)
            being_written = owner not in checkpoints and moment - files[path] < _ORPHANED_AFTER
            if owner not in kept and not being_written:
                self._store.delete(f"{self._root}/{path}")
        self._sweep_unfinished_files(moment)

    def _files(self) -> dict[str, datetime]:
        """Without whatever else somebody has put there."""
        files = self._store.files(self._root)
        return {path: written for path, written in files.items() if _OURS.fullmatch(path)}

    def _sweep_unfinished_files(self, moment: datetime) -> None:
        """On a disk a killed writer leaves `name#1` behind, which listings do not show."""
        folder = self._store.folder
        for file in (folder / self._root).glob("*/*/*#[0-9]*") if folder else ():
            with contextlib.suppress(OSError):
                if file.stat().st_mtime < (moment - _ORPHANED_AFTER).timestamp():
                    file.unlink()
                    file.parent.rmdir()


def _by_age(saved: list[Checkpoint], moment: datetime) -> Iterator[Checkpoint]:
    """Those of one line that were its state at some time which is still worth returning to."""
    marks = [moment - REACH, *(saved[-1].created - span for span in _BEFORE_THE_END)]
    for checkpoint, following in pairwise(saved):
        start, end = checkpoint.created, following.created
        period = next((period for age, period in _THINNING if moment - end < age), None)
        if period and (
            checkpoint is saved[0]
            or _slot(start, period) != _slot(end, period)
            or any(start <= mark < end for mark in marks)
        ):
            yield checkpoint


def _by_doubling(saved: list[Checkpoint], moment: datetime) -> Iterator[Checkpoint]:
    """The last before each doubling of the revision.

    A young line changes fast, above all a model's first, which may have begun empty.
    """
    for checkpoint, following in pairwise(saved):
        doubles = checkpoint.revision.bit_length() < following.revision.bit_length()
        if doubles and moment - following.created < REACH:
            yield checkpoint


def _slot(time: datetime, period: timedelta) -> float:
    return time.timestamp() // period.total_seconds()


def _is_manifest(path: str) -> bool:
    return path.endswith(f"/{folders.MANIFEST}")


def _whole(paths: Iterable[str]) -> list[Checkpoint]:
    return sorted(Checkpoint.at_path(path) for path in paths if _is_manifest(path))
