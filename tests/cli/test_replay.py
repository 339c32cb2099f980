import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec


@pytest.fixture
def frame():
    random, size = np.random.default_rng(0), 600
    price = random.lognormal(3, 1, size).round(2)
    return pl.DataFrame(
        {
            "agent": random.choice(["007", "7", "a=b", "北京"], size),
            "member": random.random(size) < 0.5,
            "order_id": 2**53 + random.integers(3, size=size),
            "price": price,
            "label_food": (random.random(size) < price / (price + 40)).astype(int),
            "label_film": (random.random(size) < 0.2).astype(int),
        }
    )


@pytest.fixture
def table(frame, tmp_path):
    frame.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def weights(penchant, reference):
    return penchant.registry.load(reference, Model).model.weights.tolist()


def test_figures_and_weights_equal_those_of_online_learning(penchant, frame, table):
    facts = penchant("replay", "shop", table, "--json").json
    online = Model(Spec(("food", "film"), features={"price": Feature("number")}))
    labels = frame[:, -2:].to_numpy()
    rows = frame[:, :-2].cast({"order_id": pl.String}).to_dicts()
    predictions, _ = online.learn(Rows.of(rows), labels)
    assert (facts["version"], facts["rows"]) == (1, 600)
    assert weights(penchant, "shop") == online.weights.tolist()
    assert facts["auc"] == pytest.approx(roc_auc_score(labels, predictions), abs=1e-3)
    expected = log_loss(labels[:, 0], predictions[:, 0])
    assert facts["categories"]["food"]["log_loss"] == pytest.approx(expected)


def test_every_format_gives_the_same_model(penchant, frame, table, tmp_path):
    frame.write_parquet(tmp_path / "parquet")
    frame.write_ndjson(tmp_path / "flat")
    events = [
        {"labels": {name: row.pop(f"label_{name}") for name in ("food", "film")}, "features": row}
        for row in frame.to_dicts()
    ]
    (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
    penchant("replay", "csv", table)
    for name in ("parquet", "flat", "events"):
        penchant("replay", name, tmp_path / name)
        assert weights(penchant, name) == weights(penchant, "csv")


def test_two_halves_equal_the_whole_and_wait_for_promotion(penchant, frame, table, tmp_path):
    penchant("replay", "whole", table)
    for half in (frame[:300], frame[300:]):
        half.write_csv(tmp_path / "half.csv")
        outcome = penchant("replay", "parts", tmp_path / "half.csv")
    assert "penchant promote parts 2" in outcome.out
    assert weights(penchant, "parts@2") == weights(penchant, "whole") != weights(penchant, "parts")
    assert "on parts version 2" in penchant("replay", "parts@2", table, "--promote").out
    assert penchant.registry.release("parts").version == 3


def test_categories_without_a_column_are_untouched(penchant, table):
    penchant("create", "shop", "--categories", "toys,food,film")
    facts = penchant("replay", "shop", table, "--labels", "food", "--json").json
    assert facts["categories"]["toys"]["auc"] is None
    assert np.any(weights(penchant, "shop@2"), axis=0).tolist() == [False, True, False]


def test_classes_make_a_softmax_model(penchant, table):
    facts = penchant("replay", "shop", table, "--classes", "agent", "--json").json
    assert list(facts["categories"]) == ["007", "7", "a=b", "北京"]
    assert sum(found["predicted"] for found in facts["categories"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7,true,1,cheap,1,0", "line 602, column 'price'"),
        ("x" * 5000 + ",true,1,2,1,0", "line 602: feature 'agent'"),
    ],
    ids=["a word for a number", "a long token"],
)
def test_a_bad_row_leaves_no_version(penchant, table, line, message):
    table.write_text(table.read_text() + line)
    assert message in penchant("replay", "shop", table).err
    assert penchant.registry.versions("shop") == []


def test_an_unknown_category_is_named(penchant, table):
    penchant("create", "shop", "--categories", "food,films")
    assert "no category 'film'; did you mean 'films'?" in penchant("replay", "shop", table).err


def test_a_column_named_after_a_category_is_a_feature_only_if_declared(penchant, frame, table):
    frame.select("price", a="label_food", b="label_film").write_csv(table)
    penchant("create", "shop", "--categories", "a,b")
    for command in ("replay", "train"):
        run = command, "shop", table, "--labels", "a", "--json"
        assert penchant(*run).json["kinds"] == {"price": "number"}
        assert penchant(*run, "--tokens", "b").json["kinds"]["b"] == "token"


def test_an_archives_integers_are_learned_as_the_service_learned_them(penchant, tmp_path):
    rows, labels = [{"shop": at % 7} for at in range(100)], np.arange(100)[:, None] % 7 < 2
    events = pl.DataFrame({"features": rows, "labels": [{"y": int(one)} for [one] in labels]})
    events = events.cast({"features": pl.Struct({"shop": pl.Float64})})
    events.write_parquet(tmp_path / "events.parquet", metadata={"penchant": "{}"})
    penchant("replay", "shop", tmp_path / "events.parquet")
    online = Model(Spec(("y",)))
    online.learn(Rows.of(rows), labels.astype(np.uint8))
    assert weights(penchant, "shop") == online.weights.tolist()
