"""The figures as rows of text, for the terminal and for the report."""

from collections.abc import Mapping, Sequence

import msgspec
from rich.cells import cell_len

from penchant.training.evaluation.measures import Figures, means

_COLUMNS = {  # Each measure's heading and format.
    "positives": ("positives", ","),
    "auc": ("AUC", ".4f"),
    "pr_auc": ("PR-AUC", ".4f"),
    "log_loss": ("log loss", ".4f"),
    "normalised_entropy": ("NE", ".4f"),
    "calibration": ("calibration", ".3f"),
    "threshold": ("threshold", "#.3g"),
    "precision": ("precision", ".3f"),
    "recall": ("recall", ".3f"),
}


def shown(measure: str, value: float | None) -> str:
    return "-" if value is None else format(value, _COLUMNS[measure][1])


def figure_rows(figures: Mapping[str, Figures]) -> list[list[str]]:
    """The headings, a row for each category and, where there are several, their means."""
    rows = [(name, msgspec.structs.asdict(one)) for name, one in figures.items()]
    if len(figures) > 1:
        rows.append(("mean", means(figures)))
    return [["category", *(heading for heading, _ in _COLUMNS.values())]] + [
        [name, *(shown(key, values[key]) if key in values else "" for key in _COLUMNS)]
        for name, values in rows
    ]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Names to the left and figures to the right. A control character is shown, not obeyed."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:], strict=False)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
