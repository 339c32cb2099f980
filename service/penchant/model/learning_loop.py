"""The walk over examples: it gives their terms rows, measures their features, and updates."""

from typing import NamedTuple

import numpy as np

from penchant import limits
from penchant.model.admission import DENIED, admit_ids
from penchant.model.columns import BINS, COUNT, NO_BINS, OFF_SINCE, STRIDE
from penchant.model.compiled import Bytes, Flags, Floats, Integers, kernel, long_kernel, step
from penchant.model.eviction import Cap, fits, must_evict, must_grow
from penchant.model.inference import SURVEY_STRIDE, meet, survey
from penchant.model.learning import (
    EXAMPLES,
    LAST_USE,
    PRIOR,
    PROBABILITY,
    SETTLED_AFTER,
    SOURCE,
    USES,
    Learning,
    count_example,
    reach_of,
    reach_of_repeats,
    update,
)
from penchant.model.scaling import FIRST_STRIDE, add_to_moments, add_to_sample, rescale
from penchant.model.spelling import is_bin
from penchant.model.table import MISSING, Ledger, Lookup, append, find, find_each
from penchant.model.terms import SURPRISES, Layout, Terms, aim_at, encode, value_of

# Why `learn` stopped.
DONE, MISFIT, FEATURES_FULL, FEATURES_SMALL, WEIGHTS_FULL, WEIGHTS_SMALL = range(6)

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Room(NamedTuple):
    """What it takes to add rows to the two tables."""

    features: Ledger
    feature_cap: Cap
    weights: Ledger
    weight_cap: Cap
    has_met: Flags  # One element: the present example's names have had their turn.


@step
def _find_rows(weights: Lookup, terms: Terms, count: int) -> int:
    """Look up each term's row. Returns how many have none."""
    find_each(weights, terms.keys, 0, count, terms.rows)
    new = 0
    for term in range(count):
        new += terms.rows[term] == MISSING
    return new


@step
def _add_row(weights: Lookup, room: Room, state: Learning, terms: Terms, term: int) -> int:
    """The row of a term that had none before this example, or MISSING if the cap allows none."""
    row, k = find(weights, terms.keys[term]), state.work.shape[1]
    start, end = terms.text_offsets[term], terms.text_offsets[term + 1]
    if row == MISSING and fits(room.weights, room.weight_cap, 1, end - start):
        row = append(weights, room.weights, terms.keys[term], terms.text, start, end)
        weights.data[row, SOURCE] = terms.sources[term]
        for category in range(k):
            weights.data[row, k + category] = state.work[PRIOR, category]
    return row


@step
def _claim_rows(weights: Lookup, room: Room, state: Learning, terms: Terms, count: int) -> None:
    """Give each term a row. A repeated token's value is added to its first term."""
    example = state.totals[EXAMPLES]
    for term in range(count):
        row = terms.rows[term]
        if row < 0:
            row = MISSING if row == DENIED else _add_row(weights, room, state, terms, term)
            terms.rows[term] = row
            if row == MISSING:
                continue
        own = weights.data[np.uint64(row)]
        if own[LAST_USE] == example:
            first = 0
            while first < term and terms.keys[first] != terms.keys[term]:
                first += 1
            terms.values[first] += terms.values[term]
            terms.rows[term] = MISSING
        else:
            own[USES] += 1
            own[LAST_USE] = example
            room.weights.changed[np.uint64(row)] = True


@kernel
def _follow(settings: Floats, weights: Floats, ledger: Ledger, priors: Floats, own: int) -> None:
    """Rescale a number whose weights are in the row `own`. They then learn as new ones do.

    Its logits stay as they were: what its weights no longer add goes to the bins that are in use,
    or, if it has none, to the intercept.
    """
    since, k = settings[OFF_SINCE], len(priors)
    slope, offset = rescale(settings)
    if own == MISSING:
        return
    for row in range(ledger.size[0] if settings[BINS] != NO_BINS else 1):
        is_in_use = (
            weights[row, SOURCE] == ~int(weights[own, SOURCE]) and weights[row, LAST_USE] >= since
        )
        if settings[BINS] == NO_BINS or (
            is_in_use
            and is_bin(ledger.names, ledger.name_offsets[row], ledger.name_offsets[row + 1])
        ):
            ledger.changed[row] = True
            for category in range(k):
                weights[row, category] += weights[own, category] * offset
    for category in range(k):
        weights[own, category] *= slope
        weights[own, k + category] = priors[category]


