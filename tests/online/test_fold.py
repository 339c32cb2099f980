import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penchant.model.policy import Policy
from penchant.model.spec import Feature
from penchant.online.guard.state import ALL
from tests.online.folding import PARIS, WINDOW, Folding

EIGHTEEN = tuple(f"c{category}" for category in range(18))
ONE_JOINED = {"impression.learned": 1, "click.learned": 1}


@pytest.fixture
def shop():
    return Folding()


@pytest.mark.parametrize("delay", [-WINDOW, -0.001, 0, WINDOW - 0.001])
def test_a_click_joins_on_either_side_of_its_impression(shop, delay):
    steps = [lambda: shop.show("a"), lambda: shop.click("a", "food")]
    steps.pop(delay < 0)()
    shop.wait(abs(delay))
    steps.pop()()
    assert shop.settle() == ONE_JOINED
    assert shop.labels() == [[1, 0, 0]]


def test_clicks_add_up_and_a_repeat_changes_nothing(shop):
    shop.show("a")
    shop.show("a")
    for category in ("food", "food", "toys"):
        shop.click("a", category)
    duplicates = {"impression.duplicate": 1, "click.duplicate": 1}
    assert shop.settle() == {"impression.learned": 1, "click.learned": 2, **duplicates}
    assert shop.labels() == [[1, 0, 1]]


def test_late_unknown_and_unshown_clicks_are_counted_and_not_learned(shop):
    shop.show("timely", "late")
    shop.click("timely", "toys")
    shop.show("unshown", shown=["film"])
    shop.click("unshown", "food")
    shop.click("unknown", "food")
    shop.wait(WINDOW)
    shop.click("late", "food")
    assert shop.settle() == {
        "impression.learned": 3,
        "click.learned": 1,
        "click.unmatched": 2,
        "click.rejected": 1,
    }
    assert shop.labels() == [[0, 0, 1], [0, 0, 0], [2, 0, 2]]


def test_two_shown_of_eighteen_give_two_negatives():
    shop = Folding(EIGHTEEN)
    shop.show("ignored", shown=["c3", "c7"])
    shop.show("clicked", shown=["c0"])
    shop.click("clicked", "c0")
    shop.settle()
    assert [name for name, chance in shop.predict().items() if chance != 0.5] == ["c0", "c3", "c7"]
    assert shop.predict()["c3"] < 0.5


def test_a_model_of_reported_showings_learns_only_those():
    shop = Folding(shown="reported")
    shop.show("seen", "scrolled past")
    shop.send({"id": "seen", "shown": ["food", "film"]})
    shop.click("seen", "film")
    assert shop.settle()["impression.skipped"] == 1
    assert shop.labels() == [[0, 1, 2]]


def test_softmax_learns_from_impressions_with_one_click():
    shop = Folding(softmax=True)
    shop.show("one", "two", "none")
    shop.click("one", "film")
    shop.click("two", "film", "toys")
    shop.show("no choice", shown=["film"])
    shop.click("no choice", "film")
    assert shop.settle() == ONE_JOINED | {"impression.skipped": 3, "click.skipped": 2}
    assert shop.predict()["film"] > 1 / 3


def test_a_labelled_event_with_an_id_is_learned_once_within_the_horizon(shop):
    event = {"id": 7, "features": PARIS, "labels": {"food": 1}}
    for pause, sent in [
        (0, event),
        (599, event | {"id": "7"}),
        (2, event),
        (0, event | {"id": None}),
    ]:
        shop.wait(pause)
        shop.send(sent)
    assert shop.settle() == {"event.learned": 3, "event.duplicate": 1}
    assert shop.predict()["film"] == 0.5


def test_bad_entries_are_counted_kept_and_passed_over(shop):
    shop.model.encoder.declare({"age": Feature("number")})
    good = {"features": {"age": 31}, "labels": {"food": 1}}
    shop.send(good)
    for bad in (
        b"{not json",
        b"\xff",
        b"[" * 5000,
        b'{"features": {"age": NaN}, "labels": {"food": 1}}',
    ):
        shop.send(bad)
    shop.send(
        [
            good | {"labls": {}},
            good,
            good | {"labels": {"fod": 1}},
            good | {"features": {"age": "x"}},
        ]
    )
    assert shop.settle() == {"event.learned": 2, "entry.rejected": 5, "event.rejected": 2}
    reasons = " ".join(rejection.reason for rejection in shop.fold.join.outcomes.rejections)
    assert all(cause in reasons for cause in ("labls", "did you mean 'food'", "'age' is a number"))
    assert shop.fold.join.outcomes.rejections[0].data == "{not json"


