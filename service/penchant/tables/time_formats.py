"""The `strftime` patterns that a log's times are tried against. polars does the reading."""

import functools
import re

import polars as pl

_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日"]
_NAMED = [
    *(sep.join(["%d", "%B", year]) for sep in " -/" for year in ("%Y", "%y")),
    *("%d. %B %Y", "%B %d %Y", "%B-%d-%Y", "%Y-%B-%d", "%d %B", "%d-%B", "%B %d"),
]
_MONTH_FIRST = [sep.join(["%m", "%d", *year]) for sep in "/-." for year in (["%Y"], ["%y"], [])]
_CLOCKS = [
    *("%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%I %p"),
    *("%H.%M.%S%.f", "%H.%M", "%H%M%S", "%H%M", "%H"),
]
# What no pattern reads: weekdays, ordinals, words for UTC, and a year after the clock.
_PLAINER = {
    r"(?i)^\s*((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?|\s+$": "",
    r"(?i)(\d)(st|nd|rd|th)\b": "$1",
    r"(?i)\b(sep)t\b": "$1",
    r"(?i) ?(utc|gmt)(\+|-)": " $2",
    r"(?i) ?(utc|gmt)\b": "Z",
    r"(:\d\d),(\d)": "$1.$2",
    r"\.?(,? at |, *|_|\s+)": " ",
    r"^(\w+ \d+) (\d+:.*) (\d{4})$": "$1 $3 $2",
    r"\.$": "",
}


def plainer(text: pl.Series) -> pl.Series:
    for pattern, plain in _PLAINER.items():
        text = text.str.replace_all(pattern, plain)
    return text


def patterns_for(cell: str, day_first: bool) -> list[str]:
    """Those that fit its shape."""
    fitting = _fitting(re.sub(r"\d", "1", cell[:100]))
    return [re.sub(r"^%m(.)%d", r"%d\1%m", one) if day_first else one for one in fitting]


@functools.lru_cache(1024)
def _fitting(shape: str) -> list[str]:
    def fits(pattern: str, exact: bool) -> bool:
        return bool(parse(pl.Series([shape]), pattern, 2001, exact).count())

    dates = [date for date in _YEAR_FIRST + _NAMED + _MONTH_FIRST if fits(date, exact=False)]
    zones = ["", "%#z"]
    ends = [
        "",
        *(
            sep + clock + zone
            for sep in " T:"
            if sep in shape
            for clock in _CLOCKS
            for zone in zones
        ),
    ]
    return [date + end for date in dates for end in ends if fits(date + end, exact=True)]


def parse(text: pl.Series, pattern: str, year: int, exact: bool = True) -> pl.Series:
    """Null where it does not fit. polars wants a year, and minutes with an hour."""
    if not re.search("%[YyFDGsc+x]", pattern):
        text, pattern = f"{year} " + text, f"%Y {pattern}"
    if re.search("%[HIkl]", pattern) and "%M" not in pattern:
        text, pattern = text + ":00", pattern + ":%M"
    return text.str.to_datetime(pattern, time_unit="us", strict=False, exact=exact, cache=False)
