"""`penchant evaluate`: measure a model on a labelled file, and release it if it holds up."""

from functools import partial
from typing import Annotated

import typer

from penchant.cli.judging import ForceOption, MemoryOption, ReportOption, check_report_path, refusal
from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, Reference, RegistryOption, report
from penchant.cli.progress import progress
from penchant.cli.table_options import (
    ClassesOption,
    DropOption,
    LabelsOption,
    TableFiles,
    WeightOption,
    choices,
    reads_tables,
)
from penchant.errors import Invalid
from penchant.tables.options import ReadOptions

commands = typer.Typer()


@commands.command()
@reads_tables()
def evaluate(
    reference: Reference,
    files: TableFiles,
    options: ReadOptions,
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    drop: DropOption = None,
    weight: WeightOption = None,
    report_file: ReportOption = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Release NAME@7, unless the live version is better.")
    ] = False,
    force: ForceOption = False,
    memory: MemoryOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Measure a model on a labelled file: AUC, log loss, calibration and more."""
    from penchant.model.model import Model, Scorer
    from penchant.registry.registry import Registry
    from penchant.tables.formats import open_table
    from penchant.training.evaluating import Evaluated
    from penchant.training.evaluation.measures import as_facts
    from penchant.training.evaluation.report import write_report
    from penchant.training.evaluation.table import aligned, figure_rows
    from penchant.training.rollout import roll_out
    from penchant.training.streaming.reading import memory_allowed

    check_report_path(report_file, files)
    if promote and "@" not in reference:
        raise Invalid(f"--promote needs the version to release, as in {reference}@2")
    models, room = Registry(registry), memory_allowed(memory)
    loaded = models.load(reference, Model)
    name, model, version = loaded.name, loaded.model, loaded.version
    release = models.release(name)
    is_released, objection = release.version == version, None
    rivals = [models.load(name, Scorer).model] if promote and not (is_released or force) else []

    asked, stage = (
        choices(labels, classes, drop=drop, weight=weight),
        partial(progress, as_json=as_json),
    )
    source = open_table(files, options)
    found = Evaluated(models, loaded, rivals, source, asked, room, stage)
    rows, figures, notes = found.rows, found.figures, found.notes
    if report_file:
        about = f"{source.name}: {rows:,} rows"
        write_report(report_file, str(loaded), about, model, found.predictions, figures, notes)
    if promote and not is_released:
        check = None if force else found.objection
        objection = roll_out(models, name, release, version, model, check)
        if is_released := not objection:
            notes.append(f"Released {name} version {version}.")
    facts = {"name": name, "version": version, "revision": loaded.revision}
    facts |= {"released": is_released, "rows": rows, "notes": notes}
    parts = [f"{loaded}, on {rows:,} rows:", aligned(figure_rows(figures)), *notes]
    report(as_json, facts | as_facts(figures), "\n\n".join(parts))
    if objection:
        raise refusal(f"{name} version {version} was not released", objection)
