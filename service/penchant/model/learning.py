"""The online update. docs/learning.md explains the formulas and their constants.

A row of the weight table holds k weights w, their k step sizes v, and then USES, LAST_USE and
SOURCE. An example has a label for each category: 0, 1, or UNLABELLED.
"""

import math
from typing import NamedTuple

from penchant.model.columns import CENTRE, COUNT, RAW, SCALE
from penchant.model.compiled import Bytes, Floats, Indices, step
from penchant.model.lanes import WIDTH, fetch, greatest, least, load, repeat, store
from penchant.model.scoring import link
from penchant.model.table import MISSING
from penchant.model.terms import Z_LIMIT, Terms

UNLABELLED = 2
USES, LAST_USE, SOURCE = -3, -2, -1
BOOKKEEPING_COLUMNS = 3
EXAMPLES, MEAN_TERMS = range(2)  # In `Learning.totals`.
LOG_DRIFT, MEAN_CURVATURE, MOMENTUM, LOG_PRIOR = range(4)  # The rows of `Learning.tuning`.

PRIOR_VARIANCE = 4.0  # Of a logit, shared among a row's terms; the intercept has as much again.
FRESH_TUNING = (math.log(1e-5), 0.1, 0.0, 0.0)
FITTED_TUNING = (-16.0, 0.1, 0.0, 0.0)  # Weights that were fitted elsewhere drift only on evidence.
SETTLED_AFTER = 1000  # Values of a number, after which only its quantiles can move its scale.
SCALE_KNOWN_AFTER = 30

_LOG_DRIFT_RANGE = (-18.0, -4.0)
_LOG_PRIOR_RANGE = (-2.5, 1.5)
_SMALLEST_STEP = 1e-9
_WIDEST = 10  # Times the mean. One huge row would otherwise shrink every step size.
WORK_ROWS = 7
PROBABILITY, _SPREAD, _UNSURE, PRIOR, _PULL, _SHRINK, _DRIFT = range(WORK_ROWS)  # In `work`.


class Learning(NamedTuple):
    """The update's settings and state, and room to work in."""

    softmax: bool
    rate: float  # Zero for the self-tuning rule.
    l1: float
    l2: float
    totals: Floats
    tuning: Floats
    work: Floats
    reaches: Floats  # Each term's two values from `reach_of`.


@step
def _v0(state: Learning) -> float:
    return PRIOR_VARIANCE / float(state.totals[MEAN_TERMS])


@step
def count_example(state: Learning, terms: int) -> None:
    """Set each category's prior, the step size of a weight that is new."""
    state.totals[EXAMPLES] += 1
    memory = min(state.totals[EXAMPLES], 10_000)
    width, mean = float(max(terms - 1, 1)), state.totals[MEAN_TERMS]
    if memory > 1:
        width = min(width, _WIDEST * mean)
    if memory == 2:  # Only now can the first row be compared with another.
        mean = min(mean, _WIDEST * width)
    state.totals[MEAN_TERMS] = mean + (width - mean) / memory
    v0 = _v0(state)
    for category in range(state.work.shape[1]):
        state.work[PRIOR, category] = v0 * math.exp(state.tuning[LOG_PRIOR, category])


@step
def reach_of(features: Floats, terms: Terms, term: int) -> tuple[float, float]:
    """A term's value in units of its usual size, and one over that size.

    A raw price of 5,000 then moves its logit no faster than a token does.
    """
    value = terms.values[term]
    if terms.sources[term] >= ~0:
        return value, 1.0
    settings = features[~terms.sources[term]]
    size = 1.0
    if settings[RAW]:
        size = math.hypot(settings[CENTRE], settings[SCALE])
        if settings[COUNT] < SCALE_KNOWN_AFTER or size < 1e-12:
            return 0.0, 0.0
    return min(max(value / size, -Z_LIMIT), Z_LIMIT), 1 / size


@step
def reach_of_repeats(row: Floats, state: Learning, repeats: float) -> tuple[float, float]:
    """As `reach_of`, for a token that a list repeats. It keeps v·x² within Z_LIMIT².

    A count far above those that the weight has met would else throw it too far to come back.
    """
    k, largest = state.work.shape[1], state.rate
    for category in range(0 if state.rate else k):
        largest = max(largest, row[k + category])
    reach = min(repeats, Z_LIMIT / math.sqrt(largest))
    return reach, reach / repeats


@step
def _predict(weights: Floats, state: Learning, terms: Terms, count: int, coming: Indices) -> None:
    """p = link(Σ w·x), its spread Σ v·x², and Σ v·w·x, which weighs what is still unsure."""
    k = state.work.shape[1]
    for first in range(0, k, WIDTH):
        n = k - first
        logit, spread, unsure = (
            load(weights, 0, first, n),
            load(weights, 0, k + first, n),
            repeat(0),
        )
        for term in range(1, count):
            row = terms.rows[term]
            fetch(weights, coming[term], first)
            if row != MISSING:
                w, v = load(weights, row, first, n), load(weights, row, k + first, n)
                x, reach = repeat(terms.values[term]), state.reaches[term, 0]
                logit = logit + w * x
                spread = spread + v * repeat(reach * reach)
                unsure = unsure + v * w * x
        store(state.work, PROBABILITY, first, n, logit)
        store(state.work, _SPREAD, first, n, spread)
        store(state.work, _UNSURE, first, n, unsure)
    link(state.work[PROBABILITY], state.softmax)


