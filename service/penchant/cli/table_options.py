"""The flags of commands that read a table of examples."""

import functools
import gc
import inspect
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from penchant.cli.options import comma_list
from penchant.errors import Invalid
from penchant.tables.options import ReadOptions

if TYPE_CHECKING:
    from penchant.tables.examples import Choices


def local_copy(location: str) -> Path:
    """For a flag that names a file to read, which may be on S3."""
    from penchant.locations import fetched

    return fetched(location)


TableFiles = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Files, folders or globs, here or on S3: CSV, JSON, Parquet, Delta, libsvm or VW.",
    ),
]
OutOption = Annotated[
    str,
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
    typer.Option(
        "--spec",
        metavar="FILE.toml",
        parser=local_copy,
        help="Kinds, bins and crosses of features.",
    ),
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
) -> Choices:
    from penchant.tables.examples import Choices

    kinds = comma_list(tokens), comma_list(numbers), comma_list(drop)
    return Choices(comma_list(labels), classes, *kinds, weight, time)


def _flag(kind: Any, metavar: str, text: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=text)]


_OBJECTS_OF_IMPORTS = 500_000  # None is garbage, yet collecting took a tenth of a short command.
_READING_FLAGS = {
    "columns": _flag(str, "A,B", "Names for the columns of a file with no header."),
    "lists": _flag(list[str], "COL[=SEP]", "A column whose cells are lists, such as a|b."),
    "time_format": _flag(str, "FORMAT", "A strftime pattern, such as '%d/%m/%Y %H:%M'."),
    "encoding": _flag(str, "NAME", "The text's encoding, such as cp1250 or gb18030."),
    "decimal": _flag(str, ".|,", "The decimal mark, where 1.250 or 1,250 leaves it open."),
    "quotes": Annotated[bool | None, typer.Option(help="Whether quotes enclose cells of CSV.")],
}


type Command = Callable[..., None]


def reads_tables(*, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the flags on how a table is written, which it gets as its `options`.

    `but` names those that it has no use for, so that they are refused and not ignored.
    """
    offered = {name: kind for name, kind in _READING_FLAGS.items() if name not in but}
    return functools.partial(_with_flags, offered)


def _with_flags(offered: dict[str, Any], command: Command) -> Command:
    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(name, None) for name in _READING_FLAGS}
        if flags["decimal"] not in (None, ".", ","):
            raise Invalid(f"--decimal is . or , and not {flags['decimal']!r}")
        pairs = [re.findall(r"([^,=]+)(?:=(.[^,]*))?", one) for one in flags["lists"] or ()]
        flags["lists"] = {name.strip(): sep or None for found in pairs for name, sep in found}
        flags["columns"] = comma_list(flags["columns"])
        gc.set_threshold(_OBJECTS_OF_IMPORTS)
        command(**given, options=ReadOptions(**flags))

    own = [one for one in inspect.signature(command).parameters.values() if one.name != "options"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in offered.items()
    ]
    vars(with_flags)["__signature__"] = inspect.Signature([*own, *added])
    with_flags.__annotations__ = {one.name: one.annotation for one in [*own, *added]}
    return with_flags
