"""A column's cells as numbers or as tokens, the same from every format."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from penchant.errors import Invalid
from penchant.model.compiled import Floats, long_kernel
from penchant.model.spelling import token_text
from penchant.moments import moment_token
from penchant.tables.source import Places

_EXCEL_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC!"
# What databases, data frames and spreadsheets write for no value, and nobody means as a name.
NULLS = ("", "NULL", "null", "\\N", "NaN", "nan", "<NA>", "N/A", *_EXCEL_ERRORS.split())
# How tools spell a gap. Among tokens these are values like any other: NA is also Namibia.
GAPS = sorted({*map(str.lower, NULLS), "na", "none", "?", "-"})
_DIGITS = r"(?-u)^[+-]?([1-9]\d{0,2}(G\d\d)*(G\d{3})+|\d*)(M\d*)?([eE][+-]?\d+)?$"  # Groups, mark.
_STYLES = {
    mark: _DIGITS.replace("M", f"[{mark}]").replace("G", f"[{group}]")
    for mark, group in {".": ",", ",": "."}.items()
}
_SPACED = r"^[+-]?[1-9][0-9]{0,2}([ '’\u00a0\u202f][0-9]{3})+([.,][0-9]+)?$"
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # The exact ones.


def from_values(name: str, values: list[Any], places: Places) -> pl.Series:
    """A column of the values' own type or, where they have several, of their text."""
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(name, values, pl.Null)
    if types == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if types <= {int, float}:
        exact = 2**63 if types == {int} else 2**53
        if int not in types or all(
            abs(one) < exact for one in filter(None, values) if type(one) is int
        ):
            return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)

    def text(value: Any, row: int) -> str | None:
        if isinstance(value, list | dict):
            raise Invalid(
                f"{places.of(row)}, column {name!r}: "
                "a value must be a number, text, a boolean or a flat list of tokens; "
                "--drop leaves a column out"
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

    try:
        if list not in types:
            cells = values if types == {str} else [text(one, row) for row, one in enumerate(values)]
            return pl.Series(name, cells, pl.String)
        lists = [
            None if one is None else texts(one if type(one) is list else [one], row)
            for row, one in enumerate(values)
        ]
        return pl.Series(name, lists, pl.List(pl.String))
    except UnicodeEncodeError as error:
        raise Invalid(
            f"{places.file}, column {name!r}: {error.object[:80]!a} has half of a character"
        ) from None


def common_type(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """One that can hold the values of all these, which at worst is text."""
    distinct = set(dtypes) - {pl.Null()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else pl.Null()
    if distinct == {pl.Int64(), pl.Float64()}:
        return pl.Float64()
    return pl.List(pl.String) if any(dtype.is_nested() for dtype in distinct) else pl.String()


def is_gap(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True)


def decimal_mark(text: pl.Series) -> str | None:
    """The point or comma of the first number that can be read only one way, as `1.250` cannot."""
    for cells in (text.head(50), text):  # Most columns show it at once.
        if (marked := cells.filter(cells.str.contains("[.,]"))).is_empty():
            continue
        plain = _unspaced(marked)
        point, comma = (plain.str.contains(style) for style in _STYLES.values())
        for is_point in point.filter(point != comma).head(1):
            return "." if is_point else ","
    return None


def parse_numbers(text: pl.Series, mark: str | None) -> pl.Series:
    """Null where a cell is no number with this decimal mark. Without one, `1,250` is none."""
    if mark != "," and (numbers := text.cast(pl.Float64, strict=False)).count() == text.count():
        return numbers
    text = _unspaced(text)
    if mark:
        bare = text.str.replace_all("," if mark == "." else r"\.", "").str.replace(",", ".")
        unfit = text.set(text.str.contains("[.,]").fill_null(False), None)
        text = bare.zip_with(text.str.contains(_STYLES[mark]).fill_null(False), unfit)
    return text.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(float, strict=False)


def _unspaced(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    is_spaced = text.str.contains(_SPACED).fill_null(False)
    if not is_spaced.any():
        return text
    return text.str.replace_all(r"[^\d.,+-]", "").zip_with(is_spaced, text)


def as_numbers(
    cells: pl.Series, places: Places, other_cure: str = "", mark: str | None = ""
) -> pl.Series:
    """Finite floats, and nulls for gaps. Unless `mark` is given, these cells decide it."""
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
        mark = decimal_mark(text) if mark == "" else mark
        numbers = parse_numbers(text, mark)
        if numbers.null_count() > text.null_count():
            for row in (numbers.is_null() & ~is_gap(text)).arg_true().head(1):
                reason = _why_no_number(text[row : row + 1], mark, other_cure)
                raise Invalid(f"{places.cell(text, row)} {reason}")
    if not math.isfinite(numbers.sum()):  # Quicker than asking each.
        places.refuse(cells, numbers.is_infinite(), "is not a finite number")
        return numbers.fill_nan(None)
    return numbers


def as_numbers_or_tokens(cells: pl.Series, places: Places, mark: str | None = "") -> pl.Series:
    """For a number that is not strict. Where some cells are no numbers, all become text.

    The encoder then tells them apart, as it does in a request.
    """
    if cells.dtype.is_nested():
        return as_tokens(cells)
    if cells.dtype.is_float():
        return as_numbers(cells, places)
    text = as_tokens(cells)
    if not text.str.contains(r"^-?\d{16,}$").any():  # A float would drop digits of such an id.
        with contextlib.suppress(Invalid):
            return as_numbers(cells, places, mark=mark)
    numbers = parse_numbers(text, decimal_mark(text) if mark == "" else mark)
    is_respelled = numbers.is_not_null() & ~text.str.contains(r"^-?\d+$")
    return numbers.cast(pl.String).zip_with(is_respelled, text).set(is_gap(text), None)


def _why_no_number(cell: pl.Series, mark: str | None, other_cure: str) -> str:
    if not any(parse_numbers(cell, other).count() for other in _STYLES):
        return f"is not a number; write plain numbers such as 1234.5{other_cure}"
    if mark:
        return (
            f"is not a number where the decimal mark is {mark!r}, as the first rows or --decimal "
            f"say it is; write the whole column one way{other_cure}"
        )
    return "is not a number until the decimal mark is known; pass --decimal . or --decimal ,"


def as_tokens(cells: pl.Series) -> pl.Series:
    """Text, or lists of text. Numbers are spelled as the encoder spells them."""
    dtype = cells.dtype
    if dtype == pl.String:
        return cells
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        lists = cells.cast(pl.List(dtype.inner))
        if not dtype.inner.is_float() and dtype.inner != pl.Datetime:
            return lists.cast(pl.List(pl.String))
        items = lists.explode(empty_as_null=False).drop_nulls().unique()
        spelled = pl.element().replace_strict(items, as_tokens(items), default=None)
        return lists.list.eval(spelled).cast(pl.List(pl.String))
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


def as_names(cells: pl.Series, blanks: Sequence[str] = ("",)) -> pl.Series:
    """One text a row, such as a user or a class, with `7.0` as `7` and null for a blank."""
    if cells.dtype.is_nested():
        raise Invalid(f"column {cells.name!r} must hold one value a row, not {cells.dtype}")
    names = as_tokens(cells).str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    is_blank = names.is_in(blanks)
    return names.set(is_blank, None) if is_blank.any() else names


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