@step
def _tune(tuning: Floats, category: int, error: float, curvature: float, unsure: float) -> None:
    """Errors that repeat call for more drift; those that agree with new weights, a wider prior."""
    log_drift = tuning[LOG_DRIFT, category] + 0.05 * error * tuning[MOMENTUM, category]
    tuning[LOG_DRIFT, category] = min(max(log_drift, _LOG_DRIFT_RANGE[0]), _LOG_DRIFT_RANGE[1])
    tuning[MEAN_CURVATURE, category] += 0.002 * (curvature - tuning[MEAN_CURVATURE, category])
    tuning[MOMENTUM, category] *= 1 - 0.1 * tuning[MEAN_CURVATURE, category]
    tuning[MOMENTUM, category] += math.sqrt(0.1) * error
    log_prior = tuning[LOG_PRIOR, category] + 0.03 * error * min(max(unsure, -3.0), 3.0)
    log_prior *= 1 - 0.003 * curvature
    tuning[LOG_PRIOR, category] = min(max(log_prior, _LOG_PRIOR_RANGE[0]), _LOG_PRIOR_RANGE[1])


@step
def _weigh_errors(state: Learning, labels: Bytes) -> None:
    """Each category's part of the update; all zeros where it has no label."""
    work, tuning = state.work, state.tuning
    share = 1.0
    if state.softmax:  # The choice was among the labelled categories.
        share = 1e-300
        for category in range(len(labels)):
            share += work[PROBABILITY, category] * (labels[category] != UNLABELLED)
    for category in range(len(labels)):
        if labels[category] == UNLABELLED:
            work[_PULL, category] = work[_SHRINK, category] = work[_DRIFT, category] = 0.0
            work[PRIOR, category] = math.inf
            continue
        p = min(work[PROBABILITY, category] / share, 1.0)
        error, curvature = labels[category] - p, p * (1 - p)
        if state.rate:
            work[_PULL, category] = error
            continue
        _tune(tuning, category, error, curvature, work[_UNSURE, category] / work[PRIOR, category])
        damping = 1 + curvature * work[_SPREAD, category]
        work[_PULL, category] = error / damping
        work[_SHRINK, category] = curvature / damping
        work[_DRIFT, category] = 4 * curvature * math.exp(tuning[LOG_DRIFT, category])


@step
def _take_steps(
    weights: Floats, state: Learning, terms: Terms, count: int, coming: Indices
) -> None:
    """w += v·x·e/d and v += 4·h·q·v0 − (v·x)²·h/d, with v no greater than its prior.

    The textbook rule has its rate in place of v, and no d.
    """
    work, k, v0 = state.work, state.work.shape[1], _v0(state)
    for first in range(0, k, WIDTH):
        n = k - first
        pull, shrink = load(work, _PULL, first, n), load(work, _SHRINK, first, n)
        drift, prior = load(work, _DRIFT, first, n), load(work, PRIOR, first, n)
        for term in range(count):
            row = terms.rows[term]
            fetch(weights, coming[term], k + first)
            if n <= WIDTH:
                fetch(weights, coming[term], 2 * k + BOOKKEEPING_COLUMNS - 1)
            if row == MISSING:
                continue
            w, v = load(weights, row, first, n), load(weights, row, k + first, n)
            gain = (repeat(state.rate) if state.rate else v) * repeat(state.reaches[term, 0])
            store(weights, row, first, n, w + gain * pull * repeat(state.reaches[term, 1]))
            if not state.rate:
                v = v + drift * repeat(v0 if term else PRIOR_VARIANCE) - gain * gain * shrink
                v = least(v, prior if term else repeat(PRIOR_VARIANCE))
                store(weights, row, k + first, n, greatest(v, repeat(_SMALLEST_STEP)))


@step
def _penalise(row: Floats, state: Learning, labels: Bytes) -> None:
    """The proximal step of l1·|w| + ½·l2·w², which gives exact zeros."""
    k = len(labels)
    for category in range(k):
        if labels[category] != UNLABELLED:
            size = state.rate if state.rate else row[k + category]
            kept = max(abs(row[category]) - size * state.l1, 0.0) / (1 + size * state.l2)
            row[category] = math.copysign(kept, row[category])


@step
def update(
    weights: Floats, state: Learning, terms: Terms, count: int, labels: Bytes, coming: Indices
) -> None:
    """At each term it also fetches a piece of the `coming` rows, so that nothing waits for them."""
    _predict(weights, state, terms, count, coming)
    _weigh_errors(state, labels)
    _take_steps(weights, state, terms, count, coming)
    for term in range(1, count if state.l1 or state.l2 else 0):
        if terms.rows[term] != MISSING:
            _penalise(weights[terms.rows[term]], state, labels)
