import json
import re

import numpy as np
import pytest
from scipy.special import expit
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.registry.portable import read_portable, write_portable, writing
from penchant.registry.releasing import change_policy
from tests.model.changing import CHANGING_SPEC, changing_rows
from tests.training import simulated


def shoppers(count, seed=0):
    random = np.random.default_rng(seed)
    return [
        {
            "city": str(random.choice(["Paris", "a=b", "北京", ""])),
            "price": float(random.normal(5000, 900)),
            "rate": float(random.random() / 50),
            "member": bool(random.random() < 0.5),
            "seen": [str(token) for token in random.choice(["x", "y", "z"], 2)],
        }
        for _ in range(count)
    ]


@pytest.mark.parametrize("classes", [2, 3])
def test_imported_weights_give_the_probabilities_of_scikit_learn(penchant, tmp_path, classes):
    rows, vectorizer = shoppers(600), DictVectorizer()
    matrix = vectorizer.fit_transform(rows).toarray()
    labels = [(row["price"] > 5200) + (row["city"] == "Paris") * (classes - 2) for row in rows]
    fit = LogisticRegression(solver="newton-cg").fit(matrix, labels)
    categories = {
        f"c{at}": {
            "intercept": bias,
            "weights": dict(zip(vectorizer.feature_names_, w, strict=True)),
        }
        for at, (bias, w) in enumerate(
            zip(fit.intercept_.tolist(), fit.coef_.tolist(), strict=True)
        )
    }
    file = tmp_path / "weights.json"
    file.write_text(json.dumps({"categories": categories, "softmax": classes > 2}))
    assert penchant("import", "shop", file).code == 0
    found = penchant.registry.load("shop", Model).model.predict(Rows.of(rows))
    assert np.abs(found - fit.predict_proba(matrix)[:, -len(categories) :]).max() < 1e-9


def test_an_export_loses_nothing(penchant, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text(
        'crosses = [["city", "rate"]]\n[features]\nrate = {kind = "number", bins = [0.01]}'
    )
    penchant("create", "shop", "--categories", "food,film", "--spec", spec)
    rows = [row | {"a=b\\": "c=d"} for row in shoppers(1500)]
    model = penchant.registry.load("shop", Model).model
    model.learn(Rows.of(rows), np.random.default_rng(1).integers(0, 3, (1500, 2)))
    penchant.registry.add_version("shop", model, "test")

    assert penchant("export", "shop@2", tmp_path / "out.json").code == 0
    assert penchant("import", "copy", tmp_path / "out.json").code == 0
    copy, later = (
        penchant.registry.load("copy", Model).model,
        Rows.of(shoppers(50, seed=2) + rows[:5]),
    )
    np.testing.assert_array_equal(copy.predict(later), model.predict(later))

    def steps(one):
        return {one.term(row): one.steps[row].tolist() for row in range(len(one.table))}

    assert steps(copy) == steps(model)


@pytest.mark.parametrize("learned", [0, 10, 1700, 3000])
def test_an_imported_export_goes_on_exactly_as_the_live_model(tmp_path, learned):
    live, rows = Model(CHANGING_SPEC), changing_rows(5000)
    labels = np.random.default_rng(0).integers(3, size=(len(rows), 2))
    live.learn(Rows.of(rows[:learned]), labels[:learned])
    write_portable(tmp_path / "live.json", live, {})
    copy, _ = read_portable(tmp_path / "live.json")
    later = Rows.of(rows[learned:]), labels[learned:]
    np.testing.assert_array_equal(copy.learn(*later)[0], live.learn(*later)[0])


TUNING = {"log_drift": -9, "mean_curvature": 0.1, "momentum": 0, "log_prior": 0}


def learning_file(**state):
    empty = {key: {} for key in ("tuning", "features", "uses", "last_uses")}
    learning = {"examples": 5, "mean_terms": 2} | empty | state
    return json.dumps({"categories": {"food": {}}, "learning": learning})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a usable weights file"),
        ('{"categories": {}}', "needs 1 to 1000 categories"),
        ('{"categories": {"food": {"weight": {}}}}', "'food'.*unknown field `weight`"),
        ('{"categories": {"food": {"weights": {"age": "high"}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"weights": {"age": 1e200}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"weights": {"age": NaN}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"weights": {"age": -Infinity}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"intercept": NaN}}}', "'food'.*intercept"),
        ('{"categories": {"food": {"threshold": 3}}}', "threshold"),
        ('{"categories": {"food": {"weights": {"a": 1, "a=b": 1}}}}', "'a=b' does not fit"),
        ('{"categories": {"food": {"weights": {"a=7": 1, "a=7.0": 1}}}}', "the same token"),
        ('{"categories": {"food": {"steps": {"age": -1}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"weights": {"age": 1e999}}}}', "'food', 'age'"),
        ('{"categories": {"food": {"weights": [1]}}}', "'food'.*weights"),
        ('{"categories": {"food": 1}}', "'food'.*object"),
        ('{"categories": {"food": {}}, "softmx": true}', "unknown field `softmx`"),
        ('{"categories": {"food": {}}, "max_weights": 5}', ">= 100.*max_weights"),
        ('{"format": 3, "categories": {"food": {}}}', "format 3"),
        (learning_file(tuning={"fod": TUNING}), "no category 'fod'"),
        (learning_file(tuning={"food": TUNING | {"log_prior": 1e9}}), "log_prior"),
        (learning_file(mean_terms=0), "mean_terms"),
        (learning_file(last_uses={"a=b": 9}), "last use"),
    ],
)
def test_a_bad_file_is_explained_and_stores_nothing(penchant, tmp_path, content, message):
    (tmp_path / "weights.json").write_text(content)
    outcome = penchant("import", "shop", tmp_path / "weights.json")
    assert outcome.code == 1
    assert re.search(message, outcome.err)
    assert penchant.registry.versions("shop") == []


