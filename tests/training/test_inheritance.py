import polars as pl
import pytest
from scipy.stats import entropy

from penchant import load
from tests.training.simulated import saved, shoppers

SPEC = """
crosses = [["city", "visits"]]
max_weights = 5000
update = { rule = "textbook" }
features = { leak = "ignored", visits = "token" }
"""
WEIGHTED = pl.DataFrame({"x": "a", "w": [3, 1] * 150, "label_a": [1, 0] * 150}).with_columns(
    day=pl.int_range(300) // 30
)
WEIGHTED_LOSS = entropy([0.75, 0.25])


@pytest.fixture
def train(penchant, tmp_path):
    """The spec of the version that it saves."""

    def run(frame, *flags):
        file = saved(frame, tmp_path / "rows.csv")
        version = penchant("train", "shop", file, *flags, "--json").json["version"]
        return penchant.registry.manifest("shop", version).spec

    return run


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_settings_last_until_a_flag_or_the_file_overrules_them(train, penchant, tmp_path, flags):
    (tmp_path / "shop.toml").write_text(SPEC)
    penchant("create", "shop", "--categories", "food,film", "--spec", tmp_path / "shop.toml")
    frame = shoppers(500).with_columns(leak="label_food")
    spec = train(frame, *flags)
    assert (spec.features["leak"].kind, spec.features["visits"].kind) == ("ignored", "token")
    assert spec.crosses == (("city", "visits"),)
    assert (spec.max_weights, spec.update.rule) == (5000, "textbook")
    assert train(frame, *flags, "--numbers", "visits").features["visits"].kind == "number"
    assert train(frame, *flags, "--drop", "city").crosses == ()
    assert train(frame.drop("leak", "visits"), *flags).crosses == ()


@pytest.mark.parametrize("command", ["train", "replay"])
def test_a_dropped_column_stays_out(train, penchant, tmp_path, command):
    frame = shoppers(500).with_columns(leak="label_food")
    penchant(command, "shop", saved(frame, tmp_path / "first.csv"), "--drop", "leak")
    assert train(frame).features["leak"].kind == "ignored"


@pytest.fixture
def facts(penchant, tmp_path):
    def run(command, frame, *flags):
        return penchant(command, "shop", saved(frame, tmp_path / "rows.csv"), *flags, "--json").json

    return run


@pytest.mark.parametrize("between", [None, "replay", "spec", "streamed"])
def test_the_weights_and_times_are_found_as_before(facts, tmp_path, between):
    facts("train", WEIGHTED, "--weight", "w", "--time", "day")
    (tmp_path / "shop.toml").write_text("max_weights = 5000")
    if between == "replay":
        assert facts("replay", WEIGHTED, "--drop", "w", "--promote")["kinds"] == {"x": "token"}
    flags = {"spec": ("--spec", tmp_path / "shop.toml"), "streamed": ("--memory", 0)}
    again = facts("train", WEIGHTED, *flags.get(between, ()), "--promote", "--force")
    assert (again["kinds"], again["held_out_since"]) == ({"x": "token"}, "8")
    assert load("shop").predict({"x": "a", "w": 1})["a"] == pytest.approx(0.75, abs=1e-3)
    assert "Column 'w' gives each row's weight" in again["notes"][0]


def test_replay_refuses_weights_that_it_would_not_heed(facts, penchant, tmp_path):
    facts("train", WEIGHTED, "--weight", "w", "--time", "day")
    refusal = penchant("replay", "shop", tmp_path / "rows.csv")
    assert refusal.code == 1
    assert "is a weight, but replay counts each row once" in refusal.err
    assert facts("replay", WEIGHTED.with_columns(w=1))["kinds"] == {"x": "token"}


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (("--numbers", "w"), "number"),
        (("--drop", "w"), "ignored"),
        (("--weight", "one"), "ignored"),
    ],
)
def test_a_flag_gives_the_weight_column_another_use(facts, flags, kind):
    facts("train", WEIGHTED, "--weight", "w", "--time", "day")
    again = facts("train", WEIGHTED.with_columns(one=1), *flags)
    assert again["kinds"]["w"] == kind
    assert again["log_loss"] != pytest.approx(WEIGHTED_LOSS, abs=0.01)


def test_a_spec_can_make_the_weight_column_a_feature(facts, tmp_path):
    facts("train", WEIGHTED, "--weight", "w")
    (tmp_path / "shop.toml").write_text('features = { w = "token" }')
    assert facts("train", WEIGHTED, "--spec", tmp_path / "shop.toml")["kinds"]["w"] == "token"


