import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant import limits
from penchant.errors import Invalid
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec
from penchant.model.spelling import token_text

TOKEN, NUMBER = Feature("token"), Feature("number")


def learned(*rows, crosses=(), **features):
    model = Model(Spec(("food",), features=features, crosses=crosses))
    assert model.learn(Rows.of(rows), np.ones((len(rows), 1)))[1] == {}
    return model


def terms(model):
    return [model.term(row) for row in range(1, len(model.table))]


def probability(model, features):
    return model.predict(Rows.of([features]))[0, 0]


def test_seven_is_one_token_however_it_is_written():
    values = [7, 7.0, "7", "7.0", "007", 2**53, 2**53 + 1, str(2**53 + 1), 10**29, 10**29 + 1, 7.5]
    expected = ["7", "007", str(2**53), str(2**53 + 1), str(10**29), str(10**29 + 1), "7.5"]
    model = learned(*({"shop": value} for value in values), shop=TOKEN)
    assert terms(model) == [("shop", token) for token in expected]


@given(
    st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=50) | st.text("-.017", max_size=6)
    | st.from_regex("(?i)(true|false)e?", fullmatch=True)
)  # fmt: skip
def test_the_kernel_spells_a_token_as_python_does(value):
    assert terms(learned({"a": value}, a=TOKEN)) == [("a", token_text(value))]


def test_different_features_never_share_a_weight():
    rows = [
        {"a=b": "c"},
        {"a": "b=c"},
        {"a": ""},
        {"a": " "},
        {"": "a"},
        {"城市": "巴黎"},
        {"ab": ""},
    ]
    assert terms(learned(*rows)) == [next(iter(row.items())) for row in rows]


def test_crosses_pair_every_token_and_bin_and_stay_apart():
    crosses = (("a", "b"), ("a", "b", "n"))
    model = learned({"a": ["x*", "y"], "b": "z", "n": 4.5}, {"a": "x", "b": "*z"}, crosses=crosses)
    assert [term for term in terms(model) if "*" in term[0]] == [
        *(("a*b", r"x\**z"), ("a*b", "y*z")),
        *(("a*b*n", r"x\**z*+h4"), ("a*b*n", "y*z*+h4")),
        ("a*b", r"x*\*z"),
    ]


@given(st.floats(-1e90, 1e90).filter(lambda number: number == 0 or abs(number) > 1e-90))
def test_a_number_gets_its_half_octave(number):
    (_, bin_), own = terms(learned({"n": number}, n=NUMBER))
    assert own == ("n", None)
    if number:
        assert bin_[0] == "+-"[number < 0]
        assert -1e-9 <= 2 * math.log2(abs(number)) - int(bin_[2:]) < 1 + 1e-9
    else:
        assert bin_ == "0"


def test_declared_edges_give_the_bins():
    model = learned(
        *({"age": age} for age in (17, 18, 65, 99)), age=Feature("number", bins=(17, 64))
    )
    assert [token for _, token in terms(model) if token] == ["q0", "q1", "q2"]


def test_the_first_value_gives_a_name_its_kind():
    model = learned({"age": 31, "zip": "75001", "long": 2**60}, {"age": 40, "zip": "69001"})
    kinds = {name: feature.kind for name, feature in model.encoder.features().items()}
    assert kinds == {"age": "number", "zip": "token", "long": "token"}
    assert probability(model, {"age": "31", "zip": 75001}) == probability(
        model, {"age": 31.0, "zip": "75001"}
    )


def test_centre_and_scale_settle_after_a_thousand_values():
    values = np.random.default_rng(0).normal(5000, 300, 1000).tolist()
    model = learned(*({"price": value} for value in [*values, 1e9, -1e9]))
    price = model.encoder.features()["price"]
    assert (price.centre, price.scale) == pytest.approx((np.mean(values), np.std(values)), rel=2e-3)


@pytest.mark.parametrize(
    "value", ["old", "", "nan", "1e999", [1], math.nan, math.inf, {"a": 1}, b"31", object()]
)
def test_what_is_no_number_is_refused_by_name_and_changes_nothing(value):
    model = learned({"age": 31}, age=NUMBER)
    before = {name: array.copy() for name, array in model.snapshot().items()}
    with pytest.raises(Invalid, match="'age'"):
        probability(model, {"age": value})
    if type(value) is not object:
        _, refused = model.learn(Rows.of([{"new": "x", "age": value}]), np.ones((1, 1)))
        assert "'age'" in str(refused[0])
    np.testing.assert_equal(model.snapshot(), before)


@given(
    st.text("-+.019eE ", max_size=6) | st.integers().map(str) | st.floats().map(str)
    | st.integers(10**17, 10**20).map("{}.0".format)
)  # fmt: skip
def test_text_is_the_number_that_msgspec_reads_or_else_a_token(text):
    model = learned({"n": text}, n=Feature("number", strict=False))
    try:
        number = msgspec.convert(text, float, strict=False)
    except msgspec.ValidationError:
        number = math.nan
    if math.isfinite(number):
        assert model.encoder.features()["n"].centre == np.clip(number, -1e100, 1e100)
    else:
        assert terms(model) == [("n", token_text(text))]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"n" * (limits.NAME_BYTES + 1): 1}, "name of over"),
        ({"a": "t" * (limits.TOKEN_BYTES + 1)}, "token of over"),
        ({"a": ["x"] * (limits.TERMS_PER_ROW + 1)}, "more than 20,000"),
        ({"a": ["x" * 4000] * 300}, "bytes of tokens"),
        ({"a": list(range(200)), "b": list(range(200))}, "more than 20,000"),
        ({"a": [["x"]]}, "flat list"),
        ({"a*b": "x"}, "is a cross"),
    ],
)
def test_limits_are_refused(features, message):
    model = learned({"a": "x", "b": "y"}, crosses=(("a", "b"),))
    with pytest.raises(Invalid, match=message):
        probability(model, features)


def test_scoring_new_tokens_leaves_the_model_as_it_was():
    model = learned({"user": "first"})
    before = {name: array.copy() for name, array in model.snapshot().items()}
    rows = Rows.of([{"user": f"u{user}", f"name{user}": 1} for user in range(10_000)])
    assert model.predict_into(rows, np.empty((10_000, 1))) == 10_000
    np.testing.assert_equal(model.snapshot(), before)


@pytest.mark.parametrize(
    ("softmax", "logits", "expected"),
    [(False, [1000, -1000], [1, 0]), (True, [1000, -1000], [1, 0]), (True, [-1000] * 2, [0.5] * 2)],
)
def test_huge_logits_give_finite_probabilities(softmax, logits, expected):
    model = Model.fitted(Spec(("a", "b"), softmax), [], np.array([logits], float), 1e-3)
    assert model.predict(Rows.of([{}]))[0].tolist() == expected
