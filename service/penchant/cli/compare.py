"""`penchant compare`: which kind of model suits a file."""

from typing import Annotated

import typer

from penchant.cli.options import JsonOption, comma_list, report
from penchant.cli.progress import progress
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


@commands.command()
@reads_tables()
def compare(
    files: TableFiles,
    options: ReadOptions,
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    tokens: TokensOption = None,
    numbers: NumbersOption = None,
    drop: DropOption = None,
    spec: SpecOption = None,
    weight: WeightOption = None,
    time: TimeOption = None,
    holdout: HoldoutOption = 0.2,
    refits: Annotated[
        int, typer.Option(min=0, max=100, help="Fits to resampled rows, for variance; 0 for none.")
    ] = 3,
    rows: Annotated[
        int | None, typer.Option(min=1, help="Use at most so many. By default, up to 100,000.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure LR, bagged LR, trees and trees feeding LR on one split, and recommend one."""
    import msgspec

    from penchant.model.spec import Spec
    from penchant.registry.spec_file import read_spec_file
    from penchant.tables.examples import Examples
    from penchant.tables.formats import open_table
    from penchant.training.comparing import comparison
    from penchant.training.comparing.wording import as_text
    from penchant.training.dataset import read_dataset
    from penchant.training.ensembles.ensemble import lightgbm
    from penchant.training.start import spec_for

    if not 0 < holdout <= 0.9:
        raise Invalid(f"--holdout is a share of the rows, above 0 and up to 0.9; not {holdout}")
    if refits == 1:
        raise Invalid("a variance needs --refits of 2 or more; 0 leaves it out")
    lightgbm()
    declared = read_spec_file(spec)[0] if spec else Spec(())
    examples = Examples(
        open_table(files, options),
        choices(labels, classes, tokens, numbers, drop, weight, time),
        declared.features,
        () if labels else declared.categories,
        softmax=declared.softmax,
    )
    with progress("Reading", as_json) as show:
        data = read_dataset(examples, show)
    declared = spec_for(examples, declared, (), comma_list(drop))
    with progress("Fitting", as_json) as show:
        found = comparison.compare(declared, data, holdout, refits, rows, show)
    facts = msgspec.to_builtins(found) | {"recommendation": found.recommendation._asdict()}
    report(as_json, facts, as_text(found))
