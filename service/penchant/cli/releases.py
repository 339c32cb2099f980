"""Commands that show and choose the released version."""

import contextlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, Name, RegistryOption, report
from penchant.cli.serving import RedisPrefix, RedisUrl
from penchant.durations import parse_duration
from penchant.errors import Invalid, PenchantError
from penchant.settings import DEFAULT_REDIS_PREFIX, Settings

if TYPE_CHECKING:
    from penchant.registry.records import Release
    from penchant.registry.registry import Registry
    from penchant.registry.rollbacks import Preview

commands = typer.Typer()

ForceOption = Annotated[
    bool, typer.Option("--force", help="Release it even if it could refuse today's requests.")
]
FreshOption = Annotated[
    bool, typer.Option("--fresh", help="Start from its saved weights, without what it has learned.")
]
IfReleaseOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Change nothing unless this is still the current release."),
]


def _seen_release(models: Registry, name: str, if_release: int | None) -> Release:
    """The release that a command acts on. Pass its number on as `expected`."""
    from penchant.registry.registry import check_current

    current = models.release(name)
    check_current(name, current, if_release)
    return current


@commands.command()
def versions(
    name: Name, registry: RegistryOption = DEFAULT_REGISTRY, as_json: JsonOption = False
) -> None:
    """List a model's versions, and how far back its checkpoints reach."""
    from penchant.registry.catalogue import catalogue
    from penchant.registry.registry import Registry

    listing = catalogue(Registry(registry), name)
    lines = [f"{'version':>7}  {'state':<8}  {'created (UTC)':<19}  origin"]
    for entry in listing["versions"]:
        created = entry["created"][:19].replace("T", " ")
        lines.append(
            f"{entry['version']:>7}  {entry['state']:<8}  {created:<19}  {entry['origin']}"
        )
    if checkpoints := listing["checkpoints"]:
        oldest, newest = (checkpoints[end]["created"][:19] for end in (0, -1))
        lines.append(f"\n{len(checkpoints)} checkpoints, from {oldest}Z to {newest}Z")
    lines.append(f"\nRelease {listing['release']}: {listing['releases'][-1]['reason']}")
    report(as_json, listing, "\n".join(lines))


@commands.command()
def promote(
    name: Name,
    version: int,
    force: ForceOption = False,
    fresh: FreshOption = False,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Release a version. One that has served or been tried keeps what it learned."""
    from penchant.registry import releasing
    from penchant.registry.lines import starts_line
    from penchant.registry.registry import Registry

    models = Registry(registry)
    before = _seen_release(models, name, if_release)
    release = releasing.promote(
        models, name, version, force=force, fresh=fresh, expected=before.number
    )
    sentence = f"Released {name} version {version}."
    if release == before:
        sentence = f"{name} version {version} is released already, so nothing changed."
    elif not starts_line(release):
        sentence = f"Released {name} version {version}, with what it learned before."
    report(as_json, _facts(name, release), sentence)


@commands.command()
def canary(
    name: Name,
    version: Annotated[int | None, typer.Argument(help="Not needed with --stop.")] = None,
    share: Annotated[
        str | None, typer.Option(metavar="X", help="Its share of the traffic, as 0.1 or 10%.")
    ] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="It learns, but serves nobody.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the trial.")] = False,
    force: ForceOption = False,
    fresh: FreshOption = False,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Try a version beside the released one, change its share, or end the trial."""
    from penchant.registry import trials
    from penchant.registry.compatibility import breakages
    from penchant.registry.lines import scorer_of
    from penchant.registry.registry import Registry

    if (share is not None) + shadow + stop != 1:
        raise Invalid("give one of --share, --shadow and --stop")
    models = Registry(registry)
    seen = _seen_release(models, name, if_release).number
    if stop:
        release = trials.stop_trial(models, name, version, expected=seen)
    elif version is None:
        raise Invalid(f"name the version to try; `penchant versions {name}` lists them")
    else:
        release = trials.start_trial(
            models,
            name,
            version,
            parse_share(share or "0"),
            force=force,
            fresh=fresh,
            expected=seen,
        )
    breaks = []
    if (trial := release.trial) is None:
        sentence = f"Ended the trial. {name} version {release.version} serves all traffic."
    elif trial.share:
        sentence = f"{name} version {trial.version} serves {trial.share * 100:g}% of the traffic."
    else:
        sentence = f"{name} version {trial.version} learns as a shadow, and serves nobody."
        if breaks := breakages(models, name, release, scorer_of(models, name, trial)):
            sentence += f" It cannot learn from all that callers send: {'; '.join(breaks)}."
    report(as_json, _facts(name, release) | {"breaks": breaks}, sentence)


@commands.command()
def rollback(
    name: Name,
    to: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time, in UTC unless it says, or an age such as 2h."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")
    ] = False,
    force: ForceOption = False,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    redis_url: RedisUrl = None,
    redis_prefix: RedisPrefix = DEFAULT_REDIS_PREFIX,
    as_json: JsonOption = False,
) -> None:
    """Withdraw a canary, or undo the last promotion, or return to the weights of a time."""
    import msgspec

    from penchant.registry import releasing, rollbacks
    from penchant.registry.registry import Registry

    models, moment = Registry(registry), None if to is None else _moment(to)
    before = _seen_release(models, name, if_release)
    preview = rollbacks.plan(models, name, before, moment).preview()
    settings = Settings(registry=registry, redis_url=redis_url, redis_prefix=redis_prefix)
    if dry_run:
        lines = [f"At release {before.number}, a rollback would do this.", *_effects(name, preview)]
        lines += [f"It needs --force: {reason}." for reason in preview.breaks]
        lines += _note_backlog(name, settings, preview) if moment else []
        report(as_json, msgspec.to_builtins(preview), "\n".join(lines))
        return
    if moment is None:
        release = releasing.rollback(models, name, force=force, expected=before.number)
    else:
        release = releasing.rollback_to(models, name, moment, force=force, expected=before.number)
    done = f"Released {name} version {release.version}." if preview.ends else "Ended the trial."
    backlog = _note_backlog(name, settings, preview) if moment else []
    facts = _facts(name, release) | {"rollback": msgspec.to_builtins(preview)}
    report(as_json, facts, "\n".join([done, *_effects(name, preview), *backlog]))


