"""`penchant train`: fit a model to a file, measure it on held-out rows, and save it."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from penchant.cli.judging import ForceOption, MemoryOption, ReportOption, check_report_path, refusal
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
from penchant.cli.releases import parse_share
from penchant.cli.spark import SparkOption, open_source
from penchant.cli.table_options import (
    ClassesOption,
    DropOption,
    HoldoutOption,
    LabelsOption,
    NumbersOption,
    SpecOption,
    TableFiles,
    TimeOption,
    TokensOption,
    WeightOption,
    choices,
    reads_tables,
)
from penchant.errors import Invalid
from penchant.tables.options import ReadOptions

commands = typer.Typer()


class PenaltyKind(StrEnum):
    l2 = "l2"
    l1 = "l1"
    both = "both"


class TreeKind(StrEnum):
    gbdt = "gbdt"
    forest = "forest"


@commands.command()
@reads_tables()
def train(
    context: typer.Context,
    name: Name,
    files: TableFiles,
    options: ReadOptions,
    archive: Annotated[
        str | None,
        typer.Option(metavar="PLACE", help="The learner's --archive: add what it has of NAME."),
    ] = None,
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
    canary: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Try it on this share of the traffic, unless it is worse."
        ),
    ] = None,
    refusal_ok: Annotated[
        bool, typer.Option("--refusal-ok", help="Exit with 0 if the check keeps the live version.")
    ] = False,
    force: ForceOption = False,
    memory: MemoryOption = None,
    spark: SparkOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Fit a model to a file, measure it on held-out rows, and save it as a new version."""
    from msgspec.structs import replace

    from penchant.registry.records import Wishes
    from penchant.registry.registry import Registry, check_name
    from penchant.registry.spec_file import read_spec_file
    from penchant.registry.store import Store
    from penchant.training.ensembles.ensemble import Ensemble
    from penchant.training.evaluation.report import write_report
    from penchant.training.evaluation.thresholds import target_of
    from penchant.training.fitting.recipe import Recipe
    from penchant.training.rollout import roll_out
    from penchant.training.run import Trained, Training
    from penchant.training.start import Start
    from penchant.training.streaming.reading import memory_allowed
    from penchant.training.summary import figure_table, summary

    check_name(name)
    check_report_path(report_file, files)
    if report_file and not holdout:
        raise Invalid("the report needs held-out rows, so leave out --holdout 0")
    share = None if canary is None else parse_share(canary)
    if share is not None and (promote or not 0 < share < 1):
        raise Invalid("give either --promote, or --canary with a share above 0 and under 100%")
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
    ensemble = Ensemble(trees=trees.value if trees else None, max_trees=max_trees, bags=bags)
    target = target_of(target_precision, target_recall, best_f1)
    training = Training(recipe, ensemble, target, memory_allowed(memory))
    training.check(on_spark=bool(spark))
    declared, wishes = read_spec_file(spec) if spec else (None, Wishes())
    if window is not None:
        wishes = replace(wishes, window=window_seconds(window))

    models = Registry(registry)
    if archive and Store(archive).files(name):
        files = [*files, f"{archive.rstrip('/')}/{name}"]
    source, on_spark = open_source(context, files, options, spark)
    asked = choices(labels, classes, tokens, numbers, drop, weight, time)
    start = Start(models, name, source, asked, declared, [comma_list(one) for one in cross or ()])
    trained = Trained(start, training, on_spark, partial(progress, as_json=as_json))
    saved, objection, model = trained.save(models, name, wishes), None, trained.fit.model
    if report_file:
        title, about = f"{name} version {saved.version}", f"{source.name}: {trained.split}"
        measured = trained.held_out, trained.figures, trained.notes, figure_table(trained)
        write_report(report_file, title, about, model, *measured)

    outcome, facts = str(saved), {**saved._asdict(), "canary": None}
    if (promote or share) and not saved.released:
        check = None if force else trained.objection
        if objection := roll_out(models, name, start.release, saved.version, model, check, share):
            outcome = f"Saved {name} version {saved.version}, which serves nobody"
            outcome += f": {objection}." if refusal_ok else "."
        elif share:
            outcome = f"Saved {name} version {saved.version}, which now serves {share * 100:g}% of "
            outcome += f"the traffic. If it proves better: penchant promote {name} {saved.version}"
            facts["canary"] = share
        else:
            outcome, facts["released"] = str(saved._replace(released=True)), True
    facts |= {"refusal": objection, **trained.facts()}
    report(as_json, facts, f"{summary(trained)}\n\n{outcome}")
    if objection and not refusal_ok:
        raise refusal(f"{name} version {saved.version} was saved but not released", objection)
