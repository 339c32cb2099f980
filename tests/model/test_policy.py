from collections import Counter
from itertools import compress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.policy import Policy

CHANCES = {"food": 0.6, "film": 0.3, "toys": 0.5, "pets": 0.1}


def decide(policy, chances, *rest):
    return policy.decide(tuple(chances), np.array([*chances.values()]), *rest)


@pytest.mark.parametrize(
    ("policy", "thresholds", "top_k", "true", "selected"),
    [
        (Policy(), None, None, ["food"], ["food"]),
        (Policy({"film": 0.2}), None, None, ["food", "film"], ["food", "film"]),
        (Policy({"film": 0.2}), {"film": 0.3, "toys": 0}, None, ["food", "toys"], ["food", "toys"]),
        (Policy(), None, 2, list(CHANCES), ["food", "toys"]),
        (Policy({"pets": 0}, top_k=3), None, None, list(CHANCES), ["food", "toys", "film"]),
        (Policy({"toys": 0.9}), None, 2, ["food", "film", "pets"], ["food", "film"]),
        (Policy(top_k=3), {"food": 0.9}, 1, ["film", "toys", "pets"], ["toys"]),
    ],
)
def test_thresholds_decide_and_top_k_cuts(policy, thresholds, top_k, true, selected):
    decisions, chances, explored = decide(policy, CHANCES, thresholds, top_k, "id")
    assert list(compress(CHANCES, decisions)) == true
    assert (list(chances), explored) == (selected, None)


@given(
    st.lists(st.sampled_from([0.0, 0.5, 0.75, 1.0]) | st.floats(0, 1), min_size=1, max_size=30),
    st.none() | st.integers(1, 32) | st.just(2**70),
    st.sampled_from([None, {"c0": 0.0}]),
)
def test_the_selected_are_the_first_of_a_full_sort(values, top_k, thresholds):
    chances = {f"c{at}": value for at, value in enumerate(values)}
    bars = dict.fromkeys(chances, -1 if top_k else 0.5) | (thresholds or {})
    passed = [name for name in chances if chances[name] > bars[name]]
    expected = sorted(passed, key=chances.get, reverse=True)[:top_k]
    assert list(decide(Policy(), chances, thresholds, top_k, None)[1]) == expected
    seeded = decide(Policy(), chances, thresholds, top_k, "id")[1]
    assert [chances[name] for name in seeded] == [chances[name] for name in expected]


@pytest.mark.parametrize("top_k", [None, 2])
def test_each_category_is_shown_as_often_as_its_recorded_chance(top_k):
    policy, shown, recorded = Policy(explore=0.3), Counter(), {}
    for id_ in range(20_000):
        _, chances, explored = decide(policy, CHANCES, None, top_k, str(id_))
        assert len(chances) == (top_k or 1 + (explored is not None))
        assert explored in (None, list(chances)[-1])
        shown.update(chances.keys())
        recorded |= chances
    assert {name: count / 20_000 for name, count in shown.items()} == pytest.approx(
        recorded, abs=0.012
    )
    assert len(recorded) == 4


@pytest.mark.parametrize("explore", [0, 0.3])
@pytest.mark.parametrize(
    ("values", "top_k", "thresholds"),
    [
        ([0.2] * 18, 3, None),
        ([0.9, 0.4, 0.4, 0.4, 0.1], 3, None),
        ([0.9, 0.4, 0.4, 0.1, 0.1], 3, None),
        ([0.9, 0.9, 0.4, 0.1], 3, None),
        ([0.4] * 4, 2, {"c0": 0.5}),
        ([0.6, 0.6, 0.1], None, None),
        ([0.4] * 3, 3, None),
    ],
)
def test_tied_categories_record_their_true_chance(values, top_k, thresholds, explore):
    given = {f"c{at}": value for at, value in enumerate(values)}
    policy, shown, recorded = Policy(explore=explore), Counter(), set()
    for id_ in range(6000):
        chances = decide(policy, given, thresholds, top_k, str(id_))[1]
        shown.update(chances.keys())
        recorded |= chances.items()
    assert len(recorded) == len(shown)
    assert {name: n / 6000 for name, n in shown.items()} == pytest.approx(dict(recorded), abs=0.02)


def test_the_id_seeds_exploration_and_breaks_ties():
    policy, tied = Policy(explore=0.5), dict.fromkeys(CHANCES, 0.5)
    assert decide(policy, tied, None, 1, "a") == decide(policy, tied, None, 1, "a")
    firsts = Counter(
        next(iter(decide(Policy(), tied, None, 1, str(id_))[1])) for id_ in range(2000)
    )
    assert min(firsts[name] for name in tied) > 400
    assert decide(Policy(explore=1), CHANCES, None, 1, None)[2] is None
