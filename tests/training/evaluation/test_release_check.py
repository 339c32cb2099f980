from datetime import date

import polars as pl
import pytest

from penchant.tables.formats import text
from tests.training.simulated import saved, shoppers

ROWS = shoppers(2000).with_columns(row_id=pl.int_range(2000))  # It can be learned by heart.
SHUFFLED = ROWS.sample(fraction=1, shuffle=True, seed=0)


@pytest.fixture
def run(penchant, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 20_000)

    def run(command, frame, *flags, file="rows.csv"):
        return penchant(command, "shop", saved(frame, tmp_path / file), *flags)

    return run


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_a_better_version_beats_one_that_knows_the_same_rows_by_heart(run, flags):
    run("train", ROWS, "--drop", "price", "--l2", 0.01)
    better = "--numbers", "price", "--drop", "row_id", "--promote", "--json"
    assert run("train", ROWS, *better, *flags, file="rows.parquet").json["released"]


@pytest.mark.parametrize("first", ["train", "replay"])
def test_with_other_rows_held_out_the_live_version_scores_those_it_knows(run, first):
    rows = SHUFFLED.drop("row_id")
    run(first, ROWS.drop("row_id"), "--drop", "price")
    assert "is worse than live version 1" in run("train", rows, "--l2", 1e6, "--promote").err
    assert run("train", rows, "--numbers", "price", "--promote", "--json").json["released"]


def test_rows_older_than_the_live_versions_last_release_nothing(run):
    """The old world fits the old rows better, which says nothing of today."""
    old, new = (shoppers(2000, day, shift=2 * day).with_columns(as_of=day) for day in (0, 1))
    run("train", new)
    assert "live version 1 has learned these rows" in run("train", old, "--promote").err


def test_a_few_lucky_rows_release_nothing(run):
    """On rows without a positive, a model that knows nothing and says no would always win."""
    run("train", shoppers(4000))
    unclicked = shoppers(2000, seed=1).with_columns(label_food=0, label_film=0)
    assert "400 held-out rows are too few" in run("train", unclicked, "--promote").err
    assert all(run("train", shoppers(100, seed), "--promote").code for seed in range(1, 9))


def test_replay_and_evaluate_know_each_file_that_was_learned(run):
    other = shoppers(2000, seed=1)
    run("train", ROWS)
    assert "flatter" not in run("replay", other, "--promote").out
    for command in ("replay", "evaluate"):
        for frame in (SHUFFLED, other.reverse(), pl.concat([other, shoppers(900, seed=2)])):
            assert "2,000 of these rows" in run(command, frame).out
        assert "flatter" not in run(command, shoppers(2000, seed=3)).out


@pytest.mark.parametrize("learn", [("replay",), ("train",), ("train", "--memory", 0)], ids=str)
def test_a_version_is_not_released_on_a_part_of_its_own_rows(run, penchant, tmp_path, learn):
    rows = shoppers(6000)
    run("train", shoppers(100, seed=1))
    run(learn[0], rows, *learn[1:])
    part, fresh = rows.sample(400, seed=1), shoppers(400, seed=2)

    def promote(frame):
        file = saved(frame.select(reversed(frame.columns)), tmp_path / "part.parquet")
        return penchant("evaluate", "shop@2", file, "--promote")

    for frame in (part, pl.concat([fresh.head(80), part])):
        refused = promote(frame)
        assert "Most of these rows" in refused.out
        assert "it has learned these rows" in refused.err
    assert "Released shop version 2" in promote(fresh).out


def test_a_version_is_not_released_on_rows_from_before_its_last(run, penchant, tmp_path):
    run("train", shoppers(100, seed=1))
    run("train", dated := ROWS.with_columns(as_of=pl.int_range(2000)))
    file = saved(dated.tail(500), tmp_path / "last.csv")
    assert "it has learned these rows" in penchant("evaluate", "shop@2", file, "--promote").err


def test_replaying_a_part_again_gives_no_figure_to_release_on(run, penchant, tmp_path):
    run("replay", ROWS)
    assert "Most of these rows" in run("replay", SHUFFLED.head(500)).out
    assert penchant("evaluate", "shop@2", tmp_path / "rows.csv", "--promote").code == 1


