"""No single event does lasting harm: an odd kind, an odd number, or a flood."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from penchant import limits
from penchant.errors import Invalid
from penchant.model.model import Model, Scorer
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec, Update
from tests.faults.shop import assert_same_model
from tests.model.changing import CHANGING_SPEC, changing_rows

NUMBER = Feature("number")


def new_model(**options):
    return Model(Spec(("food",), **options))


def teach(model, rows, chances=1.0, seed=0):
    labels = np.random.default_rng(seed).random(len(rows)) < chances
    assert model.learn(Rows.of(rows), labels[:, None])[1] == {}
    return model


def column(name, values):
    return [{name: value} for value in np.asarray(values, object).tolist()]


def chances_of(model, name, *values):
    return model.predict(Rows.of([{name: value} for value in values]))[:, 0].tolist()


def reloaded(model, kind=Model):
    copy = kind(model.spec)
    copy.apply(model.snapshot())
    return copy


@pytest.mark.parametrize("first", [42, 4.5, "XL", "42", True, ["XL", 42], 2**63 + 5, 1e100])
def test_after_any_first_value_text_and_numbers_both_score_and_learn(first):
    model = reloaded(teach(new_model(), [{"size": first}]))
    sizes = ["XL", "3XL", 42, 43, 7.5, ["S", "M"]]
    truth = [0.8, 0.1, 0.6, 0.2, 0.4, 0.9]
    teach(model, [{"size": size} for size in sizes * 1500], np.tile(truth, 1500))
    assert chances_of(reloaded(model, Scorer), "size", *sizes) == pytest.approx(truth, abs=0.06)


def test_a_number_that_began_as_text_gets_its_slope():
    prices = np.random.default_rng(1).uniform(4, 5, 10_000)
    model = teach(teach(new_model(), [{"price": "n/a"}]), column("price", prices), prices - 4)
    assert chances_of(model, "price", 4.2, 4.8) == pytest.approx([0.2, 0.8], abs=0.06)


@pytest.mark.parametrize("prefix", ["", "s"])
def test_one_stray_number_leaves_text_a_token(prefix):
    ids = [{"shop": f"{prefix}{1000 + at % 50}"} for at in range(8000)]
    for rows in ([{"shop": 7}, *ids], [*ids, {"shop": 7}]):
        assert teach(new_model(), rows).encoder.features()["shop"].kind == "token"


@pytest.mark.parametrize("first", [31, 31.0, "31", "XL"])
@pytest.mark.parametrize("value", [31, 0, 2, -31, 10**14, 2**60, 2**63 - 1, 2**64 - 1, 10**30])
def test_an_integer_encodes_alike_however_it_is_written(first, value):
    model = teach(new_model(), column("n", [first, value, 5] * 20), np.tile([0, 1, 0], 20))
    spellings = [value, str(value), f"{value}.0", *[float(value)] * (abs(value) < 2**53)]
    assert len({*chances_of(model, "n", *spellings)}) == 1
    assert chances_of(model, "n", value)[0] > chances_of(model, "other", value)[0]


@pytest.mark.parametrize(
    ("first", "items", "run"), [(1000, 200, 1), (10**9, 3000, 1), (2**60, 200, 1), (50, 1000, 10)]
)
def test_each_undeclared_integer_id_is_learned(first, items, run):
    """`run` examples in a row share an id, as the items of one ranking share their user."""
    random = np.random.default_rng(2)
    is_liked, drawn = random.random(items) < 0.5, random.integers(items, size=40 * items // run)
    drawn = drawn.repeat(run)
    rows = [{"item": first + at} for at in drawn.tolist()]
    model = teach(new_model(), rows, np.where(is_liked[drawn], 0.4, 0.05))
    assert roc_auc_score(is_liked, chances_of(model, "item", *range(first, first + items))) > 0.97


@pytest.mark.parametrize(
    "stamp",
    [
        lambda at: 1_800_000_000_000 + 37 * at,
        lambda at: 1_800_000_000_000_000_000 + at,
        lambda at: 1_800_000_000 + at // 5,
        lambda at: 1_800_000_000.0 + at if at % 2 else 0,
    ],
)
def test_integers_that_never_come_back_flood_nothing(stamp):
    rows = [{"at": stamp(at), "city": "Paris"} for at in range(30_000)]
    assert len(teach(new_model(), rows, 0.2).table) < 600
    assert len(teach(new_model(crosses=(("at", "city"),)), rows, 0.2).table) < 1200


def test_ids_are_learned_in_a_feature_that_had_held_timestamps():
    model = teach(new_model(), column("x", range(10**9, 10**9 + 5000)), 0.2)
    ids = np.random.default_rng(3).integers(100, 200, 10_000)
    teach(model, column("x", ids), np.where(ids % 2, 0.4, 0.05))
    assert roc_auc_score(np.arange(100) % 2, chances_of(model, "x", *range(100, 200))) > 0.99


def ratings(count, seed=4):
    """Between 4 and 5, with chances from 0.08 to 0.92."""
    values = np.random.default_rng(seed).uniform(4, 5, count)
    return values, expit(4.9 * (values - 4.5))


@pytest.mark.parametrize("features", [{}, {"rating": NUMBER}])
@pytest.mark.parametrize("odd", [100, 9999, -1e100, 1e100])
@pytest.mark.parametrize("place", [0, 1, 29, 40, 500, 5000])
def test_one_odd_number_spoils_nothing(features, odd, place):
    values, truth = ratings(15_000)
    values[place] = odd
    model = teach(new_model(features=features), column("rating", values), truth)
    assert chances_of(model, "rating", 4.0, 5.0) == pytest.approx([0.08, 0.92], abs=0.03)


@pytest.mark.parametrize(
    "feature", [None, NUMBER, Feature("number", bins=False), Feature("number", clip=False)]
)
@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (0.001, 0), (1, 1000), (-3, 0)])
def test_a_lasting_change_of_unit_is_followed(feature, factor, shift):
    (values, truth), later = ratings(30_000), slice(15_000, None)
    values[later] = values[later] * factor + shift
    model = new_model(features={"rating": feature} if feature else {})
    teach(model, column("rating", values), truth)
    ends = [end * factor + shift for end in (4.01, 4.99)]
    assert chances_of(model, "rating", *ends) == pytest.approx([0.08, 0.92], abs=0.04)


def test_a_short_burst_and_a_fixed_scale_move_nothing():
    values, truth = ratings(10_000)
    burst, fixed = values.copy(), {"rating": Feature("number", centre=4.5, scale=0.3)}
    burst[5000:5300] *= 1000
    seen = teach(new_model(), column("rating", burst), truth).encoder.features()["rating"]
    assert (seen.centre, seen.scale) == pytest.approx((values[:1000].mean(), 0.29), abs=0.01)
    model = teach(new_model(features=fixed), column("rating", values * 1000), truth)
    assert model.encoder.features() == fixed


def test_a_raw_number_learns_after_an_odd_first_value():
    values = np.random.default_rng(5).normal(size=5000)
    model = new_model(features={"x": Feature("number", raw=True, bins=False)})
    teach(model, column("x", [1e100, *values]), expit(2 * np.append(0, values)))
    assert chances_of(model, "x", -1, 1) == pytest.approx(expit([-2, 2]), abs=0.04)


@pytest.mark.parametrize("rule", ["self-tuning", "textbook"])
@pytest.mark.parametrize("repeats", [300, 15_000])
def test_one_list_that_repeats_a_token_does_not_spoil_it(rule, repeats):
    model = new_model(update=Update(rule))
    teach(model, column("seen", ["a", "b"] * 500), np.tile([0.7, 0.2], 500))
    before = chances_of(model, "seen", "a")
    teach(model, [{"seen": ["a"] * repeats}], 0.0)
    assert chances_of(model, "seen", "a") == pytest.approx(before, abs=0.03)


@pytest.mark.parametrize("place", [0, 1, 100])
def test_one_huge_row_does_not_slow_the_learning_of_the_others(place):
    random = np.random.default_rng(8)
    truth, drawn = random.uniform(0.05, 0.9, 50), random.integers(50, size=6000)
    rows = [{"city": f"c{city}"} for city in drawn]
    rows[place] = {"seen": [f"t{at}" for at in range(15_000)]}
    found = chances_of(
        teach(new_model(), rows, truth[drawn]), "city", *map("c{}".format, range(50))
    )
    assert np.abs(found - truth).mean() < 0.05


def test_a_useful_name_is_learned_after_a_flood_of_names():
    model = new_model(features={"unused": NUMBER})
    flood = [{f"name{at}": "x", "city": ("Paris", "Lyon")[at % 2]} for at in range(110_000)]
    teach(model, flood, np.tile([0.7, 0.1], 55_000))
    teach(model, column("member", [True, False] * 500), np.tile([0.9, 0.1], 500))
    assert chances_of(model, "member", True, False) == pytest.approx([0.9, 0.1], abs=0.06)
    assert len(model.encoder.table) <= limits.FEATURES_PER_MODEL
    assert {"unused", "city"} <= model.encoder.features().keys()
    assert model.term(len(model.table) - 1) == ("member", "false")


def checkpoint_bytes(model, table):
    return sum(array.nbytes for name, array in model.snapshot().items() if name.startswith(table))


def test_text_counts_towards_the_cap():
    model, formula = new_model(max_weights=50_000), 50_000 * (16 + 52)
    for start in range(0, 20_000, 1000):
        rows = [
            {"url": f"{at:01000}", f"{at:0250}": 1, "city": ("Paris", "Lyon")[at % 2]}
            for at in range(start, start + 1000)
        ]
        teach(model, rows, np.tile([0.7, 0.1], 500), seed=start)
        assert checkpoint_bytes(model, "weights.") <= formula + 8
        assert checkpoint_bytes(model, "features.") <= formula + 1000
    paris, lyon = chances_of(model, "city", "Paris", "Lyon")
    assert paris > 0.6 > 0.2 > lyon


@pytest.mark.parametrize(
    "flood",
    [
        {"seen": [f"t{at}" for at in range(15_000)]},
        {"seen": [f"{at:04000}" for at in range(250)]},
        {f"{at:0200}": "x" for at in range(15_000)},
    ],
)
def test_one_huge_row_cannot_empty_the_tables(flood):
    rows = [{f"f{at % 500}": "x"} for at in range(2000)]
    model = teach(teach(new_model(max_weights=1000), rows), [flood, flood | {"new": "x"}, rows[0]])
    assert len(model.table) <= 1000
    kept = {model.term(row)[0] for row in range(1, len(model.table))}
    assert {f"f{at}" for at in range(500)} <= kept


def test_batches_restarts_and_followers_give_the_same_bits():
    spec = CHANGING_SPEC
    rows, random = changing_rows(5000), np.random.default_rng(7)
    labels = random.integers(3, size=(len(rows), 2))
    whole, parts, standby, scorer = Model(spec), Model(spec), Model(spec), Scorer(spec)
    whole.learn(Rows.of(rows), labels)
    for own in np.split(np.arange(len(rows)), np.sort(random.integers(len(rows), size=40))):
        parts.learn(Rows.of([rows[at] for at in own]), labels[own])
        changes = parts.take_changes()
        standby.apply(changes)
        scorer.apply(changes)
        if random.random() < 0.3:
            parts = reloaded(parts)
    assert f"{1:0250}" not in whole.encoder.features()
    assert whole.encoder.features()["price"].centre > 4000
    assert_same_model(parts, whole)
    assert_same_model(standby, whole)
    assert scorer.encoder.names == whole.encoder.names
    np.testing.assert_array_equal(
        scorer.predict(Rows.of(rows[-50:])), whole.predict(Rows.of(rows[-50:]))
    )


def test_a_candidate_is_told_which_live_text_it_would_refuse():
    declared = new_model(features=dict.fromkeys(["size", "city", "age"], NUMBER))
    live = teach(new_model(), [{"size": 42, "city": "Paris", "age": "old"}])
    teach(live, [{"size": 42, "age": 31}] * 12_000)
    assert declared.encoder.would_refuse(live.encoder) == ["city"]
    teach(live, [{"size": "XL"}])
    assert declared.encoder.would_refuse(reloaded(live, Scorer).encoder) == ["size", "city"]
    assert teach(new_model(), [{"city": 1}]).encoder.would_refuse(live.encoder) == []
    with pytest.raises(Invalid, match="'size' is a number"):
        chances_of(declared, "size", "XL")


@pytest.mark.parametrize(
    ("texts", "is_refused"),
    [
        ([0], False),
        ([50], False),
        ([4500], False),
        ([4990], True),
        (range(0, 4000, 1500), True),
        (range(0, 5000, 20), True),
    ],
    ids=["first", "early", "a while ago", "just now", "now and then", "often"],
)
def test_only_text_that_is_recent_or_regular_counts_against_a_candidate(texts, is_refused):
    rows = [{"price": "n/a" if at in texts else 1.5 + at % 7} for at in range(5000)]
    declared, live = new_model(features={"price": NUMBER}), teach(new_model(), rows)
    assert declared.encoder.would_refuse(live.encoder) == ["price"] * is_refused
    teach(live, [{"price": 2.5}] * 10_000)
    assert declared.encoder.would_refuse(live.encoder) == []
