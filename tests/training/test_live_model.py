"""Training on top of a model that has learned online, and the check against it."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from penchant import load
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.registry import folders
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Manifest
from penchant.training.run import Trained
from tests.training.simulated import saved, shoppers


def learn_online(penchant, features, labels, until=timedelta()):
    """As a learner would, with a checkpoint `until` so long from now."""
    model = penchant.registry.load("shop", Model).model
    model.learn(Rows.of(features), np.array(labels, np.uint8).reshape(len(features), -1))
    line = penchant.registry.release("shop").arms[0].line
    frozen = folders.freeze(Manifest(origin="test", spec=model.spec), model.snapshot())
    checkpoint = Checkpoint(line, 1, datetime.now(UTC) + until)
    penchant.registry.checkpoints("shop").save(checkpoint, *frozen)


def from_now_on(frame):
    seconds = pl.duration(seconds=pl.int_range(pl.len()))
    return frame.with_columns(as_of=pl.lit(datetime.now(UTC)) + seconds)


@pytest.fixture
def train(penchant, tmp_path):
    def run(frame, *flags):
        return penchant("train", "shop", saved(frame, tmp_path / "rows.csv"), *flags)

    return run


@pytest.mark.parametrize("shift", [0, 2])
def test_a_change_in_the_newest_rows_is_not_averaged_away(penchant, train, shift):
    """The live model has followed the change, so it is the worse one on most held-out rows."""
    train(shoppers(60))
    rows = from_now_on(pl.concat([shoppers(20_000, seed=1), shoppers(600, seed=2, shift=shift)]))
    learned = rows.tail(600) if shift else rows.head(20)
    features = learned.select("price", "visits", "city").to_dicts()
    learn_online(penchant, features, learned.select("^label_.*$").to_numpy())
    outcome = train(rows, "--promote")
    assert ("on the newest" in outcome.err) == bool(shift)
    assert penchant.registry.release("shop").version == (1 if shift else 2)


@pytest.mark.parametrize(("days", "version"), [(3, 2), (60, 1)])
def test_a_stale_table_cannot_judge_a_model_that_went_on_learning(penchant, train, days, version):
    train(shoppers(60))
    learn_online(penchant, [{"city": "Nice"}], [[1, 0]], until=timedelta(days))
    train(from_now_on(shoppers(5000, seed=1)), "--promote")
    assert penchant.registry.release("shop").version == version


@pytest.mark.parametrize("flags", [["--promote"], ["--canary", "10%"], ["--promote", "--force"]])
def test_a_release_made_during_training_stands(penchant, train, monkeypatch, flags):
    train(shoppers(60))
    train(shoppers(60, seed=1))
    save = Trained.save

    def promote_and_save(*arguments):
        assert penchant("promote", "shop", 2).code == 0
        return save(*arguments)

    monkeypatch.setattr(Trained, "save", promote_and_save)
    assert "the release changed" in train(shoppers(5000, seed=2), *flags).err
    assert [arm.version for arm in penchant.registry.release("shop").arms] == [2]


@pytest.mark.parametrize("flags", ["", "--memory 0", "--linear", "--trees gbdt"])
def test_a_number_that_took_text_online_still_does(penchant, train, flags):
    random = np.random.default_rng(0)
    sizes = [
        "XL" if at % 4 == 3 else round(one, 2) for at, one in enumerate(random.normal(size=4000))
    ]
    chances = np.array([0.9 if size == "XL" else expit(size - 1) for size in sizes])
    clicks = (random.random(len(sizes)) < chances).astype(int)
    penchant("create", "shop", "--categories", "food")
    learn_online(penchant, [{"size": size} for size in sizes[:12]], clicks[:12])
    rows = pl.DataFrame({"size": list(map(str, sizes)), "label_food": clicks})
    assert train(from_now_on(rows), "--promote", *flags.split(), "--json").json["released"]
    found = [load("shop").predict({"size": size})["food"] for size in ("XL", -1.01, "1.01")]
    assert found == pytest.approx([0.9, expit(-2), 0.5], abs=0.07)


def test_integers_that_were_learned_as_ids_stay_ids(penchant, train):
    random = np.random.default_rng(0)
    appeal = random.choice([-2.5, 0.0], 40)
    item, age = random.integers(40, size=6000), random.integers(18, 80, 6000)
    clicks = (random.random(6000) < expit(appeal[item] + (age - 50) / 20)).astype(int)
    rows = pl.DataFrame({"item": item + 1000, "age": age, "stamp": np.arange(6000) + 10**9})
    penchant("create", "shop", "--categories", "food")
    learn_online(penchant, rows.to_dicts(), clicks)
    facts = train(rows.with_columns(label_food=clicks), "--json").json
    assert facts["kinds"] == {"item": "token", "age": "number", "stamp": "number"}
    assert "'item' as ids" in facts["notes"][0]
    asked = pl.DataFrame({"item": np.arange(40) + 1000, "age": 50, "stamp": 10**9 + 3000})
    assert load("shop@2").predict_proba(asked)[:, 0] == pytest.approx(expit(appeal), abs=0.17)


@pytest.mark.parametrize(("rows", "version"), [(1, 2), (100, 1)])
def test_only_a_stray_name_may_be_missing_from_the_table(penchant, train, rows, version):
    penchant("create", "shop", "--categories", "food,film")
    sent = [{"city": "Nice"}] * 300 + [{"debug": "on"}] * rows
    learn_online(penchant, sent, [[at % 2, at % 3 == 0] for at in range(len(sent))])
    outcome = train(from_now_on(shoppers(5000)), "--promote")
    assert ("uses 'debug'" in outcome.err) == (version == 1)
    assert penchant.registry.release("shop").version == version
