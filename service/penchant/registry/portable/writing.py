"""A model becomes a file, written a category at a time."""

import re
from collections.abc import Iterator, Mapping
from itertools import compress, pairwise
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.learning import SOURCE
from penchant.model.model import Model
from penchant.model.spec import Feature
from penchant.registry.portable.learning_state import state_of
from penchant.registry.portable.schema import FORMAT, IMPORTED_STEP, Encoding, File, term_name
from penchant.saving import whole_or_nothing

_GAP = re.compile(rb"null(?=,?\n)")  # No JSON string holds a line break.
_PIECE = 8192  # Weights. Pieces this small stay in the cache.


def write_portable(path: Path, model: Model, thresholds: Mapping[str, float]) -> None:
    try:
        with whole_or_nothing(path) as file:
            file.writelines(to_portable(model, thresholds))
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def to_portable(model: Model, thresholds: Mapping[str, float]) -> Iterator[bytes]:
    """The file, in pieces. It is laid out with a null for each long object, then filled in."""
    features = model.encoder.features()
    folded = {
        name: replace(one, raw=True)
        for name, one in features.items()
        if one.scale and not one.raw and not one.clip
    }
    categories, gaps, terms = {}, [], list(_names(model))
    unscaled = _unscaled(model, folded)
    for name, weights, steps in zip(model.categories, unscaled.T, model.steps.T, strict=True):
        category: dict[str, float | None] = {"intercept": float(weights[0]), "weights": None}
        gaps.append((weights[1:], 0.0))
        if name in thresholds:
            category["threshold"] = thresholds[name]
        category["intercept_step"] = float(steps[0])
        if (steps[1:] != IMPORTED_STEP).any():
            category["steps"] = None
            gaps.append((steps[1:], IMPORTED_STEP))
        categories[name] = category
    file = File(
        format=FORMAT,
        softmax=model.spec.softmax,
        categories=categories,
        encoder=Encoding(features | folded, model.spec.crosses, model.spec.forest, tuple(folded)),
        update=model.spec.update,
        max_weights=model.spec.max_weights,
        learning=state_of(model, list(features), terms),
    )
    outline = msgspec.json.format(msgspec.json.encode(file), indent=1) + b"\n"
    *between, end = _GAP.split(outline, len(gaps))
    keys = [b",\n    %b: " % msgspec.json.encode(name) for name in terms]
    for text, (numbers, default) in zip(between, gaps, strict=True):
        yield text
        yield from _object(keys, numbers, default)
    yield end


def _unscaled(model: Model, folded: Mapping[str, Feature]) -> Floats:
    weights = model.weights.copy(order="F")
    for row in np.flatnonzero(model.table.data[:, SOURCE] < 0)[1:].tolist():
        if feature := folded.get(model.term(row)[0]):
            weights[row] /= feature.scale
            weights[0] -= weights[row] * feature.centre
    return weights


def _names(model: Model) -> Iterator[str]:
    """The name of each `model.term`, in bulk: the table holds a token, and nothing for a number."""
    sources, table = model.table.data[:, SOURCE].astype(np.int64), model.table.snapshot()
    distinct, first_rows = np.unique(sources, return_index=True)
    starts = {
        source: term_name((model.term(row)[0], None if source < 0 else ""))
        for source, row in zip(distinct.tolist(), first_rows.tolist(), strict=True)
    }
    text, spans = table["names"].tobytes(), pairwise(table["name_offsets"][1:].tolist())
    for source, (start, end) in zip(sources[1:].tolist(), spans, strict=True):
        yield starts[source] + text[start:end].decode()


def _object(keys: list[bytes], numbers: Floats, default: float) -> Iterator[bytes]:
    """The numbers other than `default`, under keys that were encoded once for all categories."""
    empty = True
    for start in range(0, len(keys), _PIECE):
        some = slice(start, start + _PIECE)
        wanted = numbers[some] != default
        if values := numbers[some][wanted].tolist():
            parts = [b""] * (2 * len(values))
            parts[::2] = compress(keys[some], wanted.tolist())
            parts[1::2] = msgspec.json.encode(values)[1:-1].split(b",")
            if empty:
                parts[0], empty = b"{" + parts[0].removeprefix(b","), False
            yield b"".join(parts)
    yield b"{}" if empty else b"\n   }"
