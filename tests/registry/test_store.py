import os

from penchant.registry.store import Store


def test_a_file_is_synced_with_every_folder_that_leads_to_it(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    Store(tmp_path).create("shop/checkpoints/line/revision/model.json", b"{}")
    assert synced == {path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*"))}
