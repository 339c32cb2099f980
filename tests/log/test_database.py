"""The SQLite file: how it is checkpointed, and that it shrinks."""

import contextlib
import sqlite3

import pytest

from penchant.log.interface import END, START
from penchant.log.sqlite import FILE_NAME, SqliteBackend
from tests.faults.make_fixtures import FIXTURES

MEGABYTE = b"x" * 2**20


def test_the_file_is_written_to_only_while_no_other_process_can_commit(tmp_path, monkeypatch):
    """SQLite's WAL-reset bug needs a commit during a checkpoint, and only those write the file."""
    path, connect, locked_out = tmp_path / FILE_NAME, sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with contextlib.closing(connect(path, timeout=0)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    locked_out.append(False)
                except sqlite3.OperationalError:
                    locked_out.append(True)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(try_to_write)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    log = SqliteBackend(tmp_path).log("shop")
    log.survey()
    for _ in range(45):
        size, checkpoints = path.stat().st_size, len(locked_out)
        log.append("feedback", [MEGABYTE])
        assert (path.stat().st_size > size) == (len(locked_out) > checkpoints)
    assert set(locked_out) == {True}
    assert path.with_name(f"{FILE_NAME}-wal").stat().st_size < 10 * 2**20


@pytest.mark.parametrize("made", ["now", "in format 1"])
def test_the_file_shrinks_once_it_is_trimmed(tmp_path, made):
    path = tmp_path / FILE_NAME
    if made == "in format 1":
        path.write_bytes((FIXTURES / "1" / "sqlite" / FILE_NAME).read_bytes())
    log = SqliteBackend(tmp_path).log("other")
    for _ in range(30):
        log.append("feedback", [MEGABYTE])
    log.append("impressions", [b"kept"])
    assert path.stat().st_size > 20 * 2**20
    for _ in range(10):  # As a learner does every second.
        log.trim("feedback", END)
    assert path.stat().st_size < 2 * 2**20
    assert [data for _, data in log.read("impressions", START, END, 9)] == [b"kept"]
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA user_version").fetchall() == [(1,)]
