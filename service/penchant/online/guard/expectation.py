"""How many clicks a block of impressions should bring, and how long after it they should come.

A subject is what is watched: subject 0 is all categories together, and the rest are one each.
"""

import math

import numpy as np

from penchant.model.compiled import Bytes, Floats, Integers, folded_kernel, kernel, step
from penchant.model.learning import UNLABELLED

# A tally has, for each subject, labels and clicks by the octave of their served probability.
OCTAVES = 12
TOTAL = OCTAVES  # The row after the octaves.
LABELS, CLICKS = range(2)
# `arrived[i]` counts the clicks whose delay ended by the start of bin i. The bins are quarter
# octaves, from a millionth of the window up to it. The count of all clicks follows them, and then
# the sum, over clicks, of how many on the same block came at the same instant.
_DELAY_BINS = 80
ARRIVED, CLUMPED = _DELAY_BINS, _DELAY_BINS + 1

_REMEMBERED_CLICKS, _REMEMBERED_WINDOWS = 300, 2  # History fades no faster than either.
# Among many categories, some rate is always overstated by chance. So none counts before ten clicks,
# and after n clicks only n / (n + 5) of it does.
_CLICKS_FOR_A_CATEGORY, _DOUBT = 10, 5
_EXPONENT_OF_A_HALF, _MANTISSA_BITS = 1022, 52


@kernel
def count_labels(served_bits: Integers, columns: Integers, labels: Bytes, tally: Floats) -> None:
    """Fill `tally`. `columns` has each category's place among the served probabilities, or -1."""
    for row in range(labels.shape[0]):
        for category in range(labels.shape[1]):
            label = labels[row, category]
            if label != UNLABELLED:
                octave = 0
                if columns[category] >= 0:
                    exponent = served_bits[row, columns[category]] >> _MANTISSA_BITS
                    octave = min(max(_EXPONENT_OF_A_HALF - exponent, 0), OCTAVES - 1)
                tally[category + 1, octave, LABELS] += 1
                tally[category + 1, octave, CLICKS] += label
    for subject in range(1, len(tally)):
        for octave in range(OCTAVES):
            for column in (LABELS, CLICKS):
                count = tally[subject, octave, column]
                tally[subject, TOTAL, column] += count
                tally[0, octave, column] += count
                tally[0, TOTAL, column] += count


@kernel
def expect(history: Floats, tally: Floats, expected: Floats) -> None:
    """Each subject's expected clicks: its labels times the recent click rate of their octave.

    An octave with little history leans on its probability, but on no more than the subject's
    usual rate. So a model that is new, or badly calibrated, expects no clicks that never came.
    """
    for subject in range(len(tally)):
        expected[subject] = 0.0
        clicks = history[subject, TOTAL, CLICKS]
        if not clicks or (subject and clicks < _CLICKS_FOR_A_CATEGORY):
            continue
        usual, twice_served = clicks / history[subject, TOTAL, LABELS], 3.0
        for octave in range(OCTAVES):
            twice_served /= 2
            past = history[subject, octave]
            rate = (past[CLICKS] + 1) / (past[LABELS] + 1 / min(usual, twice_served))
            expected[subject] += tally[subject, octave, LABELS] * rate
        if subject:
            expected[subject] *= clicks / (clicks + _DOUBT)


@step
def _bin_position(delay: float) -> float:
    """Where a delay, as a share of the window, lies among the bins."""
    return max(_DELAY_BINS + 4 * math.log2(delay), 0.0) if delay > 0 else 0.0


@kernel
def remember(
    history: Floats, arrived: Floats, tally: Floats, delays: Floats, windows_passed: float
) -> None:
    """Add a learned block, whose `delays` are in order."""
    for subject in range(len(tally)):
        clicks = tally[subject, TOTAL, CLICKS]
        kept = math.exp(-min(clicks / _REMEMBERED_CLICKS, windows_passed / _REMEMBERED_WINDOWS))
        for row in range(OCTAVES + 1):
            for column in (LABELS, CLICKS):
                history[subject, row, column] *= kept
                history[subject, row, column] += tally[subject, row, column]
        for edge in range(len(arrived) if subject == 0 else 0):
            arrived[edge] *= kept
    clump = 0
    for click in range(len(delays)):
        clump = clump + 1 if click and delays[click] == delays[click - 1] else 1
        arrived[CLUMPED] += 2 * clump - 1  # The odd numbers add up to the square.
        for edge in range(min(int(_bin_position(delays[click])) + 1, ARRIVED), ARRIVED + 1):
            arrived[edge] += 1


def rescale_delays(arrived: Floats, factor: float) -> None:
    """Keep what is known of delays for a window that is `factor` times as long."""
    edges, before = np.arange(ARRIVED + 1), arrived[ARRIVED]
    arrived[1 : ARRIVED + 1] = np.interp(edges[1:] + 4 * math.log2(factor), edges, arrived[edges])
    arrived[CLUMPED] *= arrived[ARRIVED] / before if before else 0


@folded_kernel
def share_within(arrived: Floats, delay: float) -> float:
    """The share of clicks that come within `delay`, which is a share of the window."""
    if delay <= 0 or delay >= 1 or not arrived[ARRIVED]:
        return 1.0 if delay > 0 else 0.0
    position = min(_bin_position(delay), _DELAY_BINS - 1e-9)
    low, high = arrived[int(position)], arrived[int(position) + 1]
    return float((low + (high - low) * (position % 1)) / arrived[ARRIVED])
