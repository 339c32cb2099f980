"""What `train` prints: the kinds that it used, and the held-out figures."""

from collections.abc import Iterator

from penchant.model.forest import LEAF
from penchant.training.evaluation.table import aligned, figure_rows, printable
from penchant.training.run import Trained

_HEADINGS = {"number": "Numbers", "token": "Tokens", "cross": "Crosses", "ignored": "Ignored"}
_NAMES_SHOWN = 30
_LINE_WIDTH = 100


def summary(trained: Trained) -> str:
    lines = list(_kind_lines(trained.kinds()))
    if forest := trained.fit.model.spec.forest:
        lines.append(f"Trees: {forest.trees:,}, with {forest.reads.count(LEAF):,} leaves")
    parts = ["\n".join(lines)]
    if trained.held_out.rows:
        parts += [
            f"Measured on {trained.split}, before they were learned:",
            aligned(figure_table(trained)),
        ]
    return "\n\n".join(filter(None, [*parts, "\n".join(trained.notes)]))


def _kind_lines(kinds: dict[str, str]) -> Iterator[str]:
    """`textwrap` would break a line inside a name."""
    for kind, heading in _HEADINGS.items():
        if names := [printable(name) for name in kinds if kinds[name] == kind]:
            line = f"{heading} ({len(names):,}):"
            if kind == "number" and len(names) > _NAMES_SHOWN:
                names[_NAMES_SHOWN:] = ["and more, which --json lists"]
            for item in [*(f"{name}," for name in names[:-1]), names[-1]]:
                if len(line) + len(item) >= _LINE_WIDTH:
                    yield line
                    line = " "
                line += f" {item}"
            yield line


def figure_table(trained: Trained) -> list[list[str]]:
    """With a column for each penalty in use."""
    headings, *rows = figure_rows(trained.figures)
    for kind in ("l1", "l2"):
        strengths = {name: getattr(one, kind) for name, one in trained.fit.penalties.items()}
        if any(strengths.values()):
            headings.append(kind)
            for row in rows:
                row.append(f"{strengths[row[0]]:g}" if row[0] in strengths else "")
    return [headings, *rows]
