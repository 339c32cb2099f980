"""What `train` and `evaluate` share: the report, and the check before a release."""

from pathlib import Path
from typing import Annotated

import typer

from penchant.errors import Invalid

ReportOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write a page with plots and weights."),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="With --promote, release it even if it is worse.")
]


def check_report_path(path: Path | None, data: Path) -> None:
    """Before the work, so that none is wasted."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise Invalid(f"--report: {path} must name a file in a folder that exists")
    if path.resolve() == data.resolve():
        raise Invalid(f"--report would overwrite {data}")


def refusal(outcome: str, objection: str) -> Invalid:
    return Invalid(f"{outcome}: {objection}. Add --force to release it all the same")
