"""When the learner stores its lines in the registry, and so how much of `updates` it may trim."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import msgspec

from penchant.errors import Unreadable
from penchant.log.interface import START, Log, Position, Survey
from penchant.logs import Trouble, logger
from penchant.model.model import Model
from penchant.online.commits import Progress
from penchant.online.fold import Fold
from penchant.online.replica import Place, Replica, catch_up, head_of, load_replica
from penchant.registry import folders, records
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.lines import first_arm
from penchant.registry.records import Manifest, Release
from penchant.registry.registry import Registry

_Frozen = tuple[Checkpoint, Manifest, bytes]

_BYTES_PER_SECOND = 2**20  # A quiet model's checkpoints write about this much.
_LONGEST_WAIT = 60
# A bucket bills by the request. But a young line changes fast, so there the wait grows by doubling.
_SHORTEST_WAIT, _BUCKET_WAIT = 2, 30
_LEAST_UPDATE_BYTES = 64 * 2**20
_IDLE_UPDATE_BYTES = 2**20  # More than this in a quiet log is worth a second checkpoint.


class Checkpointer:
    def __init__(self, registry: Registry, name: str) -> None:
        self._registry, self._name = registry, name
        self._checkpoints = registry.checkpoints(name)
        self._shortest_wait = _SHORTEST_WAIT
        self._writer = ThreadPoolExecutor(1, f"checkpoints-{name}")
        self._writing: Future[None] | None = None
        self._started = time.monotonic()
        self._update_bytes = 0  # Committed since the last checkpoint.
        self._covered_bytes = 0  # Committed between the last two.
        self._reached = records.now()  # When the lines last learned something.
        self._stored = START
        self.needless = START  # Updates before this are behind two stored checkpoints.
        self.trouble = Trouble(f"checkpoint of {name}")

    def resume(self, fold: Fold) -> None:
        """Begin a term. Positions from an earlier one may be those of another log."""
        wait([self._writing] if self._writing else [])
        self.needless = self._stored = START
        self._reached = records.now()
        if any(map(self._is_unsaved, fold.lines)):
            self._update_bytes = _LEAST_UPDATE_BYTES  # Unknown, so taken to be many.

    def is_behind(self) -> bool:
        """Whether the last checkpoint failed or is still being written."""
        return bool(self.trouble.reason or (self._writing and not self._writing.done()))

    def committed(self, update_bytes: int) -> None:
        self._update_bytes += update_bytes
        if update_bytes:
            self._reached = records.now()

    def due(self, fold: Fold) -> bool:
        if self._writing and not self._writing.done():
            return False
        size = sum(line.model.table.data.nbytes for line in fold.lines)
        pause = min(max(size / _BYTES_PER_SECOND, self._shortest_wait), _LONGEST_WAIT)
        waited = time.monotonic() - self._started >= pause
        if self.trouble.reason:
            return waited
        if waited and (self._update_bytes or self._covered_bytes > _IDLE_UPDATE_BYTES):
            return True
        return self._update_bytes > max(2 * size, _LEAST_UPDATE_BYTES)

    def start(self, fold: Fold, updates: Position) -> Future[None]:
        """Copy the lines as last committed, and write them in the background."""
        frozen = [_frozen(line, fold.progress, updates, self._reached) for line in fold.lines]
        self._reached += timedelta(microseconds=1)  # The same state again gets another folder.
        if not self._registry.store.folder:
            self._shortest_wait = min(2 * self._shortest_wait, _BUCKET_WAIT)
        self._started = time.monotonic()
        self._covered_bytes, self._update_bytes = self._update_bytes, 0
        self._writing = self._writer.submit(self._write, frozen, updates)
        return self._writing

    def flush(self, fold: Fold, updates: Position) -> None:
        """Start a checkpoint now, if anything was learned since the last."""
        if self._update_bytes or self.trouble.reason:
            self.start(fold, updates)

    def retire(self, fold: Fold, release: Release, updates: Position) -> None:
        """Store the lines that `release` ends, in the caller's thread.

        It must return before a commit leaves them out. A line that is not in the log's head is
        then always whole in its last checkpoint, from which a rollback resumes it.
        """
        for line in fold.lines:
            if line.line not in [arm.line for arm in release.arms]:
                self._store_last(line, fold.progress, updates, self._reached)
                self._shortest_wait = _SHORTEST_WAIT

    def retire_abandoned(self, release: Release, log: Log, survey: Survey) -> None:
        """As `retire`, for the lines that ended while no learner was there to store them."""
        head, updates = head_of(survey), survey.extents["updates"].last
        committed = min(datetime.fromtimestamp(updates[0] / 1000, UTC), records.now())
        for name in head.lines.keys() - {arm.line for arm in release.arms}:
            try:
                if arm := first_arm(self._registry, self._name, name):
                    line, place = load_replica(self._registry, self._name, arm, Model)
                    catch_up(line, place, log, survey)
                    self._store_last(line, head.progress, updates, committed)
            except Unreadable as error:  # The release may well be the cure for that.
                logger.warning("%s: cannot store a line that has ended: %s", self._name, error)

    def close(self) -> None:
        self._writer.shutdown()

    def _store_last(
        self, line: Replica[Model], progress: Progress, updates: Position, reached: datetime
    ) -> None:
        if self._is_unsaved(line):
            self._checkpoints.save(*_frozen(line, progress, updates, reached))

    def _is_unsaved(self, line: Replica[Model]) -> bool:
        saved = self._checkpoints.of_line(line.line)
        return line.state.revision > (saved[-1].revision if saved else 0)

    def _write(self, frozen: list[_Frozen], updates: Position) -> None:
        try:
            for checkpoint, manifest, content in frozen:
                self._checkpoints.save(checkpoint, manifest, content)
            self.needless, self._stored = self._stored, updates
            self._checkpoints.thin([checkpoint.line for checkpoint, _, _ in frozen])
        except Exception as error:
            self.trouble.report(error)
            raise
        self.trouble.clear()


def _frozen(
    line: Replica[Model], progress: Progress, updates: Position, reached: datetime
) -> _Frozen:
    place = msgspec.to_builtins(Place(line.state, progress, updates))
    origin = f"checkpoint of version {line.version}"
    manifest = Manifest(origin=origin, spec=line.model.spec, details=place)
    checkpoint = Checkpoint(line.line, line.state.revision, reached)
    return checkpoint, *folders.freeze(manifest, line.model.snapshot())
