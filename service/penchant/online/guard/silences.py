"""Page's CUSUM test for a silence: a stretch of time that brought hardly any of its clicks.

score = max(0, score + expected − 8·observed), so it rises while under an eighth of the clicks come.

It runs on two clocks. By the time of serving, it finds impressions that lost all of their clicks.
By the time of arrival, it finds an outage that took a part of many impressions' clicks. Those
arrive up to a window after the newest settled impression, so that time is kept in cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from penchant.model.compiled import Floats, Integers, kernel, step
from penchant.online.guard.expectation import DELAY_BINS, share_within

Cells = NDArray[np.float32]

CELLS = 24  # In a ring that starts at the newest settled impression.
SCALES = 6  # The widest cells span the window, and each scale's are a quarter as wide as the last.
# EXPECTED and OBSERVED are the clicks that should have arrived, and did. BROUGHT is what EXPECTED
# would be if it were scaled to the clicks that the same impressions brought at any time.
# EXPOSURE is the share of those impressions' clicks that was due; a cell keeps it times EXPECTED.
EXPECTED, OBSERVED, BROUGHT, EXPOSURE = CELL_COLUMNS = range(4)
_SCORE, _PEAK, _START, _END, _VERDICT = range(4, 9)
RUN_COLUMNS = 9  # A run is the present excursion of the score, with a cell's sums over it.
_PERIOD, _UNTIL = BATCH_COLUMNS = range(2)  # The wait between batches, and until when that holds.
SUSPECT, LOST = 1, 2
FINDING_COLUMNS = 5  # The subject, whether by arrival, the verdict, the start and the end.

_CLICK_COST = 8
# A healthy feed reaches a score of s about once in e^s clicks.
LOST_SCORE, _SUSPECT_SCORE = 15, 3
_OVER_AFTER = 20  # A fall from the peak, which takes three clicks.
_NARROWEST_CELL = 50  # Milliseconds. Scorers stamp their impressions no more exactly.
_CLICKS_FOR_DELAYS = 10  # With fewer, nothing is known of when clicks arrive.
_BATCHES_REMEMBERED = 3  # Windows.


@step
def _verdict(run: Floats, suspect_score: float, period: float) -> int:
    """A silence counts only if its impressions also brought fewer clicks in all.

    That must be proved where it could be the wait for a batch, and else only not be disproved.
    """
    exposure = min(run[EXPOSURE], 1.0)
    shortfall, if_lost = run[EXPECTED] - run[BROUGHT], exposure * run[EXPECTED]
    deviation = math.sqrt(if_lost)
    if run[_END] - run[_START] < 1.5 * period:
        lost = shortfall > 0.6 * if_lost + 3 * deviation
        suspect = shortfall > 0.6 * if_lost + 1.5 * deviation
    else:
        lost = suspect = shortfall > 0.25 * if_lost - 3 * deviation
    if lost and run[_SCORE] >= LOST_SCORE:
        return LOST
    return SUSPECT if suspect and run[_SCORE] >= suspect_score else 0


@step
def _extend(
    run: Floats, sums: Floats, start: float, end: float, suspect_score: float, period: float
) -> bool:
    """Add a stretch of time to the run. False if that ends it."""
    gain = sums[EXPECTED] - _CLICK_COST * sums[OBSERVED]
    if not run[_PEAK]:
        if gain <= 0:
            return True
        run[_START] = start
    for column in range(4):
        run[column] += sums[column]
    run[_SCORE] += gain
    if run[_SCORE] >= run[_PEAK]:
        run[_PEAK], run[_END] = run[_SCORE], end
        run[_VERDICT] = _verdict(run, suspect_score, period)
    return bool(run[_SCORE] > max(run[_PEAK] - _OVER_AFTER, 0))


@step
def _clear(values: Floats | Cells) -> None:
    for at in range(len(values)):
        values[at] = 0


@step
def _note(
    found: Floats, count: int, subject: int, by_arrival: bool, run: Floats, goes_on: bool
) -> int:
    """A run that goes on may yet take in what follows it, so all of that is suspect."""
    for verdict in (LOST, SUSPECT):
        is_open = goes_on and verdict == SUSPECT
        if (run[_VERDICT] == verdict or (is_open and run[_VERDICT])) and count < len(found):
            found[count, 0], found[count, 1], found[count, 2] = subject, by_arrival, verdict
            found[count, 3], found[count, 4] = run[_START], math.inf if is_open else run[_END]
            count += 1
    return count


@step
def _read_cell(cell: Cells, sums: Floats) -> None:
    for column in range(4):
        sums[column] = cell[column]
    sums[EXPOSURE] = sums[EXPOSURE] / sums[EXPECTED] if sums[EXPECTED] else 0.0


@step
def _watch_for_batches(
    batches: Floats, sums: Floats, width: float, now: float, window: float
) -> None:
    """An outage only takes clicks away. A cell with n times its due holds a batch of n cells."""
    due, came = max(sums[EXPECTED], sums[BROUGHT], 0.5), sums[OBSERVED]
    if came > 1.3 * due and came * math.log(came / (due + 1)) - (came - due - 1) > 6:
        period = min(width * came / due, window)
        if period > batches[_PERIOD] / 2:
            batches[_PERIOD] = max(batches[_PERIOD], period)
            batches[_UNTIL] = now + _BATCHES_REMEMBERED * window


@kernel
def scan(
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
    found: Floats,
) -> int:
    """Add the block served at `stamp`, which follows one served at `before`, and list the silences.

    `cells` has a ring for each scale of all categories together, and then one for each category.
    `runs` has a row for each ring, with the cells that it left behind, and then for each subject
    by the time of serving. `categories` and `delays` describe each of the block's clicks.
    """
    sums, ahead, shares, count = work[0], work[1], work[2], 0
    # Among many categories, some rare one is always a little short of clicks.
    category_score = min(_SUSPECT_SCORE + 1 + math.log(len(expected) - 1), LOST_SCORE / 2)
    if batches[_UNTIL] < stamp:
        batches[_PERIOD] = 0.0
    for ring in range(len(cells) if arrived[DELAY_BINS] >= _CLICKS_FOR_DELAYS else 0):
        subject, scale = max(ring - SCALES + 1, 0), ring if ring < SCALES else 0
        width = window / (CELLS - 1) / 4**scale
        if scale and width < _NARROWEST_CELL:
            continue
        suspect_score = category_score if subject else _SUSPECT_SCORE
        first, oldest = int(stamp / width), int(before / width)
        for at in range(CELLS if ring <= SCALES else 0):
            edge = (first + at) * width - stamp
            shares[at] = share_within(arrived, (edge + width) / window)
            shares[at] -= share_within(arrived, edge / window)

        for number in range(oldest, min(first, oldest + CELLS)):
            _read_cell(cells[ring, number % CELLS], sums)
            _clear(cells[ring, number % CELLS])
            start, period = number * width, batches[_PERIOD]
            if not _extend(runs[ring], sums, start, start + width, suspect_score, period):
                _clear(runs[ring])

        for click in range(len(delays)):
            number = int((stamp + delays[click] * window) / width)
            if number < first + CELLS and (not subject or categories[click] == subject - 1):
                cells[ring, number % CELLS, OBSERVED] += 1
        for at in range(CELLS):
            cell = cells[ring, (first + at) % CELLS]
            cell[EXPECTED] += shares[at] * expected[subject]
            cell[BROUGHT] += shares[at] * observed[subject]
            cell[EXPOSURE] += shares[at] ** 2 * expected[subject]
            if not subject:
                _read_cell(cell, sums)
                _watch_for_batches(batches, sums, width, stamp, window)

        for column in range(RUN_COLUMNS):
            ahead[column] = runs[ring, column]
        for number in range(first, first + CELLS):
            _read_cell(cells[ring, number % CELLS], sums)
            start, period = number * width, batches[_PERIOD]
            if not _extend(ahead, sums, start, start + width, suspect_score, period):
                count = _note(found, count, subject, True, ahead, False)
                _clear(ahead)
        count = _note(found, count, subject, True, ahead, True)

    for subject in range(len(expected)):
        run = runs[len(cells) + subject]
        sums[EXPECTED], sums[EXPOSURE] = expected[subject], 1.0
        sums[OBSERVED] = sums[BROUGHT] = observed[subject]
        if _extend(run, sums, stamp, stamp, category_score if subject else _SUSPECT_SCORE, 0.0):
            count = _note(found, count, subject, False, run, True)
        else:
            _clear(run)
    return count
