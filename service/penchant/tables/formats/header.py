"""Where a CSV file's header is, and what separates its cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from penchant.errors import Invalid
from penchant.tables.formats.text import TextFile
from penchant.tables.source import fold

_SEPARATORS = "\t;,|"
_ROWS = 50
_NUMBER_OR_TIME = re.compile(r"[-+.]?\d[\d.,:/ TZeE+-]*")


class Header(NamedTuple):
    separator: str
    names: list[str]
    lines_above: int  # Those before the first row of data.


class _Row(NamedTuple):
    cells: list[str]
    start: int  # The lines before it.
    end: int


def find_header(text: TextFile, given: Sequence[str]) -> Header:
    """The separator is the one that gives most rows the same width. A title has few cells."""
    best: tuple[tuple[float, int], str, list[_Row]] = ((-1, 0), ",", [_Row([""], 0, 0)])
    head = io.StringIO(text.head, newline="")
    for separator in _SEPARATORS:
        rows = _first_rows(head, separator)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        width, fitting = widths.most_common(1)[0] if widths else (1, 0.5)
        for at, (cells, _, _) in enumerate(rows):
            is_comment = len(cells) != width and re.match("#|sep=", cells[0])
            is_title = width > 1 and (not any(cells[1:]) or 2 * sum(map(bool, cells)) < width)
            if len(cells) == len(given) or not (is_comment or is_title):
                agreement = fitting if len(cells) == width else fitting / 2
                best = max(best, ((agreement, width), separator, rows[at:]), key=lambda b: b[0])
                break
    _, separator, (first, *below) = best
    if given:
        is_header = list(map(fold, first.cells)) == list(map(fold, given))
        return Header(separator, list(given), first.end if is_header else first.start)
    if _is_data(first.cells, [row.cells for row in below]):
        raise Invalid(
            f"{text.name}, line {first.end}: this row holds values, so the file has no header; "
            f"name its {len(first.cells)} columns with --columns a,b,c, "
            "which may repeat this row if it is one"
        )
    return Header(separator, first.cells, first.end)


def _first_rows(head: io.StringIO, separator: str) -> list[_Row]:
    head.seek(0)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in itertools.islice(reader, _ROWS):
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(cells, start, reader.line_num))
            start = reader.line_num
    except csv.Error:  # A runaway quote, which reading will report with its line.
        pass
    return rows


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Whether no column of numbers has a word at its top. Names such as 0, 1, 2 are a header.

    Where there are no numbers, whether most columns have their top cell further down too.
    """
    below = [row for row in below if len(row) == len(first) and row != first]
    columns = list(zip(first, *below, strict=True))
    tops = [
        top
        for top, *cells in columns
        if top and any(cells) and all(map(_NUMBER_OR_TIME.fullmatch, filter(None, cells)))
    ]
    if not tops:
        return 2 * sum(bool(top) and top in cells for top, *cells in columns) > len(first)
    if not all(map(_NUMBER_OR_TIME.fullmatch, tops)):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(tops) if (a + b).isdigit()}
    is_numbered = steps == {1} and all(map(str.isdigit, tops))
    return not is_numbered and not any(fold(name).startswith("label_") for name in first)
