import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.explaining import explain
from penchant.model.model import Model
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec

EDGES = (-3.5, 0.0, 10.0, 10.000001, 2_500_000.0)
NUMBERS = st.floats(-1e7, 1e7) | st.integers(-100, 100) | st.sampled_from(EDGES)
TOKENS = st.sampled_from(["a", "b", "a*b", "a\\", "", "北京", 7, 0.5, True])
ROWS = st.fixed_dictionaries(
    {},
    optional={
        "age": NUMBERS | st.just("31"),
        "spend": NUMBERS,
        "city": TOKENS | st.none(),
        "seen": st.lists(TOKENS, max_size=5),
        "unheard of": TOKENS,
    },
)


@pytest.fixture(scope="module")
def learned():
    declared = {"age": Feature("number"), "spend": Feature("number", bins=EDGES)}
    crosses = (("city", "seen"), ("age", "spend", "city"))
    model = Model(Spec(("x", "y"), features=declared, crosses=crosses))
    random = np.random.default_rng(0)
    tokens = ["a", "b", "a*b", "a\\", "7"]
    rows = [
        {
            "age": int(random.integers(-9, 99)),
            "spend": random.normal(5, 9),
            "city": str(random.choice(tokens)),
            "seen": random.choice(tokens, 2).tolist(),
        }
        for _ in range(2000)
    ]
    model.learn(Rows.of(rows), random.integers(2, size=(2000, 2)))
    return model


@given(features=ROWS, by=st.sampled_from(["feature", "term"]))
def test_the_parts_add_up_to_the_logit_of_the_prediction(learned, features, by):
    intercepts, _, shares, _ = explain(learned, features, by)
    p = learned.predict(Rows.of([features]))[0]
    assert intercepts + shares.sum(axis=0) == pytest.approx(np.log(p / (1 - p)), abs=1e-9)


@given(
    name=st.sampled_from(["age", "spend"]), value=NUMBERS.filter(lambda x: not 0 < abs(x) < 1e-300)
)
def test_a_number_lies_in_the_range_that_names_its_bin(learned, name, value):
    words, own = explain(learned, {name: value}, "term").names
    assert own == name
    low, sign, bound = re.fullmatch(rf"(?:(\S+) [<≤] )?{name} ([<≤>=]) (\S+)", words).groups()
    slack = 5e-4 * abs(value) if name == "age" else 0  # Half-octaves show four digits.
    if sign == ">":
        assert value > float(bound)
    elif sign == "=":
        assert value == float(bound)
    else:
        assert float(low or "-inf") - slack < value <= float(bound) + slack


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ({"age": 32}, "32 ≤ age < 45.25"),
        ({"age": -32}, "-45.25 < age ≤ -32"),
        ({"age": 70_000}, "65536 ≤ age < 92682"),
        ({"spend": 10}, "0 < spend ≤ 10"),
        ({"spend": 11}, "10.000001 < spend ≤ 2500000"),
        ({"city": "+h9"}, "city = +h9"),
        ({"city": ""}, "city = ''"),
        ({"city": "a*b", "seen": ["a\\"]}, "city = a*b & seen = a\\"),
        ({"city": "a & seen = b"}, "city = 'a & seen = b'"),
        ({"age": 0, "spend": -4, "city": "b"}, "age = 0 & spend ≤ -3.5 & city = b"),
    ],
)
def test_a_term_is_put_in_words(learned, features, words):
    assert words in explain(learned, features, "term").names
