"""The release check on a history whose labels are wrong, and with real traffic as the judge."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from penchant import load
from tests.training.simulated import saved, shoppers
from tests.training.test_live_model import from_now_on, learn_online

LABELS = pl.col("^label_.*$")
HISTORY = shoppers(10_000, seed=1).with_columns(
    as_of=pl.lit(datetime.now(UTC) - timedelta(1)) + pl.duration(seconds=pl.int_range(10_000))
)
FAULTS = {
    "another target": (
        HISTORY.with_columns(shoppers(10_000, seed=1, shift=2).select(LABELS)),
        "labels look wrong",
    ),
    "a category left out": (HISTORY.with_columns(label_film=0), "'film'"),
    "a category that stops": (
        HISTORY.with_columns(pl.col("label_film") * (pl.int_range(10_000) < 8000)),
        "labels look wrong",
    ),
    "late labels": (HISTORY.with_columns(LABELS * (pl.int_range(10_000) < 9800)), "the newest"),
}


@pytest.fixture
def train(penchant, tmp_path):
    def run(frame, *flags):
        return penchant("train", "shop", saved(frame, tmp_path / "rows.parquet"), *flags)

    return run


@pytest.fixture
def archive(penchant, tmp_path):
    """Serves and then learns some rows. Another line, which is never wrong, may serve more."""

    def serve(rows, passes=1, by_another=0):
        line = penchant.registry.release("shop").arms[0].line
        labels, served = rows.select(LABELS).to_numpy(), load("shop").predict_proba(rows)
        served[:by_another] = labels[:by_another]
        frame = pl.DataFrame(
            {
                "line": ["another"] * by_another + [line] * (len(rows) - by_another),
                "features": rows.select(pl.exclude("^label_.*$")).to_struct(),
                "labels": pl.DataFrame(labels, ["food", "film"]).to_struct(),
                "probabilities": pl.DataFrame(served, ["food", "film"]).to_struct(),
            }
        )
        features = frame["features"].to_list()
        learn_online(penchant, features * passes, np.tile(labels, (passes, 1)))
        (tmp_path / "archive/shop").mkdir(parents=True)
        from_now_on(frame).write_parquet(tmp_path / "archive/shop/1.parquet")
        return "--archive", tmp_path / "archive"

    return serve


@pytest.mark.parametrize("has_traffic", [False, True], ids=["no archive", "an archive"])
@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_labels_are_refused_with_the_cause(penchant, train, archive, fault, has_traffic):
    train(shoppers(300))
    flags = archive(shoppers(1000, seed=2)) if has_traffic else ()
    rows, cause = FAULTS[fault]
    assert cause in train(rows, *flags, "--canary", "10%").err
    assert penchant.registry.release("shop").trial is None
    assert train(HISTORY, *flags, "--promote", "--json").json["released"]


def test_labels_joined_to_the_wrong_rows_are_refused(train):
    train(shoppers(300))
    mixed = HISTORY.with_columns(LABELS.shuffle(seed=0))
    assert "not clearly better than a constant" in train(mixed, "--promote").err


def test_evaluate_releases_nothing_on_wrong_labels(penchant, train, tmp_path):
    train(shoppers(300))
    train(shoppers(3000, seed=2, shift=2))
    file = saved(shoppers(3000, seed=3, shift=2), tmp_path / "later.csv")
    assert "labels look wrong" in penchant("evaluate", "shop@2", file, "--promote").err


def test_a_model_that_has_learned_nothing_expects_no_rate(penchant, train):
    penchant("create", "shop", "--categories", "food,film")
    assert train(shoppers(shift=-2), "--promote", "--json").json["released"]


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_the_live_model_is_judged_by_what_it_served(train, archive, flags):
    """It has since learned its traffic by heart, and would win if it scored those rows again."""

    def named(rows, prefix):
        return rows.with_columns(visit=pl.format(prefix + "{}", pl.int_range(pl.len())))

    train(named(shoppers(100), "a"), "--l2", 1)
    traffic = archive(named(shoppers(1000, seed=2), "b"), passes=10, by_another=300)
    assert train(named(HISTORY, "c"), *traffic, *flags, "--promote", "--json").json["released"]


def test_traffic_outvotes_a_history_that_agrees_with_itself(train, archive):
    """The rates are right and there is much to learn, but not what the shop's users do."""
    train(shoppers(300))
    traffic = archive(shoppers(300, seed=2))
    mirrored = HISTORY.with_columns(
        price=10_000 - pl.col("price"),
        as_of=pl.lit(datetime.now(UTC)) + pl.duration(milliseconds=pl.int_range(10_000) // 100),
    )
    assert "held-out rows of its traffic" in train(mirrored, *traffic, "--promote").err


def test_a_part_of_one_date_is_not_taken_for_the_newest_rows(train):
    train(shoppers(300))
    by_label = HISTORY.with_columns(as_of=pl.int_range(10_000) // 1000).sort("as_of", "label_food")
    assert train(by_label, "--promote", "--json").json["released"]
