"""A file becomes a model. Only one category at a time is held as Python objects."""

import codecs
import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.compiled import Floats, Integers
from penchant.model.eviction import rows_needed
from penchant.model.forest import LEAVES
from penchant.model.model import Model, Term
from penchant.model.spec import Feature, Finite, Size, Spec, cross_name
from penchant.registry.portable.learning_state import restore
from penchant.registry.portable.schema import (
    FORMAT,
    IMPORTED_STEP,
    Category,
    Encoding,
    File,
    parse_term,
    term_name,
)
from penchant.registry.records import Wishes

_RAW_NUMBER = Feature("number", raw=True, bins=False)
_TOKEN = Feature("token")


class _Outline(File, kw_only=True):
    categories: dict[str, msgspec.Raw]


class _Cells(NamedTuple):
    rows: Integers
    values: Floats


class _Column(NamedTuple):
    weights: _Cells
    steps: _Cells
    threshold: float | None


class _RowOfName(dict[str, int]):
    """Gives each term a row at first sight. Two spellings of one token share theirs."""

    def __init__(self) -> None:
        self.terms: dict[Term, int] = {}
        self._last_names: list[str] = []
        self._last_rows: Integers = np.zeros(1, np.int64)

    def __missing__(self, name: str) -> int:
        row = self[name] = self.terms.setdefault(parse_term(name), len(self.terms) + 1)
        return row

    def cells(self, intercept: float, numbers: Mapping[str, float]) -> _Cells:
        values = np.append(intercept, np.fromiter(numbers.values(), np.float64, len(numbers)))
        if not numbers:
            return _Cells(np.zeros(1, np.int64), values)
        if (names := list(numbers)) != self._last_names:  # Most categories repeat one list.
            rows = np.fromiter(map(self.__getitem__, names), np.int64, len(names))
            self._last_names, self._last_rows = names, np.append(0, rows)
        return _Cells(self._last_rows, values)


