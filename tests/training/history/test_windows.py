import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.tables.times import UTC_TIME
from penchant.training.history.windows import DAY, Plan, history_frames

PLAN = Plan(("food", "film"), ("buy", "view"), ("buy",), 30 * DAY, 2 * DAY)
NOW = 100 * DAY
event = st.tuples(
    st.sampled_from("abc"),
    st.builds(lambda day, off: NOW + day * DAY + off, st.integers(-31, 3), st.integers(-1, 1)),
    st.sampled_from(["food", "film", "toys", None]),
    st.sampled_from(["buy", "view"]),
)


def history(events):
    schema = {"user": pl.String, "time": pl.Int64, "category": pl.String, "action": pl.String}
    frame = pl.DataFrame(events, schema, orient="row").cast({"time": UTC_TIME})
    return [row for part in history_frames(frame, PLAN, [NOW]) for row in part.to_dicts()]


def counted_plainly(events, user):
    own = [(NOW - time, category, action) for who, time, category, action in events if who == user]
    row = {}
    for action in PLAN.actions:
        for category in ("", *PLAN.categories):
            past = [a for a, c, did in own if did == action and category in ("", c)]
            ages = [age for age in past if 0 < age <= 30 * DAY]
            days = {(age - 1) // DAY for age in ages}
            if not category:
                all_days = len(days)
            measures = {
                "count_30d": len(ages),
                "count_7d": sum(age <= 7 * DAY for age in ages),
                "count_2d": sum(age <= 2 * DAY for age in ages),
                "days_30d": len(days),
                "weekdays": len({day // 7 for day in days if day % 7 >= 5}),
                "recency": min(ages, default=30 * DAY) / DAY,
                "faded": sum(0.5 ** (day / 10) for day in days),
            } | ({"share": len(days) / max(all_days, 1)} if category else {})
            row |= {f"{name}_{action}_{category}".strip("_"): n for name, n in measures.items()}
    for category in PLAN.categories:
        bought = (-2 * DAY < age <= 0 for age, c, did in own if (c, did) == (category, "buy"))
        row[f"label_{category}"] = int(any(bought))
    return row


@given(st.lists(event, min_size=1, max_size=40))
@settings(max_examples=100)
def test_rows_equal_a_plain_count_for_each_user_alone(events):
    rows = history(events)
    active = {user for user, time, *_ in events if NOW - 30 * DAY <= time < NOW}
    assert [row["user"] for row in rows] == sorted(active)
    for row in rows:
        user, _ = row.pop("user"), row.pop("as_of")
        assert row == pytest.approx(counted_plainly(events, user), abs=0.01)


def test_an_event_exactly_at_as_of_is_a_label_and_no_feature():
    earlier = ("a", NOW - DAY, "film", "view")
    [without], [with_it] = history([earlier]), history([("a", NOW, "food", "buy"), earlier])
    assert with_it == without | {"label_food": 1}
    assert without["label_food"] == 0
