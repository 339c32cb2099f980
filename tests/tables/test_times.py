from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from penchant.errors import Invalid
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
