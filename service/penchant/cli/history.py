"""`penchant history`."""

import enum
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from penchant import limits
from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, RegistryOption, comma_list, report
from penchant.cli.progress import progress
from penchant.cli.spark import SparkOption, open_source
from penchant.cli.table_options import OutOption, TableFiles, reads_tables
from penchant.durations import parse_duration
from penchant.errors import Invalid
from penchant.tables.options import ReadOptions

commands = typer.Typer()

_DEFAULT_TOP, _DEFAULT_DATES = 18, 200
_LONGEST_SPAN = 3650 * 86_400


class DateOrder(enum.StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class Silences(enum.StrEnum):
    SKIP = "skip"
    KEEP = "keep"


def _option(metavar: str, text: str, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **settings)


@commands.command()
@reads_tables(but=("lists", "decimal"))
def history(
    context: typer.Context,
    files: TableFiles,
    options: ReadOptions,
    user: Annotated[str, _option("COL", "Who did it.")],
    time: Annotated[str, _option("COL", "When.")],
    category: Annotated[str, _option("COL", "In which category.")],
    out: OutOption,
    action: Annotated[str | None, _option("COL", "What they did, such as click or buy.")] = None,
    target: Annotated[str | None, _option("A,B", "The actions that make a label 1.")] = None,
    actions: Annotated[str | None, _option("A,B", "Use only these actions.")] = None,
    lookback: Annotated[str, _option("SPAN", "How far back the features look.")] = "30d",
    horizon: Annotated[str, _option("SPAN", "How far ahead the labels look.")] = "2d",
    top: Annotated[
        int | None, _option("N", "The N busiest categories; 18 by default.", min=1)
    ] = None,
    categories: Annotated[str | None, _option("A,B", "These categories.")] = None,
    model: Annotated[
        str | None, _option("NAME", "The categories that this model serves, to retrain it.")
    ] = None,
    groups: Annotated[
        str | None, _option("FILE", "A table of categories and their groups.")
    ] = None,
    as_of: Annotated[str | None, _option("TIME", "Only features, for TIME or 'now'.")] = None,
    every: Annotated[str | None, _option("SPAN", "Between dates; the horizon by default.")] = None,
    dates: Annotated[
        int | None, _option("N", "At most this many of the newest dates; 200 by default.", min=1)
    ] = None,
    silences: Annotated[
        Silences | None,
        _option("skip|keep", "Whether days on end without events are missing data, or real."),
    ] = None,
    timezone: Annotated[str, _option("ZONE", "Of midnight, and of times without one.")] = "UTC",
    date_order: Annotated[DateOrder | None, _option("dmy|mdy", "How to read 01/02/2026.")] = None,
    year: Annotated[
        int | None, _option("YYYY", "Of dates without one.", min=1900, max=2999)
    ] = None,
    time_unit: Annotated[
        str | None, _option("SPAN", "Of times that are plain counts: 1d for day numbers.")
    ] = None,
    spark: SparkOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Turn a log of events into features and labels for each user and date."""
    import polars as pl

    from penchant.tables.output import check_output, write_table
    from penchant.tables.times import Calendar
    from penchant.training.history import planning
    from penchant.training.history.events import EventColumns, EventReader, read_events, read_groups
    from penchant.training.history.silences import Coverage, coverage, ends_of
    from penchant.training.history.windows import Plan

    if bool(action) != bool(target) or (actions and not action):
        raise Invalid("--action names a column and --target the value to predict; pass both")
    if sum(map(bool, (top, categories, model))) > 1:
        raise Invalid("pass only one of --top, --categories and --model")
    if options.time_format and (date_order or time_unit):
        raise Invalid(
            "--time-format says how times read, so leave out --date-order and --time-unit"
        )
    live: tuple[str, ...] = ()
    if model:
        from penchant.registry.registry import Registry
        from penchant.registry.releasing import categories_of

        models = Registry(registry)
        live = categories_of(models, model, models.release(model))
    back, ahead = _span("--lookback", lookback), _span("--horizon", horizon)
    between = _span("--every", every or horizon)
    check_output(out, *files, groups)
    planning.check_zone(timezone)
    unit = _span("--time-unit", time_unit) if time_unit else None
    calendar = Calendar(date_order == DateOrder.DMY if date_order else None, year, timezone, unit)
    grouping = read_groups(groups) if groups else None
    source, read_on_spark = open_source(context, files, options, spark)
    with progress("Reading events", as_json) as show:
        reader = EventReader(source, EventColumns(user, time, category, action), calendar, grouping)
        if read_on_spark:
            from penchant.training.spark.history import spread_events

            log = spread_events(source, reader, read_on_spark)
        else:
            log = read_events(source, reader, show)

    used, targets = planning.choose_actions(
        log.counts, comma_list(actions), comma_list(target), not as_of
    )
    top = top or (limits.CATEGORIES if groups else _DEFAULT_TOP)
    asked = comma_list(categories)
    chosen = live or planning.choose_categories(log.counts, targets, asked, top, not as_of)
    plan = Plan(chosen, used, targets, back, ahead, planning.clock_zone(timezone, ahead, between))
    times = ends_of(log.days)
    if as_of:
        if dates or silences:
            reader.notes.append("--as-of sets the date, so --dates and --silences had no effect.")
        moments = [plan.moment_at(planning.parse_moment(as_of, log.calendar))]
    else:
        covered = Coverage(times, []) if silences == Silences.KEEP else coverage(log.days)
        if covered.stray and not silences:
            reader.refuse_stray(source, covered.stray, covered.times)
        moments = planning.choose_moments(covered, plan, between, dates or _DEFAULT_DATES, timezone)
        if covered.silences:
            reader.notes.append(
                f"The log has no events {planning.spell_silences(covered)}. Dates that rest on "
                "that time were left out; if nothing happened then, pass --silences keep."
            )
    if barred := [name for name in chosen if "|" in name]:
        reader.notes.append(
            f"--category: {barred[0]!r} was read as one category; "
            "if it is a list, give each of its parts a row."
        )
    instants = list(map(plan.instant_of, moments))
    first, last = map(planning.spell_moment, (instants[0], instants[-1]))
    rows = 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in log.frames(plan, moments, not as_of):
            rows += frame.height
            show(instants.index(frame["as_of"].dt.epoch("us")[0]) / len(moments))
            yield frame
        if not rows:
            raise Invalid(
                f"no user has an event in the {lookback} before {last}; "
                f"the log runs from {times.min()!s} to {times.max()!s}"
            )

    with progress("Writing features", as_json) as show:
        write_table(out, frames())
    uncategorized = log.counts.filter(pl.col("category").is_null())["len"].sum()
    facts = {
        "out": out,
        "rows": rows,
        "events": log.counts["len"].sum(),
        "events_without_user": log.anonymous,
        "events_without_category": uncategorized,
        "features": len(plan.features()),
        "categories": chosen,
        "actions": used,
        "notes": reader.notes,
        "as_of": list(map(planning.spell_moment, instants)),
    }
    when = first if len(moments) == 1 else f"{len(moments)} dates from {first} to {last}"
    lines = [
        f"Wrote {rows:,} rows of {facts['features']:,} features to {out}, as of {when}.",
        f"Categories: {','.join(chosen)}",
    ]
    if absent := [repr(name) for name in used if name not in log.counts["action"]]:
        lines.append(f"The log has no {' or '.join(absent)} events, so those counts are zeros.")
    if quiet := [repr(name) for name in live if name not in log.counts["category"]]:
        lines.append(f"The log has no events in {', '.join(quiet)}, so those labels are zeros.")
    if log.anonymous:
        lines.append(f"Left out {log.anonymous:,} events without a user.")
    if uncategorized:
        lines.append(
            f"{uncategorized:,} events without a {'group' if groups else 'category'} "
            "count only in their users' totals."
        )
    report(as_json, facts, "\n".join(lines + reader.notes))


def _span(flag: str, text: str) -> int:
    """In microseconds."""
    seconds = parse_duration(text)
    if not 1 <= seconds <= _LONGEST_SPAN:
        raise Invalid(f"{flag} is from 1s to 3650d, not {text!r}")
    return round(seconds * 1e6)
