"""`penchant train`: fit a model to a file, measure it on held-out rows, and save it."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from penchant.cli.judging import ForceOption, ReportOption, check_report_path, refusal
from penchant.cli.options import (
    DEFAULT_REGISTRY,
    JsonOption,
    Name,
    RegistryOption,
    WindowOption,
    comma_list,
    report,
    window_seconds,
)
from penchant.cli.progress import progress
from penchant.cli.spark import SparkOption, open_source
from penchant.cli.table_options import (
    ClassesOption,
    DropOption,
    HoldoutOption,
    LabelsOption,
    NumbersOption,
    SpecOption,
    TableFile,
    TimeOption,
    TokensOption,
    WeightOption,
    choices,
)
from penchant.errors import Invalid

commands = typer.Typer()


class PenaltyKind(StrEnum):
    l2 = "l2"
    l1 = "l1"
    both = "both"


class TreeKind(StrEnum):
    gbdt = "gbdt"
    forest = "forest"


@commands.command()
def train(
    context: typer.Context,
    name: Name,
    file: TableFile,
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    tokens: TokensOption = None,
    numbers: NumbersOption = None,
    drop: DropOption = None,
    spec: SpecOption = None,
    cross: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Two or three features to combine. Repeat it for more."),
    ] = None,
    bins: Annotated[
        int | None, typer.Option(help="Quantile bins for each number. By default, by the rows.")
    ] = None,
    linear: Annotated[
        bool, typer.Option("--linear", help="Plain logistic regression: no bins or crosses.")
    ] = False,
    solver: Annotated[str, typer.Option(help="lbfgs, admm, sgd, gd, cg or gaussian-nb.")] = "lbfgs",
    l1: Annotated[float | None, typer.Option("--l1", help="The strength of L1.")] = None,
    l2: Annotated[
        float | None, typer.Option("--l2", help="The strength of L2; 1 is scikit-learn's C=1.")
    ] = None,
    penalty: Annotated[
        PenaltyKind | None,
        typer.Option(help="Choose this penalty's strength on the held-out rows. By default, l2."),
    ] = None,
    trees: Annotated[
        TreeKind | None, typer.Option(help="Add the leaves of boosted or random trees as tokens.")
    ] = None,
    max_trees: Annotated[
        int | None, typer.Option(metavar="N", help="Over all categories. By default, 100.")
    ] = None,
    bags: Annotated[int, typer.Option(metavar="N", help="Average so many bootstrap fits.")] = 1,
    weight: WeightOption = None,
    sample_negatives: Annotated[
        float, typer.Option(metavar="SHARE", help="Fit on this share of the all-negative rows.")
    ] = 1.0,
    time: TimeOption = None,
    holdout: HoldoutOption = 0.2,
    target_precision: Annotated[
        float | None, typer.Option(help="Tune thresholds for the most recall at this precision.")
    ] = None,
    target_recall: Annotated[
        float | None, typer.Option(help="Tune thresholds to reach this recall.")
    ] = None,
    best_f1: Annotated[
        bool, typer.Option("--best-f1", help="Tune thresholds for the best F1.")
    ] = False,
    window: WindowOption = None,
    report_file: ReportOption = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Release it, unless it is worse than the live one.")
    ] = False,
    force: ForceOption = False,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="Stream a file that needs more. By default, half of all."
        ),
    ] = None,
    spark: SparkOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Fit a model to a file, measure it on held-out rows, and save it as a new version."""
    from msgspec.structs import replace

    from penchant.registry.records import Wishes
    from penchant.registry.registry import Registry, check_name
    from penchant.registry.spec_file import read_spec_file
    from penchant.training.dataset import read_dataset, reading_notes
    from penchant.training.ensembles.ensemble import Ensemble
    from penchant.training.evaluation.report import write_report
    from penchant.training.evaluation.thresholds import target_of
    from penchant.training.fitting.recipe import Recipe
    from penchant.training.run import Trained, fit_dataset
    from penchant.training.start import Start
    from penchant.training.streaming.pieces import read_locally
    from penchant.training.streaming.room import memory_allowed, memory_needed
    from penchant.training.streaming.run import fit_pieces, in_pieces
    from penchant.training.summary import summary

    check_name(name)
    check_report_path(report_file, file)
    recipe = Recipe(
        solver=solver,
        l1=l1,
        l2=l2,
        penalty=penalty.value if penalty else None,
        linear=linear,
        bins=bins,
        holdout=holdout,
        negatives=sample_negatives,
    )
    recipe.check()
    ensemble = Ensemble(trees=trees.value if trees else None, max_trees=max_trees, bags=bags)
    ensemble.check()
    target = target_of(target_precision, target_recall, best_f1)
    if not holdout and (target or report_file):
        raise Invalid("thresholds and the report need held-out rows, so leave out --holdout 0")
    declared, wishes = read_spec_file(spec) if spec else (None, Wishes())
    if window is not None:
        wishes = replace(wishes, window=window_seconds(window))
    models = Registry(registry)
    release = models.newest_release(name)
    room = memory_allowed(memory)
    if spark and (ensemble.is_wanted or solver == "sgd"):
        raise Invalid("--trees, --bags and --solver sgd work on one machine, so leave out --spark")

    source, read_on_spark = open_source(context, file, spark)
    asked = choices(labels, classes, tokens, numbers, drop, weight, time)
    start = Start(models, name, source, asked, declared)
    examples = start.examples
    crosses = [comma_list(members) for members in cross or ()]
    if read_on_spark or (needed := memory_needed(examples)) > room:
        if ensemble.is_wanted:
            raise Invalid(
                f"--trees and --bags need the rows in memory, about {needed / 1e9:.2g} GB of it; "
                "allow that with --memory, or train on fewer rows"
            )
        examples.settle()
        pieces = in_pieces(examples, read_on_spark or read_locally)
        stage = partial(progress, as_json=as_json)
        fitted = fit_pieces(start.spec(crosses), examples, pieces, recipe, models, name, stage)
    else:
        with progress("Reading", as_json) as show:
            data = read_dataset(examples, show)
        with progress("Fitting", as_json) as show:
            fitted = fit_dataset(start.spec(crosses), data, recipe, ensemble, models, name, show)
    inherited = release.policy.thresholds if release else {}
    trained = Trained(fitted, examples, start.choices, recipe, ensemble, target, inherited)
    trained.notes += start.notes + reading_notes(fitted.fit.model, examples)
    published, objection = trained.publish(models, name, wishes, promote, force)
    if report_file:
        title = f"{name} version {published.version}"
        about = f"{file.name}: {trained.split}"
        write_report(
            report_file, title, about, trained.fit.model, trained.held_out, trained.figures
        )
    facts = {**published._asdict(), **trained.facts()}
    report(as_json, facts, f"{summary(trained)}\n\n{published}")
    if objection:
        raise refusal(f"{name} version {published.version} was saved but not released", objection)
