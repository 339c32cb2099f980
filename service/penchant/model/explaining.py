"""Why a model says what it says: each part of a row's logits, and its strongest weights."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from penchant.model.columns import CENTRE, RAW, SCALE
from penchant.model.compiled import Floats, Integers, entry_point, kernel
from penchant.model.hashing import key_of
from penchant.model.learning import SOURCE
from penchant.model.model import Model, Scorer
from penchant.model.rows import Features, Rows
from penchant.model.scoring import add_terms
from penchant.model.table import Lookup, fetch_rows, find_each
from penchant.model.terms import Terms, encode, scratch
from penchant.model.wording import describe

Grouping = Literal["feature", "term"]
_encode = entry_point(encode)


class Parts(NamedTuple):
    """A column for each category. The intercepts plus the sum of the shares are the logits."""

    intercepts: Floats
    names: list[str]
    shares: Floats  # A row for each name.
    unknown: list[str]  # The features that the model has not learned.


class Weight(NamedTuple):
    term: str  # In words.
    feature: str
    weight: float
    per: float | None  # How far a number must rise to add `weight` to the logit.
    effect: float  # What it adds to the logit at its term's usual size.


def explain(model: Scorer, features: Features, by: Grouping = "feature") -> Parts:
    """w·x for each of the row's terms, summed by name. A token with no weight has a share of 0.

    A leaf belongs to no one feature, so it is always named by its conditions.
    """
    terms, layout = scratch.terms, model.encoder.layout
    count, unknown = _encode(layout, Rows.of([features]).data, 0, terms)
    if count < 0:
        count, unknown = _encode(layout, model.encoder.conform(features).data, 0, terms)
    names = _names(model, count, by)
    places = dict(zip(dict.fromkeys(names), itertools.count()))
    own = np.fromiter(map(places.get, names), np.int64, len(names))
    shares = np.zeros((len(places), len(model.categories)))
    _share_out_directly(model.table.lookup, terms, own, shares)
    unknown_names = model.encoder.unknown_names(features) if unknown else []
    return Parts(model.weights[0].copy(), list(places), shares, unknown_names)


@kernel
def _share_out(weights: Lookup, terms: Terms, places: Integers, shares: Floats) -> None:
    """Add w·x of each term after the intercept to the row of `shares` that `places` gives it."""
    find_each(weights, terms.keys, 1, len(places) + 1, terms.rows)
    fetch_rows(weights.data, terms.rows, 1, len(places) + 1)  # All at once, not term by term.
    for at, place in enumerate(places):
        add_terms(weights, terms, at + 1, at + 2, shares, place)


_share_out_directly = entry_point(_share_out)


def strongest(model: Model, category: str, top: int, feature: str | None = None) -> list[Weight]:
    """A category's weights that are furthest from 0, of one feature or cross or of all.

    A raw number's weight is ranked by what it adds at the number's usual size, where that is
    known: 0.001 on a price of 5,000 outweighs most tokens.
    """
    features, sources = model.encoder.table, model.table.data[:, SOURCE].astype(np.int64)
    is_number = sources < 0
    owners = np.where(is_number, ~sources, sources)
    raw, scales = features.data[:, RAW] > 0, features.data[:, SCALE]
    sizes = np.hypot(features.data[:, CENTRE], scales)
    sizes[~raw | (sizes == 0)] = 1
    weights = model.weights[:, model.categories.index(category)]
    strengths = np.abs(weights) * np.where(is_number, sizes[owners], 1)
    wanted = owners > 0 if feature is None else owners == features.row(key_of(feature))
    rows = np.flatnonzero(wanted & (strengths > 0))
    if len(rows) > top:  # Sorting millions would take longer than loading them.
        rows = rows[strengths[rows] >= np.partition(strengths[rows], -top)[-top]]
    units = np.where(raw, 1, scales)
    return [
        Weight(
            term=describe(model, model.term(row)),
            feature=features.name(owners[row]),
            weight=float(weights[row]),
            per=float(units[owners[row]]) if is_number[row] else None,
            effect=float(np.copysign(strengths[row], weights[row])),
        )
        for row in rows[np.argsort(-strengths[rows], kind="stable")[:top]]
    ]


def _names(model: Scorer, count: int, by: Grouping) -> list[str]:
    """Of the terms that were last encoded, less the intercept."""
    terms, sources = scratch.terms, scratch.terms.sources[1:count]
    names = list(map(model.encoder.names.__getitem__, np.maximum(sources, ~sources).tolist()))
    leaves = model.spec.forest.trees if model.spec.forest else 0  # They come last.
    for at in range(0 if by == "term" else len(names) - leaves, len(names)):
        start, end = terms.text_offsets[at + 1 : at + 3]
        token = None if sources[at] < 0 else terms.text[start:end].tobytes().decode()
        names[at] = describe(model, (names[at], token))
    return names
