import sys

import pytest

from penchant.model.model import Model
from penchant.model.rows import pack
from penchant.model.spec import Feature, Spec
from penchant.online.examples import Batch, Example
from penchant.online.impressions import Block, Impression
from penchant.online.signs.features import FeatureMemory, FeatureWatch
from tests.watched_shop import CATEGORIES, Shoppers, WatchedShop


def run(shop, seconds, change=lambda row, second: row):
    shoppers = Shoppers(shop.now)
    for second in range(seconds):
        features, clicks = shoppers.visit(100)
        shop.teach([change(row, second) for row in features], clicks)
    return shop


def scaled(factor):
    return lambda row, _: row | {"price": row["price"] * factor}


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda row, _: {"age": row["age"], "price": row["price"]}, ("feature_missing", "city")),
        (lambda row, _: row | {"city": ""}, ("feature_missing", "city")),
        (lambda row, _: row | {"age": None}, ("feature_missing", "age")),
        (
            lambda row, _: row | {"city": None} if row["age"] % 2 else row,
            ("feature_missing", "city"),
        ),
        (scaled(100), ("feature_rescaled", "price")),
        (scaled(0.1), ("feature_rescaled", "price")),
        (scaled(0), ("feature_rescaled", "price")),
    ],
)
def test_a_broken_feature_is_named_until_it_is_mended(change, sign):
    shop = run(WatchedShop(), 12)
    broke = shop.now / 1000
    shop.change_leader()
    assert run(shop, 40, change).signs == {sign}
    assert broke - 4 <= shop.report.signs[0].since.timestamp() <= broke
    assert not run(shop, 4).signs


@pytest.mark.parametrize(
    "change",
    [
        lambda row, second: row | {"hour": (14 + second // 8) % 24},
        lambda row, second: row | {"price": row["price"] * 1.03**second},
        lambda row, second: row | {"price": row["price"] * (3 if second > 50 else 1)},
        lambda row, second: row | {"price": 1e30} if row["age"] == 18 + second % 60 else row,
        lambda row, second: row | {"coupon": "x"} if row["age"] < 24 and second < 50 else row,
        lambda row, second: row | {"city": None} if second in (50, 51) else row,
        lambda row, second: row | {"unused": 1} if second < 50 else row,
        lambda row, second: row | {"item": row["age"] * (1 if second < 50 else 1000)},
    ],
    ids=["clock", "growth", "sale", "outliers", "rare", "blip", "ignored", "numbered tokens"],
)
def test_ordinary_change_raises_nothing(change):
    spec = Spec(CATEGORIES, features={"unused": Feature("ignored"), "item": Feature("token")})
    assert not run(WatchedShop(model=Model(spec)), 110, change).raised


def test_after_a_day_a_change_is_the_new_habit():
    shop = run(run(WatchedShop(), 12), 8, scaled(100))
    assert shop.signs
    shop.now += 25 * 3_600_000
    assert not run(shop, 20, scaled(100)).signs
    assert run(shop, 8).signs == {("feature_rescaled", "price")}


def test_passing_names_raise_nothing_and_do_not_grow_the_report():
    shop = run(WatchedShop(), 60, lambda row, second: row | {f"sale-{second // 4}": 1})
    assert not shop.raised
    assert shop.report.features.habits.keys() == {"city", "age", "price", "sale-14"}


def test_no_value_stops_the_watch_or_swells_the_report():
    odd = {"huge": sys.float_info.max, "tiny": 5e-324, "nested": {"a": [[]]}, "n" * 300: 1}
    shop = run(WatchedShop(), 30, lambda row, _: row | odd)
    assert shop.report.features.habits.keys() == {"city", "age", "price", "huge", "tiny", "nested"}


def test_a_sampled_impression_does_not_keep_its_block_in_memory():
    impression = Impression("a", pack({"age": 31}), b"", None)
    block, watch = Block("", ("food",), [impression]), FeatureWatch(FeatureMemory())
    references = sys.getrefcount(block)
    watch.observe(
        Batch.of([Example(0, impression.features, b"\0", "a", block, impression)], ("a",))
    )
    assert sys.getrefcount(block) == references
