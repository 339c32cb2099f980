"""The archive's files. docs/archive.md describes their columns."""

import io
import json
import math
from typing import Any

import msgspec
import numpy as np
import polars as pl

from penchant.log.interface import Position
from penchant.model.compiled import Floats
from penchant.model.learning import UNLABELLED
from penchant.model.spelling import token_text
from penchant.online.archive.records import Filing, Page

_FORMAT, _NOTE = 1, "penchant"
_TIME, _TOKENS = pl.Datetime("ms", "UTC"), pl.List(pl.String)
_decode = msgspec.msgpack.Decoder(dict[str, Any]).decode


def to_parquet(filing: Filing, lead: int = 0) -> bytes:
    """Its end is kept in the file, so that writing it and moving the cursor are one step.

    `lead` is how far the log's clock is ahead of the wall's, which dates must not show.
    """
    pages, kinds, end = filing
    examples = [example for page in pages for example in page.examples]
    rows = [_decode(example.features) for example in examples]
    features, texts = [], []
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        if kinds.get(name) == "token":
            features.append(_tokens(name, values))
        elif kinds.get(name) == "number":
            numbers = list(map(_number, values))
            features.append(pl.Series(name, numbers, pl.Float64))
            if numbers.count(None) > values.count(None):  # Only an undeclared number has these.
                pairs = zip(values, numbers, strict=True)
                texts.append(_tokens(name, [one if own is None else None for one, own in pairs]))
    groups = {"features": pl.DataFrame(features), "texts": pl.DataFrame(texts)}
    groups |= _outcomes(pages, len(examples))
    frame = pl.DataFrame(
        [
            pl.Series("id", [example.id for example in examples], pl.String),
            pl.Series("as_of", [example.stamp - lead for example in examples]).cast(_TIME),
            pl.Series("line", [page.line for page in pages for _ in page.examples], pl.String),
            *(group.to_struct(name) for name, group in groups.items() if group.width),
        ]
    )
    file = io.BytesIO()
    frame.write_parquet(file, metadata={_NOTE: json.dumps({"format": _FORMAT, "end": end})})
    return file.getvalue()


def end_of(content: bytes) -> Position:
    stamp, place = json.loads(pl.read_parquet_metadata(io.BytesIO(content))[_NOTE])["end"]
    return stamp, place


def _number(value: Any) -> float | None:
    if isinstance(value, int | float):
        return float(value)
    try:
        number = msgspec.convert(value, float | None, strict=False)
    except msgspec.ValidationError:
        return None
    return number if number is not None and math.isfinite(number) else None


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
