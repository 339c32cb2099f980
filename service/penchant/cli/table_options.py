"""The flags of commands that read a table of examples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from penchant.cli.options import comma_list

if TYPE_CHECKING:
    from penchant.tables.examples import Choices

TableFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="CSV, TSV or JSON Lines, gzipped or not, or Parquet."),
]
OutOption = Annotated[
    Path,
    typer.Option(metavar="FILE", help="Ends in .parquet, or in .csv, .tsv or .jsonl (and .gz)."),
]
LabelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The label columns; y=yes names the positive value. By default, those named label_*.",
    ),
]
ClassesOption = Annotated[
    str | None, typer.Option(metavar="COL", help="A column that names each row's one category.")
]
TokensOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Columns to read as tokens, such as ids.")
]
NumbersOption = Annotated[
    str | None, typer.Option(metavar="A,B", help="Columns to read as numbers.")
]
DropOption = Annotated[str | None, typer.Option(metavar="A,B", help="Columns to leave out.")]
SpecOption = Annotated[
    Path | None,
    typer.Option("--spec", metavar="FILE.toml", help="Kinds, bins and crosses of features."),
]
WeightOption = Annotated[
    str | None, typer.Option(metavar="COL", help="A column that says how much each row counts.")
]
TimeOption = Annotated[
    str | None, typer.Option(metavar="COL", help="Hold out the latest rows. By default, as_of.")
]
HoldoutOption = Annotated[
    float, typer.Option(metavar="SHARE", help="The share of the rows to measure on.")
]


def choices(
    labels: str | None = None,
    classes: str | None = None,
    tokens: str | None = None,
    numbers: str | None = None,
    drop: str | None = None,
    weight: str | None = None,
    time: str | None = None,
) -> "Choices":
    from penchant.tables.examples import Choices

    kinds = comma_list(tokens), comma_list(numbers), comma_list(drop)
    return Choices(comma_list(labels), classes, *kinds, weight, time)
