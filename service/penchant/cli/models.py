"""Commands that make a model, change it, or move it in and out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from penchant.cli.options import (
    DEFAULT_REGISTRY,
    JsonOption,
    Name,
    PromoteOption,
    Reference,
    RegistryOption,
    WindowOption,
    comma_list,
    report,
    window_seconds,
)
from penchant.cli.releases import ForceOption, IfReleaseOption
from penchant.cli.table_options import local_copy
from penchant.durations import format_duration
from penchant.errors import Invalid

if TYPE_CHECKING:
    from penchant.registry.registry import Registry
    from penchant.registry.releasing import Published

commands = typer.Typer()

_NEW_WINDOW = 600.0
_NEW_EXPLORE = 0.05


@commands.command()
def create(
    name: Name,
    categories: Annotated[str, typer.Option(help="Separated by commas.")] = "",
    softmax: Annotated[
        bool, typer.Option("--softmax", help="Exactly one category is right.")
    ] = False,
    window: WindowOption = None,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", parser=local_copy, help="Kinds, crosses and more."),
    ] = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="If the model exists, start it again from nothing.")
    ] = False,
    if_missing: Annotated[
        bool, typer.Option("--if-missing", help="If the model exists, leave it as it is.")
    ] = False,
    force: ForceOption = False,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Make an empty model that learns from clicks."""
    from msgspec.structs import replace

    from penchant.model.model import Model
    from penchant.model.spec import Spec
    from penchant.registry.records import Wishes
    from penchant.registry.registry import Registry
    from penchant.registry.releasing import publish
    from penchant.registry.spec_file import read_spec_file

    names = comma_list(categories)
    declared, wishes = (
        read_spec_file(spec, names, softmax) if spec else (Spec(tuple(names), softmax), Wishes())
    )
    if not declared.categories:
        raise Invalid("name the categories, as in --categories food,film")
    windows = (window_seconds(window), wishes.window, _NEW_WINDOW)
    wishes = replace(wishes, window=next(w for w in windows if w is not None), explore=_NEW_EXPLORE)
    models = Registry(registry)
    if (release := models.newest_release(name)) and not promote:
        if not if_missing:
            raise Invalid(
                f"model {name!r} exists. Change it with `penchant alter`, "
                "or add --promote to start it again from nothing"
            )
        facts = {"name": name, "version": release.version, "released": True}
        report(as_json, facts, f"{name} exists, at version {release.version}.")
        return
    seen = _expected(models, name, if_release)
    published = publish(
        models, name, Model(declared), "create", wishes, release=promote, force=force, expected=seen
    )
    _announce(published, as_json)


@commands.command()
def alter(
    name: Name,
    add_category: Annotated[
        list[str] | None, typer.Option(help="A new category. Repeat it, or use commas.")
    ] = None,
    window: WindowOption = None,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Add categories or change the window, keeping what was learned."""
    from penchant.registry import releasing
    from penchant.registry.registry import Registry

    added = comma_list(",".join(add_category or ()))
    if not added and window is None:
        raise Invalid("give --add-category, --window or both")
    models = Registry(registry)
    release = releasing.alter(models, name, added, window_seconds(window), expected=if_release)
    categories = releasing.categories_of(models, name, release)
    waits = f"a window of {format_duration(release.window)}" if release.window else "no window"
    report(
        as_json,
        {
            "name": name,
            "version": release.version,
            "release": release.number,
            "categories": categories,
            "window": release.window,
        },
        f"{name} version {release.version} now has {len(categories)} categories and {waits}.",
    )


@commands.command("import")
def import_(
    name: Name,
    source: Annotated[
        Path,
        typer.Argument(parser=local_copy, help="A portable weights file, or a saved MLlib model."),
    ],
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="Names for an MLlib model's vector, in order.")
    ] = None,
    categories: Annotated[
        str | None, typer.Option(metavar="A,B", help="Names for an MLlib model's classes.")
    ] = None,
    window: WindowOption = None,
    promote: PromoteOption = False,
    force: ForceOption = False,
    if_release: IfReleaseOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Store weights that were fitted elsewhere as a new version."""
    from msgspec.structs import replace

    from penchant.registry.portable import read_portable
    from penchant.registry.registry import Registry
    from penchant.registry.releasing import publish

    models = Registry(registry)
    seen = _expected(models, name, if_release)
    if source.is_dir():
        from penchant.training.mllib import read_mllib

        model, wishes = read_mllib(source, comma_list(features), comma_list(categories))
    elif features or categories:
        raise Invalid("a weights file has its own names, so leave out --features and --categories")
    else:
        model, wishes = read_portable(source)
    wishes = replace(wishes, window=window_seconds(window))
    origin = f"import {source.name}"
    published = publish(
        models, name, model, origin, wishes, release=promote, force=force, expected=seen
    )
    _announce(published, as_json)


@commands.command()
def export(
    reference: Reference,
    file: Annotated[str, typer.Argument(help="Where to write the portable weights file.")],
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Write a model's weights, by name, as JSON."""
    from penchant.locations import writing
    from penchant.model.model import Model
    from penchant.registry.policies import policy_for
    from penchant.registry.portable.writing import to_portable
    from penchant.registry.registry import Registry

    if Path(file).suffix.lower() not in (".json", ""):
        raise Invalid(
            f"export writes Penchant's own JSON, and no other format; name a .json file, not {file}"
        )
    models = Registry(registry)
    loaded = models.load(reference, Model)
    thresholds = policy_for(loaded, models.release(loaded.name)).thresholds
    try:
        with writing(file) as out:
            out.writelines(to_portable(loaded.model, thresholds))
    except OSError as error:
        raise Invalid(f"{file}: {error.strerror}") from None
    facts = {"name": loaded.name, "version": loaded.version, "revision": loaded.revision}
    report(as_json, facts, f"Wrote {loaded} to {file}.")


def _expected(models: Registry, name: str, if_release: int | None) -> int:
    """The release that a new version may replace: 0 while the model has none."""
    current = models.newest_release(name)
    return (current.number if current else 0) if if_release is None else if_release


def _announce(published: Published, as_json: bool) -> None:
    report(as_json, published._asdict(), str(published))
