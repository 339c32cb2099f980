"""Looking for silences on two clocks, in all categories together and in each.

By the time of serving, the test finds impressions that lost all of their clicks. By the time of
arrival, it finds an outage that took a part of many impressions' clicks. Those arrive up to a
window after the newest settled impression, so that time is kept in rings of cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from penchant.model.compiled import Floats, Integers, kernel, step
from penchant.online.guard.batches import batch_period, note_if_burst
from penchant.online.guard.cusum import (
    BROUGHT,
    EXPECTED,
    EXPOSURE,
    LOST_SCORE,
    OBSERVED,
    PERIODS_OF_DOUBT,
    RUN_COLUMNS,
    START,
    SUSPECT_SCORE,
    Habits,
    extend,
    note,
)
from penchant.online.guard.expectation import ARRIVED, CLUMPED, share_within

# By ring and cell, the sums of a stretch, with EXPOSURE times EXPECTED so that it adds up. All
# categories together have a ring for each scale. Then each category has one of the widest.
Cells = NDArray[np.float32]

CELLS = 24  # A ring starts at the newest settled impression.
SCALES = 6  # The widest cells span the window, and each scale's are a quarter as wide as the last.

_NARROWEST_CELL = 50  # Milliseconds. Scorers stamp their impressions no more exactly.
_CERTAIN = 1e9  # The time of serving needs no estimate of delays.
_CLICKS_FOR_DELAYS = 10  # With fewer, nothing is known of when clicks arrive.


@step
def _ring(ring: int, window: float) -> tuple[int, float]:
    """Its subject, and the width of its cells, which is 0 for a ring that is not in use."""
    if ring == 0 or ring >= SCALES:
        return max(ring - SCALES + 1, 0), window / (CELLS - 1)
    width = window / (CELLS - 1) / 4**ring
    return 0, width if width >= _NARROWEST_CELL else 0.0


@step
def _suspect_score(subject: int, subjects: int) -> float:
    """Among many categories, some rare one is always a little short of clicks."""
    if subject == 0:
        return float(SUSPECT_SCORE)
    return min(SUSPECT_SCORE + 1 + math.log(subjects - 1), LOST_SCORE / 2)


@step
def _habits(ring: int, subjects: int, window: float, period: float, arrived: Floats) -> Habits:
    subject, width = _ring(ring, window)
    # A narrow ring sees only the quickest clicks, and those may be absent from many batches.
    if 0 < ring < SCALES and PERIODS_OF_DOUBT * period > CELLS * width:
        period = math.inf
    clump = arrived[CLUMPED] / arrived[ARRIVED]
    return Habits(_suspect_score(subject, subjects), period, clump, arrived[ARRIVED])


@step
def _clear(values: Floats | Cells) -> None:
    for at in range(len(values)):
        values[at] = 0


@step
def _read(cell: Cells, sums: Floats) -> None:
    for column in range(len(cell)):
        sums[column] = cell[column]
    sums[EXPOSURE] = sums[EXPOSURE] / sums[EXPECTED] if sums[EXPECTED] else 0.0


@kernel
def turn_rings(
    cells: Cells,
    runs: Floats,
    batches: Floats,
    arrived: Floats,
    window: float,
    before: float,
    stamp: float,
    expected: Floats,
    observed: Floats,
    categories: Integers,
    delays: Floats,
    work: Floats,
) -> None:
    """Move on from `before` to the block served at `stamp`, and add it.

    Cells that are left behind go into their ring's run. `expected` and `observed` are the block's
    clicks by subject, and `categories` and `delays` describe each click.
    """
    sums, shares, period = work[0], work[1], batch_period(batches, stamp, window)
    for ring in range(len(cells) if arrived[ARRIVED] >= _CLICKS_FOR_DELAYS else 0):
        subject, width = _ring(ring, window)
        if not width:
            continue
        first, oldest = int(stamp / width), int(before / width)
        habits = _habits(ring, len(expected), window, period, arrived)
        for number in range(oldest, min(first, oldest + CELLS)):
            _read(cells[ring, number % CELLS], sums)
            _clear(cells[ring, number % CELLS])
            if not extend(runs[ring], sums, number * width, (number + 1) * width, habits):
                _clear(runs[ring])
        # A narrow ring misses the slower clicks, so a long silence is for the next wider to judge.
        if 0 < ring < SCALES and stamp - runs[ring, START] > CELLS * width:
            _clear(runs[ring])
        for click in range(len(delays) if observed[subject] else 0):
            number = int((stamp + max(delays[click], 0) * window) / width)
            if number < first + CELLS and (not subject or categories[click] == subject - 1):
                cells[ring, number % CELLS, OBSERVED] += 1
        for at in range(CELLS):
            if ring <= SCALES:  # The categories' rings all have the shares of the first.
                edge = (first + at) * width - stamp
                shares[at] = share_within(arrived, (edge + width) / window)
                shares[at] -= share_within(arrived, edge / window)
            cell = cells[ring, (first + at) % CELLS]
            cell[EXPECTED] += shares[at] * expected[subject]
            cell[BROUGHT] += shares[at] * observed[subject]
            cell[EXPOSURE] += shares[at] ** 2 * expected[subject]
            if not subject:
                due = max(cell[EXPECTED], cell[BROUGHT])
                note_if_burst(batches[ring], due, cell[OBSERVED], width, stamp, window)


@kernel
def find(
    cells: Cells,
    runs: Floats,
    batches: Floats,
    arrived: Floats,
    window: float,
    stamp: float,
    expected: Floats,
    observed: Floats,
    work: Floats,
    found: Floats,
) -> int:
    """List the silences in `found`, and count them.

    After those of the rings, `runs` has one for each subject by the time of serving, which the
    block joins here.
    """
    sums, ahead, count, period = work[0], work[1], 0, batch_period(batches, stamp, window)
    for ring in range(len(cells) if arrived[ARRIVED] >= _CLICKS_FOR_DELAYS else 0):
        subject, width = _ring(ring, window)
        if not width:
            continue
        first, habits = int(stamp / width), _habits(ring, len(expected), window, period, arrived)
        for column in range(RUN_COLUMNS):  # The cells ahead are not final, so a copy takes them.
            ahead[column] = runs[ring, column]
        for number in range(first, first + CELLS):
            _read(cells[ring, number % CELLS], sums)
            if not extend(ahead, sums, number * width, (number + 1) * width, habits):
                count = note(found, count, subject, True, ahead, False)
                _clear(ahead)
        count = note(found, count, subject, True, ahead, True)
    for subject in range(len(expected)):
        run = runs[len(cells) + subject]
        sums[EXPECTED], sums[EXPOSURE] = expected[subject], 1.0
        sums[OBSERVED] = sums[BROUGHT] = observed[subject]
        if extend(
            run,
            sums,
            stamp,
            stamp,
            Habits(_suspect_score(subject, len(expected)), 0.0, 1.0, _CERTAIN),
        ):
            count = note(found, count, subject, False, run, True)
        else:
            _clear(run)
    return count
