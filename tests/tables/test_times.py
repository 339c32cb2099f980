from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from penchant.errors import Invalid
from penchant.tables.examples import Examples
from penchant.tables.source import Places
from penchant.tables.times import Calendar, as_times

MOMENT = datetime(2026, 1, 31, 14, 5, tzinfo=UTC)


def parse(*cells, **known):
    places = Places("log.csv", "line", np.arange(len(cells)) + 2)
    return as_times(pl.Series("time", cells), places, Calendar(**known)).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-01-31 14:05:00", "2026-01-31T14:05:00.000Z", "2026/1/31 14:05", "20260131140500"),
        *("2026-01-31T22:05:00+08:00", "2026-01-31 08:35:00 -0530", "2026年1月31日 14:05"),
        *("31.01.2026 14:05", "1/31/26 2:05 PM", "31 Jan 2026 14:05", "January 31st, 2026 2:05pm"),
        *("Sat, 31 Jan 2026 14:05:00 GMT", "1769868300", 1769868300.0, 1769868300000),
        *(1769868300 * 10**9, MOMENT, MOMENT.replace(tzinfo=None)),
    ],
)
def test_spellings_of_one_moment(cell):
    assert parse(cell) == [MOMENT]


@pytest.mark.parametrize("cell", ["2026-01-31", 20260131, "31-Jan-26", "1-31", date(2026, 1, 31)])
def test_a_date_starts_at_midnight_in_the_given_zone(cell):
    assert parse(cell, year=2026, zone="Asia/Shanghai") == [datetime(2026, 1, 30, 16, tzinfo=UTC)]


@pytest.mark.parametrize("between", "T ")
@pytest.mark.parametrize("fraction", ["", ".5", ".123456789"])
@pytest.mark.parametrize("offset", ["", "Z", "+08:00", "-0530", " UTC"])
def test_iso_times_read_the_same_alone_and_among_other_spellings(between, fraction, offset):
    cell = f"2026-01-31{between}14:05:00{fraction}{offset}"
    expected = datetime.fromisoformat(cell.replace(" UTC", "Z"))
    expected = expected if offset else expected.replace(tzinfo=ZoneInfo("Europe/Paris"))
    assert parse(cell, zone="Europe/Paris") == [expected]
    assert parse(cell, "31 Jan 2026", zone="Europe/Paris")[0] == expected


@pytest.mark.parametrize("cell", ["0001-01-01", "0001-01-01 00:00:00", "0001-01-01T00:00:00Z"])
def test_the_zero_time_that_programs_write_for_none_is_refused(cell):
    with pytest.raises(Invalid, match="is not a time"):
        parse(cell)


def test_other_dates_show_the_order_of_day_and_month():
    assert parse("01/02/2026", "13/02/2026")[0].month == 2
    assert parse("01/02/2026", "02/13/2026")[0].month == 1
    assert parse("01/02/2026", day_first=True)[0].month == 2
    with pytest.raises(Invalid, match="line 2, column 'time': '01/02/2026' may start with"):
        parse("01/02/2026")


@pytest.mark.parametrize("cell", ["2026-02-30", "soon", "17", "2026-01-31 25:00", None, "2-29"])
def test_what_is_no_time_is_refused(cell):
    with pytest.raises(Invalid, match=r"line 3, column 'time': .* is not a time"):
        parse("2026-01-31", cell)


@pytest.mark.parametrize(
    ("cell", "hour", "minute", "second"),
    [
        ("2017110510", 10, 0, 0),
        (2017110510, 10, 0, 0),
        ("201711051042", 10, 42, 0),
        ("2017-11-05 10", 10, 0, 0),
        ("05/Nov/2017:10:42:14 +0000", 10, 42, 14),
        ("05/Nov/2017:11:42:14 +0100", 10, 42, 14),
        ("Sun Nov 05 10:42:14 UTC 2017", 10, 42, 14),
        ("Sun Nov  5 10:42:14 2017", 10, 42, 14),
        ("Sun Nov 05 12:42:14 +0200 2017", 10, 42, 14),
        ("20171105T104214Z", 10, 42, 14),
        ("Nov 5, 2017 at 10:42 AM", 10, 42, 0),
    ],
)
def test_the_times_of_servers_and_ad_logs(cell, hour, minute, second):
    assert parse(cell) == [datetime(2017, 11, 5, hour, minute, second, tzinfo=UTC)]


def test_a_year_of_two_digits_is_in_the_nearer_century():
    assert [time.year for time in parse("31-Jan-99", "31-Jan-26")] == [1999, 2026]


def test_a_day_whose_midnight_was_skipped_starts_when_the_clocks_do():
    assert parse("2026-09-06", zone="America/Santiago") == [datetime(2026, 9, 6, 4, tzinfo=UTC)]
    with pytest.raises(Invalid, match="in Europe/Paris, whose clocks skipped it"):
        parse("2026-03-29 02:30", zone="Europe/Paris")


@pytest.fixture
def times(table, small_chunks):
    def times(*cells, **options):
        lines = ["as_of,x,label_y", *(f"{cell},1,1" for cell in cells)]
        examples = Examples(table("\n".join(lines), **options))
        return pl.concat(map(examples.times, examples.batches())).to_list()

    return times


def test_the_last_row_can_show_the_order_for_the_first(times):
    assert times("01/02/2026", "03/02/2026", "13/02/2026")[0].month == 2
    assert times("2026-01-31", "01/02/2026", "02/13/2026")[1].month == 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/02/2026", "02/13/2026"], "line 3.* starts with its day, as others do"),
        (["1769868300", "1769868300000"], "line 3.* like the others, which are in seconds"),
        (["2017112009", "1511168400"], "line 3.* like the others, which are in %Y%m%d%H"),
        (["2026-01-31", "9999-12-31"], "line 3.* is not a time"),
        (["17-11-05", "17-11-06", "17-11-07"], "line 2.* or its year"),
        (["Sun Nov 05 10:42:14 PST 2017"], "line 2.* is not a time"),
    ],
)
def test_a_column_has_one_reading_and_a_refusal_names_the_flag(times, cells, message):
    with pytest.raises(Invalid, match=f"{message}.*--time-format"):
        times(*cells)


@pytest.mark.parametrize(
    ("cell", "pattern"),
    [
        ("17-11-05 10", "%y-%m-%d %H"),
        ("17110510", "%y%m%d%H"),
        ("05|11|2017 10:00:00.000", "%d|%m|%Y %H:%M:%S.%f"),
        ("Sun Nov 05 10:00:00 UTC 2017", "%a %b %d %H:%M:%S %Z %Y"),
        ("1509876000", "%s"),
    ],
)
def test_a_given_format_reads_the_rest(times, cell, pattern):
    assert times(cell, time_format=pattern) == [datetime(2017, 11, 5, 10, tzinfo=UTC)]
    with pytest.raises(Invalid, match=r"line 3.*'soon' is not a time in the --time-format"):
        times(cell, "soon", time_format=pattern)