def test_a_linear_export_is_a_plain_sum_and_comes_back_whole(penchant, tmp_path):
    frame, out = simulated.shoppers(500), tmp_path / "out.json"
    penchant("train", "shop", simulated.saved(frame, tmp_path / "rows.csv"), "--linear")
    penchant("export", "shop", out)
    penchant("import", "copy", out)
    model, copy = (penchant.registry.load(name, Model).model for name in ("shop", "copy"))
    food, rows = json.loads(out.read_text())["categories"]["food"], frame[:, :3].to_dicts()
    w = food["weights"]
    sums = [
        w["price"] * x["price"] + w["visits"] * x["visits"] + w[f"city={x['city']}"] for x in rows
    ]
    expected = expit(food["intercept"] + np.array(sums))
    np.testing.assert_allclose(model.predict(Rows.of(rows))[:, 0], expected)
    gaps, labels = Rows.of([{"city": "Paris"}, *rows[1:]]), frame[:, 3:].to_numpy()
    np.testing.assert_allclose(copy.learn(gaps, labels)[0], model.learn(gaps, labels)[0], rtol=1e-6)


def test_the_released_version_is_exported_with_the_policys_thresholds(penchant, tmp_path):
    file = tmp_path / "weights.json"
    file.write_text('{"categories": {"food": {"threshold": 0.3}}}')
    penchant("import", "shop", file)
    change_policy(penchant.registry, "shop", {"thresholds": {"food": 0.6}})
    penchant("export", "shop@1", file)
    assert json.loads(file.read_text())["categories"]["food"]["threshold"] == 0.6


@pytest.mark.parametrize(
    ("stated", "kept"),
    [({"max_weights": 200.0}, 200), ({"max_weights": 100}, 151), ({}, 20_000_000)],
)
def test_the_limit_of_the_table_survives_a_round_trip(penchant, tmp_path, stated, kept):
    file, weights = tmp_path / "weights.json", {f"item={at}": 1 for at in range(150)}
    file.write_text(json.dumps({"categories": {"food": {"weights": weights}}} | stated))
    penchant("import", "shop", file)
    penchant("export", "shop", file)
    penchant("import", "copy", file)
    assert penchant.registry.load("copy", Model).model.spec.max_weights == kept


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_categories_keep_their_own_names_in_any_order(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(writing, "_PIECE", 2)
    odd, file = 'a\\=b\\\\=null,\n"北京"', tmp_path / "weights.json"
    categories = {
        "null": {"intercept": 1, "weights": {"age": 2, odd: 3, "city=": 4}, "steps": {odd: 0.5}},
        "reversed": {"intercept": 0, "weights": {"city=": 5, odd: 6, "age": 7}, "threshold": 0},
        "empty": {"intercept": 0, "weights": {}, "intercept_step": 0.25},
        "other": {"intercept": 0, "weights": {"city=Lyon": 8}, "steps": {"city=Nice": 0}},
    }
    file.write_text(json.dumps({"categories": categories}, ensure_ascii=False), encoding)
    model, wishes = read_portable(file)
    assert model.term(2) == ("a=b\\", 'null,\n"北京"')
    write_portable(file, model, wishes.thresholds)
    assert json.loads(file.read_bytes())["categories"] == {
        name: {"intercept_step": 0.001} | category for name, category in categories.items()
    }
