"""A row's weight against that many copies of the row."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from penchant import load
from penchant.model.model import Model
from penchant.training.solvers import SOLVERS
from tests.training.interacting import visitors
from tests.training.simulated import saved, shoppers


@pytest.fixture
def trained(penchant, tmp_path):
    def run(name, frame, *flags):
        file = saved(frame, tmp_path / f"{name}.parquet")
        return penchant("train", name, file, *flags, "--json").json

    return run


def repeated(frame):
    return frame[np.repeat(np.arange(len(frame)), frame["w"].to_numpy())].drop("w")


@pytest.mark.parametrize("flags", ["", "--memory 0", "--linear", "--trees gbdt", "--bags 2"])
def test_rows_of_weight_zero_change_nothing(trained, flags):
    x = np.random.default_rng(0).normal(size=600)
    frame = pl.DataFrame({"x": x, "city": "Lyon", "w": 1, "label_a": x > 0.2})
    odd = frame.head(5).with_columns(x=5000.0, city=pl.lit("Atlantis"), w=0)
    for name, rows in (("without", frame), ("with", pl.concat([odd, frame]))):
        trained(name, rows, "--weight", "w", *flags.split())
    assert load("with").predict(frame) == load("without").predict(frame)


@pytest.mark.parametrize(
    "flags",
    [*(f"--solver {solver}" for solver in SOLVERS), "--memory 0", "--penalty l1", "--holdout 0"],
)
def test_a_weight_of_two_is_the_row_twice(trained, penchant, flags):
    """The weights depend on a feature, a label and the time, so ignoring them anywhere shows."""
    place = pl.int_range(pl.len())
    weight = 1 + 4 * (pl.col("price") > 5500) + pl.col("label_film") + 3 * (place < 200)
    frame = shoppers(800).with_columns(w=weight, as_of=place // 10)
    ours = trained("weighted", frame, "--weight", "w", *flags.split())
    theirs = trained("repeated", repeated(frame), *flags.split())
    assert ours["held_out_since"] == theirs["held_out_since"]
    assert ours["categories"]["food"]["l2"] == theirs["categories"]["food"]["l2"]
    one, other = (penchant.registry.load(name, Model).model for name in ("weighted", "repeated"))
    price, expected = one.spec.features["price"], other.spec.features["price"]
    assert price.bins == expected.bins
    assert (price.centre, price.scale) == pytest.approx((expected.centre, expected.scale))
    assert one.steps == pytest.approx(other.steps, rel=0.02)
    closeness = 0.01 if "sgd" in flags else 0.002
    assert load("weighted").predict_proba(frame) == pytest.approx(
        load("repeated").predict_proba(frame), abs=closeness
    )


@pytest.mark.parametrize("kind", ["gbdt", "forest"])
def test_trees_count_weights_as_rows(trained, kind):
    """Trees are random, so the two agree in what they learn, and not digit for digit."""
    frame, later = visitors(150).with_columns(w=8, as_of=pl.int_range(150)), visitors(seed=1)
    trained("once", frame.drop("w"), "--trees", kind)
    trained("weighted", frame, "--weight", "w", "--trees", kind)
    trained("repeated", repeated(frame), "--trees", kind)
    once, weighted, copies = (
        log_loss(later["label_food"], load(name).predict_proba(later)[:, 0])
        for name in ("once", "weighted", "repeated")
    )
    assert weighted == pytest.approx(copies, rel=0.05)
    assert weighted < 0.96 * once
