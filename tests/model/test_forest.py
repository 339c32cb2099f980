import numpy as np
import pytest
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.explaining import explain
from penchant.model.forest import LEAF, LEAVES, Forest, Input
from penchant.model.model import Model
from penchant.model.ranking import Candidates
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec

# 0: age ≤ 30 or missing → 1, else 2.   2: city is Lyon → 3, else 4.   4: age ≤ 60 → 5, else 6.
TREE = Forest(
    trees=1,
    inputs=(Input("age"), Input("city", ("Paris", "Lyon"))),
    reads=(0, LEAF, 1, LEAF, 0, LEAF, LEAF),
    thresholds=(30.0, 0.0, 0.0, 0.0, 60.0, 0.0, 0.0),
    children=(1, 0, 3, 0, 5, 0, 0),
    code_counts=(1, 0, 1, 0, 0, 0, 0),
    codes=(0, 2),
)
SPEC = Spec(("food",), features={"age": Feature("number"), "city": Feature("token")}, forest=TREE)


@pytest.fixture
def model():
    leaves = [(LEAVES, leaf) for leaf in "1356"]
    return Model.fitted(SPEC, leaves, np.array([[0.0, 1, 3, 5, 6]]).T / 10, 0.1)


@pytest.mark.parametrize(
    ("features", "conditions", "share"),
    [
        ({}, "(age ≤ 30 or missing)", 0.1),
        ({"age": 30, "city": "Lyon"}, "(age ≤ 30 or missing)", 0.1),
        ({"age": "31", "city": "Lyon"}, "age > 30 & city = Lyon", 0.3),
        ({"age": 60, "city": "Nice"}, "30 < age ≤ 60 & city ≠ Lyon", 0.5),
        ({"age": 61}, "age > 60 & city ≠ Lyon", 0.6),
    ],
)
def test_a_leaf_is_scored_and_explained_by_its_conditions(model, features, conditions, share):
    assert model.predict(Rows.of([features]))[0, 0] == pytest.approx(1 / (1 + np.exp(-share)))
    for by in ("feature", "term"):
        _, names, shares, _ = explain(model, features, by)
        assert (names[-1], shares[-1, 0]) == (conditions, pytest.approx(share))


def test_a_ranking_walks_shared_and_own_features_together(model):
    items = [{"city": "Lyon"}, {"city": "Paris"}, {}]
    ranked, _ = Candidates.of({"age": 45}, items).predict(model)
    np.testing.assert_allclose(ranked[:, 0], 1 / (1 + np.exp([-0.3, -0.5, -0.5])))


def test_learning_moves_only_the_leaf_that_was_reached_and_sends_no_nodes(model):
    before = model.weights[1:5, 0].copy()
    model.take_changes()
    model.learn(Rows.of([{"age": 45, "city": "Lyon"}]), np.ones((1, 1), np.uint8))
    assert list(np.sign(model.weights[1:5, 0] - before)) == [0, 1, 0, 0]
    assert not [name for name in model.take_changes() if "forest" in name]


def test_a_caller_cannot_send_leaves(model):
    with pytest.raises(Invalid, match="works out itself"):
        model.predict(Rows.of([{LEAVES: "3"}]))


@pytest.mark.parametrize(
    "damage",
    [
        {"trees": 0},
        {"trees": 2},
        {"reads": (2, *TREE.reads[1:])},
        {"reads": ()},
        {"children": (1, 0, 3, 0, 3, 0, 0)},
        {"children": (3, 0, 1, 0, 5, 0, 0)},
        {"children": (1, 0, 3, 0, 2**70, 0, 0)},
        {"thresholds": (float("nan"), *TREE.thresholds[1:])},
        {"codes": (0, 3)},
        {"codes": (0, -1)},
        {"codes": (0,)},
        {"inputs": (Input("age"), Input("town", ("Paris", "Lyon")))},
        {"inputs": (Input("age"), Input("city", ("Lyon", "Lyon")))},
    ],
)
def test_a_damaged_forest_never_reaches_the_kernel(damage):
    with pytest.raises(Invalid, match="forest"):
        Model(replace(SPEC, forest=replace(TREE, **damage)))
