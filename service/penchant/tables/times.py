"""Times as logs spell them, as UTC."""

import calendar
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.cells import as_names, as_numbers
from penchant.tables.source import Places

UTC_TIME = pl.Datetime("us", "UTC")
STAND_IN_YEAR = 2001  # For dates that have none.

_CLOCK = (
    r"(?:[t ,_]+(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?<fraction>[.,]\d+)?)?"
    r" ?(?<half>[ap]m)?)? ?(?<utc>z|utc|gmt)?"
)
_OFFSET = r"(?: ?(?<sign>[+-])(?<offset_hours>\d\d):?(?<offset_minutes>\d\d)?)?$"
_DATE = r"^(?<first>\d{1,4}|[a-z]+)[-/. ]+(?<middle>\d\d?|[a-z]+)(?:[-/., ]+(?<last>\d{1,4})\.?)?"
_EITHER_ORDER = r"^\s*(\d\d?)[-/.](\d\d?)(?:[-/.]\d{2,4})?(?:[ T,]|$)"
_MONTHS = {calendar.month_abbr[month].lower(): str(month) for month in range(1, 13)}
_COMMON_FORMATS = (  # Many times faster than the patterns above. %+ is ISO 8601 with an offset.
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d"),
    *("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%+"),
)


class Calendar(NamedTuple):
    """What a log's times may leave unsaid."""

    day_first: bool | None = None
    year: int | None = None
    zone: str = "UTC"
    unit: int | None = None  # In microseconds, where times are plain counts such as day numbers.


def find_day_first(columns: Iterable[pl.Series]) -> bool | None:
    """Whether 01/02 is the first of February, by the first date that can be read only one way."""
    for cells in columns:
        if cells.dtype != pl.String or not cells.head(1000).str.contains(_EITHER_ORDER).any():
            break
        pairs = cells.str.extract_groups(_EITHER_ORDER).struct.unnest().cast(pl.Int32)
        first, second = pairs.get_columns()
        if len(decisive := (first > 12).filter((first > 12) != (second > 12))):
            return bool(decisive[0])
    return None


