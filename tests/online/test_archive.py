import json
import random

import polars as pl
import pytest

from penchant.log import open_backend
from penchant.model.model import Model
from penchant.model.spec import Feature
from penchant.online.archive.archiver import Archiver
from penchant.settings import Settings
from tests.online.folding import Folding
from tests.servers import Service, wait_for


@pytest.fixture
def log(tmp_path):
    return open_backend(Settings(registry=str(tmp_path / "log"))).log("shop")


def learn(shop, archiver, *ids):
    shop.send([{"id": id_, "features": {"city": id_}, "labels": {"food": 1}} for id_ in ids])
    shop.advance()
    archiver.observe(shop.fold, shop.batches[-1])


def test_a_row_holds_what_was_sent_served_shown_and_clicked(log, tmp_path):
    shop, archiver = Folding(), Archiver("shop", log, str(tmp_path))
    shop.model.encoder.declare({"age": Feature("number"), "id": Feature("token")})
    shop.send({"features": {"age": 31, "id": "x", "seen": "a"}, "labels": {"film": 0}})
    shop.send({"features": {"age": "refused"}, "labels": {"film": 0}})
    shop.show("r", features={"age": "40", "id": 7.0, "seen": [True, 2]}, shown=["toys"])
    shop.click("r", "toys")
    shop.settle()
    archiver.observe(shop.fold, shop.batches[0])
    log.append("examples", list(archiver.take_entries(shop.fold)))
    archiver.flush()

    event, impression = pl.read_parquet(tmp_path / "shop").drop("as_of").to_dicts()
    nothing = dict.fromkeys(shop.model.categories)
    assert event == {
        "id": None,
        "line": None,
        "features": {"age": 31, "id": "x", "seen": ["a"]},
        "labels": nothing | {"film": 0},
        "probabilities": nothing,
        "propensities": nothing,
    }
    assert impression == {
        "id": "r",
        "line": "line",
        "features": {"age": 40, "id": "7", "seen": ["true", "2"]},
        "labels": nothing | {"toys": 1},
        "probabilities": dict.fromkeys(nothing, 0.5),
        "propensities": nothing | {"toys": 1},
    }


def test_text_that_an_undeclared_number_took_is_kept_beside_the_numbers(log, tmp_path):
    shop, archiver = Folding(), Archiver("shop", log, str(tmp_path))
    sizes = [42, "XL", "43", None, 7.5]
    shop.send([{"features": {"size": size}, "labels": {"food": 1}} for size in sizes])
    shop.advance()
    archiver.observe(shop.fold, shop.batches[0])
    log.append("examples", list(archiver.take_entries(shop.fold)))
    archiver.flush()
    rows = pl.read_parquet(tmp_path / "shop")
    assert rows["features"].struct["size"].to_list() == [42, None, 43, None, 7.5]
    assert rows["texts"].struct["size"].to_list() == [None, "XL", None, None, None]


def test_a_flood_of_names_is_archived_whole_and_burdens_no_later_commit(log, tmp_path):
    shop, archiver = Folding(), Archiver("shop", log, str(tmp_path))
    shop.model.encoder.declare({"email": Feature("ignored")})
    sent = [{"city": "Paris", f"name{at}": "x"} for at in range(20_000)]
    for part in (sent[at : at + 1000] for at in range(0, len(sent), 1000)):
        shop.send([{"features": one | {"email": "e"}, "labels": {"food": 1}} for one in part])
    shop.advance()
    archiver.observe(shop.fold, shop.batches[0])
    log.append("examples", list(archiver.take_entries(shop.fold)))
    archiver.flush()
    rows = pl.read_parquet(tmp_path / "shop")
    assert "city" in rows["features"].struct.fields
    assert len(rows["features"].struct.fields) <= 100
    assert sent == [
        {name: value for name, value in own.items() if value} | json.loads(rare or "{}")
        for own, rare in rows.select("features", "rare_features").iter_rows()
    ]
    learn(shop, archiver, "later")
    assert sum(map(len, archiver.take_entries(shop.fold))) < 1000


def test_examples_keep_the_kinds_of_the_release_that_learned_them(log, tmp_path):
    archiver = Archiver("shop", log, str(tmp_path))
    sent = [{"age": "young", "device": "phone"}, {"age": 31.0}]
    for features in sent:
        shop = Folding()
        shop.send({"features": features, "labels": {"food": 1}})
        shop.advance()
        archiver.observe(shop.fold, shop.batches[0])
        log.append("examples", list(archiver.take_entries(shop.fold)))
    archiver.flush()
    assert [
        pl.read_parquet(file)["features"][0] for file in sorted(tmp_path.glob("shop/*"))
    ] == sent


def test_rivals_and_unfinished_commits_write_nothing_twice(log, tmp_path):
    shop = Folding()
    first, second = (Archiver("shop", log, str(tmp_path)) for _ in range(2))
    for turn, archiver in enumerate([first, second, first, first, second]):
        learn(shop, archiver, f"died{turn}")
        learn(shop, archiver, f"died{turn}b")
        log.append("examples", list(archiver.take_entries(shop.fold))[:-1])
        learn(shop, archiver, f"e{turn}")
        log.append("examples", list(archiver.take_entries(shop.fold)))
        archiver.flush()
    second.flush()
    assert pl.read_parquet(tmp_path / "shop")["id"].to_list() == [f"e{turn}" for turn in range(5)]


def test_replay_repeats_the_learner(penchant, tmp_path, running):
    penchant("create", "shop", "--categories", "food,film", "--window", "1s")
    service = running(
        Service(penchant.folder, "serve", "--archive", tmp_path / "archive")
    ).wait_until()
    chance = random.Random(0)
    rows = [{"city": chance.choice("abc"), "price": chance.random() * 100} for _ in range(600)]
    service.call("shop", "feedback", {"id": "opens the guard", "clicked": ["food"]})
    service.call("shop", "predict", [{"id": at, "features": row} for at, row in enumerate(rows)])
    clicks = [
        {"id": at, "clicked": [("food", "film")[row["price"] > 50]]} for at, row in enumerate(rows)
    ]
    service.call("shop", "feedback", clicks)
    wait_for(lambda: service.status("shop")["learning"]["examples"] == len(rows))
    assert service.stop() == 0

    assert penchant("replay", "shop@1", tmp_path / "archive" / "shop", "--json").json[
        "rows"
    ] == len(rows)
    online, replayed = (penchant.registry.load(name, Model).model for name in ("shop", "shop@2"))
    assert online.weights.tolist() == replayed.weights.tolist()
