"""Threads that die, and memory under ids that never come again."""

import json
import os
import threading

import pytest

from penchant.api.service import Service
from penchant.model.hashing import key_of
from penchant.model.table import MISSING
from penchant.online.commits import Progress
from penchant.online.outbox import Outbox
from tests.faults.shop import Shop, probe
from tests.servers import wait_for

IDS = int(os.environ.get("FAULTS_IDS", 300_000))  # docs/guarantees.md has the longer form.


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_scorer_whose_thread_died_is_no_longer_healthy(tmp_path, monkeypatch):
    doom = threading.Event()

    def send_feedback(_):
        if doom.is_set():
            raise MemoryError

    monkeypatch.setattr(Outbox, "_send_feedback", send_feedback)
    service = Service(Shop(tmp_path).create().settings)
    service.start()
    wait_for(service.all_served)
    assert service.crew.healthy()
    doom.set()
    wait_for(lambda: not service.crew.healthy())
    service.crew.stop()


@pytest.mark.timeout(1200)
def test_ids_that_appear_once_level_off_and_frequent_features_survive(tmp_path):
    """Each event has a new id, a new token and a click on nothing. The log spans ten horizons."""
    fold = Shop(tmp_path).create(window=60, rows=IDS // 50).undisturbed(Progress())
    model, entries, sizes = fold.lines[0].model, IDS // 1000, []
    for entry in range(entries):
        events = [
            {
                "id": n,
                "features": {"user": f"u{n}", "city": "Paris" if n % 100 == 0 else f"c{n % 7}"},
                "labels": {"food": int(n % 100 == 0)},
            }
            for n in range(1000 * entry, 1000 * (entry + 1))
        ]
        events += [{"id": f"x{entry}-{n}", "clicked": ["food"]} for n in range(50)]
        stamp = 10**12 + entry * 10 * fold.join.rules.horizon // entries
        fold.advance([((stamp, 0), json.dumps(events).encode())], [])
        model.take_changes()
        fold.join.take_memory()
        table = sum(array.nbytes for array in (*model.table.lookup, *model.table.ledger))
        sizes.append((table, len(fold.join.seen), len(fold.join.clicks.by_id)))

    early, late = sizes[entries // 5 : entries // 2], sizes[entries // 2 :]
    for before, after in zip(zip(*early, strict=True), zip(*late, strict=True), strict=True):
        assert max(after) <= 1.05 * max(before)
    assert len(model.table) <= IDS // 50
    assert fold.counts[fold.lines[0].line]["event.learned"] == IDS
    assert model.table.row(key_of("u1", key_of("user"))) == MISSING
    assert model.table.row(key_of(f"u{IDS - 1}", key_of("user"))) != MISSING
    assert (
        probe(model, {"city": "Paris"})["food"] > 0.9 > 0.01 > probe(model, {"city": "c1"})["food"]
    )
