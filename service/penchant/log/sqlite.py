"""The log in one SQLite file, for processes that share a machine."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from penchant.errors import Conflict
from penchant.log.clock import Clock
from penchant.log.database import Database
from penchant.log.interface import (
    CLEARED,
    START,
    SURVEYED,
    Entry,
    Extent,
    LogFull,
    Position,
    Stream,
    Survey,
)

FILE_NAME = "log.sqlite3"
_NEVER = 2**62


class SqliteBackend:
    def __init__(self, folder: str | Path) -> None:
        self._database = Database(Path(folder).expanduser().resolve() / FILE_NAME)

    def log(self, name: str) -> SqliteLog:
        return SqliteLog(self._database, name)

    def check(self) -> list[str]:
        with self._database.reading():
            return []


class SqliteLog:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name

    def append(self, stream: Stream, entries: Sequence[bytes]) -> None:
        with self._timed_write() as (db, now):
            if shortage := self._database.shortage(db, sum(map(len, entries))):
                raise LogFull(shortage)
            for data in entries:
                self._add(db, stream, data, now)

    def read(self, stream: Stream, after: Position, until: Position, count: int) -> list[Entry]:
        with self._database.reading() as db:
            found = db.execute(
                "SELECT stamp, place, data FROM entries WHERE model = ? AND stream = ? "
                "AND (stamp, place) > (?, ?) AND (stamp, place) <= (?, ?) "
                "ORDER BY stamp, place LIMIT ?",
                (self._name, stream, *after, *until, count),
            )
            return [((stamp, place), data) for stamp, place, data in found]

    def trim(self, stream: Stream, before: Position) -> None:
        older = "FROM entries WHERE model = ?1 AND stream = ?2 AND (stamp, place) < (?3, ?4)"
        with self._database.writing() as db:
            place = (self._name, stream, *before)
            (size,) = db.execute(f"SELECT sum(length(data)) {older}", place).fetchone()
            if size is not None:
                db.execute(f"DELETE {older}", place)
                db.execute(
                    "UPDATE streams SET size = size - ? WHERE model = ? AND stream = ?",
                    (size, self._name, stream),
                )
        self._database.shrink()

    def survey(self) -> Survey:
        with self._database.reading() as db:
            stored, clock, machine = self._clock(db)
            extents = {stream: self._extent(db, stream) for stream in SURVEYED}
            head, leased = self._note(db, "head"), bool(self._note(db, "lease"))
            now, full = clock.time(machine), self._database.shortage(db)
        if clock != stored:  # It stands still until its new lead is stored.
            with self._timed_write():
                pass
        return Survey(now, head, leased, extents, now - machine, full)

    def lease(self, token: str, seconds: float) -> bool:
        with self._timed_write() as (db, _):
            if self._note(db, "lease") not in (None, token.encode()):
                return False
            holder = token.encode() if seconds else None
            self._set_note(db, "lease", holder, _now() + int(seconds * 1000))
            return True

    def commit(
        self, token: str, parent: bytes | None, head: bytes, entries: Sequence[tuple[Stream, bytes]]
    ) -> Position:
        with self._timed_write() as (db, now):
            if self._note(db, "lease") != token.encode() or self._note(db, "head") != parent:
                raise Conflict("the commit was refused: the lease or the head has changed")
            self._set_note(db, "head", head or None)
            return [START, *(self._add(db, stream, data, now) for stream, data in entries)][-1]

    def post_report(self, report: bytes) -> None:
        with self._database.writing() as db:
            self._set_note(db, "report", report)

    def report(self) -> bytes | None:
        with self._database.reading() as db:
            return self._note(db, "report")

    def clear(self) -> None:
        with self._timed_write() as (db, _):
            if self._note(db, "lease"):
                raise Conflict("a learner leads")
            db.execute("DELETE FROM notes WHERE model = ?", (self._name,))
            for table in ("entries", "streams"):
                db.executemany(
                    f"DELETE FROM {table} WHERE model = ? AND stream = ?",
                    [(self._name, stream) for stream in CLEARED],
                )

    @contextlib.contextmanager
    def _timed_write(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        """A transaction, and the log's time, below which no later one will be."""
        with self._database.writing() as db:
            stored, clock, machine = self._clock(db)
            now = clock.time(machine)
            if set_back := now - stored.time(machine):  # A lease ends by the machine's clock.
                db.execute(
                    "UPDATE notes SET expires = expires - ? WHERE model = ? AND name = 'lease'",
                    (set_back, self._name),
                )
            self._set_note(db, "clock", msgspec.json.encode(clock._replace(latest=now)))
            yield db, now

    def _clock(self, db: sqlite3.Connection) -> tuple[Clock, Clock, int]:
        """As it is stored, as it should be now, and the machine's time."""
        stored = msgspec.json.decode(self._note(db, "clock") or b"[]", type=Clock)
        (stamp,) = db.execute(
            "SELECT max(stamp) FROM streams WHERE model = ?", (self._name,)
        ).fetchone()
        machine = _now()
        return stored, stored.reaching(stamp or 0, machine), machine

    def _add(self, db: sqlite3.Connection, stream: Stream, data: bytes, now: int) -> Position:
        (stamp, place), added, size = self._extent(db, stream)
        position = max((now, 0), (stamp, place + 1))
        place_in_log = (self._name, stream, *position)
        db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (*place_in_log, data))
        db.execute(
            "REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?)",
            (*place_in_log, added + 1, size + len(data)),
        )
        return position

    def _extent(self, db: sqlite3.Connection, stream: Stream) -> Extent:
        row = db.execute(
            "SELECT stamp, place, added, size FROM streams WHERE model = ? AND stream = ?",
            (self._name, stream),
        ).fetchone()
        return Extent((row[0], row[1]), row[2], row[3]) if row else Extent()

    def _note(self, db: sqlite3.Connection, name: str) -> bytes | None:
        row = db.execute(
            "SELECT value FROM notes WHERE model = ? AND name = ? AND expires > ?",
            (self._name, name, _now()),
        ).fetchone()
        return row[0] if row else None

    def _set_note(
        self, db: sqlite3.Connection, name: str, value: bytes | None, expires: int = _NEVER
    ) -> None:
        db.execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", (self._name, name, expires, value))


def _now() -> int:
    return time.time_ns() // 1_000_000
