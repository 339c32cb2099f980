"""The features and labels of users at a moment. docs/history.md names them.

Features come from [as_of − lookback, as_of) and labels from [as_of, as_of + horizon). No user's row
depends on another user, so a log can be split by user in any way.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from penchant.durations import format_duration
from penchant.errors import Invalid
from penchant.model.compiled import Indices, Integers, long_kernel, step
from penchant.tables.labels import PREFIX
from penchant.tables.times import UTC_TIME

SECOND = 1_000_000  # Times and spans are in microseconds.
DAY = 86_400 * SECOND
_WEEK = 7 * DAY
_COUNT, _WEEK_COUNT, _FRESH_COUNT, _DAYS, _WEEKDAYS, _RECENCY, _FADED, _SHARE = range(8)
_MEASURES = 8
_FRACTIONAL = (_RECENCY, _FADED, _SHARE)  # Kept in thousandths, so every format holds them alike.
_CELLS = 2**23  # In a frame.


class Plan(NamedTuple):
    categories: tuple[str, ...]
    actions: tuple[str, ...]  # Empty for a log without actions.
    targets: tuple[str, ...]  # The actions that make a label 1.
    lookback: int
    horizon: int
    zone: str = "UTC"  # Moments and spans are on its clock, so a day may last 23 or 25 hours.

    def moment_at(self, instant: int) -> int:
        """What the zone's clock reads at a time in UTC."""
        return int(on_the_clock(pl.Series([instant]).cast(UTC_TIME), self.zone).item())

    def instant_of(self, moment: int) -> int:
        """When the zone's clock first reads `moment`. One that it skips comes as much later."""
        local = datetime(1970, 1, 1, tzinfo=ZoneInfo(self.zone)) + timedelta(microseconds=moment)
        return moment - (local.utcoffset() or timedelta()) // timedelta(microseconds=1)

    def features(self) -> dict[str, int]:
        """Each feature's name, and its row among the kernel's tallies."""
        span = format_duration(self.lookback / SECOND)
        measures = {
            _COUNT: f"count_{span}",
            _WEEK_COUNT: "count_7d" if self.lookback > _WEEK else None,
            _FRESH_COUNT: "count_2d" if self.lookback > 2 * DAY else None,
            _DAYS: f"days_{span}",
            _WEEKDAYS: "weekdays" if self.horizon < _WEEK <= self.lookback else None,
            _RECENCY: "recency",
            _FADED: "faded",
            _SHARE: "share",
        }
        subjects = [
            (action, category)
            for action in self.actions or [""]
            for category in ("", *self.categories)
        ]
        named = [
            ("_".join(filter(None, (name, *subject))), place * _MEASURES + measure)
            for place, subject in enumerate(subjects)
            for measure, name in measures.items()
            if name and (subject[1] or measure != _SHARE)
        ]
        name, uses = Counter(name for name, _ in named).most_common(1)[0]
        if uses > 1:
            raise Invalid(f"two features would be named {name!r}; rename an action or a category")
        return dict(named)


class Timelines(NamedTuple):
    """Events by user, then by time. User `u` has those from `starts[u]` to `starts[u + 1]`."""

    starts: Integers
    times: Integers
    categories: Indices  # From 1; 0 is any category outside the plan.
    actions: Indices


def history_frames(
    events: pl.DataFrame, plan: Plan, moments: Sequence[int], labelled: bool = True
) -> Iterator[pl.DataFrame]:
    """A row for each moment and each user with an event in its lookback, in that order.

    `events` has the columns `user`, `time`, `category` and, if the plan has actions, `action`.
    """
    users, timelines = _arrange(events, plan)
    features = plan.features()
    is_target = np.array([action in plan.targets for action in plan.actions] or [True], np.int32)
    subjects = len(is_target) * (len(plan.categories) + 1)
    most = _CELLS // (subjects * _MEASURES) + 1
    spans = np.empty((3, len(users)), np.int64)
    for moment in moments:
        _find_spans(timelines, moment - plan.lookback, moment, moment + plan.horizon, spans)
        active = np.flatnonzero(spans[0] < spans[1])
        for start in range(0, len(active), most):
            chosen = active[start : start + most]
            tallies = np.empty((subjects * _MEASURES, len(chosen)), np.int32)
            labels = np.zeros((len(plan.categories) + 1, len(chosen)), np.int32)
            work = np.empty((subjects, _MEASURES + 2), np.int64)
            own_spans = np.ascontiguousarray(spans[:, chosen])
            _tally(
                timelines,
                own_spans,
                moment,
                plan.lookback,
                plan.horizon,
                len(labels),
                work,
                tallies,
            )
            _label(timelines, own_spans, is_target, labels)
            columns = [
                users.gather(chosen),
                pl.Series("as_of", np.full(len(chosen), plan.instant_of(moment))).cast(UTC_TIME),
            ]
            for name, row in features.items():
                fractional = row % _MEASURES in _FRACTIONAL
                columns.append(pl.Series(name, tallies[row] / 1000 if fractional else tallies[row]))
            if labelled:
                columns += [
                    pl.Series(PREFIX + category, column.astype(np.int8))
                    for category, column in zip(plan.categories, labels[1:], strict=True)
                ]
            yield pl.DataFrame(columns)


