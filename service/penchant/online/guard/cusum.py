"""Page's CUSUM test for a silence: a stretch of time that brought hardly any of its clicks.

score = max(0, score + expected − 8·observed), so it rises while under an eighth of the clicks come.
A run is one excursion of the score. Its silence lasts from its start to its peak.
"""

import math
from typing import NamedTuple

from penchant.model.compiled import Floats, step

# The sums over a stretch of time. EXPECTED and OBSERVED are the clicks that should have arrived in
# it, and did. BROUGHT is EXPECTED, scaled to the clicks that its impressions brought at any time.
# EXPOSURE is the share of those impressions' clicks that was due in it.
EXPECTED, OBSERVED, BROUGHT, EXPOSURE = SUMS = range(4)
_INTENSITY, _SCORE, _PEAK, START, _END, _VERDICT = range(4, 10)  # A run has the sums, and these.
RUN_COLUMNS = 10
SUSPECT, LOST = 1, 2
FINDING_COLUMNS = 5  # The subject, whether by arrival, the verdict, the start and the end.

# A healthy feed reaches a score of s about once in e^s clicks.
LOST_SCORE, SUSPECT_SCORE = 15, 3
_CLICK_COST = 8
_OVER_AFTER = 20  # A fall from the peak, which takes three clicks.
PERIODS_OF_DOUBT = 3
_HARMLESS_SHARE = 0.15  # Of an impression's clicks.


class Habits(NamedTuple):
    """What a healthy feed does, as far as it bears on a verdict."""

    suspect_score: float
    period: float  # The wait between batches, or 0.
    clump: float  # How many clicks on one block tend to arrive at one instant.
    remembered: float  # The clicks from which it is known when clicks arrive.


@step
def _verdict(run: Floats, habits: Habits) -> int:
    """A silence counts only if its impressions also brought fewer clicks in all.

    That must be proved where a few late deliveries could explain the silence. Elsewhere it must
    only not be disproved, as thirty lost clicks hardly show in a total.
    """
    expected, exposure = run[EXPECTED], min(run[EXPOSURE], 1.0)
    length = expected**2 / run[_INTENSITY]  # Without the thin ends, in which little was due.
    periods = length / habits.period if habits.period else math.inf
    if periods <= 1 or run[_SCORE] < habits.suspect_score:
        return 0
    shortfall, if_lost = expected - run[BROUGHT], exposure * expected * (1 - 1 / periods)
    deviation = math.sqrt(exposure * expected)
    excess = shortfall - max(0.6 * if_lost, _HARMLESS_SHARE * expected)
    plausible = periods >= PERIODS_OF_DOUBT and (
        shortfall > (0.25 + 0.3 * exposure) * if_lost - 3 * deviation * math.sqrt(1 - exposure)
    )
    # Where clicks are few outside the silence too, the rate has fallen, and it lacks fewer.
    elsewhere = (1 - exposure - _HARMLESS_SHARE) * expected
    score = run[_SCORE] * (run[BROUGHT] / elsewhere if run[BROUGHT] < elsewhere else 1.0)
    # A share that rests on few clicks may be too high, which a gamma-Poisson model allows for.
    basis = habits.remembered * exposure
    deliveries = basis * math.log1p(score / basis) / max(habits.clump / 2, 1)
    if (excess > 3 * deviation and score >= LOST_SCORE) or (
        plausible and deliveries >= LOST_SCORE and exposure > _HARMLESS_SHARE
    ):
        return LOST
    return SUSPECT if plausible or excess > 1.5 * deviation else 0


@step
def extend(run: Floats, sums: Floats, start: float, end: float, habits: Habits) -> bool:
    """Add a stretch of time to the run. False if that ends it."""
    gain = sums[EXPECTED] - _CLICK_COST * sums[OBSERVED]
    if not run[_PEAK]:
        if gain <= 0:
            return True
        run[START] = start
    for column in range(EXPOSURE + 1):
        run[column] += sums[column]
    run[_INTENSITY] += sums[EXPECTED] ** 2 / max(end - start, 1)
    run[_SCORE] += gain
    if run[_SCORE] >= run[_PEAK]:
        run[_PEAK], run[_END] = run[_SCORE], end
        run[_VERDICT] = _verdict(run, habits)
    return bool(run[_SCORE] > max(run[_PEAK] - _OVER_AFTER, 0))


@step
def note(
    found: Floats, count: int, subject: int, by_arrival: bool, run: Floats, goes_on: bool
) -> int:
    """Add a run's findings. One that goes on may yet take in what follows, so that is suspect."""
    for verdict in (LOST, SUSPECT):
        is_open = goes_on and verdict == SUSPECT
        if (run[_VERDICT] == verdict or (is_open and run[_VERDICT])) and count < len(found):
            found[count, 0], found[count, 1], found[count, 2] = subject, by_arrival, verdict
            found[count, 3], found[count, 4] = run[START], math.inf if is_open else run[_END]
            count += 1
    return count
