import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.errors import Invalid
from penchant.model.model import Model
from penchant.model.ranking import Candidates
from penchant.model.rows import Rows
from penchant.model.spec import Feature, Spec
from penchant.online.impressions import Block, Impression, Items, one_by_one

TOKENS = ["a", "b", "c", "0.5"]
TOKEN = st.sampled_from([*TOKENS, 0.5, None]) | st.lists(st.sampled_from(TOKENS), max_size=3)
NUMBER = st.sampled_from([1, 2.5, "4", -1, None])
FEATURES = st.fixed_dictionaries(
    {}, optional={"p": TOKEN, "q": TOKEN, "r": TOKEN, "n": NUMBER, "new": TOKEN}
)
MANY = st.sampled_from([0, 14, 20]).map(lambda count: {f"x{at}": at for at in range(count)})


@pytest.fixture(scope="module", params=[False, True], ids=["sigmoid", "softmax"])
def learned(request):
    crosses = (("p", "q"), ("q", "n"), ("p", "r", "n"))
    model = Model(Spec(("x", "y", "z"), request.param, {"n": Feature("number")}, crosses))
    random = np.random.default_rng(0)
    rows = [
        {name: str(random.choice(TOKENS)) for name in "pqr"}
        | {"n": float(random.choice([1, 2.5, 4, -1]))}
        for _ in range(1500)
    ]
    model.learn(Rows.of(rows), np.eye(3)[random.integers(3, size=1500)])
    return model


@given(
    shared=FEATURES, items=st.lists(FEATURES, min_size=1, max_size=5), more=MANY, at=st.booleans()
)
def test_items_score_and_are_recorded_as_their_merged_features(learned, shared, items, more, at):
    (shared if at else items[0]).update(more)
    merged = [shared | item for item in items]
    candidates = Candidates.of(shared, items)
    probabilities, _ = candidates.predict(learned)
    assert probabilities == pytest.approx(learned.predict(Rows.of(merged)), abs=1e-13)
    rows, places = candidates.packed(range(len(items))), list(range(len(items)))
    listed = Items(list(map(str, places)), [0] * len(items), list(map(len, rows)))
    block = Block(
        "", learned.categories, [Impression("r", b"".join(rows), b"", None, None, listed)]
    )
    assert [msgspec.msgpack.decode(one.features) for one in one_by_one(block)] == merged


@pytest.mark.parametrize(
    ("shared", "items", "field"),
    [
        ({"n": "many"}, [{}], ("n",)),
        ({"n": "many"}, [{"n": 1}, {}], ("n",)),
        ({"n": 1}, [{}, {"n": "many"}], (1, "n")),
        ({"p": ["a"] * 200}, [{}, {"q": ["b"] * 200}], (1,)),
    ],
)
def test_a_refusal_says_whose_feature_is_at_fault(learned, shared, items, field):
    with pytest.raises(Invalid) as refusal:
        Candidates.of(shared, items).predict(learned)
    assert refusal.value.field == field
