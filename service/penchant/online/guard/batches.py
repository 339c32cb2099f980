"""The wait between deliveries, for a feed whose clicks come in batches.

An outage only takes clicks away, so a burst shows a batch: a stretch of time that got n times its
due holds the clicks of n such stretches. Each width of stretch has a row of sums over its bursts.
"""

import math

from penchant.model.compiled import Floats, step

_TIME_HELD, _DUE, _LAST_SEEN = BATCH_COLUMNS = range(3)
# In windows: how fast later bursts outweigh earlier ones, and when the habit counts as over.
_FADING, _FORGOTTEN_AFTER = 0.25, 3
_BURST, _BURST_EVIDENCE = 1.3, 6  # A ratio, and a log likelihood ratio.


@step
def note_if_burst(
    bursts: Floats, due: float, came: float, width: float, now: float, window: float
) -> None:
    if came > _BURST * due and came * math.log(came / (due + 1)) - came + due + 1 > _BURST_EVIDENCE:
        kept = math.exp((bursts[_LAST_SEEN] - now) / (_FADING * window))
        bursts[_TIME_HELD] = kept * bursts[_TIME_HELD] + came * width
        bursts[_DUE] = kept * bursts[_DUE] + max(due, 0.5)
        bursts[_LAST_SEEN] = now


@step
def batch_period(batches: Floats, now: float, window: float) -> float:
    """0 for a steady feed. Stretches narrower than a delivery understate it, so the most counts."""
    period = 0.0
    for bursts in batches:
        if bursts[_DUE] and now - bursts[_LAST_SEEN] < _FORGOTTEN_AFTER * window:
            period = max(period, bursts[_TIME_HELD] / bursts[_DUE])
    return min(period, window)
