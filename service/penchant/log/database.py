"""The SQLite file under the log: its connections, its checkpoints, and its room on the disk."""

import contextlib
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from penchant.errors import Invalid, LogUnavailable
from penchant.log.interface import LogFull

_FORMAT = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
  model TEXT, stream TEXT, stamp INTEGER, place INTEGER, data BLOB,
  PRIMARY KEY (model, stream, stamp, place));
CREATE TABLE IF NOT EXISTS streams (
  model TEXT, stream TEXT, stamp INTEGER, place INTEGER, added INTEGER, size INTEGER,
  PRIMARY KEY (model, stream));
CREATE TABLE IF NOT EXISTS notes (
  model TEXT, name TEXT, expires INTEGER, value BLOB, PRIMARY KEY (model, name));
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_WAL_BYTES = 8 * 2**20  # Past this, the write-ahead log is checkpointed into the file.
_RESERVE_BYTES = 8 * 2**20  # Appends leave the learner this much of the disk, to drain the log.
_SHRINK_BYTES = 4 * 2**20  # Given back at a time, since other writers wait meanwhile.
_REWRITE_BYTES = 64 * 2**20  # The most content that is copied to make a file shrinkable.


class Database:
    def __init__(self, path: Path) -> None:
        self._path, self._wal = path, path.with_name(f"{path.name}-wal")
        self._full = f"the disk that holds {path} is full"
        self._own = threading.local()
        self._writing = threading.Lock()  # SQLite's own wait for a lock sleeps in long steps.

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._reaching(), self._connection() as db:
            db.execute("BEGIN")
            yield db

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._reaching(), self._writing:
            db = self._connection()
            if self._wal.exists() and self._wal.stat().st_size > _WAL_BYTES:
                self._checkpoint(db)
            try:
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    yield db
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                    self._checkpoint(db)  # The next write can then use the WAL's room again.
                    raise LogFull(self._full) from None
                raise

    def shortage(self, db: sqlite3.Connection, size: int = 0) -> str | None:
        """Why `size` more bytes must not be appended. They go to the WAL, and then the file."""
        return self._full if self._room(db) - 2 * size < _RESERVE_BYTES else None

    def shrink(self) -> None:
        """Give free pages back to the disk, if they are most of the file or the disk needs them."""
        with self._reaching(), contextlib.suppress(sqlite3.OperationalError), self._writing:
            db = self._connection()
            free = _bytes(db, "freelist_count")
            used = _bytes(db, "page_count") - free
            if free < 2**20 or (free < used and not self.shortage(db)):
                return
            if _pragma(db, "auto_vacuum"):
                pages = _SHRINK_BYTES // _pragma(db, "page_size")
                db.executescript(f"PRAGMA incremental_vacuum({pages})")
            elif used < min(_REWRITE_BYTES, shutil.disk_usage(self._path).free / 2):
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            else:
                return
            self._checkpoint(db)

    def _room(self, db: sqlite3.Connection) -> int:
        """What the disk will have left once the file has grown by what the WAL holds."""
        growth = max(_bytes(db, "page_count") - self._path.stat().st_size, 0)
        return shutil.disk_usage(self._path).free - growth

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        """Copy the WAL into the file, with every writer locked out.

        Up to 3.51.2, SQLite can lose a commit that is made while a checkpoint starts
        (sqlite.org/wal.html#walresetbug). So its automatic ones, which take no such lock, are off.
        """
        with db:
            db.execute("BEGIN IMMEDIATE")
            if self._room(db) >= 0:  # One that fails half-way would only take the last of the disk.
                with (
                    contextlib.suppress(sqlite3.OperationalError),
                    contextlib.closing(self._connect()) as other,
                ):
                    other.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise LogUnavailable(f"cannot use the log at {self._path}: {error}") from None

    def _connection(self) -> sqlite3.Connection:
        """This thread's. It follows the path, or feedback would go on into a deleted file."""
        inode = None
        with contextlib.suppress(FileNotFoundError):
            inode = self._path.stat().st_ino
        if inode is None or inode != getattr(self._own, "inode", None):
            self._own.connection = self._connect()
            self._own.inode = inode or self._path.stat().st_ino
        connection: sqlite3.Connection = self._own.connection
        return connection

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self._path, timeout=5, isolation_level=None)
        if (found := _pragma(db, "user_version")) > _FORMAT:
            raise Invalid(f"{self._path} has format {found}; this Penchant reads up to {_FORMAT}")
        if not found:
            db.execute("PRAGMA page_size = 32768")
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")  # A 202 means that the click is on the disk.
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        if not found:
            db.executescript(_SCHEMA)
        return db


def _pragma(db: sqlite3.Connection, name: str) -> int:
    value: int = db.execute(f"PRAGMA {name}").fetchone()[0]
    return value


def _bytes(db: sqlite3.Connection, pages: str) -> int:
    return _pragma(db, pages) * _pragma(db, "page_size")