def as_times(cells: pl.Series, places: Places, known: Calendar | None = None) -> pl.Series:
    """Refuses a gap, and a date such as 01/02/2026 where nothing shows its order."""
    known = known or Calendar()
    if cells.dtype in (pl.Date, pl.Datetime):
        times = _in_utc(cells, known.zone)
    elif known.unit and (counts := _plain_numbers(cells)) is not None:
        micros = (counts * known.unit).round()
        micros = micros.set(~micros.is_between(-6e16, 2e17).fill_null(False), None)
        times = _in_utc(micros.cast(pl.Int64), known.zone)
    elif (plain := _in_common_format(cells)) is not None:
        times = _in_utc(plain, known.zone)
    else:
        cells = cells if cells.dtype.is_numeric() else as_names(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count() and numbers.is_between(1e8, 1e19).all():
            times = _since_epoch(cells, numbers)
            if numbers.is_between(1.9e13, 2.1e13).all():
                times = _parse_distinct(as_names(cells), places, known)  # 20260131120000
        else:
            times = _parse_distinct(as_names(cells), places, known)
    if times.null_count():
        places.refuse(cells, times.is_null(), f"is not a time; {_advice(cells, known)}")
    return times.alias(cells.name)


def as_times_or_order(cells: pl.Series, places: Places) -> pl.Series:
    return as_order(cells, places) if is_plain_order(cells, places) else as_times(cells, places)


def is_plain_order(cells: pl.Series, places: Places) -> bool:
    """Whether these are numbers that are no times of our age, such as 0, 1, 2."""
    numbers = _plain_numbers(cells)
    if numbers is None:
        return False
    try:
        ends = cells.gather([numbers.arg_min() or 0, numbers.arg_max() or 0])
        years = as_times(ends, places).dt.year()
    except Invalid:
        return True
    return bool((numbers < 1e7).any()) or not years.is_between(1973, 2200).all()


def as_order(cells: pl.Series, places: Places) -> pl.Series:
    """Integers in the order of these numbers: a float's bits rise with its size."""
    numbers = as_numbers(cells, places)
    places.refuse(cells, numbers.is_null(), "is not a time or a number")
    values = numbers.to_numpy()
    return pl.Series(cells.name, np.abs(values).view(np.int64) * np.where(values < 0, -1, 1))


def spell_order(place: int) -> str:
    """The number that `as_order` turned into `place`."""
    return repr(float(np.copysign(np.int64(abs(place)).view(np.float64), place))).removesuffix(".0")


def _advice(cells: pl.Series, known: Calendar) -> str:
    advice = "write one like 2026-01-31 14:05:00, or seconds since 1970"
    if not (known.unit or cells.has_nulls() or _plain_numbers(cells) is None):
        advice += ", or for day numbers give `history` --time-unit 1d"
    if not known.year and as_names(cells).str.contains(r"^(0?2\D29|29\D0?2)( |$)").any():
        advice += " (29 February without a year needs --year)"
    return advice


def _plain_numbers(cells: pl.Series) -> pl.Series | None:
    """None unless there is a number in every cell that is not empty."""
    if not (cells.dtype.is_numeric() or cells.dtype == pl.String) or not cells.count():
        return None
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else None


def _in_utc(times: pl.Series, zone: str) -> pl.Series:
    if getattr(times.dtype, "time_zone", None) is None:
        local = times.cast(pl.Datetime("us"))
        times = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return times.dt.convert_time_zone("UTC").cast(UTC_TIME)


def _in_common_format(cells: pl.Series) -> pl.Series | None:
    if cells.dtype == pl.String and cells.str.contains(r"^(19|2\d)\d\d-").all():
        for spelling in _COMMON_FORMATS:
            if cells.head(1).str.to_datetime(spelling, strict=False).null_count() == 0:
                times = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
                if not times.null_count():
                    return times
    return None


def _since_epoch(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Seconds, milliseconds, microseconds or nanoseconds: any time since 1973 shows which."""
    size, nanoseconds = pl.lit(numbers), pl.lit(cells).cast(pl.Int64, strict=False)
    unit = pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).otherwise(1)
    micros = pl.when(size < 1e17).then((size * unit).round().cast(pl.Int64, strict=False))
    return pl.select(micros.otherwise(nanoseconds // 1000).cast(UTC_TIME)).to_series()


def _parse_distinct(cells: pl.Series, places: Places, known: Calendar) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    parts = _split(distinct)
    day_first = find_day_first([distinct]) if known.day_first is None else known.day_first
    first, middle, last = pl.col("first"), pl.col("middle"), pl.col("last")
    if day_first is None:
        numeric = first.str.contains(r"^\d\d?$") & middle.str.contains(r"^\d")
        unclear = distinct.filter(parts.select(numeric & last.is_not_null()).to_series())
        reason = "may start with its day or its month; write dates like 2026-01-31"
        places.refuse(
            cells, cells.is_in(unclear.implode()), f"{reason}, or give `history` a --date-order"
        )

    def number(name: str) -> pl.Expr:
        text = pl.col(name).str.replace(r"^([a-z]{3})[a-z]*", "$1").replace(_MONTHS)
        return text.cast(pl.Int64, strict=False)

    year_first = first.str.contains(r"^\d{4}$")
    swapped = middle.str.contains("^[a-z]") | (first.str.contains(r"^\d") & bool(day_first))
    written = number("last") + pl.when(last.str.len_bytes() == 2).then(2000).otherwise(0)
    year = pl.when(year_first).then(number("first")).otherwise(written)
    month = pl.when(year_first | swapped).then(number("middle")).otherwise(number("first"))
    day = pl.when(year_first).then(number("last")).when(swapped).then(number("first"))
    hour, half = number("hour").fill_null(0), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    fields = [year.fill_null(known.year or STAND_IN_YEAR), month, day.otherwise(number("middle"))]
    fields += [hour, number("minute").fill_null(0), number("second").fill_null(0)]
    fraction = pl.col("fraction").str.slice(1, 6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    minutes = 60 * number("offset_hours") + number("offset_minutes").fill_null(0)
    local, offset = parts.select(
        local=pl.concat_str(fields, separator=" ").str.to_datetime(
            "%Y %m %d %H %M %S", time_unit="us", strict=False
        )
        + pl.duration(microseconds=fraction),
        offset=pl.duration(
            minutes=pl.coalesce(
                pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes),
                pl.when(pl.col("utc").is_not_null()).then(0),
            )
        ),
    ).get_columns()
    times = _in_utc(local - offset, "UTC").fill_null(_in_utc(local, known.zone))
    times = times.set(local.dt.year().fill_null(0) < 1900, None) if len(times) else times
    return cells.replace_strict(distinct, times, default=None, return_dtype=UTC_TIME)


def _split(text: pl.Series) -> pl.DataFrame:
    """A column for each named part of the patterns above."""
    for pattern, plain in (
        (r"^\s*((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?|日|\s+$", ""),
        (r"[年月]", "-"),
        (r"(\d)(st|nd|rd|th)\b", "$1"),
        (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
        (r"^(\d{4})(\d\d)(\d\d)( |$)", "$1-$2-$3$4"),
    ):
        text = text.str.to_lowercase().str.replace_all(pattern, plain)
    return text.str.extract_groups(_DATE + _CLOCK + _OFFSET).struct.unnest()
