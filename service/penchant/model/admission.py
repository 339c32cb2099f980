"""Which integers of an undeclared feature get a weight of their own.

A new one costs its feature a credit, and one that comes back earns credit by how long it was away.
Ids thus pay for further ids, ever faster. Timestamps never come back, and get a trickle.
"""

import numpy as np

from penchant.model.columns import CREDIT
from penchant.model.compiled import Floats, step
from penchant.model.learning import LAST_USE
from penchant.model.table import MISSING, Ledger
from penchant.model.terms import IDS, Layout, Terms

DENIED = MISSING - 1  # In `Terms.rows`.
FULL_CREDIT = 256.0

_EARNED = 1 / 256  # By each integer, and again for each example for which it was away.
_LONGEST_ABSENCE = 8192


@step
def admit_ids(
    layout: Layout, features: Ledger, weights: Floats, terms: Terms, count: int, example: float
) -> None:
    """Mark as DENIED each new id that its feature cannot pay for, and the new crosses of that."""
    for term in terms.ids[: terms.tally[IDS]]:
        feature, row = terms.sources[np.uint64(term)], terms.rows[np.uint64(term)]
        settings = layout.features.data[np.uint64(feature)]
        away = 0.0 if row == MISSING else example - weights[np.uint64(row), LAST_USE]
        credit = min(settings[CREDIT] + _EARNED * (1 + min(away, _LONGEST_ABSENCE)), FULL_CREDIT)
        if row == MISSING and credit >= 1:
            credit -= 1
        elif row == MISSING:
            terms.rows[term] = DENIED
            _deny_crosses(layout, terms, count, feature)
        settings[CREDIT] = credit
        features.changed[np.uint64(feature)] = True


@step
def _deny_crosses(layout: Layout, terms: Terms, count: int, feature: int) -> None:
    for cross in layout.crosses:
        if feature in (cross[1], cross[2], cross[3]):
            for term in range(count):
                if terms.sources[term] == cross[0] and terms.rows[term] == MISSING:
                    terms.rows[term] = DENIED