@pytest.mark.parametrize("step", [10_000, 300, 30, 3])
def test_rows_that_recur_by_chance_are_new(run, step):
    def coarse(seed):
        return shoppers(5000, seed).with_columns(pl.col("price") // step)

    run("replay", coarse(0))
    assert not any("flatter" in run("evaluate", coarse(seed)).out for seed in (1, 2, 3))


def test_the_same_features_with_new_labels_are_new_rows(run):
    run("replay", ROWS)
    labels = shoppers(2000, seed=1).select("^label_.*$")
    assert "flatter" not in run("evaluate", ROWS.with_columns(labels)).out


def test_replay_records_its_latest_time(run):
    january = ROWS.with_columns(as_of=date(2026, 1, 1))
    run("replay", january)
    assert "About 500 of these rows" in run("replay", january.tail(500)).out
    assert (
        "flatter" not in run("replay", january.tail(500).with_columns(as_of=date(2026, 2, 1))).out
    )


@pytest.mark.parametrize("learn", [("replay",), ("train",), ("train", "--memory", 0)], ids=str)
def test_rows_that_waited_for_their_labels_are_new_when_they_have_them(run, learn):
    known = ROWS.drop("row_id").with_columns(as_of=date(2026, 1, 1))
    later = shoppers(500, seed=1).with_columns(as_of=date(2026, 1, 2))
    waiting = later.drop("^label_.*$")
    run(learn[0], pl.concat([known, waiting], how="diagonal"), *learn[1:])
    assert "flatter" not in run("evaluate", later).out
    assert "flatter" in run("evaluate", later.with_columns(as_of=date(2026, 1, 1))).out


def test_replay_records_the_time_column_that_training_was_given(run):
    days = [
        shoppers(600, seed=day).with_columns(day=pl.int_range(600) + 600 * day) for day in (0, 1)
    ]
    run("train", days[0], "--time", "day")
    run("replay", days[1], "--promote")
    assert "300 of these rows" in run("evaluate", days[1].tail(300)).out


@pytest.mark.parametrize(
    "pattern", [[1] * 200 + [0] * 400, [1, 0, 0] * 200], ids=["sorted", "even"]
)
def test_extracts_whose_labels_follow_one_pattern_are_told_apart(run, pattern):
    def extract(seed):
        return shoppers(600, seed).drop("label_film").with_columns(label_food=pl.Series(pattern))

    run("train", extract(0))
    assert "flatter" not in run("evaluate", extract(1)).out
    assert "600 of these rows" in run("evaluate", extract(0)).out


@pytest.mark.parametrize(
    "command", [("evaluate",), ("replay",), ("train",), ("train", "--memory", 0)], ids=str
)
def test_a_feature_without_any_value_is_named(run, command):
    run("train", shoppers(500))
    fresh = shoppers(2000, seed=1)
    late = fresh.with_columns(pl.when(pl.int_range(2000) > 1990).then("price"))
    lost = ["No value was read for 'price'."]
    cases = (fresh.drop("price"), lost), (fresh.with_columns(price=None), lost), (late, [])
    for frame, notes in cases:
        assert run(command[0], frame, *command[1:], "--json").json["notes"] == notes


def test_a_category_that_a_new_version_lacks_is_named(run):
    run("train", ROWS)
    assert "this version lacks 'film'" in run("train", ROWS.drop("label_film")).out


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_a_version_does_not_win_by_keeping_a_feature_from_the_live_one(run, flags):
    run("train", shoppers(300))
    fresh = shoppers(6000, seed=1)
    cases = [(fresh, "--drop", "price"), (fresh.drop("price"),), (fresh.with_columns(price=None),)]
    for frame, *drop in cases:
        refused = run("train", frame, *drop, "--promote", *flags)
        assert "not released: live version 1 uses 'price'" in refused.err
    assert run("train", fresh.drop("price"), "--promote", "--force", *flags).code == 0
    assert run("train", shoppers(30_000, seed=2).drop("price"), "--promote", *flags).code == 0


def test_evaluate_needs_the_features_that_the_live_version_uses(run, penchant, tmp_path):
    def promote(version, frame):
        file = saved(frame, tmp_path / "later.csv")
        return penchant("evaluate", f"shop@{version}", file, "--promote")

    run("train", shoppers(300))
    run("train", shoppers(6000, seed=1), "--drop", "price")
    run("train", shoppers(6000, seed=1))
    later = shoppers(6000, seed=2)
    assert "live version 1 uses 'price'" in promote(2, later.drop("price")).err
    assert "is worse than live version 1" in promote(2, later).err
    assert "live version 1 uses 'price'" in promote(3, later.drop("price")).err
    assert "Released" in promote(3, later).out


def test_no_format_excuses_a_missing_feature(run, penchant, tmp_path):
    run("train", shoppers(300))
    shoppers(6000, seed=1).drop("price").write_ndjson(file := tmp_path / "rows.jsonl")
    assert "live version 1 uses 'price'" in penchant("train", "shop", file, "--promote").err


@pytest.mark.parametrize("flags", [(), ("--memory", 0)], ids=["in memory", "streamed"])
def test_a_fit_is_kept_when_the_live_version_cannot_score_its_rows(run, penchant, flags):
    run("train", shoppers(300))
    worded = shoppers(seed=1).with_columns(pl.col("visits").cast(str).replace({"5": "many"}))
    refused = run("train", worded, "--tokens", "visits", "--promote", *flags)
    assert "saved but not released: the live version cannot score" in refused.err
    assert penchant.registry.versions("shop") == [1, 2]
