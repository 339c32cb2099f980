"""The scoring kernels: p = link(Σ w·x), for eight categories in each walk over a row's terms."""

import math
from typing import Any

import numpy as np

from penchant.model.compiled import Bytes, Floats, Integers, kernel, long_kernel, step
from penchant.model.lanes import WIDTH, load, repeat, store
from penchant.model.table import MISSING, Lookup, fetch_rows, find_each
from penchant.model.terms import Layout, Terms, aim_at, encode


@step
def sigmoid(logit: float) -> float:
    """1 / (1 + e^-z), by way of e^-|z|, which cannot overflow."""
    shrunk = math.exp(-abs(logit))
    return (1.0 if logit >= 0 else shrunk) / (1 + shrunk)


@step
def link(logits: Floats, softmax: bool) -> None:
    """Turn logits into probabilities, in place."""
    if not softmax:
        for category in range(len(logits)):
            logits[category] = sigmoid(logits[category])
        return
    highest, total = -math.inf, 0.0
    for logit in logits:
        highest = max(highest, logit)
    for category in range(len(logits)):
        logits[category] = math.exp(logits[category] - highest)
        total += logits[category]
    for category in range(len(logits)):
        logits[category] /= total


@step
def add_terms(weights: Lookup, terms: Terms, start: int, end: int, out: Floats, row: int) -> None:
    """out[row] += Σ w·x, over a range of terms."""
    find_each(weights, terms.keys, start, end, terms.rows)
    fetch_rows(weights.data, terms.rows, start, end)
    for first in range(0, out.shape[1], WIDTH):
        n = out.shape[1] - first
        logits = load(out, row, first, n)
        for term in range(np.uint64(start), np.uint64(end)):
            if terms.rows[term] != MISSING:
                w = load(weights.data, terms.rows[term], first, n)
                logits = logits + w * repeat(terms.values[term])
        store(out, row, first, n, logits)


@kernel
def score(
    layout: Layout,
    weights: Lookup,
    softmax: bool,
    data: Bytes,
    offsets: Integers,
    start: int,
    terms: Terms,
    out: Floats,
) -> tuple[int, int]:
    """Score rows from `start` until one does not fit. Returns it, and the unknown names met."""
    unknown = 0
    aim_at(weights, terms)
    for row in range(start, len(out)):
        count, unknown_here = encode(layout, data, offsets[row], terms)
        if count < 0:
            return row, unknown
        unknown += unknown_here
        for category in range(out.shape[1]):
            out[row, category] = 0.0
        add_terms(weights, terms, 0, count, out, row)
        link(out[row], softmax)
    return len(out), unknown


@long_kernel
def score_many(*arguments: Any) -> tuple[int, int]:
    """The same while other threads run. A request would then have to wait for its turn again."""
    return score(*arguments)
