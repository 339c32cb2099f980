"""Each settled example goes into the archive exactly once.

Examples enter the log in the commit that learns them. A file takes the next number, only if that
is free, and records how far into the log it reaches; so a crash or a rival writes nothing twice.
"""

import re
import threading
import time
from collections.abc import Iterator

from penchant.errors import Conflict
from penchant.log.interface import START, Log, Position
from penchant.log.pages import Pages
from penchant.logs import Trouble
from penchant.online.archive.records import Page, names_in, next_filing, paginate
from penchant.online.commits import commit_id
from penchant.online.examples import Batch
from penchant.online.fold import Fold
from penchant.online.wire import seal
from penchant.registry.store import Store

_FILE_BYTES = 32 * 2**20  # In the log; Parquet takes about a tenth of that.
_FILE_SECONDS = 300
_RETRY_SECONDS = 5
_MANY_NAMES = 1000  # With more, it pays to find out which of them a commit has.


class Archiver:
    """For one term of a leader. Without a location it does nothing."""

    def __init__(self, name: str, log: Log, location: str | None) -> None:
        self.trouble = Trouble(f"archive of {name}")
        self._name, self._log = name, log
        self._store = Store(location) if location else None
        self._commit, self._size = commit_id(), 0
        self._pages: list[Page] = []
        self._written: tuple[int, Position] | None = None  # The last file's number and end.
        self._writer: threading.Thread | None = None
        self._started = time.monotonic()

    @property
    def is_full(self) -> bool:
        """Whether a file's worth is waiting for the next commit."""
        return self._size >= _FILE_BYTES

    def observe(self, fold: Fold, batch: Batch) -> None:
        if self._store:
            for page, size in paginate(batch, fold.lines[0].line, self._commit):
                self._pages.append(page)
                self._size += size

    def take_entries(self, fold: Fold) -> Iterator[bytes]:
        """The last of these must be written with the commit, and the others before it."""
        pages, self._pages, self._commit, self._size = self._pages, [], commit_id(), 0
        if pages:
            encoder = fold.lines[0].model.encoder
            has_many = len(encoder.table) > _MANY_NAMES
            pages[-1].kinds = encoder.kinds(names_in(pages) if has_many else encoder.names[1:])
        return map(seal, pages)

    def tend(self, waiting_bytes: int) -> None:
        """Write files in the background once enough has waited, or waited long enough."""
        if not self._store or (self._writer and self._writer.is_alive()):
            return
        waited = time.monotonic() - self._started
        if self.trouble.reason:
            due = waited >= _RETRY_SECONDS
        else:
            due = waiting_bytes >= _FILE_BYTES or waited >= _FILE_SECONDS
        if due:
            self._started = time.monotonic()
            self._writer = threading.Thread(target=self._drain, daemon=True)
            self._writer.start()

    def flush(self) -> None:
        """Write all that is committed now."""
        if self._writer:
            self._writer.join()
        if self._store:
            self._drain()

    def _drain(self) -> None:
        try:
            survey = self._log.survey()
            while self._write_file(survey.extents["examples"].last, survey.ahead):
                pass
            self.trouble.clear()
        except Exception as error:
            self._written = None  # The file may be there after all, or a rival's.
            if not isinstance(error, Conflict):
                self.trouble.report(error)

    def _write_file(self, until: Position, lead: int) -> bool:
        from penchant.online.archive.parquet import to_parquet  # Only here is polars needed.

        assert self._store
        number, after = self._written = self._written or self._last_file(self._store)
        self._log.trim("examples", (after[0], after[1] + 1))
        filing = next_filing(Pages(self._log, "examples").scan(after, until), _FILE_BYTES)
        if filing:
            self._store.create(f"{self._name}/{number + 1:09d}.parquet", to_parquet(filing, lead))
            self._written = number + 1, filing.end
        return filing is not None

    def _last_file(self, store: Store) -> tuple[int, Position]:
        from penchant.online.archive.parquet import end_of

        found = (re.fullmatch(r"(\d{9})\.parquet", path) for path in store.files(self._name))
        number, path = max(((int(one[1]), one[0]) for one in found if one), default=(0, ""))
        content = store.read(f"{self._name}/{path}") if number else None
        return number, end_of(content) if content else START
