"""Fills the small disk under a SQLite log. test_no_room.py runs this where it has mounted one."""

import contextlib
import json
import os
import sqlite3
import sys
from pathlib import Path

from penchant.errors import LogUnavailable
from penchant.log.sqlite import FILE_NAME
from penchant.online.learner import Learner
from tests.faults.make_fixtures import FIXTURES
from tests.faults.shop import Shop, step_until

ENTRY = json.dumps({"features": {"city": "Paris"}, "labels": {"food": 1}}).encode().ljust(200_000)


def fill_as_now(shop, stack):
    with contextlib.suppress(LogUnavailable):
        while True:
            shop.log.append("feedback", [ENTRY])


def fill_in_format_1(shop, stack):
    """That kept no room free, and left in the WAL whatever it could not checkpoint."""
    path = shop.folder / FILE_NAME
    path.write_bytes((FIXTURES / "1" / "sqlite" / FILE_NAME).read_bytes())
    db = stack.enter_context(contextlib.closing(sqlite3.connect(path)))
    db.execute("PRAGMA journal_mode = WAL")
    now = shop.log.survey().now
    with contextlib.suppress(sqlite3.OperationalError):
        for added in range(1, 10**6):
            place = (shop.name, "feedback", now, added)
            with db:
                db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (*place, ENTRY))
                totals = (added, added * len(ENTRY))
                db.execute("REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?)", (*place, *totals))


def fill_and_recover(folder, fill, stack):
    shop, ballast = Shop(folder, name="filled", retain_seconds=1).create(), folder / "ballast"
    ballast.write_bytes(bytes(20 * 10**6))
    fill(shop, stack)
    with contextlib.suppress(OSError):  # Somebody else takes the rest.
        (folder / "rest").write_bytes(bytes(50 * 10**6))
    survey = shop.log.survey()
    assert "is full" in survey.full
    assert survey.extents["feedback"].size > 50 * 10**6

    ballast.unlink()
    fill_as_now(shop, stack)  # Callers get there before the learner does.
    accepted = shop.log.survey().extents["feedback"].added
    learner = Learner(shop.name, shop.registry, shop.log, shop.settings)
    step_until(lambda: shop.is_drained() and not shop.log.survey().full, learner)
    shop.learn(learner, 1)
    assert shop.counts() == {"event.learned": accepted + 1}
    step_until(lambda: sum(map(os.path.getsize, folder.glob(f"{FILE_NAME}*"))) < 2 * 10**7, learner)
    learner.close()


if __name__ == "__main__":
    for disk, filling in zip(sys.argv[1:], (fill_as_now, fill_in_format_1), strict=True):
        with contextlib.ExitStack() as exits:
            fill_and_recover(Path(disk), filling, exits)