def read_portable(path: Path) -> tuple[Model, Wishes]:
    try:
        file = _outline(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        if (file.format or FORMAT) > FORMAT:
            raise Invalid(f"it has format {file.format}; this Penchant reads up to {FORMAT}")
        columns, rows = _take_columns(file)
        thresholds = {
            name: one.threshold for name, one in columns.items() if one.threshold is not None
        }
        return _model(file, columns, rows), Wishes(thresholds=thresholds)
    except (Invalid, ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not a usable weights file: {error}") from None
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def _outline(text: bytes) -> File:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=_Outline)
    # Unlike msgspec, this reads NaN and Infinity, so they can be refused by name.
    return msgspec.convert(json.loads(text), File)


def _take_columns(file: File) -> tuple[dict[str, _Column], _RowOfName]:
    """Empties `file.categories`, which frees the file's text before the table is made."""
    row_of = _RowOfName()
    if file.learning:  # Its terms come first, so that the table has the order that it had.
        row_of.cells(0, file.learning.last_uses | file.learning.uses)
    columns = {
        name: _column(name, file.categories.pop(name), row_of) for name in list(file.categories)
    }
    return columns, row_of


def _column(name: str, declared: Any, row_of: _RowOfName) -> _Column:
    category = _category(name, declared)
    weights = row_of.cells(category.intercept, category.weights)
    if (uses := np.bincount(weights.rows)).max() > 1:
        row = uses.argmax()
        twice = [text for text in category.weights if row_of[text] == row]
        raise Invalid(f"category {name!r}: {twice[0]!r} and {twice[1]!r} are the same token")
    steps = row_of.cells(category.intercept_step, category.steps)
    return _Column(weights, steps, category.threshold)


def _category(name: str, declared: Any) -> Category:
    if isinstance(declared, msgspec.Raw):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(declared, type=Category)
        declared = json.loads(bytes(declared))
    try:
        return msgspec.convert(declared, Category)
    except msgspec.ValidationError as error:
        raise Invalid(f"category {name!r}{_bad_number(declared) or f': {error}'}") from None


def _bad_number(category: Any) -> str | None:
    """msgspec does not say under which key a value is wrong, so find it."""
    for key, kind in (("weights", Finite), ("steps", Size)):
        numbers = category.get(key) if isinstance(category, dict) else None
        for term, number in numbers.items() if isinstance(numbers, dict) else ():
            try:
                msgspec.convert(number, kind)
            except msgspec.ValidationError as error:
                return f", {term!r}: {error}"
    return None


def _model(file: File, columns: dict[str, _Column], row_of: _RowOfName) -> Model:
    encoder, rows, terms = file.encoder or Encoding(), row_of.terms, list(row_of.terms)
    states = file.learning.features if file.learning else {}
    origins = {name: state.origin for name, state in states.items()}
    spec = Spec(
        tuple(columns),
        file.softmax,
        _features(terms, encoder, origins),
        encoder.crosses,
        file.update,
        forest=encoder.forest,
    )
    spec.check()
    weights = np.zeros((len(rows) + 1, len(columns)), order="F")
    steps = np.full_like(weights, IMPORTED_STEP)
    for at, name in enumerate(spec.categories):
        column = columns.pop(name)
        weights[column.weights.rows, at] = column.weights.values
        steps[column.steps.rows, at] = column.steps.values
    features = spec.features | _unfolded(encoder, rows, weights)
    met_online = {
        name: features.pop(name)
        for name in list(features)
        if origins.get(name, "declared") != "declared" and _is_plain(features[name])
    }
    model = Model.fitted(replace(spec, features=features), terms, weights, steps, met_online)
    if file.learning:
        restore(model, file.learning, row_of)
    if file.max_weights is not None:
        limit = {"categories": (), "max_weights": file.max_weights}
        stated = msgspec.convert(limit, Spec, strict=False).max_weights  # Within a spec's bounds.
        needed = rows_needed(model.table) * len(model.categories)
        model.spec = replace(model.spec, max_weights=max(stated, needed))
    return model


def _is_plain(feature: Feature) -> bool:
    """Whether it has the settings of a name that was met online, which needs no spec."""
    return feature.bins is True and feature.clip and not feature.raw


def _unfolded(encoder: Encoding, rows: Mapping[Term, int], weights: Floats) -> dict[str, Feature]:
    """Take the scaling back out of `weights`. Only then does a missing number add nothing."""
    features = {}
    for name in dict.fromkeys(encoder.missing_as_centre):
        feature = encoder.features.get(name)
        if not (feature and feature.raw and feature.scale):
            raise Invalid(f"missing_as_centre: {name!r} is not a raw number with a scale")
        features[name] = replace(feature, raw=False, clip=False)
        if row := rows.get((name, None)):
            weights[0] += weights[row] * feature.centre
            weights[row] *= feature.scale
    return features


def _features(
    terms: list[Term], encoder: Encoding, origins: Mapping[str, str]
) -> dict[str, Feature]:
    """The encoder's features, and for the other names the kind that their weights imply."""
    features = dict(encoder.features)
    crosses = {cross_name(cross) for cross in encoder.crosses}
    derived = crosses | {LEAVES} if encoder.forest else crosses
    for name, token in terms:
        feature = (
            _TOKEN
            if name in derived
            else features.setdefault(name, _RAW_NUMBER if token is None else _TOKEN)
        )
        if origins.get(name) == "inferred":  # It may have been of either kind.
            fits = True
        elif token is None:
            fits = feature.kind == "number"
        else:
            has_tokens = bool(feature.bins) or not feature.strict
            fits = feature.kind == "token" or (feature.kind == "number" and has_tokens)
        if not fits:
            raise Invalid(
                f"{term_name((name, token))!r} does not fit {name!r}, which is a {feature.kind}"
            )
    return features
