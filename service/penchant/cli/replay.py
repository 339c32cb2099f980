"""`penchant replay`."""

import statistics
from typing import TYPE_CHECKING

import typer

from penchant.cli.options import (
    DEFAULT_REGISTRY,
    JsonOption,
    PromoteOption,
    Reference,
    RegistryOption,
    WindowOption,
    report,
    window_seconds,
)
from penchant.cli.progress import progress
from penchant.cli.releases import ForceOption
from penchant.cli.table_options import (
    ClassesOption,
    DropOption,
    LabelsOption,
    NumbersOption,
    SpecOption,
    TableFiles,
    TokensOption,
    choices,
    reads_tables,
)
from penchant.errors import Invalid
from penchant.tables.options import ReadOptions

if TYPE_CHECKING:
    from penchant.model.quality import Measures

commands = typer.Typer()


@commands.command()
@reads_tables()
def replay(
    reference: Reference,
    files: TableFiles,
    options: ReadOptions,
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    tokens: TokensOption = None,
    numbers: NumbersOption = None,
    drop: DropOption = None,
    spec_file: SpecOption = None,
    window: WindowOption = None,
    promote: PromoteOption = False,
    force: ForceOption = False,
    registry_location: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Predict, then learn, each row of a file, and save a new version. A new NAME is created."""
    from msgspec import to_builtins
    from msgspec.structs import asdict, replace

    from penchant.model.model import Model
    from penchant.model.spec import Feature, Spec
    from penchant.registry.records import Wishes
    from penchant.registry.registry import Registry
    from penchant.registry.releasing import publish
    from penchant.registry.spec_file import read_spec_file
    from penchant.tables.examples import Examples
    from penchant.tables.formats import open_table
    from penchant.tables.source import listing
    from penchant.training.dataset import reading_notes, used_features
    from penchant.training.evaluation.learned import learned_by
    from penchant.training.evaluation.table import aligned
    from penchant.training.inheritance import (
        as_details,
        remembered_by,
        with_labels,
        with_weight_and_time,
    )
    from penchant.training.replay import replay

    registry, name = Registry(registry_location), reference.partition("@")[0]
    flags, seconds = choices(labels, classes, tokens, numbers, drop), window_seconds(window)
    release = registry.newest_release(name)
    if name != reference or release:
        if spec_file:
            raise Invalid(f"--spec describes a new model, but {name!r} exists; pick another name")
        loaded = registry.load(reference, Model)
        model, start, wishes = loaded.model, str(loaded), Wishes()
        manifest = registry.manifest(name, loaded.version)
        before, remembered = learned_by(manifest), remembered_by(manifest)
        source, declared = open_table(files, options), model.encoder.features()
        flags = with_labels(flags, remembered, source, model.categories)
        flags, _ = with_weight_and_time(flags, remembered, source, used_features(model))
        examples = Examples(
            source, flags, declared, model.categories, softmax=model.spec.softmax, model=model
        )
    else:
        spec, wishes = read_spec_file(spec_file) if spec_file else (Spec(()), Wishes())
        source = open_table(files, options)
        examples = Examples(source, flags, spec.features, spec.categories, softmax=spec.softmax)
        model = Model(replace(spec, categories=examples.categories, softmax=examples.softmax))
        start, before, remembered = "a new model", None, choices()
    if labels or classes:
        remembered = remembered._replace(labels=examples.choices.labels, classes=flags.classes)
    # Or online learning, and the next fit, would take up what was dropped.
    dropped = {examples.source.column(column, "--drop") for column in flags.drop}
    unknown = sorted(dropped - model.encoder.features().keys())
    model.encoder.declare(dict.fromkeys(unknown, Feature("ignored")))
    if seconds is not None:
        wishes = replace(wishes, window=seconds)

    with progress("Learning", as_json) as show:
        rows, unlabelled, measures, learned, notes = replay(model, examples, before, show)
    notes += reading_notes(model, examples)
    figures = {
        "rows": rows,
        "log_loss": _mean([category.log_loss for category in measures.values()]),
        "auc": _mean([category.auc for category in measures.values()]),
        "categories": {category: asdict(found) for category, found in measures.items()},
    }
    origin = f"replay of {source.name} on {start}"
    details = figures | as_details(remembered) | {"learned": to_builtins(learned)}
    published = publish(
        registry,
        name,
        model,
        origin,
        wishes,
        details,
        release=promote,
        force=force,
        expected=release.number if release else 0,
    )

    kinds = {feature: found.kind for feature, found in examples.features.items()}
    lines = [f"Replayed {rows:,} rows on {start}."]
    if unlabelled:
        lines.append(f"Passed over {unlabelled:,} rows without a label.")
    for kind in ("token", "number"):
        if names := [feature for feature in kinds if kinds[feature] == kind]:
            lines.append(f"{kind.title()}s: {listing(names, 40)}")
    lines += ["", aligned(_rows(measures)), "", *notes, str(published)]
    facts = published._asdict() | figures | {"unlabelled_rows": unlabelled, "kinds": kinds}
    facts["notes"] = notes
    report(as_json, facts, "\n".join(lines))


def _mean(figures: list[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return statistics.fmean(known) if known else None


def _rows(measures: dict[str, Measures]) -> list[list[str]]:
    rows = [["category", "log loss", "AUC", "predicted", "observed"]]
    for name, found in measures.items():
        figures = (found.log_loss, found.auc, found.predicted, found.observed)
        rows.append([name, *("-" if figure is None else f"{figure:.4f}" for figure in figures)])
    return rows
