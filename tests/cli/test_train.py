import gzip
import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_score, recall_score
from sklearn.preprocessing import StandardScaler

from penchant import load
from penchant.model.model import Model
from penchant.model.rows import Rows
from tests.training.simulated import saved, shoppers


@pytest.fixture
def train(penchant, tmp_path):
    def run(frame, *flags, name="shop"):
        return penchant("train", name, saved(frame, tmp_path / "rows.csv"), *flags)

    return run


def labels_of(frame):
    return frame.select("^label_.*$").to_numpy().astype(np.uint8)


def learn_online(model, frame):
    return model.learn(Rows.of(frame.drop("^label_.*$").to_dicts()), labels_of(frame))[0]


def dated(frame, first=date(2026, 1, 1), days=10):
    return frame.with_columns(
        as_of=pl.Series([first + timedelta(i % days) for i in range(len(frame))])
    )


def test_it_prints_the_kinds_and_the_held_out_figures(train):
    out = train(shoppers().with_columns(leak="label_food"), "--drop", "leak").out
    assert "Ignored (1): leak" in out
    assert "Numbers (2): price, visits" in out
    assert "Tokens (1): city" in out
    assert "800 of 4,000 rows, drawn at random" in out
    assert "Saved and released shop version 1." in out


def test_linear_with_l2_of_one_is_scikit_learn_on_standardised_numbers(train):
    frame = shoppers(600).with_columns(pl.col("visits") ** 4)  # With values far beyond 5 sigma.
    train(frame, "--linear", "--l2", 1, "--numbers", "visits")
    numbers = StandardScaler().fit_transform(frame.select("price", "visits").to_numpy())
    x = np.hstack([numbers, frame["city"].to_dummies().to_numpy()])
    expected = LogisticRegression(tol=1e-9).fit(x, frame["label_film"]).predict_proba(x)[:, 1]
    assert load("shop").predict_proba(frame)[:, 1] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "gd", "cg", "gaussian-nb"])
def test_every_solver_trains_with_default_options(train, solver):
    facts = train(shoppers(), "--solver", solver, "--json").json
    assert (facts["version"], facts["rows"]) == (1, 4000)
    assert facts["categories"]["food"]["auc"] > 0.7


def test_noise_is_not_learned_and_the_figures_do_not_flatter(train):
    random = np.random.default_rng(0)
    noise = pl.DataFrame({"who": [f"u{i}" for i in random.integers(5000, size=10_000)]})
    noise = noise.with_columns(label_buys=random.integers(2, size=10_000))
    weak, chosen = train(noise, "--l2", 0.01, "--json").json, train(noise, "--json").json
    assert weak["auc"] == pytest.approx(0.5, abs=0.06)
    assert weak["log_loss"] > 1
    assert chosen["log_loss"] == pytest.approx(np.log(2), abs=0.005)


@pytest.mark.parametrize("flags", [("--l1", 30), ("--penalty", "l1"), ("--penalty", "both")])
def test_l1_gives_exact_zeros(train, penchant, flags):
    junk = np.random.default_rng(1).integers(200, size=4000)
    facts = train(shoppers().with_columns(junk_id=junk), *flags, "--json").json
    model = penchant.registry.load("shop", Model).model
    rows = [row for row in range(1, len(model.table)) if model.term(row)[0] == "junk_id"]
    assert len(rows) == 200
    assert (model.weights[rows] == 0).mean() > 0.6
    assert facts["auc"] > 0.7


def test_bins_learn_a_bend_and_crosses_an_interaction(train):
    random = np.random.default_rng(0)
    age, (one, other) = random.uniform(0, 80, 3000), random.choice(["a", "b*"], (2, 3000))
    frame = pl.DataFrame(
        {"age": age, "one": one, "other": other}
        | {"label_bend": abs(age - 40) < 15, "label_both": one == other}
    )
    plain = train(frame, "--linear", "--json").json["categories"]
    rich = train(frame, "--cross", "one,other", "--json").json["categories"]
    assert max(plain["bend"]["auc"], plain["both"]["auc"]) < 0.6
    assert min(rich["bend"]["auc"], rich["both"]["auc"]) > 0.95


def test_a_missing_number_is_told_from_every_value(train):
    frame = pl.DataFrame({"age": [None, 30.0, 30.0, 31.0] * 100, "label_a": [1, 0, 0, 0] * 100})
    train(frame)
    missing, usual = load("shop").predict([{}, {"age": 30.3}])
    assert missing["a"] > 0.9 > 0.1 > usual["a"]


def test_classes_give_a_softmax_model_even_with_a_class_of_one_row(train):
    frame = shoppers().select("price", "visits", "city")
    frame = frame.with_columns(pl.col("price") + 1500 * (pl.col("city") == "Nice"))
    frame[0, "city"] = "Rome"
    facts = train(frame, "--classes", "city", "--json").json
    assert facts["categories"]["Nice"]["auc"] > 0.85
    assert load("shop").predict_proba(frame).sum(axis=1) == pytest.approx(1)


