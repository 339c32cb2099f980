"""A model's checkpoints: what a line had learned at some revision."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from penchant.registry import folders
from penchant.registry.records import Manifest, now
from penchant.registry.store import Store

_STAMP = "%Y%m%dT%H%M%S.%fZ"
_OURS = re.compile(r"[^/]+/\d+-\d{8}T\d{6}\.\d{6}Z/[^/]+")
_ORPHANED_AFTER = timedelta(hours=1)
# Up to each age, a line keeps one checkpoint for each period.
_THINNING = (
    (timedelta(minutes=1), timedelta(seconds=2)),
    (timedelta(minutes=10), timedelta(minutes=2)),
    (timedelta(hours=1), timedelta(minutes=10)),
    (timedelta(days=1), timedelta(hours=2)),
    (timedelta(days=14), timedelta(days=1)),
)


class Checkpoint(NamedTuple):
    line: str
    revision: int
    created: datetime

    @property
    def path(self) -> str:
        return f"{self.line}/{self.revision:012d}-{self.created.strftime(_STAMP)}"

    @classmethod
    def at_path(cls, path: str) -> "Checkpoint":
        line, folder = path.split("/")[:2]
        revision, stamp = folder.split("-")
        return cls(line, int(revision), datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC))


class Checkpoints:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._root = f"{name}/checkpoints"

    def all(self) -> list[Checkpoint]:
        """By line, then by revision."""
        return _whole(self._files())

    def of_line(self, line: str) -> list[Checkpoint]:
        return [checkpoint for checkpoint in self.all() if checkpoint.line == line]

    def folder(self, checkpoint: Checkpoint) -> str:
        return f"{self._root}/{checkpoint.path}"

    def save(self, checkpoint: Checkpoint, manifest: Manifest, content: bytes) -> None:
        folders.write(self._store, self.folder(checkpoint), manifest, content)

    def thin(self, live_lines: list[str], moment: datetime | None = None) -> None:
        """Keep the two newest of each live line, and ever fewer of the older ones.

        Later lines count as live: the caller may have been frozen while another took over.
        """
        moment, files = moment or now(), self._files()
        checkpoints = _whole(files)
        later = {found.line for found in checkpoints if found.line > max(live_lines, default="~")}
        kept = {
            checkpoint
            for line in later.union(live_lines)
            for checkpoint in [found for found in checkpoints if found.line == line][-2:]
        }
        kept.update(_thinned(checkpoints, moment))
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


def _thinned(checkpoints: list[Checkpoint], moment: datetime) -> Iterable[Checkpoint]:
    firsts: dict[tuple[str, timedelta, float], Checkpoint] = {}
    for checkpoint in sorted(checkpoints, key=lambda found: found.created):
        periods = (period for age, period in _THINNING if moment - checkpoint.created < age)
        if period := next(periods, None):
            slot = checkpoint.created.timestamp() // period.total_seconds()
            firsts.setdefault((checkpoint.line, period, slot), checkpoint)
    return firsts.values()


def _is_manifest(path: str) -> bool:
    return path.endswith(f"/{folders.MANIFEST}")


def _whole(paths: Iterable[str]) -> list[Checkpoint]:
    return sorted(Checkpoint.at_path(path) for path in paths if _is_manifest(path))
