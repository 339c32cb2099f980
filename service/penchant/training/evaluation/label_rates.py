"""Whether a table's labels are as common as the live model expects.

Wrong labels favour the version that learned them, so a comparison of losses cannot find them.
"""

import numpy as np

from penchant.model.learning import UNLABELLED
from penchant.training.evaluation.measures import Predictions

_IN_ONE, _IN_ALL = 2.0, 1.5  # The factors by which one category's rate, and all's, may be off.
_STANDARD_ERRORS = 4  # Many rates are looked at every night.


def strange_rate(live: Predictions, learned: float) -> str | None:
    """The rate that is too far off. A model that has `learned` few rows is unsure of any."""
    weights = live.weights[:, None] * (live.labels != UNLABELLED)
    positive, p = live.labels == 1, live.probabilities
    cells = weights, weights * positive, weights * p, weights**2 * (positive + p) / 2
    sums = np.stack([one.sum(axis=0) for one in cells], axis=1)
    rates = [
        (f"the labels of {name!r}", _IN_ONE, sums[at]) for at, name in enumerate(live.categories)
    ]
    overall = sums.sum(axis=0)
    # A row's labels go together, as in one basket, so their sum varies more than they do apart.
    overall[-1] = max(overall[-1], np.square((weights * (positive - p)).sum(axis=1)).sum())
    rates.append(("all labels", _IN_ALL, overall))
    certainty = 1 - live.rows / (learned + live.rows)
    for what, factor, (total, seen, expected, variance) in rates:
        is_far = max(seen, expected) > factor * min(seen, expected)
        if is_far and certainty * (seen - expected) ** 2 > _STANDARD_ERRORS**2 * variance:
            return f"{seen / total:.2%} of {what} are positive, not {expected / total:.2%}"
    return None
