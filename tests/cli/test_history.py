import itertools
import random
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

START = datetime(2026, 3, 1, tzinfo=UTC)
COLUMNS = ("--user", "who", "--time", "when", "--category", "what")
SPANS = ("--lookback", "10d", "--horizon", "2d")


def some_events():
    draw = random.Random(0)
    return [
        (
            draw.choice(["007", "7", "=1+1"]),
            START + timedelta(hours=hour),
            draw.choices(["food", "film", "toys"], [6, 3, 1])[0],
            draw.choice(["view", "buy"]),
        )
        for hour in range(0, 20 * 24 + 1, 4)
    ]


@pytest.fixture
def history(penchant, tmp_path):
    def run(events, *flags, out="rows.parquet"):
        lines = ["who,when,what,how", *(",".join(map(str, event)) for event in events)]
        (tmp_path / "log.csv").write_text("\n".join(lines))
        log, out = tmp_path / "log.csv", tmp_path / out
        out.unlink(missing_ok=True)
        outcome = penchant("history", log, *COLUMNS, *SPANS, "--out", out, *flags)
        assert out.exists() == (outcome.code == 0)
        if outcome.code:
            return outcome.err
        return pl.read_parquet(out) if out.suffix == ".parquet" else out.read_text()

    return run


def test_dates_have_a_whole_lookback_and_horizon(history):
    rows = history(some_events(), "--top", 2)
    days = [(moment - START).days for moment in rows["as_of"].unique(maintain_order=True)]
    assert days == [10, 12, 14, 16, 18]
    assert rows.columns[:2] + rows.columns[-2:] == ["user", "as_of", "label_food", "label_film"]
    assert set(rows["user"]) == {"007", "7", "=1+1"}


def test_time_zones_and_order_change_nothing(history):
    draw = random.Random(1)
    moved = [
        (user, time.astimezone(timezone(timedelta(hours=draw.randint(-11, 11)))), *rest)
        for user, time, *rest in some_events()
    ]
    draw.shuffle(moved)
    assert history(moved).equals(history(some_events()))


def test_serving_features_equal_training_features_and_need_no_later_event(history):
    flags = ("--action", "how", "--target", "buy", "--categories", "food,toys")
    moment = START + timedelta(days=14)
    trained = history(some_events(), *flags).filter(as_of=moment)
    past = [event for event in some_events() if event[1] < moment]
    served = history(past, *flags, "--as-of", "2026-03-15")
    assert served.equals(trained.drop("label_food", "label_toys"))


def test_a_mapping_file_groups_categories(history, tmp_path):
    (tmp_path / "groups.csv").write_text("category,group\nfilm,fun\ntoys,fun\n")
    grouped, apart = (
        history(some_events(), *f) for f in (["--groups", tmp_path / "groups.csv"], [])
    )
    assert grouped["count_10d_fun"].equals(apart["count_10d_film"] + apart["count_10d_toys"])
    assert grouped["count_10d"].equals(apart["count_10d"])
    assert [name for name in grouped.columns if name.startswith("label_")] == ["label_fun"]