def test_the_latest_dates_are_held_out_whatever_the_order_of_the_rows(train):
    frame = dated(shoppers())
    flipped = pl.col("label_food") ^ (pl.col("as_of") >= date(2026, 1, 9)).cast(int)
    facts = train(frame.with_columns(flipped), "--l2", 1, "--json").json
    assert (facts["held_out_since"][:10], facts["held_out_rows"]) == ("2026-01-09", 800)
    assert facts["categories"]["food"]["auc"] < 0.3
    assert "as_of" not in facts["kinds"]


def test_weights_count_in_the_fit_and_are_no_feature(train):
    frame = pl.DataFrame({"x": ["a"] * 300, "w": [3, 1, 0] * 100, "label_a": [1, 0, 0] * 100})
    assert train(frame, "--weight", "w", "--json").json["kinds"] == {"x": "token"}
    assert load("shop").predict({"x": "a"})["a"] == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "gaussian-nb"])
def test_a_category_without_positives_is_named_and_the_others_train(train, solver):
    frame = shoppers(1000).with_columns(label_toys=0)
    facts = train(frame, "--best-f1", "--solver", solver, "--json").json
    assert "'toys' has no positives" in facts["notes"][0]
    assert facts["categories"]["toys"]["auc"] is None
    assert facts["categories"]["food"]["auc"] > 0.7
    assert 0 < load("shop").predict({"price": 1e9})["toys"] < 0.001


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_handful_of_rows_gives_a_finite_model(train, rows):
    assert train(shoppers(rows), "--json").json["rows"] == rows
    assert np.isfinite(load("shop").predict_proba(shoppers(9))).all()


def test_sampled_negatives_leave_it_calibrated_before_and_after_learning_online(train, penchant):
    facts = train(shoppers(60_000, shift=-4), "--sample-negatives", 0.05, "--json").json
    assert facts["held_out_rows"] == 12_000
    model, later = penchant.registry.load("shop", Model).model, shoppers(60_000, 1, shift=-4)
    before = load("shop").predict_proba(later)
    after = learn_online(model, later)[30_000:]
    assert before.mean(axis=0) == pytest.approx(labels_of(later).mean(axis=0), rel=0.12)
    assert after.mean(axis=0) == pytest.approx(labels_of(later)[30_000:].mean(axis=0), rel=0.12)


def test_online_learning_keeps_the_training_and_still_follows_a_change(train, penchant):
    train(shoppers(20_000))
    model, test = penchant.registry.load("shop", Model).model, shoppers(5000, seed=2)

    def loss():
        return log_loss(test["label_food"], model.predict(Rows.of(test.to_dicts()))[:, 0])

    before = loss()
    learn_online(model, shoppers(20, seed=3).with_columns(label_food=1))
    learn_online(model, shoppers(300, seed=4))
    assert loss() < 1.005 * before
    changed = shoppers(20_000, seed=5, shift=1.5)
    followed = learn_online(model, changed)[10_000:, 0].mean()
    assert followed == pytest.approx(changed["label_food"].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("flag", "score"), [("--target-precision", precision_score), ("--target-recall", recall_score)]
)
def test_tuned_thresholds_reach_the_policy_and_hold_on_new_rows(train, penchant, flag, score):
    train(shoppers(20_000), flag, 0.6, "--window", "5m")
    release, later = penchant.registry.release("shop"), shoppers(10_000, seed=1)
    selected = load("shop").predict_proba(later)[:, 0] > release.policy.thresholds["food"]
    assert score(later["label_food"], selected) == pytest.approx(0.6, abs=0.04)
    assert release.window == 300


def test_promote_refuses_a_worse_version_unless_forced(train, penchant):
    train(shoppers())
    refused = train(shoppers(), "--drop", "price", "--promote")
    assert refused.code == 1
    assert "worse than live version 1" in refused.err
    assert penchant.registry.release("shop").version == 1
    assert train(shoppers(), "--drop", "price", "--promote", "--force", "--json").json["released"]
    assert train(shoppers(), "--numbers", "price", "--promote", "--json").json["released"]


@pytest.mark.parametrize("timed", [False, True])
def test_the_live_version_gains_nothing_from_having_learned_the_held_out_rows(train, timed):
    frame = dated(shoppers(), days=20).sort("as_of") if timed else shoppers()
    frame = frame.with_columns(row_id=pl.int_range(pl.len()))
    train(frame.head(3000), "--l2", 0.1, "--drop", "price")  # It knows its own rows by heart.
    assert train(frame, "--l2", 3, "--numbers", "price", "--promote", "--json").json["released"]
    assert train(frame, "--l2", 3, "--promote", "--json").json["released"]