@step
def _draw(example: float) -> float:
    """In [0, 1), by the example's number alone, and even over any period in the traffic."""
    return float((np.uint64(example) * _GOLDEN_RATIO) >> np.uint64(11)) / 2**53


@step
def _measure_numbers(
    features: Floats, weights: Floats, room: Room, state: Learning, terms: Terms, count: int
) -> None:
    draw = _draw(state.totals[EXAMPLES])
    for term in range(1, count):
        feature = np.int64(~terms.sources[term])
        if feature > 0:
            settings = features[feature]
            is_young = settings[COUNT] < SETTLED_AFTER
            if is_young:
                add_to_moments(settings, terms.numbers[term])
            if is_young or (draw * FIRST_STRIDE < 1 and 0 < draw * settings[STRIDE] < 1):
                room.features.changed[feature] = True
                if add_to_sample(settings, terms.numbers[term], state.totals[EXAMPLES]):
                    _follow(settings, weights, room.weights, state.work[PRIOR], terms.rows[term])
                    terms.values[term] = value_of(settings, terms.numbers[term])
                    state.reaches[term, 0], state.reaches[term, 1] = reach_of(features, terms, term)


@step
def _prepare(
    layout: Layout,
    weights: Lookup,
    room: Room,
    state: Learning,
    data: Bytes,
    at: int,
    terms: Terms,
    count: int,
) -> None:
    """All of an example's update that the encoding of the next one depends on."""
    count_example(state, count)
    example = state.totals[EXAMPLES]
    admit_ids(layout, room.features, weights.data, terms, count, example)
    _claim_rows(weights, room, state, terms, count)
    for term in range(count):
        reach = reach_of(layout.features.data, terms, term)
        if terms.sources[term] >= 0 and terms.values[term] > 1 and terms.rows[term] != MISSING:
            reach = reach_of_repeats(weights.data[terms.rows[term]], state, terms.values[term])
        state.reaches[term, 0], state.reaches[term, 1] = reach
    _measure_numbers(layout.features.data, weights.data, room, state, terms, count)
    weight = SURVEY_STRIDE if _draw(example) * SURVEY_STRIDE < 1 else 0
    if weight or terms.tally[SURPRISES] or room.has_met[0]:
        spare = np.int64(terms.text_offsets[count]).item()
        survey(layout.features, room.features, data, at, terms.text, spare, weight)
    room.has_met[0] = False


@long_kernel
def learn(
    layout: Layout,
    weights: Lookup,
    room: Room,
    state: Learning,
    data: Bytes,
    offsets: Integers,
    labels: Bytes,
    example: int,
    terms: Terms,
    previous: Terms,
    out: Floats,
) -> tuple[int, int, int]:
    """Predict into `out`, then learn, each row from `example`.

    Returns the row at which it stopped, why, and how many table rows that row needs.
    A row is encoded before the `previous` one's update, which hides the wait for its weights.
    """
    aim_at(weights, terms)
    aim_at(weights, previous)
    count = 0
    while True:
        previous, terms = terms, previous
        previous_count, count, unknown = count, 0, 0
        if example < len(out):
            count, unknown = encode(layout, data, offsets[example], terms)
        new = _find_rows(weights, terms, max(count, 0))
        if previous_count:
            update(weights.data, state, previous, previous_count, labels[example - 1], terms.rows)
            for category in range(out.shape[1]):
                out[example - 1, category] = state.work[PROBABILITY, category]
        if count <= 0:
            return example, MISFIT if count else DONE, 0
        if unknown and not room.has_met[0]:
            if must_evict(room.features, room.feature_cap, unknown, unknown * limits.NAME_BYTES):
                return example, FEATURES_FULL, unknown
            if must_grow(layout.features, room.features, unknown, unknown * limits.NAME_BYTES):
                return example, FEATURES_SMALL, unknown
            meet(layout.features, room.features, room.feature_cap, data, offsets[example])
            room.has_met[0], count = True, 0
            continue
        if new and must_evict(room.weights, room.weight_cap, new, terms.text_offsets[count]):
            return example, WEIGHTS_FULL, new
        if new and must_grow(weights, room.weights, new, terms.text_offsets[count]):
            return example, WEIGHTS_SMALL, new
        _prepare(layout, weights, room, state, data, offsets[example], terms, count)
        example += 1
