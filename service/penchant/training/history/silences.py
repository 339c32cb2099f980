"""Stretches of a log without any event, which are missing data, and lone events beyond them."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.model.compiled import Integers
from penchant.training.history.windows import DAY

_YEAR = 365 * DAY
_FEWEST_MISSED = 30  # Events that a pause must lack at the log's pace, so that it is no chance.


class Coverage(NamedTuple):
    times: pl.Series  # Each day's first and last, but for the days of strays.
    silences: list[tuple[datetime, datetime]]  # The events on either side of each.
    stray: datetime | None = None  # The log's first or last time, if it is far from the others.


def by_day(times: pl.Series) -> pl.DataFrame:
    """For each day in UTC, its `first` and `last` time and its `len` events."""
    time = pl.col(times.name)
    days = times.to_frame().group_by(day=time.dt.epoch("us") // DAY)
    return days.agg(first=time.min(), last=time.max(), len=pl.len().cast(pl.Int64))


def merged(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Tables of `by_day` as one, in order."""
    days = pl.concat(parts).group_by("day")
    return days.agg(pl.min("first"), pl.max("last"), pl.sum("len")).sort("day")


def ends_of(days: pl.DataFrame) -> pl.Series:
    return pl.concat([days["first"], days["last"]])


def coverage(days: pl.DataFrame) -> Coverage:
    """Strays lie beyond a silence at either end, and are a handful, or years from the rest."""
    numbers, events = days["day"].to_numpy(), days["len"].to_numpy()
    usual = _quantile(events, 0.5, events)
    resumed = _resumptions(numbers, events, usual)
    low, high = (_quantile(numbers, share, events) for share in (0.05, 0.95))
    reach = 5 * max(_YEAR // DAY, high - low)
    solid = [
        stretch
        for stretch in np.split(np.arange(len(days)), resumed)
        if events[stretch].sum() > max(usual / 10, 2)
        and low - reach <= numbers[stretch[-1]]
        and numbers[stretch[0]] <= high + reach
    ]
    start, end = (int(solid[0][0]), int(solid[-1][-1]) + 1) if solid else (0, len(days))
    silences = [(days["last"][at - 1], days["first"][at]) for at in resumed if start < at < end]
    stray = days["first"][0] if start else days["last"][-1] if end < len(days) else None
    return Coverage(ends_of(days[start:end]), silences, stray)


def _resumptions(days: Integers, events: Integers, usual: int) -> list[int]:
    """The days that end a silence: a pause over three times as long as nine in ten are.

    So weekends off, or a log of weekly totals, make none.
    """
    if len(days) < 2:
        return []
    steps = np.diff(days)
    others = np.where(np.arange(len(steps)) == steps.argmax(), 1, steps)  # Once is not a habit.
    pause = _quantile(others, 0.9, np.minimum(events[:-1], events[1:]))
    is_silence = (steps > 3 * pause) & ((steps - 1) * usual >= _FEWEST_MISSED * pause)
    return [int(at) + 1 for at in np.flatnonzero(is_silence)]


def _quantile(values: Integers, share: float, weights: Integers) -> int:
    return int(np.quantile(values, share, weights=weights, method="inverted_cdf"))
