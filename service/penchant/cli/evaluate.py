"""`penchant evaluate`: measure a model on a labelled file, and release it if it holds up."""

from functools import partial
from typing import Annotated

import typer

from penchant.cli.judging import ForceOption, ReportOption, check_report_path, refusal
from penchant.cli.options import DEFAULT_REGISTRY, JsonOption, Reference, RegistryOption, report
from penchant.cli.progress import progress
from penchant.cli.table_options import (
    ClassesOption,
    DropOption,
    LabelsOption,
    TableFile,
    WeightOption,
    choices,
)
from penchant.errors import Invalid

commands = typer.Typer()


@commands.command()
def evaluate(
    reference: Reference,
    file: TableFile,
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    drop: DropOption = None,
    weight: WeightOption = None,
    report_file: ReportOption = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Release NAME@7, unless the live version is better.")
    ] = False,
    force: ForceOption = False,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Measure a model on a labelled file: AUC, log loss, calibration and more."""
    import numpy as np

    from penchant.model.model import Model, Scorer
    from penchant.registry import releasing
    from penchant.registry.policies import policy_for
    from penchant.registry.registry import Registry
    from penchant.training.dataset import examples_for, read_dataset, reading_notes
    from penchant.training.evaluation import gate
    from penchant.training.evaluation.handicap import objection_to
    from penchant.training.evaluation.measures import as_facts
    from penchant.training.evaluation.report import write_report
    from penchant.training.evaluation.table import aligned, figure_rows
    from penchant.training.inheritance import remembered_by

    check_report_path(report_file, file)
    if promote and "@" not in reference:
        raise Invalid(f"--promote needs the version to release, as in {reference}@2")
    models = Registry(registry)
    loaded = models.load(reference, Model)
    name, model, version = loaded.name, loaded.model, loaded.version
    release, manifest = models.release(name), models.manifest(name, version)
    needs_release = promote and version != release.version
    rivals = [models.load(name, Scorer).model] if needs_release and not force else []

    asked = choices(labels, classes, drop=drop, weight=weight)
    examples, notes = examples_for(file, asked, remembered_by(manifest), [model, *rivals])
    with progress("Reading", as_json) as show:
        data = read_dataset(examples, show)
    notes += reading_notes(model, examples)
    rows = data.weights > 0
    predictions = data.predictions(model, rows, model.categories)
    figures = predictions.figures(policy_for(loaded, release).thresholds)
    own = gate.overlap_with(gate.learned_by(manifest), data, predictions)
    if seen := int((rows & own.covers(np.arange(len(rows)), data.times)).sum()):
        notes.append(own.flattery(f"{seen:,}"))
    if report_file:
        about = " ".join([f"{file.name}: {predictions.rows:,} rows.", *notes])
        write_report(report_file, str(loaded), about, model, predictions, figures)

    judge = partial(gate.judge, models, name, data, rows, predictions, own)
    objection = rivals and objection_to(model, examples, judge, models, name)
    if needs_release and not objection:
        release = releasing.promote(models, name, version)
        notes.append(f"Released {name} version {version}.")
    facts = {"name": name, "version": version, "revision": loaded.revision}
    facts |= {"released": release.version == version, "rows": predictions.rows, "notes": notes}
    parts = [f"{loaded}, on {predictions.rows:,} rows:", aligned(figure_rows(figures)), *notes]
    report(as_json, facts | as_facts(figures), "\n\n".join(parts))
    if objection:
        raise refusal(f"{name} version {version} was not released", objection)
