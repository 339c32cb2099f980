"""The walk over examples: it gives their terms rows, measures their numbers, and updates."""

import math

import numpy as np

from penchant import limits
from penchant.model.compiled import Bytes, Floats, Integers, long_kernel, step
from penchant.model.learning import (
    EXAMPLES,
    LAST_USE,
    PRIOR,
    PROBABILITY,
    SCALE_KNOWN_AFTER,
    SETTLED_AFTER,
    SOURCE,
    USES,
    Learning,
    count_example,
    reach_of,
    update,
)
from penchant.model.table import MISSING, Ledger, Lookup, append, find, find_each
from penchant.model.terms import CENTRE, COUNT, SCALE, Layout, Terms, aim_at, encode

DONE, NEEDS_ATTENTION, NEEDS_ROOM = range(3)  # Why `learn` stopped.


@step
def _find_rows(weights: Lookup, terms: Terms, count: int) -> int:
    """Look up each term's row. Returns how many have none."""
    find_each(weights, terms.keys, 0, count, terms.rows)
    new = 0
    for term in range(count):
        new += terms.rows[term] == MISSING
    return new


@step
def _observe(settings: Floats, number: float) -> None:
    """Welford's update of a number's centre and scale, proof against a lone outlier."""
    if settings[COUNT] >= SCALE_KNOWN_AFTER and settings[SCALE] > 0:
        reach = 20 * settings[SCALE]
        number = min(max(number, settings[CENTRE] - reach), settings[CENTRE] + reach)
    count, distance = settings[COUNT] + 1, number - settings[CENTRE]
    settings[CENTRE] += distance / count
    variance = settings[SCALE] ** 2
    variance += (distance * (number - settings[CENTRE]) - variance) / count
    settings[SCALE] = math.sqrt(max(variance, 0.0))
    # A number that has yet to vary cannot settle.
    settings[COUNT] = count if variance > 0 else min(count, SCALE_KNOWN_AFTER)


@step
def _claim_rows(weights: Lookup, ledger: Ledger, state: Learning, terms: Terms, count: int) -> None:
    """Give each term a row. A repeated token's value is added to its first term."""
    k, example = state.work.shape[1], state.totals[EXAMPLES]
    for term in range(count):
        row = terms.rows[term]
        if row == MISSING:
            row = find(weights, terms.keys[term])
        if row == MISSING:
            start, end = terms.text_offsets[term], terms.text_offsets[term + 1]
            row = append(weights, ledger, terms.keys[term], terms.text, start, end)
            weights.data[row, SOURCE] = terms.sources[term]
            for category in range(k):
                weights.data[row, k + category] = state.work[PRIOR, category]
        own = weights.data[np.uint64(row)]
        if own[LAST_USE] == example:
            first = 0
            while terms.keys[first] != terms.keys[term]:
                first += 1
            terms.values[first] += terms.values[term]
            terms.rows[term] = MISSING
        else:
            own[USES] += 1
            own[LAST_USE] = example
            ledger.changed[np.uint64(row)] = True
            terms.rows[term] = row


@step
def _prepare(
    layout: Layout,
    features: Ledger,
    weights: Lookup,
    ledger: Ledger,
    state: Learning,
    terms: Terms,
    count: int,
) -> None:
    """All of an example's update that the encoding of the next one depends on."""
    count_example(state, count)
    _claim_rows(weights, ledger, state, terms, count)
    for term in range(count):
        state.reaches[term, 0], state.reaches[term, 1] = reach_of(layout.features.data, terms, term)
    for term in range(1, count):
        feature = np.int64(~terms.sources[term])
        if feature > 0 and layout.features.data[feature, COUNT] < SETTLED_AFTER:
            _observe(layout.features.data[feature], terms.numbers[term])
            features.changed[feature] = True


@long_kernel
def learn(
    layout: Layout,
    features: Ledger,
    weights: Lookup,
    ledger: Ledger,
    state: Learning,
    data: Bytes,
    offsets: Integers,
    labels: Bytes,
    start: int,
    terms: Terms,
    previous: Terms,
    out: Floats,
) -> tuple[int, int, int]:
    """Predict into `out`, then learn, each row from `start`.

    Returns the row at which it stopped, why, and how many table rows that row needs.
    A row is encoded before the `previous` one's update, which hides the wait for its weights.
    """
    aim_at(weights, terms)
    aim_at(weights, previous)
    count = 0
    for example in range(start, len(out) + 1):
        previous, terms = terms, previous
        previous_count, count, unknown = count, 0, 0
        if example < len(out):
            count, unknown = encode(layout, data, offsets[example], terms)
        new = _find_rows(weights, terms, max(count, 0))
        if previous_count:
            update(weights.data, state, previous, previous_count, labels[example - 1], terms.rows)
            for category in range(out.shape[1]):
                out[example - 1, category] = state.work[PROBABILITY, category]
        if count < 0 or (unknown and features.size[0] < limits.FEATURES_PER_MODEL):
            return example, NEEDS_ATTENTION, 0
        size = ledger.size[0]
        if new and (
            size + new > min(max(state.max_rows, count), len(weights.keys))
            or ledger.name_offsets[size] + terms.text_offsets[count] > len(ledger.names)
        ):
            return example, NEEDS_ROOM, new
        if count:
            _prepare(layout, features, weights, ledger, state, terms, count)
    return len(out), DONE, 0
