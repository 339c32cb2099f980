import json
import sys

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.training.ensembles.ensemble import Ensemble
from penchant.training.fit import fit_dataset
from penchant.training.fitting.recipe import Recipe
from tests.servers import Service, wait_for
from tests.training.interacting import features_of, read, visitors
from tests.training.simulated import saved, shoppers


@pytest.fixture
def train(penchant, tmp_path):
    def run(frame, *flags, name="shop"):
        return penchant("train", name, saved(frame, tmp_path / "rows.parquet"), *flags)

    return run


def predictions(penchant, name, frame):
    return penchant.registry.load(name, Model).model.predict(Rows.of(features_of(frame)))


def loss(penchant, name, frame):
    labels = frame.select("^label_.*$").to_numpy()
    return log_loss(labels.ravel(), predictions(penchant, name, frame).ravel())


@pytest.mark.parametrize(
    "flags",
    [
        ["gbdt"],
        ["forest"],
        ["gbdt", "--holdout", 0],
        ["gbdt", "--memory", 0],
        ["gbdt", "--bags", 2, "--max-trees", 20],
    ],
)
def test_leaves_find_what_the_plain_model_cannot(train, penchant, flags):
    train(visitors(), name="plain")
    facts = train(visitors(), "--trees", *flags, "--json").json
    assert 0 < facts["trees"] <= (20 if 20 in flags else 100)
    later = visitors(seed=1)
    assert loss(penchant, "shop", later) < 0.85 * loss(penchant, "plain", later)
    if facts["held_out_rows"]:  # Trees that had seen those rows would flatter them.
        assert facts["log_loss"] == pytest.approx(loss(penchant, "shop", later), rel=0.1)


@pytest.mark.parametrize("flags", [["--trees", "gbdt"], ["--trees", "forest"], ["--bags", 5]])
def test_they_do_no_harm_where_the_truth_is_linear(train, penchant, flags):
    train(shoppers(), name="plain")
    train(shoppers(), *flags)
    later = shoppers(seed=1)
    assert loss(penchant, "shop", later) < 1.005 * loss(penchant, "plain", later)


def test_a_bag_is_the_mean_of_its_members_logits(tmp_path):
    spec, data = read(shoppers(500), tmp_path)
    fit = fit_dataset(spec, data, Recipe(linear=True, l2=1, holdout=0), Ensemble(bags=40))
    members = fit.members
    np.testing.assert_allclose(fit.model.weights, np.mean(members, axis=0).T)
    # A bootstrap's spread estimates the standard error, which the step sizes hold as a variance.
    np.testing.assert_allclose(np.var(members, axis=0).T[1:3], fit.model.steps[1:3], rtol=0.7)


def test_softmax_weights_and_sampling_work_with_trees(train):
    frame = visitors().with_columns(w=pl.lit(1000.0))
    classes = frame.with_columns(kind=pl.format("{}{}", "label_food", "label_film"))
    for rows, flags in (
        (classes.drop("^label_.*$"), ["--classes", "kind"]),
        (frame, ["--sample-negatives", 0.5]),
    ):
        plain, leafy = (
            train(rows, "--weight", "w", *flags, *more, "--json").json
            for more in ([], ["--trees", "gbdt"])
        )
        assert leafy["log_loss"] < 0.9 * plain["log_loss"]
        assert leafy["calibration"] == pytest.approx(1, abs=0.1)


def test_many_categories_share_the_trees(train):
    random = np.random.default_rng(0)
    labels = {f"label_{at}": random.integers(2, size=600) for at in range(12)}
    frame = shoppers(600).with_columns(**labels, label_never=0)
    assert train(frame, "--trees", "forest", "--max-trees", 10, "--json").json["trees"] == 10


def test_rows_too_few_to_split_give_a_plain_model(train):
    assert "the model has no trees" in train(shoppers(12), "--trees", "gbdt").out


def test_the_forest_survives_export_and_is_inspected_in_words(train, penchant, tmp_path):
    assert "Trees: " in train(visitors(), "--trees", "gbdt", "--report", tmp_path / "r.html").out
    assert "(trees) =" not in (tmp_path / "r.html").read_text()
    manifest = json.loads(next(penchant.folder.glob("shop/versions/*/model.json")).read_text())
    assert manifest["spec"]["forest"].keys() == {"trees", "inputs"}
    assert not penchant("export", "shop", tmp_path / "shop.json").code
    assert not penchant("import", "copy", tmp_path / "shop.json").code
    later = visitors(300, seed=1)
    np.testing.assert_allclose(*(predictions(penchant, name, later) for name in ("shop", "copy")))
    found = penchant("inspect", "copy", "--feature", "(trees)", "--json").json
    assert any("age" in one["term"] for one in found["categories"]["food"]["weights"])


def test_the_service_learns_over_leaves_without_lightgbm(train, penchant, running, tmp_path):
    train(visitors(), "--trees", "gbdt")
    (tmp_path / "lightgbm.py").write_text("raise ImportError")
    service = running(Service(penchant.folder, "serve", env={"PYTHONPATH": str(tmp_path)}))
    model = penchant.registry.load("shop", Model).model
    row = {"age": 50, "shop": "s3", "change": 1.0}
    reply = service.wait_until().call("shop", "explain", {"features": row})
    before = model.predict(Rows.of([row]))[0, 0]
    assert expit(reply["logits"]["food"]) == pytest.approx(before)
    assert any(" & " in name for name in reply["contributions"]["food"])

    service.call("shop", "feedback", [{"features": row, "labels": {"food": 0}}] * 50)
    model.learn(Rows.of([row] * 50), np.array([[0, 2]] * 50, np.uint8))
    after = model.predict(Rows.of([row]))[0, 0]
    assert after < before - 0.05

    def has_learned():
        served = service.call("shop", "predict", {"features": row})["probabilities"]["food"]
        return served == pytest.approx(after)

    wait_for(has_learned)
    service.stop()
    wait_for(lambda: penchant.registry.checkpoints("shop").all())
    checkpointed = penchant.registry.load("shop", Model)
    assert checkpointed.revision
    assert checkpointed.model.spec.forest == model.spec.forest


def test_a_missing_lightgbm_is_named(train, penchant, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "penchant[trees]" in train(shoppers(100), "--trees", "gbdt").err
    assert "penchant[trees]" in penchant("compare", "any.csv").err
    assert not train(shoppers(100), "--bags", 2).code


@pytest.mark.parametrize(
    "flags", [["--bags", 0], ["--max-trees", 10], ["--trees", "gbdt", "--max-trees", 1]]
)
def test_flags_out_of_range_are_refused(train, flags):
    assert flags[-2] in train(shoppers(100), *flags).err