def test_a_nan_costs_an_array_only_its_own_item(shop):
    shop.send([{"features": {"n": value}, "labels": {"food": 1}} for value in (1, math.nan, 2)])
    assert shop.settle() == {"event.learned": 2, "entry.rejected": 1}


def test_a_click_is_rejected_with_its_impression(shop):
    shop.show("a", features={"zip": 75001})
    shop.show("b", features={"zip": "SW1A"})
    shop.model.encoder.declare({"zip": Feature("number")})
    shop.click("b", "food")
    assert shop.settle() == {"impression.learned": 1, "impression.rejected": 1, "click.rejected": 1}
    assert json.loads(shop.fold.join.outcomes.rejections[0].data)["labels"]["food"] == 1


def test_clicks_that_overtake_a_burst_of_impressions_do_not_trip_the_guard(shop):
    shop.send([{"id": at, "clicked": ["food"]} for at in range(150)])
    shop.wait(0.02)
    shop.show(*map(str, range(600)))
    assert shop.settle() == {"impression.learned": 600, "click.learned": 150}


def test_impressions_are_skipped_before_the_first_click_ever(shop):
    shop.show("a", "b")
    assert shop.settle() == {"impression.skipped": 2}


def test_probabilities_hold_while_the_click_feed_is_down_for_an_hour(shop):
    chance, ids, seen = random.Random(0), iter(range(10**6)), []

    def run(seconds, rate):
        for _ in range(seconds):
            shown = [str(next(ids)) for _ in range(20)]
            shop.show(*shown, shown=["food"])
            shop.wait(1)
            shop.send([{"id": id_, "clicked": ["food"]} for id_ in shown if chance.random() < rate])
            shop.advance()
            seen.append(shop.predict()["food"])

    run(600, 0.1)
    run(3600, 0)
    assert shop.fold.join.guard.silent == [ALL]
    assert len(set(seen[-3500:])) == 1
    run(60, 0.1)
    assert not shop.fold.join.guard.silent
    assert min(seen[300:]) > 0.07
    run(200, 0.4)
    assert seen[-1] > 0.3


def test_a_new_model_that_only_decides_learns_every_category_and_finds_the_best():
    shop, chance, policy = Folding(EIGHTEEN), random.Random(1), Policy(explore=0.05)
    rates = dict.fromkeys(EIGHTEEN, 0.025) | {"c11": 0.06}
    for round_ in range(1500):
        probabilities = np.array([*shop.predict().values()])
        for id_ in (f"{round_}-{one}" for one in range(20)):
            selected = policy.decide(EIGHTEEN, probabilities, None, 2, id_)[1]
            shop.show(id_, shown=selected)
            shop.click(id_, *(name for name in selected if chance.random() < rates[name]))
        shop.wait(1)
        shop.advance()
    learned = shop.predict()
    assert max(learned, key=learned.get) == "c11"
    assert learned["c11"] == pytest.approx(0.06, abs=0.015)
    assert all(0.002 < probability < 0.08 for probability in learned.values())


actions = st.tuples(
    st.sampled_from(["show", "click", "label", "wait"]),
    st.sampled_from("abc"),
    st.sampled_from(["food", "film"]),
    st.sampled_from([0.001, WINDOW / 2, WINDOW, 2 * WINDOW, 600]),
    st.booleans(),
)


@given(st.lists(actions, min_size=10, max_size=50))
def test_batch_boundaries_change_nothing_and_every_event_is_counted_once(script):
    at_once, in_pieces = Folding(), Folding()
    for shop in (at_once, in_pieces):
        for action, id_, category, seconds, boundary in script:
            if action == "show":
                shop.show(id_, features={"user": id_})
            elif action == "click":
                shop.click(id_, category)
            elif action == "label":
                shop.send({"id": id_, "features": {"n": seconds}, "labels": {category: 1}})
            else:
                shop.wait(seconds)
            if boundary and shop is in_pieces:
                shop.advance()
    counts = at_once.settle()
    assert counts == in_pieces.settle()
    np.testing.assert_equal(at_once.model.snapshot(), in_pieces.model.snapshot())
    for kind, action in {"impression": "show", "click": "click", "event": "label"}.items():
        counted = sum(count for name, count in counts.items() if name.startswith(kind))
        assert counted == sum(step[0] == action for step in script)
