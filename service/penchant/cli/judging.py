"""What `train` and `evaluate` share: memory, the report, and the check before a release."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from penchant.errors import Invalid

ReportOption = Annotated[
    str | None,
    typer.Option("--report", metavar="FILE.html", help="Write a page with plots and weights."),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Skip the release check, and the check for callers.")
]
MemoryOption = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Stream a file that needs more. By default, half of all."),
]


def check_report_path(report: str | None, files: Sequence[str]) -> None:
    """Before the work, so that none is wasted."""
    from penchant.locations import check_remote, is_remote

    if report is None:
        return
    if is_remote(report):
        check_remote(report)
    elif Path(report).is_dir() or not Path(report).parent.is_dir():
        raise Invalid(f"--report: {report} must name a file in a folder that exists")
    if any(Path(report).resolve() == Path(file).resolve() for file in files):
        raise Invalid(f"--report would overwrite {report}")


def refusal(outcome: str, objection: str) -> Invalid:
    return Invalid(f"{outcome}: {objection}. Add --force to release it all the same")
