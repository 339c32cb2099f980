"""Models that were stored before the feature table said where each kind came from."""

import numpy as np
import pytest
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.model import Model, Scorer
from penchant.model.rows import Rows
from penchant.model.spec import Feature
from penchant.registry.registry import Registry
from tests.faults.make_fixtures import FIXTURES


def stored(kind=Model):
    """It met `city` and `age` online."""
    return Registry(FIXTURES / "1" / "redis" / "registry").load("shop", kind).model


def in_format_1(tensors):
    return tensors | {"features.data": tensors["features.data"][:, :9]}


def test_a_number_that_was_met_online_keeps_its_encoding_and_takes_text():
    ages = [31, 31.0, "31", "3.1e1", None, "old"]
    chances = stored(Scorer).predict(Rows.of([{"city": "Paris", "age": age} for age in ages]))[:, 0]
    assert chances[:4] == pytest.approx(0.7597517735817093, rel=1e-12)
    assert chances[4] == chances[5]
    model = stored()
    assert model.learn(Rows.of([{"age": "old"}, {"age": 31}]), np.ones((2, 3)))[1] == {}
    terms = set(map(model.term, range(1, len(model.table))))
    assert ("age", "old") in terms
    assert ("age", "31") not in terms


def test_a_number_that_was_declared_still_refuses_text():
    model = stored()
    declared = Model(replace(model.spec, features={"age": Feature("number")}))
    declared.apply(in_format_1(model.snapshot()))
    with pytest.raises(Invalid, match="'age' is a number"):
        declared.predict(Rows.of([{"age": "old"}]))


@pytest.mark.parametrize("kind", [Scorer, Model])
def test_a_category_that_an_older_learner_added_starts_at_zero(kind):
    learner, follower = stored(), stored(kind)
    learner.add_categories(["new"])
    learner.weights[:, 3] = 0
    learner.learn(Rows.of([{"city": "Paris"}]), np.ones((1, 4)))
    follower.add_categories(["new"])
    follower.apply(in_format_1(learner.take_changes()))
    np.testing.assert_array_equal(follower.weights, learner.weights)
