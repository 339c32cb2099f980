"""A column's cells as numbers or as tokens, the same from every format."""

import math
from typing import Any

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Floats, long_kernel
from penchant.model.spelling import token_text
from penchant.moments import moment_token
from penchant.tables.source import Places

# How tools spell a gap. Among tokens these are values like any other: NA is also Namibia.
GAPS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"]
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d+)?$"
_POINT_STYLE = _GROUPED % (",", r"\.")
_COMMA_STYLE = _GROUPED % (r"\.", ",") + r"|^[+-]?\d+,\d+([eE][+-]?\d+)?$"
_SPACED = _GROUPED % ("[ '’\u00a0\u202f]", "[.,]")
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # The exact ones.


def from_values(name: str, values: list[Any], places: Places) -> pl.Series:
    """A column of the values' own type or, where they have several, of their text."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(name, values, pl.Null)
    if types <= {int, float}:
        exact = 2**63 if types == {int} else 2**53
        if int not in types or all(abs(value) < exact for value in values if type(value) is int):
            return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)

    def text(value: Any, row: int) -> str | None:
        if isinstance(value, list | dict):
            raise Invalid(
                f"{places.of(row)}, column {name!r}: "
                "a value must be a number, text, a boolean or a flat list of tokens"
            )
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        is_number = isinstance(value, int | float) and abs(value) < math.inf
        return token_text(value) if is_number else str(value)

    def texts(items: list[Any], row: int) -> list[Any]:
        sorts = set(map(type, items))
        if sorts == {int}:
            return list(map(str, items))
        return items if sorts <= {str} else [text(item, row) for item in items]

    if list not in types:
        return pl.Series(name, [text(value, row) for row, value in enumerate(values)], pl.String)
    lists = [texts(one if type(one) is list else [one], row) for row, one in enumerate(values)]
    return pl.Series(name, lists, pl.List(pl.String))


def is_gap(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True)


def parse_numbers(text: pl.Series) -> pl.Series:
    """Null where a cell is no number. `1,234` is read only if other cells show what `,` means."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    text = text.str.replace_all(r"[^\d.,+-]", "").zip_with(
        text.str.contains(_SPACED).fill_null(False), text
    )
    point, comma = text.str.contains(_POINT_STYLE), text.str.contains(_COMMA_STYLE)
    has_point = text.str.contains(r"^[+-]?\d*\.\d+$")
    surely_point, surely_comma = ((point | has_point) & ~comma).any(), (comma & ~point & ~has_point)
    if surely_point and not surely_comma.any():
        text = text.str.replace_all(",", "").zip_with(point.fill_null(False), text)
    elif surely_comma.any() and not surely_point:
        bare = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
        text = bare.zip_with(comma.fill_null(False), text)
    return text.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(float, strict=False)


def as_numbers(cells: pl.Series, places: Places, other_cure: str = "") -> pl.Series:
    """Finite floats, and nulls for gaps."""
    if cells.dtype.is_nested():
        places.refuse(cells, cells.is_not_null(), "is not a number")
        return pl.Series(cells.name, dtype=pl.Float64).extend_constant(None, len(cells))
    if cells.dtype == pl.Float32:
        widened = cells.to_numpy().astype(np.float64)
        _round_as_written(widened)
        numbers = pl.Series(cells.name, widened, nan_to_null=True)
    elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64)
    else:
        text = as_tokens(cells)
        numbers = parse_numbers(text)
        if numbers.null_count() > text.null_count():
            reason = f"is not a number; write plain numbers such as 1234.5{other_cure}"
            places.refuse(text, numbers.is_null() & ~is_gap(text), reason)
    if not math.isfinite(numbers.sum()):  # Quicker than asking each.
        places.refuse(cells, numbers.is_infinite(), "is not a finite number")
        return numbers.fill_nan(None)
    return numbers


def as_tokens(cells: pl.Series) -> pl.Series:
    """Text, or lists of text. Numbers are spelled as the encoder spells them."""
    dtype = cells.dtype
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        lists = cells.cast(pl.List(dtype.inner))
        if not dtype.inner.is_float():
            return lists.cast(pl.List(pl.String))
        spellings = _spellings(lists.explode(empty_as_null=False))
        return lists.list.eval(pl.element().replace_strict(*spellings, default=None))
    if dtype.is_float():
        return cells.replace_strict(*_spellings(cells), default=None, return_dtype=pl.String)
    if dtype == pl.Datetime:
        moments = cells.drop_nulls().unique()
        texts = pl.Series(list(map(moment_token, moments)), dtype=pl.String)
        return cells.replace_strict(moments, texts, default=None, return_dtype=pl.String)
    try:
        if not dtype.is_nested():
            return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        pass
    raise Invalid(f"column {cells.name!r} holds {dtype}, not numbers or tokens; pass --drop for it")


def as_names(cells: pl.Series) -> pl.Series:
    """One text a row, such as a user or a class, with `7.0` as `7` and null for a blank."""
    if cells.dtype.is_nested():
        raise Invalid(f"column {cells.name!r} must hold one value a row, not {cells.dtype}")
    return as_tokens(cells).str.replace(r"^(-?[0-9]+)\.0+$", "$1").replace("", None)


@long_kernel
def _round_as_written(wide: Floats) -> None:
    """Give each widened float32 the fewest decimals that mean it: 0.1, not 0.10000000149.

    That is what a CSV file of it holds. Going by way of text would slow reading.
    """
    for at, value in enumerate(wide):
        if value > np.floor(value):
            exponent = (np.float64(abs(value)).view(np.int64).item() >> 52) - 1023
            # Six digits are always unambiguous, so fewer need not be tried.
            for power in _POWERS_OF_TEN[max(int(5 - 0.30103 * exponent), 0) :]:
                rounded = np.rint(value * power) / power
                if np.float32(rounded) == np.float32(value):
                    wide[at] = rounded
                    break


def _spellings(floats: pl.Series) -> tuple[pl.Series, pl.Series]:
    values = floats.filter(floats.is_finite()).unique()
    # By way of text, so that a float32 0.1 does not become 0.10000000149.
    texts = [token_text(float(value)) for value in values.cast(pl.String)]
    return values, pl.Series(texts, dtype=pl.String)
