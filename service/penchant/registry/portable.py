"""The portable weights file: JSON that any language can write. docs/formats.md describes it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from penchant.errors import Invalid
from penchant.model.compiled import Floats
from penchant.model.forest import LEAVES, Forest
from penchant.model.model import Model, Term
from penchant.model.policy import Probability
from penchant.model.spec import Feature, Finite, Size, Spec, Update, cross_name
from penchant.model.spelling import token_text
from penchant.registry.records import FORMAT, Wishes

IMPORTED_STEP = 1e-3  # Small, or the first clicks would erase what the weights know.

_TERM = re.compile(r"((?:\\[\\=]|[^=])*+)(?:=(.*))?", re.DOTALL)
_RAW_NUMBER = Feature("number", raw=True, bins=False)
_TOKEN = Feature("token")


class _Category(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    intercept: Finite = 0.0
    threshold: Probability | None = None
    weights: dict[str, Any] = field(default_factory=dict)
    intercept_step: Size = IMPORTED_STEP
    steps: dict[str, Any] = field(default_factory=dict)


class _Encoder(Struct, omit_defaults=True, forbid_unknown_fields=True):
    features: dict[str, Feature] = field(default_factory=dict)
    crosses: tuple[tuple[str, ...], ...] = ()
    forest: Forest | None = None
    missing_as_centre: tuple[str, ...] = ()  # Raw numbers whose scaling is in their weights.


class _File(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    format: int | None = None
    softmax: bool = False
    categories: dict[str, Any]
    encoder: _Encoder | None = None
    update: Update = Update()


def read_portable(path: Path) -> tuple[Model, Wishes]:
    try:
        # Unlike msgspec, this reads NaN and Infinity, so they can be refused by name.
        file = msgspec.convert(json.loads(path.read_text(encoding="utf-8-sig")), _File)
        if (file.format or FORMAT) > FORMAT:
            raise Invalid(f"it has format {file.format}; this Penchant reads up to {FORMAT}")
        categories = {name: _category(name, value) for name, value in file.categories.items()}
        thresholds = {
            name: one.threshold for name, one in categories.items() if one.threshold is not None
        }
        return _model(file, categories), Wishes(thresholds=thresholds)
    except (Invalid, ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not a usable weights file: {error}") from None
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def write_portable(path: Path, model: Model, thresholds: Mapping[str, float]) -> None:
    try:
        path.write_bytes(to_portable(model, thresholds))
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def to_portable(model: Model, thresholds: Mapping[str, float]) -> bytes:
    terms = [model.term(row) for row in range(1, len(model.table))]
    names, features = list(map(term_name, terms)), model.encoder.features()
    folded = {
        name: replace(one, raw=True)
        for name, one in features.items()
        if one.scale and not one.raw and not one.clip
    }
    unscaled = model.weights.copy()
    for row, (name, token) in enumerate(terms, start=1):
        if token is None and name in folded:
            unscaled[row] /= folded[name].scale
            unscaled[0] -= unscaled[row] * folded[name].centre
    categories = {}
    for category, weights, steps in zip(model.categories, unscaled.T, model.steps.T, strict=True):
        described = _Category(
            threshold=thresholds.get(category),
            weights={n: w for n, w in zip(names, weights[1:].tolist(), strict=True) if w},
            intercept_step=float(steps[0]),
            steps={
                n: v for n, v in zip(names, steps[1:].tolist(), strict=True) if v != IMPORTED_STEP
            },
        )
        always = {"intercept": float(weights[0]), "weights": {}}
        categories[category] = always | msgspec.to_builtins(described)
    file = _File(
        format=FORMAT,
        softmax=model.spec.softmax,
        categories=categories,
        encoder=_Encoder(features | folded, model.spec.crosses, model.spec.forest, tuple(folded)),
        update=model.spec.update,
    )
    return msgspec.json.format(msgspec.json.encode(file), indent=1) + b"\n"


def term_name(term: Term) -> str:
    """`age` or `city=Paris`. An `=` or `\\` in a feature's own name is escaped."""
    name, token = term
    name = name.replace("\\", "\\\\").replace("=", "\\=")
    return name if token is None else f"{name}={token}"


def _parse_term(text: str) -> Term:
    parts = _TERM.fullmatch(text)
    assert parts  # The pattern matches all text.
    name = re.sub(r"\\([\\=])", r"\1", parts[1])
    return name, None if parts[2] is None else token_text(parts[2])


def _category(name: str, declared: Any) -> _Category:
    place = ""
    try:
        category = msgspec.convert(declared, _Category)
        for numbers, kind in ((category.weights, Finite), (category.steps, Size)):
            try:
                msgspec.convert(numbers, dict[str, kind])  # type: ignore[valid-type]
            except msgspec.ValidationError:  # msgspec does not say which key, so find it.
                for term, number in numbers.items():
                    place = f", {term!r}"
                    msgspec.convert(number, kind)
    except msgspec.ValidationError as error:
        raise Invalid(f"category {name!r}{place}: {error}") from None
    return category


def _model(file: _File, categories: dict[str, _Category]) -> Model:
    encoder = file.encoder or _Encoder()
    spelled = dict.fromkeys(name for one in categories.values() for name in one.weights | one.steps)
    rows: dict[Term, int] = {}
    row_of = {text: rows.setdefault(_parse_term(text), len(rows) + 1) for text in spelled}
    spec = Spec(
        tuple(categories),
        file.softmax,
        _features(list(rows), encoder),
        encoder.crosses,
        file.update,
        forest=encoder.forest,
    )
    spec.check()
    weights = np.zeros((len(rows) + 1, len(categories)))
    steps = np.full_like(weights, IMPORTED_STEP)
    for column, (name, category) in enumerate(categories.items()):
        places = [row_of[text] for text in category.weights]
        if len(set(places)) < len(places):
            twice = [
                text for text in category.weights if row_of[text] == np.bincount(places).argmax()
            ]
            raise Invalid(f"category {name!r}: {twice[0]!r} and {twice[1]!r} are the same token")
        weights[[0, *places], column] = [category.intercept, *category.weights.values()]
        places = [row_of[text] for text in category.steps]
        steps[[0, *places], column] = [category.intercept_step, *category.steps.values()]
    features = spec.features | _unfolded(encoder, rows, weights)
    return Model.fitted(replace(spec, features=features), list(rows), weights, steps)


def _unfolded(encoder: _Encoder, rows: Mapping[Term, int], weights: Floats) -> dict[str, Feature]:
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


def _features(terms: list[Term], encoder: _Encoder) -> dict[str, Feature]:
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
        if token is None:
            fits = feature.kind == "number"
        else:
            fits = feature.kind == "token" or (feature.kind == "number" and bool(feature.bins))
        if not fits:
            raise Invalid(
                f"{term_name((name, token))!r} does not fit {name!r}, which is a {feature.kind}"
            )
    return features
