import numpy as np
import pytest

from penchant.model.model import Model, Scorer
from penchant.model.rows import Rows
from penchant.model.spec import Spec
from penchant.registry import folders, records
from penchant.registry.checkpoints import Checkpoint
from penchant.registry.records import Manifest

SPEC = Spec(("a", "b", "c"))


def teach(model, seed, count=3000):
    """Each category is clicked one time in five. Returns the changes."""
    random = np.random.default_rng(seed)
    rows = [{"site": "shop", "user": f"u{user}"} for user in random.integers(30, size=count) + seed]
    model.learn(Rows.of(rows), random.random((count, len(model.categories))) < 0.2)
    return model.take_changes()


def test_an_added_category_starts_like_the_others():
    teach(model := Model(SPEC), 0)
    model.add_categories(["new"])
    chances = model.predict(Rows.of([{"site": "shop", "user": f"u{user}"} for user in range(40)]))
    assert chances[:, 3].mean() == pytest.approx(0.2, abs=0.03)
    assert (chances[:, 3] < chances[:, :3].max(axis=1)).all()


def test_it_makes_no_difference_when_a_scorer_adds_it():
    model, early, late, never_told = Model(SPEC), Scorer(SPEC), Scorer(SPEC), Scorer(SPEC)
    early.add_categories(["x", "y"])
    for seed in (0, 10, 20):
        changes = teach(model, seed, 200)
        for scorer in (early, late, never_told):
            scorer.apply(changes)
        early = early.twin()
        late.add_categories(["x"] * (seed == 10))
    late.add_categories(["y"])
    model.add_categories(["x", "y"])
    for scorer in (early, late):
        np.testing.assert_array_equal(scorer.weights, model.weights)
    changes = teach(model, 40, 200)
    for scorer in (early, late, never_told):
        scorer.add_categories(model.categories)
        scorer.apply(changes)
        np.testing.assert_array_equal(scorer.weights, model.weights)


@pytest.mark.parametrize("kind", [Scorer, Model])
def test_after_a_rollback_it_starts_like_the_others_of_the_line_that_returns(penchant, kind):
    registry = penchant.registry
    penchant("create", "shop", "--categories", "a,b,c")
    teach(model := registry.load("shop", Model).model, 0)
    frozen = folders.freeze(Manifest(origin="test", spec=model.spec), model.snapshot())
    line = registry.release("shop").arms[0].line
    registry.checkpoints("shop").save(Checkpoint(line, 1, records.now()), *frozen)
    assert penchant("create", "shop", "--categories", "a,b,c", "--promote").code == 0
    assert penchant("alter", "shop", "--add-category", "new").code == 0
    assert penchant("rollback", "shop").code == 0
    weights = registry.load("shop", kind).model.weights
    np.testing.assert_array_equal(weights[:, :3], model.weights)
    np.testing.assert_allclose(weights[:, 3], model.weights.mean(axis=1))
