"""`penchant score`."""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from penchant.cli.options import (
    DEFAULT_REGISTRY,
    JsonOption,
    Reference,
    RegistryOption,
    comma_list,
    report,
)
from penchant.cli.progress import progress
from penchant.cli.spark import SparkOption, open_source
from penchant.cli.table_options import OutOption, TableFiles, reads_tables
from penchant.tables.options import ReadOptions

commands = typer.Typer()


@commands.command()
@reads_tables(but=("time_format",))
def score(
    context: typer.Context,
    name: Reference,
    files: TableFiles,
    options: ReadOptions,
    out: OutOption,
    keep: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns to copy, beside user and id.")
    ] = None,
    spark: SparkOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
    as_json: JsonOption = False,
) -> None:
    """Write each row's probability for each category."""

    import polars as pl

    from penchant.model.model import Scorer
    from penchant.registry.registry import Registry
    from penchant.tables.examples import Examples
    from penchant.tables.output import check_output, write_table
    from penchant.tables.source import listing
    from penchant.training.dataset import check_features, missing_features
    from penchant.training.scores import score_frames, score_pieces

    check_output(out, *files)
    loaded = Registry(registry).load(name, Scorer)
    declared = loaded.model.encoder.features()
    source, read_on_spark = open_source(context, files, options, spark)
    examples = Examples(
        source,
        declared=declared,
        labelled=False,
        only_declared=True,
        keep=comma_list(keep),
        model=loaded.model,
    )
    check_features(loaded.model, examples.features, source.path)
    kept = list(dict.fromkeys(["user", "id", *comma_list(keep)]))
    rows = 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal rows
        job = loaded.model, examples, kept
        for frame in score_pieces(*job, read_on_spark) if read_on_spark else score_frames(*job):
            rows += frame.height
            show(examples.source.fraction)
            yield frame

    with progress("Scoring", as_json) as show:
        write_table(out, frames())
    if missing := missing_features(loaded.model, examples):
        print(f"penchant: {source.path} has no value for {listing(missing)}", file=sys.stderr)
    for note in examples.notes:
        print(f"penchant: {note}", file=sys.stderr)
    facts = {
        "name": loaded.name,
        "version": loaded.version,
        "revision": loaded.revision,
        "rows": rows,
        "out": out,
        "missing_features": missing,
        "notes": examples.notes,
    }
    report(as_json, facts, f"Scored {rows:,} rows with {loaded} into {out}.")