def test_a_formula_stays_text_in_csv(history):
    assert "\n'=1+1," in history(some_events(), out="rows.csv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lookback", "30d"], "the log covers 20d"),
        (["--categories", "fod"], "did you mean 'food'"),
        (["--action", "how", "--target", "purchase"], "no action 'purchase'"),
        (["--action", "how"], "pass both"),
        (["--as-of", "2020-01-01"], "no user has an event"),
        (["--as-of", "soon"], "--as-of: 'soon' is not a time"),
        (["--timezone", "Asia/Shangai"], "did you mean 'Asia/Shanghai'"),
        (["--time", "what"], "line 2, column 'what'"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(history, flags, message):
    assert message in history(some_events(), *flags)


def test_an_empty_column_of_categories_is_named(history):
    events = [(user, time, "", action) for user, time, _, action in some_events()]
    assert "--category: no event" in history(events)


def test_dates_without_years_may_not_span_the_new_year(history):
    assert "no years" in history([("a", "12-20", "food", "buy"), ("a", "1-20", "food", "buy")])


def test_tmall_labels_equal_its_purchases(penchant, shared_data, tmp_path):
    log, out = shared_data / "tmall.csv.gz", tmp_path / "rows.parquet"
    columns = ("--user", "user_id", "--time", "visit_datetime", "--category", "brand_id")
    flags = ("--action", "type", "--target", 1, "--top", 1, "--dates", 1, "--horizon", "15d")
    [brand] = penchant("history", log, *columns, *flags, "--out", out, "--json").json["categories"]
    rows, events = pl.read_parquet(out), pl.read_csv(log, infer_schema=False)
    in_august = pl.col("visit_datetime").str.starts_with("8-")
    buyers = set(events.filter(in_august, brand_id=brand, type="1")["user_id"]) & set(rows["user"])
    assert buyers
    assert set(rows.filter(pl.col(f"label_{brand}") == 1)["user"]) == buyers


def test_day_numbers_need_their_unit_and_then_act_as_dates(history):
    events = [(user, (time - START).days, *rest) for user, time, *rest in some_events()]
    assert "--time-unit 1d" in history(events)
    dated = [(user, (START + timedelta(day)).date(), *rest) for user, day, *rest in events]
    assert history(events, "--time-unit", "1d").drop("as_of").equals(history(dated).drop("as_of"))
    served = history(events, "--time-unit", "1d", "--as-of", 14).drop("as_of")
    assert served.equals(history(dated, "--as-of", "2026-03-15").drop("as_of"))


@pytest.mark.parametrize("chosen", [(), ("--categories", "food,film,toys")])
def test_a_log_for_serving_may_lack_the_target_action(history, chosen):
    flags = ("--action", "how", "--target", "buy", *chosen)
    views = [event for event in some_events() if event[3] == "view"]
    assert "no action 'buy'" in history(views, *flags)
    rows = history(views, *flags, "--as-of", "2026-03-15")
    assert set(rows.columns) == set(history(some_events(), *flags, "--as-of", "2026-03-15").columns)
    assert rows["count_10d_buy_food"].sum() == 0 < rows["count_10d_view_food"].sum()


@pytest.mark.parametrize(
    ("zone", "first", "hour"),
    [
        *itertools.product(
            ["Europe/Paris"], ["2026-10-05", "2026-03-10"], ["", " 00:30", " 23:30"]
        ),
        ("America/Santiago", "2026-08-17", " 23:30"),  # It skips a midnight.
    ],
)
def test_days_are_local_when_the_clocks_change(history, zone, first, hour):
    """The same clock readings in UTC, where nothing changes, must give the same rows."""
    draw, days = random.Random(0), [date.fromisoformat(first) + timedelta(at) for at in range(35)]
    events = [
        (user, f"{day}{hour}", draw.choice(["food", "film", "toys"]), "buy")
        for day in days
        for user in "abc"
    ]
    flags = "--every", "1d", "--categories", "food,film,toys"
    local, plain = history(events, *flags, "--timezone", zone), history(events, *flags)
    dates = local["as_of"].dt.convert_time_zone(zone)
    assert dates.dt.date().equals(plain["as_of"].dt.date())
    assert (dates - timedelta(seconds=1)).dt.date().equals(dates.dt.date() - timedelta(1))
    assert local.drop("as_of", "^recency.*$").equals(plain.drop("as_of", "^recency.*$"))
    served = history(events, *flags, "--timezone", zone, "--as-of", dates[-1].date())
    assert served.equals(local.tail(3).drop("^label_.*$"))


def busy_events(days):
    return [
        (f"u{at % 7}", START + timedelta(day, hours=at), ["food", "film"][at % 2], "buy")
        for day in days
        for at in range(24)
    ]


def days_of(rows):
    return [(moment - START).days for moment in rows["as_of"].unique(maintain_order=True)]


@pytest.mark.parametrize("stray", ["2026-12-01", "2025-03-04", "2026-04-06", "1970-01-01"])
@pytest.mark.parametrize("told", [(), ("--time-format", "%Y-%m-%d %H:%M:%S%z")])
def test_a_mistyped_date_is_refused_by_its_line(history, stray, told):
    events = busy_events(range(30))
    mistyped = [*events[:9], ("new", f"{stray} 00:00:00+00:00", "film", "buy"), *events[9:]]
    refusal = history(mistyped, *told)
    assert "line 11, column 'when'" in refusal
    assert "from 2026-03-01 to 2026-03-30" in refusal
    assert history(mistyped, *told, "--silences", "skip").equals(history(events))
    assert history(mistyped, *told, "--silences", "keep").height > history(events).height


def test_many_strays_do_not_pass_for_the_pace_of_the_log(history):
    events = busy_events(range(30))
    swapped = [("u1", START + timedelta(30 * month), "film", "buy") for month in range(2, 10)]
    unknown = [("u1", datetime(1970, 1, 1, tzinfo=UTC), "film", "buy")] * 20
    for strays in (swapped, unknown):
        assert "far from the other events" in history(events + strays)
        assert history(events + strays, "--silences", "skip").equals(history(events))


def test_a_silence_gives_no_labels_of_zero(history):
    events = busy_events([*range(20), *range(30, 45)])
    rows = history(events)
    assert days_of(rows) == [10, 12, 14, 16, 18, 36, 38, 40, 42]
    assert rows["label_food"].min() == 1
    assert days_of(history(events, "--dates", 5)) == [18, 36, 38, 40, 42]
    assert history(events, "--silences", "keep").filter(as_of=START + timedelta(22)).height == 7
    assert "no events between 2026-03-08 and 2026-03-21" in history(
        busy_events([*range(8), 20, 21])
    )


@pytest.mark.parametrize("days", [[day for day in range(60) if day % 7 < 5], range(0, 60, 7)])
def test_regular_days_off_are_no_silence(history, days):
    assert history(busy_events(days)).equals(history(busy_events(days), "--silences", "keep"))


@pytest.mark.parametrize("null", ["NULL", "\\N", "nan", "#N/A"])
def test_a_null_is_no_user_and_no_category(history, penchant, tmp_path, null):
    def events(gap):
        return [
            (user if at % 5 else gap, time, category if at % 3 else gap, action)
            for at, (user, time, category, action) in enumerate(busy_events(range(15)))
        ]

    assert history(events("")).equals(history(events(null)))
    out = "--out", tmp_path / "rows.csv", "--json"
    facts = penchant("history", tmp_path / "log.csv", *COLUMNS, *SPANS, *out).json
    assert (facts["events_without_user"], facts["events_without_category"]) == (72, 96)


@pytest.mark.parametrize(
    "flags", [("--lists", "what"), ("--decimal", ","), ("--time-unit", "1d", "--time-format", "%s")]
)
def test_a_flag_that_would_be_ignored_is_refused(history, flags):
    assert flags[0] in history(some_events(), *flags)