def _note_backlog(name: str, settings: Settings, preview: Preview) -> list[str]:
    """Put what waits in the log into `preview`, and into words. A rollback does not drop it."""
    from penchant.log import open_backend, sqlite
    from penchant.online.backlog import unlearned_since

    unknown = "The log could not be read ({}). Any feedback that waits in it"
    # Opening a SQLite log would make one, and find it empty, where the service uses Redis.
    if not (settings.redis_url or Path(settings.registry, sqlite.FILE_NAME).expanduser().exists()):
        waiting = unknown.format("the registry has none, and PENCHANT_REDIS_URL is not set")
    else:
        try:
            since = preview.unlearned_since = unlearned_since(open_backend(settings).log(name))
        except PenchantError as error:
            waiting = unknown.format(error)
        else:
            if since is None:
                return []
            waiting = f"Feedback has waited in the log since {since:%Y-%m-%d %H:%M:%S %Z}. It"
    when, first = ("once learning resumes", "resume, ") if preview.paused else ("next", "")
    return [
        f"{waiting} will be learned {when}, on top of these weights.",
        f"If it is bad, {first}let it be learned, and then roll back to the same time.",
    ]


def _effects(name: str, preview: Preview) -> list[str]:
    state = "as it was saved" if preview.ends else "and goes on learning"
    if saved := preview.checkpoint:
        state = f"as it was at {saved.created:%Y-%m-%d %H:%M:%S %Z} (revision {saved.revision})"
    lines = [f"{name} version {preview.version} serves all traffic, {state}."]
    if preview.later:
        lines.append("That is after the time that you gave: no earlier checkpoint is kept.")
    if preview.ends:
        lines.append(f"What version {preview.ends} has learned until now is set aside.")
    if trial := preview.trial:
        lines.append(f"The {'canary' if trial.share else 'shadow'}, version {trial.version}, ends.")
    return lines


def parse_share(text: str) -> float:
    number, percent, rest = text.strip().partition("%")
    with contextlib.suppress(ValueError):
        if not rest and 0 <= (share := float(number) / (100 if percent else 1)) <= 1:
            return share
    raise Invalid(f"{text!r} is not a share; write one like 0.1 or 10%")


def _moment(text: str) -> datetime:
    from penchant.registry import records

    try:
        return records.now() - timedelta(seconds=parse_duration(text.removesuffix("ago")))
    except Invalid, OverflowError:
        try:
            moment = datetime.fromisoformat(text.strip().upper())
        except ValueError:
            raise Invalid(
                f"{text!r} is not a time; write one like 2027-01-31T14:00Z, or an age like 2h"
            ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _facts(name: str, release: Release) -> dict[str, object]:
    trial = release.trial and {"version": release.trial.version, "share": release.trial.share}
    return {"name": name, "version": release.version, "release": release.number, "trial": trial}
