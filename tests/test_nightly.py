"""The nightly job, on a shop whose true click rates are known."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from penchant import load
from penchant.log import open_backend
from penchant.online.archive.archiver import Archiver
from penchant.settings import Settings
from tests.online.folding import Folding
from tests.servers import Service, wait_for
from tests.training.simulated import saved, shoppers

CATEGORIES = list("abcdefgh")
LOG_COLUMNS = "--user", "who", "--time", "when", "--category", "what", "--lookback", "8d"


def nightly(*arguments):
    script = Path(__file__).parents[1] / "examples" / "nightly.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [script, "shop", *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)


def visits(rows, seed):
    """A taste for each category, and whether each would be clicked if it were shown."""
    random = np.random.default_rng(seed)
    tastes = random.normal(size=(rows, len(CATEGORIES))).round(2)
    clicks = random.random(tastes.shape) < expit(1.5 * np.minimum(tastes, 0.3) - 0.5)
    return pl.DataFrame(
        {f"taste_{name}": tastes[:, at] for at, name in enumerate(CATEGORIES)}
        | {f"label_{name}": clicks[:, at].astype(np.int8) for at, name in enumerate(CATEGORIES)}
    )


def true_loss(reference):
    rows = visits(5000, seed=99)
    labels = rows.select("^label_.*$").to_numpy()
    return log_loss(labels.ravel(), load(reference).predict_proba(rows).ravel())


def purchases(days, favourites):
    """A log in which users have habits, and in which some categories sell most."""
    random, habits = (
        np.random.default_rng(days[0]),
        np.random.default_rng(0).gamma(0.5, size=(80, 5)),
    )
    rates = habits * [0.3 if name in favourites else 0.05 for name in "abcde"]
    day, who, what = np.nonzero(random.random((len(days), 80, 5)) < rates)
    when = [date(2026, 1, 1) + timedelta(days[at]) for at in day]
    return pl.DataFrame({"who": who, "when": when, "what": np.array(list("abcde"))[what]})


def test_serving_the_top_three_never_leads_to_a_worse_canary(penchant, tmp_path, running):
    """Only liked categories are shown, so the archive alone says nothing of the disliked ones."""
    past = visits(400, seed=0).with_columns(as_of=date(2026, 1, 1))
    penchant("train", "shop", saved(past, tmp_path / "past.csv"), "--linear")
    place = tmp_path / "archive"
    service = running(Service(penchant.folder, "serve", "--archive", place)).wait_until()
    today = visits(3000, seed=1)
    features = today.select("^taste_.*$").to_dicts()
    replies = service.call("shop", "decide", [{"features": row, "top_k": 3} for row in features])
    events = [
        {
            "features": row,
            "labels": {name: today[at, f"label_{name}"] for name in reply["selected"]},
        }
        for at, (row, reply) in enumerate(zip(features, replies, strict=True))
    ]
    service.call("shop", "feedback", events)
    wait_for(lambda: service.status("shop")["learning"]["examples"] == len(today))
    assert service.stop() == 0

    assert "version 2, which serves nobody" in nightly(place / "shop")
    assert true_loss("shop@2") > true_loss("shop")
    assert penchant.registry.release("shop").trial is None

    history = visits(12_000, seed=2).with_columns(as_of=date(2026, 6, 1))
    both = saved(history, tmp_path / "history.csv"), "--archive", place
    facts = penchant("train", "shop", *both, "--canary", "10%", "--json").json
    assert (facts["rows"], facts["canary"], facts["released"]) == (15_000, 0.1, False)
    assert true_loss("shop@3") < true_loss("shop")
    assert [(arm.version, arm.share) for arm in penchant.registry.release("shop").arms] == [
        (1, 0.9),
        (3, 0.1),
    ]


def test_what_was_learned_online_is_not_thrown_away(penchant, tmp_path, running):
    old = saved(shoppers(2000), tmp_path / "old.csv")
    more = saved(shoppers(9000, seed=4), tmp_path / "more.csv")
    dated = saved(shoppers(9000, 1).with_columns(as_of=date(2026, 1, 1)), tmp_path / "dated.csv")
    penchant("train", "shop", old)
    service = running(Service(penchant.folder, "serve")).wait_until()
    events = [
        {"features": {"price": p, "visits": v, "city": c}, "labels": {"food": a, "film": b}}
        for p, v, c, a, b in shoppers(5000, seed=2, shift=2).rows()
    ]
    service.call("shop", "feedback", events)
    wait_for(lambda: service.status("shop")["learning"]["examples"] == len(events))
    assert service.stop() == 0

    def refusals():
        return [penchant("train", "shop", file, "--promote").err for file in (old, more, dated)]

    assert all("has been learning online" in refusal for refusal in refusals())
    assert penchant("rollback", "shop", "--to", "0s").code == 0
    assert all("has been learning online" in refusal for refusal in refusals())
    recent = shoppers(9000, seed=3, shift=4).with_columns(as_of=datetime.now(UTC))
    assert penchant("train", "shop", saved(recent, dated), "--promote", "--json").json["released"]


@pytest.fixture
def first_version(penchant, tmp_path):
    log, rows = saved(purchases(range(40), "abc"), tmp_path / "log.csv"), tmp_path / "rows.parquet"
    penchant("history", log, *LOG_COLUMNS, "--top", 3, "--out", rows)
    assert set(penchant("train", "shop", rows, "--json").json["categories"]) == set("abc")
    return rows


def test_the_live_categories_stay_when_others_sell_more(penchant, tmp_path, first_version):
    log = saved(purchases(range(40, 120), "cde"), tmp_path / "log.csv")
    penchant("history", log, *LOG_COLUMNS, "--top", 3, "--out", first_version)
    assert "lacks the category" in penchant("train", "shop", first_version, "--promote").err
    assert "version 3, which now serves 10%" in nightly("--", log, *LOG_COLUMNS)
    assert load("shop@3").categories == load("shop").categories
    assert penchant.registry.release("shop").version == 1


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
@pytest.mark.parametrize("days", [range(40), range(30), range(90)], ids=["same", "fewer", "more"])
def test_rows_without_the_categories_own_columns_release_nothing(
    penchant, tmp_path, first_version, days, ending
):
    log, file = saved(purchases(days, "abc"), tmp_path / "log.csv"), tmp_path / f"poor.{ending}"
    penchant("history", log, *LOG_COLUMNS, "--model", "shop", "--out", first_version)
    rows = pl.read_parquet(first_version)
    poor = rows.drop(name for name in rows.columns if name[-2] == "_" and "label" not in name)
    poor.write_parquet(file) if ending == "parquet" else poor.write_ndjson(file)
    assert "saved but not released" in penchant("train", "shop", file, "--promote").err
    assert penchant.registry.release("shop").version == 1


def test_an_archive_without_the_historys_weights_counts_each_row_once(penchant, tmp_path):
    history = pl.DataFrame({"x": "a", "label_a": [1] * 100, "w": 3})
    archived = pl.select(features=pl.struct(x=pl.lit("a")), labels=pl.struct(a=0))[[0] * 100]
    files = saved(history, tmp_path / "history.csv"), saved(archived, tmp_path / "1.parquet")
    assert penchant("train", "shop", *files, "--weight", "w", "--archive", tmp_path).code == 0
    assert load("shop").predict({"x": "a"})["a"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("memory", ["1GB", "0"])
@pytest.mark.parametrize("time", [(), ("--time", "when")], ids=["no times", "its own times"])
def test_history_needs_no_as_of_beside_an_archive(penchant, tmp_path, time, memory):
    log = open_backend(Settings(registry=str(tmp_path / "log"))).log("shop")
    shop, archiver = Folding(), Archiver("shop", log, str(tmp_path / "archive"))
    shop.wait(10**9)  # Into this century.
    sizes = [4.5, "XL", 6.5, 5.5] * 50
    shop.send([{"features": {"size": one}, "labels": {"food": int(one == "XL")}} for one in sizes])
    shop.advance()
    archiver.observe(shop.fold, shop.batches[0])
    log.append("examples", list(archiver.take_entries(shop.fold)))
    archiver.flush()
    history = pl.DataFrame({"size": [4.5, 6.5] * 400, "label_food": 0})
    file = saved(
        history.with_columns(when=date(1999, 1, 1)) if time else history, tmp_path / "h.csv"
    )
    both = file, "--archive", tmp_path / "archive", *time
    facts = penchant("train", "shop", *both, "--memory", memory, "--json").json
    assert (facts["rows"], facts["held_out_rows"], facts["kinds"]) == (
        1000,
        200,
        {"size": "number"},
    )
    assert facts["categories"]["food"]["positives"] == 50
    assert load("shop").predict({"size": "XL"})["food"] > 0.8
