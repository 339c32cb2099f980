"""Which categories, actions and moments a log's history is about."""

import itertools
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from penchant import limits
from penchant.durations import format_duration
from penchant.errors import Invalid, suggestion
from penchant.tables.source import Places, find_name, hint
from penchant.tables.times import Calendar, as_times
from penchant.training.history.silences import Coverage
from penchant.training.history.windows import DAY, SECOND, Plan, on_the_clock

MOST_ACTIONS = 50


def choose_actions(
    counts: pl.DataFrame, asked: Sequence[str], targets: Sequence[str], strict: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The actions that give features, and those among them that give labels.

    Unless `strict`, a target may be missing: a short log for serving can lack purchases.
    """
    if "action" not in counts:
        return (), ()
    found = sorted(counts.get_column("action").unique())
    if not strict:
        found = sorted({*found, *(find_name(name, found) or name for name in targets)})
    actions = tuple(dict.fromkeys(find_name(name, found) or name for name in asked) or found)
    if len(actions) > MOST_ACTIONS:
        raise Invalid(
            f"--action: the column has {len(actions):,} values; "
            f"choose up to {MOST_ACTIONS} with --actions"
        )
    return actions, tuple(_known(name, actions, "--target", "action") for name in targets)


def choose_categories(
    counts: pl.DataFrame, targets: Sequence[str], asked: Sequence[str], top: int, strict: bool
) -> tuple[str, ...]:
    """Those asked for, or else the `top` with the most target events.

    Unless `strict`, one that was asked for may be missing: a short log for serving can lack it.
    """
    if asked:
        found = counts.get_column("category").drop_nulls().unique().to_list()
        chosen = [
            _known(name, found, "--categories", "category")
            if strict
            else find_name(name, found) or name
            for name in asked
        ]
    else:
        wanted = counts.filter(pl.col("action").is_in(targets)) if targets else counts
        counts = wanted if strict or wanted.height else counts
        counts = counts.group_by("category").agg(pl.sum("len")).drop_nulls()
        chosen = counts.sort("len", "category", descending=[True, False])[:top, 0].to_list()
    if not chosen:
        raise Invalid("--category: no event to predict has a category, or one that --groups lists")
    if len(chosen) > limits.CATEGORIES:
        raise Invalid(f"a model has at most {limits.CATEGORIES:,} categories, not {len(chosen):,}")
    return tuple(dict.fromkeys(chosen))


def clock_zone(zone: str, horizon: int, every: int) -> str:
    """Days are local ones. Shorter steps go by UTC, which neither skips nor repeats an hour."""
    return zone if max(horizon, every) >= DAY else "UTC"


def choose_moments(log: Coverage, plan: Plan, every: int, most: int, zone: str) -> list[int]:
    """The newest moments that have a whole lookback before them and a whole horizon after.

    Silences may take up a tenth of the horizon, and half of the lookback.
    """
    lookback, horizon = plan.lookback, plan.horizon
    unit = "1d" if horizon >= DAY else f"{horizon}us"
    # A bare date stands for its whole day.
    whole_day = DAY * (log.times.dt.convert_time_zone(zone).dt.time().to_physical() == 0).all()
    ends = pl.Series([log.times.min(), log.times.max()]).dt.convert_time_zone(zone)
    start, end = on_the_clock(ends.dt.truncate(unit), plan.zone)
    if end == on_the_clock(ends, plan.zone)[1]:
        end += whole_day
    moments = range(end - horizon, start + lookback - 1, -every)
    if not moments:
        covered, before, after = (
            format_duration(span / SECOND) for span in (end - start, lookback, horizon)
        )
        raise Invalid(
            f"the log covers {covered}, too little for --lookback {before} and --horizon {after}"
        )
    edges = (on_the_clock(pl.Series(pair), plan.zone) for pair in log.silences)
    silences = [(before + whole_day, after) for before, after in edges]

    def silent(since: int, span: int) -> float:
        return sum(max(min(b, since + span) - max(a, since), 0) for a, b in silences) / span

    heard = (
        moment
        for moment in moments
        if silent(moment, horizon) <= 0.1 and silent(moment - lookback, lookback) <= 0.5
    )
    if not (chosen := list(itertools.islice(heard, most))):
        raise Invalid(
            f"the log has no events {spell_silences(log)}, which leaves no date its --lookback "
            "and --horizon; if nothing happened then, pass --silences keep"
        )
    # A skipped hour falls on the next one, which then has its rows.
    return list({plan.instant_of(moment): moment for moment in reversed(chosen)}.values())


def spell_silences(log: Coverage) -> str:
    (before, after), *others = reversed(log.silences)
    more = f", nor in {len(others)} earlier stretch{'es' * (len(others) > 1)}" * bool(others)
    return f"between {before:%Y-%m-%d} and {after:%Y-%m-%d}{more}"


def parse_moment(text: str, calendar: Calendar) -> int:
    if text.strip().lower() == "now":
        return int(datetime.now(UTC).timestamp()) * SECOND
    try:
        times = as_times(pl.Series([text]), Places("", "", np.zeros(1, np.int64)), calendar)
    except Invalid as error:
        raise Invalid(f"--as-of: {str(error).partition(': ')[2]}") from None
    return int(times.dt.epoch("us").item())


def spell_moment(moment: int) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=moment)).isoformat()


def check_zone(zone: str) -> None:
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        near = suggestion(zone, zoneinfo.available_timezones())
        raise Invalid(f"--timezone: {zone!r} is not a zone such as Asia/Shanghai{near}") from None


def _known(name: str, found: Sequence[str], flag: str, what: str) -> str:
    known = find_name(name, found)
    if known is None:
        raise Invalid(f"{flag}: the log has no {what} {name!r}{hint(name, sorted(found))}")
    return known
