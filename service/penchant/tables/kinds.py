"""Whether a column that nobody declared holds numbers or tokens."""

import re

import numpy as np
import polars as pl

from penchant.model.compiled import Floats, Integers
from penchant.model.spec import Kind
from penchant.tables.cells import as_tokens, decimal_mark, is_gap, parse_numbers

_ID_WORD = re.compile(
    "(user|item|u|uu)?id|code|zip|zipcode|postcode|sku|upc|ean|isbn|ip|key|hash|type|channel|region"
)
_QUANTITY_WORD = re.compile(
    "age|amount|balance|cents|clicks|cost|counts?|days|duration|hours|income|minutes|n|num|price|"
    "qty|quantity|recency|revenue|salary|score|seconds|spend|sum|total|views|weekdays|years?|faded|"
    "share"
)
_NUMBER_WITH_MARKS = r"^[(+−-]?[$€£¥]? ?-?\d[\d.,]* ?[$€£¥%]?\)?$"
_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|BRL|MXN|KRW|RUB|SEK|NOK|DKK|"
    r"PLN|CZK|HUF|TRY|ZAR|SGD|HKD|AED|IDR|Rs\.?|kr\.?|zł|Kč|元|円)"
)
_AMOUNT = r"[+−-]?[0-9]+(?:[.,'\s][0-9]+)*"
_PRICE = rf"^-?{_CURRENCY}\s?{_AMOUNT}$|^{_AMOUNT}\s?{_CURRENCY}$"
_MEASURE = rf"^{_AMOUNT}\s?([\p{{L}}°][\p{{L}}/²³]{{0,11}}\.?)$"
_STRAY_SHARE = 0.02  # Up to this share of words among numbers are mistakes, not tokens.


def infer_kind(cells: pl.Series) -> Kind | None:
    """None where the cells are all gaps."""
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64).to_numpy()
        return None if np.isnan(values).all() else _kind_of_numbers(cells.name, values)
    if cells.null_count() == len(cells):
        return None
    if cells.dtype != pl.String:
        return "token"
    text = as_tokens(cells).drop_nulls()
    numbers = text.cast(pl.Float64, strict=False)
    if not numbers.is_finite().fill_null(False).all():
        if _has_units(text) and not _named_as_id(cells.name):
            return "number"  # Reading will say what is wrong.
        first = text.head(1000)  # They spare most columns of tokens the rest.
        is_word = first.str.contains("(?i)[a-df-z]") & ~first.str.contains("(?i)^(true|false)$")
        if (is_word & ~is_gap(first)).sum() > _most_strays(len(text)):
            return "token"
        if not text.str.contains(r"^[^a-df-zA-DF-Z]*\d[^a-df-zA-DF-Z]*$").any():
            return None if is_gap(text.unique()).all() else "token"
        text = text.filter(~is_gap(text))
        numbers = parse_numbers(text, decimal_mark(text) or ".")
        # Prices with a currency sign are meant as numbers, and reading will say what is wrong.
        marked = numbers.is_null() & text.str.contains(_NUMBER_WITH_MARKS)
        marked &= text.str.count_matches(".", literal=True) < 2
        strays = (numbers.is_null() & ~marked).sum()
        if strays > _most_strays(len(text)):
            return "token"
        if marked.any() and not _named_as_id(cells.name):
            return "number"
    if text.str.contains(r"^(0\d+|\+\d{9,})$").any():
        return "token"
    return _kind_of_numbers(cells.name, numbers.to_numpy())


def _has_units(text: pl.Series) -> bool:
    """Whether these are amounts such as `12.5 EUR` or `80kg`, and not a few sizes or seats."""
    if not text.str.contains(f"{_PRICE}|{_MEASURE}").any():
        return False
    text = text.filter(~is_gap(text))
    is_other = ~text.str.contains(f"{_PRICE}|^{_AMOUNT}$")
    if is_other.sum() <= _most_strays(len(text)):
        return bool(text.str.contains(_PRICE).any())
    others = text.filter(is_other)
    units = others.str.extract(_MEASURE)
    if units.null_count() > _most_strays(len(text)) or units.drop_nulls().n_unique() > 5:
        return False
    if text.str.contains(r"[.,][0-9]").any():
        return text.n_unique() > min(20, len(text) / 2)
    return text.n_unique() > 20 and not others.str.contains("^[0-9]+[A-Z]$").all()


def _most_strays(cells: int) -> float:
    return max(_STRAY_SHARE * cells, cells > 10)


def has_fractions_or_gaps(text: pl.Series) -> bool:
    """Signs that numbers became text by accident, as they do in a frame that met one "n/a"."""
    text = text.drop_nulls()
    return bool(is_gap(text).any() or text.str.contains(r"[.,]\d").any())


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(words and _ID_WORD.fullmatch(words[-1]) and not _QUANTITY_WORD.fullmatch(words[0]))


def _kind_of_numbers(name: str, numbers: Floats) -> Kind:
    values = numbers[np.isfinite(numbers)]
    if (values != np.floor(values)).any() or not len(values):
        return "number"
    if _named_as_id(name):
        return "token"
    if any(map(_QUANTITY_WORD.fullmatch, _words(name))):
        return "number"
    if np.abs(values).max() >= 2**53:
        return "token" if np.abs(values).max() < 1e37 else "number"
    return "token" if _look_like_ids(values.astype(np.int64)) else "number"


def _look_like_ids(integers: Integers) -> bool:
    """A quantity is about as common as the values next to it. An id has no such neighbours."""
    values, counts = np.unique(integers, return_counts=True)
    if len(values) < 4:
        return False
    step = np.gcd.reduce(values)
    beside = np.zeros((2, len(values)))
    adjacent = np.diff(values) == step
    beside[0, 1:], beside[1, :-1] = counts[:-1] * adjacent, counts[1:] * adjacent
    # The commonest values may be a floor, a cap or a code for "none", even in a quantity.
    usual = np.ones(len(values), np.bool_)
    usual[[0, -1, int(counts.argmax())]] = False
    expected = np.sqrt((beside[0] + 0.25) * (beside[1] + 0.25))
    spikes = usual & (counts > 2 * expected + 3 * np.sqrt(expected) + 1)
    if spikes.sum() < 3 or counts[spikes].sum() < 0.2 * counts[usual].sum():
        return False
    # People round what they state, and prices end in 9.
    is_round = np.isin(values[spikes] % 10, (0, 5, 9))
    return bool(is_round.mean() < 0.7)
