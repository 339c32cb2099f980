"""The flag that moves a command's work to Spark."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from penchant.tables.options import ReadOptions

if TYPE_CHECKING:
    from penchant.tables.source import Source
    from penchant.training.spark.reading import SparkReader

SparkOption = Annotated[
    str | None,
    typer.Option(metavar="MASTER", help="Work on Spark: 'local[*]', spark://HOST:7077 or yarn."),
]


def open_source(
    context: typer.Context, files: Sequence[str], options: ReadOptions, master: str | None
) -> tuple[Source, SparkReader | None]:
    """The table, and with a master the way to read it there. Spark lasts as long as the command."""
    from penchant.locations import is_remote
    from penchant.tables.formats import open_table
    from penchant.training.spark.session import spark_session

    if master is None:
        return open_table(files, options), None
    url = files[0] if len(files) == 1 and is_remote(files[0]) else None
    source = None if url else open_table(files, options)  # Before Spark, which is slow to start.
    spark = context.with_resource(spark_session(master))

    from penchant.training.spark.reading import RemoteParquet, read_on_spark

    if source is None:
        source = RemoteParquet(spark, str(url))
        source.options = options
    return source, partial(read_on_spark, spark)