def on_the_clock(times: pl.Series, zone: str) -> pl.Series:
    """The microseconds since 1970 that a zone's clock shows."""
    return times.dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("us")


def _arrange(events: pl.DataFrame, plan: Plan) -> tuple[pl.Series, Timelines]:
    def codes(column: str, names: Sequence[str]) -> pl.Expr:
        known = pl.col(column).cast(pl.Enum(names), strict=False)
        return known.to_physical().cast(pl.Int32)

    users = events.get_column("user").unique()
    users = users.gather(users.cast(pl.String).arg_sort())  # The same order from every format.
    coded = events.select(
        pl.col("user").replace_strict(users, pl.int_range(len(users), dtype=pl.Int32, eager=True)),
        on_the_clock(events.get_column("time"), plan.zone),
        (codes("category", plan.categories) + 1).fill_null(0),
        action=codes("action", plan.actions) if plan.actions else pl.lit(0, pl.Int32),
    )
    owners, *columns = coded.drop_nulls().sort("user", "time").get_columns()
    starts = np.searchsorted(owners.to_numpy(), np.arange(len(users) + 1, dtype=np.int32))
    times, categories, actions = (column.to_numpy(writable=True) for column in columns)
    names = users if users.dtype.is_integer() else users.cast(pl.String)
    return names, Timelines(starts, times, categories, actions)


@long_kernel
def _find_spans(events: Timelines, since: int, moment: int, until: int, spans: Integers) -> None:
    """Each user's first event at or after each of the three times."""
    for user in range(spans.shape[1]):
        low = events.starts[user]
        for bound, time in enumerate((since, moment, until)):
            high = events.starts[user + 1]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if events.times[middle] < time else (low, middle)
            spans[bound, user] = low


@step
def _note(tally: Integers, age: int, lookback: int, horizon: int) -> None:
    """Count an event. Events come newest first; the last two slots hold the latest day and week."""
    day, week = (age - 1) // DAY, (age - 1) // _WEEK
    if not tally[_COUNT]:
        tally[_RECENCY] = age // (DAY // 1000)
    tally[_COUNT] += 1
    tally[_WEEK_COUNT] += age <= _WEEK
    tally[_FRESH_COUNT] += age <= 2 * DAY
    if day != tally[-2]:
        tally[-2] = day
        tally[_DAYS] += 1
        tally[_FADED] += round(1000 * 0.5 ** (day * 3 * DAY / lookback))
    if week != tally[-1] and (week + 1) * _WEEK - age < horizon:
        tally[-1] = week
        tally[_WEEKDAYS] += 1


@long_kernel
def _tally(
    events: Timelines,
    spans: Integers,
    moment: int,
    lookback: int,
    horizon: int,
    width: int,
    work: Integers,
    out: Indices,
) -> None:
    """`work` has `width` rows for each action: one for all its events, then one a category."""
    for user in range(spans.shape[1]):
        for tally in work:
            tally[:] = 0
            tally[_RECENCY], tally[-2], tally[-1] = lookback // (DAY // 1000), -1, -1
        for event in range(spans[1, user] - 1, spans[0, user] - 1, -1):
            age, overall = moment - events.times[event], events.actions[event] * width
            _note(work[overall], age, lookback, horizon)
            if events.categories[event]:
                _note(work[overall + events.categories[event]], age, lookback, horizon)
        for subject, tally in enumerate(work):
            if tally[_DAYS]:
                tally[_SHARE] = 1000 * tally[_DAYS] // work[subject - subject % width, _DAYS]
            for measure in range(_MEASURES):
                out[subject * _MEASURES + measure, user] = tally[measure]


@long_kernel
def _label(events: Timelines, spans: Integers, is_target: Indices, out: Indices) -> None:
    for user in range(spans.shape[1]):
        for event in range(spans[1, user], spans[2, user]):
            out[events.categories[event], user] |= is_target[events.actions[event]]
