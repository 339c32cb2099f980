"""The flag that moves a command's work to Spark."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from penchant.tables.source import Source
    from penchant.training.spark.reading import SparkReader

SparkOption = Annotated[
    str | None,
    typer.Option(metavar="MASTER", help="Work on Spark: 'local[*]', spark://HOST:7077 or yarn."),
]


def open_source(
    context: typer.Context, file: Path, master: str | None
) -> tuple[Source, SparkReader | None]:
    """The table, and with a master the way to read it there. Spark lasts as long as the command."""
    from penchant.tables.formats import open_table
    from penchant.training.spark.session import spark_session, url_of

    if master is None:
        return open_table(file), None
    url = url_of(file)
    source = None if url else open_table(file)  # Before Spark, which is slow to start.
    spark = context.with_resource(spark_session(master))

    from penchant.training.spark.reading import RemoteParquet, read_on_spark

    return source or RemoteParquet(spark, str(url)), partial(read_on_spark, spark)
