"""The archive's files. docs/archive.md describes their columns."""

import io
import json
import math
from collections import Counter
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.log.interface import Position
from penchant.model.compiled import Floats
from penchant.model.learning import UNLABELLED
from penchant.model.spec import Kind
from penchant.model.spelling import token_text
from penchant.online.archive.records import Filing, Page

_FORMAT, _NOTE = 1, "penchant"
_TIME, _TOKENS = pl.Datetime("ms", "UTC"), pl.List(pl.String)
_SPARE_CELLS = 2_000_000  # For the names that are in fewer than one row of `_RARE`.
_RARE = 1000
_decode = msgspec.msgpack.Decoder(dict[str, Any]).decode


def to_parquet(filing: Filing, lead: int = 0) -> bytes:
    """Its end is kept in the file, so that writing it and moving the cursor are one step.

    `lead` is how far the log's clock is ahead of the wall's, which dates must not show.
    """
    pages, kinds, end = filing
    examples = [example for page in pages for example in page.examples]
    rows = [_decode(example.features) for example in examples]
    names = _with_columns(rows, kinds)
    groups = _features(rows, {name: kinds[name] for name in names})
    groups |= _outcomes(pages, len(examples))
    frame = pl.DataFrame(
        [
            pl.Series("id", [example.id for example in examples], pl.String),
            pl.Series("as_of", [example.stamp - lead for example in examples]).cast(_TIME),
            pl.Series("line", [page.line for page in pages for _ in page.examples], pl.String),
            *(group.to_struct(name) for name, group in groups.items() if group.width),
            *_rare_features(rows, {*names, *(name for name in kinds if kinds[name] == "ignored")}),
        ]
    )
    file = io.BytesIO()
    frame.write_parquet(file, metadata={_NOTE: json.dumps({"format": _FORMAT, "end": end})})
    return file.getvalue()


def end_of(content: bytes) -> Position:
    stamp, place = json.loads(pl.read_parquet_metadata(io.BytesIO(content))[_NOTE])["end"]
    return stamp, place


def _with_columns(rows: list[dict[str, Any]], kinds: dict[str, Kind]) -> list[str]:
    """A column for each one-off name would take time and memory by the square of the rows."""
    uses = Counter(chain.from_iterable(rows))
    used = [name for name in uses if kinds.get(name, "ignored") != "ignored"]
    commonest = set(sorted(used, key=lambda name: -uses[name])[: _SPARE_CELLS // (len(rows) or 1)])
    return [name for name in used if name in commonest or uses[name] * _RARE >= len(rows)]


def _features(rows: list[dict[str, Any]], kinds: dict[str, Kind]) -> dict[str, pl.DataFrame]:
    """An undeclared number may have text and lists too, which go to `texts`."""
    features, texts = [], []
    for name, kind in kinds.items():
        values = [row.get(name) for row in rows]
        if kind == "token":
            features.append(_tokens(name, values))
            continue
        numbers = list(map(_number, values))
        features.append(pl.Series(name, numbers, pl.Float64))
        if numbers.count(None) > values.count(None):
            pairs = zip(values, numbers, strict=True)
            texts.append(_tokens(name, [one if own is None else None for one, own in pairs]))
    return {"features": pl.DataFrame(features), "texts": pl.DataFrame(texts)}


def _rare_features(rows: list[dict[str, Any]], settled: set[str]) -> list[pl.Series]:
    """One column of JSON for the names that are not `settled`, if any of those has a value."""
    if settled.issuperset(chain.from_iterable(rows)):
        return []
    rest = (
        {name: value for name, value in row.items() if name not in settled and value is not None}
        for row in rows
    )
    cells = [msgspec.json.encode(own).decode() if own else None for own in rest]
    return [pl.Series("rare_features", cells, pl.String)] if any(cells) else []


def _number(value: Any) -> float | None:
    if value is None or isinstance(value, int | float):
        return None if value is None else float(value)
    try:
        number = msgspec.convert(value, float, strict=False)
    except msgspec.ValidationError:
        return None
    return number if math.isfinite(number) else None


def _tokens(name: str, values: list[Any]) -> pl.Series:
    if list not in set(map(type, values)):
        return pl.Series(name, [_token(one) for one in values], pl.String)
    lists = [one if one is None or isinstance(one, list) else [one] for one in values]
    return pl.Series(name, [one and [_token(item) for item in one] for one in lists], _TOKENS)


def _token(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else token_text(value)


def _outcomes(pages: list[Page], size: int) -> dict[str, pl.DataFrame]:
    names = list(dict.fromkeys(name for page in pages for name in page.categories + page.served))
    column = {name: at for at, name in enumerate(names)}
    labels, probabilities, propensities = np.full((3, size, len(names)), np.nan)
    start = 0
    for page in pages:
        own, shape = slice(start, start + len(page.examples)), (len(page.examples), -1)
        labelled = np.frombuffer(b"".join(one.labels for one in page.examples), np.uint8)
        labels[own, [column[name] for name in page.categories]] = labelled.reshape(shape)
        if served := [column[name] for name in page.served]:
            chances = np.frombuffer(b"".join(one.probabilities for one in page.examples))
            probabilities[own, served], propensities[own, served] = chances.reshape(shape), 1.0
            for row, example in enumerate(page.examples, start):
                if example.shown is not None:
                    propensities[row, served] = [example.shown.get(n, np.nan) for n in page.served]
        start = own.stop
    labels[labels == UNLABELLED] = np.nan

    def frame(matrix: Floats) -> pl.DataFrame:
        return pl.from_numpy(matrix, names, orient="row").fill_nan(None)

    return {
        "labels": frame(labels).cast(pl.Int8),
        "probabilities": frame(probabilities),
        "propensities": frame(propensities),
    }
