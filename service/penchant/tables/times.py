"""A column of times as UTC, read one way for the whole table."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.tables.cells import as_names, as_numbers
from penchant.tables.source import Places, Source
from penchant.tables.time_formats import parse, patterns_for, plainer

UTC_TIME = pl.Datetime("us", "UTC")
STAND_IN_YEAR = 2001  # For dates that have none.

_EITHER_ORDER = r"^\s*(?:[A-Za-z]+,? )?(\d\d?)[-/.](\d\d?)(?:[-/.](\d{2,4}))?(?:[ T,_.]|$)"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNITS = ["seconds", "milliseconds", "microseconds", "nanoseconds"]


class Calendar(NamedTuple):
    """What a log's times may leave unsaid."""

    day_first: bool | None = None
    year: int | None = None
    zone: str = "UTC"
    unit: int | None = None  # In microseconds, where times are plain counts such as day numbers.


class TimeReader:
    """With `may_be_order`, numbers that are no times of our age, such as 0, 1, 2, give an order."""

    def __init__(
        self,
        source: Source | None,
        column: str,
        calendar: Calendar | None = None,
        *,
        may_be_order: bool = False,
    ) -> None:
        self._calendar, self._may_be_order = calendar or Calendar(), may_be_order
        self._pattern = source and source.options.time_format
        self._whole: Callable[[], Iterable[pl.Series]] = (
            partial(source.cells, column) if source else tuple
        )

    def __getstate__(self) -> dict[str, object]:
        """Another process cannot look ahead in the file, so the first rows ask what they need."""
        for cells in () if "_is_tried" in vars(self) else self._whole():
            self._read(cells)
            break
        self._is_tried = True
        return {**vars(self), "_whole": tuple}

    @property
    def calendar(self) -> Calendar:
        """With the order of day and month, if reading has had to find it."""
        return self._calendar._replace(
            day_first=vars(self).get("_day_first", self._calendar.day_first)
        )

    def read(self, cells: pl.Series, places: Places) -> pl.Series:
        """Refuses a gap, and a date such as 01/02/2026 where nothing shows its order."""
        if self._may_be_order and not cells.dtype.is_temporal() and self._is_order:
            return _as_order(cells, places)
        times = self._read(cells)
        for row in times.is_null().arg_true().head(1):
            cells = cells if cells.dtype.is_temporal() else as_names(cells)
            raise Invalid(f"{places.cell(cells, row)} {self._fault(cells[row : row + 1])}")
        return times.alias(cells.name)

    def _read(self, cells: pl.Series) -> pl.Series:
        zone, unit = self._calendar.zone, self._calendar.unit
        if cells.dtype in (pl.Date, pl.Datetime):
            return _in_utc(cells, zone)
        if self._pattern:
            return self._as_told(as_names(cells), self._pattern)
        cells = cells if cells.dtype.is_numeric() or cells.dtype == pl.String else as_names(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        times = pl.Series(dtype=UTC_TIME).extend_constant(None, len(cells))
        if numbers.count() and unit:
            micros = (numbers * unit).round()
            micros = micros.set(~micros.is_between(-6e16, 2e17).fill_null(False), None)
            times = _in_utc(micros.cast(pl.Int64), zone)
        elif numbers.count() and self._digits in _UNITS:
            times = _since_epoch(cells, numbers, _UNITS.index(self._digits))
        elif numbers.count() and self._digits:
            times = self._parsed(as_names(cells), self._digits)
        if numbers.count() < cells.count():
            times = times.fill_null(self._spelled(cells.set(numbers.is_not_null(), None)))
        return times

    def _as_told(self, text: pl.Series, pattern: str) -> pl.Series:
        try:
            times = self._parsed(text, pattern.replace(".%f", "%.f").replace("%z", "%#z"))
            if "%Z" in pattern:  # polars passes over a zone's name.
                utc = self._parsed(text.str.replace("UTC|GMT", "Z"), pattern.replace("%Z", "%#z"))
                return utc.fill_null(times)
        except pl.exceptions.PolarsError as error:
            raise Invalid(f"--time-format: {str(error).splitlines()[0]}") from None
        return times

    def _spelled(self, text: pl.Series) -> pl.Series:
        """Each spelling is read in turn, up to the first cell that no pattern fits."""
        times, is_plain = pl.Series(dtype=UTC_TIME).extend_constant(None, len(text)), False
        while len(rest := (times.is_null() & text.is_not_null()).arg_true()):
            cells = text.gather(rest)
            is_unclear = cells.head(1).str.contains(_EITHER_ORDER)[0]
            day_first = self._day_first if is_unclear else False
            for pattern in patterns_for(cells[0], bool(day_first)):
                is_guess = day_first is None and "%y" in pattern.lower()
                if not is_guess and self._parsed(cells.head(1), pattern).count():
                    times.scatter(rest, self._parsed(cells, pattern))
                    break
            else:
                if is_plain:
                    break
                text, is_plain = plainer(text), True
        return times

    def _parsed(self, text: pl.Series, pattern: str) -> pl.Series:
        """Programs write the year 1 or 9999 for no time."""
        local = parse(text, pattern, self._calendar.year or STAND_IN_YEAR)
        is_real = local.to_physical().is_between(-2.2089888e15, 3.25e16).fill_null(True)
        return _in_utc(local if is_real.all() else local.set(~is_real, None), self._calendar.zone)

    @cached_property
    def _is_order(self) -> bool:
        first = next(iter(self._whole()), pl.Series())
        if self._pattern or not (first.dtype.is_numeric() or first.dtype == pl.String):
            return False
        numbers = first.cast(pl.Float64, strict=False)
        if not numbers.count() or numbers.count() < first.count():
            return False
        years = self._read(first).dt.year()
        is_odd = ~years.is_between(1973, 2200).fill_null(False) & first.is_not_null()
        return is_odd.sum() > max(0.02 * len(first), len(first) > 10)

    @cached_property
    def _digits(self) -> str | None:
        """What the first times that are bare numbers are: a pattern such as %Y%m%d, or a unit."""
        for cells in self._whole():
            numbers = as_names(cells).cast(pl.Float64, strict=False).drop_nulls()
            numbers = numbers.filter(numbers.is_finite())
            if len(numbers) and not cells.dtype.is_temporal():
                middle = int(numbers.sort()[len(numbers) // 2])
                if pattern := _COMPACT.get(len(str(middle))):
                    years = parse(as_names(numbers), pattern, STAND_IN_YEAR).dt.year()
                    if years.is_between(1900, 2100).sum() > 0.9 * len(numbers):
                        return pattern
                return _UNITS[(len(str(middle)) - 9) // 3] if 1e8 <= middle < 1e19 else None
        return None

    @cached_property
    def _day_first(self) -> bool | None:
        """Whether 01/02 is the first of February, by the first date that has only one reading."""
        if self._calendar.day_first is not None:
            return self._calendar.day_first
        seen = pl.DataFrame(schema=dict.fromkeys("123", pl.Int32))
        for cells in (cells for cells in self._whole() if cells.dtype == pl.String):
            dates = cells.str.extract(_EITHER_ORDER, 0).drop_nulls().unique(maintain_order=True)
            fields = dates.str.extract_groups(_EITHER_ORDER).struct.unnest().cast(pl.Int32)
            seen = pl.concat([seen, fields]).unique(maintain_order=True)
            if ((seen["1"] > 12) != (seen["2"] > 12)).any() and not (seen["3"] < 100).any():
                break
        first, second, last = seen
        if (last < 100).all() and last.n_unique() > max(first.n_unique(), second.n_unique(), 2):
            return None  # Years that change faster than days do are days, as in 26-01-31.
        return next(iter((first > 12).filter((first > 12) != (second > 12))), None)

    def _fault(self, cell: pl.Series) -> str:
        text, zone = as_names(cell), self._calendar.zone
        if zone != "UTC" and self._in_zone("UTC")._read(cell).count():
            return f"is not a time in {zone}, whose clocks skipped it; check --timezone"
        if self._pattern:
            return f"is not a time in the --time-format {self._pattern!r}"
        has_year = text.str.contains(r"^\D*\d+\D\d+[-/.]\d").any()
        if has_year and text.str.contains(_EITHER_ORDER).any():
            if self._day_first is None:
                return (
                    "may start with its day, its month or its year; say which with a "
                    "--time-format such as '%d/%m/%Y %H:%M', or give `history` a --date-order"
                )
            first = "day" if self._day_first else "month"
            return f"is not a time that starts with its {first}, as others do; check --time-format"
        advice = "write one like 2026-01-31 14:05:00, or pass a --time-format such as '%d/%m/%Y %H'"
        if text.cast(pl.Float64, strict=False).count() and not self._calendar.unit:
            if self._digits:
                return (
                    f"is not a time like the others, which are in {self._digits}; see --time-format"
                )
            advice += ", or for day numbers give `history` --time-unit 1d"
        if not self._calendar.year and text.str.contains(r"^(0?2\D29|29\D0?2)( |$)").any():
            advice += " (29 February without a year needs --year)"
        return f"is not a time; {advice}"

    def _in_zone(self, zone: str) -> TimeReader:
        other = TimeReader(None, "")
        vars(other).update(vars(self), _calendar=self._calendar._replace(zone=zone))
        return other


def as_times(cells: pl.Series, places: Places, known: Calendar | None = None) -> pl.Series:
    """A whole column."""
    reader = TimeReader(None, cells.name, known)
    reader._whole = lambda: [cells]
    return reader.read(cells, places)


def spell_order(place: int) -> str:
    """The number that `_as_order` turned into `place`."""
    return repr(float(np.copysign(np.int64(abs(place)).view(np.float64), place))).removesuffix(".0")


def _as_order(cells: pl.Series, places: Places) -> pl.Series:
    """Integers in the order of these numbers: a float's bits rise with its size."""
    numbers = as_numbers(cells, places)
    places.refuse(cells, numbers.is_null(), "is not a time or a number")
    values = numbers.to_numpy()
    return pl.Series(cells.name, np.abs(values).view(np.int64) * np.where(values < 0, -1, 1))


def _in_utc(times: pl.Series, zone: str) -> pl.Series:
    if getattr(times.dtype, "time_zone", None) is None:
        local = times.cast(pl.Datetime("us"))
        times = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        if times.count() < local.count():  # Where clocks skip midnight, a day starts at 1.
            starts = local.set(local != local.dt.truncate("1d"), None) + timedelta(hours=1)
            times = times.fill_null(
                starts.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            )
    return times.dt.convert_time_zone("UTC").cast(UTC_TIME)


def _since_epoch(cells: pl.Series, numbers: pl.Series, thousands: int) -> pl.Series:
    """Null outside the years 1973 to 2999, as a time in another unit is."""
    per_second = 1000**thousands
    micros = (numbers * (1e6 / per_second)).round().cast(pl.Int64, strict=False)
    if thousands == 3:  # A float cannot hold so many digits.
        micros = (cells.cast(pl.Int64, strict=False) // 1000).fill_null(micros)
    is_real = (numbers / per_second).is_between(1e8, 3.25e10).fill_null(False)
    times: pl.Series = micros.set(~is_real, None).cast(UTC_TIME)
    return times