def test_a_file_without_the_weights_says_so_and_they_stay_no_feature(facts):
    facts("train", WEIGHTED, "--weight", "w")
    assert "lacks 'w'" in facts("train", WEIGHTED.drop("w"), "--promote", "--force")["notes"][0]
    assert facts("train", WEIGHTED)["kinds"]["w"] == "ignored"


def test_evaluate_weighs_and_dates_rows_as_training_did(facts):
    facts("train", WEIGHTED, "--weight", "w", "--time", "day")
    found = facts("evaluate", WEIGHTED.tail(60))
    assert found["log_loss"] == pytest.approx(WEIGHTED_LOSS, abs=1e-3)
    assert "60 of these rows" in found["notes"][-1]
    assert facts("evaluate", WEIGHTED, "--drop", "w")["calibration"] == pytest.approx(1.5, abs=0.01)


def test_a_dropped_as_of_stays_unread_until_it_is_asked_for(facts):
    frame = WEIGHTED.rename({"day": "as_of"})
    facts("train", frame, "--drop", "as_of")
    assert facts("train", frame)["held_out_since"] is None
    assert facts("train", frame, "--time", "as_of")["held_out_since"] == "8"


@pytest.mark.parametrize("flags", [(), ("--linear",), ("--trees", "gbdt")])
def test_scales_edges_and_trees_are_found_anew(train, flags):
    train(shoppers(500), *flags)
    spec = train(shoppers(500).with_columns(pl.col("price") + 1e6))
    price = spec.features["price"]
    assert price.clip
    assert min(price.centre, *price.bins) > 1e6
    assert spec.forest is None


def test_an_imported_model_leaves_only_its_kinds(train, penchant, tmp_path):
    file = tmp_path / "weights.json"
    file.write_text('{"categories": {"food": {"weights": {"price": 1, "age": 1, "visits=2": 1}}}}')
    penchant("import", "shop", file)
    features = train(shoppers(500)).features
    assert features["visits"].kind == "token"
    assert len(features["price"].bins) > 1


def test_labels_are_found_as_before_unless_the_file_has_its_own(train):
    plain = shoppers(500).drop("^label_.*$")
    train(plain, "--classes", "city")
    again = train(plain)
    assert (again.softmax, len(again.categories)) == (True, 4)
    other = train(shoppers(500))
    assert (other.softmax, other.categories) == (False, ("food", "film"))
    assert "visits" not in train(plain, "--classes", "visits").features


@pytest.mark.parametrize("prefix", ["", "label_"])
def test_a_created_softmax_model_finds_its_categories(train, penchant, prefix):
    penchant("create", "shop", "--categories", "a,b", "--softmax")
    food = pl.col("label_food")
    spec = train(shoppers(500).select("price", **{f"{prefix}a": food, f"{prefix}b": 1 - food}))
    assert (spec.softmax, spec.categories, list(spec.features)) == (True, ("a", "b"), ["price"])


@pytest.mark.parametrize("command", ["train", "replay", "evaluate"])
@pytest.mark.parametrize("column", ["stayed", "label_stayed"])
def test_the_value_that_counts_as_positive_is_kept(penchant, tmp_path, command, column):
    def rows(seed):
        return shoppers(seed=seed).select("price", pl.col("label_food").alias(column))

    penchant("train", "shop", saved(rows(0).head(300), tmp_path / "a.csv"), "--labels", "stayed=0")
    events = shoppers(seed=2).select(
        features=pl.struct("price"), labels=pl.struct(stayed=1 - pl.col("label_food"))
    )
    release = ["--promote", "--force"] if command == "train" else []
    for file in (saved(events, tmp_path / "b.parquet"), saved(rows(1), tmp_path / "c.csv")):
        figures = penchant(command, "shop", file, *release, "--json").json["categories"]["stayed"]
        share = figures.get("observed") or figures["positives"] / figures["rows"]
        assert share == pytest.approx(1 - shoppers()["label_food"].mean(), abs=0.05)


def test_replay_finds_its_labels_as_training_did(penchant, tmp_path):
    file = saved(shoppers(500), tmp_path / "rows.csv")
    for name, *flags in (("one", "--labels", "food"), ("cities", "--classes", "city")):
        penchant("train", name, file, *flags)
        assert penchant("replay", name, file, "--json").json["rows"] == 500


def test_a_spec_file_ends_the_positive_value_of_before(train, penchant, tmp_path):
    rows = shoppers(500).select("price", stayed="label_food")
    train(rows, "--labels", "stayed=0")
    (spec := tmp_path / "shop.toml").write_text('categories = ["stayed"]')
    train(rows, "--spec", spec)
    figures = penchant("evaluate", "shop@2", tmp_path / "rows.csv", "--json").json["categories"]
    assert figures["stayed"]["positives"] == rows["stayed"].sum()
