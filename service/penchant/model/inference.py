"""Features that nobody declared: their kind comes from the traffic, and refuses nothing.

The kind settles only how `31` and `"31"` are read: as a number or as a token. Other text is a token
either way. The first value gives the kind, and from then on the share of numbers does,
among which an integer in quotes does not count.
"""

import numpy as np

from penchant.model.admission import FULL_CREDIT
from penchant.model.columns import (
    BINS,
    CLIP,
    CREDIT,
    DECLARED,
    HALF_OCTAVES,
    INFERRED,
    KIND,
    NUMBER,
    NUMBER_SHARE,
    ORIGIN,
    RECENT_TEXT,
    STRIDE,
    TOKEN,
    UNSEEN,
    VOTES,
)
from penchant.model.compiled import Bytes, Floats, kernel, step
from penchant.model.eviction import Cap, fits
from penchant.model.hashing import NO_SEED, xxh64
from penchant.model.rows import ABSENT, FLOAT, LIST, TEXT, read_item
from penchant.model.scaling import FIRST_STRIDE
from penchant.model.spelling import read_text_as_number
from penchant.model.table import MISSING, Ledger, Lookup, append, find
from penchant.model.terms import is_quantity

SURVEY_STRIDE = 64  # One example in so many is sampled.

# RECENT_TEXT counts a number's texts, and fades by a factor of e over so many of its values.
_TEXT_FADES = 10_000
TAKES_TEXT = 0.98  # A lone text stays above this for 200 values, and one in 5,000 for good.
_MOST_TEXT = 2.5  # However many there were, they fall below `TAKES_TEXT` within 10,000 values.
_FIRST_VOTES, _VOTES_REMEMBERED = 8, 256  # The first ones need not wait to be sampled.
_BECOMES_NUMBER, _BECOMES_TOKEN = 0.25, 0.01  # Shares, so far apart that the kind cannot flap.


@step
def _read_value(data: Bytes, at: int) -> tuple[int, int, int, int]:
    """As `read_item`, and also where the value ends. The row has passed the encoder."""
    sort, payload, start = read_item(data, at)
    end = start + payload if sort == TEXT else start
    for _ in range(payload if sort == LIST else 0):
        item, length, end = read_item(data, end)
        end += length if item == TEXT else 0
    return sort, payload, start, end


@kernel
def meet(features: Lookup, ledger: Ledger, cap: Cap, data: Bytes, at: int) -> None:
    """Give a row's unknown names a kind, as far as the cap allows."""
    _, names, at = read_item(data, at)
    for _ in range(names):
        _, length, name = read_item(data, at)
        sort, payload, _, at = _read_value(data, name + length)
        key = xxh64(data, name, name + length, NO_SEED)
        row = find(features, key)
        if sort != ABSENT and row == MISSING and fits(ledger, cap, 1, length):
            row = append(features, ledger, key, data, name, name + length)
        if sort != ABSENT and row != MISSING and features.data[row, KIND] == UNSEEN:
            settings = features.data[row]
            settings[KIND] = NUMBER if is_quantity(sort, payload) else TOKEN
            settings[ORIGIN], settings[CLIP], settings[BINS] = INFERRED, True, HALF_OCTAVES
            settings[CREDIT], settings[STRIDE] = FULL_CREDIT, FIRST_STRIDE
            ledger.changed[row] = True


@step
def _vote(settings: Floats, is_number: bool) -> None:
    settings[VOTES] = min(settings[VOTES] + 1, _VOTES_REMEMBERED)
    settings[NUMBER_SHARE] += (is_number - settings[NUMBER_SHARE]) / settings[VOTES]
    if settings[NUMBER_SHARE] > _BECOMES_NUMBER:
        settings[KIND] = NUMBER
    elif settings[NUMBER_SHARE] < _BECOMES_TOKEN:
        settings[KIND] = TOKEN


@kernel
def survey(
    features: Lookup, ledger: Ledger, data: Bytes, at: int, spare: Bytes, start: int, weight: int
) -> None:
    """Note which sorts of value a row has. It stands for `weight` rows, or for none if unsampled.

    `spare` may be written from `start` on.
    """
    _, names, at = read_item(data, at)
    for _ in range(names):
        _, length, name = read_item(data, at)
        sort, payload, text, at = _read_value(data, name + length)
        row = find(features, xxh64(data, name, name + length, NO_SEED))
        if sort == ABSENT or row == MISSING or features.data[row, ORIGIN] == DECLARED:
            continue
        settings, read_as = features.data[np.uint64(row)], sort
        if sort == TEXT and settings[KIND] == NUMBER:
            read_as, _ = read_text_as_number(data, text, payload, spare, start)
        faded = settings[RECENT_TEXT] * (1 - weight / _TEXT_FADES)
        settings[RECENT_TEXT] = min(faded + (read_as in (TEXT, LIST)), _MOST_TEXT)
        if settings[ORIGIN] == INFERRED and (weight or settings[VOTES] < _FIRST_VOTES):
            _vote(settings, read_as == FLOAT or is_quantity(sort, payload))
        ledger.changed[row] = True