def test_the_same_rows_give_the_same_model_from_every_format(penchant, tmp_path):
    frame = shoppers(1500)
    events = [
        {"features": {"price": p, "visits": v, "city": c}, "labels": {"food": a, "film": b}}
        for p, v, c, a, b in frame.rows()
    ]
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, events)))
    (tmp_path / "d.tsv.gz").write_bytes(gzip.compress(frame.write_csv(separator="\t").encode()))
    saved(frame, tmp_path / "a.csv"), saved(frame, tmp_path / "b.parquet")
    for name in ("a.csv", "b.parquet", "c.jsonl", "d.tsv.gz"):
        assert penchant("train", name[0], tmp_path / name).code == 0
        assert load(name[0]).predict(frame) == load("a").predict(frame)


def test_a_spec_is_obeyed(train, penchant, tmp_path):
    spec = tmp_path / "shop.toml"
    spec.write_text(
        'crosses = [["city", "visits"]]\nwindow = "1m"\n'
        '[features]\nprice = { kind = "number", bins = [4000, 6000] }\nvisits = "token"\n'
    )
    kinds = train(shoppers(), "--spec", spec, "--json").json["kinds"]
    assert (kinds["visits"], kinds["city*visits"]) == ("token", "cross")
    assert penchant.registry.manifest("shop", 1).spec.features["price"].bins == (4000, 6000)
    assert penchant.registry.release("shop").window == 60


@pytest.mark.parametrize(
    ("column", "cell", "flags"),
    [
        ("price", "cheap", ()),
        ("label_food", "maybe", ()),
        ("visits", "-1", ("--weight", "visits")),
        ("city", "x" * 5000, ()),
    ],
    ids=["number", "label", "weight", "token"],
)
def test_a_bad_cell_is_named_with_its_line_and_leaves_nothing(train, penchant, column, cell, flags):
    frame = shoppers(20_000).cast(pl.String)
    frame[17_000, column] = cell
    outcome = train(frame, *flags)
    assert outcome.code == 1
    assert "line 17002" in outcome.err
    assert repr(column) in outcome.err
    assert not list(penchant.folder.rglob("*.*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--solver", "lbgfs"), "did you mean 'lbfgs'"),
        (("--l2", "nan"), "--l2 must be"),
        (("--holdout", 1), "--holdout is"),
        (("--best-f1", "--target-recall", 0.5), "only one of"),
        (("--target-precision", 30), "at most 1"),
        (("--cross", "city,prise"), "did you mean 'price'"),
        (("--weight", "prise"), "--weight: "),
        (("--report", "no/such/report.html"), "a folder that exists"),
    ],
)
def test_a_mistaken_flag_is_explained(train, flags, message):
    assert message in train(shoppers(50), *flags).err


@pytest.mark.parametrize(
    ("file", "flags", "numbers"),
    [
        ("amazon_access.csv.gz", ("--labels", "ACTION"), ()),
        (
            "bank.csv.gz",
            ("--labels", "y", "--drop", "duration"),
            "age campaign pdays previous emp.var.rate cons.price.idx cons.conf.idx euribor3m "
            "nr.employed",
        ),
    ],
    ids=["amazon", "bank"],
)
def test_public_files_train_as_saved(penchant, shared_data, tmp_path, file, flags, numbers):
    inferred = penchant("train", "one", shared_data / file, *flags, "--json").json
    kinds = {name: "number" if name in numbers else "token" for name in inferred["kinds"]}
    spec = tmp_path / "kinds.toml"
    spec.write_text("[features]\n" + "".join(f'"{n}" = "{kind}"\n' for n, kind in kinds.items()))
    declared = penchant("train", "other", shared_data / file, *flags, "--spec", spec, "--json").json
    assert inferred["log_loss"] < 1.02 * declared["log_loss"]
    assert inferred["auc"] > 0.78


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
@pytest.mark.parametrize(("column", "step", "since"), [("as_of", 1, "5"), ("day", 0.25, "1.25")])
def test_any_numeric_column_orders_the_rows(train, flags, column, step, since):
    frame = shoppers(1000).with_columns(((pl.int_range(1000) % 10 - 3) * step).alias(column))
    facts = train(frame, *flags, *["--time", column] * (column == "day"), "--json").json
    assert (facts["held_out_since"], facts["held_out_rows"]) == (since, 200)


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_a_dropped_as_of_is_not_read(train, flags):
    frame = shoppers(300).with_columns(as_of=pl.lit("soon"))
    assert "is not a time" in train(frame, *flags).err
    assert train(frame, *flags, "--drop", "as_of", "--json").json["held_out_since"] is None


def test_rounding_to_float32_moves_no_value_to_another_bin(train):
    rates = np.arange(2000) % 6 / 10
    frame = pl.DataFrame({"rate": rates, "label_a": np.arange(2000) % 2})
    train(frame)
    rounded = [{"rate": float(rate)} for rate in rates.astype(np.float32)]
    assert load("shop").predict_proba(rounded) == pytest.approx(
        load("shop").predict_proba(frame), abs=1e-6
    )


def test_a_logged_propensity_among_the_features_gets_a_note(train):
    frame = shoppers(300).with_columns(propensity_score=0.0125)
    [note] = train(frame, "--json").json["notes"]
    assert "'propensity_score' was learned as a feature" in note
    assert train(frame, "--drop", "propensity_score", "--json").json["notes"] == []
