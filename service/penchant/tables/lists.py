"""Lists in cells of text: `Comedy|Drama`, or `["Comedy", "Drama"]` as JSON or Python has it."""

import ast
import contextlib
import re
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.model import Scorer
from penchant.model.rows import Rows
from penchant.tables.cells import as_tokens, from_values, is_gap
from penchant.tables.source import Places

_SEPARATORS = "|;,"
_ITEM = r"""'[^']*'|"[^"]*"|[-\d.]+"""
_TRIED = 200  # Cells of a column.
_UNKNOWN = "\0"  # No file can hold this token.


def split(cells: pl.Series, separator: str | None, places: Places) -> pl.Series:
    """Without a separator, a cell that is not in brackets is a list of one."""
    # PostgreSQL's arrays and Python's tuples have commas; `(no genres listed)` is no list.
    brackets = ("[]", "{}", "()") if separator == "," else ("[]",)
    if separator and not (cells.str.head(1) + cells.str.tail(1)).is_in(brackets).any():
        item = pl.element().str.strip_chars()
        return cells.str.split(separator).list.eval(item.filter(item != ""))

    def items(cell: str) -> list[Any]:
        parts = cell.split(separator or _UNKNOWN)
        if cell[:1] + cell[-1:] in brackets:
            if (written := _literal(f"[{cell[1:-1]}]")) is not None:
                return written
            parts = cell[1:-1].split(",")  # As Spark prints a list: [a, b].
        return [part.strip() for part in parts if part.strip()]

    read = {cell: items(cell) for cell in cells.drop_nulls().unique()}
    lists = from_values(cells.name, [read.get(cell) for cell in cells.to_list()], places)
    return as_tokens(lists)


def are_bracketed(cells: pl.Series) -> bool:
    """Whether all are lists as a program writes them, which `[deleted]` is not."""
    if not cells.str.starts_with("[").any():
        return False
    tried = cells.filter(~is_gap(cells)).unique(maintain_order=True).head(_TRIED)
    return all(_literal(cell) is not None for cell in tried)


def separator_in(cells: pl.Series) -> str | None:
    text = cells.str.join("").item()
    return next((one for one in _SEPARATORS if one in text), None)


def likely_list(cells: pl.Series, separator: str) -> int | None:
    """A cell that looks like a list: it has bars or brackets, or ends as another starts."""
    distinct = cells.unique(maintain_order=True).head(10 * _TRIED)
    parts = distinct.str.split(separator)
    first, last = (parts.list.get(at).str.strip_chars() for at in (0, -1))
    is_marked = distinct.str.contains(r"^[\[{(].*[\]})]$") | (separator == "|")
    likely = distinct.filter((parts.list.len() > 1) & (is_marked | last.is_in(first.implode())))
    return cells.index_of(likely[0]) if len(likely) else None


def known_by(
    model: Scorer, name: str, cells: pl.Series, separator: str
) -> Literal["whole", "parts"] | None:
    """Which of these the model has weights for, in the cells that have the separator."""
    whole = cells.filter(cells.str.contains(separator, literal=True))
    whole = whole.unique(maintain_order=True).head(_TRIED)
    parts = split(whole, separator, Places("", "", np.arange(len(whole))))
    tokens = [_UNKNOWN, *whole, *parts.explode(empty_as_null=False).head(10 * _TRIED)]
    with contextlib.suppress(Invalid):  # Reading will say where.
        probabilities = model.predict(Rows.of([{name: token} for token in tokens]))
        is_known = (probabilities[1:] != probabilities[0]).any(axis=1)
        if is_known[: len(whole)].any():
            return "whole"
        if 2 * is_known[len(whole) :].sum() > len(is_known) - len(whole):
            return "parts"
    return None


def _literal(cell: str) -> list[Any] | None:
    try:
        return msgspec.json.decode(cell, type=list)
    except msgspec.DecodeError, RecursionError:
        pass
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        # numpy prints no commas, and Python would join its strings.
        is_numpy = re.fullmatch(rf"\[(\s*(?:{_ITEM})(?=[\s\]]))+\s*\]", cell)
        items = re.findall(_ITEM, cell)
        found = ast.literal_eval(f"[{','.join(items)}]" if is_numpy else cell)
        return found if isinstance(found, list) else None
    return None
